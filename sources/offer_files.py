"""Reads the shop's coupons, their redemptions, and the allow list of products that may be offered."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from tillwise.analysis.ledger.catalogue import find_excluded_products
from tillwise.analysis.ledger.text import convert_to_text, is_in, normalize_text
from tillwise.analysis.offers.age_limits import AGE_LIMIT_COLUMNS
from tillwise.analysis.offers.eligibility import SCOPES, build_offer_rules, match_products
from tillwise.analysis.offers.variants import get_parents
from tillwise.config.choice_settings import OfferSettings
from tillwise.config.coupons import MAX_COUPONS, MAX_COUPONS_PER_SALE
from tillwise.config.locations import Location
from tillwise.config.settings import Settings
from tillwise.runtime.errors import UserError
from tillwise.schemas.offers import CANDIDATE_KIND_BY_AIM
from tillwise.schemas.parsing import DecimalMark
from tillwise.sources.cells.demographics import MAX_AGE
from tillwise.sources.formats.input_files import find_inputs
from tillwise.sources.lookup_tables import read_lookup_table
from tillwise.sources.user_tables import UserTable, read_table

# Each table's columns, with the other headers that they may have.
COUPON_HEADERS = ("coupon id", "coupon code", "coupon upc", "voucher", "code")
COUPON_COLUMNS = {
    "coupon": COUPON_HEADERS,
    **dict.fromkeys(SCOPES, ()),
    "value": ("face value", "discount", "amount"),
    "stock": ("available", "quantity", "limit"),
    "aim": (),
    "supplier_share": ("supplier funding", "supplier funded", "funded by supplier"),
}
ALLOW_LIST_COLUMNS = {**dict.fromkeys(SCOPES, ()), "margin": (), "min_age": ("minimum age", "age limit", "age")}
REDEMPTION_COLUMNS = {"customer": (), "coupon": COUPON_HEADERS, "date": ("redemption date", "redeemed", "redeemed at")}
MAX_STOCK = 10**9
MAX_UNKNOWN_LINE_SHARE = 0.25  # of a coupon file; with more, its product ids are probably wrong
DEFAULT_TERMS = {"aim": "reward", "supplier_share": 0.0}


def read_coupon_file(path: Location, encoding: str | None = None, sheet: tuple[str, ...] | None = None) -> UserTable:
    """Read the cells of a coupon file, for `parse_coupons`."""
    table = read_table(
        path, COUPON_COLUMNS, optional=(*SCOPES, "aim", "supplier_share"), encoding=encoding, sheet=sheet
    )
    if not len(table):
        raise UserError(f"{path.name}: there is a header and no coupon under it. Add some, or remove [coupons].")
    return table


def read_coupon_frame(frame: pd.DataFrame) -> UserTable:
    """Convert a frame of coupons to cells, for `parse_coupons`. Errors number its rows from 1."""
    for name in ("coupon", "value", "stock"):
        if name not in frame:
            raise UserError(f'The coupons have no column "{name}".')
    if frame.empty:
        raise UserError("The coupons have no rows.")
    numeric_columns = frame.select_dtypes("number").columns
    cells = {}
    for name in COUPON_COLUMNS:
        if name in frame:
            values = frame[name] if name in numeric_columns else frame[name].astype("str")
            cells[name] = convert_to_text(pa.chunked_array([pa.array(values)]).combine_chunks())
    headers = {name: name for name in cells}
    line_numbers = np.arange(1, len(frame) + 1)
    return UserTable(cells, headers, np.full(len(frame), "The coupons"), line_numbers, numeric_columns)


def parse_coupons(
    table: UserTable,
    catalogue: pd.DataFrame,
    rules: pd.DataFrame,
    decimal: DecimalMark | None = None,
    unsold_products: pd.DataFrame | None = None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Validate the coupons against an `Item` table and its `OfferRule` table.

    A coupon may have one line for each of its products. Its terms are then on one of them, or agree. A line
    with an unknown product id is skipped and counted if its coupon has a valid line, up to `MAX_UNKNOWN_LINE_SHARE`.

    Args:
        unsold_products: Rows of the user's product table. A line that names only these is skipped, and counted.

    Returns:
        The `Coupon` table, with `given_elsewhere` = 0, and the `CouponProduct` table.

    Raises:
        UserError: A cell is invalid, or a limit is exceeded.
    """
    coupon_ids = table.parse_ids("coupon")
    table.reject_rows(coupon_ids == "", "coupon", "is empty. Give each line its coupon's code")
    if coupon_ids.nunique() > MAX_COUPONS:
        raise UserError(f"{table.files[0]}: it has {coupon_ids.nunique():,} coupons, and the limit is {MAX_COUPONS:,}.")
    coupons = _parse_coupon_terms(table, coupon_ids, decimal)
    coupon_codes, _ = pd.factorize(coupon_ids, sort=True)
    matches = _match_coupon_lines(table, coupon_codes, catalogue, rules, unsold_products)
    coverage = _build_coverage(table, matches.assign(coupon=coupon_codes[matches.row]), catalogue)
    skipped_counts = np.bincount(np.delete(coupon_codes, matches.row), minlength=len(coupons))
    age_limits = rules[AGE_LIMIT_COLUMNS].iloc[coverage["product"]].groupby(coverage.coupon.to_numpy()).max()
    age_limits = age_limits.reindex(coupons.index, fill_value=0.0)
    return coupons.assign(given_elsewhere=0, skipped_lines=skipped_counts).join(age_limits), coverage


