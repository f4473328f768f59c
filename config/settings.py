"""Reads and checks the settings file."""

import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from pydantic import Field, ValidationError, field_validator, model_validator
from pydantic_core import ErrorDetails
lazy import holidays

from tillwise.config.base import SettingsTable, UserPath
from tillwise.config.calendar import CalendarSettings
from tillwise.config.campaign_settings import (
    DEFAULT_ACTION,
    MAX_ACTIONS,
    Action,
    ActionName,
    AudienceSettings,
    CampaignSettings,
    ExperimentSettings,
    GoalSettings,
    MailingSettings,
    Terms,
    merge_shared_terms,
)
from tillwise.config.choice_settings import ChoiceSettings, OfferSettings
from tillwise.config.coupons import CouponSettings
from tillwise.config.destinations import BlockName, DatabaseDestination, Destination, DestinationName, VariableName
from tillwise.config.health import HealthSettings
from tillwise.config.lifetime_value import LifetimeValueSettings
from tillwise.config.operations import AutoLaunch, Cluster, Schedule
from tillwise.config.sources import Customers, Exclude, Products, Transactions
from tillwise.config.study_settings import PeriodSettings, ProfileSettings, StudySettings
from tillwise.runtime.errors import UserError

UNANSWERED = "?"  # what `tillwise init` writes where only the user can tell
CAMPAIGN_TABLES = {"campaign", "actions", "experiment", "periods"}
TOML_ERROR_HINTS = {  # the pattern of an invalid line, and its likely fix
    r"[“”„‘’]": 'Use plain quotes ("), not curly ones.',
    r"[\xa0\u3000]": "Type the spaces on that line again: one of them is not a plain space.",
    r"^```": "Delete that line: it marks code in a chat or a README.",
    r"\\": "Write a path with forward slashes, or in single quotes.",
    r"=\s*[\d.]+\s*%": "Write a share as a fraction: 30% is 0.3.",
    r"=\s*(\d+,\d|\.\d|[$€£¥])": "Write a plain number with a decimal point, such as 0.3 or 1200.",
    r"=\s*(True|False|TRUE|FALSE|yes|no)\b": "Write true or false, in lower case.",
    r"^\s*\w+\s*:": "Write name = value.",
    r"=\s*[^\s\"'\[{]*[^\W\d]|=\s*\d+[ /]\w|=\s*\[?\s*0\d": "Put text in quotes.",
}


class Settings(SettingsTable):
    out: UserPath = Path("tillwise-out")
    campaigns: UserPath = Path("campaigns")
    seed: int = Field(0, ge=0, lt=2**31)
    shop: str | None = None  # the pages' heading
    currency: str | None = None
    country: str | None = None
    share_with: str | None = None  # a group of accounts that may read the files that hold ids

    transactions: Transactions
    products: Products | None = None
    customers: Customers | None = None
    exclude: Exclude = Field(default_factory=Exclude)
    health: HealthSettings = Field(default_factory=HealthSettings)
    calendar: CalendarSettings = Field(default_factory=CalendarSettings)

    periods: PeriodSettings | None = None
    profiles: ProfileSettings = Field(default_factory=ProfileSettings)
    study: StudySettings = Field(default_factory=StudySettings)
    campaign: CampaignSettings | None = None
    actions: dict[ActionName, Action] = Field(default_factory=dict, max_length=MAX_ACTIONS)
    experiment: ExperimentSettings | None = None
    audience: AudienceSettings | None = None
    goal: GoalSettings | None = None
    lifetime_value: LifetimeValueSettings = Field(default_factory=LifetimeValueSettings)
    mailing: MailingSettings = Field(default_factory=MailingSettings)
    choice: ChoiceSettings = Field(default_factory=ChoiceSettings)
    offers: OfferSettings = Field(default_factory=OfferSettings)
    coupons: CouponSettings | None = None

    destinations: dict[DestinationName, Destination] = Field(default_factory=dict)
    secrets: dict[VariableName, BlockName] = Field(default_factory=dict)
    schedule: Schedule | None = None
    auto_launch: AutoLaunch | None = None
    cluster: Cluster | None = None

    @model_validator(mode="before")
    @classmethod
    def _fill_shared_terms(cls, values: Any) -> Any:
        return merge_shared_terms(values)

    @model_validator(mode="after")
    def _validate_experiment(self) -> Self:
        if self.experiment is not None:
            self.experiment.resolve_actions(self.actions)
        return self

    @property
    def experiment_actions(self) -> tuple[str, ...]:
        """The actions of the split test, as the [actions] table spells them."""
        return self.experiment.resolve_actions(self.actions) if self.experiment else ()

    @property
    def every_action(self) -> dict[str, Action]:
        """The actions by name. Without an [actions] table there is one, on the terms under [campaign]."""
        assert self.campaign
        return self.actions or {DEFAULT_ACTION: Action(**self.campaign.model_dump(include=set(Terms.model_fields)))}

    @property
    def studied_campaign(self) -> CampaignSettings:
        """The campaign as the paper's study and the back-test see it: on the first action's terms."""
        assert self.campaign
        first_action = next(iter(self.every_action.values()))
        return self.campaign.model_copy(update=first_action.model_dump(include=set(Terms.model_fields)))

    @property
    def database_destinations(self) -> dict[str, DatabaseDestination]:
        return {name: entry for name, entry in self.destinations.items() if isinstance(entry, DatabaseDestination)}

    @model_validator(mode="after")
    def _validate_destination_channels(self) -> Self:
        """A misspelt channel would silently keep a destination from receiving anything, and its opt-outs unread."""
        channels = sorted({action.channel for action in self.every_action.values()}) if self.campaign else []
        for name, destination in self.destinations.items():
            if channels and destination.channel not in (None, *channels):
                raise ValueError(
                    f'destinations.{name}: no action has the channel "{destination.channel}". '
                    f"Set it on an action, or use one of: {', '.join(channels)}"
                )
        return self

    @field_validator("country")
    @classmethod
    def _validate_country(cls, country: str | None) -> str | None:
        if country is None:
            return None
        code, _, subdivision = country.strip().upper().partition("-")
        try:
            calendar = holidays.country_holidays(code)
        except NotImplementedError:
            raise ValueError(
                'write a two-letter country code, such as "JP", or a subdivision, such as "GB-ENG"'
            ) from None
        if not subdivision:
            return calendar.country
        codes = {name.upper(): f"{calendar.country}-{name}" for name in calendar.subdivisions}
        if subdivision not in codes:
            raise ValueError(f"no such subdivision. Write one of {', '.join([calendar.country, *codes.values()])}")
        return codes[subdivision]


