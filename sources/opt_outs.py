"""Reads the do_not_contact files, and matches refusals with the customer ids of the sales."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tillwise.analysis.ledger.exclusions import SPREADSHEET_DIGITS, match_ids_approximately
from tillwise.analysis.ledger.text import is_blank, is_in, to_string_array
from tillwise.config.locations import Location
from tillwise.runtime.errors import UserError
from tillwise.schemas.ledger_notes import OptOutRowsWithoutIdNote
from tillwise.schemas.parsing import InputFile
from tillwise.sources.cells.ids import clean_ids, validate_ids_not_rounded
from tillwise.sources.formats import limits
from tillwise.sources.formats.header_row import Row
from tillwise.sources.formats.input_files import find_inputs, verify_unchanged
from tillwise.sources.formats.table_readers import read_rows
from tillwise.sources.vocabulary import get_header_keys, normalize_header

ID_SEPARATOR_PATTERN = r"[\s,;|()<>\[\]#:]+"
MIN_ID_LENGTH = 4  # a shorter number in a remark, or outside the id column, is a day, an age or a count
ID_LIKE_PATTERN = r"\s*(\d|\S*\d\d\S*|\S+@\S+)\s*"
MAX_EXAMPLE_COUNT = 5
MAX_LISTED_LINES = 10
ROW_KEYS = ["file", "sheet", "line"]
COLUMN_KEYS = ["file", "sheet", "position"]


@dataclass(frozen=True)
class OptOutMatch:
    """The result of matching the do_not_contact files with the sales."""

    is_opted_out: np.ndarray  # shape (customer_count,)
    row_count: int  # of the files
    notes: list[OptOutRowsWithoutIdNote]


def find_opt_out_files(path: Location | None) -> tuple[InputFile, ...]:
    """Find and hash the do_not_contact files."""
    try:
        return find_inputs(path) if path else ()
    except UserError as error:
        raise UserError(f"{error} Nobody is listed while the do_not_contact file cannot be read.") from None


def read_opt_outs(files: Iterable[InputFile], encoding: str | None) -> pd.DataFrame:
    """Read every sheet of the files into one `OptOut` table."""
    tables = [list_cells([], file_name="", sheet_suffix="")]
    for file in files:
        with verify_unchanged(file):
            sheets = {sheet: list(rows) for sheet, rows in read_rows(file, encoding).items()}
            if not any(cell.strip() for rows in sheets.values() for row in rows for cell in row):
                raise UserError(
                    f"{file.name}: the do_not_contact file is empty. If nobody has opted out, give it a header."
                )
        for sheet, rows in sheets.items():
            tables.append(list_cells(rows, file.name, f" ({sheet})" if len(sheets) > 1 else ""))
    return pd.concat(tables, ignore_index=True)


def match_opt_outs(customer_ids: pa.Array, opt_outs: pd.DataFrame) -> OptOutMatch:
    """Match an `OptOut` table with all ids of the sales.

    An id counts in any column. A short number is ignored only beside a matching column with a customer header.

    Raises:
        UserError: A file has rows and matches no id, or a spreadsheet has converted its ids to scientific notation.
    """
    header_cells = opt_outs.customer[opt_outs.in_header]
    cells = opt_outs[~opt_outs.in_header]
    tokens = _split_tokens(cells)
    tokens["is_match"] = match_ids_approximately(to_string_array(tokens.token), customer_ids) | _is_rounded_id(
        tokens.token, customer_ids
    )
    has_id_column = (tokens.is_match & tokens.headed).groupby([tokens.file, tokens.sheet]).transform("any")
    candidates = tokens[tokens.headed | ~has_id_column | (tokens.token.str.len() >= MIN_ID_LENGTH)]

    for (file_name, _, position), column in candidates.groupby(COLUMN_KEYS):
        if column.headed.any() or column.is_match.any() or not tokens.is_match.any():
            validate_ids_not_rounded(to_string_array(column.customer), column.line.to_numpy(), file_name, position)
    for file_name, file_cells in cells[~is_in(cells.file, tokens.file[tokens.is_match])].groupby("file"):
        if not _is_header_only(file_cells):
            raise UserError(
                f"{file_name}: no column of the do_not_contact file matches any card of the sales, so nobody would be "
                "left out. List the ids as the sales' customer column has them. If none of them has bought, leave only "
                "the header.",
                format_id_examples(file_cells.customer, customer_ids),
            )

    rows = cells[ROW_KEYS].drop_duplicates()
    is_opted_out = match_ids_approximately(customer_ids, to_string_array(pd.concat([candidates.token, header_cells])))
    return OptOutMatch(is_opted_out, len(rows), _find_rows_without_id(rows, candidates, customer_ids))


def match_refusals(customer_ids: pa.Array, refused_ids: pd.Series) -> np.ndarray:
    """Return whether each customer may be one of `refused_ids`, by the rules of the do_not_contact file.

    A refused id that is not exactly an id of the sales may contain one beside a remark, as in "2000123 (by phone)".
    """
    refused_ids = refused_ids.reset_index(drop=True)
    unknown_ids = refused_ids[~is_in(refused_ids, customer_ids)]
    tokens = _split_tokens(unknown_ids.to_frame("customer")).token
    return match_ids_approximately(customer_ids, to_string_array(pd.concat([refused_ids, tokens])))


def format_id_examples(table_ids: pd.Series, customer_ids: pa.Array) -> list[str]:
    """Show the first ids of a table and of the sales, for an error that says that they do not match."""
    return [
        f"It has: {', '.join(table_ids[:MAX_EXAMPLE_COUNT])}",
        f"The sales have: {', '.join(customer_ids[:MAX_EXAMPLE_COUNT].to_pylist())}",
    ]


def list_cells(rows: Sequence[Row], file_name: str, sheet_suffix: str) -> pd.DataFrame:
    """Return every non-blank cell, since an apparent title or header may be an id, as in "ALFKI,email"."""
    header_line, id_positions = _find_id_header(rows)
    columns = [pa.array(column, pa.string()) for column in zip_longest(*rows, fillvalue="")]
    ids = clean_ids(pa.concat_arrays([pa.array([], pa.string()), *columns]))
    positions = np.repeat(np.arange(1, len(columns) + 1), len(rows))
    lines = np.tile(np.arange(1, len(rows) + 1), len(columns))
    cells = pa.table(
        {
            "customer": ids,
            "line": lines,
            "position": positions,
            "in_header": lines <= header_line,
            "headed": np.isin(positions, id_positions),
        }
    )
    frame = cells.filter(~is_blank(ids)).to_pandas()
    return frame.assign(file=file_name, sheet=sheet_suffix).astype({"file": "str", "sheet": "str"})


def _find_id_header(rows: Sequence[Row]) -> tuple[int, list[int]]:
    """Return the header's line and the positions of its customer columns, both from 1. The line is 0 without one."""
    customer_headers = get_header_keys("customer")
    for line, row in enumerate(rows[: limits.MAX_TITLE_LINES + 1], start=1):
        if any(re.fullmatch(ID_LIKE_PATTERN, cell) for cell in row):
            break  # "C201,email" is an id and a channel, not a header
        positions = [
            position for position, cell in enumerate(row, start=1) if normalize_header(cell) in customer_headers
        ]
        if positions:
            return line, positions
    return 0, []


