"""Stores the state of the global holdout, which all campaigns in a campaigns directory share."""

from pathlib import Path

from pydantic import ValidationError

from tillwise.runtime.errors import UserError
from tillwise.schemas.campaign_records import GlobalHoldout
from tillwise.storage.atomic import write_atomically

HOLDOUT_FILE = "holdout.json"


def read_holdout(campaigns_directory: Path) -> GlobalHoldout | None:
    """Return the stored state, or None if the directory has none."""
    path = campaigns_directory / HOLDOUT_FILE
    try:
        return GlobalHoldout.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return None
    except ValidationError:
        raise UserError(
            f"{path} is damaged, so the permanent hold-out is unknown. Restore it from a backup, or delete it to use "
            "the largest holdout_share of the launched campaigns."
        ) from None


def write_holdout(campaigns_directory: Path, holdout: GlobalHoldout) -> None:
    with write_atomically(campaigns_directory / HOLDOUT_FILE) as temporary_path:
        temporary_path.write_text(holdout.model_dump_json(indent=2) + "\n", encoding="utf-8")
