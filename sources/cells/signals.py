"""Recognises, under any header, the cell values that mean a row must not count as an ordinary sale or contact.

`init` uses this to find the columns to read, and a run to stop at one that the settings leave out.
"""

import re
from enum import StrEnum
from functools import lru_cache

from tillwise.config.sources import Words
from tillwise.sources.cells.statuses import Status, parse_status
from tillwise.sources.vocabulary import contains_role_keyword, get_word_keys, may_have_role, normalize_word

MAX_PHRASE_WORDS = 6  # a longer value is free text
DATE_PATTERN = re.compile(r"(?!0000)\d{1,4}[-/. ]\w{1,3}[-/. ]\d{2}")


class Signal(StrEnum):
    """What a cell value says about its row."""

    REFUSAL = "refusal"  # such as "unsubscribed", or a yes under "Do not mail"
    NO_CONSENT = "no consent"  # a no under a header such as "Newsletter"
    CANCELLATION = "cancellation"
    REFUND = "refund"
    ACCOUNT_MOVEMENT = "account movement"  # a payment account's withdrawal, fee or payout


@lru_cache(maxsize=1 << 12)
def detect_signal(header: str, value: str) -> Signal | None:
    """Return what `value` says about its row in the column `header`, or None if it says nothing.

    >>> [detect_signal("Stage", value) for value in ("Cancelled by buyer", "Not cancelled", "Draft")]
    [<Signal.CANCELLATION: 'cancellation'>, None, None]
    """
    key = normalize_word(value)
    is_set = key in get_word_keys("true") or DATE_PATTERN.match(value.strip()) is not None
    if key in get_word_keys("refusal_signals") or (is_set and may_have_role(header, "opt_out")):
        return Signal.REFUSAL
    if key in get_word_keys("undeliverable_signals") and contains_role_keyword(header, "status", "parts"):
        return Signal.REFUSAL
    is_negative_answer = key in get_word_keys("false") or key in get_word_keys("refuses")
    if is_negative_answer and may_have_role(header, "consent") and not may_have_role(header, "opt_out"):
        return Signal.NO_CONSENT
    if is_set and may_have_role(header, "cancelled"):
        is_refund_flag = contains_role_keyword(header, "cancelled", "refund_parts")
        return Signal.REFUND if is_refund_flag else Signal.CANCELLATION
    if contains_role_keyword(header, "status", "never"):
        return None
    return _detect_status_signal(header, key)


def contains_phrase(key: str, kind: str) -> bool:
    """Return whether the normalised value `key` has an entry of the word list `kind` as whole words."""
    padded_key = " ".join(["", *re.findall(r"\w+", key), ""])
    return any(f" {phrase} " in padded_key for phrase in get_word_keys(kind))


def _detect_status_signal(header: str, key: str) -> Signal | None:
    """A word with other meanings, such as "draft" or "return", counts only under a header that suggests a status."""
    if len(key.split()) > MAX_PHRASE_WORDS or contains_phrase(key, "negations"):
        return None
    if contains_phrase(key, "cancellation_signals"):
        return Signal.CANCELLATION
    if contains_phrase(key, "refunded"):
        return Signal.REFUND
    is_movement = contains_phrase(key, "account_movements") and key not in get_word_keys("sale")
    if is_movement and not contains_role_keyword(header, "status", "never_movements"):
        return Signal.ACCOUNT_MOVEMENT
    if not may_have_role(header, "status"):
        return None
    signals = {Status.CANCELLED: Signal.CANCELLATION, Status.REFUND: Signal.REFUND}
    return signals.get(parse_status(key, Words()))
