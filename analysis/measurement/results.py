"""Computes the lift, profit and verdict of campaigns, individually and pooled."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from functools import cached_property
from itertools import combinations

import pandas as pd

from tillwise.analysis.campaign.discounts import compute_actual_discounts
from tillwise.analysis.ledger.text import is_in
from tillwise.analysis.measurement.action_differences import are_actions_comparable, compare_actions
from tillwise.analysis.measurement.breakdowns import MIN_GROUP_SIZE, measure_subgroups
from tillwise.analysis.measurement.comparisons import (
    ADJUSTED_SPEND,
    Stratum,
    build_strata,
    estimate_pooled_lift,
    estimate_profit,
    sum_carryover,
    widen_interval,
)
from tillwise.analysis.measurement.decision import make_decision
from tillwise.analysis.measurement.erasure_bias import bound_erasure_bias
from tillwise.analysis.measurement.posterior import (
    ActionProfit,
    CampaignPosterior,
    compute_interval_probability,
    compute_posterior_probability,
)
from tillwise.analysis.measurement.spend import SHOP_PREFIX
from tillwise.analysis.measurement.validity import has_individual_propensities, have_overlapping_dates, is_duplicate
from tillwise.analysis.uplift.carryover import FOLLOW_UP_DAYS
from tillwise.config.version import FORMAT_VERSION
from tillwise.runtime.errors.measurement_errors import (
    DifferentGoalsError,
    NoControlGroupError,
    OverlappingCampaignsError,
)
from tillwise.schemas import measurement_notes
from tillwise.schemas.campaign_records import Campaign, Interval, Redeemed
from tillwise.schemas.measurement import CampaignResult, MeasurementSummary, Verdict
from tillwise.schemas.notes import AnyNote


@dataclass(frozen=True)
class ObservedCampaign:
    """A campaign with its members' spend.

    Attributes:
        members: The `Member` table, joined with the result of `SpendMatrix.sum_by_member`.
        balance_issue: The result of `find_balance_issue`. A campaign that has one gets no verdict.
        until: The last observed day if the campaign is running, and else None.
        notes: The health check's notes on the campaign's days.
        has_follow_up: Whether the sales cover the `FOLLOW_UP_DAYS` after its end.
        posterior: The pooled estimates for its contacts.
        bounced_count: The number of contacts that were not delivered.
    """

    campaign: Campaign
    members: pd.DataFrame
    redeemed: Redeemed
    balance_issue: AnyNote | None
    until: date | None = None
    notes: tuple[AnyNote, ...] = ()
    has_follow_up: bool = True
    posterior: CampaignPosterior = field(default_factory=CampaignPosterior)
    bounced_count: int = 0

    @cached_property
    def strata(self) -> list[Stratum]:
        strata = build_strata(self.campaign, self.members, self.redeemed, self.posterior.carryover)
        if not any(stratum.is_estimable for stratum in strata):
            raise NoControlGroupError(self.campaign.name)
        return strata

    @cached_property
    def erasure_bias(self) -> Interval:
        return bound_erasure_bias(self.campaign, self.strata)

    @property
    def has_net_effects(self) -> bool:
        """Whether the uplift model has learnt from every action that a member received."""
        return set(self.members.action[self.members.contacted].unique()) <= set(self.posterior.net_effects)

    @property
    def final_on(self) -> date:
        return self.campaign.end + timedelta(days=FOLLOW_UP_DAYS)


@dataclass(frozen=True)
class _Estimates:
    """The estimates that a single campaign's result and a pooled result have in common."""

    contacted: pd.DataFrame
    lift: Interval
    plain_lift: Interval
    profit: Interval
    uplift: Interval | None
    assumed_uplift: float | None
    carryover: Interval | None
    carryover_profit: Interval | None
    probability_paid: float | None
    verdict: Verdict


