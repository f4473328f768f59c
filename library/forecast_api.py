"""Forecasts each customer's spend, stage and next visit from a frame of sales, in its ids, dates and currency."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

import pandas as pd
import pyarrow as pa
from pandas.api.types import is_list_like

from tillwise.analysis.forecast.customer_sales import CustomerSales, split_sales_by_goal
from tillwise.analysis.forecast.forecaster import forecast_sales
from tillwise.analysis.forecast.goal_codes import resolve_goal_codes
from tillwise.analysis.forecast.period_forecast import build_customer_scores
from tillwise.analysis.forecast.segments import assign_segments
from tillwise.analysis.periods import PERIOD_NAMES, shift_date
from tillwise.config.study_settings import PeriodSettings
from tillwise.library.frame_ledger import LedgerFrames, ledger_from_frame
from tillwise.library.validation import check_sales_health, parse_arguments, validate_sales_for_periods
from tillwise.report.customer_reasons import render_reasons
from tillwise.report.messages import render_note
from tillwise.runtime.errors import UserError
from tillwise.schemas.forecast_records import Forecaster, SpendLevel
from tillwise.schemas.notes import RENDER_NOTE
from tillwise.schemas.periods import Period, Periods, to_date
from tillwise.sources.cells.ids import clean_ids

REQUIRED_COLUMNS = ("customer", "date", "amount")
VISIT_COLUMNS = frozenset({"day", "purchases", "spend"})  # these identify a ledger's `visits` table

type Names = Any  # one name or id, or a sequence of them


@dataclass(frozen=True)
class ForecastInput:
    """The caller's sales. `customer_ids` and `ledger` are None if the caller passed a ledger's `visits`."""

    sales: CustomerSales
    customer_ids: pd.Series | None = None  # the caller's id for each customer code
    ledger: LedgerFrames | None = None

    def decode_customers(self, table: pd.DataFrame) -> pd.DataFrame:
        """Replace the ledger's codes in the `customer` column with the caller's ids."""
        table = table.reset_index(drop=True)
        if self.customer_ids is None:
            return table
        return table.assign(customer=self.customer_ids[table.customer].array)


@dataclass(frozen=True)
class FrameForecast:
    """The caller's sales, the models that were fitted to them, and the `CustomerForecast` table."""

    source: ForecastInput
    forecaster: Forecaster
    table: pd.DataFrame

    @property
    def level(self) -> SpendLevel:
        """The coming period's spend level."""
        return self.forecaster.models[-1].level


def score_customers(
    sales: pd.DataFrame | LedgerFrames,
    *,
    length: str,
    start: date | str | None = None,
    categories: Names = (),
    brands: Names = (),
    products: Names = (),
    top_percent: float = 10,
    seed: int = 0,
    country: str | None = None,
    closed_days: Sequence[date | str] = (),
    accepted_days: Sequence[str] = (),
) -> pd.DataFrame:
    """Score each customer for one period, as a run does.

    Args:
        sales: A frame with the columns customer, date and amount, or the result of `ledger_from_frame`.
        length: The period's length, such as "3 months".
        start: The period's first day. The default is the day after the last sale. Sales from this day on are not used.
        categories: Forecast only the spend on these categories, together with `brands` and `products`.
        brands: Brand names, which are matched case-insensitively, as are `categories`.
        products: Product ids.
        top_percent: The percentage of a period's buyers, by spend, who are good customers.
        seed: Selects the training sample of a large shop.
        country: For the health check, as the setting of this name.
        closed_days: For the health check, as the setting of this name.
        accepted_days: For the health check, as the setting of this name.

    Returns:
        One row per customer with a purchase before the period. The columns are `customer`, `stage`, `expected_spend`,
        `chance_active` (the probability of a purchase in the period), `next_visit` (the median date, or NaT if it is
        beyond the longest horizon), `spend_bad`, `spend_good` and `reason`. Spend is in the currency of `sales`.
        `attrs` holds the `period`, and the spend `level` with its spread.

    Raises:
        UserError: An argument is invalid, or the sales fail the health check or are too few for a forecast.
    """
    forecast = forecast_next_period(
        sales,
        length=length,
        start=start,
        top_percent=top_percent,
        seed=seed,
        country=country,
        closed_days=closed_days,
        accepted_days=accepted_days,
        categories=categories,
        brands=brands,
        products=products,
    )
    table = forecast.table
    level = forecast.level
    scores = build_customer_scores(table, level.ratio).assign(
        spend_bad=table.bad_v * level.ratio,
        spend_good=table.good_v * level.ratio,
        reason=render_reasons(table, assign_segments(table, top_percent)),
    )
    scores.attrs = {
        "period": forecast.forecaster.periods.coming.model_dump(mode="json", exclude={"name"}),
        "level": level.model_dump(mode="json", context={RENDER_NOTE: render_note}),
    }
    return forecast.source.decode_customers(scores)


