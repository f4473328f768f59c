"""Builds and checks the ledger without training anything. It needs no Prefect server."""

import shutil
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import pandas as pd

from tillwise.analysis.periods import define_periods, find_fitting_length
from tillwise.analysis.profiles.category_classes import get_focus_codes
from tillwise.config.settings import Settings
from tillwise.config.study_settings import PeriodSettings
from tillwise.runtime.errors import UserError
from tillwise.schemas.ledger_records import MONEY_UNIT, LedgerSummary
from tillwise.schemas.notes import Note
from tillwise.schemas.periods import Period
from tillwise.schemas.stored_ledger import Ledger
from tillwise.services.ingest.build_ledger import update_ledger
from tillwise.services.ingest.check_health import assess_ledger, validate_customer_ids
from tillwise.services.ingest.study_support import resolve_top_percent, sum_period_customers
from tillwise.services.output_directory import open_output_directory
from tillwise.storage import cleanup, store
from tillwise.storage.directories import create_private_directory
from tillwise.storage.layout import CHECK_DIRECTORY

SAVED_FILES = ("set-aside.csv", "suspect-cards.csv", "suspect-lines.csv")


@dataclass(frozen=True)
class PeriodSales:
    """The totals of one period."""

    period: Period
    line_count: int
    amount: float  # in currency units
    buyer_count: int


@dataclass(frozen=True)
class Inspection:
    """What `check` and `init` show of the sales.

    Attributes:
        error: The error with which a run would refuse to make a list.
        health_notes: The anomalies that would not stop it.
        top_percent: The campaign's setting or, without a campaign, the smallest usual one that the sales support.
    """

    summary: LedgerSummary
    categories: list[str]
    periods: list[PeriodSales]
    error: UserError | None
    health_notes: tuple[Note | str, ...]
    top_percent: float | None


def inspect_sales(settings: Settings, temporary_directory: Path) -> Inspection:
    """Inspect the sales in a directory that the caller deletes afterwards, and that no project records.

    The periods are the longest usual ones that fit the sales, if any do.
    """
    with cleanup.acquire_store(temporary_directory, settings.share_with):
        ledger = update_ledger(settings)
        summary = ledger.summary
        length = None
        if summary.first_day and summary.last_day:
            length = find_fitting_length(summary.first_day, summary.last_day)
        if length:
            settings = settings.model_copy(update={"periods": PeriodSettings(length=length)})
        return _inspect_ledger(ledger, settings, by_period=True)


def inspect_project(settings: Settings, output_directory: Path, *, by_period: bool) -> tuple[Inspection, list[Path]]:
    """Inspect the sales with an output directory's cache, and save the lists of doubtful lines and cards there.

    Args:
        settings: The project's settings.
        output_directory: Its `check` subdirectory receives the files.
        by_period: Whether to compute each period's totals and apply the study's conditions, which reads every visit.

    Returns:
        The inspection, and the paths of the saved files.
    """
    with open_output_directory(settings, output_directory):
        ledger = update_ledger(settings)
        inspection = _inspect_ledger(ledger, settings, by_period=by_period)
        return inspection, _save_files(ledger, output_directory / CHECK_DIRECTORY, settings.share_with)


def _inspect_ledger(ledger: Ledger, settings: Settings, *, by_period: bool) -> Inspection:
    period_sales = []
    error = None
    top_percent = None
    health_notes: tuple[Note | str, ...] = ()
    if ledger.days and ledger.summary.has_visits:
        days = store.read_frame(ledger.days)
        periods, error, health_notes = _check_health(ledger, days, settings)
        if by_period and periods:
            customer_sums = sum_period_customers(ledger, periods)
            period_sales = _sum_periods(periods, days, customer_sums)
            try:
                top_percent = _validate_study(ledger, periods, customer_sums, settings)
            except UserError as study_error:
                error = error or study_error
    categories = store.read_frame(ledger.categories).category.tolist() if ledger.categories else []
    return Inspection(ledger.summary, categories, period_sales, error, health_notes, top_percent)


def _validate_study(
    ledger: Ledger, periods: tuple[Period, ...], customer_sums: list[pd.DataFrame], settings: Settings
) -> float:
    """Raise the error with which the threshold study would stop, or return its `top_percent`."""
    if ledger.categories and settings.profiles.focus_categories:
        get_focus_codes(store.read_frame(ledger.categories).category, settings.profiles.focus_categories)
    return resolve_top_percent(customer_sums, periods, settings.campaign.top_percent if settings.campaign else None)


def _save_files(ledger: Ledger, directory: Path, group: str | None) -> list[Path]:
    """Replace the files of an earlier check in `directory`, and return the paths of the new ones."""
    saved_paths = []
    for name in SAVED_FILES:
        path = directory / name
        path.unlink(missing_ok=True)
        if name in ledger.files:
            create_private_directory(directory, group)
            shutil.copy(store.get_path(ledger.files[name]), path)
            saved_paths.append(path)
    return saved_paths


def _check_health(
    ledger: Ledger, days: pd.DataFrame, settings: Settings
) -> tuple[tuple[Period, ...], UserError | None, tuple[Note | str, ...]]:
    """Return the studied periods if they can be defined, the error that would stop a run, and the health notes."""
    health = assess_ledger(ledger, settings)
    try:
        validate_customer_ids(ledger, settings)
        if not settings.periods:
            return (), None, health.build_notes(date.min)
        periods = define_periods(days.day.to_numpy(), settings.periods, settings.calendar.closed_days)
    except UserError as error:
        return (), error, health.build_notes(date.min)
    try:
        health.validate_for_list(periods)
    except UserError as error:
        return periods.studied, error, ()  # the error describes the anomalies
    return periods.studied, None, health.build_notes(periods.studied[0].start)


def _sum_periods(
    periods: tuple[Period, ...], days: pd.DataFrame, customer_sums: list[pd.DataFrame]
) -> list[PeriodSales]:
    period_sales = []
    for period, sums in zip(periods, customer_sums, strict=True):
        totals = days[period.contains(days.day)].sum()
        period_sales.append(PeriodSales(period, int(totals.lines), int(totals.amount) / MONEY_UNIT, len(sums)))
    return period_sales
