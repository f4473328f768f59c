"""Tests arithmetic identities between columns of numbers. Every array has shape (row_count,), with NaN for a blank."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tillwise.sources.cells.line_amounts import CENT_TOLERANCE
from tillwise.sources.cells.numbers import DecimalMarkDetector, parse_numbers

MIN_AGREEMENT = 0.9  # the share of cells that must show a pattern
MIN_IDENTITY_CASES = 3
PRICE_ROUNDING_ERROR = 0.005  # in currency units, of a unit price that is shown in cents
MAX_RELATIVE_ERROR = 0.02


def parse_number_cells(cells: Sequence[str]) -> np.ndarray | None:
    """Return each cell's number or NaN, or None unless most cells are numbers."""
    texts = pa.array(cells, pa.string())
    detector = DecimalMarkDetector()
    detector.observe(texts.unique())
    numbers = parse_numbers(texts, detector.infer_mark() or ".")
    is_number = np.isfinite(numbers)
    max_invalid_count = max(1, (1 - MIN_AGREEMENT) * is_number.sum())
    if not is_number.any() or np.isinf(numbers).sum() > max_invalid_count:
        return None
    return np.where(is_number, numbers, np.nan)


def is_equal(
    left: np.ndarray,
    right: np.ndarray,
    is_informative: np.ndarray,
    tolerance: np.ndarray | float = CENT_TOLERANCE,
    min_share: float = MIN_AGREEMENT,
) -> bool:
    """Return whether `left` equals `right` on several rows, and on `min_share` of the informative ones."""
    differences = np.abs(left - right)
    is_compared = is_informative & ~np.isnan(differences)
    is_match = (differences <= tolerance)[is_compared]
    return bool(is_match.sum() >= MIN_IDENTITY_CASES and is_match.mean() >= min_share)


def is_product(
    totals: np.ndarray, prices: np.ndarray, quantities: np.ndarray, min_share: float = MIN_AGREEMENT
) -> bool:
    """Return whether total = price × quantity, whatever the signs. Rows with a factor of 0 or 1 are no evidence."""
    totals = np.abs(totals)
    quantities = np.abs(quantities)
    is_informative = (quantities != 0) & (quantities != 1) & (prices != 0) & (prices != 1)
    tolerance = np.minimum(CENT_TOLERANCE + PRICE_ROUNDING_ERROR * quantities, MAX_RELATIVE_ERROR * totals)
    return is_equal(totals, np.abs(prices) * quantities, is_informative, tolerance, min_share)


def is_difference(nets: np.ndarray, grosses: np.ndarray, deductions: np.ndarray) -> bool:
    """Return whether net = gross − deduction on the positive rows that have a deduction, which has either sign."""
    return is_equal(nets, grosses - np.abs(deductions), (deductions != 0) & (grosses > 0))
