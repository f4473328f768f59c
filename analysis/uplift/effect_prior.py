"""Defines the prior over a shop's effects: the features that they may depend on, and the forms that they may take.

A contact may cause more visits, or more spend per visit, and it may change spend afterwards. An effect may be a share
of a customer's expected spend, or a number of extra visits at their mean ticket. The second form can reactivate a
customer whose expected spend is 0.
"""

import numpy as np
import pandas as pd

from tillwise.analysis.uplift.binning import Features, build_binning
from tillwise.analysis.uplift.effect_terms import TermFamily, TermPrior
from tillwise.analysis.uplift.history_features import CATEGORY_MASK_PREFIX
from tillwise.analysis.uplift.model_inputs import CATEGORY_PREFIX, get_category_index
from tillwise.analysis.uplift.r_learner import compute_contrasts
from tillwise.analysis.uplift.trial import Trial

FEATURES = (  # the last four are optional
    "recency",
    "tenure",
    "recency_ratio",
    "visit_count",
    "long_term_visit_rate",
    "recent_visit_rate",
    "recent_spend_rate",
    "ticket",
    "goal_recency",
    "goal_visit_rate",
    "age",
    "gender",
)
FEATURE_PAIRS = (
    ("recency", "visit_count"),
    ("recency", "long_term_visit_rate"),
    ("recency", "ticket"),
    ("recent_visit_rate", "ticket"),
    ("recency", "goal_visit_rate"),
)
MAX_SELECTED_CATEGORY_COUNT = 6
MIN_CATEGORY_CONTRAST = 9.0  # a category with a lower z² would have a negligible posterior probability
BITS_BY_BYTE = ((np.arange(256) >> np.arange(8)[:, None]) & 1).astype(float)  # shape (8, 256)

# The prior over terms; see `TermPrior`.
CONSTANT_WEIGHT = 0.2
SINGLE_FEATURE_WEIGHT = 0.55
FEATURE_PAIR_WEIGHT = 0.15
CATEGORY_WEIGHT = 0.1
MAGNITUDE_PRIOR = {0.04: 0.48, 0.13: 0.44, 0.35: 0.08}  # a tenth of the noise is already a large uplift

# The multipliers' indices, and loadings on the components (visit count, spend per visit, follow-up spend).
TICKET = 0
EXPECTED_SPEND = 1
MORE_VISITS = (1, 0, 0)
LARGER_BASKETS = (0, 1, 0)
EARLIER_VISITS = (1, 0, -1)
STOCKPILING = (0, 1, -1)
LATER_DIP = (0, 0, -1)
TERM_FAMILIES = (
    TermFamily(MORE_VISITS, TICKET, weight=0.45),
    TermFamily(MORE_VISITS, EXPECTED_SPEND, weight=0.24),
    TermFamily(LARGER_BASKETS, EXPECTED_SPEND, weight=0.06),
    TermFamily(EARLIER_VISITS, EXPECTED_SPEND, weight=0.015),
    TermFamily(EARLIER_VISITS, EXPECTED_SPEND, weight=0.008, is_constant=True),
    # A deep discount can move several times as much spend as the usual magnitudes allow.
    TermFamily(MORE_VISITS, EXPECTED_SPEND, weight=0.006, is_constant=True, scale=4),
    TermFamily(EARLIER_VISITS, EXPECTED_SPEND, weight=0.001, is_constant=True, scale=4),
    TermFamily(STOCKPILING, EXPECTED_SPEND, weight=0.002, is_constant=True),
    TermFamily(LATER_DIP, EXPECTED_SPEND, weight=0.005),
    TermFamily(LATER_DIP, TICKET, weight=0.001, is_constant=True),
)
ASSUMPTION_SPLITS: dict[tuple[float, ...], float] = {MORE_VISITS: 0.5, (0.5, 0.5, 0): 0.25, LARGER_BASKETS: 0.25}


def screen_categories(trial: Trial, members: pd.DataFrame) -> list[str]:
    """Return the feature names of the few categories whose regular buyers may have a different effect."""
    masks = members.filter(like=CATEGORY_MASK_PREFIX).to_numpy("<u8")
    if not masks.size:
        return []
    # Each byte of the masks serves as a cell index, which tests eight categories in one pass.
    mask_bytes = np.ascontiguousarray(masks).view(np.uint8).T
    contrasts = np.concatenate(compute_contrasts(trial, [(cells, BITS_BY_BYTE) for cells in mask_bytes]))
    best_indices = np.argsort(-contrasts, kind="stable")[:MAX_SELECTED_CATEGORY_COUNT]
    return [f"{CATEGORY_PREFIX}{index}" for index in best_indices if contrasts[index] > MIN_CATEGORY_CONTRAST]


def build_prior(population: Features, relative_multipliers: np.ndarray, category_count: int) -> TermPrior:
    """Build the prior that all actions share.

    Args:
        population: As in `TermPrior`.
        relative_multipliers: As in `TermPrior`.
        category_count: The number of categories from which those in `population` were screened.
    """
    varying_names = [name for name in population if build_binning(population, [name]).edges[0]]
    single_names = [name for name in varying_names if get_category_index(name) is None]
    pairs = [pair for pair in FEATURE_PAIRS if set(pair) <= set(varying_names)]

    weights: dict[tuple[str, ...], float] = {(): CONSTANT_WEIGHT}
    weights |= {(name,): SINGLE_FEATURE_WEIGHT / len(single_names) for name in single_names}
    weights |= {pair: FEATURE_PAIR_WEIGHT / len(pairs) for pair in pairs}
    # A screened category keeps the weight that it had among all categories, which corrects for the selection.
    weights |= {(name,): CATEGORY_WEIGHT / category_count for name in varying_names if name not in single_names}
    return TermPrior(
        binnings=[build_binning(population, names) for names in weights],
        binning_weights=list(weights.values()),
        families=TERM_FAMILIES,
        magnitude_prior=MAGNITUDE_PRIOR,
        assumption_splits=ASSUMPTION_SPLITS,
        population=population,
        relative_multipliers=relative_multipliers,
    )
