"""Fits the threshold on one pair of periods, and back-tests it on the next: section 4 of Mizuno et al."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from tillwise.analysis.profiles.labels import NextPeriodLabels
from tillwise.analysis.threshold_study.economics import CAMPAIGN_SCENARIO, Economics
from tillwise.analysis.threshold_study.threshold import (
    Z_GRID,
    CellFit,
    compute_share_above,
    count_scores_above,
    fit_cells,
    optimal_threshold,
)
from tillwise.schemas.study_tables import ScorerSummary

CURVE_GRID = np.arange(201) / 200


@dataclass(frozen=True)
class ScoreVector:
    """One scorer's scores at one definition of a good customer, in the row order of the period's profile."""

    scorer: str
    top_percent: float
    scores: np.ndarray
    default_threshold: float


def compute_thresholds(
    score_vectors: Sequence[ScoreVector], labels: NextPeriodLabels, scenarios: Mapping[str, Economics]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Fit α and β to each score vector, and find z* in each scenario.

    Returns:
        The `Threshold` and `Cell` tables.
    """
    threshold_rows = []
    cell_tables = []
    for vector in score_vectors:
        is_good = labels.flag_good(vector.top_percent)
        theta_bad, theta_good = labels.compute_thetas(vector.top_percent)
        fit = fit_cells(vector.scores, is_good)
        cell_tables.append(_build_cell_table(vector, is_good, fit))
        for scenario, economics in scenarios.items():
            gamma_bad = float(economics.gain(theta_bad, 0) - economics.cost)
            gamma_good = float(economics.gain(0, theta_good) - economics.cost)
            optimum = optimal_threshold(
                alpha=fit.alpha, beta=fit.beta, good_share=fit.good_share, gamma_bad=gamma_bad, gamma_good=gamma_good
            )
            row = {
                "scorer": vector.scorer,
                "top_percent": vector.top_percent,
                "scenario": scenario,
                **asdict(economics),
                "alpha": fit.alpha,
                "beta": fit.beta,
                "good_share": fit.good_share,
                "fit_error": fit.error,
                "theta_bad": theta_bad,
                "theta_good": theta_good,
                "gamma_bad": gamma_bad,
                "gamma_good": gamma_good,
                "precision_star": optimum.precision,
                "recall_star": optimum.recall,
                "z_star": optimum.z,
                "z_default": vector.default_threshold,
                "reason": optimum.reason.value,
            }
            threshold_rows.append(row)
    return pd.DataFrame(threshold_rows), pd.concat(cell_tables, ignore_index=True)


