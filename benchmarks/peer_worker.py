"""Fits one peer model in the peers' environment, which has Python 3.14 and no Tillwise.

Usage: peer_worker.py MODEL INPUT.npz OUTPUT.npz. `benchmarks.peers` is the caller.
"""

import sys
import time

import numpy as np
from econml.dml import CausalForestDML
from implicit.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingRegressor
from threadpoolctl import threadpool_limits

type Arrays = dict[str, np.ndarray]


def fit_als(inputs: Arrays) -> Arrays:
    purchases = csr_matrix((inputs["data"], inputs["indices"], inputs["indptr"]), shape=tuple(inputs["shape"]))
    with threadpool_limits(1, "blas"):  # implicit asks for one BLAS thread
        model = AlternatingLeastSquares(
            factors=int(inputs["factor_count"]),
            regularization=float(inputs["regularization"]),
            alpha=float(inputs["confidence"]),
            random_state=0,
        )
        model.fit(purchases, show_progress=False)
    return {"user_factors": model.user_factors, "item_factors": model.item_factors}


def fit_causal_forest(inputs: Arrays) -> Arrays:
    model = CausalForestDML(
        model_y=HistGradientBoostingRegressor(max_iter=60),
        model_t=DummyClassifier(),
        discrete_treatment=True,
        n_estimators=48,
        min_samples_leaf=200,
        inference=False,
        random_state=0,
    )
    model.fit(inputs["outcome"], inputs["is_treated"], X=inputs["features"])
    return {"effect": model.effect(inputs["features"])}


MODELS = {"als": fit_als, "causal_forest": fit_causal_forest}


def main(model_name: str, input_path: str, output_path: str) -> None:
    """Save the model's outputs and its shortest fitting time, which excludes start-up and file transfer."""
    inputs = dict(np.load(input_path))
    durations = []
    for _ in range(int(inputs["repeat_count"])):
        start = time.perf_counter()
        outputs = MODELS[model_name](inputs)
        durations.append(time.perf_counter() - start)
    np.savez(output_path, seconds=min(durations), **outputs)


if __name__ == "__main__":
    main(*sys.argv[1:])
