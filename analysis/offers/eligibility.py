"""Builds each product's offer rule from `never_offer`, the user's table and the default age limits."""

from collections.abc import Collection, Iterable
from functools import reduce
from operator import add

import numpy as np
import pandas as pd

from tillwise.analysis.ledger.text import normalize_column, to_string_array
from tillwise.analysis.offers.age_limits import DEFAULT_MIN_AGE, is_age_restricted
from tillwise.analysis.offers.variants import describe_variants
from tillwise.runtime.errors import find_closest_name
from tillwise.runtime.errors.offers_errors import UnknownExclusionError

SCOPES = ("product", "brand", "category")  # the columns by which a user's table selects products, narrowest first


def build_catalogue(
    products: pd.DataFrame, category_names: pd.Series, totals: Iterable[pd.DataFrame] = ()
) -> pd.DataFrame:
    """Build the `Item` table from the ledger's `Product` table and each bucket's `ProductTotal` table.

    Without `totals`, it has only the columns that the offer rules need.
    """
    catalogue = products.assign(category=category_names.array.take(products.category.to_numpy(), allow_fill=True))
    if not totals:
        return catalogue
    return catalogue.join([reduce(add, totals), describe_variants(catalogue)])


def match_products(catalogue: pd.DataFrame, selectors: pd.DataFrame) -> pd.DataFrame:
    """Find the products that each row of `selectors` names by its narrowest non-empty column of `SCOPES`.

    Product ids must match exactly. Brands and categories may differ in letter case.

    Returns:
        One row per match: `row`, a position in `selectors`; `product`, a code; and `scope`, an index into `SCOPES`.
    """
    remaining = selectors.reindex(columns=list(SCOPES)).astype("str").fillna("").reset_index(drop=True)
    matches = []
    for scope_index, scope in enumerate(SCOPES):
        is_filled = remaining[scope] != ""
        names = remaining[scope][is_filled]
        remaining = remaining[~is_filled]
        searched_products = catalogue if len(names) else catalogue[:0]  # folding every name is the main cost
        catalogue_names = searched_products.reindex(columns=[scope])[scope].astype("str").fillna("")
        selector_keys = pd.DataFrame({"row": names.index, "key": _build_match_keys(names, scope)})
        product_keys = pd.DataFrame(
            {"product": range(len(catalogue_names)), "key": _build_match_keys(catalogue_names, scope)}
        )
        matches.append(selector_keys.merge(product_keys).drop(columns="key").assign(scope=scope_index))
    return pd.concat(matches, ignore_index=True)


def build_offer_rules(
    catalogue: pd.DataFrame, never_offer: Collection[object], allow_list: pd.DataFrame | None = None
) -> pd.DataFrame:
    """Return the `OfferRule` of each row of the `Item` table `catalogue`.

    Args:
        never_offer: Product ids and category names.
        allow_list: The user's table, with columns of `SCOPES` and optionally `margin` and `min_age`. Only the products
            that it names are allowed. Among several rows for a product, the highest `min_age` applies, and the
            `margin` of the narrowest row that has one. Any `min_age`, even 0, replaces the default age limit.

    Raises:
        UnknownExclusionError: An entry of `never_offer` matches no product.
    """
    defaults = {"allowed": True, "is_listed_by_id": False, "min_age": np.nan, "margin": np.nan}
    rules = pd.DataFrame(defaults, catalogue.index)
    if allow_list is not None:
        matches = match_products(catalogue, allow_list).sort_values(["scope", "row"])
        matched_terms = allow_list.reindex(columns=["margin", "min_age"]).iloc[matches.row]
        terms_by_product = matched_terms.groupby(matches["product"].to_numpy())
        rules["margin"] = terms_by_product.margin.first()
        rules["min_age"] = terms_by_product.min_age.max()
        rules["allowed"] = rules.index.isin(matches["product"]) & ~(rules.margin <= 0)
        rules["is_listed_by_id"] = rules.index.isin(matches["product"][matches.scope == SCOPES.index("product")])
    rules.loc[_find_excluded_products(catalogue, never_offer), "allowed"] = False
    rules["default_min_age"] = np.where(rules.min_age.isna() & is_age_restricted(catalogue), DEFAULT_MIN_AGE, 0.0)
    return rules.fillna({"min_age": 0.0})


def _build_match_keys(names: pd.Series, scope: str) -> pd.api.extensions.ExtensionArray:
    if scope == "product":
        return names.array
    return normalize_column(to_string_array(names)).to_pandas().array


def _find_excluded_products(catalogue: pd.DataFrame, never_offer: Collection[object]) -> np.ndarray:
    """Return product codes. An entry without a match is an error, since a typo would leave its product on offer."""
    names = [str(name).strip() for name in never_offer]
    matches = pd.concat(match_products(catalogue, pd.DataFrame({scope: names})) for scope in ("product", "category"))
    matched_rows = set(matches.row)
    for row, name in enumerate(names):
        if row not in matched_rows:
            valid_names = [*catalogue["product"], *catalogue.category.dropna().unique()]
            raise UnknownExclusionError(name, find_closest_name(name, valid_names))
    return matches["product"].unique()
