"""Forecasts the shop's spend level in the coming period, relative to the latest period, and its uncertainty.

Without it, January would be budgeted on December, and this year on last year's prices. Two weekly series are
extrapolated: the spend per visit (the ticket), and the visit frequency of recent customers. Neither depends on the
number of customers, which the value model already accounts for. A goal adds a third series, its share of revenue. With
more than a year of sales, the previous year's revenue provides a second estimate.
"""

from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from tillwise.analysis.forecast.gaussian_process import WHOLE_WEEKS_PER_YEAR
from tillwise.analysis.forecast.purchase_history import PurchaseHistory
from tillwise.analysis.forecast.weekly_grid import DAYS_PER_WEEK, WeeklyGrid
from tillwise.schemas.forecast_records import SpendLevel, SpendLevelExtrapolated, SpendLevelSource, ValueModel

RECENT_WEEKS = 8  # a customer's weight in the frequency series is their visit count in this many weeks
MAX_CUSTOMER_WEIGHT = 5
PSEUDO_COUNT = 0.5
CAP_QUANTILE = 0.99
CAP_MULTIPLE = 2

# The value model also reads older periods, so its level lies this fraction of the way to the period before the latest.
TICKET_LAG = 0.6
FREQUENCY_LAG = 0.25

# The share of a forecast change in frequency that is applied.
KNOWN_SEASON_SHRINKAGE = 0.9
UNKNOWN_SEASON_SHRINKAGE = 0.5

MAX_RATIO = 3.0
MAX_GOAL_RATIO = 30.0

# The spread applies to the total of the top customers.
TOP_CUSTOMER_SHARE = 0.1  # of the latest period's buyers
MIN_TOP_CUSTOMERS = 20
MIN_TOTAL_SPEND = 1e-9  # avoids a division by zero
SELECTION_INFLATION = 3.5  # of their variance between the last two periods: they were selected for high spend in both

# Standard deviations on the log scale, which no series shows.
MODEL_ERROR = 0.02
UNKNOWN_SEASON_ERROR = 0.08
RECENT_CHANGE_ERROR = 0.35  # relative to the change between the last two periods
HEAVY_TAIL_INFLATION = 1.2  # real errors have heavier tails than normal ones, and the 95% interval must hold

# The year-over-year estimate, and the standard deviations of its error.
MAX_GROWTH_WEEKS = 13  # the weeks that are compared with a year earlier
YEAR_ERROR = 0.1
WEEK_ERROR = 0.2
GROWTH_ERROR = 0.5  # relative to the growth


@dataclass(frozen=True)
class Trend:
    """The forecast change in spending."""

    lag_correction: float  # multiplies the value model's forecast, to bring it to the latest period's level
    ratio: float  # of the coming period's level to the latest period's
    frequency_ratio: float  # the factor of lag_correction × ratio that is due to visit frequency
    variance: float  # of ln(ratio)
    is_season_known: bool


def forecast_shop_trend(model: ValueModel, history: PurchaseHistory) -> Trend:
    """Forecast the whole shop's spend level in `model.period`, from the visits before `model.until`."""
    grid = WeeklyGrid(model, history)
    rows = grid.find_purchase_rows(history)
    if grid.week_count < 2 or len(rows) == 0:
        return Trend(
            lag_correction=1, ratio=1, frequency_ratio=1, variance=UNKNOWN_SEASON_ERROR**2, is_season_known=False
        )
    weeks = grid.get_weeks(history.day[rows])
    amounts = _cap_amounts(history.amount[rows])
    # One mean visit is added to each week, so that no week is empty.
    visit_counts = grid.sum_by_week(weeks) + 1
    revenue = grid.sum_by_week(weeks, amounts) + amounts.mean()
    ticket = grid.forecast_change(revenue / visit_counts, amounts.var() / amounts.mean() ** 2 / visit_counts)
    visit_rates, rate_variance = _compute_weekly_frequency(history.customer_index[rows], weeks, grid.week_count)
    frequency = grid.forecast_change(visit_rates, rate_variance)

    is_season_known = grid.is_season_known
    shrinkage = KNOWN_SEASON_SHRINKAGE if is_season_known else UNKNOWN_SEASON_SHRINKAGE
    recent_change = ticket.previous + frequency.previous
    variance = ticket.variance + frequency.variance + (RECENT_CHANGE_ERROR * recent_change) ** 2
    if not is_season_known:
        variance += UNKNOWN_SEASON_ERROR**2
    log_ratio = ticket.coming + shrinkage * frequency.coming

    # The two estimates are combined by inverse-variance weighting.
    yearly_log_ratio, yearly_variance = _forecast_year_over_year(grid, revenue)
    adjustment = (yearly_log_ratio - log_ratio) * variance / (variance + yearly_variance)
    log_lag_correction = -TICKET_LAG * ticket.previous - shrinkage * FREQUENCY_LAG * frequency.previous
    log_frequency_ratio = shrinkage * (frequency.coming - FREQUENCY_LAG * frequency.previous) + adjustment
    return Trend(
        lag_correction=_compute_bounded_ratio(log_lag_correction, MAX_RATIO),
        ratio=_compute_bounded_ratio(log_ratio + adjustment, MAX_RATIO),
        frequency_ratio=_compute_bounded_ratio(log_frequency_ratio, MAX_RATIO),
        variance=variance,
        is_season_known=is_season_known,
    )