def forecast_value(
    visits: pd.DataFrame | LedgerFrames,
    period: Period,
    *,
    categories: Names = (),
    brands: Names = (),
    products: Names = (),
    top_percent: float = 10,
    seed: int = 0,
    country: str | None = None,
    closed_days: Sequence[date | str] = (),
    accepted_days: Sequence[str] = (),
) -> pd.DataFrame:
    """Forecast each customer's spend in `period` from the sales before it, including season and trend.

    Args:
        visits: A frame of sales or a ledger, as for `score_customers`. It may also be a ledger's `visits`; then the
            result's `customer` holds the ledger's codes, and the health check, which needs the lines, is skipped.
        period: The period to forecast. Its end is exclusive.
        categories: Forecast only the spend on these categories, together with `brands` and `products`.
        brands: Brand names, which are matched case-insensitively, as are `categories`.
        products: Product ids.
        top_percent: The percentage of a period's buyers, by spend, who are good customers.
        seed: Selects the training sample of a large shop.
        country: For the health check, as the setting of this name.
        closed_days: For the health check, as the setting of this name.
        accepted_days: For the health check, as the setting of this name.

    Returns:
        One row per customer with a purchase before the period: `customer`, `spend_bad` and `spend_good`, in the
        currency of the sales. `spend_good` is the expected spend as a good customer, and `spend_bad` is the rest. The
        expected gain of a contact is `Economics.gain(spend_bad, spend_good)`.

    Raises:
        UserError: An argument is invalid, or the sales fail the health check or are too few for a forecast.
    """
    source = _read_input(visits, categories=categories, brands=brands, products=products)
    periods = _build_periods(source.sales, period, f"{period.days} days")
    _validate_health(source.ledger, periods, accepted_days, closed_days, country)
    forecast = _compute_forecast(source, periods, top_percent, seed)
    table = forecast.table
    level = forecast.level
    spend = pd.DataFrame(
        {"customer": table.customer, "spend_bad": table.bad_v * level.ratio, "spend_good": table.good_v * level.ratio}
    )
    return source.decode_customers(spend)


def forecast_next_period(
    sales: pd.DataFrame | LedgerFrames,
    *,
    length: str,
    start: date | str | None,
    top_percent: float,
    seed: int,
    country: str | None,
    closed_days: Sequence[date | str],
    accepted_days: Sequence[str],
    **goal_arguments: Names,
) -> FrameForecast:
    """Check the sales and forecast one period. The arguments are those of `score_customers`."""
    settings = parse_arguments(PeriodSettings, length=length, start=start)
    source = _read_input(sales, **goal_arguments)
    start_date = settings.start or _get_day_after_last_sale(source.sales)
    period = Period(name=PERIOD_NAMES[-1], start=start_date, end=shift_date(start_date, length, 1))
    periods = _build_periods(source.sales, period, length)
    _validate_health(source.ledger, periods, accepted_days, closed_days, country)
    return _compute_forecast(source, periods, top_percent, seed)


