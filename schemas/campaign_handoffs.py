"""Defines the records that the targeting flow's tasks hand to each other."""

from tillwise.config.campaign_settings import Action, AudienceSettings, CampaignSettings
from tillwise.schemas.base import Record
from tillwise.schemas.campaign_calendar import CampaignCalendar
from tillwise.schemas.campaign_summary import BindingLimit, CampaignSummary, LearningEconomics, PolicyChoice
from tillwise.schemas.campaign_tables import Gain, ListRow, SelectedMember
from tillwise.schemas.customer_base import CustomerBase
from tillwise.schemas.forecast_records import SpendLevel
from tillwise.schemas.references import Ref
from tillwise.schemas.stored_offers import AllocatedCoupons
from tillwise.schemas.study_handoffs import Study


class PolicyComparison(Record):
    choice: PolicyChoice
    files: dict[str, Ref]


class CampaignSpec(Record):
    """The parameters of the coming campaign."""

    campaign: CampaignSettings
    actions: dict[str, Action]
    audience: AudienceSettings | None
    calendar: CampaignCalendar
    level: SpendLevel
    seed: int
    experiment_actions: tuple[str, ...] = ()
    currency: str | None = None


class StoredGains(Record):
    table: Ref[Gain]
    spec: CampaignSpec


class TargetSelection(Record):
    members: Ref[SelectedMember]
    threshold: float | None  # the minimum score; None if it is infinite
    limit: BindingLimit | None
    learning: LearningEconomics | None
    remaining_budget: float | None  # available for coupons


class CampaignPlan(Record):
    targets: Ref[ListRow]  # without offers
    control: Ref[ListRow]
    summary: CampaignSummary
    files: dict[str, Ref]


class Targeting(Record):
    """The result of the targeting flow."""

    study: Study
    campaign: CampaignPlan
    selection: TargetSelection
    calendar: CampaignCalendar
    coupons: AllocatedCoupons | None
    customer_base: CustomerBase