def read_unsold_products(catalogue: pd.DataFrame, settings: Settings) -> pd.DataFrame | None:
    """Return the product table's rows that are neither in the `Item` table nor in an excluded category."""
    if settings.products is None:
        return None
    encoding = settings.products.encoding or settings.transactions.encoding
    table = settings.products.model_copy(update={"encoding": encoding})
    products = read_lookup_table(find_inputs(table.path, table.sheet), table)
    excluded_ids = find_excluded_products(products, settings.exclude.categories or ())
    return products[~is_in(products["product"], catalogue["product"]) & ~is_in(products["product"], excluded_ids)]


def read_offer_rules(catalogue: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    """Return the `OfferRule` table of an `Item` table, from `never_offer` and the current allow list."""
    allow_list = _read_allow_list(settings.offers, catalogue, settings.transactions.decimal)
    # An excluded category is not in the catalogue, so it would be reported as a typo.
    excluded_categories = {normalize_text(name) for name in settings.exclude.categories or ()}
    never_offer = [name for name in settings.choice.never_offer if normalize_text(name) not in excluded_categories]
    return build_offer_rules(catalogue, never_offer, allow_list)


def read_redemptions(path: Path, date_format: str | None = None) -> pd.DataFrame:
    """Read `customer`, `coupon` and, if the file has it, `date`. An anonymous redemption has an empty `customer`."""
    table = read_table(path, REDEMPTION_COLUMNS, optional=("date",))
    redemptions = pd.DataFrame({"customer": table.parse_ids("customer"), "coupon": table.parse_ids("coupon")})
    if "date" in table:
        redemptions["date"] = pd.to_datetime(table.parse_days("date", date_format), unit="D")
    return redemptions


def _parse_coupon_terms(table: UserTable, coupon_ids: pd.Series, decimal: DecimalMark | None) -> pd.DataFrame:
    """Return `coupon`, `aim`, `value`, `stock` and `supplier_share`, with one row per coupon, sorted by id."""
    aims = table.get_texts("aim").str.lower()
    values = table.parse_numbers("value", decimal)
    stocks = table.parse_numbers("stock", decimal)
    table.reject_rows(~aims.isin(["", *CANDIDATE_KIND_BY_AIM]), "aim", 'is neither "reward" nor "trial". Correct it')
    table.reject_rows(values < 0, "value", "is negative. Write the money that the coupon takes off")
    table.reject_rows((stocks < 0) | (stocks % 1 > 0), "stock", "is not a whole number from 0 up. Correct it")
    supplier_shares = _parse_shares(table, "supplier_share", decimal)
    table.reject_rows(
        (supplier_shares < 0) | (supplier_shares > 1),
        "supplier_share",
        "is not from 0 to 1. Write the share of the value that the supplier pays, such as 0.5 or 100%",
    )
    line_terms = pd.DataFrame(
        {
            "aim": aims.mask(aims == ""),
            "value": values,
            "stock": stocks.clip(upper=MAX_STOCK),
            "supplier_share": supplier_shares,
        }
    )
    first_terms = line_terms.groupby(coupon_ids).transform("first")
    for name in line_terms:
        is_conflicting = line_terms[name].notna() & (line_terms[name] != first_terms[name])
        table.reject_rows(is_conflicting, name, "differs from an earlier line of the same coupon. Make them agree")
        if name not in DEFAULT_TERMS:
            table.reject_rows(first_terms[name].isna(), name, "is empty. Write a number")
    coupons = line_terms.groupby(coupon_ids.rename("coupon")).first().reset_index()
    return coupons.fillna(DEFAULT_TERMS).astype({"stock": np.int64})


def _match_coupon_lines(
    table: UserTable,
    coupon_codes: np.ndarray,
    catalogue: pd.DataFrame,
    rules: pd.DataFrame,
    unsold_products: pd.DataFrame | None,
) -> pd.DataFrame:
    """Return the result of `match_products`. Each line must name an allowed product, or be one that may be skipped."""
    selectors = _parse_selectors(table)
    matches = match_products(catalogue, selectors)
    is_sold = selectors.index.isin(matches.row)
    is_known = is_sold
    if unsold_products is not None and is_sold.any():  # if no line matches the sales, the ids are of another kind
        is_known = is_sold | selectors.index.isin(match_products(unsold_products, selectors).row)
    is_invalid = ~is_known
    if is_invalid.mean() <= MAX_UNKNOWN_LINE_SHARE:
        has_known_line = np.isin(coupon_codes, coupon_codes[is_known])
        is_invalid &= ~has_known_line | (selectors["product"] == "").to_numpy()
    _reject_selectors(
        table,
        selectors,
        is_invalid,
        "is not in the sales, or is in an excluded category. Correct it, remove the line, or list a product that has "
        "not sold yet in the product table",
    )
    allowed_rows = matches.row[rules.allowed.to_numpy()[matches["product"]]]
    _reject_selectors(
        table,
        selectors,
        is_sold & ~selectors.index.isin(allowed_rows),
        "is ruled out by never_offer, or by the table of what may be offered. Remove the line, or the rule",
    )
    return matches


def _build_coverage(table: UserTable, matches: pd.DataFrame, catalogue: pd.DataFrame) -> pd.DataFrame:
    """Return the `CouponProduct` table from the `coupon` and `product` codes of `matches`."""
    coverage = matches[["coupon", "product"]].astype(np.int32)
    coverage = coverage.drop_duplicates().sort_values(["product", "coupon"], ignore_index=True)
    coverage["parent"] = get_parents(catalogue)[coverage["product"]].astype(np.int32)
    coverage["buyers"] = catalogue.buyers.to_numpy()[coverage["product"]]
    if coverage.buyers.sum() > MAX_COUPONS_PER_SALE * catalogue.buyers.sum():
        raise UserError(
            f"{table.files[0]}: an average sale falls under more than {MAX_COUPONS_PER_SALE} coupons. Where many codes "
            "are the same offer, give it one line, with their number as its stock."
        )
    return coverage


def _read_allow_list(
    settings: OfferSettings, catalogue: pd.DataFrame, decimal: DecimalMark | None
) -> pd.DataFrame | None:
    """Return the columns of `SCOPES`, `margin` and `min_age`, or None if the settings name no file."""
    if settings.path is None:
        return None
    table = read_table(
        settings.path, ALLOW_LIST_COLUMNS, optional=ALLOW_LIST_COLUMNS, encoding=settings.encoding, sheet=settings.sheet
    )
    if not len(table) or not any(scope in table for scope in SCOPES):
        raise UserError(
            f"{settings.path.name}: it names nothing to offer. Give it a column product, brand or category."
        )
    selectors = _parse_selectors(table)
    margins = _parse_shares(table, "margin", decimal)
    table.reject_rows(margins > 1, "margin", "is more than the price. Write it as a share, such as 0.3 or 30%")
    min_ages = table.parse_numbers("min_age", decimal)
    table.reject_rows((min_ages < 0) | (min_ages > MAX_AGE), "min_age", "is no age. Write it in years")

    is_unmatched = ~selectors.index.isin(match_products(catalogue, selectors).row)
    if not is_unmatched.all():  # a product that has not sold yet is no error, unless no line matches
        is_unmatched &= (selectors["product"] == "").to_numpy()
    _reject_selectors(
        table, selectors, is_unmatched, "is not in the sales, or is excluded. Correct it, or remove the line"
    )
    return selectors.assign(margin=margins, min_age=min_ages)


def _parse_shares(table: UserTable, role: str, decimal: DecimalMark | None) -> pd.Series:
    """Return fractions from cells such as 0.3 or 30%, with NaN for blanks."""
    texts = table.get_texts(role)
    cells = table.columns | {role: pa.array(texts.str.removesuffix("%"), pa.string())}
    numbers = replace(table, columns=cells).parse_numbers(role, decimal)
    return numbers / np.where(texts.str.endswith("%"), 100, 1)


def _parse_selectors(table: UserTable) -> pd.DataFrame:
    """Return the columns of `SCOPES`. Each line must fill at least one."""
    selectors = pd.DataFrame(
        {
            "product": table.parse_ids("product"),
            "brand": table.get_texts("brand"),
            "category": table.get_texts("category"),
        }
    )
    first_scope = next((scope for scope in SCOPES if scope in table), "product")
    is_empty = (selectors == "").all(axis=1)
    table.reject_rows(is_empty, first_scope, "is empty. Name a product, a brand or a category on each line")
    return selectors


def _reject_selectors(table: UserTable, selectors: pd.DataFrame, is_invalid: np.ndarray, problem: str) -> None:
    """Raise `UserError` if any line `is_invalid`, naming the line's narrowest non-empty column."""
    line_scopes = (selectors != "").idxmax(axis=1)
    for scope in SCOPES:
        table.reject_rows(is_invalid & (line_scopes == scope), scope, problem)