def compute_measurement_summary(
    campaigns: Sequence[ObservedCampaign], currency: str | None = None
) -> MeasurementSummary:
    """Return the pooled lift, profit, verdict and decision of `campaigns`, and the result of each.

    Raises:
        UserError: A campaign has no control group, or two campaigns cannot be pooled.
    """
    for first, second in combinations(campaigns, 2):
        _validate_pooling(first, second)
    strata = [stratum for observed in campaigns for stratum in observed.strata]
    estimates = _compute_estimates(campaigns)
    contacted = estimates.contacted
    goal = campaigns[0].campaign.goal
    total_cost = sum(stratum.compute_total_cost(assume_net=False) for stratum in strata)
    actual_discounts = pd.DataFrame(
        compute_actual_discounts(observed.campaign, observed.members, observed.redeemed) for observed in campaigns
    )
    notes = [note for observed in campaigns for note in _collect_notes(observed, currency)]
    results = [compute_campaign_result(observed) for observed in campaigns]
    summary = MeasurementSummary(
        format_version=FORMAT_VERSION,
        currency=currency,
        verdict=estimates.verdict,
        provisional=any(result.provisional for result in results),
        final_on=max(observed.final_on for observed in campaigns),
        probability_paid=estimates.probability_paid,
        retained_share=_pool_retained_shares(campaigns),
        random=not any(observed.balance_issue for observed in campaigns),
        goal=str(goal) if goal else None,
        lift=estimates.lift.value,
        lift_low=estimates.lift.low,
        lift_high=estimates.lift.high,
        shop_lift=estimate_pooled_lift(strata, SHOP_PREFIX + ADJUSTED_SPEND) if goal else None,
        carryover=estimates.carryover,
        profit=estimates.profit.value,
        profit_low=estimates.profit.low,
        profit_high=estimates.profit.high,
        uplift=estimates.uplift,
        assumed_uplift=estimates.assumed_uplift,
        break_even_lift=(total_cost - contacted.margin @ contacted.carryover) / contacted.margin.sum(),
        plain_lift=estimates.plain_lift,
        contacted=len(contacted),
        control=sum(stratum.control_count for stratum in strata),
        cost=contacted.cost.sum(),
        discounts=contacted.discount.sum(),
        discount_per_contact=actual_discounts.mean().to_dict(),
        groups=measure_subgroups(strata),
        comparisons=compare_actions(strata),
        actions_comparable=are_actions_comparable(strata),
        campaigns=results,
        notes=[note for index, note in enumerate(notes) if note not in notes[:index]],
    )
    is_adaptive = any(_is_adaptive(stratum) for stratum in strata if stratum.is_estimable)
    decision, advice = make_decision(summary, is_adaptive=is_adaptive)
    if len(results) == 1:
        results = [results[0].model_copy(update={"decision": decision})]
    return summary.model_copy(update={"decision": decision, "advice": tuple(advice), "campaigns": tuple(results)})


def compute_campaign_result(observed: ObservedCampaign) -> CampaignResult:
    """Return one campaign's lift, profit and verdict.

    Raises:
        NoControlGroupError: No stratum has both groups.
    """
    campaign = observed.campaign
    estimates = _compute_estimates([observed])
    contacted = estimates.contacted
    return CampaignResult(
        name=campaign.name,
        start=campaign.start,
        end=campaign.end,
        measured_until=observed.until,
        provisional=not observed.has_follow_up,
        final_on=observed.final_on,
        contacted=len(contacted),
        control=sum(stratum.control_count for stratum in observed.strata),
        bounced=observed.bounced_count,
        mean_contacted=contacted.spend.mean(),
        mean_control=contacted.spend.mean() - estimates.plain_lift.value,  # strata are weighted by their contacts
        lift=estimates.lift,
        carryover=estimates.carryover,
        carryover_profit=estimates.carryover_profit,
        profit=estimates.profit,
        probability_paid=estimates.probability_paid,
        promised=campaign.promised,
        cost=contacted.cost.sum(),
        discounts=contacted.discount.sum(),
        verdict=estimates.verdict,
    )


def _compute_estimates(campaigns: Sequence[ObservedCampaign]) -> _Estimates:
    strata = [stratum for observed in campaigns for stratum in observed.strata]
    contacted = pd.concat(stratum.contacted.assign(margin=stratum.margin) for stratum in strata)
    lift = estimate_pooled_lift(strata)
    profit = estimate_profit(strata)
    profit = Interval(
        value=profit.value,
        low=profit.low + sum(observed.erasure_bias.low for observed in campaigns),
        high=profit.high + sum(observed.erasure_bias.high for observed in campaigns),
    )
    has_carryover = any(observed.posterior.carryover for observed in campaigns)
    uplift = _compute_uplift(lift, strata)
    assumed_uplift = _compute_assumed_uplift(contacted)
    verdict = _choose_verdict(campaigns, profit, uplift, assumed_uplift)
    has_verdict = verdict not in (Verdict.RUNNING, Verdict.NO_VERDICT)
    return _Estimates(
        contacted=contacted,
        lift=lift,
        plain_lift=estimate_pooled_lift(strata, "spend"),
        profit=profit,
        uplift=uplift,
        assumed_uplift=assumed_uplift,
        carryover=_estimate_carryover(strata, [1 / len(contacted)] * len(strata)) if has_carryover else None,
        carryover_profit=_estimate_carryover(strata, [stratum.margin for stratum in strata]) if has_carryover else None,
        probability_paid=_compute_probability_paid(campaigns, profit) if has_verdict else None,
        verdict=verdict,
    )


def _estimate_carryover(strata: Sequence[Stratum], factors: Sequence[float]) -> Interval:
    mean, std = sum_carryover(strata, factors)
    return widen_interval(Interval(value=mean, low=mean, high=mean), std)


def _compute_probability_paid(campaigns: Sequence[ObservedCampaign], profit: Interval) -> float:
    """Use the uplift model's posterior if it covers every campaign, and else the measured `profit`."""
    if not all(observed.has_net_effects for observed in campaigns):
        return compute_interval_probability(profit)
    profits = []
    for observed in campaigns:
        for stratum in observed.strata:
            for action, contacts in stratum.contacted.groupby("action"):
                effect = observed.posterior.net_effects[str(action)]
                factor = stratum.margin * len(contacts)
                cost = contacts.cost.sum() + contacts.discount.sum()
                profits.append(ActionProfit(str(action), factor * effect.mean - cost, abs(factor) * effect.std))
    return compute_posterior_probability(profits)


