"""Loads the threshold study's published tables, grouped by scorer, definition of a good customer and scenario."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd

from tillwise.report.campaign_text import get_scorer_label
from tillwise.report.formatting import capitalize_first
from tillwise.report.run_data import RunData

RULE_LABELS = {"z_star": "z*", "default": "default", "hindsight": "best in hindsight"}
CURVE_COLUMNS = ("z", "x_gb", "x_gg", "recall", "precision", "delta_v")
SVM_SCORER = "svm"


class CaseKey(NamedTuple):
    """The columns that identify a case in each of the study's tables."""

    scorer: str
    top_percent: float
    scenario: str


@dataclass(frozen=True)
class StudyCase:
    """The results of one scorer under one scenario and one top percent (the paper's π).

    Attributes:
        fit: The case's row of the `Threshold` table.
        backtests: Its rows of the `Backtest` table, by rule.
        curve: Its rows of the `Outcome` table, in ascending order of the threshold `z`.
    """

    fit: Any
    backtests: dict[str, Any]
    curve: pd.DataFrame

    @property
    def scorer_title(self) -> str:
        """The scorer's label, capitalized."""
        return capitalize_first(get_scorer_label(self.fit.scorer))

    @property
    def at_z_star(self) -> Any:
        """The `Backtest` row of the fitted threshold z*."""
        return self.backtests["z_star"]

    @property
    def at_default(self) -> Any:
        """The `Backtest` row of the scorer's default threshold."""
        return self.backtests["default"]

    @property
    def delta_v_gain(self) -> float:
        """ΔV at z* minus ΔV at the default threshold, in currency units."""
        return self.at_z_star.delta_v - self.at_default.delta_v

    @cached_property
    def has_constant_scores(self) -> bool:
        """Whether all customers have the same score, so that every threshold selects all of them or none."""
        contact_counts = self.curve.x_gb + self.curve.x_gg
        return contact_counts.nunique() <= 2


def load_study_cases(run: RunData) -> dict[CaseKey, StudyCase]:
    """Load every case, in the order of `thresholds.parquet`."""
    key_columns = list(CaseKey._fields)
    curves = run.read_table("study/curves.parquet", [*key_columns, *CURVE_COLUMNS])
    curve_indices = curves.groupby(key_columns).indices
    outcomes = curves.drop(columns=key_columns)

    backtests: dict[CaseKey, dict[str, Any]] = defaultdict(dict)
    for backtest in run.read_table("backtest.parquet").itertuples():
        backtests[_get_case_key(backtest)][backtest.rule] = backtest

    cases = {}
    for fit in run.read_table("thresholds.parquet").itertuples():
        key = _get_case_key(fit)
        cases[key] = StudyCase(fit, backtests[key], outcomes.take(curve_indices[key]))
    return cases


def _get_case_key(row: Any) -> CaseKey:
    return CaseKey(row.scorer, row.top_percent, row.scenario)