def load_settings(path: Path, *, for_campaign: bool = True) -> Settings:
    """Read a settings file. Relative paths in it are resolved against its directory.

    Args:
        path: The TOML file.
        for_campaign: If false, a campaign table that still holds a "?" is ignored. Any other "?" is an error.
    """
    values = _read_toml(path)
    if not for_campaign:
        ignored_names = {name for name in CAMPAIGN_TABLES if _list_unanswered_settings(values.get(name))}
        if "actions" in ignored_names:
            ignored_names.add("experiment")
        values = {name: table for name, table in values.items() if name not in ignored_names}
    unanswered_names = _list_unanswered_settings(values)
    if unanswered_names:
        raise UserError(
            f'{path.name}: these settings are still marked "{UNANSWERED}": {", ".join(unanswered_names)}. '
            "Fill them in. The comment above each says what it is."
        )
    return validate_settings(values, path)


def validate_settings(values: dict[str, Any], path: Path) -> Settings:
    """Validate `values` as if they had been read from a settings file at `path`."""
    try:
        settings = Settings.model_validate(values, context={"settings_directory": path.resolve().parent})
    except ValidationError as error:
        messages = [f"{path.name}: {_format_validation_error(details)}" for details in error.errors()]
        raise UserError("\n".join(messages)) from None
    parsed_values = dict(_flatten_settings(settings.model_dump()))
    for name, value in _flatten_settings(values):  # pydantic would parse `margin = true` as 100%
        if isinstance(value, bool) and not isinstance(parsed_values.get(name, value), bool):
            raise UserError(f"{path.name}: {name}: write a number.")
    return settings


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        text = path.read_text(encoding="utf-8-sig")
        return tomllib.loads(text)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}. `tillwise init FILE` writes a settings file.") from None
    except UnicodeDecodeError:
        raise UserError(f"{path}: the file is not UTF-8 text. Save it again as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        # An error at the end of the document belongs to the last line that has text.
        invalid_line = text.rstrip().split("\n")[: error.lineno][-1]
        hints = (hint for pattern, hint in TOML_ERROR_HINTS.items() if re.search(pattern, invalid_line))
        raise UserError(f"{path}: this is not valid TOML: {error}. {next(hints, '')}".strip()) from None


def _list_unanswered_settings(values: Any) -> list[str]:
    return [name for name, value in _flatten_settings(values) if value == UNANSWERED]


def _flatten_settings(value: Any, dotted_name: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each setting's dotted name and value."""
    if isinstance(value, dict):
        for key, nested_value in value.items():
            yield from _flatten_settings(nested_value, f"{dotted_name}.{key}" if dotted_name else key)
    else:
        yield dotted_name, value


def _format_validation_error(details: ErrorDetails) -> str:
    # The location also holds list indices and the names of union members, which are not settings keys.
    keys = [part for part in details["loc"] if isinstance(part, str) and re.fullmatch(r"\w[\w -]*", part)]
    if keys[:1] == ["destinations"]:
        del keys[2:3]  # the destination's type
    dotted_name = ".".join(keys)
    if details["type"].startswith("union_tag_"):
        return f'{dotted_name}: set type to "file", "database" or "klaviyo".'
    if details["type"] == "missing":
        table, _, key = dotted_name.rpartition(".")
        if key == "columns" or not table:
            return f"the [{dotted_name}] table is missing."
        return f"{key} is missing. Set it under [{table}]."
    message = details["msg"].removeprefix("Value error, ")
    exceeds_one = details.get("ctx") in ({"le": 1}, {"lt": 1})
    has_percent_sign = details["type"] == "float_parsing" and "%" in details["input"]
    if details["type"].startswith("date_"):
        message = "write the date year first, as 2024-01-31"
    elif details["type"] == "model_type":
        message = f"this is a table. Write [{dotted_name}] on a line, and its settings under it"
    elif exceeds_one or has_percent_sign:
        message += ". Write a share as a fraction: 30% is 0.3"
    return f"{dotted_name}: {message}" if dotted_name else message
