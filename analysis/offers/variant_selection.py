"""Selects the variant of a ranked product that suits each customer."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from tillwise.analysis.choice.purchases import PurchaseLog
from tillwise.analysis.kernels import kernel
from tillwise.schemas.ledger_records import NO_CODE

HALF_LIFE_DAYS = 180  # of a purchase's weight, since sizes change
MAX_HALF_LIVES = 100  # keeps the weight of the oldest purchases above 0

# The columns of `encode_attributes`.
PRODUCT = 0
SIZE_IN_CATEGORY = 1
SIZE = 2
SIZE_SYSTEM = 3
OPTION = 4
NO_ATTRIBUTE = 0


class VariantSelection(NamedTuple):
    """Arrays of shape (ranked_count,).

    Attributes:
        products: The selected variant's code, or −1 if none suits the customer.
        purchase_counts: The number of days on which the customer bought that variant.
        is_size_guessed: True if the variant has a size, and the customer has bought none in its system.
    """

    products: np.ndarray
    purchase_counts: np.ndarray
    is_size_guessed: np.ndarray


def select_variants(
    catalogue: pd.DataFrame, log: PurchaseLog, ranking: pd.DataFrame, is_allowed: np.ndarray
) -> VariantSelection:
    """Select an allowed variant for each ranked parent.

    It is the variant that the customer has bought most, with more weight on recent purchases. If they have bought
    none, it has their size, and then their colour or other option. The best seller wins a tie.

    Args:
        catalogue: An `Item` table with the variant columns.
        log: The customers' purchases of variants.
        ranking: Has `row`, an ascending customer index, and `product`, a parent code.
        is_allowed: A mask of the variants, shape (product_count,).
    """
    parents = catalogue.parent.to_numpy()
    variants = np.lexsort((-catalogue.buyers.to_numpy(), parents))
    variants = variants[is_allowed[variants]]
    half_lives = (log.day.max(initial=0) - log.day) / HALF_LIFE_DAYS
    selection = VariantSelection(
        np.full(len(ranking), NO_CODE), np.zeros(len(ranking), np.int64), np.zeros(len(ranking), bool)
    )
    _fill_selection(
        log.starts,
        log.product.astype(np.int64),
        np.exp2(-half_lives.clip(max=MAX_HALF_LIVES)),
        np.searchsorted(ranking.row, np.arange(log.shape[0] + 1)),
        ranking["product"].to_numpy(np.int64, copy=True),
        np.searchsorted(parents[variants], np.arange(len(parents) + 1)),
        variants,
        encode_attributes(catalogue),
        selection,
    )
    return selection


def encode_attributes(catalogue: pd.DataFrame) -> np.ndarray:
    """Number the values of five attributes in one sequence from 1. The result has shape (product_count, 5)."""
    has_size = (catalogue["size"] != "").to_numpy()
    columns = [
        (np.arange(len(catalogue)), True),
        (catalogue.groupby(["category", "size"], dropna=False).ngroup().to_numpy(), has_size),
        (pd.factorize(catalogue["size"])[0], has_size),
        (catalogue.size_system.to_numpy(np.int64), has_size),
        (pd.factorize(catalogue.option)[0], (catalogue.option != "").to_numpy()),
    ]
    attributes = np.zeros((len(catalogue), len(columns)), np.int64)
    for index, (codes, has_value) in enumerate(columns):
        attributes[:, index] = np.where(has_value, attributes.max() + 1 + codes, NO_ATTRIBUTE)
    return attributes


@kernel
def _fill_selection(
    entry_starts: np.ndarray,
    entry_products: np.ndarray,
    entry_weights: np.ndarray,
    ranking_starts: np.ndarray,
    ranked_parents: np.ndarray,
    variant_starts: np.ndarray,
    variants: np.ndarray,
    attributes: np.ndarray,
    selection: VariantSelection,
) -> None:
    weights = np.zeros(attributes.max() + 1)  # the current customer's, by attribute value
    purchase_counts = np.zeros(len(attributes), np.int64)
    for customer in range(len(entry_starts) - 1):
        for entry in range(entry_starts[customer], entry_starts[customer + 1]):
            purchase_counts[entry_products[entry]] += 1
            for value in attributes[entry_products[entry]]:
                weights[value] += entry_weights[entry]
        weights[NO_ATTRIBUTE] = 0

        for ranked in range(ranking_starts[customer], ranking_starts[customer + 1]):
            parent = ranked_parents[ranked]
            best_score = (-1.0, 0.0, 0.0, 0.0)
            for variant in variants[variant_starts[parent] : variant_starts[parent + 1]]:
                values = attributes[variant]
                is_unbought_size = values[SIZE] != NO_ATTRIBUTE and weights[values[SIZE]] == 0
                if is_unbought_size and weights[values[SIZE_SYSTEM]] > 0:
                    continue
                score = (
                    weights[values[PRODUCT]],
                    weights[values[SIZE_IN_CATEGORY]],
                    weights[values[SIZE]],
                    weights[values[OPTION]],
                )
                if score > best_score:
                    best_score = score
                    selection.products[ranked] = variant
                    selection.purchase_counts[ranked] = purchase_counts[variant]
                    selection.is_size_guessed[ranked] = is_unbought_size

        for entry in range(entry_starts[customer], entry_starts[customer + 1]):
            purchase_counts[entry_products[entry]] = 0
            for value in attributes[entry_products[entry]]:
                weights[value] = 0