def _is_header_only(cells: pd.DataFrame) -> bool:
    may_be_id = cells.headed | cells.customer.str.contains(r"[\d@]")
    return cells.line.nunique() == 1 and not may_be_id.any()


def _split_tokens(cells: pd.DataFrame) -> pd.DataFrame:
    """Repeat each row with a `token` for the whole `customer` cell, and for each part of it that may be an id."""
    compound = cells[cells.customer.str.contains(ID_SEPARATOR_PATTERN)]
    parts = compound.assign(token=compound.customer.str.split(ID_SEPARATOR_PATTERN, regex=True)).explode("token")
    parts = parts.astype({"token": "str"})
    is_first = ~parts.index.duplicated()
    parts = parts[(parts.token != "") & (is_first | (parts.token.str.len() >= MIN_ID_LENGTH))]
    parts = parts.assign(token=clean_ids(to_string_array(parts.token)).to_pandas().to_numpy())
    return pd.concat([cells.assign(token=cells.customer), parts], ignore_index=True).astype({"token": "str"})


def _is_rounded_id(tokens: pd.Series, customer_ids: pa.Array) -> np.ndarray:
    """Return whether each token is a long id whose last digits a spreadsheet has replaced with zeros."""
    long_ids = customer_ids.filter(pc.match_substring_regex(customer_ids, rf"^\d{{{SPREADSHEET_DIGITS + 1},}}$"))
    rounded_ids = [long_id[:SPREADSHEET_DIGITS].ljust(len(long_id), "0") for long_id in long_ids.to_pylist()]
    return tokens.isin(rounded_ids).to_numpy()


def _find_rows_without_id(
    rows: pd.DataFrame, candidates: pd.DataFrame, customer_ids: pa.Array
) -> list[OptOutRowsWithoutIdNote]:
    """Report the rows with no token in the format of an id. An unmatched id may be somebody who never bought."""
    in_id_column = candidates.headed | candidates.groupby(COLUMN_KEYS).is_match.transform("any")
    has_id_format = is_in(_mask_ids(to_string_array(candidates.token)), _mask_ids(customer_ids))
    id_rows = candidates[candidates.is_match | (in_id_column & has_id_format)][ROW_KEYS].drop_duplicates()
    merged = rows.merge(id_rows, how="left", indicator="origin")
    return [
        OptOutRowsWithoutIdNote(
            file=f"{file_name}{sheet_suffix}", row_count=len(group), first_lines=sorted(group.line)[:MAX_LISTED_LINES]
        )
        for (file_name, sheet_suffix), group in merged[merged.origin == "left_only"].groupby(["file", "sheet"])
    ]


def _mask_ids(ids: pa.Array) -> pa.Array:
    """Reduce ids to their format: "9" for a run of digits, and "a" for a run of letters or an e-mail address."""
    return pc.replace_substring_regex(pc.replace_substring_regex(ids, r"\d+", "9"), r"\S*@\S*|\pL+", "a")
