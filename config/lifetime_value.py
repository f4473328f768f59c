"""Defines the [lifetime_value] table."""

from pydantic import Field, field_validator

from tillwise.config.base import SettingsTable
from tillwise.config.study_settings import parse_length

DEFAULT_HORIZON = "12 months"
DEFAULT_DISCOUNT_RATE = 0.1
MAX_HORIZON_BY_UNIT = {"days": 1827, "weeks": 261, "months": 60}  # five years


class LifetimeValueSettings(SettingsTable):
    horizon: str | None = None  # None: `DEFAULT_HORIZON`, shortened to the length of the sales
    discount_rate: float = Field(DEFAULT_DISCOUNT_RATE, ge=0, le=1)  # per year

    @field_validator("horizon")
    @classmethod
    def _validate_horizon(cls, horizon: str | None) -> str | None:
        if horizon is not None:
            count, unit = parse_length(horizon)
            if count > MAX_HORIZON_BY_UNIT[unit]:
                raise ValueError(f'write at most five years, which is "{MAX_HORIZON_BY_UNIT[unit]} {unit}"')
        return horizon
