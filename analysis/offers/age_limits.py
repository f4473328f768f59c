"""Recognises age-restricted goods by name, and decides which products a customer is old enough for.

A product has two limits. `min_age` comes from the user's table, and also excludes customers of unknown age.
`default_min_age` comes from `age_restricted.toml`, and excludes only customers who are known to be younger.
"""

import tomllib
from functools import cache
from importlib.resources import files

import numpy as np
import pandas as pd

DEFAULT_MIN_AGE = 21  # the highest common legal limit: it is 18 in most of Europe, 20 in Japan and 21 in the USA
AGE_LIMIT_COLUMNS = ["min_age", "default_min_age"]
COMBINING_ACCENTS = "[\u0300-\u036f]"  # not the Japanese voicing marks, which distinguish words


def is_age_restricted(catalogue: pd.DataFrame) -> np.ndarray:
    """Return a mask of the `Item` rows whose name or category has a word from `age_restricted.toml`."""
    restricted_pattern, exception_pattern = _build_patterns()
    is_restricted = np.zeros(len(catalogue), bool)
    for column in ("name", "category"):
        codes, texts = pd.factorize(catalogue[column].astype("str").fillna(""))
        words = _normalize_words(pd.Series(texts, dtype="str"))
        words = words.str.replace(exception_pattern, " ", regex=True)
        is_restricted |= words.str.contains(restricted_pattern).to_numpy(bool)[codes]
    return is_restricted


def compute_age_limits(rules: pd.DataFrame) -> np.ndarray:
    """Return the age that a customer of known age needs for each row of `rules`, which has `AGE_LIMIT_COLUMNS`."""
    return np.maximum(rules.min_age.to_numpy(), rules.default_min_age.to_numpy())


def group_by_age(rules: pd.DataFrame, ages: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Partition customers into groups that may be offered the same products.

    Args:
        rules: One `OfferRule` per product.
        ages: Years, NaN where unknown, shape (customer_count,).

    Returns:
        For each non-empty group, its ascending customer indices and its mask of allowed products.
    """
    is_allowed = rules.allowed.to_numpy()
    product_limits = compute_age_limits(rules)
    thresholds = np.union1d(0, product_limits[is_allowed])
    masks = [is_allowed & (product_limits <= threshold) for threshold in thresholds]
    mask_indices = np.searchsorted(thresholds, ages.clip(min=0), side="right") - 1

    unknown_age_mask = is_allowed & (rules.min_age.to_numpy() == 0)
    masks.append(unknown_age_mask)
    first_equal_index = next(index for index, mask in enumerate(masks) if np.array_equal(mask, unknown_age_mask))
    mask_indices[np.isnan(ages)] = first_equal_index
    return [(np.flatnonzero(mask_indices == index), masks[index]) for index in np.unique(mask_indices)]


def _normalize_words(texts: pd.Series) -> pd.Series:
    """Convert to lower case without accents, with one space in place of each run of non-letters."""
    decomposed = texts.str.normalize("NFKD").str.lower()
    unaccented = decomposed.str.replace(COMBINING_ACCENTS, "", regex=True).str.normalize("NFC")
    return unaccented.str.replace(r"[^\pL]+", " ", regex=True).str.strip()


@cache
def _build_patterns() -> tuple[str, str]:
    """Return the regular expressions of the restricted goods and of the exceptions."""
    word_lists = tomllib.loads(files(__package__).joinpath("age_restricted.toml").read_text(encoding="utf-8"))
    alternatives = {key: "|".join(_normalize_words(pd.Series(words, dtype="str"))) for key, words in word_lists.items()}
    restricted_patterns = (
        f"(?:^| )(?:{alternatives['words']})s?(?: |$)",
        f"(?:{alternatives['suffixes']})s?(?: |$)",
        alternatives["substrings"],
    )
    return "|".join(restricted_patterns), f"(?:^| )(?:{alternatives['exceptions']})s?(?: |$)"
