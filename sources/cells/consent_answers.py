"""Parses consent answers. Only a recognised agreement counts as a yes."""

import re
from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow as pa

from tillwise.analysis.ledger.text import factorize_column
from tillwise.config.sources import ALL_CHANNELS, Words
from tillwise.schemas.sales import NO, PRESUMED, YES
from tillwise.sources.vocabulary import get_word_keys, normalize_word

NO_ANSWER = ""
ANSWERS_BY_PRECEDENCE = (NO_ANSWER, PRESUMED, YES, NO)  # of two columns for one channel, the later answer wins


def map_consent_fields(roles: Iterable[str]) -> dict[str, str]:
    """Return the `Sale` field that each consent or opt-out role fills.

    `opt_out_post` fills `consent_post`, and so does `opt_out_post 2`, a second column for that channel.
    """
    return {
        role: re.sub(rf"(_{ALL_CHANNELS})? \d+$", "", role.replace("opt_out", "consent", 1))
        for role in roles
        if role.startswith(("consent", "opt_out"))
    }


def list_opt_in_fields(roles: Iterable[str]) -> tuple[str, ...]:
    """Return the fields that a consent column fills. For these, the absence of an opt-out is not an agreement."""
    return tuple(sorted({field for role, field in map_consent_fields(roles).items() if role.startswith("consent")}))


def read_consent(columns: Mapping[str, pa.Array], words: Words) -> tuple[dict[str, pa.Array], dict[str, np.ndarray]]:
    """Parse the consent and opt-out columns among `columns`, which are keyed by role.

    Returns:
        Each row's answer by field, and the mask of the rows with an unknown value by role. Those count as `NO`.
    """
    codes_by_field = dict[str, np.ndarray]()
    unknown_masks = dict[str, np.ndarray]()
    for role, field in map_consent_fields(columns).items():
        values, inverse = factorize_column(columns[role])
        is_opt_out = role.startswith("opt_out")
        answers = [_parse_answer(normalize_word(value), words, is_opt_out) for value in values.to_pylist()]
        unknown_masks[role] = np.array([answer is None for answer in answers], bool)[inverse]
        if field in list_opt_in_fields(columns):
            answers = [NO_ANSWER if answer == PRESUMED else answer for answer in answers]
        codes = np.array(
            [ANSWERS_BY_PRECEDENCE.index(NO if answer is None else answer) for answer in answers], np.int32
        )
        codes_by_field[field] = np.maximum(codes_by_field.get(field, 0), codes[inverse])
    answer_columns = {
        field: pa.DictionaryArray.from_arrays(codes_by_field[field], list(ANSWERS_BY_PRECEDENCE))
        for field in sorted(codes_by_field)
    }
    return answer_columns, unknown_masks


def _parse_answer(key: str, words: Words, is_opt_out: bool) -> str | None:
    """Return None for an unknown value. A boolean depends on the column, but "unsubscribed" means the same in any."""
    if key in get_word_keys("refuses", words.refuses):
        return NO
    if key in get_word_keys("agrees", words.agrees):
        return YES
    if key in get_word_keys("blank"):
        return PRESUMED if is_opt_out else NO_ANSWER
    if key in get_word_keys("true"):
        return NO if is_opt_out else YES
    if key in get_word_keys("false"):
        return PRESUMED if is_opt_out else NO
    if is_opt_out and re.search(r"\d", key):  # the date of the opt-out
        return NO
    return None
