"""Calls the peers that have no wheels for Python 3.15, `implicit` and `econml`, in their own environment."""

import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_matrix

WORKER = Path(__file__).with_name("peer_worker.py")
PEER_ENVIRONMENT = WORKER.parents[1] / ".venv-peers"
PEER_PYTHON = PEER_ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


@dataclass(frozen=True)
class AlsFit:
    scores: np.ndarray  # shape (customer_count, product_count)
    seconds: float


@dataclass(frozen=True)
class CausalForestFit:
    effect: np.ndarray  # shape (row_count,)
    seconds: float


def fit_als(
    purchases: csr_matrix, factor_count: int, regularization: float, confidence: float, repeat_count: int = 1
) -> AlsFit:
    """Fit `implicit`'s alternating least squares to a customer-by-product matrix."""
    outputs = _run_worker(
        "als",
        data=purchases.data,
        indices=purchases.indices,
        indptr=purchases.indptr,
        shape=purchases.shape,
        factor_count=factor_count,
        regularization=regularization,
        confidence=confidence,
        repeat_count=repeat_count,
    )
    return AlsFit(outputs["user_factors"] @ outputs["item_factors"].T, float(outputs["seconds"]))


def fit_causal_forest(
    features: np.ndarray, outcome: np.ndarray, is_treated: np.ndarray, repeat_count: int = 1
) -> CausalForestFit:
    """Fit `econml`'s causal forest, and estimate each row's treatment effect."""
    outputs = _run_worker(
        "causal_forest", features=features, outcome=outcome, is_treated=is_treated, repeat_count=repeat_count
    )
    return CausalForestFit(outputs["effect"], float(outputs["seconds"]))


def _run_worker(model_name: str, **inputs: ArrayLike) -> dict[str, np.ndarray]:
    if not PEER_PYTHON.exists():
        sys.exit(f"{PEER_ENVIRONMENT} is missing. Install Python 3.14, and run `python3 scripts/dev.py benchmark`.")
    with tempfile.TemporaryDirectory() as directory:
        input_path = Path(directory, "input.npz")
        output_path = Path(directory, "output.npz")
        np.savez(input_path, **inputs)
        subprocess.run([PEER_PYTHON, "-P", WORKER, model_name, input_path, output_path], check=True)
        with np.load(output_path) as outputs:
            return dict(outputs)