def _read_input(sales: pd.DataFrame | LedgerFrames, **goal_arguments: Names) -> ForecastInput:
    goal_names = {argument: _list_names(names) for argument, names in goal_arguments.items()}
    has_goal = any(goal_names.values())
    if isinstance(sales, LedgerFrames):
        ledger = sales
        customer_ids = ledger.customers.customer
    elif VISIT_COLUMNS.issubset(sales.columns) and "amount" not in sales:
        if has_goal:
            raise UserError("A ledger's visits do not say what was bought. For a goal, pass the whole ledger.")
        return ForecastInput(CustomerSales(sales.sort_values(["customer", "day"], ignore_index=True)))
    else:
        columns = set(sales.columns)
        if "unit_price" in columns:  # the ledger derives the amount from it
            columns.add("amount")
        _validate_columns(columns)
        ledger = ledger_from_frame(sales)
        customer_ids = _restore_original_ids(ledger.customers.customer, sales.customer)
    _validate_columns(ledger.summary.fields)
    if not has_goal:
        return ForecastInput(CustomerSales(ledger.visits), customer_ids, ledger)
    goal = resolve_goal_codes(ledger.products, ledger.categories, **goal_names)
    return ForecastInput(split_sales_by_goal(ledger.visits, ledger.lines, goal), customer_ids, ledger)


def _list_names(names: Names) -> list[str]:
    if is_list_like(names):
        return [str(name) for name in names]
    return [str(names)]


def _validate_columns(columns: Collection[str]) -> None:
    missing_columns = [name for name in REQUIRED_COLUMNS if name not in columns]
    if missing_columns:
        raise UserError(
            f"A forecast needs the columns customer, date and amount. Add or rename: {', '.join(missing_columns)}."
        )


def _validate_health(
    ledger: LedgerFrames | None,
    periods: Periods,
    accepted_days: Sequence[str],
    closed_days: Sequence[date | str],
    country: str | None,
) -> None:
    if ledger is not None:
        health = check_sales_health(ledger, accepted_days, closed_days, country)
        validate_sales_for_periods(ledger, health, periods)


def _compute_forecast(source: ForecastInput, periods: Periods, top_percent: float, seed: int) -> FrameForecast:
    if not 0 < top_percent < 100:
        raise UserError("top_percent must lie between 0 and 100.")
    forecaster, table = forecast_sales(source.sales, periods, top_percent=top_percent, seed=seed)
    return FrameForecast(source, forecaster, table)


def _build_periods(sales: CustomerSales, period: Period, length: str) -> Periods:
    """Define Periods I to IV so that they end at the start of `period`, or with the last sale if that is earlier."""
    if period.days < 1:
        raise UserError("The period must end after it starts: its end is the first day after it.")
    end_date = min(period.start, _get_day_after_last_sale(sales))
    studied_periods = [
        Period(name=name, start=shift_date(end_date, length, offset), end=shift_date(end_date, length, offset + 1))
        for offset, name in enumerate(PERIOD_NAMES[:4], start=-4)
    ]
    return Periods(length=length, studied=studied_periods, coming=period.model_copy(update={"name": PERIOD_NAMES[-1]}))


def _get_day_after_last_sale(sales: CustomerSales) -> date:
    days = sales.visits.day[sales.visits.purchases > 0]
    if days.empty:
        raise UserError("No known customer made a purchase. Check the customer and amount columns.")
    return to_date(days.max()) + timedelta(days=1)


def _restore_original_ids(ledger_ids: pd.Series, original_ids: pd.Series) -> pd.Series:
    """Map the ledger's cleaned ids back to the type and format of the caller's column."""
    distinct_ids = original_ids.dropna().drop_duplicates()
    cleaned_ids = clean_ids(pa.array(map(str, distinct_ids), pa.string())).to_pandas()
    lookup = distinct_ids.set_axis(cleaned_ids)
    restored_ids = ledger_ids.map(lookup[~lookup.index.duplicated()])
    return restored_ids.fillna(ledger_ids) if restored_ids.hasnans else restored_ids
