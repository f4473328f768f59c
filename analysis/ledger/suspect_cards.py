"""Detects ids that are probably shared, such as a cashier's card or a placeholder.

A real heavy buyer is at the end of a long tail, whereas a shared card is separated from it. So each rule compares a
card with the 99th percentile. A card far beyond a rule's threshold is excluded, and any other match is only reported.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from tillwise.schemas.ledger_records import MONEY_UNIT, SuspectReason

HIGH_QUANTILE = 0.99
MIN_COUNT = 100  # of cards, purchases or lines: a pattern in fewer may be random
MIN_DAY_COUNT = 45
MAJORITY_DAY_SHARE = 0.5  # of the open days
FREQUENT_DAY_SHARE = 0.25
MIN_PURCHASES_PER_DAY = 3
PLACEHOLDER_NUMBER_PATTERN = r"0+|9{4,}"
REPORTED_COLUMNS = ["customer", "lines", "days", "purchases", "spend"]

# Multiples of the median card.
PURCHASES_TO_MEDIAN = 5
DAYS_TO_MEDIAN = 20
PLACEHOLDER_LINES_TO_MEDIAN = 3

# Multiples of the card at HIGH_QUANTILE.
MAJORITY_DAYS_TO_HIGH = 4
FREQUENT_DAYS_TO_HIGH = 10
LINES_TO_HIGH = 10
CERTAIN_PURCHASES_TO_HIGH = 5
CERTAIN_DAYS_TO_HIGH = 8
CERTAIN_LINES_TO_HIGH = 40
CERTAIN_PLACEHOLDER_LINES_TO_HIGH = 2

CERTAIN_DAYS_TO_RUNNER_UP = 1.5  # multiple of the most frequent card that the rule does not match


class RuleResult(NamedTuple):
    """Two masks of shape (card_count,). `is_certain` applies only where `is_match` is true."""

    is_match: np.ndarray
    is_certain: np.ndarray


def find_suspect_cards(activity: pd.DataFrame, open_day_count: int, placeholders: Sequence[str]) -> pd.DataFrame:
    """Select the cards that match any rule.

    Args:
        activity: The `CardActivity` table of all cards.
        open_day_count: The number of days with sales.
        placeholders: Lower-case ids that stand for no customer, such as "guest".

    Returns:
        The matching rows under their index in `activity`, most lines first, with `spend` in currency units, a
        `SuspectReason` in `reason`, and in `left_out` whether the card is to be excluded.
    """
    results = {
        SuspectReason.MANY_PURCHASES: _test_purchases(activity, open_day_count),
        SuspectReason.MANY_DAYS: _test_days(activity.days.to_numpy(), open_day_count),
        SuspectReason.MANY_LINES: _test_lines(activity.lines.to_numpy()),
        SuspectReason.PLACEHOLDER: _test_placeholders(activity, placeholders),
    }
    rows = np.flatnonzero(np.logical_or.reduce([result.is_match for result in results.values()]))
    matches = [result.is_match[rows] for result in results.values()]
    has_enough_cards = len(activity) >= MIN_COUNT
    certain_matches = [
        result.is_match[rows] & result.is_certain[rows] & has_enough_cards for result in results.values()
    ]
    reasons = [reason.value for reason in results]
    suspects = activity.iloc[rows][REPORTED_COLUMNS].assign(
        spend=activity.spend.iloc[rows] / MONEY_UNIT,
        reason=np.select([*certain_matches, *matches], [*reasons, *reasons], ""),  # a certain match takes precedence
        left_out=np.logical_or.reduce(certain_matches),
    )
    return suspects.sort_values(["lines", "customer"], ascending=[False, True])


def _test_purchases(activity: pd.DataFrame, open_day_count: int) -> RuleResult:
    days = activity.days.to_numpy()
    purchases = activity.purchases.to_numpy()
    median, high = _compute_quantiles(purchases)
    is_match = days >= MAJORITY_DAY_SHARE * open_day_count
    is_match &= purchases >= MIN_PURCHASES_PER_DAY * days
    is_match &= purchases >= max(MIN_COUNT, PURCHASES_TO_MEDIAN * median)
    return RuleResult(is_match, purchases >= CERTAIN_PURCHASES_TO_HIGH * high)


def _test_days(days: np.ndarray, open_day_count: int) -> RuleResult:
    median, high = _compute_quantiles(days)
    is_majority = (days >= MAJORITY_DAY_SHARE * open_day_count) & (days >= MAJORITY_DAYS_TO_HIGH * high)
    is_frequent = (days >= FREQUENT_DAY_SHARE * open_day_count) & (days >= FREQUENT_DAYS_TO_HIGH * high)
    is_match = (is_majority | is_frequent) & (days >= max(MIN_DAY_COUNT, DAYS_TO_MEDIAN * median))
    runner_up = days[~is_match].max(initial=0)
    return RuleResult(is_match, days >= min(CERTAIN_DAYS_TO_RUNNER_UP * runner_up, CERTAIN_DAYS_TO_HIGH * high))


def _test_lines(lines: np.ndarray) -> RuleResult:
    _, high = _compute_quantiles(lines)
    return RuleResult(lines >= max(MIN_COUNT, LINES_TO_HIGH * high), lines >= CERTAIN_LINES_TO_HIGH * high)


def _test_placeholders(activity: pd.DataFrame, placeholders: Sequence[str]) -> RuleResult:
    """Match a word such as "guest", and a number such as 0 or 9999 if that card has many lines."""
    lines = activity.lines.to_numpy()
    median, high = _compute_quantiles(lines)
    is_candidate = (lines > PLACEHOLDER_LINES_TO_MEDIAN * median) | ~activity.customer.str.isdigit().to_numpy()
    ids = activity.customer[is_candidate]
    is_match = np.zeros(len(activity), bool)
    is_match[is_candidate] = ids.str.lower().isin(placeholders) | ids.str.fullmatch(PLACEHOLDER_NUMBER_PATTERN)
    return RuleResult(is_match, lines >= max(MIN_COUNT, CERTAIN_PLACEHOLDER_LINES_TO_HIGH * high))


def _compute_quantiles(counts: np.ndarray) -> np.ndarray:
    """Return the median and the `HIGH_QUANTILE`, or zeros if `counts` is empty."""
    return np.quantile(counts, [0.5, HIGH_QUANTILE], method="lower") if len(counts) else np.zeros(2, int)
