"""Aggregates sales lines into a log of purchases by buyer, product and day, for the space and the ranker."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from tillwise.analysis.choice.sales_list import SalesList
from tillwise.analysis.ledger.text import hash_texts, to_string_array
from tillwise.schemas.ledger_records import NO_CODE

MANTISSA_BITS = 53


@dataclass(frozen=True)
class Purchases:
    """The distinct (buyer, product) pairs of a log, over all the ledger's products."""

    pairs: SalesList
    spend: np.ndarray  # in the ledger's money units, shape (sale_count,)


@dataclass(frozen=True)
class PurchaseLog:
    """One entry for each buyer, product and day, sorted by those three. Each array has shape (entry_count,)."""

    buyer: np.ndarray  # int32 row index
    product: np.ndarray  # int32 product code
    day: np.ndarray  # int32 days since 1970; 0 if the sales have no dates
    quantity: np.ndarray  # float32, positive
    spend: np.ndarray  # float32, positive, in the ledger's money units
    shape: tuple[int, int]  # buyer count, product count

    def __len__(self) -> int:
        return len(self.buyer)

    @property
    def columns(self) -> dict[str, np.ndarray]:
        """The columns of `schemas.choice.LogEntry`."""
        return {name: getattr(self, name) for name in ("buyer", "product", "day", "quantity", "spend")}

    @cached_property
    def starts(self) -> np.ndarray:
        """Row pointers: buyer i's entries are `starts[i]:starts[i + 1]`."""
        return np.searchsorted(self.buyer, np.arange(self.shape[0] + 1, dtype=np.int32))

    @cached_property
    def is_first(self) -> np.ndarray:
        """True for each buyer's first purchase of each product."""
        is_first = np.ones(len(self), bool)
        is_first[1:] = (self.buyer[1:] != self.buyer[:-1]) | (self.product[1:] != self.product[:-1])
        return is_first

    @cached_property
    def pairs(self) -> SalesList:
        """The distinct (buyer, product) pairs, each with the day of its first purchase."""
        first_entries = np.flatnonzero(self.is_first)
        days = self.day[first_entries] if self.day.any() else None
        return SalesList(self.buyer[first_entries], self.product[first_entries], self.shape, days)

    def sum_by_pair(self) -> Purchases:
        """Sum each buyer's spend on each product."""
        return Purchases(self.pairs, np.add.reduceat(self.spend, np.flatnonzero(self.is_first), dtype=float))

    def sum_by_product(self) -> pd.DataFrame:
        """Return the `ProductTotal` table: each product's buyer count, and its spend in whole money units."""
        spend = np.bincount(self.product, np.rint(self.spend), self.shape[1]).astype(np.int64)
        return pd.DataFrame({"buyers": self.pairs.popularity, "spend": spend})

    def filter_entries(self, mask: np.ndarray) -> PurchaseLog:
        """Keep the entries where `mask` is True. The shape is unchanged."""
        entries = np.flatnonzero(mask)
        return PurchaseLog(**{name: values[entries] for name, values in self.columns.items()}, shape=self.shape)

    def select_buyers(self, rows: np.ndarray) -> PurchaseLog:
        """Keep the buyers at the indices `rows`, renumbered in that order."""
        entry_counts = self.starts[rows + 1] - self.starts[rows]
        entries = concatenate_ranges(self.starts[rows], entry_counts)
        columns = {name: values[entries] for name, values in self.columns.items() if name != "buyer"}
        buyer = np.repeat(np.arange(len(rows), dtype=np.int32), entry_counts)
        return PurchaseLog(buyer, **columns, shape=(len(rows), self.shape[1]))


