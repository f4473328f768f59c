"""Groups the sizes and colours of one product, by the `parent_product` column or else by their names.

A group's parent code is the lowest product code in it. So a log of parents has the same shape as a log of products.
"""

import numpy as np
import pandas as pd

from tillwise.analysis.offers.variant_names import (
    TITLE_SEPARATOR,
    NameParts,
    get_size_system,
    split_name,
    split_words,
)
lazy from tillwise.analysis.choice.purchases import Buyers, log_purchases

NO_PARENT_VALUES = ("", "0")  # WooCommerce writes 0
MIN_OPTION_SHARE = 0.5  # of a title's names. Below it, the title may be a brand or an author
MAX_PRODUCTS_PER_NAME = 2  # on average. Above it, the names are types of product
MIN_CATALOGUE_SHARE = 0.01  # of the names. Below it, the form is a coincidence


def describe_variants(catalogue: pd.DataFrame) -> pd.DataFrame:
    """Return the variant columns of the `Item` table `catalogue`, or no columns if no product is a variant."""
    name_parts = _split_names(catalogue)
    if "parent_product" in catalogue:
        group_keys = catalogue.parent_product[~catalogue.parent_product.isin(NO_PARENT_VALUES)]
    else:
        group_keys = name_parts.group
    codes = catalogue.index.to_series()
    parents = codes[group_keys.index].groupby(group_keys).transform("min").reindex(codes).fillna(codes)
    has_siblings = parents.duplicated(keep=False)
    if not has_siblings.any() and name_parts.empty:
        return catalogue[[]]

    unsplit_names = catalogue["name"][has_siblings].drop(name_parts.index, errors="ignore")
    labels = pd.concat([name_parts[["title", "suffix"]], _split_by_shared_words(unsplit_names, parents)])
    suffix_codes, suffixes = pd.factorize(labels.suffix.reindex(codes).fillna(""))
    options = pd.DataFrame(map(_parse_suffix, suffixes), columns=["size", "size_system", "option"]).iloc[suffix_codes]
    return pd.DataFrame(
        {
            "parent": parents.to_numpy(np.int32),
            "title": labels.title.reindex(codes).fillna(catalogue["name"]).astype("str").array,
            "size": options["size"].astype("str").array,
            "size_system": options.size_system.to_numpy(np.int8),
            "option": options.option.astype("str").array,
        }
    )


def get_parents(catalogue: pd.DataFrame) -> np.ndarray:
    """Return the parent code of each row of an `Item` table. A product without variants is its own parent."""
    if "parent" in catalogue:
        return catalogue.parent.to_numpy(np.int64)
    return np.arange(len(catalogue))


def merge_variants(buyers: Buyers, parents: np.ndarray) -> Buyers:
    """Return the buyers with every purchase attributed to its product's parent."""
    if np.array_equal(parents, np.arange(len(parents))):
        return buyers
    log = buyers.log
    lines = pd.DataFrame(
        {"product": parents[log.product], "day": log.day, "quantity": log.quantity, "amount": log.spend}
    )
    return Buyers(buyers.ids, log_purchases(log.buyer, lines, log.shape), buyers.ages)


def _split_names(catalogue: pd.DataFrame) -> pd.DataFrame:
    """Return the `NameParts` and a `group` number of the products whose names are safely "title - variant"."""
    products = catalogue[catalogue["name"].str.contains(f".{TITLE_SEPARATOR}.")]
    parts = pd.DataFrame(map(split_name, products["name"]), products.index, list(NameParts._fields))
    parts = parts.astype({"title": "str", "suffix": "str", "is_option": bool})
    keys = products.filter(["category", "brand"]).assign(title=parts.title.str.casefold())
    parts["group"] = keys.groupby(list(keys), dropna=False).ngroup()
    groups = parts.groupby("group")
    has_options = groups.is_option.transform("mean") >= MIN_OPTION_SHARE
    products_per_name = groups.suffix.transform("size") / groups.suffix.transform("nunique")
    parts = parts[has_options & (products_per_name <= MAX_PRODUCTS_PER_NAME)]
    return parts if len(parts) >= MIN_CATALOGUE_SHARE * len(catalogue) else parts[:0]


def _split_by_shared_words(names: pd.Series, parents: pd.Series) -> pd.DataFrame:
    """Return a `title` of the words that all siblings among `names` have, and a `suffix` of the others."""
    word_lists = [split_words(name) for name in names]
    name_parents = parents[names.index].tolist()
    shared_words: dict[int, set[str]] = {}
    for parent, words in zip(name_parents, word_lists, strict=True):
        shared_words[parent] = shared_words.get(parent, set(words)) & set(words)
    rows = []
    for name, parent, words in zip(names, name_parents, word_lists, strict=True):
        title = " ".join(word for word in words if word in shared_words[parent])
        suffix = " ".join(word for word in words if word not in shared_words[parent])
        rows.append((title, suffix) if title else (name, ""))  # names that share no word are codes
    return pd.DataFrame(rows, names.index, ["title", "suffix"], dtype="str")


def _parse_suffix(suffix: str) -> tuple[str, int, str]:
    """Return the size, its `SizeSystem`, and the other words."""
    words = split_words(suffix)
    size_words = [word for word in words if get_size_system([word])]
    other_words = [word for word in words if word not in size_words]
    return " ".join(size_words), get_size_system(size_words), " ".join(other_words)
