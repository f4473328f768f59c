"""Builds the forecast's features: each customer's recency, frequency and spend, decayed at several half-lives.

Time is measured in periods, and spend in spend units: one unit is the minimum spend of a good customer. So one set of
constants suits both a grocer and a furniture shop.
"""

from dataclasses import dataclass

import numpy as np

from tillwise.analysis.forecast.purchase_history import PurchaseHistory
from tillwise.schemas.forecast_records import ForecastDriver
from tillwise.schemas.ledger_records import MONEY_UNIT

HALF_LIVES = np.array([0.25, 0.75, 2, 8])  # in periods
_HALF_LIFE_COLUMN = HALF_LIVES.astype(np.float32)[:, None]

# Indices into HALF_LIVES.
SHORT = 0
RECENT = 1
LONG = 2
LIFELONG = 3

# Each offset is added before a logarithm, so that zero and almost zero give similar values.
SPEND_OFFSET = 0.05  # in spend units per period
VISIT_OFFSET = 0.3  # in visits per period
TIME_OFFSET = 0.1  # in periods

MIN_VISIT_SPEND = 0.02  # relative to the median visit
MAX_VISIT_ITEMS = 1000  # fuel is recorded in thousands of items
PRIOR_VISITS = 0.5  # pseudo-count of median visits, at a rate of one per period
PRIOR_SPAN = 0.25  # in periods; added to the time from the first visit to the last
MIN_REPEAT_VISITS = 1e-9  # avoids a division by zero


@dataclass(frozen=True)
class MbgNbdInputs:
    """The inputs of the MBG/NBD model, each of shape (known_count,). Times are in periods.

    The `decayed_*` fields use the longest half-life.
    """

    visit_count: np.ndarray
    tenure: np.ndarray  # time since the first visit
    absence: np.ndarray  # time since the last visit
    decayed_repeats: np.ndarray  # visits after the first
    decayed_exposure: np.ndarray  # the time in which they were made
    decayed_visits: np.ndarray
    decayed_spend: np.ndarray  # in median visits
    decayed_log_spend: np.ndarray  # summed over the visits


@dataclass(frozen=True)
class PurchaseFeatures:
    """The features on one day, for the known customers: those who have bought before it."""

    is_known: np.ndarray  # shape (customer_count,)
    drivers: tuple[ForecastDriver, ...]  # one per feature
    values: np.ndarray  # shape (feature_count, known_count)
    spend_rate: np.ndarray  # in spend units per period, at the LONG half-life, shape (known_count,)
    mbg_nbd_inputs: MbgNbdInputs