@dataclass(frozen=True)
class Buyers:
    """Buyers' ids, and a log whose row indices refer to them."""

    ids: pd.Series  # ids as text
    log: PurchaseLog
    ages: np.ndarray | None = None  # in years; NaN where unknown

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: np.ndarray) -> Buyers:
        """Keep the buyers at the indices `rows`, in that order."""
        ages = None if self.ages is None else self.ages[rows]
        return Buyers(self.ids.iloc[rows].reset_index(drop=True), self.log.select_buyers(rows), ages)

    @cached_property
    def hash_fractions(self) -> np.ndarray:
        """A pseudo-random number in [0, 1) for each buyer, which depends on the id alone."""
        hashes = hash_texts(to_string_array(self.ids))
        return (hashes >> np.uint64(64 - MANTISSA_BITS)) / 2.0**MANTISSA_BITS


def sample_buyers(buckets: Iterable[Buyers], share: float, min_products: int = 1) -> Buyers:
    """Sample about `share` of the buyers with at least `min_products` products, independently of the bucketing."""
    samples = []
    for buyers in buckets:
        is_sampled = (buyers.hash_fractions < share) & (buyers.log.pairs.sizes >= min_products)
        samples.append(buyers.take(np.flatnonzero(is_sampled)))
    ids = pd.concat([sample.ids for sample in samples], ignore_index=True)
    log = concatenate_logs(sample.log for sample in samples)
    hash_fractions = np.concatenate([sample.hash_fractions for sample in samples])
    return Buyers(ids, log).take(np.argsort(hash_fractions, kind="stable"))


def concatenate_ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Concatenate `range(start, start + length)` for each of `starts` and `lengths`."""
    return np.arange(lengths.sum()) + np.repeat(starts - np.cumsum(lengths) + lengths, lengths)


def log_purchases(buyer_codes: np.ndarray, lines: pd.DataFrame, shape: tuple[int, int]) -> PurchaseLog:
    """Sum the lines that have a buyer, a product and a positive amount, by buyer, product and day.

    Args:
        buyer_codes: Each line's buyer or NONE, shape (line_count,).
        lines: Rows of `schemas.ledger.Line`. Without an amount column or a positive quantity, a line counts as 1.
        shape: The buyer count and the product count.
    """
    products = lines["product"].to_numpy()
    days = _get_column(lines, "day", default=0)
    quantities = _get_column(lines, "quantity", default=1)
    amounts = _get_column(lines, "amount", default=1)
    sale_lines = np.flatnonzero((buyer_codes != NO_CODE) & (products != NO_CODE) & (amounts > 0))

    day_offsets = days[sale_lines] - days.min(initial=np.iinfo(np.int32).max)
    day_count = int(day_offsets.max(initial=0)) + 1
    keys = (buyer_codes[sale_lines].astype(np.int64) * shape[1] + products[sale_lines]) * day_count + day_offsets
    order = np.argsort(keys)
    sale_lines = sale_lines[order]
    entry_starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
    first_lines = sale_lines[entry_starts]
    quantities = np.where(quantities > 0, quantities, 1)
    return PurchaseLog(
        buyer=buyer_codes[first_lines].astype(np.int32, copy=False),
        product=products[first_lines].astype(np.int32, copy=False),
        day=days[first_lines].astype(np.int32, copy=False),
        quantity=np.add.reduceat(quantities[sale_lines], entry_starts).astype(np.float32),
        spend=np.add.reduceat(amounts[sale_lines], entry_starts).astype(np.float32),
        shape=shape,
    )


def _get_column(lines: pd.DataFrame, name: str, default: int) -> np.ndarray:
    return lines[name].to_numpy() if name in lines else np.full(len(lines), default)


def concatenate_logs(logs: Iterable[PurchaseLog]) -> PurchaseLog:
    """Concatenate the logs of disjoint buyers, offsetting each log's row indices."""
    parts = []
    buyer_count = 0
    for log in logs:
        parts.append(log.columns | {"buyer": log.buyer + np.int32(buyer_count)})
        buyer_count += log.shape[0]
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return PurchaseLog(**columns, shape=(buyer_count, log.shape[1]))
