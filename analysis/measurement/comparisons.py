"""Compares contacted customers with their controls, and computes the profit.

profit = incremental gross margin at list prices + margin × carryover − contact costs − redeemed discounts

If the sales amounts are net of discounts, the lift is already reduced by them. They are added back before the margin
is applied, so that they are charged once, in full. The share of a coupon that its supplier pays is added back too, and
is not charged.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import hypot
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import ndtri

from tillwise.analysis.campaign.discounts import (
    compute_discount_costs,
    compute_reimbursement_per_contact,
    get_expected_discounts,
    map_actions,
)
from tillwise.analysis.campaign.members import PROPENSITY_PREFIX, get_propensities
from tillwise.analysis.ledger.margins import compute_gross_margin
from tillwise.analysis.measurement.covariates import adjust_for_covariates
from tillwise.analysis.measurement.lift import (
    CONFIDENCE_LEVEL,
    MIN_SAMPLE_SIZE,
    LiftEstimate,
    clip_propensity,
    combine_lifts,
    estimate_lift,
)
from tillwise.analysis.measurement.posterior import SpendEffect
from tillwise.analysis.measurement.spend import FOLLOW_UP_SPEND, HISTORY_COLUMNS, SHOP_PREFIX, USUAL_SPEND
from tillwise.schemas.campaign_records import Campaign, Interval, Redeemed

ADJUSTED_SPEND = "adjusted_spend"
ADJUSTED_MARGIN = "adjusted_margin"
CERTAIN_PROPENSITY = 1 - 1e-9


@dataclass(frozen=True)
class Stratum:
    """Members of one campaign who are compared with each other: its list, its exploration, or its certain contacts.

    Attributes:
        members: Indexed by customer. The `Member` columns, and the sums of `SpendMatrix.sum_by_member`;
            `adjusted_spend` and `adjusted_margin`, after covariate adjustment; `propensity`, and one for each action;
            and the `cost`, `discount`, `reimbursement`, `expected_cost`, `carryover` and `carryover_std` of the
            contact.
        actions: The names of the campaign's actions.
        margin: The contacts' gross margin, as a fraction of their spend.
        is_net: Whether the sales amounts are net of discounts; None if unknown.
        net_discount_share: The share of a discount that the gross margin of net amounts does not already reflect.
    """

    members: pd.DataFrame
    actions: tuple[str, ...]
    margin: float
    is_net: bool | None
    net_discount_share: float

    @cached_property
    def contacted(self) -> pd.DataFrame:
        return self.members[self.members.contacted]

    @property
    def control_count(self) -> int:
        return len(self.members) - len(self.contacted)

    @property
    def is_estimable(self) -> bool:
        return len(self.contacted) > 0 and self.control_count > 0 and len(self.members) >= MIN_SAMPLE_SIZE

    def with_members(self, members: pd.DataFrame) -> Self:
        return replace(self, members=members)

    def estimate_lift(self, column: str = ADJUSTED_SPEND) -> LiftEstimate:
        return estimate_lift(self.members[column], self.members.contacted, propensity=self.members.propensity)

    def compute_costs(self, contacts: pd.DataFrame, *, assume_net: bool) -> pd.Series:
        """Return the cost that the lift in gross margin must cover. `assume_net` applies if `is_net` is None."""
        is_net = assume_net if self.is_net is None else self.is_net
        if not is_net:
            return contacts.cost + contacts.discount
        face_values = contacts.discount + contacts.reimbursement
        return contacts.cost + face_values * self.net_discount_share - contacts.reimbursement

    @property
    def total_face_value(self) -> float:
        """The amount by which the contacts' discounts and coupons reduce net sales, whoever pays for them."""
        return float(self.contacted.discount.sum() + self.contacted.reimbursement.sum())

    def compute_total_cost(self, *, assume_net: bool) -> float:
        return float(self.compute_costs(self.contacted, assume_net=assume_net).sum())


