"""Builds a project's overview from stored records alone, so that it loads without reading any sales."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tillwise.analysis.measurement.programme import accumulate_profit
from tillwise.report import figures
from tillwise.report.blocks import Chart, KeyFigure, Page, PageHeader, PlotlySpec, Section, Table
from tillwise.report.campaign_text import get_verdict_label
from tillwise.report.formatting import MISSING_VALUE, append_currency, format_amount, format_count, format_date
from tillwise.report.money import format_count_with_noun, format_profit_range
from tillwise.schemas.campaign_records import Interval
from tillwise.schemas.lifecycle import DraftStatus, LifecycleState
from tillwise.schemas.measurement import CampaignResult, Verdict
from tillwise.services.approval import list_drafts
from tillwise.services.campaign_lifecycle import CampaignStatus, list_campaign_statuses
from tillwise.services.drafts import Draft, read_draft
from tillwise.storage.run_repository import PastRun
from tillwise.web.pages.calendar import Calendar, CalendarEntry, build_calendar
from tillwise.web.state import Project

INTERVAL_FILL_COLOUR = "rgba(0, 114, 178, 0.14)"
MARKER_SIZE = 6


@dataclass(frozen=True)
class Overview:
    """A project's drafts and campaigns.

    Attributes:
        drafts: Newest first.
        open_drafts: Those that await a decision.
        statuses: The campaigns, oldest first.
        newest_run: Its directory and its summary. It may have no list.
    """

    project: Project
    currency: str | None
    drafts: Sequence[DraftStatus]
    open_drafts: Sequence[Draft]
    statuses: Sequence[CampaignStatus]
    newest_run: tuple[Path, PastRun] | None

    @property
    def results(self) -> list[CampaignResult]:
        """The results of the randomized campaigns, in the order in which they ended."""
        summaries = [status.measurement for status in self.statuses if status.measurement]
        return sorted((summary.campaigns[0] for summary in summaries if summary.random), key=lambda result: result.end)

    @property
    def total_profit(self) -> Interval | None:
        totals = accumulate_profit(self.results)
        return totals[-1] if totals else None

    @property
    def run_without_list(self) -> Path | None:
        """The newest run's directory if it failed, was stopped or selected nobody."""
        if self.newest_run is None:
            return None
        directory, run = self.newest_run
        return None if run.campaign and run.campaign.contacts else directory

    def format_estimate(self, amount: float | None) -> str:
        return MISSING_VALUE if amount is None else format_amount(amount, self.currency, rough=True)

    def format_bounds(self, interval: Interval) -> str:
        return f"{self.format_estimate(interval.low)} to {self.format_estimate(interval.high)}"


def load_overview(project: Project) -> Overview:
    settings = project.load_settings()
    drafts = list_drafts(project.settings_file)
    return Overview(
        project=project,
        currency=settings.currency,
        drafts=drafts,
        open_drafts=[read_draft(draft.directory) for draft in drafts if draft.is_open],
        statuses=list_campaign_statuses(settings),
        newest_run=next(project.iterate_runs(), None),
    )


def describe_campaign_state(status: CampaignStatus) -> str:
    """Return the verdict of a measured campaign, and the state of any other."""
    if status.measurement is None:
        return status.state
    [result] = status.measurement.campaigns
    return f"{get_verdict_label(result)} (provisional)" if result.provisional else get_verdict_label(result)


def build_overview_page(overview: Overview) -> Page:
    """Build the header, and the section on the cumulative profit if a campaign has been measured."""
    sections = []
    if overview.results:
        text = "What the campaigns earned beyond what their customers would have bought anyway, after all their costs."
        sections.append(Section("profit", "Cumulative profit", text, [_build_profit_chart(overview)]))
    return Page(_build_header(overview), sections, shop=None)


def build_overview_calendar(overview: Overview) -> Calendar | None:
    project = overview.project
    entries = []
    for status in overview.statuses:
        campaign = status.campaign
        if not campaign.is_withdrawn:
            path = project.get_campaign_path(campaign.name)
            entries.append(CalendarEntry(campaign.name, path, status.state, campaign.start, campaign.end))
    for draft in overview.open_drafts:
        period = draft.plan.period
        path = project.get_draft_path(draft.directory.name)
        entries.append(CalendarEntry("The next campaign", path, LifecycleState.DRAFT, period.start, period.last))
    last_sale = overview.newest_run[1].ledger.last_day if overview.newest_run else None
    return build_calendar(entries, last_sale)


