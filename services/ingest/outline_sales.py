"""Finds the days and categories of sales that are too large for `init` to build a ledger from."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np

from tillwise.analysis.ledger.outlier_dates import find_outlier_days
from tillwise.analysis.ledger.text import factorize_column
from tillwise.config.settings import Settings
from tillwise.schemas.parsing import InputFile
from tillwise.schemas.periods import to_date, to_day
from tillwise.sources.cells.dates import DAY_FIRST, read_days
from tillwise.sources.cells.ids import clean_labels
from tillwise.sources.formats.input_files import find_inputs
from tillwise.sources.lookup_tables import read_lookup_table
from tillwise.sources.sales.joins import find_sales_source, read_joined_batches
from tillwise.sources.sales.parser import FIRST_PLAUSIBLE_DAY

MAX_INSPECTED_BYTES = 150 * 10**6  # of CSV, which is about three million lines
COMPRESSION_RATIO = 5  # assumed for every other kind of file
OUTLINE_ROLES = ("customer", "date", "category")


@dataclass(frozen=True)
class SalesOutline:
    """What `init` needs to know of all the sales. `top_percent` is None unless their ledger was built."""

    first_day: date | None
    last_day: date | None
    categories: list[str]
    top_percent: float | None = None


def is_too_large_to_inspect(files: Sequence[InputFile]) -> bool:
    """Return whether building the ledger of `files` would keep the user of `init` waiting."""
    return sum(file.size * (1 if file.kind == "text" else COMPRESSION_RATIO) for file in files) > MAX_INSPECTED_BYTES


def outline_sales(settings: Settings, files: Sequence[InputFile]) -> SalesOutline:
    """Scan the date and category columns of `files`, one batch at a time."""
    transactions = settings.transactions
    unread_roles = {role: None for role, _ in transactions.columns if role not in OUTLINE_ROLES}
    if transactions.columns.date and transactions.columns.category:  # two headers suffice to find the header row
        unread_roles["customer"] = None
    columns = transactions.columns.model_copy(update=unread_roles)
    source = find_sales_source(transactions.model_copy(update={"columns": columns, "keep": {}}))
    line_counts = Counter[int]()
    categories = set[str]()
    for file in files:
        for batch in read_joined_batches(source, file):
            if "date" in batch.columns:
                # Without a setting, no sampled date depended on the order of day and month.
                days = read_days(batch.columns["date"], transactions.date_format or DAY_FIRST, transactions.timezone)
                counts = np.bincount(days[days >= FIRST_PLAUSIBLE_DAY])
                line_counts.update({day: int(counts[day]) for day in np.flatnonzero(counts).tolist()})
            if "category" in batch.columns:
                values, _ = factorize_column(batch.columns["category"])
                categories.update(clean_labels(values).to_pylist())
    products = settings.products
    if products and products.columns.category:
        categories.update(read_lookup_table(find_inputs(products.path, products.sheet), products).category)
    plausible_days = line_counts.keys() - find_outlier_days(line_counts, to_day(date.today()))
    return SalesOutline(
        first_day=to_date(min(plausible_days)) if plausible_days else None,
        last_day=to_date(max(plausible_days)) if plausible_days else None,
        categories=sorted(categories - {""}),
    )
