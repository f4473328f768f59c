"""Runs `tillwise init`: infers the settings, asks about what is uncertain, and writes the settings file."""

import re
import shlex
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import pyarrow as pa

from tillwise.analysis.ledger.exclusions import validate_excluded_categories
from tillwise.analysis.periods import find_fitting_length
from tillwise.cli import init_prompts
from tillwise.cli.check_output import print_ledger_summary, print_text_table, show_reading_status
from tillwise.config.locations import Location
from tillwise.config.settings import UNANSWERED, Settings, validate_settings
from tillwise.config.sources import Words
from tillwise.config.template import DEFAULT_COMMENTS, render_settings
from tillwise.runtime.errors import UserError
from tillwise.services.ingest.inspect_ledger import inspect_sales
from tillwise.services.ingest.outline_sales import SalesOutline, is_too_large_to_inspect, outline_sales
from tillwise.services.ingest.study_support import DEFAULT_TOP_PERCENT
from tillwise.sources.cells.line_amounts import normalize_currency
from tillwise.sources.cells.numbers import find_currencies
from tillwise.sources.cells.statuses import Status, parse_status
from tillwise.sources.formats.input_files import find_inputs
from tillwise.sources.inference.draft_settings import DraftTable
from tillwise.sources.inference.file_classification import SEVERAL_OPT_OUT_SOURCES, draft_tables
from tillwise.sources.inference.proposal import MONEY_ROLES, Guess, strip_role_suffix
from tillwise.sources.sales.format_detection import detect_file_format
from tillwise.sources.sales.joins import find_sales_source
from tillwise.sources.unknown_values import MAX_LISTED_VALUES
from tillwise.sources.vocabulary import load_vocabulary

ECONOMICS_SETTINGS = ("cost_per_contact", "discount_per_contact", "margin", "uplift_good", "uplift_bad")
FORMAT_SETTINGS = ("date_format", "decimal")
REQUIRED_ROLES = ("customer", "date", "amount", "unit_price")
STATUS_MEANINGS = ("sale", "cancelled", "refund")