def _build_header(overview: Overview) -> PageHeader:
    headline = "A draft awaits your decision" if overview.open_drafts else "Nothing awaits a decision"
    total = overview.total_profit
    if total is None:
        text = "No campaign has been measured yet."
        if overview.newest_run is None:
            text = "There is no run yet. A draft appears here after the next scheduled run, or one started in Prefect."
        return PageHeader(overview.project.title, headline, text)

    results = overview.results
    paid_count = sum(result.verdict is Verdict.PAID for result in results)
    unprofitable_count = sum(result.verdict is Verdict.DID_NOT_PAY for result in results)
    verdicts = f"{paid_count:,} paid, {unprofitable_count:,} did not pay"
    if paid_count + unprofitable_count < len(results):
        verdicts += f", {len(results) - paid_count - unprofitable_count:,} too close to call"
    total_cost = sum(result.cost + result.discounts for result in results)
    contacts = format_count_with_noun(sum(result.contacted for result in results), "contact")
    unmeasured_count = sum(not status.measurement and not status.campaign.is_withdrawn for status in overview.statuses)
    key_figures = [
        KeyFigure(
            "Incremental profit",
            overview.format_estimate(total.value),
            f"19 times in 20, {format_profit_range(total.low, total.high, overview.currency)}",
        ),
        KeyFigure("Campaigns measured", format_count(len(results)), verdicts),
        KeyFigure("Their cost", format_amount(total_cost, overview.currency), f"for {contacts}, with discounts"),
        KeyFigure("Not yet measured", format_count(unmeasured_count), "and not counted in these figures"),
    ]
    return PageHeader(overview.project.title, headline, _describe_total(overview, total), key_figures)


def _describe_total(overview: Overview, total: Interval) -> str:
    verb = "lost" if total.value < 0 else "earned"
    text = f"So far the programme has {verb} about {overview.format_estimate(abs(total.value))} after its costs."
    if total.low < 0 < total.high:
        text += " That is still too close to call."
    if any(result.provisional for result in overview.results):
        text += " Some results are provisional, and can change with later sales."
    return text


def _build_profit_chart(overview: Overview) -> Chart:
    results = overview.results
    totals = accumulate_profit(results)
    # The lines begin at zero on the first campaign's first day.
    days = [str(min(result.start for result in results)), *(str(result.end) for result in results)]
    bound_style = {"line": {"width": 0}, "hoverinfo": "skip"}
    low_trace = _build_total_trace(days, [total.low for total in totals], "") | bound_style
    high_trace = _build_total_trace(days, [total.high for total in totals], "95% interval") | bound_style
    value_trace = _build_total_trace(days, [total.value for total in totals], "Cumulative profit")
    labels = [
        f"After {result.name}: {overview.format_estimate(total.value)} ({overview.format_bounds(total)})"
        for result, total in zip(results, totals, strict=True)
    ]
    value_trace |= {
        "mode": "lines+markers",
        "marker": {"size": [0] + [MARKER_SIZE] * len(results), "opacity": 1, "line": {"width": 0}},
        "hovertext": ["The start", *map(figures.escape_text, labels)],
        "hoverinfo": "text",
    }
    traces = [
        low_trace | {"showlegend": False},
        high_trace | {"fill": "tonexty", "fillcolor": INTERVAL_FILL_COLOUR},
        value_trace,
    ]
    x_axis = figures.build_axis("", type="date", showgrid=False)
    y_axis = figures.build_axis(append_currency("Profit", overview.currency), rangemode="tozero")
    rows = [
        (result.name, format_date(result.end), overview.format_estimate(total.value), overview.format_bounds(total))
        for result, total in zip(results, totals, strict=True)
    ]
    return Chart(
        "cumulative_profit",
        f"{overview.format_estimate(totals[-1].value)} after {format_count_with_noun(len(results), 'campaign')}",
        "Each campaign is added on its last day. One whose groups were not random is left out.",
        figures.build_figure(traces, x_axis, y_axis),
        Table(("After", "Ended", "Cumulative profit", "95% interval"), rows, text_columns=(0, 1)),
    )


def _build_total_trace(days: Sequence[str], amounts: Sequence[float], name: str) -> PlotlySpec:
    return figures.build_line_trace([], [0, *amounts], name) | {"x": days}