def forecast_goal_trend(
    model: ValueModel, shop_trend: Trend, shop: PurchaseHistory, goal: PurchaseHistory, weight: np.ndarray
) -> tuple[Trend, float]:
    """Forecast the goal's spend level in `model.period`.

    Args:
        model: Defines the periods.
        shop_trend: The whole shop's trend.
        shop: The sampled customers' spend in the whole shop.
        goal: The same customers' spend on the goal.
        weight: Sample weights, shape (customer_count,).

    Returns:
        The goal's trend, and its share of the latest period's revenue.
    """
    grid = WeeklyGrid(model, shop)
    goal_rows = grid.find_purchase_rows(goal)
    if len(goal_rows) == 0:
        return shop_trend, 0.0
    shop_rows = grid.find_purchase_rows(shop)
    shop_amounts = _cap_amounts(shop.amount[shop_rows]) * weight[shop.customer_index[shop_rows]]
    shop_revenue = grid.sum_by_week(grid.get_weeks(shop.day[shop_rows]), shop_amounts)
    weeks = grid.get_weeks(goal.day[goal_rows])
    amounts = _cap_amounts(goal.amount[goal_rows]) * weight[goal.customer_index[goal_rows]]

    # Weeks before the goal's first sale are excluded. A week with few sales is shrunk to the overall share.
    launch_week = int(weeks.min())
    prior_amount = amounts.mean() * PSEUDO_COUNT
    prior_shop_revenue = prior_amount * shop_revenue[launch_week:].sum() / amounts.sum()
    shares = (grid.sum_by_week(weeks, amounts) + prior_amount) / (shop_revenue + prior_shop_revenue)
    mean_weekly_purchases = len(goal_rows) / (grid.week_count - launch_week)
    effective_purchases = np.sqrt((grid.sum_by_week(weeks) + PSEUDO_COUNT) * (mean_weekly_purchases + PSEUDO_COUNT))
    share_variance = (amounts**2).mean() / amounts.mean() ** 2 / effective_purchases
    change = grid.forecast_change(shares, share_variance, launch_week)

    goal_trend = replace(
        shop_trend,
        ratio=shop_trend.ratio * _compute_bounded_ratio(change.coming, MAX_GOAL_RATIO),
        variance=shop_trend.variance + change.variance,
    )
    latest_start_week = max(grid.week_count - ceil(model.period.days / DAYS_PER_WEEK), launch_week)
    return goal_trend, float(shares[latest_start_week:].mean())


def build_spend_level(model: ValueModel, trend: Trend, history: PurchaseHistory) -> SpendLevel:
    """Convert `trend` to a `SpendLevel`, whose spread also includes the top customers' individual variation."""
    latest_start = model.until - model.period.days
    latest_spend = history.sum_spend(latest_start, model.until)
    previous_spend = history.sum_spend(latest_start - model.period.days, latest_start)
    buyer_count = np.count_nonzero(latest_spend)
    top_count = max(round(TOP_CUSTOMER_SHARE * buyer_count), MIN_TOP_CUSTOMERS)
    top_indices = np.argsort(-(latest_spend + previous_spend), kind="stable")[:top_count]
    share_changes = _normalize_spend(latest_spend[top_indices]) - _normalize_spend(previous_spend[top_indices])
    customer_variance = SELECTION_INFLATION * (share_changes**2).sum() / 2
    return SpendLevel(
        ratio=trend.ratio,
        spend_per_buyer=latest_spend.sum() / max(buyer_count, 1) * trend.ratio,
        source=SpendLevelSource.YEAR_EARLIER if trend.is_season_known else SpendLevelSource.RECENT,
        reason=SpendLevelExtrapolated(ratio=trend.ratio, is_season_known=trend.is_season_known),
        spread=HEAVY_TAIL_INFLATION * np.sqrt(trend.variance + customer_variance + MODEL_ERROR**2),
    )


