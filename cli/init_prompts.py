"""Prints what `tillwise init` inferred, and asks the user its questions."""

import sys
from collections.abc import Sequence

import click

from tillwise.analysis.ledger.exclusions import validate_excluded_categories
from tillwise.cli.check_output import print_text_table
from tillwise.config.locations import Location, parse_location
from tillwise.config.template import DEFAULT_COMMENTS
from tillwise.runtime.errors import UserError
from tillwise.runtime.errors.ledger_errors import UnmatchedCategoryError
from tillwise.sources.formats.input_files import find_inputs
from tillwise.sources.inference.draft_settings import DraftTable
from tillwise.sources.sales.exports import CustomerTable

MAX_LISTED_CATEGORIES = 100
MAX_LISTED_UNUSED_COLUMNS = 12
ALTERNATIVE_ROLE_HINTS = {
    "amount": "; unit_price=HEADER for one item's price",
    "unit_price": "; amount=HEADER for the line's",
}


def is_interactive() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def print_inferred_columns(table_name: str, table: DraftTable) -> None:
    """Print each role with its column and example cells, then the unused columns and the remarks."""
    sample = table.sample
    location = str(sample.paths[0])
    if len(sample.paths) > 1:
        location += f" and {len(sample.paths) - 1} more"
    details = [table_name]
    if sample.sheets:
        details.append(f"sheet {', '.join(sample.sheets)}")
    if sample.encoding:
        details.append(f"encoding {sample.encoding}: do the examples look right?")
    click.echo(f"{location}: {'; '.join(details)}")

    rows = []
    for role, guess in table.proposal.guesses.items():
        doubt = f"unsure: {guess.doubt}" if guess.doubt else ""
        if guess.column is None:
            rows.append((role, "", "", doubt))
        else:
            rows.append((role, str(guess.column.header), guess.column.examples, doubt))
    for column in table.proposal.filter_unused(sample.columns)[:MAX_LISTED_UNUSED_COLUMNS]:
        rows.append(("(not used)", str(column.header), column.examples, ""))
    print_text_table(("Our name", "Their column", "For example", ""), rows)
    if table.proposal.remarks:
        click.echo("\n".join([*table.proposal.remarks, ""]))


def prompt_for_column(sales: DraftTable, role: str, default_header: str | None) -> None:
    """Ask which column has `role`, and assign it. The answer is HEADER, OTHER_ROLE=HEADER, or "-" for none."""

    def apply_answer(answer: str) -> str:
        answered_role, _, header = answer.rpartition("=")
        answered_role = answered_role.strip() or role
        try:
            sales.assign_column(answered_role, "" if header == "-" else header.strip())
        except UserError as error:
            raise click.BadParameter(" ".join([str(error), *error.examples])) from None
        if answered_role != role:
            sales.assign_column(role, "")
        return answer

    question = f"Which column is the {role} (- for none{ALTERNATIVE_ROLE_HINTS.get(role, '')})?"
    click.prompt(question, default_header, value_proc=apply_answer)


def prompt_for_customer_table(table: CustomerTable) -> Location | None:
    """Ask for the file of a shop system's export of customers. None if skipped."""

    def parse_answer(answer: str) -> Location | None:
        try:
            location = parse_location(answer.strip().strip("'\"")) if answer.strip() else None
            if location is not None:
                find_inputs(location)
        except (UserError, ValueError) as error:
            raise click.BadParameter(str(error)) from None
        return location

    click.echo(table.reason)
    return click.prompt(
        f"The file of {table.name} (Enter to do without)", "", show_default=False, value_proc=parse_answer
    )


def prompt_for_campaign_number(name: str) -> float | None:
    """Ask for the `[campaign]` setting `name`, within the range of `init`'s option of that name. None if skipped."""
    option_types = {option.name: option.type for option in click.get_current_context().command.params}

    def parse_number(text: str) -> float | None:
        if not text:
            return None
        try:
            float(text)
        except ValueError:
            raise click.BadParameter("write a plain number with a decimal point, such as 0.3 or 1200") from None
        return option_types[name](text)

    click.echo(DEFAULT_COMMENTS[f"campaign.{name}"])
    value = click.prompt(f"{name} (Enter to leave it for later)", "", show_default=False, value_proc=parse_number)
    click.echo()
    return value


def prompt_for_excluded_categories(sold_categories: Sequence[str]) -> list[str]:
    """Ask for sensitive categories, one at a time, until the answer is empty."""
    click.echo(DEFAULT_COMMENTS["exclude.categories"])
    listing = ", ".join(sold_categories[:MAX_LISTED_CATEGORIES])
    if len(sold_categories) > MAX_LISTED_CATEGORIES:
        listing += ", ..."
    print_text_table(["The sales have"], [[listing]])
    excluded_categories: list[str] = []
    while True:
        name = click.prompt("A category to exclude (Enter for no more)", "", show_default=False).strip()
        if not name:
            return excluded_categories
        try:
            validate_excluded_categories([name], sold_categories)
        except UnmatchedCategoryError as error:
            click.echo(" ".join([error.description, *error.examples]))
        else:
            excluded_categories.append(name)
