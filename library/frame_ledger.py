"""Builds the ledger from data frames, as a run does from files."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import pandas as pd
import pyarrow as pa
from pydantic import ValidationError

from tillwise.config.sources import CustomerColumns, Exclude, ProductColumns, SalesColumns, Transactions
from tillwise.report.messages import render_note
from tillwise.runtime.errors import UserError
from tillwise.schemas.ledger_records import LedgerSummary
from tillwise.schemas.parsing import DecimalMark
from tillwise.services.ingest.check_health import SalesHealth, assess_sales
from tillwise.services.ingest.in_memory_ledger import build_in_memory_ledger
from tillwise.services.ingest.ledger_customers import LookupFrames, build_exclusion_rules
from tillwise.sources.cells.ids import clean_ids
from tillwise.sources.sales.frames import get_role_columns, read_lookup_frame


@dataclass(frozen=True)
class LedgerFrames:
    """The tables of `tillwise.schemas.ledger_records`. One that the sales cannot supply is None.

    Customers, products, categories and stores are row indices into their tables, with −1 for none. Days count from
    1970-01-01, and money is in ten-thousandths of the currency unit.

    Attributes:
        lines: One row per kept line.
        visits: One row per customer and day.
        days: The totals of each day.
        category_days: The customers' spend by day and category.
        set_aside: The lines that do not count, with the reason. `line` counts the frame's rows from 1.
        suspect_cards: The cards that seem to be shared, with `spend` in currency units.
        suspect_lines: The lines with an implausible amount, in dates and currency units.
        store_days: The `StoreDay` table of `tillwise.schemas.health_records`.
        card_days: Its `CardDay` table.
        summary: The totals, and the notes as sentences.
    """

    lines: pd.DataFrame
    visits: pd.DataFrame | None
    customers: pd.DataFrame
    products: pd.DataFrame | None
    categories: pd.DataFrame | None
    stores: pd.DataFrame | None
    days: pd.DataFrame | None
    category_days: pd.DataFrame | None
    set_aside: pd.DataFrame | None
    suspect_cards: pd.DataFrame
    suspect_lines: pd.DataFrame | None
    store_days: pd.DataFrame | None
    card_days: pd.DataFrame | None
    summary: LedgerSummary

    def assess_health(
        self, accepted_days: Sequence[str] = (), closed_days: Sequence[date] = (), country: str | None = None
    ) -> SalesHealth:
        """Check the sales' health as a run does.

        Args:
            accepted_days: Days or ranges whose anomalies are accepted, as in `accepted_days` under [health].
            closed_days: Days on which the shop was closed.
            country: The code of the country whose public holidays apply.

        Returns:
            The assessment, whose `anomalies` are the unusual days.

        Raises:
            UserError: The sales lack a customer, a date or an amount.
        """
        if self.store_days is None or self.card_days is None:
            raise UserError("The health check needs the columns customer, date and amount.")
        return assess_sales(
            self.store_days,
            self.card_days,
            self.stores,
            lambda: [self.lines],
            accepted_days=accepted_days,
            closed_days=closed_days,
            country=country,
        )


def ledger_from_frame(
    sales: pd.DataFrame,
    *,
    products: pd.DataFrame | None = None,
    customers: pd.DataFrame | None = None,
    exclude_cards: Sequence[str] = (),
    exclude_categories: Sequence[str] = (),
    do_not_contact: Iterable[str | int] | None = None,
    real_customers: Sequence[str] = (),
    date_format: str | None = None,
    decimal: DecimalMark | None = None,
    timezone: str | None = None,
) -> LedgerFrames:
    """Parse, reconcile and aggregate sales, as a run does.

    Args:
        sales: One row per line sold. Columns are named as the keys of [transactions.columns]: customer, date, amount,
            basket, product, category and so on. Others are ignored. Cells may be typed, or text as in a file.
        products: The product table, with columns named as the keys of [products.columns].
        customers: The customer table, with columns named as the keys of [customers.columns].
        exclude_cards: Exact ids whose lines count as anonymous.
        exclude_categories: Categories whose lines count only in the daily totals.
        do_not_contact: Ids of customers who have opted out. Leading zeros and letter case are ignored.
        real_customers: Ids that are never treated as shared cards, and whose lines are never outliers.
        date_format: strftime codes for dates that are text. By default it is detected.
        decimal: The decimal mark of numbers that are text. By default it is detected.
        timezone: The shop's IANA time zone, for timestamps with an offset.

    Raises:
        UserError: The arguments or the data are invalid.
    """
    try:
        source = Transactions(
            path=Path(),
            columns=get_role_columns(sales, SalesColumns),
            date_format=date_format,
            decimal=decimal,
            timezone=timezone,
        )
        exclude = Exclude(cards=exclude_cards, categories=exclude_categories)
        product_table = read_lookup_frame(products, ProductColumns, "products")
        customer_table = read_lookup_frame(customers, CustomerColumns, "customers")
    except ValidationError as error:
        raise UserError("; ".join(f"{detail['loc'][-1]}: {detail['msg']}" for detail in error.errors())) from None
    opt_outs = None
    if do_not_contact is not None:
        opt_outs = clean_ids(pa.array(map(str, do_not_contact), pa.string())).to_pandas()
    roles = list(source.columns.headers_by_role)
    if customers is not None:
        roles += get_role_columns(customers, CustomerColumns)

    lookups = LookupFrames(products=product_table, customers=customer_table, opt_outs=opt_outs, refusals=None)
    ledger = build_in_memory_ledger(sales, source, lookups, build_exclusion_rules(exclude, real_customers, roles))
    tables = ledger.tables
    return LedgerFrames(
        lines=ledger.lines,
        visits=ledger.visits,
        customers=tables.customers,
        products=tables.catalogue.products,
        categories=tables.catalogue.categories,
        stores=tables.catalogue.stores,
        days=tables.trading_days,
        category_days=ledger.category_days,
        set_aside=ledger.set_aside,
        suspect_cards=tables.suspect_cards,
        suspect_lines=tables.suspect_lines,
        store_days=tables.store_days,
        card_days=tables.card_days,
        summary=tables.summary.model_copy(update={"notes": tuple(map(render_note, tables.summary.notes))}),
    )
