"""Cleans ids. They stay text, and lose only what a spreadsheet, a database or a data frame has added."""

import unicodedata
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tillwise.analysis.ledger.text import convert_to_text, get_bytes, is_blank, map_distinct_values
from tillwise.runtime.errors import UserError

# ="007" stops Excel from dropping zeros. 17850.0 was cast to a float or a decimal, but 1.000 may be one thousand.
WRAPPED_ID_PATTERN = r'^="([^"]*)"$|^(\d+)[.,](?:00?|0{4,})$|^(\d{4,})[.,]000$'
# An apostrophe marks a number, a telephone number or a postcode as text. That of "'s-Hertogenbosch" does not.
TEXT_MARK_PATTERN = r"^'(\+?\d[\d ().-]*[A-Z]{0,2})$"
SCIENTIFIC_NOTATION_PATTERN = r"^\d([.,]\d+[eE]\+?|[eE]\+)\d\d$"
MAX_ASCII = 127
MAX_EXAMPLE_COUNT = 3


def clean_ids(values: pa.Array) -> pa.Array:
    """Clean customer ids. E-mail addresses are converted to lower case."""
    ids = clean_codes(values)
    if (get_bytes(ids) == ord("@")).any():
        return pc.if_else(pc.match_substring_regex(ids, r"^\S+@\S+$"), pc.utf8_lower(ids), ids)
    return ids


def clean_codes(values: pa.Array) -> pa.Array:
    """Trim and unwrap ids, such as those of baskets."""
    data = get_bytes(values)
    may_need_cleaning = (data < ord("-")) | (data == ord(".")) | (data > MAX_ASCII)  # "-" follows space, '"' and ","
    if not may_need_cleaning.any():
        return values
    ids = remove_text_marks(pc.utf8_trim_whitespace(values))
    return pc.replace_substring_regex(ids, WRAPPED_ID_PATTERN, r"\1\2\3")


def remove_text_marks(values: pa.Array) -> pa.Array:
    """Remove the apostrophe that an export puts before digits, so that a spreadsheet keeps them as text."""
    if not (get_bytes(values) == ord("'")).any():
        return values
    return pc.replace_substring_regex(values, TEXT_MARK_PATTERN, r"\1")


def coalesce_ids(ids: pa.Array, fallback_ids: pa.Array) -> pa.Array:
    """Return `ids` as text, with each blank one replaced by the row's entry in `fallback_ids`."""
    texts = pc.utf8_trim_whitespace(convert_to_text(ids))
    return pc.if_else(is_blank(texts), convert_to_text(fallback_ids), texts)


def clean_product_ids(values: pa.Array) -> pa.Array:
    """Clean product ids, which are often names."""
    return _normalize_unicode(clean_codes(values))


def clean_labels(values: pa.Array) -> pa.Array:
    """Clean free text, such as names and categories."""
    return _normalize_unicode(pc.utf8_trim_whitespace(values))


def is_rounded_id(ids: pa.Array) -> np.ndarray:
    """Return the mask of the ids that were rounded to scientific notation, such as 2.0002E+12."""
    data = get_bytes(getattr(ids, "dictionary", ids))
    if not ((data == ord("+")) | (data == ord(".")) | (data == ord(","))).any():
        return np.zeros(len(ids), bool)
    return map_distinct_values(ids, partial(pc.match_substring_regex, pattern=SCIENTIFIC_NOTATION_PATTERN))


def validate_ids_not_rounded(ids: pa.Array, line_numbers: np.ndarray, file_name: str, header: str | int) -> None:
    """Raise `UserError` if any of `ids`, from the column `header`, was rounded to scientific notation."""
    rows = np.flatnonzero(is_rounded_id(ids))
    if len(rows):
        raise UserError(
            f'{file_name}: ids in column "{header}", first on line {line_numbers[rows[0]]}, were rounded to the form '
            "2.0002E+12, as a spreadsheet does to long numbers, so they cannot be told apart any more. "
            "Export them again, as text.",
            ids.take(rows[:MAX_EXAMPLE_COUNT]).to_pylist(),
        )


def _normalize_unicode(values: pa.Array) -> pa.Array:
    """Compose accents (NFC), and replace non-breaking spaces."""
    if (get_bytes(values) > MAX_ASCII).any() and pc.any(pc.match_substring_regex(values, "\\pM|\u00a0")).as_py():
        texts = [unicodedata.normalize("NFC", value).replace("\u00a0", " ") for value in values.to_pylist()]
        return pa.array(texts, pa.string())
    return values
