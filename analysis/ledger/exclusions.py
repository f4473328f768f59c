"""Matches opt-outs and excluded categories with the sales."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tillwise.analysis.ledger.text import get_bytes, is_in, normalize_text
from tillwise.runtime.errors.ledger_errors import UnmatchedCategoryError

SPREADSHEET_DIGITS = 15  # a spreadsheet replaces all further digits of a number with zeros
ROUNDED_ID_PATTERN = rf"^\d{{{SPREADSHEET_DIGITS}}}0+$"
NUMBER_OR_UUID_PATTERN = r"^['+]*[\d ,.-]+$|^[\da-f-]{36}$"


def match_ids_approximately(customer_ids: pa.Array, opt_out_ids: pa.Array) -> np.ndarray:
    """Return whether each customer may be one of `opt_out_ids`. A false positive is the safe error.

    Matching ignores what a spreadsheet does to an id: lost leading zeros or plus sign, a leading apostrophe, and zeros
    after the fifteenth digit. It also ignores letter case, character width and the grouping of digits.
    """
    if not len(opt_out_ids):
        return np.zeros(len(customer_ids), bool)
    customer_keys = normalize_ids(customer_ids)
    opt_out_keys = normalize_ids(opt_out_ids)
    is_match = is_in(customer_keys, opt_out_keys)
    rounded_keys = opt_out_keys.filter(pc.match_substring_regex(opt_out_keys, ROUNDED_ID_PATTERN))
    if len(rounded_keys):
        return is_match | is_in(_truncate_digits(customer_keys), _truncate_digits(rounded_keys))
    return is_match


def validate_excluded_categories(excluded: Sequence[str], sold: Sequence[str]) -> None:
    """Reject an excluded category that is not among those `sold`, since a misspelt name would exclude nothing."""
    sold_keys = set(map(normalize_text, sold))
    for category in excluded:
        if normalize_text(category) not in sold_keys:
            raise UnmatchedCategoryError(category, sold)


def normalize_ids(ids: pa.Array) -> pa.Array:
    """Normalise ids for approximate matching. Stored erasure registers hash the result, so it must not change."""
    data = get_bytes(ids)
    if ((data >= ord("0")) & (data <= ord("9"))).all():
        return pc.ascii_ltrim(ids, "0")
    keys = pc.utf8_lower(pc.utf8_normalize(ids, "NFKC"))
    is_number = pc.match_substring_regex(keys, NUMBER_OR_UUID_PATTERN)
    keys = pc.if_else(is_number, pc.replace_substring_regex(keys, "[ ,.-]", ""), keys)
    return pc.utf8_ltrim(keys, "'+0")


def _truncate_digits(ids: pa.Array) -> pa.Array:
    """Reduce each id to what survives a spreadsheet: its leading digits and its length."""
    prefixes = pc.utf8_slice_codeunits(ids, 0, SPREADSHEET_DIGITS)
    return pc.binary_join_element_wise(prefixes, pc.utf8_length(ids).cast(pa.string()), "/")