class FeatureBuilder:
    """Builds `PurchaseFeatures` for any day.

    Args:
        history: The customers' visits.
        median_spend: The median spend of a visit, in currency units.
        first_day: The first day of the shop's sales.
    """

    def __init__(self, history: PurchaseHistory, median_spend: float, first_day: int) -> None:
        self.history = history
        self.first_day = first_day
        self._median_spend = median_spend
        is_visit = history.purchases > 0
        self._spend = (history.amount / (MONEY_UNIT * median_spend)).astype(np.float32)
        self._is_visit = is_visit.astype(np.float32)
        self._purchases = history.purchases.astype(np.float32)
        self.log_spend = np.log(self._spend.clip(min=MIN_VISIT_SPEND)) * is_visit
        self._log_items = None
        if history.items is not None:
            item_counts = np.nan_to_num(history.items.astype(np.float32)).clip(0, MAX_VISIT_ITEMS)
            self._log_items = np.log1p(item_counts) * is_visit

    def build_features(self, day: int, period_days: int, spend_unit: float) -> PurchaseFeatures:
        """Build the features from the visits before `day`. `spend_unit` is in currency units."""
        span = self.history.get_visit_span(day)
        is_known = span.visit_count > 0
        visit_count = span.visit_count[is_known].astype(np.float32)
        tenure = ((day - span.first_day[is_known]) / period_days).astype(np.float32)
        absence = ((day - span.last_day[is_known]) / period_days).astype(np.float32)
        history_periods = (day - self.first_day) / period_days

        def sum_decayed(values: np.ndarray, half_lives: np.ndarray) -> np.ndarray:
            return self.history.sum_decayed(values, day, half_lives * period_days).compress(is_known, axis=1)

        median_spend = self._median_spend / spend_unit
        spend = sum_decayed(self._spend, HALF_LIVES).clip(min=0) * median_spend
        visits = sum_decayed(self._is_visit, HALF_LIVES)
        history_exposure = compute_exposure(history_periods)
        spend_rate = spend / history_exposure
        visit_rate = visits / history_exposure
        ticket = (spend[LIFELONG] + median_spend * PRIOR_VISITS) / (visits[LIFELONG] + PRIOR_VISITS)
        # As in the MBG/NBD model, the first visit only starts the observation period.
        repeats = (visits - np.exp2(-tenure / _HALF_LIFE_COLUMN)).clip(min=0)
        tenure_exposure = compute_exposure(tenure)
        repeat_rate = (repeats + PRIOR_VISITS) / (tenure_exposure + PRIOR_VISITS)
        log_spend = sum_decayed(self.log_spend, HALF_LIVES[[LIFELONG]])[0]
        mean_gap = (tenure - absence + PRIOR_SPAN) / (visit_count - 1).clip(min=MIN_REPEAT_VISITS)

        def average_per_visit(values: np.ndarray) -> np.ndarray:
            return sum_decayed(values, HALF_LIVES[[LONG]])[0] / (visits[LONG] + 1)

        features = [
            (ForecastDriver.RECENT_SPEND, np.log(spend_rate[SHORT] + SPEND_OFFSET)),
            (ForecastDriver.RECENT_SPEND, np.log(spend_rate[RECENT] + SPEND_OFFSET)),
            (ForecastDriver.RECENT_SPEND, np.log(repeat_rate[RECENT] * ticket)),
            (ForecastDriver.LONG_SPEND, np.log(spend_rate[LONG] + SPEND_OFFSET)),
            (ForecastDriver.LONG_SPEND, np.log(spend_rate[LIFELONG] + SPEND_OFFSET)),
            (ForecastDriver.LONG_SPEND, np.log(repeat_rate[LIFELONG] * ticket)),
            (ForecastDriver.FREQUENCY, np.log(visit_rate[SHORT] + VISIT_OFFSET)),
            (ForecastDriver.FREQUENCY, np.log(visit_rate[RECENT] + VISIT_OFFSET)),
            (ForecastDriver.FREQUENCY, np.log(visit_rate[LIFELONG] + VISIT_OFFSET)),
            (ForecastDriver.FREQUENCY, visit_count == 1),
            (ForecastDriver.FREQUENCY, np.log1p(average_per_visit(self._purchases - self._is_visit))),
            (ForecastDriver.TICKET, np.log(ticket)),
            (ForecastDriver.TICKET, log_spend / (visits[LIFELONG] + 1)),  # the log of a geometric mean
            (ForecastDriver.ABSENCE, np.log(absence + TIME_OFFSET)),
            (ForecastDriver.ABSENCE, np.log1p(absence / mean_gap)),
            (ForecastDriver.TENURE, np.log(tenure / history_periods + TIME_OFFSET)),
        ]
        if self._log_items is not None:
            features.append((ForecastDriver.TICKET, average_per_visit(self._log_items)))
        return PurchaseFeatures(
            is_known=is_known,
            drivers=tuple(driver for driver, _ in features),
            values=np.array([values for _, values in features], np.float32),
            spend_rate=spend_rate[LONG],
            mbg_nbd_inputs=MbgNbdInputs(
                visit_count=visit_count,
                tenure=tenure,
                absence=absence,
                decayed_repeats=repeats[LIFELONG],
                decayed_exposure=tenure_exposure[LIFELONG],
                decayed_visits=visits[LIFELONG],
                decayed_spend=spend[LIFELONG] / median_spend,
                decayed_log_spend=log_spend,
            ),
        )


def compute_exposure(duration: float | np.ndarray) -> np.ndarray:
    """Integrate the decay over `duration`, which is in periods: a scalar, or of shape (customer_count,).

    Returns:
        The effective time in periods, shape (half_life_count, customer_count or 1).
    """
    return _HALF_LIFE_COLUMN / np.float32(np.log(2)) * (1 - np.exp2(-duration / _HALF_LIFE_COLUMN))