def build_strata(
    campaign: Campaign, members: pd.DataFrame, redeemed: Redeemed, carryover: Mapping[str, SpendEffect]
) -> list[Stratum]:
    """Split a campaign into strata, and adjust the outcomes within each.

    A member who could not have been contacted says nothing about the effect, and is omitted. The contacts who could
    not have been held out form a stratum without controls.

    Args:
        campaign: Its record.
        members: The `Member` table, joined with the result of `SpendMatrix.sum_by_member`.
        redeemed: The actual discounts.
        carryover: The carryover per contact, by action. An action without one has none.
    """
    actions = tuple(campaign.actions)
    propensities = get_propensities(members, actions)
    cost = map_actions(members, {name: action.cost_per_contact for name, action in campaign.actions.items()})
    members = members.assign(
        propensity=propensities.sum(axis=1),
        cost=cost,
        discount=compute_discount_costs(campaign, members, redeemed),
        reimbursement=compute_reimbursement_per_contact(campaign, members, redeemed),
        expected_cost=cost + get_expected_discounts(campaign, members) + members.coupon_cost,
        **{PROPENSITY_PREFIX + name: propensities[:, index] for index, name in enumerate(actions)},
        **_allocate_carryover(members, carryover),
    )
    members = members[members.propensity > 0].set_index("customer")

    gross_margin = campaign.margin * members.spend
    margin = campaign.margin
    costed_share = 0.0
    if "costed_spend" in members and members.spend.sum() > 0:
        gross_margin = compute_gross_margin(members.spend, members.costed_spend, members.costed_margin, campaign.margin)
        margin = gross_margin.sum() / members.spend.sum()
        costed_share = members.costed_spend.sum() / members.spend.sum()
    members = members.assign(gross_margin=gross_margin)
    net_discount_share = (1 - campaign.margin) * (1 - costed_share)

    strata = []
    is_certain = members.contacted & (members.propensity >= CERTAIN_PROPENSITY)
    for _, rows in members.groupby([members.explore, is_certain]):
        stratum = Stratum(rows, actions, margin, redeemed.net, net_discount_share)
        adjusted_spend = adjust_outcome(stratum, "spend")
        adjusted_margin = adjust_outcome(stratum, "gross_margin") if costed_share else margin * adjusted_spend
        columns = {ADJUSTED_SPEND: adjusted_spend, ADJUSTED_MARGIN: adjusted_margin}
        if SHOP_PREFIX + "spend" in rows:
            columns[SHOP_PREFIX + ADJUSTED_SPEND] = adjust_outcome(stratum, SHOP_PREFIX + "spend")
        strata.append(stratum.with_members(rows.assign(**columns)))
    return strata


def adjust_outcome(stratum: Stratum, column: str) -> np.ndarray:
    """Return an outcome less its forecast from the pre-campaign history, or unchanged if there is no comparison."""
    members = stratum.members
    outcome = members[column].to_numpy()
    if not stratum.is_estimable:
        return outcome
    prefix = SHOP_PREFIX if column.startswith(SHOP_PREFIX) else ""
    covariates = [prefix + name for name in HISTORY_COLUMNS]
    if not prefix and members.expected_spend.notna().all():
        covariates.insert(0, "expected_spend")
    propensity = clip_propensity(members.propensity)
    odds = propensity / (1 - propensity)
    return adjust_for_covariates(outcome, members.contacted.to_numpy(), members[covariates].to_numpy(float), odds)


def filter_strata(strata: Sequence[Stratum], predicate: Callable[[pd.DataFrame], pd.Series]) -> list[Stratum]:
    """Keep the members of each stratum for whom `predicate` is true."""
    return [stratum.with_members(stratum.members[predicate(stratum.members)]) for stratum in strata]


