"""The optimal threshold as a meta-estimator, beside scikit-learn's `TunedThresholdClassifierCV`.

Both wrap the same logistic model of simulated customers, see the same rows, and are evaluated on rows that neither saw.
"""

from functools import partial

import numpy as np
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import make_scorer
from sklearn.model_selection import TunedThresholdClassifierCV

from benchmarks.harness import measure_best_time, print_table
from tillwise.analysis.threshold_study.estimator import OptimalThresholdClassifier

# table 4.2 at π = 10%, with figure 4.4 (b)
GAMMA_GOOD = 1356
GAMMA_BAD = -189
SEED_COUNT = 5


def compute_profit(good: np.ndarray, contacted: np.ndarray) -> float:
    return float(np.where(good, GAMMA_GOOD, GAMMA_BAD) @ contacted)


def compare_estimators(row_count: int, cv: float | int | str | None) -> dict[str, object]:
    """`cv=None` leaves each at its default."""
    seconds = np.zeros(2)
    profits = np.zeros(3)
    for seed in range(SEED_COUNT):
        x, y = make_classification(2 * row_count + 100_000, 26, n_informative=8, weights=[0.9], random_state=seed)
        baseline = LogisticRegression().fit(x[:row_count], y[:row_count])
        new_x = x[2 * row_count :]
        new_y = y[2 * row_count :]
        prefit = cv == "prefit"
        options = {} if cv is None else {"cv": cv}
        estimator, fitting_rows = (
            (baseline, slice(row_count, 2 * row_count)) if prefit else (clone(baseline), slice(row_count))
        )
        optimal = OptimalThresholdClassifier(estimator, gamma_good=GAMMA_GOOD, gamma_bad=GAMMA_BAD, **options)
        peer = TunedThresholdClassifierCV(
            estimator, scoring=make_scorer(compute_profit), refit=not prefit, random_state=0, **options
        )
        seconds += [
            measure_best_time(partial(model.fit, x[fitting_rows], y[fitting_rows])) for model in (optimal, peer)
        ]
        profits += [compute_profit(new_y, model.predict(new_x)) for model in (optimal, peer, baseline)]
    return {
        "Rows": f"{row_count:,}",
        "`cv`": "each one's default" if cv is None else cv,
        "Tillwise": f"{1000 * seconds[0] / SEED_COUNT:.0f} ms",
        "scikit-learn": f"{1000 * seconds[1] / SEED_COUNT:.0f} ms",
        "Faster": f"{seconds[1] / seconds[0]:.1f}×",
        "Profit over scikit-learn's": f"{profits[0] / profits[1]:.2f}×",
        "Over a cut at 0.5": f"{profits[0] / profits[2]:.2f}×",
    }


if __name__ == "__main__":
    print_table([compare_estimators(row_count, cv) for row_count in (2_000, 64_000) for cv in (None, 5, "prefit")])