def _forecast_year_over_year(grid: WeeklyGrid, revenue: np.ndarray) -> tuple[float, float]:
    """Forecast the log ratio, and its variance, as last year's weekly `revenue` times the growth since then.

    Unlike the frequency of recent customers, this estimate captures a peak that attracts infrequent customers.
    """
    compared_weeks = min(grid.week_count - WHOLE_WEEKS_PER_YEAR, MAX_GROWTH_WEEKS)
    if compared_weeks < 1 or not grid.is_season_known:
        return 0.0, np.inf

    def compute_mean_revenue(start_day: int) -> float:
        return revenue[grid.get_period_weeks(start_day).clip(0, grid.week_count - 1)].mean()

    log_growth = np.log(revenue[-compared_weeks:].sum() / revenue[:-WHOLE_WEEKS_PER_YEAR][-compared_weeks:].sum())
    last_year_revenue = compute_mean_revenue(grid.period.start_day - DAYS_PER_WEEK * WHOLE_WEEKS_PER_YEAR)
    latest_revenue = compute_mean_revenue(grid.until - grid.period.days)
    log_ratio = np.log(last_year_revenue / latest_revenue) + log_growth
    variance = YEAR_ERROR**2 + WEEK_ERROR**2 / compared_weeks + (GROWTH_ERROR * log_growth) ** 2
    return float(log_ratio), float(variance)


def _compute_weekly_frequency(
    customer_index: np.ndarray, weeks: np.ndarray, week_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Compute each week's visits per customer of the preceding weeks. The first weeks use the following weeks instead.

    Args:
        customer_index: Each visit's customer, shape (visit_count,).
        weeks: Each visit's week number, shape (visit_count,).
        week_count: The length of the series.

    Returns:
        The visit rates and the variance of their logarithms, each of shape (week_count,).
    """
    window_weeks = min(RECENT_WEEKS, week_count // 2)
    customer_count = customer_index.max() + 1
    visit_counts = np.zeros((week_count, customer_count), np.int8)
    np.add.at(visit_counts.reshape(-1), weeks * customer_count + customer_index, np.int8(1))
    total_weight = np.zeros(week_count)
    weighted_visits = np.zeros(week_count)
    squared_weights = np.zeros(week_count)
    for week in range(week_count):
        window_start = week - window_weeks if week >= window_weeks else week + 1
        window_visits = visit_counts[window_start : window_start + window_weeks].sum(axis=0, dtype=np.int8)
        weight = np.minimum(window_visits, MAX_CUSTOMER_WEIGHT)
        visitors = np.flatnonzero(visit_counts[week])
        visitor_weight = weight[visitors].astype(np.int64)
        total_weight[week] = weight.sum()
        weighted_visits[week] = visit_counts[week, visitors] @ visitor_weight
        squared_weights[week] = visit_counts[week, visitors] @ visitor_weight**2
    visit_rates = (weighted_visits + PSEUDO_COUNT) / (total_weight + 1)
    return visit_rates, (squared_weights + 1) / (weighted_visits**2 + 1)


def _cap_amounts(amounts: np.ndarray) -> np.ndarray:
    """Cap the largest visits, so that a single order is not mistaken for a season."""
    cap = CAP_MULTIPLE * np.quantile(amounts, CAP_QUANTILE, method="lower")
    return np.minimum(amounts, cap).astype(np.float64)


def _normalize_spend(spend: np.ndarray) -> np.ndarray:
    return spend / max(spend.sum(), MIN_TOTAL_SPEND)


def _compute_bounded_ratio(log_ratio: float, max_ratio: float) -> float:
    return float(np.clip(np.exp(log_ratio), 1 / max_ratio, max_ratio))