def _pool_retained_shares(campaigns: Sequence[ObservedCampaign]) -> float | None:
    retained_count = 0.0
    for observed in campaigns:
        if observed.posterior.retained_share is None:
            return None
        retained_count += observed.posterior.retained_share * observed.campaign.contacted
    return retained_count / sum(observed.campaign.contacted for observed in campaigns)


def _is_adaptive(stratum: Stratum) -> bool:
    return has_individual_propensities(stratum.members.propensity.to_numpy())


def _choose_verdict(
    campaigns: Sequence[ObservedCampaign], profit: Interval, uplift: Interval | None, assumed_uplift: float | None
) -> Verdict:
    if any(observed.until for observed in campaigns):
        return Verdict.RUNNING
    if any(observed.balance_issue for observed in campaigns):
        return Verdict.NO_VERDICT
    if profit.low > 0:
        return Verdict.PAID
    if profit.high <= 0:
        return Verdict.DID_NOT_PAY
    if uplift and assumed_uplift is not None and not uplift.low <= assumed_uplift <= uplift.high:
        return Verdict.INCONCLUSIVE_UNEXPECTED
    return Verdict.INCONCLUSIVE


def _compute_uplift(lift: Interval, strata: Sequence[Stratum]) -> Interval | None:
    """Divide the lift at list prices by the counterfactual spend.

    The ratio increases with the lift, so the bounds of the interval map directly.
    """
    contact_count = sum(len(stratum.contacted) for stratum in strata)
    mean_spend = sum(stratum.contacted.spend.sum() for stratum in strata) / contact_count
    if mean_spend <= lift.high:
        return None
    min_discount = sum(stratum.total_face_value for stratum in strata if stratum.is_net)
    max_discount = sum(stratum.total_face_value for stratum in strata if stratum.is_net is not False)
    return Interval(
        value=(lift.value + min_discount / contact_count) / (mean_spend - lift.value),
        low=(lift.low + min_discount / contact_count) / (mean_spend - lift.low),
        high=(lift.high + max_discount / contact_count) / (mean_spend - lift.high),
    )


def _compute_assumed_uplift(contacted: pd.DataFrame) -> float | None:
    if contacted.expected_spend.isna().any() or contacted.expected_spend.sum() <= 0:
        return None
    expected_lifts = (contacted.expected_gain + contacted.expected_cost) / contacted.margin
    return expected_lifts.sum() / contacted.expected_spend.sum()


def _validate_pooling(first: ObservedCampaign, second: ObservedCampaign) -> None:
    if first.campaign.goal != second.campaign.goal:
        raise DifferentGoalsError(first.campaign.name, second.campaign.name)
    if not have_overlapping_dates(first.campaign, second.campaign):
        return
    # Independent assignments on different channels form a factorial design, so their effects add up.
    first_channels = {action.channel for action in first.campaign.actions.values()}
    shares_channel = any(action.channel in first_channels for action in second.campaign.actions.values())
    shares_contacts = shares_channel and is_in(first.members.customer, second.members.customer).any()
    if shares_contacts or is_duplicate((first.campaign, first.members), (second.campaign, second.members)):
        raise OverlappingCampaignsError(first.campaign.name, second.campaign.name)


def _collect_notes(observed: ObservedCampaign, currency: str | None) -> list[AnyNote]:
    name = observed.campaign.name
    redeemed = observed.redeemed
    notes: list[AnyNote] = []
    if observed.balance_issue:
        notes.append(measurement_notes.NotRandomized(campaign=name, cause=observed.balance_issue))
    notes += observed.notes
    control_count = sum(stratum.control_count for stratum in observed.strata)
    if control_count < MIN_GROUP_SIZE:
        notes.append(measurement_notes.SmallControlGroup(campaign=name, control_count=control_count))
    imputed_count = sum(len(stratum.contacted) for stratum in observed.strata if not stratum.is_estimable)
    if imputed_count:
        notes.append(measurement_notes.LiftImputed(campaign=name, contact_count=imputed_count))
    erased_count = observed.campaign.erased + observed.campaign.erased_control
    if erased_count:
        notes.append(
            measurement_notes.MembersErased(
                campaign=name, erased_count=erased_count, bias=observed.erasure_bias, currency=currency
            )
        )
    if observed.bounced_count:
        notes.append(
            measurement_notes.ContactsBounced(
                campaign=name, bounced_count=observed.bounced_count, contact_count=observed.campaign.contacted
            )
        )
    has_discounts = any(action.discount_per_contact for action in observed.campaign.actions.values())
    if redeemed.discounts is None and has_discounts:
        notes.append(measurement_notes.DiscountsEstimated(campaign=name))
    if redeemed.coupons is None and observed.members.coupon_cost.any():
        notes.append(measurement_notes.CouponCostEstimated(campaign=name))
    if redeemed.net is None and any(stratum.total_face_value for stratum in observed.strata):
        notes.append(measurement_notes.DiscountAccountingUnknown())
    return notes
