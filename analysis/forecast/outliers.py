"""Caps outlier visits, such as a barcode entered as a price, so that they do not distort a forecast or a back-test."""

import numpy as np
import pandas as pd

CAP_QUANTILE = 0.99
# An outlier exceeds both of these multiples.
MIN_RATIO_TO_CAP = 20
MIN_RATIO_TO_CUSTOMER_MAXIMUM = 5


def compute_outlier_cap(visits: pd.DataFrame) -> int:
    """Return the `CAP_QUANTILE` of the positive spends in a `Visit` table, in the ledger's integer money."""
    spend = visits.spend.to_numpy()
    positive_spend = spend[spend > 0]
    if len(positive_spend) == 0:
        return 0
    return int(np.quantile(positive_spend, CAP_QUANTILE, method="lower"))


def cap_outliers(visits: pd.DataFrame, cap: int) -> pd.DataFrame:
    """Clip each outlier visit, and the refund that reverses it, to ±`cap`.

    Once a customer repeats a similar amount, it is not an outlier. A later visit never changes an earlier one.

    Args:
        visits: A `GoalVisit` table, sorted by day within each customer.
        cap: In the ledger's integer money.
    """
    is_extreme = np.abs(visits.spend.to_numpy()) > MIN_RATIO_TO_CAP * cap
    if not is_extreme.any():
        return visits
    rows = np.flatnonzero(np.isin(visits.customer, visits.customer[is_extreme]))
    customer = visits.customer.to_numpy()[rows]
    spend = visits.spend.to_numpy()[rows]

    def flag_outliers(amount: np.ndarray, reference_spend: np.ndarray) -> np.ndarray:
        running_maximum = pd.Series(reference_spend).groupby(customer).cummax()
        earlier_maximum = running_maximum.groupby(customer).shift(fill_value=0).to_numpy()
        return is_extreme[rows] & (amount / MIN_RATIO_TO_CUSTOMER_MAXIMUM > earlier_maximum.clip(min=0))

    is_outlier_sale = flag_outliers(spend, spend)
    is_outlier_refund = flag_outliers(-spend, np.where(is_outlier_sale, cap, spend))
    outlier_rows = rows[is_outlier_sale | is_outlier_refund]
    columns = {name: visits[name].to_numpy(copy=True) for name in ("spend", "goal_spend") if name in visits}
    for amounts in columns.values():
        amounts[outlier_rows] = amounts[outlier_rows].clip(-cap, cap)
    return visits.assign(**columns)
