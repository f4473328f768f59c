"""Loads the settings that apply to a stored campaign now."""

from pathlib import Path

from tillwise.config.settings import Settings, load_settings
from tillwise.runtime.errors import UserError
from tillwise.schemas.campaign_records import Campaign
from tillwise.storage.campaign_repository import read_settings


def load_current_settings(campaign_directory: Path, campaign: Campaign) -> Settings:
    """Return the settings as their file now has them, or those of the campaign's run if the file is missing."""
    run_settings, settings_file = read_settings(campaign_directory, campaign)
    return load_settings(settings_file, for_campaign=False) if settings_file.is_file() else run_settings


def load_delivery_settings(campaign_directory: Path, campaign: Campaign) -> Settings:
    """Return the settings as their file now has them, with `keep_opt_out_file` applied.

    Raises:
        UserError: The file is missing.
    """
    run_settings, settings_file = read_settings(campaign_directory, campaign)
    if not settings_file.is_file():
        raise UserError(
            f"{settings_file} does not exist, so the destinations and the opt-outs are unknown. Restore it."
        )
    return keep_opt_out_file(load_settings(settings_file, for_campaign=False), run_settings)


def keep_opt_out_file(settings: Settings, run_settings: Settings) -> Settings:
    """Return `settings` with the run's opt-out file, if they no longer name one."""
    if settings.exclude.do_not_contact:
        return settings
    opt_out_settings = {name: getattr(run_settings.exclude, name) for name in ("do_not_contact", "encoding")}
    return settings.model_copy(update={"exclude": settings.exclude.model_copy(update=opt_out_settings)})
