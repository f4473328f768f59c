"""Encodes a frame of sales as the ledger would, for the choice space, the ranker and coupons."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tillwise.analysis.ages import compute_ages
from tillwise.analysis.choice.buyer_keys import deduplicate_buyer_ids, read_buyers
from tillwise.analysis.choice.purchases import Buyers
from tillwise.analysis.ledger.margins import build_costed_columns, compute_product_margins, select_plausible_costs
from tillwise.analysis.offers.coupon_catalogue import CouponCatalogue
from tillwise.analysis.offers.eligibility import build_catalogue
from tillwise.analysis.offers.ranker import Ranker, extract_training_data, fit_product_ranker, fit_ranker
from tillwise.config.choice_settings import Buyer
from tillwise.runtime.errors import UserError
from tillwise.schemas.ledger_records import MONEY_UNIT, NO_CODE
from tillwise.sources.cells.demographics import read_ages

PRODUCT_ATTRIBUTES = ["product_name", "category", "brand", "parent_product"]


@dataclass(frozen=True)
class FrameBuyers:
    """A frame's buyers, and their ids in the caller's own type."""

    buyers: Buyers
    ids: pd.Series


class FrameSales:
    """The products and the customers' ages of a frame of sales. Product codes follow the order of the ids as text.

    Args:
        sales: One row per line, with `product`, and optionally `PRODUCT_ATTRIBUTES`, `date`, `customer`, `age`, and
            `amount` with the line's `cost`.

    Attributes:
        product_ids: By code, in the caller's own type.
        categories: Each product's category code, or −1.
        last_day: The last date in days since 1970, or 0 without dates.
    """

    def __init__(self, sales: pd.DataFrame) -> None:
        validate_columns(sales, "sales", ["product"])
        product_codes, self.product_ids = _encode_ids(sales["product"])
        attributes = sales.filter(PRODUCT_ATTRIBUTES).groupby(product_codes).first()
        attributes = attributes.reindex(index=range(len(self.product_ids)), columns=PRODUCT_ATTRIBUTES).astype("str")
        self.categories, self._category_names = _encode_ids(attributes.category)
        text_ids = self.product_ids.astype("str")
        self._products = pd.DataFrame(
            {
                "product": text_ids,
                "name": attributes.product_name.fillna(text_ids),
                "category": self.categories,
                "brand": attributes.brand.fillna(""),
            }
        )
        if "parent_product" in sales:
            self._products["parent_product"] = attributes.parent_product.fillna("")
        if "cost" in sales and "amount" in sales:
            self._products["margin"] = _compute_margins(sales, product_codes, len(self.product_ids))
        self.last_day = int(_convert_to_days(sales["date"]).max(initial=0)) if "date" in sales else 0
        self._ages = _read_customer_ages(sales)

    def encode_buyers(self, sales: pd.DataFrame, buyer: Buyer) -> FrameBuyers:
        """Build the purchase log of the constructor's `sales` or of others.

        Unknown products are ignored, and sales without a `date` column count as of `last_day`. A customer without an
        age in `sales` keeps the one from the constructor's.

        Args:
            sales: One row per line, with `product`. An `amount` is in currency units.
            buyer: Whether a buyer is a customer or a basket.
        """
        validate_columns(sales, "sales", ["product"])
        customer_column = sales["customer"] if "customer" in sales else pd.Series(np.nan, sales.index)
        customer_codes, customer_ids = _encode_ids(customer_column)
        local_codes, local_ids = pd.factorize(sales["product"])
        product_codes = np.append(pd.Index(self.product_ids).get_indexer(local_ids), NO_CODE)[local_codes]
        lines = pd.DataFrame({"customer": customer_codes, "product": product_codes})
        if "basket" in sales and buyer == "basket":
            lines["basket"] = sales["basket"].astype("str").str.strip().array
        if "date" in sales:
            lines["day"] = _convert_to_days(sales["date"])
        elif self.last_day:
            lines["day"] = self.last_day
        if "amount" in sales:
            lines["amount"] = np.rint(_read_numbers(sales, "amount") * MONEY_UNIT)
        if "quantity" in sales:
            lines["quantity"] = _read_numbers(sales, "quantity")

        keys, log = read_buyers(lines, buyer, customer_ids.astype("str"), len(self.product_ids))
        names = deduplicate_buyer_ids(keys)
        if buyer == "basket":
            return FrameBuyers(Buyers(names, log), names)
        ages = _read_customer_ages(sales).combine_first(self._ages).reindex(names).to_numpy(float)
        return FrameBuyers(Buyers(names, log, ages), customer_ids[keys.customer].reset_index(drop=True))

    def build_catalogue(self, buyers: Buyers) -> pd.DataFrame:
        """Return the `Item` table, with the totals of `buyers`."""
        return build_catalogue(self._products, self._category_names, [buyers.log.sum_by_product()])

    def fit_product_ranker(self, buyers: Buyers, parents: np.ndarray, seed: int) -> Ranker:
        """Fit the ranker of products, as a run with one bucket does.

        Args:
            buyers: The customers' purchases, from `encode_buyers`.
            parents: Each product's parent code, shape (product_count,).
            seed: Seeds the training.
        """
        sample, demand_sums = extract_training_data(buyers, len(buyers.log.pairs), self.last_day, parents)
        return fit_product_ranker([sample], [demand_sums], self.categories, parents, self.last_day, seed)

    def fit_coupon_ranker(self, buyers: Buyers, coupons: CouponCatalogue, horizon_days: int, seed: int) -> Ranker:
        """Fit the ranker of `coupons`, as a run with one bucket does.

        Args:
            buyers: The customers' purchases, from `encode_buyers`.
            coupons: The coupons and the products that each covers.
            horizon_days: The length of the period in which a purchase is predicted.
            seed: Seeds the training.
        """
        item_buyers = coupons.add_coupon_purchases(buyers)
        sample, demand_sums = extract_training_data(item_buyers, len(buyers.log.pairs), self.last_day)
        return fit_ranker(
            [sample], [demand_sums], coupons.item_categories, self.last_day, seed, horizon_days, coupons.is_coupon
        )

    def restore_product_ids(self, text_ids: pd.Series) -> pd.api.extensions.ExtensionArray:
        """Convert product ids from text back to the caller's type. Integers become nullable if any id is missing."""
        codes = pd.Index(self._products["product"]).get_indexer(text_ids)
        product_ids = self.product_ids
        if (codes < 0).any() and pd.api.types.is_integer_dtype(product_ids):
            product_ids = product_ids.convert_dtypes()
        return product_ids.array.take(codes, allow_fill=True)