def estimate_pooled_lift(
    strata: Sequence[Stratum], column: str = ADJUSTED_SPEND, confidence_level: float = CONFIDENCE_LEVEL
) -> Interval:
    """Estimate the lift in `column` per contacted customer, weighting each stratum by its contacts."""
    estimable = [stratum for stratum in strata if stratum.is_estimable]
    contact_counts = np.array([len(stratum.contacted) for stratum in estimable])
    lifts = [stratum.estimate_lift(column) for stratum in estimable]
    return combine_lifts(lifts, contact_counts / contact_counts.sum(), confidence_level)


def estimate_follow_up_lift(strata: Sequence[Stratum]) -> SpendEffect:
    """Estimate the lift per contact in the days after one campaign, from its own groups alone."""
    estimable = [stratum for stratum in strata if stratum.is_estimable]
    shares = np.array([len(stratum.contacted) for stratum in estimable], float)
    shares /= shares.sum()
    lifts = []
    for stratum in estimable:
        adjusted = stratum.members.assign(adjusted_follow_up=adjust_outcome(stratum, FOLLOW_UP_SPEND))
        lifts.append(stratum.with_members(adjusted).estimate_lift("adjusted_follow_up"))
    variance = np.square(shares) @ [lift.variance for lift in lifts]
    return SpendEffect(float(shares @ [lift.value for lift in lifts]), float(np.sqrt(variance)))


def estimate_profit(strata: Sequence[Stratum], confidence_level: float = CONFIDENCE_LEVEL) -> Interval:
    """Estimate the total profit net of the carryover, in currency units.

    If the amounts may be gross or net, the estimate assumes gross (the lower profit) and the interval covers both.
    Every contact is charged, so a stratum without controls is assumed to have the lift of the others.
    """
    estimable = [stratum for stratum in strata if stratum.is_estimable]
    weights = np.array([len(stratum.contacted) for stratum in estimable], float)
    weights *= sum(len(stratum.contacted) for stratum in strata) / weights.sum()
    lifts = [stratum.estimate_lift(ADJUSTED_MARGIN) for stratum in estimable]
    carryover = sum_carryover(strata, [stratum.margin for stratum in strata])
    earnings = widen_interval(combine_lifts(lifts, weights.tolist(), confidence_level), carryover.std, confidence_level)
    max_cost = sum(stratum.compute_total_cost(assume_net=False) for stratum in strata) - carryover.mean
    min_cost = sum(stratum.compute_total_cost(assume_net=True) for stratum in strata) - carryover.mean
    return Interval(value=earnings.value - max_cost, low=earnings.low - max_cost, high=earnings.high - min_cost)


def sum_carryover(strata: Sequence[Stratum], factors: Sequence[float]) -> SpendEffect:
    """Sum the contacts' carryover, times each stratum's factor. It is one pooled estimate, so its errors add up."""
    totals = np.array(
        [[stratum.contacted.carryover.sum(), stratum.contacted.carryover_std.sum()] for stratum in strata]
    )
    mean, std = np.array(factors) @ totals
    return SpendEffect(float(mean), abs(float(std)))


def widen_interval(interval: Interval, std: float, confidence_level: float = CONFIDENCE_LEVEL) -> Interval:
    """Add an independent normal error with the standard deviation `std` to a symmetric interval."""
    half_width = hypot(interval.high - interval.value, ndtri((1 + confidence_level) / 2) * std)
    return Interval(value=interval.value, low=interval.value - half_width, high=interval.value + half_width)


def _allocate_carryover(members: pd.DataFrame, carryover: Mapping[str, SpendEffect]) -> dict[str, pd.Series]:
    """Divide each action's carryover among its contacts, in proportion to their usual spend."""
    usual_spend = members[USUAL_SPEND].clip(lower=0).where(members.contacted)
    relative_spend = (usual_spend / usual_spend.groupby(members.action).transform("mean")).fillna(1.0)
    means = map_actions(members, {name: effect.mean for name, effect in carryover.items()})
    stds = map_actions(members, {name: effect.std for name, effect in carryover.items()})
    return {"carryover": relative_spend * means.fillna(0.0), "carryover_std": relative_spend * stds.fillna(0.0)}
