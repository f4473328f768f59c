"""Classifies each customer's lifecycle stage, from the time since the last visit relative to the interpurchase time.

A gap is the number of days between two consecutive visits.
"""

import numpy as np
import pandas as pd

from tillwise.analysis.forecast.purchase_history import PurchaseHistory, VisitSpan
from tillwise.schemas.forecast_records import STAGES, InterpurchasePrior, Stage

LAPSED_GAPS = 5  # an absence of this many mean gaps is lapsed, and of half as many is slipping
LONG_ABSENCE_DAYS = 365
LONG_ABSENCE_GAPS = 3  # replaces LAPSED_GAPS for an absence beyond LONG_ABSENCE_DAYS
MIN_SLIPPING_DAYS = 14  # a daily customer who is on holiday has not left
MIN_LAPSED_DAYS = 56
NEW_GAPS = 3  # a customer is new for this many of the shop's median gaps
NEW_DAYS_BOUNDS = (30, 90)
MISSING_CODE = -1


def fit_interpurchase_prior(history: PurchaseHistory, until: int) -> InterpurchasePrior:
    """Compute the median, over repeat customers, of the mean gap between their visits before the day `until`."""
    span = history.get_visit_span(until)
    first_day = int(span.first_day.min(initial=until))
    is_repeat = span.visit_count > 1
    mean_gaps = (span.last_day - span.first_day)[is_repeat] / (span.visit_count[is_repeat] - 1)
    median_gap_days = np.median(mean_gaps) if len(mean_gaps) else until - first_day
    return InterpurchasePrior(median_gap_days=median_gap_days, first_day=first_day)


def classify_stages(history: PurchaseHistory, day: int, prior: InterpurchasePrior) -> pd.Categorical:
    """Classify each customer from the visits before `day`.

    Returns:
        `Stage` values, missing for a customer with no visit yet, shape (customer_count,).
    """
    span = history.get_visit_span(day)
    absence_days = day - span.last_day
    lapse_days = _compute_lapse_days(span, prior)
    is_repeat = span.visit_count > 1

    new_days = int(np.clip(NEW_GAPS * prior.median_gap_days, *NEW_DAYS_BOUNDS))
    # Existing customers also make their first recorded visit in the first weeks of the sales, and are not new.
    warm_up_days = min(new_days, (day - prior.first_day) / 2)
    is_new = (day - span.first_day <= new_days) & (span.first_day - prior.first_day >= warm_up_days)

    window_start = day - min(new_days, MIN_LAPSED_DAYS)  # the window is too short to contain a whole lapse
    earlier_span = history.get_visit_span(window_start)
    gap_days = history.find_next_visit(window_start, day) - earlier_span.last_day
    had_lapsed = gap_days > np.maximum(_compute_lapse_days(earlier_span, prior), MIN_LAPSED_DAYS)
    has_returned = (earlier_span.visit_count > 0) & (span.visit_count > earlier_span.visit_count)

    conditions = {  # in order of precedence
        Stage.ONE_TIME: (span.visit_count == 1) & ~is_new,
        Stage.LAPSED: is_repeat & (absence_days > np.maximum(lapse_days, MIN_LAPSED_DAYS)),
        Stage.SLIPPING: is_repeat & (absence_days > np.maximum(lapse_days / 2, MIN_SLIPPING_DAYS)),
        Stage.NEW: is_new,
        Stage.REACTIVATED: has_returned & had_lapsed,
    }
    stage_codes = [STAGES.index(stage) for stage in conditions]
    codes = np.select(list(conditions.values()), stage_codes, STAGES.index(Stage.REGULAR))
    return pd.Categorical.from_codes(np.where(span.visit_count > 0, codes, MISSING_CODE), pd.Index(STAGES))


def _compute_lapse_days(span: VisitSpan, prior: InterpurchasePrior) -> np.ndarray:
    """Return the absence, in days, after which each customer is lapsed. The prior counts as one observed gap."""
    mean_gap = (span.last_day - span.first_day + prior.median_gap_days) / span.visit_count.clip(min=1)
    return np.minimum(LAPSED_GAPS * mean_gap, np.maximum(LONG_ABSENCE_DAYS, LONG_ABSENCE_GAPS * mean_gap))
