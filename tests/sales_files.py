"""Writes small sales files, builds their ledger, and decodes it into plain values."""

import io
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from tillwise.config.settings import Settings, validate_settings
from tillwise.report.messages import render_note
from tillwise.schemas.ledger_records import MONEY_UNIT, LedgerSummary
from tillwise.schemas.periods import to_date
from tillwise.schemas.stored_ledger import Ledger
from tillwise.services.ingest.build_ledger import update_ledger
from tillwise.storage import store
from tillwise.storage.ledger.buckets import read_lines, read_visits

COLUMNS = {"customer": "card", "date": "date", "amount": "net"}
HEADER = "card,date,net\n"
ID_TABLES = {"customer": "customers", "product": "products", "category": "categories", "store": "stores"}


@dataclass
class DecodedLedger:
    lines: list[tuple]  # sorted, with ids as text, days as ISO dates and money in currency units
    summary: LedgerSummary  # with the notes as sentences
    tables: dict[str, pd.DataFrame]


def make_valid_lines(count=200, suffix=""):
    """Return `count` valid lines of customers c0 to c6, to keep a few invalid lines under 1%."""
    return "".join(f"c{line % 7},2018-03-{1 + line % 28:02},10{suffix}\n" for line in range(count))


def write_files(directory, files):
    """Write text or bytes, by relative path."""
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content.encode() if isinstance(content, str) else content)


def make_workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    buffer = io.BytesIO()
    book.save(buffer)
    return buffer.getvalue()


def make_parquet(**columns):
    buffer = io.BytesIO()
    pq.write_table(pa.table(columns), buffer)
    return buffer.getvalue()


def make_settings(directory, columns=COLUMNS, other_settings=None, **transactions) -> Settings:
    source = {"path": "sales", "columns": columns} | transactions
    return validate_settings({"transactions": source, **(other_settings or {})}, directory / "tillwise.toml")


def ingest_sales(sales, columns=COLUMNS, other_settings=None, other_files=None, **transactions) -> DecodedLedger:
    """Build a ledger in a temporary directory.

    Args:
        sales: One file's content, or several by name.
        columns: The [transactions.columns] table.
        other_settings: Further top-level tables of the settings.
        other_files: Further files, by name.
        transactions: Further settings of [transactions].
    """
    with TemporaryDirectory() as name, store.open_store(Path(name) / "cache"):
        directory = Path(name)
        write_files(directory / "sales", sales if isinstance(sales, dict) else {"sales.csv": sales})
        write_files(directory, other_files or {})
        return decode_ledger(update_ledger(make_settings(directory, columns, other_settings, **transactions)))


def decode_ledger(ledger: Ledger) -> DecodedLedger:
    refs = {name: getattr(ledger, name) for name in (*ID_TABLES.values(), "days")}
    tables = {name: store.read_frame(ref) for name, ref in refs.items() if ref}
    for name, ref in ledger.files.items():
        if name.endswith(".csv"):
            tables[name] = pd.read_csv(store.get_path(ref), dtype=str, keep_default_na=False)
        else:
            tables[name] = store.read_frame(ref)
    if ledger.summary.has_visits:
        visits = pd.concat(read_visits(bucket) for bucket in ledger.buckets)
        tables["visits"] = visits.sort_values(["customer", "day"], ignore_index=True)

    lines = pd.concat(read_lines(bucket) for bucket in ledger.buckets)
    for column, table_name in ID_TABLES.items():
        if column in lines:
            ids = [*tables[table_name][column], ""]  # code −1 selects ""
            lines[column] = [ids[code] for code in lines[column]]
    if "day" in lines:
        lines["day"] = [str(to_date(day)) for day in lines.day]
    if "amount" in lines:
        lines["amount"] /= MONEY_UNIT
    summary = ledger.summary.model_copy(update={"notes": tuple(map(render_note, ledger.summary.notes))})
    return DecodedLedger(sorted(lines.fillna("").itertuples(index=False, name=None)), summary, tables)