def evaluate_thresholds(
    score_vectors: Sequence[ScoreVector], labels: NextPeriodLabels, thresholds: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Apply the `Threshold` table to a later period. The "hindsight" rule is the threshold with the highest ΔV.

    Returns:
        The `Backtest` table, and the `Outcome` table of every threshold on a grid.
    """
    rule_blocks = []
    curve_blocks = []
    for vector in score_vectors:
        ranking = _CumulativeRanking(vector, labels)
        cases = thresholds[(thresholds.scorer == vector.scorer) & (thresholds.top_percent == vector.top_percent)]
        for case in cases.itertuples():
            economics = Economics(
                uplift_bad=case.uplift_bad, uplift_good=case.uplift_good, cost=case.cost, margin=case.margin
            )
            keys = {"scorer": vector.scorer, "top_percent": vector.top_percent, "scenario": case.scenario}
            rules = ["default", "z_star", "hindsight"]
            z = np.array([case.z_default, case.z_star, ranking.find_best_threshold(economics)])
            rule_blocks.append({**keys, "rule": rules, **ranking.compute_outcomes(z, economics)})
            curve_blocks.append({**keys, **ranking.compute_outcomes(CURVE_GRID, economics)})
    return _concatenate_blocks(rule_blocks), _concatenate_blocks(curve_blocks)


def compute_expected_revenues(spend_by_period: Mapping[str, np.ndarray], top_percents: Sequence[float]) -> pd.DataFrame:
    """Build table 4.2. It averages over each period's own buyers, so it is never used to choose a threshold."""
    rows = [
        (period, top_percent, *NextPeriodLabels(spend, spend).compute_thetas(top_percent))
        for period, spend in spend_by_period.items()
        for top_percent in sorted(top_percents)
    ]
    return pd.DataFrame(rows, columns=["period", "top_percent", "theta_bad", "theta_good"])


def summarize_scorers(
    thresholds: pd.DataFrame, backtest: pd.DataFrame, top_percent: float
) -> tuple[ScorerSummary, ...]:
    """Return each scorer's figures from the `Threshold` and `Backtest` tables, on the campaign's own terms."""

    def select_campaign_rows(table: pd.DataFrame) -> pd.DataFrame:
        return table[(table.scenario == CAMPAIGN_SCENARIO) & (table.top_percent == top_percent)]

    delta_v = select_campaign_rows(backtest).set_index(["scorer", "rule"]).delta_v
    return tuple(
        ScorerSummary(
            scorer=row.scorer,
            alpha=row.alpha,
            beta=row.beta,
            z_star=row.z_star,
            z_default=row.z_default,
            reason=row.reason,
            delta_v_at_z_star=delta_v[row.scorer, "z_star"],
            delta_v_at_default=delta_v[row.scorer, "default"],
        )
        for row in select_campaign_rows(thresholds).itertuples()
    )


def _build_cell_table(vector: ScoreVector, is_good: np.ndarray, fit: CellFit) -> pd.DataFrame:
    bad_count = (~is_good).sum()
    good_count = is_good.sum()
    return pd.DataFrame(
        {
            "scorer": vector.scorer,
            "top_percent": vector.top_percent,
            "z": Z_GRID,
            "bad": bad_count,
            "good": good_count,
            "x_gb": count_scores_above(vector.scores[~is_good], Z_GRID),
            "x_gg": count_scores_above(vector.scores[is_good], Z_GRID),
            "fitted_gb": bad_count * compute_share_above(fit.alpha, Z_GRID),
            "fitted_gg": good_count * compute_share_above(fit.beta, Z_GRID),
        }
    )


class _CumulativeRanking:
    """Gives any threshold's confusion matrix and spend from one sort. A cumulative sum at k covers the top k."""

    def __init__(self, vector: ScoreVector, labels: NextPeriodLabels) -> None:
        order = np.argsort(-vector.scores)
        is_good = labels.flag_good(vector.top_percent)[order]
        spend = labels.spend[order]
        self.descending_scores = vector.scores[order]
        self.good_counts = np.cumulative_sum(is_good, include_initial=True)
        self.good_spend = np.cumulative_sum(spend * is_good, include_initial=True)
        self.bad_spend = np.cumulative_sum(spend * ~is_good, include_initial=True)
        self.theta_bad, self.theta_good = labels.compute_thetas(vector.top_percent)
        # A threshold cannot separate equal scores, so only these numbers of contacts are possible.
        self.possible_contact_counts = np.append(0, np.flatnonzero(np.diff(self.descending_scores, append=-1)) + 1)

    def compute_delta_v(self, contact_counts: np.ndarray, economics: Economics) -> np.ndarray:
        """Return ΔV of equation 2.3, in currency units."""
        x_gg = self.good_counts[contact_counts]
        gain = economics.gain(self.theta_bad * (contact_counts - x_gg), self.theta_good * x_gg)
        return gain - economics.cost * contact_counts

    def find_best_threshold(self, economics: Economics) -> float:
        delta_v = self.compute_delta_v(self.possible_contact_counts, economics)
        contact_count = self.possible_contact_counts[delta_v.argmax()]
        return float(self.descending_scores[contact_count - 1]) if contact_count else 1.0

    def compute_outcomes(self, z: np.ndarray, economics: Economics) -> dict[str, np.ndarray]:
        """Return the `Outcome` columns for each threshold in `z`."""
        customer_count = len(self.descending_scores)
        good_count = self.good_counts[-1]
        contact_counts = customer_count - np.searchsorted(self.descending_scores[::-1], z)
        x_gg = self.good_counts[contact_counts]
        x_gb = contact_counts - x_gg
        x_bb = customer_count - good_count - x_gb
        gain = economics.gain(self.bad_spend[contact_counts], self.good_spend[contact_counts])
        with np.errstate(invalid="ignore"):
            recall = x_gg / good_count
            precision = x_gg / contact_counts
        return {
            "z": z,
            "contacts": contact_counts,
            "x_bb": x_bb,
            "x_bg": good_count - x_gg,
            "x_gb": x_gb,
            "x_gg": x_gg,
            "recall": recall,
            "precision": precision,
            "accuracy": (x_bb + x_gg) / customer_count,
            "delta_v": self.compute_delta_v(contact_counts, economics),
            "profit": gain - economics.cost * contact_counts,
        }


def _concatenate_blocks(blocks: list[dict[str, Any]]) -> pd.DataFrame:
    """Build one table from blocks of columns. A scalar in a block is broadcast to the block's length."""
    columns = {name: [np.broadcast_to(block[name], len(block["z"])) for block in blocks] for name in blocks[0]}
    return pd.DataFrame({name: np.concatenate(parts) for name, parts in columns.items()})
