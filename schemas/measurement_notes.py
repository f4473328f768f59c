"""Defines the notes about campaign results. `report.messages.measurement` renders them."""

from datetime import date

from tillwise.schemas.campaign_records import Interval
from tillwise.schemas.measurement import ActionComparison, GroupResult
from tillwise.schemas.notes import AnyNote, Note, Severity

# The balance check


class GroupsImbalanced(Note):
    """An action's group differed from the control group before the campaign."""

    code = "measurement.groups_imbalanced"
    severity = Severity.WARNING
    action: str
    covariate: str  # the one with the largest difference
    ratio: float | None  # of the action's mean to the control's; None unless both means are positive


class BalanceUnchecked(Note):
    """Too few members made a purchase before the campaign for the balance test to have power."""

    code = "measurement.balance_unchecked"
    severity = Severity.WARNING
    member_count: int
    prior_buyer_count: int


class DrawImbalanced(Note):
    """Earlier purchases predict who was contacted, beyond the recorded propensities."""

    code = "measurement.draw_imbalanced"
    severity = Severity.WARNING


class SampleRatioMismatch(Note):
    code = "measurement.sample_ratio_mismatch"
    severity = Severity.WARNING
    contact_count: int
    expected_count: int  # by the recorded propensities


class NotRandomized(Note):
    code = "measurement.not_randomized"
    severity = Severity.WARNING
    cause: AnyNote  # one of the notes above, or the text that `import` stored
    campaign: str | None = None  # None where the context names the campaign


# Other reasons to exclude a campaign from the track record or from training


class NoControlGroup(Note):
    code = "measurement.no_control_group"


class DuplicateCampaign(Note):
    code = "measurement.duplicate_campaign"
    original: str


class EndedAfterCutoff(Note):
    code = "measurement.ended_after_cutoff"


class DifferentGoal(Note):
    code = "measurement.different_goal"
    goal: str | None


class UnknownAction(Note):
    code = "measurement.unknown_action"
    action: str


class SelectiveErasure(Note):
    code = "measurement.selective_erasure"
    excess_share: float


class CampaignLimitReached(Note):
    code = "measurement.campaign_limit_reached"


# Reasons for a decision


class InterimResult(Note):
    code = "measurement.interim_result"


class RandomizedTestNeeded(Note):
    code = "measurement.randomized_test_needed"


class Profitable(Note):
    code = "measurement.profitable"
    unprofitable_groups: tuple[GroupResult, ...]
    is_clear: bool = True  # by the measured interval alone


class ProfitableForFewer(Note):
    """The campaign was profitable, but the next list will keep few of its contacts."""

    code = "measurement.profitable_for_fewer"


class UnprofitableForMost(Note):
    """The campaign made a loss, but the next list will keep some of its contacts."""

    code = "measurement.unprofitable_for_most"


class SpendPulledForward(Note):
    code = "measurement.spend_pulled_forward"


class MoreCampaignsNeeded(Note):
    code = "measurement.more_campaigns_needed"
    contradicts_model: bool  # the measured interval is conclusive, and the pooled posterior is not


class ProfitableOnGoalOnly(Note):
    code = "measurement.profitable_on_goal_only"


class PartlyProfitable(Note):
    code = "measurement.partly_profitable"
    profitable_groups: tuple[GroupResult, ...]


class LargerControlNeeded(Note):
    code = "measurement.larger_control_needed"
    control_share: float
    is_sufficient: bool  # whether one campaign with that share would be conclusive


class LiftBelowCost(Note):
    code = "measurement.lift_below_cost"
    discounts_exceed_cost: bool


class NoEffect(Note):
    code = "measurement.no_effect"
    is_clear: bool = True  # by the measured interval alone


# Further advice


class UpliftUnexpected(Note):
    code = "measurement.uplift_unexpected"
    assumed_uplift: float
    is_lower: bool


class NextListOutlook(Note):
    code = "measurement.next_list_outlook"
    retained_share: float


class ProvisionalResult(Note):
    code = "measurement.provisional_result"
    final_on: date | None


class BetterActionFound(Note):
    code = "measurement.better_action_found"
    comparison: ActionComparison
    currency: str | None


class SpendShiftedToGoal(Note):
    code = "measurement.spend_shifted_to_goal"
    goal: str


class DiscountMeasured(Note):
    code = "measurement.discount_measured"
    action: str
    discount_per_contact: float
    currency: str | None


class DiscountOverridden(Note):
    """A run uses an action's measured discount instead of the configured one."""

    code = "measurement.discount_overridden"
    action: str
    discount_per_contact: float
    currency: str | None
    campaign: str


# Caveats on an estimate


class SmallControlGroup(Note):
    code = "measurement.small_control_group"
    severity = Severity.WARNING
    campaign: str
    control_count: int


class LiftImputed(Note):
    code = "measurement.lift_imputed"
    campaign: str
    contact_count: int


class MembersErased(Note):
    code = "measurement.members_erased"
    campaign: str
    erased_count: int
    bias: Interval  # the range of the correction to the profit
    currency: str | None


class ContactsBounced(Note):
    code = "measurement.contacts_bounced"
    campaign: str
    bounced_count: int
    contact_count: int


class FollowUpAfterCutoff(Note):
    """The sales cover the days after a campaign, but Period IV ends before they do."""

    code = "measurement.follow_up_after_cutoff"


class FollowUpDamaged(Note):
    """The sales of the days after a campaign fail the health check."""

    code = "measurement.follow_up_damaged"
    campaign: str
    cause: AnyNote


class CarryoverNotPooled(Note):
    """The uplift model does not learn from the campaign, so its result rests on its own groups alone."""

    code = "measurement.carryover_not_pooled"
    campaign: str
    cause: AnyNote | None


class HoldoutEndsInCampaign(Note):
    """Later campaigns ran in the follow-up days of a measurement against the global holdout."""

    code = "measurement.holdout_ends_in_campaign"
    campaign_count: int


class DiscountsEstimated(Note):
    code = "measurement.discounts_estimated"
    campaign: str


class CouponCostEstimated(Note):
    code = "measurement.coupon_cost_estimated"
    campaign: str


class DiscountAccountingUnknown(Note):
    """The sales amounts may be gross or net of discounts."""

    code = "measurement.discount_accounting_unknown"
