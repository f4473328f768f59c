"""Finds amounts in another unit or currency.

A shift in the size of a line only raises the suspicion: token lines, bulk orders and new customers cause one too. A
change of unit also rescales the receipts' totals, the same products' prices and the same customers' receipts.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from tillwise.analysis.health.daily_series import DailySeries
from tillwise.analysis.health.level_shifts import LevelShift, NoiseModel, find_drops, find_initial_drops, merge_drops
from tillwise.analysis.health.line_sample import LineSample, is_significantly_greater
from tillwise.schemas.health_records import STEPS_PER_DOUBLING, Anomaly, Cause

MIN_RISE_FACTOR = 1.7
MIN_FALL_FACTOR = 2.5  # a smaller fall is a discount
MIN_PARTIAL_FACTOR = 3.0  # if only some of the amounts are rescaled
MIN_PARTIAL_DAYS = 3
MAX_RECEIPT_WEIGHT = 30  # of one day, since one large order moves a day's mean however many receipts it has
MIN_BASELINE_SALES = 50
RECEIPT_QUANTILES = (0.1, 0.9)
MIN_SHIFT_FRACTION = 0.6  # of the suspected logarithmic shift, by which every other measure must move too
MIN_SPREAD_FRACTION = 1 / 3  # of the baseline's spread of logarithmic receipts, which a change of unit preserves
MIN_MATCHED_COUNT = 10  # customers, products or lines, for a comparison of like with like
HIGH_PRICE_QUANTILE = 0.9
OUTLIER_FACTOR = 5.0  # times a high price of the product
MIN_OUTLIER_RATE_FACTOR = 10.0


def find_unit_changes(series: DailySeries, sample: LineSample) -> list[Anomaly]:
    """Find the days on which all of the amounts, or a part of them, are in another unit."""
    # The geometric mean of the lines is the least noisy measure. The mean receipt is unaffected by token lines, and
    # also moves if only some of the amounts are rescaled.
    log_line_totals = series.size_sum * np.log(2) / STEPS_PER_DOUBLING
    receipt_weights = np.minimum(series.visits, MAX_RECEIPT_WEIGHT)
    log_mean_receipts = np.log(np.maximum(series.money, 1) / np.maximum(series.visits, 1))
    measures = ((log_line_totals, series.sales), (log_mean_receipts * receipt_weights, receipt_weights))

    anomalies: list[Anomaly] = []
    for log_totals, weights in measures:
        suspects = [_build_anomaly(series, shift) for shift in _find_shifts(log_totals, weights)]
        for suspect in suspects:
            if any(anomaly.overlaps(suspect.first_date, suspect.last_date) for anomaly in anomalies):
                continue
            lines, baseline_lines = sample.split(suspect, [*anomalies, suspect])
            if len(baseline_lines) < MIN_BASELINE_SALES:
                continue
            may_be_partial = suspect.ratio >= MIN_PARTIAL_FACTOR and suspect.trading_days >= MIN_PARTIAL_DAYS
            if _is_rescaled(lines, baseline_lines, np.log(suspect.ratio)) or (
                may_be_partial and _is_partly_rescaled(lines, baseline_lines)
            ):
                anomalies.append(suspect)
    return anomalies


def _find_shifts(log_totals: np.ndarray, weights: np.ndarray) -> list[LevelShift]:
    rise = np.log(MIN_RISE_FACTOR)
    fall = np.log(MIN_FALL_FACTOR)
    # A low span at the start of the sales ends with a rise, and a high one with a fall.
    high_spans = _find_minority_shifts(log_totals, weights, direction=1, min_step=rise, min_initial_step=fall)
    low_spans = _find_minority_shifts(log_totals, weights, direction=-1, min_step=fall, min_initial_step=rise)
    return high_spans + low_spans


def _find_minority_shifts(
    log_totals: np.ndarray, weights: np.ndarray, *, direction: int, min_step: float, min_initial_step: float
) -> list[LevelShift]:
    """Find the spans above (`direction` 1) or below (-1) their baseline, unless most sales are at their level.

    Every step has two sides, and the one with fewer sales is the anomaly.
    """
    totals = -direction * log_totals
    drops = merge_drops(
        find_drops(totals, weights, min_step, NoiseModel.LOGARITHM),
        find_initial_drops(totals, weights, min_initial_step, NoiseModel.LOGARITHM),
    )
    if not drops:
        return []
    has_weight = weights > 0
    levels = totals[has_weight] / weights[has_weight]
    median_level = np.quantile(levels, 0.5, weights=weights[has_weight], method="inverted_cdf")
    return [
        replace(drop, level=-direction * drop.level, usual_level=-direction * drop.usual_level)
        for drop in drops
        if median_level > (drop.level + drop.usual_level) / 2
    ]


def _build_anomaly(series: DailySeries, shift: LevelShift) -> Anomaly:
    """Describe a shift of logarithms. Days with few sales, such as those before a shop opens, count for less."""
    ratio = float(np.exp(shift.level - shift.usual_level))
    anomaly = series.build_anomaly(Cause.UNIT_CHANGE, shift.first_index, shift.last_index, ratio)
    usual_daily_sales = series.sales[series.first_sale_index : series.last_sale_index + 1].mean()
    volume_ratio = series.sales[shift.first_index : shift.last_index + 1].mean() / usual_daily_sales
    return anomaly.model_copy(update={"sales_share": anomaly.sales_share * min(1.0, float(volume_ratio))})


def _is_rescaled(lines: pd.DataFrame, baseline_lines: pd.DataFrame, log_ratio: float) -> bool:
    """Return whether receipts and prices have all moved by about `log_ratio`, the suspected shift."""
    receipts = _compute_log_receipts(lines)
    baseline_receipts = _compute_log_receipts(baseline_lines)
    direction = np.sign(log_ratio)
    if not is_significantly_greater(direction * receipts, direction * baseline_receipts):
        return False
    quantiles = np.quantile(receipts, RECEIPT_QUANTILES)
    baseline_quantiles = np.quantile(baseline_receipts, RECEIPT_QUANTILES)
    if np.ptp(quantiles) < MIN_SPREAD_FRACTION * np.ptp(baseline_quantiles):
        return False
    shifts = [receipts.median() - baseline_receipts.median()]
    customer_shifts = (receipts - baseline_receipts).dropna()
    price_shifts = _compute_price_shifts(lines, baseline_lines)
    if lines["product"][price_shifts.index].nunique() < MIN_MATCHED_COUNT:
        # Without the prices of enough products, small and large receipts must confirm the shift.
        shifts.extend(quantiles - baseline_quantiles)
    shifts += [matched.median() for matched in (customer_shifts, price_shifts) if len(matched) >= MIN_MATCHED_COUNT]
    return all(shift / log_ratio >= MIN_SHIFT_FRACTION for shift in shifts)


def _is_partly_rescaled(lines: pd.DataFrame, baseline_lines: pd.DataFrame) -> bool:
    """Return whether many customers paid prices that hardly occur for the same products in the baseline."""
    baseline_shifts = _compute_price_shifts(baseline_lines, baseline_lines)
    threshold = baseline_shifts.quantile(HIGH_PRICE_QUANTILE) + np.log(OUTLIER_FACTOR)
    outlier_rates = (_compute_price_shifts(lines, baseline_lines) > threshold).groupby(lines.customer).mean()
    baseline_rates = (baseline_shifts > threshold).groupby(baseline_lines.customer).mean()
    if not outlier_rates.mean() > MIN_OUTLIER_RATE_FACTOR * baseline_rates.mean():
        return False
    outlier_count = int(np.count_nonzero(outlier_rates))
    return outlier_count >= MIN_MATCHED_COUNT and is_significantly_greater(outlier_rates, baseline_rates)


def _compute_log_receipts(lines: pd.DataFrame) -> pd.Series:
    """Return each customer's mean logarithm of a day's total."""
    totals = lines.groupby(["customer", "day"]).amount.sum()
    return np.log(totals).groupby("customer").mean()


def _compute_price_shifts(lines: pd.DataFrame, baseline_lines: pd.DataFrame) -> pd.Series:
    """Return the logarithm of each line's price over its product's median in the baseline, if it has one."""
    usual_prices = _compute_log_prices(baseline_lines).groupby(baseline_lines["product"]).median()
    return (_compute_log_prices(lines) - lines["product"].map(usual_prices)).dropna()


def _compute_log_prices(lines: pd.DataFrame) -> pd.Series:
    if "quantity" not in lines:
        return np.log(lines.amount)
    return np.log(lines.amount / lines.quantity.where(lines.quantity > 0, 1))
