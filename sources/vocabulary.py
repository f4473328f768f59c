"""Looks up the headers and cell values that shops use. The TOML files in this package hold them as data."""

import re
import tomllib
import unicodedata
from functools import cache, lru_cache
from importlib.resources import files
from itertools import pairwise
from typing import Any

from tillwise.analysis.ledger.text import normalize_text

MAX_SHORT_KEYWORD_LENGTH = 3
HEADER_WORD_PATTERN = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
QUALIFIER_PATTERN = re.compile(
    r"(?i)(?<![a-z])(incl?|excl?|ex|(in|ex)cluding|with(out)?|before|after|w/o)[\W_]*(tax|vat|discount)"
    r"|(tax|vat)[\W_]*(in|ex)cl[a-z]*"
)


@cache
def load_vocabulary(name: str = "vocabulary") -> dict[str, Any]:
    """Load the TOML file `name`: "vocabulary", "headers" or "exports"."""
    return tomllib.loads(files("tillwise.sources").joinpath(f"{name}.toml").read_text(encoding="utf-8"))


@cache
def get_words(kind: str) -> tuple[str, ...]:
    """Return the list `kind` of the [words] table."""
    return tuple(load_vocabulary()["words"][kind])


def normalize_word(text: str) -> str:
    """Return one key for "Not subscribed" and "NOT_SUBSCRIBED", for "1.0" and "1", and for "İptal" and "IPTAL"."""
    key = re.sub(r"^(-?\d+)[.,]0+$", r"\1", _fold_case(text))
    return re.sub(r"(?<=\w)[\s_:.!-]+", " ", key).strip()


@cache
def get_word_keys(kind: str, custom_words: tuple[str, ...] = ()) -> frozenset[str]:
    """Return the normalized keys of the built-in words of one `kind`, and of `custom_words`."""
    return frozenset(map(normalize_word, (*get_words(kind), *custom_words)))


@cache
def get_word_numbers(table: str) -> dict[str, int]:
    """Return the number of each word in a table such as [months]."""
    return {word: int(number) for number, synonyms in load_vocabulary()[table].items() for word in synonyms}


@lru_cache(maxsize=1 << 12)
def normalize_header(header: str | int) -> str:
    """Return one key for "Order Date", "order_date" and "OrderDate", with or without accents."""
    decomposed = unicodedata.normalize("NFD", _fold_case(str(header)))
    unaccented = re.sub(r"[\u0300-\u036f]", "", decomposed)
    key = re.sub(r"[\s_./()-]", "", unicodedata.normalize("NFC", unaccented))
    return key or unaccented


@cache
def get_header_keys(role: str, rank: str = "sure") -> tuple[str, ...]:
    """Return the normalized headers of a column `role`, best first. `rank` selects a list in headers.toml."""
    headers = load_vocabulary("headers")["columns"].get(role, {}).get(rank, ())
    return tuple(map(normalize_header, headers))


def contains_role_keyword(header: str | int, role: str, rank: str) -> bool:
    """Return whether `header` contains a keyword of `role`, from its list `rank`: "parts" or "never".

    A short Latin keyword must be a whole word, so "paid" does not contain "id". A qualifier does not count, so
    "Total incl. tax" does not contain "tax".
    """
    header = QUALIFIER_PATTERN.sub("", str(header))
    key = normalize_header(header)
    header_words = [word.lower() for word in HEADER_WORD_PATTERN.findall(header)]
    for keyword in get_header_keys(role, rank):
        is_short = len(keyword) <= MAX_SHORT_KEYWORD_LENGTH and keyword.isascii() and keyword.isalpha()
        if keyword in (header_words if is_short else key) and not _ends_in_next_word(keyword, header_words, rank):
            return True
    return False


def may_have_role(header: str | int, role: str) -> bool:
    """Return whether `header` is listed for `role`, or has one of its keywords and none that rules it out."""
    if any(normalize_header(header) in get_header_keys(role, rank) for rank in ("sure", "maybe")):
        return True
    return contains_role_keyword(header, role, "parts") and not contains_role_keyword(header, role, "never")


def expand_abbreviations(header: str) -> str:
    """Spell out the abbreviated words of a header.

    >>> expand_abbreviations("PROD_NBR")
    'product_number'
    """
    expansions = load_vocabulary("headers")["abbreviations"]

    def expand_word(match: re.Match[str]) -> str:
        expansion = expansions.get(match[0].lower())
        if expansion is None:
            return match[0]
        return expansion.title() if match[0].istitle() else expansion

    return HEADER_WORD_PATTERN.sub(expand_word, header)


@cache
def get_known_header_keys(*ranks: str) -> frozenset[str]:
    """Return the normalized headers of all roles, from their lists `ranks`."""
    roles = load_vocabulary("headers")["columns"]
    return frozenset(key for role in roles for rank in ranks for key in get_header_keys(role, rank))


def find_header_key(header: str) -> str:
    """Return the listed key that `header` has as written, spelled out, or in reverse order, or else its own key.

    >>> find_header_key("price_unit"), find_header_key("TXN_ID"), find_header_key("Shoe size")
    ('unitprice', 'transactionid', 'shoesize')
    """
    words = re.split(r"[\s_./-]+", expand_abbreviations(header))
    words = [word for word in words if word.lower() not in get_words("header_fillers")]
    keys = [normalize_header(spelling) for spelling in (header, "".join(words), "".join(reversed(words)))]
    return next((key for key in keys if key in get_known_header_keys("sure", "maybe")), keys[0])


def count_known_headers(text: str) -> int:
    """Count the roles for which the delimited `text` contains a known header."""
    keys = set(map(normalize_header, re.split(r'[,;\t|"\r\n]', text)))
    return sum(not keys.isdisjoint(get_header_keys(role)) for role in load_vocabulary("headers")["columns"])


def contains_total_word(text: str) -> bool:
    """Return whether `text` contains a word such as "total"."""
    alternatives = "|".join(get_words("totals"))
    return bool(re.search(rf"(?<![a-z])({alternatives})(?![a-z])", normalize_text(text)))


def _ends_in_next_word(keyword: str, header_words: list[str], rank: str) -> bool:
    """Return whether an excluding keyword only arises from a word and the next one's initial: "Item Subtotal"."""
    spans_words = any(keyword == word + next_word[0] for word, next_word in pairwise(header_words))
    return rank == "never" and spans_words


def _fold_case(text: str) -> str:
    """Fold the text, and unify Turkish dotted and dotless i, which change into each other with the letter case."""
    return normalize_text(text).replace("i\u0307", "i").replace("ı", "i")
