"""Assigns sales lines to buyers. A buyer is a customer, or a basket as in the paper's anonymous orders."""

import numpy as np
import pandas as pd

from tillwise.analysis.choice.purchases import PurchaseLog, log_purchases
from tillwise.config.choice_settings import Buyer
from tillwise.schemas.ledger_records import NO_CODE


def read_buyers(
    lines: pd.DataFrame, buyer: Buyer, customer_ids: pd.Series, product_count: int
) -> tuple[pd.DataFrame, PurchaseLog]:
    """Return the buyers of `lines` as a `BuyerKey` table, and the log of their purchases."""
    buyer_codes, keys = identify_buyers(lines, buyer, customer_ids)
    log = log_purchases(buyer_codes, lines, (len(keys), product_count))
    return keys.assign(products=log.pairs.sizes), log


def identify_buyers(lines: pd.DataFrame, buyer: Buyer, customer_ids: pd.Series) -> tuple[np.ndarray, pd.DataFrame]:
    """Encode each line's buyer.

    Args:
        lines: Rows of `schemas.ledger.Line`.
        buyer: The kind of buyer. A basket's key is (customer, day, basket id), because receipt numbers are reused.
            Without a basket id, it is an identified customer's day.
        customer_ids: Text ids, by customer code.

    Returns:
        Each line's buyer code or NONE, shape (line_count,); and by code, the columns `customer`, `day` and `buyer`.
    """
    if buyer == "customer":
        return _identify_customers(lines.customer.to_numpy(), customer_ids)
    return _identify_baskets(lines, customer_ids)


def _identify_customers(line_customers: np.ndarray, customer_ids: pd.Series) -> tuple[np.ndarray, pd.DataFrame]:
    has_lines = np.bincount(line_customers - NO_CODE, minlength=1)[1:] > 0
    code_by_customer = np.append(np.cumsum(has_lines) - 1, NO_CODE).astype(np.int32)  # index −1 maps to NONE
    customers = np.flatnonzero(has_lines).astype(np.int32)
    keys = pd.DataFrame({"customer": customers, "day": np.int32(0), "buyer": customer_ids.array.take(customers)})
    return code_by_customer[line_customers], keys


def _identify_baskets(lines: pd.DataFrame, customer_ids: pd.Series) -> tuple[np.ndarray, pd.DataFrame]:
    line_keys = pd.DataFrame({"customer": lines.customer, "day": lines.get("day", 0)})
    line_keys["basket"] = lines["basket"].fillna("") if "basket" in lines else ""
    has_basket = (line_keys.basket != "").to_numpy()
    if "day" in lines:
        has_basket = has_basket | (line_keys.customer != NO_CODE).to_numpy()
    groups = line_keys[has_basket].groupby(["customer", "day", "basket"])
    codes = np.full(len(lines), NO_CODE, np.int32)
    codes[has_basket] = groups.ngroup()

    keys = groups.size().index.to_frame(index=False).astype({"customer": np.int32, "day": np.int32, "basket": "str"})
    unnamed = keys[keys.basket == ""]
    dates = pd.array(unnamed.day.to_numpy().astype("datetime64[D]").astype(str), dtype="str")
    keys.loc[unnamed.index, "basket"] = customer_ids.array.take(unnamed.customer.to_numpy()) + " " + dates
    return codes, keys.rename(columns={"basket": "buyer"})


def deduplicate_buyer_ids(keys: pd.DataFrame) -> pd.Series:
    """Return the ids of a `BuyerKey` table, with duplicates renamed "id", "id #2" and so on in order of their day."""
    ids = keys.buyer.copy()
    is_duplicate = ids.duplicated(keep=False)
    while is_duplicate.any():  # a suffixed id can collide with an existing one
        duplicates = keys[is_duplicate].assign(buyer=ids[is_duplicate]).sort_values(["day", "customer"])
        occurrences = duplicates.groupby("buyer").cumcount() + 1
        repeats = occurrences[occurrences > 1]
        ids[repeats.index] += " #" + repeats.astype("str")
        is_duplicate = ids.duplicated(keep=False)
    return ids
