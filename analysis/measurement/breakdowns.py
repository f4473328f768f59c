"""Measures subgroups of a campaign: by action, purpose, stage, spend band and store."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pandas as pd

from tillwise.analysis.campaign.members import PROPENSITY_PREFIX
from tillwise.analysis.measurement.comparisons import Stratum, estimate_pooled_lift, estimate_profit, filter_strata
from tillwise.analysis.measurement.lift import CONFIDENCE_LEVEL
from tillwise.analysis.measurement.spend import USUAL_SPEND
from tillwise.schemas.measurement import Breakdown, GroupResult, Purpose, SpendBand

MIN_GROUP_SIZE = 30  # with fewer contacted customers or controls, skewed spend makes an interval unreliable
MAX_SUBGROUPS = 200  # per breakdown; the largest are kept
BAND_COLUMN = USUAL_SPEND  # a pre-campaign value, since the campaign affects later spend
BAND_NAMES = tuple(band.value for band in SpendBand)

type LabelFunction = Callable[[pd.DataFrame], pd.Series]


def measure_subgroups(strata: Sequence[Stratum]) -> list[GroupResult]:
    """Return the result of each subgroup, with a Bonferroni correction within each breakdown."""
    members = pd.concat(stratum.members for stratum in strata)
    band_edges = np.quantile(members[BAND_COLUMN], [1 / 3, 2 / 3], method="inverted_cdf", weights=members.propensity)
    label_functions: dict[Breakdown, LabelFunction] = {
        Breakdown.ACTION: lambda rows: rows.action,
        Breakdown.PURPOSE: lambda rows: rows.explore.map({False: Purpose.LIST.value, True: Purpose.EXPLORATION.value}),
        Breakdown.STAGE: lambda rows: rows.stage,
        Breakdown.SPEND: partial(_assign_spend_bands, edges=band_edges),
        Breakdown.STORE: lambda rows: rows.store,
    }
    results = []
    for breakdown, get_labels in label_functions.items():
        names = list(get_labels(members[members.contacted]).value_counts().index[:MAX_SUBGROUPS])
        if breakdown is Breakdown.SPEND:
            names.sort(key=BAND_NAMES.index)
        if len(names) > 1:
            confidence_level = 1 - (1 - CONFIDENCE_LEVEL) / len(names)
            results += [_measure_subgroup(strata, breakdown, get_labels, name, confidence_level) for name in names]
    return results


def _measure_subgroup(
    strata: Sequence[Stratum], breakdown: Breakdown, get_labels: LabelFunction, name: str, confidence_level: float
) -> GroupResult:
    if breakdown is Breakdown.ACTION:
        subgroup = [_select_action(stratum, name) for stratum in strata if name in stratum.actions]
    else:
        subgroup = filter_strata(strata, lambda members: get_labels(members) == name)
    is_large_enough = sum(min(len(stratum.contacted), stratum.control_count) for stratum in subgroup) >= MIN_GROUP_SIZE
    return GroupResult(
        by=breakdown,
        name=name,
        contacted=sum(len(stratum.contacted) for stratum in subgroup),
        control=sum(stratum.control_count for stratum in subgroup),
        lift=estimate_pooled_lift(subgroup, confidence_level=confidence_level) if is_large_enough else None,
        profit=estimate_profit(subgroup, confidence_level) if is_large_enough else None,
    )


def _select_action(stratum: Stratum, action: str) -> Stratum:
    """Keep the action's contacts and the controls who could have received it, with the conditional propensity."""
    members = stratum.members
    action_propensity = members[PROPENSITY_PREFIX + action]
    is_kept = np.where(members.contacted, members.action == action, action_propensity > 0)
    propensity = action_propensity / (action_propensity + 1 - members.propensity)
    return stratum.with_members(members.assign(propensity=propensity)[is_kept])


def _assign_spend_bands(members: pd.DataFrame, edges: np.ndarray) -> pd.Series:
    return pd.Series(np.take(BAND_NAMES, edges.searchsorted(members[BAND_COLUMN])), members.index)
