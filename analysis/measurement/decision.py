"""Derives one recommendation from a measurement: repeat, change, stop, or test again.

If the uplift model learns from the campaigns and selects the next list, the recommendation follows its posterior.
Otherwise it follows the measured interval.
"""

from math import ceil, sqrt

from tillwise.schemas import measurement_notes as notes
from tillwise.schemas.measurement import Breakdown, Decision, MeasurementSummary, Verdict
from tillwise.schemas.notes import Note

DECISIVE_PROBABILITY = 0.9
MIN_REPEAT_RETAINED_SHARE = 0.5  # if the next list keeps fewer of the contacts, it is no repeat
MAX_STOP_RETAINED_SHARE = 0.1
MAX_CONTROL_SHARE = 0.5  # a larger share would widen the interval again
MIN_RETEST_CONTROL_SHARE = 0.3  # recommended where no share makes a single campaign conclusive
SHARE_STEPS = 20  # a recommended share is a multiple of 1/20


def make_decision(summary: MeasurementSummary, *, is_adaptive: bool) -> tuple[Decision | None, list[Note]]:
    """Return the decision (None while a campaign is running), and its reason followed by further advice.

    Args:
        summary: The measurement, without a decision.
        is_adaptive: Whether the run chose each member's propensity, so that there is no control share to raise.
    """
    if summary.verdict is Verdict.RUNNING:
        return None, [notes.InterimResult()]
    if summary.verdict is Verdict.NO_VERDICT:
        return Decision.RETEST, [notes.RandomizedTestNeeded()]
    decision, reason = _choose_decision(summary, is_adaptive=is_adaptive)
    return decision, [reason, *_collect_advice(summary)]


def _choose_decision(summary: MeasurementSummary, *, is_adaptive: bool) -> tuple[Decision, Note]:
    groups = [group for group in summary.groups if group.by is not Breakdown.PURPOSE]
    profitable = [group for group in groups if group.profit and group.profit.low > 0]
    unprofitable = [group for group in groups if group.profit and group.profit.high <= 0]
    retained_share = summary.retained_share
    if retained_share is None or summary.probability_paid is None:
        is_paid = summary.verdict is Verdict.PAID
        is_loss = summary.verdict is Verdict.DID_NOT_PAY
    else:
        is_paid = summary.probability_paid >= DECISIVE_PROBABILITY and summary.verdict is not Verdict.DID_NOT_PAY
        is_loss = summary.probability_paid <= 1 - DECISIVE_PROBABILITY and summary.verdict is not Verdict.PAID

    is_pulled_forward = summary.carryover is not None and summary.carryover.high < 0 < summary.lift_low
    if is_pulled_forward and summary.verdict is not Verdict.PAID:
        return Decision.CHANGE, notes.SpendPulledForward()
    if is_paid:
        if summary.shop_lift and summary.shop_lift.high < summary.break_even_lift:
            return Decision.CHANGE, notes.ProfitableOnGoalOnly()
        if retained_share is not None and retained_share < MIN_REPEAT_RETAINED_SHARE:
            return Decision.CHANGE, notes.ProfitableForFewer()
        decision = Decision.CHANGE if unprofitable else Decision.REPEAT
        return decision, notes.Profitable(unprofitable_groups=unprofitable, is_clear=summary.verdict is Verdict.PAID)
    if profitable and summary.verdict is not Verdict.PAID:
        return Decision.CHANGE, notes.PartlyProfitable(profitable_groups=profitable)
    if not is_loss:
        if summary.verdict.is_inconclusive and not is_adaptive:
            return Decision.RETEST, _recommend_control_share(summary)
        return Decision.RETEST, notes.MoreCampaignsNeeded(contradicts_model=not summary.verdict.is_inconclusive)
    if summary.lift_low > 0:
        return Decision.CHANGE, notes.LiftBelowCost(discounts_exceed_cost=summary.discounts > summary.cost)
    if retained_share is not None and retained_share > MAX_STOP_RETAINED_SHARE:
        return Decision.CHANGE, notes.UnprofitableForMost()
    return Decision.STOP, notes.NoEffect(is_clear=summary.verdict is Verdict.DID_NOT_PAY)


def _recommend_control_share(summary: MeasurementSummary) -> notes.LargerControlNeeded:
    """Solve for the control share s at which the interval would exclude 0. The variance is ∝ 1 / (s (1 − s))."""
    share = summary.control / (summary.control + summary.contacted)
    half_width = (summary.profit_high - summary.profit_low) / 2
    required_product = share * (1 - share) * (half_width / summary.profit) ** 2 if summary.profit else 1
    is_sufficient = required_product <= MAX_CONTROL_SHARE * (1 - MAX_CONTROL_SHARE)
    if is_sufficient:
        required_share = 0.5 - sqrt(0.25 - required_product)
        step_count = max(ceil(SHARE_STEPS * required_share), ceil(SHARE_STEPS * share + 0.5))
        recommended_share = step_count / SHARE_STEPS
    else:
        recommended_share = max(MIN_RETEST_CONTROL_SHARE, round(2 * share, 1))
    control_share = min(MAX_CONTROL_SHARE, recommended_share)
    return notes.LargerControlNeeded(control_share=control_share, is_sufficient=is_sufficient)


def _collect_advice(summary: MeasurementSummary) -> list[Note]:
    advice: list[Note] = []
    for comparison in summary.comparisons:
        if comparison.low > 0 or comparison.high < 0:
            advice.append(notes.BetterActionFound(comparison=comparison, currency=summary.currency))
    if summary.retained_share is not None:
        advice.append(notes.NextListOutlook(retained_share=summary.retained_share))
    if summary.provisional:
        advice.append(notes.ProvisionalResult(final_on=summary.final_on))
    uplift = summary.uplift
    assumed_uplift = summary.assumed_uplift
    if uplift and assumed_uplift is not None and not uplift.low <= assumed_uplift <= uplift.high:
        advice.append(notes.UpliftUnexpected(assumed_uplift=assumed_uplift, is_lower=uplift.high < assumed_uplift))
    if summary.shop_lift and summary.lift_low > 0 and summary.shop_lift.high < summary.lift:
        advice.append(notes.SpendShiftedToGoal(goal=summary.goal))
    for action, discount in summary.discount_per_contact.items():
        advice.append(notes.DiscountMeasured(action=action, discount_per_contact=discount, currency=summary.currency))
    return advice
