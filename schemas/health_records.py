"""Defines the daily totals that the health check reads, and the anomalies and notes that it produces."""

from datetime import date
from enum import StrEnum, auto

import numpy as np

from tillwise.schemas.base import Record, Schema, Text
from tillwise.schemas.notes import AnyNote, Note, Severity

STEPS_PER_DOUBLING = 8  # a line's size is the logarithm of its amount in integer steps, so that sums of sizes are exact


class StoreDay(Schema):
    """One store's lines on one day, sorted by day and store. A sale is a line of positive amount."""

    day: np.int32
    store: Text  # empty if the lines name none
    lines: np.int64
    sales: np.int64
    money: np.float64  # of the sales
    size_sum: np.int64  # of the sales
    identified_sales: np.int64  # with a customer id
    unique_sales: np.int64  # identified, and without another line of the same customer, item and amount
    visits: np.int64  # distinct customers with a sale


class CustomerDay(Schema):
    """The customers who were seen on one day."""

    day: np.int32
    visits: np.int64
    first_visits: np.int64  # by ids that were never seen before
    last_visits: np.int64  # by ids that are never seen again
    respelled: np.int64  # new ids that equal an earlier one, apart from leading zeros, letter case or spacing


class Cause(StrEnum):
    """The kind of an anomaly."""

    GAP = auto()
    LOW_VOLUME = auto()
    STORE_CLOSED = auto()
    RETURNS_ONLY = auto()
    UNIT_CHANGE = auto()
    MISSING_IDS = auto()
    DUPLICATES = auto()
    RENUMBERED_IDS = auto()
    RESPELLED_IDS = auto()


MISSING_SALES_CAUSES = (Cause.GAP, Cause.LOW_VOLUME)


class Anomaly(Record):
    """A span of days on which one measure of the sales differs abruptly from the surrounding days."""

    cause: Cause
    first_date: date
    last_date: date  # inclusive
    is_lasting: bool  # it continues to the end of the sales
    trading_days: int  # on which sales were expected
    ratio: float  # of the measure on these days to its usual level
    store: str | None = None  # None for the whole shop
    sales_share: float = 1.0  # the affected sales, as a share of the shop's usual sales

    def overlaps(self, first_date: date, last_date: date) -> bool:
        """Return whether any day from `first_date` to `last_date`, inclusive, is affected."""
        return self.first_date <= last_date and first_date <= self.last_date


class Coverage(Record):
    """The part of a campaign for which the sales are complete and undamaged."""

    complete_until: date  # the campaign's last day if all of it is covered, and the day before its first if none is
    problem: str | None = None  # why `whole_until` is not the last day, with the remedy
    is_damaged: bool = False  # if False, the sales at worst end before the campaign does
    notes: tuple[AnyNote, ...] = ()


class AnomalyNote(Note):
    """The largest of a group of related anomalies."""

    code = "health.anomaly"
    severity = Severity.WARNING
    anomaly: Anomaly
    stores: tuple[str, ...] = ()  # all that are affected; empty for the whole shop


class MoreAnomaliesNote(Note):
    """The smaller groups of anomalies, which a summary mentions only briefly."""

    code = "health.more_anomalies"
    notes: tuple[AnomalyNote, ...]


class CoverageNote(Note):
    """Base class of the reasons why the sales cannot measure a campaign from the date `since`."""

    severity = Severity.WARNING
    since: date


class DamagedCampaignSalesNote(CoverageNote):
    code = "health.damaged_campaign_sales"
    anomalies: tuple[Anomaly, ...]
    notes: tuple[AnyNote, ...]  # the summary of `anomalies`


class RespelledMembersNote(CoverageNote):
    code = "health.respelled_members"
    member_count: int


class AbsentMembersNote(CoverageNote):
    code = "health.absent_members"


class AbsentGroupNote(CoverageNote):
    code = "health.absent_group"
    is_contacted: bool  # False for the control group


class IncompleteSalesNote(CoverageNote):
    """Base class of the notes on sales that do not span a campaign. Each pair is a first and a last date."""

    campaign_dates: tuple[date, date]
    sales_dates: tuple[date, date]


class LateStartNote(IncompleteSalesNote):
    code = "health.late_start"


class ReturnsAfterEndNote(IncompleteSalesNote):
    code = "health.returns_after_end"


class EarlyEndNote(IncompleteSalesNote):
    """The sales end before the campaign does. This is no damage: it allows an interim measurement."""

    code = "health.early_end"
