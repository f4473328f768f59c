"""Defines the base class and the path type of the settings file's tables."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationInfo, model_validator

from tillwise.runtime.errors import find_closest_name


def resolve_user_path(path: Path, info: ValidationInfo) -> Path:
    """Resolve `path` against the directory of the settings file that is being validated, if there is one."""
    settings_directory = (info.context or {}).get("settings_directory")
    return settings_directory / path.expanduser() if settings_directory else path


UserPath = Annotated[Path, AfterValidator(resolve_user_path)]
"""A path as the user wrote it: relative to the settings file."""


class SettingsTable(BaseModel):
    """One table of the settings file. An unknown key is an error that names the most similar valid key."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, validate_default=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _validate_keys(cls, values: Any) -> Any:
        if isinstance(values, dict):
            for key in values:
                if key not in cls.model_fields:
                    closest = find_closest_name(key, cls.model_fields)
                    raise ValueError(f'"{key}" is not a setting. Did you mean "{closest}"?')
        return values
