"""Parses the sizes, measures and colours in product names, by the words in `variant_options.toml`."""

import re
import tomllib
from collections.abc import Sequence
from enum import IntEnum
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

from tillwise.analysis.ledger.text import normalize_text

TITLE_SEPARATOR = " [-\u2013\u2014] "
OPTION_SEPARATOR = re.compile(r"/|, |\|")
WORD_SEPARATOR = re.compile(r"(?:[-\u2013\u2014\s/|_:;()]|,(?!\d))+")
LETTER_SIZE = re.compile(r"x{0,4}[sl]|m|[4-6]xl")
NUMERIC_SIZE = re.compile(r"[wl]?\d{1,3}(?:[.,]5)?|\d\d(?:[a-hw]|dd|x\d\d)")  # 42, 8.5, w32, 34b, 32x34
PRICE = r"[$€£¥] ?\d[\d.,]*|\d[\d.,]* ?[$€£¥]|\d+[.,]\d\d"
MAX_COLOUR_WORDS = 3


class SizeSystem(IntEnum):
    """How a size is written. Sizes of different systems cannot be compared."""

    NONE = 0
    LETTER = 1
    NUMERIC = 2


class NameParts(NamedTuple):
    """A name of the form "title - suffix". `is_option` is true if the suffix has a size, a measure or a colour."""

    title: str
    suffix: str
    is_option: bool


def split_name(name: str) -> NameParts:
    """Split a name that contains `TITLE_SEPARATOR` before its trailing options, or else at the last separator.

    >>> split_name("Shirt - Slim fit - Navy - M")
    NameParts(title='Shirt - Slim fit', suffix='Navy / M', is_option=True)
    """
    segments = re.split(TITLE_SEPARATOR, name)
    title_length = len(segments) - 1
    is_option = _has_option(segments[-1])
    while is_option and title_length > 1 and _has_option(segments[title_length - 1]):
        title_length -= 1
    return NameParts(" - ".join(segments[:title_length]), " / ".join(segments[title_length:]), is_option)


def split_words(text: str) -> list[str]:
    """Return the words of `text` in lower case, with one spelling for each letter size and one word for a measure.

    >>> split_words("Navy / X-Large, 250 g")
    ['navy', 'xl', '250g']
    """
    spellings = _load_vocabulary()["size_spellings"]
    text = WORD_SEPARATOR.sub(" ", normalize_text(text))
    text = _compile_measure_pattern().sub(lambda match: match[0].replace(" ", ""), text)
    return _compile_spelling_pattern().sub(lambda match: spellings[match[0]], text).split()


def get_size_system(words: Sequence[str]) -> SizeSystem:
    """Return the system of the sizes among the results of `split_words`."""
    if any(LETTER_SIZE.fullmatch(word) for word in words):
        return SizeSystem.LETTER
    if any(NUMERIC_SIZE.fullmatch(word) for word in words):
        return SizeSystem.NUMERIC
    return SizeSystem.NONE


@cache
def _has_option(segment: str) -> bool:
    vocabulary = _load_vocabulary()
    for option in OPTION_SEPARATOR.split(segment):
        words = [word for word in split_words(option) if word not in vocabulary["size_prefixes"]]
        if not words:
            continue
        is_size = all(get_size_system([word]) for word in words)
        is_measure = _compile_measure_pattern().fullmatch(" ".join(words))
        is_colour = len(words) <= MAX_COLOUR_WORDS and words[-1] in vocabulary["colours"]
        if is_size or is_measure or is_colour:
            return True
    return False


@cache
def _load_vocabulary() -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath("variant_options.toml").read_text(encoding="utf-8"))


@cache
def _compile_measure_pattern() -> re.Pattern[str]:
    units = "|".join(_load_vocabulary()["units"]).replace(" ", " ?")
    return re.compile(rf"(?<!\S)(?:\d[\d.,]* ?(?:{units})|{PRICE})(?!\S)")


@cache
def _compile_spelling_pattern() -> re.Pattern[str]:
    spellings = sorted(_load_vocabulary()["size_spellings"], key=len, reverse=True)
    return re.compile(rf"(?<!\S)(?:{'|'.join(spellings)})(?!\S)")