class InitWizard:
    """The state of one `init` command."""

    def __init__(self, files: Sequence[Location], config: Path, **options: Any) -> None:
        self.files = files
        self.settings_path = config
        self.options = options
        self.is_interactive = init_prompts.is_interactive()
        self.settings: dict[str, Any] = {}
        self.open_questions: dict[str, str] = {}  # a comment for each setting left to the user, by dotted name

    def run(self) -> None:
        may_overwrite = self._confirm_overwrite()
        tables = self._draft_tables()
        sales = tables["transactions"]
        for assignment in self.options["columns"]:
            role, _, header = _decode_argument(assignment).partition("=")
            sales.assign_column(role.strip(), header.strip())
        for table_name, table in tables.items():
            init_prompts.print_inferred_columns(table_name, table)
        self._resolve_columns(sales)
        self._add_table_settings(tables)
        self._resolve_status_words(sales)
        self._resolve_currency(sales)

        outline = None
        if sales.proposal.get_column("customer") or sales.proposal.get_column("basket"):
            is_parseable = self._resolve_parse_format()
            if is_parseable:
                outline = self._inspect_sales()
        if sales.proposal.get_column("date"):
            self._resolve_periods(outline)
            self._resolve_economics()
            self._resolve_top_percent(outline)
        self._add_customer_table_settings(tables)
        self._resolve_excluded_categories(outline)
        self._write_settings(may_overwrite)

    def _confirm_overwrite(self) -> bool:
        path = self.settings_path
        if path.resolve() in (file.resolve() for file in self.files if isinstance(file, Path)):
            raise UserError(f"{path} is one of the files to read. Name another with --config.")
        if self.options["force"]:
            return True
        if not path.exists():
            return False
        if self.is_interactive and click.confirm(f"{path} exists. Replace it?"):
            return True
        raise UserError(f"{path} exists, and is left as it is. Name another with --config, or add --force.")

    def _draft_tables(self) -> dict[str, DraftTable]:
        """Draft the tables, and ask for a shop system's export of customers if its sales need one."""
        files = list(self.files)
        while True:
            with show_reading_status():
                tables = draft_tables(files, self.options["encoding"], self.options["sheet"])
            proposal = tables["transactions"].proposal
            table = proposal.export.customer_table if proposal.export else None
            if table is None or "customers" in tables:
                return tables
            if not self.is_interactive:
                proposal.remarks.append(f"{table.reason} Run init again with {table.name} as a further file.")
                return tables
            location = init_prompts.prompt_for_customer_table(table)
            if location is None:
                return tables
            files = [*self.files, location]

    def _add_customer_table_settings(self, tables: dict[str, DraftTable]) -> None:
        """Set the channel and the required addresses that a shop system's export of customers implies."""
        export = tables["transactions"].proposal.export
        if export is None or export.customer_table is None or "customers" not in tables:
            return
        customers = tables["customers"]
        channel = export.customer_table.channel
        if f"consent.{channel}" in customers.proposal.guesses and "campaign" in self.settings:
            self.settings["campaign"]["channel"] = channel
        headers = {column.header for column in customers.sample.columns}
        addresses = {name: [header] for name, header in export.customer_table.address.items() if header in headers}
        if addresses:
            self.settings["mailing"] = {"address": addresses}

    def _resolve_columns(self, sales: DraftTable) -> None:
        for role, guess in list(sales.proposal.guesses.items()):
            was_reassigned = role not in sales.proposal.guesses  # by an earlier answer
            is_accepted = self.options["accept_guesses"] and guess.column is not None and not guess.needs_answer
            if guess.doubt is None or was_reassigned or is_accepted:
                continue
            if self.is_interactive:
                init_prompts.prompt_for_column(sales, role, str(guess.column.header) if guess.column else None)
            else:
                self.open_questions[f"transactions.columns.{role}"] = _describe_doubt(role, guess)

    def _add_table_settings(self, tables: dict[str, DraftTable]) -> None:
        settings_directory = self.settings_path.resolve().parent
        for table_name in ("transactions", "products", "customers"):
            if table_name in tables:
                self.settings[table_name] = tables[table_name].build_settings(settings_directory)
        exclude: dict[str, Any] = {}
        placeholder_ids = tables["transactions"].proposal.placeholder_ids
        if placeholder_ids:
            exclude["cards"] = placeholder_ids
        if "do_not_contact" in tables:
            opt_out_settings = tables["do_not_contact"].build_settings(settings_directory)
            if isinstance(opt_out_settings["path"], list):
                raise UserError(SEVERAL_OPT_OUT_SOURCES)
            exclude["do_not_contact"] = opt_out_settings["path"]
            if "encoding" in opt_out_settings:
                exclude["encoding"] = opt_out_settings["encoding"]
        self.settings["exclude"] = exclude

    def _resolve_status_words(self, sales: DraftTable) -> None:
        """Ask what each unknown status means. Without a terminal, the inspection of the sales reports them."""
        transactions = self.settings["transactions"]
        for name, guess in sales.proposal.guesses.items():
            column = guess.column
            if strip_role_suffix(name) != "status" or column is None or not column.header:
                continue
            words = {meaning: list(values) for meaning, values in transactions.get("words", {}).items() if values}
            values = sales.sample.read_columns(column)[0].unique() if self.is_interactive else column.values
            values = transactions.get("keep", {}).get(column.header, values)
            unknown_values = [
                value.strip() for value in values if parse_status(value, Words(**words)) == Status.UNKNOWN
            ]
            if self.is_interactive and len(unknown_values) <= MAX_LISTED_VALUES:
                for value in unknown_values:
                    question = f'A line whose "{column.header}" is {value!r} is'
                    meaning = click.prompt(question, type=click.Choice(STATUS_MEANINGS))
                    words.setdefault(meaning, []).append(value)
            if unknown_values:
                transactions["words"] = dict.fromkeys(STATUS_MEANINGS) | words

    def _resolve_currency(self, sales: DraftTable) -> None:
        """Set the currency that labels all money. If the sales have several, the user may keep one."""
        currency_column = sales.proposal.get_column("currency")
        money_column = next(filter(None, map(sales.proposal.get_column, MONEY_ROLES)), None)
        currencies = set(map(normalize_currency, currency_column.values)) if currency_column else set()
        if money_column and not currencies:
            codes_by_sign = load_vocabulary()["currency_signs"]
            currencies = {codes_by_sign.get(sign, sign) for sign in find_currencies(pa.array(money_column.values))}

        currency = normalize_currency(self.options["currency"]) if self.options["currency"] else None
        if currency_column and len(currencies) > 1 and self.is_interactive:
            question = "The sales are in several currencies. Which is to be kept (or all, to give rates later)?"
            answer = click.prompt(question, type=click.Choice([*sorted(currencies), "all"], case_sensitive=False))
            if answer != "all":
                currency = answer
                self.settings["transactions"].setdefault("keep", {})[str(currency_column.header)] = currency
        if not currency and len(currencies) == 1 and re.fullmatch("[A-Z]{3}", min(currencies)):
            currency = min(currencies)
        if not currency and money_column and self.is_interactive:
            question = "The currency of the sales, such as EUR (Enter to leave it for later)"
            currency = normalize_currency(click.prompt(question, "", show_default=False))
        if money_column or currency:
            self.settings["currency"] = currency or None

    def _validate_draft(self) -> Settings:
        """Validate the current settings, without the empty word lists that are only written as comments."""
        transactions = self.settings["transactions"]
        words = {meaning: values for meaning, values in transactions.get("words", {}).items() if values}
        return validate_settings(self.settings | {"transactions": transactions | {"words": words}}, self.settings_path)

    def _resolve_parse_format(self) -> bool:
        """Detect the date format and the decimal mark, and return whether both are known."""
        transactions = self.settings["transactions"]
        transactions |= {name: self.options[name] for name in FORMAT_SETTINGS if self.options[name]}
        source = self._validate_draft().transactions
        with show_reading_status():
            detection = detect_file_format(find_inputs(source.path or (), source.sheet), find_sales_source(source))
        transactions |= detection.parse_format.model_dump(exclude_none=True)
        for name, ambiguity in detection.ambiguities.items():
            if self.is_interactive:
                click.echo(" ".join([ambiguity.description, *ambiguity.examples]))
                transactions[name] = click.prompt(name, type=click.Choice(ambiguity.choices))
            else:
                self.open_questions[f"transactions.{name}"] = " ".join([str(ambiguity), *ambiguity.examples])
        resolved_settings = [
            f'{name} = "{transactions[name]}"'
            for name in FORMAT_SETTINGS
            if name in transactions and f"transactions.{name}" not in self.open_questions
        ]
        if resolved_settings:
            click.echo(f"The sales are read with {' and '.join(resolved_settings)}.\n")
        return self.is_interactive or not detection.ambiguities

    def _inspect_sales(self) -> SalesOutline | None:
        """Read all the sales. An error is printed and not raised, because the fix is often an edit of the settings."""
        try:
            settings = self._validate_draft()
            source = settings.transactions
            files = find_inputs(source.path or (), source.sheet)
            if is_too_large_to_inspect(files):
                click.echo("The sales are large, so only their days are read now. `tillwise check` reconciles them.\n")
                with show_reading_status():
                    return outline_sales(settings, files)
            with show_reading_status(), tempfile.TemporaryDirectory(prefix="tillwise-") as cache_directory:
                inspection = inspect_sales(settings, Path(cache_directory))
        except UserError as error:
            click.echo("\n  ".join([f"As they stand, the sales cannot be read. {error}", *error.examples]) + "\n")
            return None
        summary = inspection.summary
        print_ledger_summary(summary)
        if inspection.error:
            click.echo(f"{inspection.error}\n")
        return SalesOutline(summary.first_day, summary.last_day, inspection.categories, inspection.top_percent)

    def _resolve_periods(self, outline: SalesOutline | None) -> None:
        first_day = outline.first_day if outline else None
        last_day = outline.last_day if outline else None
        if first_day is None or last_day is None:
            self.open_questions["periods.length"] = (
                f'Such as "3 months" or "10 weeks". {DEFAULT_COMMENTS["periods.length"]}'
            )
            return
        length = find_fitting_length(first_day, last_day)
        self.settings["periods"] = {"length": length or "7 days"}
        if length:
            click.echo(f"Four periods of {length} fit these sales.\n")
        else:
            day_count = (last_day - first_day).days + 1
            advice = "export at least four weeks for a list"
            click.echo(f"{day_count} days of sales are too short for four periods: {advice}.\n")

    def _resolve_economics(self) -> None:
        """No file holds these values, and an invented default would give a plausible but wrong list."""
        campaign = {}
        for name in ECONOMICS_SETTINGS:
            value = self.options[name]
            if value is None and self.is_interactive:
                value = init_prompts.prompt_for_campaign_number(name)
            if value is None and name != "discount_per_contact":
                self.open_questions[f"campaign.{name}"] = DEFAULT_COMMENTS[f"campaign.{name}"]
            number = float(value or 0)
            campaign[name] = int(number) if number.is_integer() else number
        self.settings["campaign"] = campaign

    def _resolve_top_percent(self, outline: SalesOutline | None) -> None:
        top_percent = outline.top_percent if outline else None
        if top_percent not in (None, DEFAULT_TOP_PERCENT):
            self.settings["campaign"]["top_percent"] = top_percent
            click.echo(
                f"Too few of the top {DEFAULT_TOP_PERCENT:g}% of customers had bought in the period before, so the "
                f"top {top_percent:g}% count as good customers.\n"
            )

    def _resolve_excluded_categories(self, outline: SalesOutline | None) -> None:
        categories = None
        if self.options["categories"]:
            categories = [_decode_argument(name) for name in self.options["categories"] if name]
            if categories and outline is not None:
                validate_excluded_categories(categories, outline.categories)
        elif self.is_interactive and outline is not None and outline.categories:
            categories = init_prompts.prompt_for_excluded_categories(outline.categories)
        # Popping the table moves it to the end of the file.
        self.settings["exclude"] = self.settings.pop("exclude") | {"categories": categories}

    def _write_settings(self, may_overwrite: bool) -> None:
        for dotted_name in self.open_questions:
            *table_names, key = dotted_name.split(".")
            table = self.settings
            for table_name in table_names:
                table = table.setdefault(table_name, {})
            table[key] = UNANSWERED
        path = self.settings_path
        try:
            with path.open("w" if may_overwrite else "x", encoding="utf-8", errors="surrogateescape") as file:
                file.write(render_settings(self.settings, self.open_questions))
        except OSError as error:
            raise UserError(f"{path}: it cannot be written ({error.strerror}).") from None
        click.echo(f"Wrote {path}.")
        if self.open_questions:
            click.echo(f'These are marked "{UNANSWERED}" in it, for you to fill in:')
            print_text_table(("Setting", ""), self.open_questions.items())
        click.echo(f"{'Then' if self.open_questions else 'Next'}: tillwise run {shlex.quote(str(path))}")


def _describe_doubt(role: str, guess: Guess) -> str:
    """Return the settings file's comment for a column that the user must confirm."""
    if guess.column is None:
        return f"The {role} is missing: {guess.doubt}. Export it, or delete the line to do without a list."
    header = guess.column.header
    comment = f'Probably "{header}"' if isinstance(header, str) else f"Probably {header}"
    comment += f", but {guess.doubt}."
    if role not in REQUIRED_ROLES:
        comment += " Delete the line to do without."
    return comment


def _decode_argument(argument: str) -> str:
    """Under an ASCII locale, Python leaves an argument's non-ASCII bytes undecoded."""
    return argument.encode(errors="surrogateescape").decode(errors="replace")
