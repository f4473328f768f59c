"""Profiles the customers in a frame of sales, and labels who was good in the next period: the paper's training data."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from itertools import pairwise
from typing import Any

import pandas as pd

from tillwise.analysis.periods import define_periods
from tillwise.analysis.profiles.customer_sums import CategorySales, sum_customers
from tillwise.analysis.profiles.labels import NextPeriodLabels
from tillwise.analysis.profiles.population import choose_rfm_thresholds, complete_profile
from tillwise.analysis.profiles.pruning import prune_components, scale_components
from tillwise.config.calendar import CalendarSettings
from tillwise.config.study_settings import PeriodSettings, ProfileSettings
from tillwise.library.frame_ledger import LedgerFrames, ledger_from_frame
from tillwise.library.validation import check_sales_health, parse_arguments, validate_sales_for_periods
from tillwise.runtime.errors import UserError
from tillwise.schemas.periods import Periods


@dataclass(frozen=True)
class Profiles:
    """The profiles of Periods I to IV.

    Attributes:
        periods: The four periods, and the coming one.
        unscaled: For "I" to "IV", the 36 components of each active customer, indexed by id.
        components: Each component's pruning verdict and scaling, from Period I.
    """

    periods: Periods
    unscaled: dict[str, pd.DataFrame]
    components: pd.DataFrame

    def scaled(self, period: str) -> pd.DataFrame:
        """Return a scorer's features: the kept components on Period I's scale, indexed by customer id.

        Args:
            period: "I", "II", "III" or "IV".
        """
        profile = self.unscaled[period]
        kept_names = self.components.component[self.components.kept].to_list()
        return pd.DataFrame(scale_components(profile, self.components), profile.index, kept_names)

    def good_next(self, period: str, top_percent: float = 10) -> pd.Series:
        """Return a scorer's labels: whether each customer of `period` was good in the next period.

        Args:
            period: "I", "II" or "III".
            top_percent: A good customer is in this top share by spend, from 0 to 100.
        """
        next_periods = dict(pairwise(self.unscaled))
        if period not in next_periods:
            raise UserError(f'Only Periods I, II and III have a known next period, and "{period}" is none of them.')
        earlier = self.unscaled[period][["spend"]]
        later = self.unscaled[next_periods[period]][["spend"]]
        labels = NextPeriodLabels.from_profiles(earlier.reset_index(), later.reset_index())
        return pd.Series(labels.flag_good(top_percent), earlier.index, name="good")


def profile_customers(
    sales: pd.DataFrame | LedgerFrames,
    *,
    length: str,
    start: date | str | None = None,
    country: str | None = None,
    closed_days: Sequence[date | str] = (),
    accepted_days: Sequence[str] = (),
    **options: Any,
) -> Profiles:
    """Check the sales' health, and profile Periods I to IV as a run does.

    Args:
        sales: Has the columns customer, date and amount, and any of basket, category, quantity, gender and age. For
            product tables and exclusions, pass the result of `ledger_from_frame`.
        length: A period's length, such as "3 months".
        start: The first day of Period I. By default Period IV ends with the last day of sales.
        country: A two-letter code, which selects the public holidays.
        closed_days: Days on which the shop was closed.
        accepted_days: Days that the health check accepts, as under `[health]`.
        **options: The keys of `[profiles]`.

    Raises:
        UserError: An argument is invalid, or the sales are damaged or do not cover four periods.
    """
    settings = parse_arguments(ProfileSettings, **options)
    ledger = sales if isinstance(sales, LedgerFrames) else ledger_from_frame(sales)
    if ledger.visits is None or ledger.days is None:
        raise UserError("Profiles need the columns customer, date and amount.")
    period_settings = parse_arguments(PeriodSettings, length=length, start=start)
    closed_dates = parse_arguments(CalendarSettings, closed_days=closed_days).closed_days
    periods = define_periods(ledger.days.day.to_numpy(), period_settings, closed_dates)
    validate_sales_for_periods(ledger, check_sales_health(ledger, accepted_days, closed_dates, country), periods)
    categories = None
    if ledger.categories is not None and ledger.category_days is not None:
        categories = CategorySales(ledger.categories.category, ledger.category_days, ledger.lines)
    sums_by_period, _ = sum_customers(ledger.visits, categories, periods.studied, settings.focus_categories, country)
    rfm_thresholds = choose_rfm_thresholds(sums_by_period[0], periods.studied[0], settings)

    unscaled = {}
    for period, sums in zip(periods.studied, sums_by_period, strict=True):
        profile = complete_profile(sums, ledger.customers, period, rfm_thresholds)
        customer_ids = ledger.customers.customer.take(profile.pop("customer"))
        unscaled[period.name] = profile.set_index(customer_ids)
    components, _ = prune_components(unscaled["I"], settings)
    return Profiles(periods, unscaled, components)
