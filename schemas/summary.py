"""Defines `summary.json`: a run's results and status. It holds totals, and no ids except those in the settings."""

from datetime import date, datetime
from enum import StrEnum
from pathlib import Path

from pydantic import Field, computed_field

from tillwise.config.settings import Settings
from tillwise.config.version import FORMAT_VERSION, VERSION
from tillwise.schemas.base import Record
from tillwise.schemas.campaign_summary import CampaignSummary
from tillwise.schemas.choice_tables import ChoiceSummary
from tillwise.schemas.customer_base import CustomerBaseSummary
from tillwise.schemas.ledger_records import LedgerSummary, RowCounts
from tillwise.schemas.notes import AnyNote
from tillwise.schemas.offers import CouponSummary, SlateSummary
from tillwise.schemas.profile_tables import ComponentSummary
from tillwise.schemas.study_tables import StudySummary

SUMMARY_FILE_NAME = "summary.json"
NOT_REQUESTED_REASON = "Only the other flow was asked for."
NO_COMPONENTS = ComponentSummary(
    mode="none", kept=(), displaced={}, constant=(), absent=(), focus_categories=(), recent_days=0, frequent_purchases=0
)


class Step(StrEnum):
    """The steps of a run that can be skipped, or fail, without stopping the others."""

    TARGETING = "targeting"
    CHOICE = "choice"
    SLATES = "slates"
    LISTS = "lists"
    DRIFT = "watch"
    REPORT = "report"
    EXPORT = "export"  # follows publishing, so no summary records it


class RunStatus(StrEnum):
    DONE = "done"
    PARTIAL = "partial"  # a step failed, and the others were published
    STOPPED = "stopped"  # a guard stopped an unattended run


class SalesGap(Record):
    """Consecutive days without sales, although the shop's trading pattern and listed closed days predict some."""

    first: date
    last: date
    missing_days: int  # the number of days on which sales were expected
    serious: bool  # much longer than the shop's usual closures

    def __str__(self) -> str:
        return f"on {self.first}" if self.first == self.last else f"from {self.first} to {self.last}"


class CurveDrift(Record):
    """One scorer's α and β, compared with an earlier fit."""

    scorer: str
    since: str  # a label for display: "the period before", or "the run on sales to 2003-06-30"
    alpha_before: float
    alpha: float
    beta_before: float
    beta: float


class DriftReport(Record):
    """Gaps in the sales, and changes in the customers and scorers, to monitor from run to run."""

    holes: tuple[SalesGap, ...] = ()
    profile_drift: dict[str, float] = Field(default_factory=dict)  # stability indices, Period II against IV
    curve_drift: tuple[CurveDrift, ...] = ()
    notes: tuple[AnyNote, ...] = ()


class RunResults(Record):
    """Everything that the data and the settings determine, and that a rerun reproduces. It is the report's input.

    The summary of a step that did not run is None, and `skipped`, `failed` or `stopped` holds the reason.
    """

    settings: Settings  # with absolute paths; `exclude.cards` holds ids
    ledger: LedgerSummary
    study: StudySummary | None = None
    campaign: CampaignSummary | None = None
    customer_base: CustomerBaseSummary | None = None
    choice: ChoiceSummary | None = None
    slates: SlateSummary | None = None
    coupons: CouponSummary | None = None
    watch: DriftReport = DriftReport()
    skipped: dict[str, str] = Field(default_factory=dict)  # the reason, by `Step` value
    failed: dict[str, str] = Field(default_factory=dict)  # the error message, by `Step` value
    stopped: str | None = None  # why a guard stopped an unattended run


class TaskCounts(Record):
    """Counts of a run's cached tasks."""

    computed: int
    reused: int  # from earlier runs only


class RunSummary(RunResults):
    """The contents of `summary.json`: the results, and the details of their publication."""

    format_version: int = FORMAT_VERSION
    tillwise_version: str = VERSION
    run_dir: Path
    settings_file: Path
    published: datetime
    flow_run: str  # Prefect's id for the run
    tasks: TaskCounts
    files: dict[str, str]  # each published file's SHA-256

    @computed_field  # type: ignore[prop-decorator]
    @property
    def status(self) -> RunStatus:
        if self.stopped:
            return RunStatus.STOPPED
        return RunStatus.PARTIAL if self.failed else RunStatus.DONE

    @computed_field  # type: ignore[prop-decorator]
    @property
    def rows(self) -> RowCounts:
        return self.ledger.rows

    @computed_field  # type: ignore[prop-decorator]
    @property
    def inputs(self) -> dict[str, str]:
        return self.ledger.inputs

    @computed_field  # type: ignore[prop-decorator]
    @property
    def components(self) -> ComponentSummary:
        return self.study.components if self.study else NO_COMPONENTS
