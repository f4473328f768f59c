"""Defines the settings of a campaign: its actions, economics, audience, goal, limits and mailing columns."""

import re
import unicodedata
from collections.abc import Iterable
from enum import StrEnum
from typing import Annotated, Any, Final, Literal, Self, get_args

from pydantic import AfterValidator, Discriminator, Field, Tag, field_validator, model_validator

from tillwise.config.base import SettingsTable
from tillwise.config.locations import UserLocation
from tillwise.config.sources import ALL_CHANNELS, Texts
from tillwise.config.study_settings import ScorerName, parse_length
from tillwise.runtime.errors import find_closest_name


class Stage(StrEnum):
    """A customer's lifecycle stage."""

    NEW = "new"
    REGULAR = "regular"
    SLIPPING = "slipping"
    LAPSED = "lapsed"
    REACTIVATED = "reactivated"
    ONE_TIME = "one_time"


SCORERS: tuple[str, ...] = get_args(ScorerName)
BEST_THRESHOLD_SUFFIX = (
    "_best_cut"  # policy suffix: use the threshold that earned most one period earlier, in place of z*
)
BASELINES = ("last_spend", "average_spend", "everybody", "nobody")
POLICIES = ("auto", "value", *SCORERS, *(scorer + BEST_THRESHOLD_SUFFIX for scorer in SCORERS), *BASELINES)
AUTO: Final = "auto"
CONTROL = "control"
DEFAULT_ACTION = "contact"  # the action's name if the settings have no [actions] table
DEFAULT_CHANNEL = "main"
MAX_ACTIONS = 12
MAX_CAMPAIGN_DAYS = 731  # two years
MAX_WINDOW_DAYS = 3653  # ten years
MAX_DISPLAYED_GOAL_NAMES = 3


def normalize_name(name: str) -> str:
    """Return the canonical form of a channel's or an action's name, which ignores letter case and character width.

    >>> normalize_name("Email"), normalize_name("ＳＭＳ")
    ('email', 'sms')
    """
    folded = unicodedata.normalize("NFKC", name).casefold()
    folded = folded.replace("i\u0307", "i")  # "İ" folds to "i" and a combining dot, which is invalid in a name
    return unicodedata.normalize("NFKC", folded)


def _validate_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w-]{0,39}", name) or normalize_name(name) == CONTROL:
        raise ValueError(f'name it with up to 40 letters, digits, "-" or "_", and not "{CONTROL}"')
    return name


ActionName = Annotated[str, AfterValidator(_validate_name)]
"""An action's name. It keeps its spelling, because the sender reads it in `mailing.csv`."""

Channel = Annotated[ActionName, AfterValidator(normalize_name)]
"""A channel's normalised name. Stored campaigns are parsed with the same type, so channels compare with `==`."""


def _classify_share(share: object) -> str:
    """Select the member of a share's union, so that an invalid value gets one error. A tag is no settings key."""
    return "<keyword>" if isinstance(share, str) and share.isalpha() else "<number>"


AutoKeyword = Annotated[Literal["auto"], Tag("<keyword>")]
ControlShare = Annotated[
    Annotated[float, Field(ge=0, lt=1), Tag("<number>")] | AutoKeyword, Discriminator(_classify_share)
]
ExploreShare = Annotated[
    Annotated[float, Field(ge=0, le=0.5), Tag("<number>")] | AutoKeyword, Discriminator(_classify_share)
]


class Terms(SettingsTable):
    """The cost of one contact, and the uplift that is assumed until a campaign has been measured."""

    uplift_bad: float = Field(ge=0, le=1)
    uplift_good: float = Field(ge=0, le=1)
    cost_per_contact: float = Field(ge=0)
    discount_per_contact: float = Field(0, ge=0)
    channel: Channel = DEFAULT_CHANNEL

    @property
    def cost(self) -> float:
        """The paper's ν: the cost of one contact, including its discount."""
        return self.cost_per_contact + self.discount_per_contact


class Action(Terms):
    """One treatment that a customer can be assigned, such as a postcard."""

    max_contacts: int | None = Field(None, ge=0)
    formerly: Texts = ()  # its names in earlier campaigns


class ContactCap(SettingsTable):
    """At most `contacts` campaigns start for one customer within `days`, over all channels."""

    contacts: int = Field(ge=1)
    days: int = Field(ge=1, le=MAX_WINDOW_DAYS)


class CampaignSettings(Terms):
    """The [campaign] table. Its terms are the defaults of every action."""

    margin: float = Field(gt=0, le=1)
    top_percent: float = Field(10, gt=0, lt=100)
    policy: str = "auto"
    control_share: ControlShare = AUTO
    explore_share: ExploreShare = AUTO
    holdout_share: float | None = Field(None, ge=0, le=0.5)  # None: the share of the campaigns directory
    budget: float | None = Field(None, ge=0)
    max_contacts: int | None = Field(None, ge=0)
    contact_cap: ContactCap | None = None
    spend_level: float | None = Field(None, gt=0, le=100)  # the coming period's, as a multiple of Period IV's
    lead_days: int = Field(0, ge=0, le=MAX_CAMPAIGN_DAYS)
    length: str | None = None  # None: one period
    rest_days: int = Field(0, ge=0, le=MAX_WINDOW_DAYS)

    @field_validator("policy")
    @classmethod
    def _validate_policy(cls, policy: str) -> str:
        if policy not in POLICIES:
            raise ValueError(f'"{policy}" is not a policy. Did you mean "{find_closest_name(policy, POLICIES)}"?')
        return policy

    @field_validator("length")
    @classmethod
    def _validate_length(cls, length: str | None) -> str | None:
        if length:
            parse_length(length)
        return length

    @property
    def scorer(self) -> str | None:
        """The scorer of the threshold study that the policy uses, if any."""
        name = self.policy.removesuffix(BEST_THRESHOLD_SUFFIX)
        return name if name in SCORERS else None


