"""Estimates the difference in profit per contact between two actions.

Actions usually go to different customers, so their results say nothing about which is better. Only the customers who
could have received either action are compared, each weighted by how evenly the draw was split between the two.
"""

from collections.abc import Sequence
from itertools import combinations
from math import hypot

import numpy as np
import pandas as pd

from tillwise.analysis.campaign.members import PROPENSITY_PREFIX
from tillwise.analysis.measurement.breakdowns import MIN_GROUP_SIZE
from tillwise.analysis.measurement.comparisons import ADJUSTED_MARGIN, Stratum, widen_interval
from tillwise.analysis.measurement.lift import (
    CONFIDENCE_LEVEL,
    MIN_SAMPLE_SIZE,
    Population,
    combine_lifts,
    estimate_lift,
)
from tillwise.schemas.measurement import ActionComparison

MAX_SHARE_DIFFERENCE = 0.02  # between members, in an action's share of the propensity, if the actions are comparable


def compare_actions(strata: Sequence[Stratum]) -> list[ActionComparison]:
    """Compare each action with each earlier one that went to the same kind of customer, Bonferroni-corrected."""
    overlaps = {pair: _select_overlap(strata, *pair) for pair in combinations(_list_actions(strata), 2)}
    overlaps = {pair: overlap for pair, overlap in overlaps.items() if overlap}
    confidence_level = 1 - (1 - CONFIDENCE_LEVEL) / max(len(overlaps), 1)
    return [_compare_pair(overlap, *pair, confidence_level) for pair, overlap in overlaps.items()]


def are_actions_comparable(strata: Sequence[Stratum]) -> bool:
    """Return whether the actions had the same odds against each other for every member, as in a split test."""
    columns = [PROPENSITY_PREFIX + action for action in _list_actions(strata)]
    propensities = pd.concat(stratum.members.reindex(columns=columns, fill_value=0.0) for stratum in strata).to_numpy()
    totals = propensities.sum(axis=1, keepdims=True)
    return bool(np.ptp(propensities / totals, axis=0).max() <= MAX_SHARE_DIFFERENCE)


def _list_actions(strata: Sequence[Stratum]) -> list[str]:
    return list(dict.fromkeys(action for stratum in strata for action in stratum.actions))


def _select_overlap(strata: Sequence[Stratum], baseline: str, action: str) -> list[Stratum]:
    """Return the recipients of either action who could have received the other, or nothing if they are too few.

    In the result, `contacted` marks the recipients of `action`, and `propensity` is conditional on receiving either.
    """
    overlap = []
    for stratum in strata:
        if baseline not in stratum.actions or action not in stratum.actions:
            continue
        rows = stratum.contacted[stratum.contacted.action.isin([baseline, action])]
        action_propensity = rows[PROPENSITY_PREFIX + action]
        propensity = action_propensity / (action_propensity + rows[PROPENSITY_PREFIX + baseline])
        rows = rows.assign(contacted=rows.action == action, propensity=propensity)[propensity.between(0, 1, "neither")]
        if len(rows) >= MIN_SAMPLE_SIZE and rows.contacted.nunique() > 1:
            overlap.append(stratum.with_members(rows))
    smaller_group_size = sum(min(len(stratum.contacted), stratum.control_count) for stratum in overlap)
    return overlap if smaller_group_size >= MIN_GROUP_SIZE else []


def _compare_pair(overlap: Sequence[Stratum], baseline: str, action: str, confidence_level: float) -> ActionComparison:
    """If the amounts may be gross or net of discounts, the value assumes gross and the interval covers both."""
    sizes = np.array([stratum.members.propensity @ (1 - stratum.members.propensity) for stratum in overlap])
    intervals = []
    for assume_net in (False, True):
        lifts = []
        for stratum in overlap:
            rows = stratum.members
            costs = stratum.compute_costs(rows, assume_net=assume_net)
            profits = rows[ADJUSTED_MARGIN] + stratum.margin * rows.carryover - costs
            lifts.append(
                estimate_lift(profits, rows.contacted, propensity=rows.propensity, population=Population.OVERLAP)
            )
        intervals.append(combine_lifts(lifts, (sizes / sizes.sum()).tolist(), confidence_level))

    recipients = pd.concat(
        stratum.members[["contacted"]].assign(std=stratum.margin * stratum.members.carryover_std) for stratum in overlap
    )
    carryover_std = hypot(*recipients.groupby("contacted")["std"].mean())
    intervals = [widen_interval(interval, carryover_std, confidence_level) for interval in intervals]
    return ActionComparison(
        action=action,
        baseline=baseline,
        value=intervals[0].value,
        low=min(interval.low for interval in intervals),
        high=max(interval.high for interval in intervals),
        contacted=recipients.contacted.sum(),
        baseline_contacted=(~recipients.contacted).sum(),
    )
