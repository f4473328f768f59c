"""Classifies a period's categories: the top two, the ABC classes, and the six focus categories."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tillwise.analysis.ledger.aggregation import sum_by_group
from tillwise.runtime.errors.threshold_study_errors import UnknownFocusCategoryError
from tillwise.schemas.periods import Period
from tillwise.schemas.profile_tables import FOCUS_COUNT


@dataclass(frozen=True)
class CategoryClasses:
    """One period's classification.

    Attributes:
        spend_shares: Each category's share of all spend, shape (category_count,).
        masks: For "top2", "a", "b" and "c", which categories belong to the class, each of shape (category_count,).
        focus_codes: The codes of the focus categories.
    """

    spend_shares: np.ndarray
    masks: dict[str, np.ndarray]
    focus_codes: tuple[int, ...]


def classify_categories(
    category_days: pd.DataFrame, names: pd.Series, periods: Sequence[Period], focus_names: tuple[str, ...] | None
) -> list[CategoryClasses]:
    """Classify the categories in each period. The focus categories are the first period's throughout.

    Args:
        category_days: The whole shop's `CategoryDay` table.
        names: The categories' names, by code.
        periods: The periods, in order.
        focus_names: The focus categories. The default is the six with the most spend in the first period.
    """
    spend_by_period = [_sum_category_spend(category_days, period, len(names)) for period in periods]
    focus_codes = _select_focus_codes(names, spend_by_period[0], focus_names)
    return [_classify_period(spend, focus_codes) for spend in spend_by_period]


def _sum_category_spend(category_days: pd.DataFrame, period: Period, category_count: int) -> np.ndarray:
    """Return each category's net spend in the period, in whole ten-thousandths of the currency."""
    rows = category_days[period.contains(category_days.day)]
    return sum_by_group(rows.category.to_numpy(), rows.spend.to_numpy(np.int64), category_count)


def _classify_period(spend: np.ndarray, focus_codes: tuple[int, ...]) -> CategoryClasses:
    """By descending spend, a category is A while the share before it is under 75%, B while under 90%, else C."""
    order = np.argsort(-spend, kind="stable")
    ranks = np.argsort(order)
    preceding_spend = (np.cumsum(spend[order]) - spend[order])[ranks]
    total_spend = spend.sum()
    is_a = 4 * preceding_spend < 3 * total_spend
    is_a_or_b = 10 * preceding_spend < 9 * total_spend
    masks = {"top2": (ranks < 2) & (spend > 0), "a": is_a, "b": is_a_or_b & ~is_a, "c": ~is_a_or_b}
    spend_shares = spend / total_spend if total_spend > 0 else np.zeros(len(spend))
    return CategoryClasses(spend_shares, masks, focus_codes)


def _select_focus_codes(names: pd.Series, spend: np.ndarray, focus_names: tuple[str, ...] | None) -> tuple[int, ...]:
    if focus_names is None:
        largest_codes = np.argsort(-spend, kind="stable")[:FOCUS_COUNT]
        return tuple(int(code) for code in largest_codes if spend[code] > 0)
    return get_focus_codes(names, focus_names)


def get_focus_codes(names: pd.Series, focus_names: tuple[str, ...]) -> tuple[int, ...]:
    """Return the code of each of `focus_names` among the categories' `names`, or raise `UnknownFocusCategoryError`."""
    codes_by_name = {name.casefold(): code for code, name in enumerate(names)}
    focus_codes = []
    for name in focus_names:
        code = codes_by_name.get(name.strip().casefold())
        if code is None:
            raise UnknownFocusCategoryError(name, names)
        focus_codes.append(code)
    return tuple(focus_codes)