class ExperimentSettings(SettingsTable):
    """The [experiment] table: a split test, with equal probability among the customers selected for any action."""

    actions: Texts

    @field_validator("actions")
    @classmethod
    def _validate_actions(cls, actions: tuple[str, ...]) -> tuple[str, ...]:
        if len(actions) < 2 or len(set(map(normalize_name, actions))) < len(actions):
            raise ValueError("name two or more different actions")
        return actions

    def resolve_actions(self, action_names: Iterable[str]) -> tuple[str, ...]:
        """Return `actions` as `action_names` spells them. Raise a `ValueError` for one that is not among those."""
        spellings = {normalize_name(name): name for name in action_names}
        for name in self.actions:
            if normalize_name(name) not in spellings:
                raise ValueError(f'experiment.actions: "{name}" is not an action. Add the table [actions.{name}]')
        return tuple(spellings[normalize_name(name)] for name in self.actions)


class AudienceSettings(SettingsTable):
    """The conditions that a customer must all meet to be selected. The models are still fitted on every customer."""

    stages: Texts | None = Field(None, min_length=1)
    stores: Texts | None = Field(None, min_length=1)
    cards: UserLocation | None = None
    due_within_days: int | None = Field(None, ge=0)  # from the campaign's start to the expected next visit

    @field_validator("stages")
    @classmethod
    def _normalize_stages(cls, stages: tuple[str, ...] | None) -> tuple[str, ...] | None:
        if stages is None:
            return None
        for stage in stages:
            if stage.casefold() not in Stage:
                closest = find_closest_name(stage, list(Stage))
                raise ValueError(f'"{stage}" is not a stage. Did you mean "{closest}"?')
        return tuple(stage.casefold() for stage in stages)


class GoalSettings(SettingsTable):
    """The products whose spend the campaign should raise: the union of the three lists."""

    categories: Texts = ()
    brands: Texts = ()
    products: Texts = ()

    @model_validator(mode="after")
    def _validate_not_empty(self) -> Self:
        if not self.names:
            raise ValueError("name categories, brands or products, or remove the table")
        return self

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.categories, *self.brands, *self.products)

    def __str__(self) -> str:
        displayed = ", ".join(self.names[:MAX_DISPLAYED_GOAL_NAMES])
        omitted_count = len(self.names) - MAX_DISPLAYED_GOAL_NAMES
        return f"{displayed} and {omitted_count} more" if omitted_count > 0 else displayed


class MailingSettings(SettingsTable):
    """The [mailing] table. Its values are headers of the customer table."""

    columns: Texts = ()  # copied into mailing.csv by `launch`
    address: dict[Channel, Texts] = Field(default_factory=dict)  # required on each channel; inferred if absent

    @field_validator("address", mode="before")
    @classmethod
    def _index_by_channel(cls, address: Any) -> Any:
        return address if isinstance(address, dict) else {ALL_CHANNELS: address}


def validate_action_names(names: Iterable[str]) -> None:
    """Raise a `ValueError` if two actions have the same normalised name, since results are matched by that name."""
    first_spellings: dict[str, str] = {}
    for name in names:
        first_spelling = first_spellings.setdefault(normalize_name(name), name)
        if first_spelling != name:
            raise ValueError(f'the actions "{first_spelling}" and "{name}" differ only in letter case. Rename one')


def merge_shared_terms(raw_settings: Any) -> Any:
    """Fill in each action's missing terms from [campaign], and the required terms of [campaign] from the actions.

    Args:
        raw_settings: The parsed TOML. A malformed value is returned unchanged, for pydantic to report.
    """
    if not isinstance(raw_settings, dict):
        return raw_settings
    campaign = raw_settings.get("campaign")
    actions = raw_settings.get("actions")
    if not isinstance(campaign, dict) or not isinstance(actions, dict) or not actions:
        return raw_settings
    if not all(isinstance(action, dict) for action in actions.values()):
        return raw_settings
    validate_action_names(actions)

    default_terms = {key: value for key, value in campaign.items() if key in Terms.model_fields}
    merged_actions = {name: default_terms | action for name, action in actions.items()}
    merged_campaign = dict(campaign)
    for action in merged_actions.values():
        for key, field in Terms.model_fields.items():
            if field.is_required() and key in action:
                merged_campaign.setdefault(key, action[key])
    return raw_settings | {"campaign": merged_campaign, "actions": merged_actions}
