"""Prints the sales as `check` and `init` have read them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import click
from rich.console import Console
from rich.table import Table
from rich.text import Text

from tillwise.cli.errors import exit_on_interrupt
from tillwise.config.settings import Settings, load_settings
from tillwise.report.messages import dump_published_json, render_note
from tillwise.runtime.errors import TransientError, UserError
from tillwise.schemas.ledger_records import ExclusionKind, LedgerSummary
from tillwise.services.ingest.inspect_ledger import Inspection, inspect_project
from tillwise.services.ingest.study_support import DEFAULT_TOP_PERCENT

EXCLUSION_LABELS: dict[str, str] = {ExclusionKind.CONSENT: "no consent", ExclusionKind.SUSPECT_CARDS: "suspect cards"}
REDIRECTED_WIDTH = 160  # characters, when the output is not a terminal
SUPPORTED = "yes"


def check_sales(settings_file: Path, output_directory: Path | None, as_json: bool) -> None:
    """Print the sales as a run would read them, then raise the error that would stop that run, if any."""
    settings = load_settings(settings_file, for_campaign=False)
    with show_reading_status():
        inspection, saved_paths = inspect_project(settings, output_directory or settings.out, by_period=not as_json)
    if as_json:
        click.echo(dump_published_json(inspection.summary))
    else:
        print_ledger_summary(inspection.summary)
        _print_periods(inspection)
        _print_health(inspection)
        print_text_table(("Step", "Can it run?"), _describe_supported_steps(inspection, settings))
        for path in saved_paths:
            click.echo(f"See {path}")
    if inspection.error:
        raise inspection.error


@contextmanager
def show_reading_status() -> Iterator[None]:
    """Show a spinner while the sales are read. A `TransientError` is not retried, and becomes a `UserError`."""
    try:
        with exit_on_interrupt(), Console(stderr=True).status("Reading the sales"):
            yield
    except TransientError as error:
        raise UserError(str(error)) from None


def print_ledger_summary(summary: LedgerSummary) -> None:
    """Print the reconciliation of lines and money, the counts, and the notes."""
    money = summary.money
    totals = [("Read", summary.rows.read, money.read if money else None)]
    for reason, line_count in summary.rows.set_aside.items():
        totals.append((f"Set aside: {reason}", line_count, money.set_aside.get(reason) if money else None))
    totals.append(("Kept", summary.rows.kept, money.kept if money else None))
    if summary.anonymous_lines:
        totals.append(("  anonymous", summary.anonymous_lines, None))
    for kind, exclusion in summary.excluded.items():
        label = EXCLUSION_LABELS.get(kind, f"exclude.{kind}")
        totals.append(
            (f"  {label}: {exclusion.matched:,} matched", exclusion.lines, exclusion.money if money else None)
        )
    rows = [(label, f"{count:,}", "" if amount is None else f"{amount:,.2f}") for label, count, amount in totals]
    print_text_table(("", "Lines", "Money" if money else ""), rows, align_right=True)

    counts = [f"{summary.customers:,} customers"]
    if summary.products:
        counts.append(f"{summary.products:,} products")
    if summary.categories:
        counts.append(f"{summary.categories:,} categories")
    date_range = f", from {summary.first_day} to {summary.last_day}" if summary.first_day else ""
    click.echo("\n".join([f"{', '.join(counts)}{date_range}.", *map(render_note, summary.notes), ""]))


def print_text_table(headers: Sequence[str], rows: Iterable[Sequence[str]], *, align_right: bool = False) -> None:
    """Print a table, with cells as literal text: no markup or control codes. `align_right` skips the first column."""
    table = Table(box=None, pad_edge=False)
    for index, header in enumerate(headers):
        table.add_column(Text(header), justify="right" if align_right and index else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text("".join(filter(str.isprintable, cell))) for cell in row))
    if table.row_count:
        console = Console()
        Console(width=console.width if console.is_terminal else REDIRECTED_WIDTH).print(table, "")


def _print_periods(inspection: Inspection) -> None:
    rows = [
        (str(sales.period), f"{sales.line_count:,}", f"{sales.amount:,.2f}", f"{sales.buyer_count:,}")
        for sales in inspection.periods
    ]
    print_text_table(("", "Lines", "Sales", "Customers"), rows, align_right=True)


def _print_health(inspection: Inspection) -> None:
    if inspection.health_notes:
        click.echo("\n".join(["Health: these days are odd.", *map(render_note, inspection.health_notes), ""]))
    elif inspection.summary.has_visits and not inspection.error:
        click.echo("Health: no odd days.\n")


def _describe_supported_steps(inspection: Inspection, settings: Settings) -> Iterator[tuple[str, str]]:
    """Yield each step of a run, and whether the sales and the settings support it."""
    summary = inspection.summary

    def describe_support(*required_fields: str, blocker: str | None = None, otherwise: str = SUPPORTED) -> str:
        missing_fields = [field for field in required_fields if field not in summary.fields]
        if missing_fields:
            return f"no: it needs a column for {' and '.join(missing_fields)}"
        return f"no: {blocker}" if blocker else otherwise

    customer_blocker = None if summary.customers else "no line has a customer"
    targeting_blocker = customer_blocker or ("see the message below" if inspection.error else None)
    unset_tables = [f"[{table}]" for table in ("periods", "campaign") if getattr(settings, table) is None]
    condition = f"yes, once {' and '.join(unset_tables)} is filled in" if unset_tables else SUPPORTED
    if settings.campaign is None and inspection.top_percent not in (None, DEFAULT_TOP_PERCENT):
        condition += f", with top_percent = {inspection.top_percent:g}"
    yield "Targeting", describe_support("customer", "date", "amount", blocker=targeting_blocker, otherwise=condition)
    yield "  components on categories", describe_support("category")
    yield "  components on items", describe_support("quantity")
    if settings.choice.buyer == "basket" or "customer" not in summary.fields:
        yield "Choice space", describe_support("product", "basket")
    else:
        yield "Choice space", describe_support("product", blocker=customer_blocker)
    yield "  recommendations", describe_support("product", "customer", blocker=customer_blocker)
