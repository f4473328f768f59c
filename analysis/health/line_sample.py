"""Reads the lines that confirm or refute an anomaly. Sales without a suspected anomaly are never read."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil

import numpy as np
import pandas as pd

from tillwise.schemas.health_records import Anomaly
from tillwise.schemas.periods import to_day

SAMPLE_COLUMNS = ("customer", "day", "product", "store", "quantity", "amount")
MAX_SAMPLE_LINES = 1_000_000
BASELINE_DAYS = 400  # on either side of an anomaly: they include the previous purchase of an annual buyer
MIN_RANK_Z_SCORE = 4.265  # p = 1e-5, which needs at least 7 observations in each sample


@dataclass(frozen=True)
class LineSample:
    """The sales of identified customers. In a large ledger, those of every n-th customer.

    Attributes:
        read_lines: Returns the `Line` table in parts, with at least those of SAMPLE_COLUMNS that the sales have.
        store_names: The name of each store code.
        line_count: The number of lines in the ledger.
    """

    read_lines: Callable[[], Iterable[pd.DataFrame]]
    store_names: Sequence[str]
    line_count: int

    @cached_property
    def lines(self) -> pd.DataFrame:
        stride = max(1, ceil(self.line_count / MAX_SAMPLE_LINES))
        parts = []
        for part in self.read_lines():
            is_sampled = (part.customer >= 0) & (part.customer % stride == 0) & (part.amount > 0)
            parts.append(part.loc[is_sampled, part.columns.intersection(SAMPLE_COLUMNS)])
        lines = pd.concat(parts, ignore_index=True)
        return lines if "product" in lines else lines.assign(product=0)

    def split(self, anomaly: Anomaly, suspects: Sequence[Anomaly]) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the lines of `anomaly`, and its baseline: the surrounding lines on no day of any of `suspects`."""
        lines = self.lines
        if anomaly.store is not None:
            store_code = self.store_names.index(anomaly.store) if anomaly.store in self.store_names else -1
            lines = lines[lines.store == store_code] if "store" in lines else lines
        first_day = to_day(anomaly.first_date)
        last_day = to_day(anomaly.last_date)
        is_baseline = lines.day.between(first_day - BASELINE_DAYS, last_day + BASELINE_DAYS)
        for suspect in suspects:
            if suspect.store == anomaly.store:
                is_baseline &= ~lines.day.between(to_day(suspect.first_date), to_day(suspect.last_date))
        return lines[lines.day.between(first_day, last_day)], lines[is_baseline]


def is_significantly_greater(values: pd.Series, baseline_values: pd.Series) -> bool:
    """Compare two samples by a one-sided Mann-Whitney test, in its normal approximation with ties.

    Callers pass one value for each customer or visit, so that the many lines of one order count once. The test is
    written out because importing `scipy.stats` takes 0.9 s, which is longer than the whole check.
    """
    if values.empty or baseline_values.empty:
        return False
    ranks = pd.concat([values, baseline_values]).rank().to_numpy()
    excess_rank = ranks[: len(values)].mean() - ranks.mean()
    standard_error = ranks.std() * np.sqrt(len(baseline_values) / (len(values) * (len(ranks) - 1)))
    return bool(excess_rank > MIN_RANK_Z_SCORE * standard_error)
