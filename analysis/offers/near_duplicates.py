"""Detects near-duplicate products, such as two sizes of one article.

Two products are near duplicates if they share a category and half of a name, with words weighted by inverse document
frequency. If either has no name, a similar price in the same category suffices.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from tillwise.analysis.choice.sales_list import SalesList
from tillwise.analysis.kernels import kernel
from tillwise.analysis.ledger.text import to_string_array
from tillwise.schemas.ledger_records import NO_CODE

MIN_NAME_OVERLAP = 0.5  # of the weight of the shorter name
MAX_LOG_PRICE_RATIO = np.log(1.5)
MAX_WORDS = 16
MIN_SHARED_WORDS = 2  # of names that are alike
UNSPACED_CHARACTER = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}ー]"  # each counts as a word


class DuplicateIndex(NamedTuple):
    """Each product's category code and log price, and its name's weighted words in CSR form."""

    categories: np.ndarray
    log_prices: np.ndarray
    word_starts: np.ndarray
    word_codes: np.ndarray
    word_weights: np.ndarray


def build_duplicate_index(catalogue: pd.DataFrame, log_prices: np.ndarray) -> DuplicateIndex:
    """Index an `Item` table, given its products' log prices."""
    titles = catalogue["title"] if "title" in catalogue else catalogue["name"]  # a shared colour is no similarity
    names = pc.utf8_lower(pc.utf8_normalize(to_string_array(titles), "NFKC"))
    names = pc.replace_substring_regex(names, r"\S*\d\S*", " ")  # sizes and codes
    names = pc.replace_substring_regex(names, UNSPACED_CHARACTER, r" \0\0 ")  # doubled, to pass the length filter
    tokens = pc.split_pattern_regex(names, r"[^\pL\pM]+", max_splits=MAX_WORDS)
    is_word = pc.greater(pc.utf8_length(tokens.flatten()), 1)
    word_codes = tokens.flatten().filter(is_word).dictionary_encode().indices.to_numpy()
    products = pc.list_parent_indices(tokens).filter(is_word).to_numpy()
    products, word_codes = np.divmod(np.unique(products << 32 | word_codes), 1 << 32)
    weights = np.log(len(catalogue) / np.bincount(word_codes)[word_codes])
    is_informative = weights > 0
    return DuplicateIndex(
        categories=pd.factorize(catalogue.category)[0],
        log_prices=log_prices.astype(float),
        word_starts=np.searchsorted(products[is_informative], np.arange(len(catalogue) + 1)),
        word_codes=word_codes[is_informative],
        word_weights=weights[is_informative],
    )


def has_bought_duplicate(
    index: DuplicateIndex, purchases: SalesList, rows: np.ndarray, products: np.ndarray
) -> np.ndarray:
    """Return whether customer `rows[i]` has a near duplicate of `products[i]` among their `purchases`."""
    has_duplicate = np.zeros(len(rows), bool)
    _mark_bought_duplicates(
        index,
        purchases.starts,
        purchases.columns.astype(np.int64),
        rows.astype(np.int64),
        products.astype(np.int64),
        has_duplicate,
    )
    return has_duplicate


@kernel
def are_near_duplicates(index: DuplicateIndex, first: int, second: int) -> bool:
    """Return whether the products with the codes `first` and `second` are near duplicates."""
    categories, log_prices, starts, word_codes, word_weights = index
    if categories[first] != categories[second]:
        return False
    if starts[first] == starts[first + 1] or starts[second] == starts[second + 1]:
        return categories[first] != NO_CODE and abs(log_prices[first] - log_prices[second]) <= MAX_LOG_PRICE_RATIO
    shared_weight = 0.0
    first_weight = 0.0
    for first_word in range(starts[first], starts[first + 1]):
        first_weight += word_weights[first_word]
        for second_word in range(starts[second], starts[second + 1]):
            shared_weight += word_weights[first_word] if word_codes[first_word] == word_codes[second_word] else 0.0
    second_weight = 0.0
    for second_word in range(starts[second], starts[second + 1]):
        second_weight += word_weights[second_word]
    return shared_weight >= MIN_NAME_OVERLAP * min(first_weight, second_weight)


@kernel
def are_named_alike(index: DuplicateIndex, first: int, second: int) -> bool:
    """Return whether two products' names share `MIN_SHARED_WORDS` words, as two kinds of "drawer knob" do."""
    starts = index.word_starts
    shared_count = 0
    for first_word in range(starts[first], starts[first + 1]):
        for second_word in range(starts[second], starts[second + 1]):
            shared_count += index.word_codes[first_word] == index.word_codes[second_word]
    return shared_count >= MIN_SHARED_WORDS


@kernel
def _mark_bought_duplicates(
    index: DuplicateIndex,
    purchase_starts: np.ndarray,
    purchased_products: np.ndarray,
    rows: np.ndarray,
    products: np.ndarray,
    has_duplicate: np.ndarray,
) -> None:
    categories = index.categories
    for candidate in range(len(rows)):
        product = products[candidate]
        for purchase in range(purchase_starts[rows[candidate]], purchase_starts[rows[candidate] + 1]):
            purchased = purchased_products[purchase]
            if categories[purchased] == categories[product] and are_near_duplicates(index, product, purchased):
                has_duplicate[candidate] = True
                break
