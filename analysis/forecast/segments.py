"""Groups customers into segments, and measures the forecast's drivers among them."""

from enum import IntEnum

import numpy as np
import pandas as pd

from tillwise.analysis.profiles.labels import flag_good_customers
from tillwise.schemas.forecast_records import ForecastDriver, Stage
from tillwise.schemas.periods import Periods

MIN_REGULAR_VISITS = 4  # with fewer, a customer has no usual interpurchase time


class CustomerSegment(IntEnum):
    """A customer's stage, with the regular stage divided by spend and visit count."""

    NEW = 0
    ONE_TIME = 1
    SLIPPING = 2
    LAPSED = 3
    REACTIVATED = 4
    TOP_SPENDER = 5
    REGULAR = 6
    REPEAT = 7


def assign_segments(table: pd.DataFrame, top_percent: float) -> np.ndarray:
    """Return the `CustomerSegment` of each row of a `CustomerForecast` table, as integers of shape (row_count,).

    Args:
        table: All customers, since a top spender is defined by rank.
        top_percent: The percentage of Period IV's buyers who are top spenders.
    """
    conditions = {
        CustomerSegment.NEW: table.stage == Stage.NEW,
        CustomerSegment.ONE_TIME: table.stage == Stage.ONE_TIME,
        CustomerSegment.SLIPPING: table.stage == Stage.SLIPPING,
        CustomerSegment.LAPSED: table.stage == Stage.LAPSED,
        CustomerSegment.REACTIVATED: table.stage == Stage.REACTIVATED,
        CustomerSegment.TOP_SPENDER: flag_good_customers(table.shop_spend_iv.to_numpy(), top_percent),
        CustomerSegment.REGULAR: table.visits >= MIN_REGULAR_VISITS,
    }
    masks = [np.asarray(condition) for condition in conditions.values()]
    return np.select(masks, list(conditions), default=CustomerSegment.REPEAT)


def aggregate_segments(
    segments: np.ndarray, eligible: np.ndarray, target_rows: np.ndarray, targets: pd.DataFrame
) -> pd.DataFrame:
    """Sum the customers, contacts, expected spend and expected profit of each segment that has an eligible customer.

    Args:
        segments: Each customer's `CustomerSegment`, shape (customer_count,).
        eligible: Selects the customers who may be contacted.
        target_rows: The index of each target among all customers, shape (target_count,).
        targets: Each target's `expected_spend` and `expected_gain`, in currency units.

    Returns:
        One row per segment, in descending order of contacts.
    """
    segment_count = len(CustomerSegment)
    target_segments = segments[target_rows]
    totals = pd.DataFrame(
        {
            "segment": np.arange(segment_count),
            "customers": np.bincount(segments[eligible], minlength=segment_count),
            "contacts": np.bincount(target_segments, minlength=segment_count),
            "expected_spend": np.bincount(target_segments, targets.expected_spend, segment_count).astype(np.float64),
            "expected_profit": np.bincount(target_segments, targets.expected_gain, segment_count).astype(np.float64),
        }
    )
    return totals[totals.customers > 0].sort_values("contacts", ascending=False, kind="stable", ignore_index=True)


def compute_driver_medians(table: pd.DataFrame, target_rows: np.ndarray, periods: Periods) -> pd.DataFrame:
    """Compute the median of one observable measure per driver, for the targets and for the other customers.

    Args:
        table: The `CustomerForecast` table.
        target_rows: The index of each target in `table`, shape (target_count,).
        periods: The run's periods.

    Returns:
        The columns `contacted` and `others`, indexed by `ForecastDriver`, in currency units, visits or days.
    """
    last_day = periods.studied[3].end_day - 1
    tenure_periods = (last_day + 1 - table.first_day) / periods.coming.days
    measures = pd.DataFrame(
        {
            ForecastDriver.RECENT_SPEND: table.shop_spend_iv,
            ForecastDriver.LONG_SPEND: table.spend / tenure_periods.clip(lower=1),
            ForecastDriver.FREQUENCY: table.visits_iv,
            ForecastDriver.TICKET: table.spend / table.visits,
            ForecastDriver.ABSENCE: last_day - table.last_day,
            ForecastDriver.TENURE: last_day - table.first_day,
            ForecastDriver.GOAL: table.spend_iv,
        },
        dtype=np.float64,
    )
    is_target = np.zeros(len(table), bool)
    is_target[target_rows] = True
    return pd.DataFrame({"contacted": measures[is_target].median(), "others": measures[~is_target].median()})
