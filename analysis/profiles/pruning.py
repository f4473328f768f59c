"""Prunes redundant components and scales the others. Both are fitted on Period I alone."""

import numpy as np
import pandas as pd

from tillwise.analysis.profiles.component_names import COMPONENTS, PAPER_COMPONENTS
from tillwise.config.study_settings import ProfileSettings
from tillwise.runtime.errors.threshold_study_errors import ConstantProfilesError
from tillwise.schemas.profile_tables import ComponentSummary, PruningVerdict, RfmThresholds

# Spend defines a good customer, so it comes first and is never displaced by a correlated component.
PRUNING_ORDER = ("spend", *(name for name in COMPONENTS if name != "spend"))


def prune_components(profile: pd.DataFrame, settings: ProfileSettings) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Keep each component that is not strongly correlated with one kept before it.

    Args:
        profile: Period I's `Profile` table.
        settings: Sets the correlation limit. It can force the paper's 26 components, which still get a verdict.

    Returns:
        The `Component` table, with a row for each of the 36, and the `Correlation` table.
    """
    correlations = _compute_correlations(profile)
    independent_names: list[str] = []
    rows = []
    for name in PRUNING_ORDER:
        values = profile[name]
        closest_name = None
        correlation = np.nan
        if name in correlations and independent_names:
            closest_name = correlations[name][independent_names].abs().idxmax()
            correlation = correlations[name][closest_name]
        if name not in correlations:
            verdict = PruningVerdict.ABSENT if values.isna().all() else PruningVerdict.CONSTANT
        elif abs(correlation) > settings.max_correlation:
            verdict = PruningVerdict.CORRELATED
        else:
            verdict = PruningVerdict.INDEPENDENT
            independent_names.append(name)
        if settings.components == "paper":
            is_kept = name in PAPER_COMPONENTS and verdict != PruningVerdict.ABSENT
        else:
            is_kept = verdict == PruningVerdict.INDEPENDENT
        row = {
            "component": name,
            "paper_number": PAPER_COMPONENTS.index(name) + 1 if name in PAPER_COMPONENTS else np.nan,
            "kept": is_kept,
            "verdict": verdict.value,
            "closest": closest_name,
            "correlation": correlation,
            "low": values.min(),
            "high": values.max(),
            "median": np.nan if verdict == PruningVerdict.ABSENT else values.median(),
        }
        rows.append(row)
    if not independent_names:
        raise ConstantProfilesError(len(profile))
    pairs = correlations.stack().rename_axis(["first", "second"]).reset_index(name="correlation")
    return pd.DataFrame(rows).astype({"closest": "str"}), pairs


def summarize_components(
    components: pd.DataFrame, mode: str, focus_categories: tuple[str, ...], rfm_thresholds: RfmThresholds
) -> ComponentSummary:
    """Summarise the `Component` table for `summary.json`."""
    dropped = components[~components.kept].set_index("component")
    return ComponentSummary(
        mode=mode,
        kept=tuple(components.component[components.kept]),
        displaced=dict(dropped.closest[dropped.verdict == PruningVerdict.CORRELATED]),
        constant=tuple(dropped.index[dropped.verdict == PruningVerdict.CONSTANT]),
        absent=tuple(dropped.index[dropped.verdict == PruningVerdict.ABSENT]),
        focus_categories=focus_categories,
        recent_days=rfm_thresholds.recent_days,
        frequent_purchases=rfm_thresholds.frequent_purchases,
    )


def scale_components(profile: pd.DataFrame, components: pd.DataFrame) -> np.ndarray:
    """Scale the kept components so that Period I's minimum is 0 and its maximum is 1.

    Later periods may lie outside [0, 1], as in Appendix B. A missing value becomes Period I's median.

    Returns:
        Shape (customer_count, kept_component_count).
    """
    kept_components = components[components.kept]
    scaled = np.empty((len(profile), len(kept_components)), order="F")
    for index, component in enumerate(kept_components.itertuples()):
        values = profile[component.component].to_numpy()
        values = np.where(np.isnan(values), component.median, values)
        value_range = component.high - component.low
        scaled[:, index] = (values - component.low) / (value_range or 1)
    return scaled


def _compute_correlations(profile: pd.DataFrame) -> pd.DataFrame:
    """Return Pearson's r between the components that vary, with missing values replaced by the median."""
    names = [name for name in PRUNING_ORDER if profile[name].max() > profile[name].min()]
    values = np.array([_impute_median(profile[name]) for name in names]).reshape(len(names), len(profile))
    values -= values.mean(axis=1, keepdims=True)
    products = values @ values.T
    norms = np.sqrt(products.diagonal())
    return pd.DataFrame((products / np.outer(norms, norms)).clip(-1, 1), names, names)


def _impute_median(values: pd.Series) -> np.ndarray:
    if values.hasnans:
        values = values.fillna(values.median())
    return values.to_numpy()
