"""Runs the health check on a ledger, and turns its anomalies into errors and notes. Runs and the library share it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from functools import lru_cache

import pandas as pd
import pyarrow as pa

from tillwise.analysis.health.anomalies import Exemptions, HealthAssessment, assess_health
from tillwise.analysis.health.anomaly_groups import summarize_anomalies
from tillwise.analysis.health.campaign_coverage import find_member_problems, find_sales_problems
from tillwise.analysis.health.line_sample import SAMPLE_COLUMNS, LineSample
from tillwise.analysis.health.materiality import is_long_gap, is_notable, select_material_to_list
from tillwise.analysis.health.respelling import find_respelled_members
from tillwise.analysis.ledger.text import is_in
from tillwise.config.health import parse_date_span
from tillwise.config.settings import Settings
from tillwise.report.messages import render_note
from tillwise.report.messages.health_messages import describe_damage, list_affected_stores
from tillwise.runtime.errors import UnsupportedError
from tillwise.runtime.errors.health_errors import (
    AbsentMembersError,
    AnomalousSalesError,
    DamagedSalesError,
    RecentGapError,
    RenumberedMembersError,
    RespelledMembersError,
)
from tillwise.schemas.health_records import Anomaly, Cause, Coverage, EarlyEndNote
from tillwise.schemas.notes import Note
from tillwise.schemas.periods import Periods, to_date
from tillwise.schemas.references import Ref
from tillwise.schemas.stored_ledger import Bucket, Ledger
from tillwise.sources.sales.customer_id_check import build_customer_id_error
from tillwise.storage import store
from tillwise.storage.ledger.buckets import read_lines

ACTIVITY_COLUMNS = ("customer", "first_day", "last_day")
EXAMPLE_COUNT = 3
ONE_DAY = timedelta(days=1)


@dataclass(frozen=True)
class SalesHealth:
    """The result of the health check on one ledger."""

    assessment: HealthAssessment

    @property
    def anomalies(self) -> list[Anomaly]:
        return self.assessment.anomalies

    def validate_for_list(self, periods: Periods) -> None:
        """Raise `DamagedSalesError` if a list made from `periods` would be materially wrong."""
        _raise_for_anomalies(DamagedSalesError, select_material_to_list(self.anomalies, periods))

    def validate_no_gap_after(self, last_good_date: date) -> None:
        """Raise `RecentGapError` if the whole shop has a long gap that ends after `last_good_date`."""
        gaps = [gap for gap in filter(is_long_gap, self.anomalies) if gap.last_date > last_good_date]
        _raise_for_anomalies(RecentGapError, gaps)

    def validate_members(self, member_ids: pa.Array, activity: pd.DataFrame, periods: Periods) -> None:
        """Raise `UserError` if the members of running campaigns could enter a list under other ids.

        Args:
            member_ids: The distinct ids of the members.
            activity: The ACTIVITY_COLUMNS of the ledger's `CardActivity`.
            periods: The periods of the list.
        """
        respelled = find_respelled_members(member_ids, activity)
        if len(respelled):
            examples = respelled.head(EXAMPLE_COUNT)
            id_pairs = zip(examples.member, examples.customer, strict=True)
            raise RespelledMembersError(to_date(respelled.first_day.min()), len(respelled), id_pairs)
        if is_in(activity.customer, member_ids.to_pandas()).sum() < len(member_ids) / 2:
            raise AbsentMembersError(len(member_ids))
        renumberings = [
            anomaly
            for anomaly in self.anomalies
            if anomaly.cause is Cause.RENUMBERED_IDS and anomaly.first_date >= periods.studied[3].start
        ]
        _raise_for_anomalies(RenumberedMembersError, renumberings)

    def build_notes(self, first_date: date, last_date: date = date.max) -> tuple[Note, ...]:
        """Summarize the notable anomalies between two dates. A lasting change counts only on its first day."""
        anomalies = [
            anomaly
            for anomaly in filter(is_notable, self.anomalies)
            if anomaly.overlaps(first_date, last_date) and not (anomaly.is_lasting and anomaly.first_date < first_date)
        ]
        return summarize_anomalies(anomalies)

    def compute_coverage(
        self, first_date: date, last_date: date, members: pd.DataFrame | None, activity: pd.DataFrame | None
    ) -> Coverage:
        """Determine up to which day the sales can measure a campaign.

        Args:
            first_date: The campaign's first day.
            last_date: Its last day, inclusive.
            members: Its `customer` and `contacted` columns, or None to check only the days.
            activity: The ACTIVITY_COLUMNS of the ledger's `CardActivity`, if `members` is given.
        """
        problems = []
        if members is not None and activity is not None:
            problems += find_member_problems(members, activity, first_date, last_date)
        problems += find_sales_problems(self.assessment, first_date, last_date)
        if not problems:
            return Coverage(complete_until=last_date, notes=self.build_notes(first_date, last_date))
        damage = [problem for problem in problems if not isinstance(problem, EarlyEndNote)]
        problem = min(damage or problems, key=lambda problem: max(problem.since, first_date))
        whole_until = max(problem.since, first_date) - ONE_DAY
        notes = () if damage else self.build_notes(first_date, whole_until)
        return Coverage(complete_until=whole_until, problem=render_note(problem), is_damaged=bool(damage), notes=notes)


def assess_sales(
    store_days: pd.DataFrame,
    card_days: pd.DataFrame,
    stores: pd.DataFrame | None,
    read_line_tables: Callable[[], Iterable[pd.DataFrame]],
    *,
    accepted_days: Sequence[str] = (),
    closed_days: Sequence[date] = (),
    country: str | None = None,
) -> SalesHealth:
    """Search a ledger's tables for anomalies.

    Args:
        store_days: The `StoreDay` table.
        card_days: The `CardDay` table.
        stores: The `Store` table, if the sales name stores.
        read_line_tables: Returns the `Line` table in parts. It is called only to confirm a suspected anomaly.
        accepted_days: The setting under `[health]`.
        closed_days: The setting under `[calendar]`.
        country: The shop's country, whose public holidays may lack sales.
    """
    accepted_dates = []
    change_dates = []
    for first_date, last_date in map(parse_date_span, accepted_days):
        if last_date is None:
            change_dates.append(first_date)
        else:
            accepted_dates += [first_date + offset * ONE_DAY for offset in range((last_date - first_date).days + 1)]
    store_names = [] if stores is None else stores.store.tolist()
    sample = LineSample(read_line_tables, store_names, line_count=int(store_days.identified_sales.sum()))
    exemptions = Exemptions(accepted_dates, change_dates, closed_days, country)
    return SalesHealth(assess_health(store_days, card_days, sample, exemptions))


def assess_ledger(ledger: Ledger, settings: Settings) -> SalesHealth:
    """Search a stored ledger for anomalies. Raises `UnsupportedError` if it has no visits."""
    if ledger.store_days is None or ledger.card_days is None:
        raise UnsupportedError("The sales need a customer, a date and an amount under [transactions.columns].")
    return _assess_stored_tables(
        ledger.store_days,
        ledger.card_days,
        ledger.stores,
        ledger.buckets,
        settings.health.accepted_days,
        settings.calendar.closed_days,
        settings.country,
    )


def validate_sales_for_list(ledger: Ledger, periods: Periods, settings: Settings, members: Ref | None) -> None:
    """Raise `UserError` if the sales would make a wrong list.

    `members` has the `customer` ids of the running campaigns, if there are any.
    """
    validate_customer_ids(ledger, settings)
    health = assess_ledger(ledger, settings)
    health.validate_for_list(periods)
    if members is not None:
        member_ids = store.read_arrow(members, ["customer"])["customer"].unique().cast("string")
        health.validate_members(member_ids, store.read_frame(ledger.cards, ACTIVITY_COLUMNS), periods)


def validate_customer_ids(ledger: Ledger, settings: Settings) -> None:
    """Raise `UserError` if the customer column of a ledger with visits cannot identify customers."""
    activity = store.read_frame(ledger.cards, ["lines", "days"])
    if activity.empty:
        return
    returning_count = int((activity.days > 1).sum())
    error = build_customer_id_error(settings.transactions, len(activity), returning_count, int(activity.lines.sum()))
    if error is not None:
        raise error


def compute_campaign_coverage(
    ledger: Ledger, first_date: date, last_date: date, settings: Settings, members: pd.DataFrame | None = None
) -> Coverage:
    """Determine up to which day the sales can measure a campaign. `members` has its `customer` and `contacted`."""
    activity = None if members is None else store.read_frame(ledger.cards, ACTIVITY_COLUMNS)
    return assess_ledger(ledger, settings).compute_coverage(first_date, last_date, members, activity)


@lru_cache(1)  # a run needs the same assessment for its list and for each campaign
def _assess_stored_tables(
    store_days: Ref,
    card_days: Ref,
    stores: Ref | None,
    buckets: tuple[Bucket, ...],
    accepted_days: tuple[str, ...],
    closed_days: tuple[date, ...],
    country: str | None,
) -> SalesHealth:
    return assess_sales(
        store.read_frame(store_days),
        store.read_frame(card_days),
        None if stores is None else store.read_frame(stores),
        lambda: (read_lines(bucket, SAMPLE_COLUMNS) for bucket in buckets),
        accepted_days=accepted_days,
        closed_days=closed_days,
        country=country,
    )


def _raise_for_anomalies(error_type: type[AnomalousSalesError], anomalies: Sequence[Anomaly]) -> None:
    if anomalies:
        notes = summarize_anomalies(anomalies)
        raise error_type(describe_damage(notes, anomalies), list_affected_stores(notes))
