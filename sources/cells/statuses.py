"""Parses status columns and cancellation flags."""

import re
from collections.abc import Mapping
from enum import IntEnum
from functools import partial

import numpy as np
import pyarrow as pa

from tillwise.analysis.ledger.text import map_distinct_values
from tillwise.config.sources import Words
from tillwise.sources.vocabulary import get_word_keys, normalize_word


class Status(IntEnum):
    """A line's status. Of the statuses in two columns, the larger wins."""

    SALE = 0
    PAYMENT = 1  # a sale if positive, and otherwise the shop's own spending
    REFUND = 2  # money paid back, whatever its sign
    REFUNDED = 3  # a reversed sale or, if negative, the line that reverses it
    UNKNOWN = 4
    CANCELLED = 5


WORD_LISTS_BY_STATUS = {
    Status.SALE: "sale",
    Status.REFUND: "refund",
    Status.REFUNDED: "refunded",
    Status.CANCELLED: "cancelled",
}


def parse_status(text: str, words: Words) -> Status:
    """Parse one status. The shop's `words` take precedence. A list such as "Refunded, closed" takes its maximum."""
    key = normalize_word(text)
    custom_words = {
        Status.SALE: words.sale,
        Status.PAYMENT: words.payment,
        Status.CANCELLED: words.cancelled,
        Status.REFUND: words.refund,
    }
    for status, synonyms in custom_words.items():
        if key in map(normalize_word, synonyms):
            return status
    key = key.removeprefix("wc ")  # WooCommerce's database writes wc-completed
    for status, word_list in WORD_LISTS_BY_STATUS.items():
        if key in get_word_keys(word_list):
            return status
    parts = re.split(r"[,、]", key)
    if len(parts) > 1:
        statuses = [parse_status(part, words) for part in parts]
        return Status.UNKNOWN if Status.UNKNOWN in statuses else max(statuses)
    return Status.SALE if key in get_word_keys("blank") else Status.UNKNOWN


def read_statuses(columns: Mapping[str, pa.Array], words: Words) -> dict[str, np.ndarray]:
    """Return each row's `Status` according to each status column and the `cancelled` column, by role."""
    parse_values = partial(_parse_statuses, words=words)
    statuses = {
        role: map_distinct_values(column, parse_values) for role, column in columns.items() if role.startswith("status")
    }
    if "cancelled" in columns:
        statuses["cancelled"] = map_distinct_values(columns["cancelled"], _parse_cancellation_flags)
    return statuses


def _parse_statuses(values: pa.Array, words: Words) -> np.ndarray:
    return np.array([parse_status(text, words) for text in values.to_pylist()], np.int8)


def _parse_cancellation_flags(values: pa.Array) -> np.ndarray:
    unset_keys = get_word_keys("blank") | get_word_keys("false") | get_word_keys("not_cancelled")
    statuses = [Status.SALE if normalize_word(text) in unset_keys else Status.CANCELLED for text in values.to_pylist()]
    return np.array(statuses, np.int8)