def build_recipients(customers: Iterable[object]) -> tuple[pd.DataFrame, pd.Series]:
    """Return a list of the distinct `customers`, all `contacted`, with ids as text; and the ids in their own type."""
    customer_ids = pd.Series(list(customers)).drop_duplicates(ignore_index=True)
    return pd.DataFrame({"customer": customer_ids.astype("str"), "contacted": True}), customer_ids


def validate_columns(frame: pd.DataFrame, parameter_name: str, column_names: Iterable[str]) -> None:
    """Raise `UserError` if `frame` lacks one of `column_names`."""
    for name in column_names:
        if name not in frame:
            raise UserError(f'{parameter_name} has no column "{name}".')


def _compute_margins(sales: pd.DataFrame, product_codes: np.ndarray, product_count: int) -> np.ndarray:
    """Return each product's gross margin as a fraction of its sales, or NaN if it has no plausible cost."""
    amounts = np.rint(np.nan_to_num(_read_numbers(sales, "amount")) * MONEY_UNIT).astype(np.int64)
    costs = select_plausible_costs(amounts, _read_numbers(sales, "cost") * MONEY_UNIT).cost
    return compute_product_margins(product_codes, product_count=product_count, **build_costed_columns(amounts, costs))


def _read_customer_ages(sales: pd.DataFrame) -> pd.Series:
    """Return ages in years by customer id as text, from each customer's latest readable cell in the `age` column."""
    if "age" not in sales or "customer" not in sales or sales.empty:
        return pd.Series(index=pd.Index([], dtype="str"), dtype=float)
    lines = sales[["customer", "age"]]
    last_day = None
    if "date" in sales:
        days = _convert_to_days(sales["date"])
        last_day = int(days.max())
        lines = lines.iloc[np.argsort(days, kind="stable")]
    lines = lines.dropna().drop_duplicates(keep="last")
    ages = compute_ages(read_ages(lines.age.astype("str"), None, last_day), last_day)
    return pd.Series(ages).groupby(lines.customer.astype("str").array).last()


def _encode_ids(ids: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """Return each id's code, or −1 for a missing or blank one, and the distinct ids in their order as text."""
    codes, uniques = pd.factorize(ids)
    if ids.dtype == "category":
        uniques = uniques.astype(ids.cat.categories.dtype)
    distinct_ids = pd.Series(uniques)
    texts = distinct_ids.astype("str")
    order = texts[texts.str.strip() != ""].sort_values().index.to_numpy()
    sorted_codes = np.full(len(distinct_ids) + 1, NO_CODE, np.int32)  # the extra element serves the code −1
    sorted_codes[order] = np.arange(len(order))
    return sorted_codes[codes], distinct_ids.iloc[order].reset_index(drop=True)


def _read_numbers(sales: pd.DataFrame, column_name: str) -> np.ndarray:
    if not pd.api.types.is_numeric_dtype(sales[column_name]):
        raise UserError(f"The {column_name} column holds text. Convert it with pandas.to_numeric first.")
    return sales[column_name].to_numpy(float, na_value=np.nan)


def _convert_to_days(dates: pd.Series) -> np.ndarray:
    """Return local dates as days since 1970."""
    if pd.api.types.infer_dtype(dates) not in ("datetime64", "datetime", "date") or dates.isna().any():
        raise UserError("The date column must hold a date on every line. Convert it with pandas.to_datetime first.")
    return pd.to_datetime(dates).dt.tz_localize(None).to_numpy().astype("datetime64[D]").astype(np.int32)
