"""Narrows the offer rules to the products that belong in a slate: real goods that are still sold."""

import re
import tomllib
from dataclasses import dataclass
from enum import StrEnum, auto
from functools import cache
from importlib.resources import files

import numpy as np
import pandas as pd

from tillwise.analysis.forecast.goal_codes import resolve_goal_codes
from tillwise.analysis.offers.near_duplicates import DuplicateIndex, build_duplicate_index
from tillwise.analysis.offers.variants import get_parents
from tillwise.config.campaign_settings import GoalSettings

CJK_CHARACTER = r"[\u3040-\u9fff]"
DEFAULT_STATUS = {"is_selling": True, "is_add_on": False, "is_often_repeated": False, "log_price": 0.0}
MIN_MARGIN = 0.001  # so that a goal's unprofitable products still rank by probability


class ExclusionReason(StrEnum):
    """Why a product that the offer rules allow is in no slate."""

    NOT_MERCHANDISE = auto()
    ADD_ON = auto()
    DISCONTINUED = auto()
    UNPROFITABLE = auto()


@dataclass(frozen=True)
class Merchandise:
    """The products from which slates are composed.

    Attributes:
        catalogue: The `Item` table.
        rules: The `OfferRule` table, in which the products of `exclusions` are not allowed.
        parents: Each product's parent code. This and the other arrays have shape (product_count,).
        unit_profits: Price times margin, or 1 for all if no margin is known.
        is_goal: All false without a goal.
        is_rival: Not in the goal, but in a category with a product that is.
        exclusions: For each reason, the codes of the otherwise allowed products that it is the first to exclude.
    """

    catalogue: pd.DataFrame
    rules: pd.DataFrame
    duplicate_index: DuplicateIndex
    parents: np.ndarray
    unit_profits: np.ndarray
    is_often_repeated: np.ndarray
    is_goal: np.ndarray
    is_rival: np.ndarray
    exclusions: dict[ExclusionReason, np.ndarray]


def select_merchandise(
    catalogue: pd.DataFrame, rules: pd.DataFrame, statuses: pd.DataFrame | None, goal: GoalSettings | None = None
) -> Merchandise:
    """Combine the `Item`, `OfferRule` and `ProductStatus` tables.

    Without `statuses`, every product counts as still sold. No reason excludes all the allowed products of `goal`.

    Raises:
        UserError: `goal` has a name that is not in `catalogue`.
    """
    if statuses is None:
        statuses = pd.DataFrame(DEFAULT_STATUS, catalogue.index)
    log_prices = statuses.log_price.to_numpy(float)
    margins = rules.margin.fillna(catalogue.margin) if "margin" in catalogue else rules.margin
    unit_profits = np.ones(len(rules))
    if margins.notna().any():
        unit_profits = margins.fillna(margins.median()).clip(lower=MIN_MARGIN).to_numpy() * np.exp(log_prices)

    is_goal = _find_goal_products(catalogue, goal)
    masks = {
        ExclusionReason.NOT_MERCHANDISE: ~rules.is_listed_by_id & ~is_merchandise(catalogue),
        ExclusionReason.ADD_ON: ~rules.is_listed_by_id & statuses.is_add_on,
        ExclusionReason.DISCONTINUED: ~statuses.is_selling,
        ExclusionReason.UNPROFITABLE: margins <= 0,
    }
    is_allowed = rules.allowed
    exclusions = {}
    for reason, mask in masks.items():
        is_excluded = is_allowed & mask
        if not (is_allowed & is_goal & ~is_excluded).any():
            is_excluded &= ~is_goal
        exclusions[reason] = np.flatnonzero(is_excluded)
        is_allowed = is_allowed & ~is_excluded
    goal_categories = catalogue.category[is_goal & is_allowed].dropna().unique()
    return Merchandise(
        catalogue=catalogue,
        rules=rules.assign(allowed=is_allowed),
        duplicate_index=build_duplicate_index(catalogue, log_prices),
        parents=get_parents(catalogue),
        unit_profits=unit_profits,
        is_often_repeated=statuses.is_often_repeated.to_numpy(),
        is_goal=is_goal,
        is_rival=catalogue.category.isin(goal_categories).to_numpy() & ~is_goal,
        exclusions=exclusions,
    )


def exclude_add_ons(rules: pd.DataFrame, statuses: pd.DataFrame | None) -> pd.DataFrame:
    """Return the `OfferRule` table in which add-ons are not allowed, unless the user's table names them by id."""
    if statuses is None:
        return rules
    return rules.assign(allowed=rules.allowed & (rules.is_listed_by_id | ~statuses.is_add_on))


def is_merchandise(catalogue: pd.DataFrame) -> np.ndarray:
    """Return a mask of the `Item` rows whose name and category have no word from `not_merchandise.toml`."""
    has_match = np.zeros(len(catalogue), bool)
    for column, pattern in _build_patterns().items():
        codes, texts = pd.factorize(catalogue[column].fillna(""))
        words = texts.str.normalize("NFKC").str.lower().str.replace(r"[^\pL]+", " ", regex=True).str.strip()
        has_match |= np.asarray(words.str.contains(pattern))[codes]
    return ~has_match


def _find_goal_products(catalogue: pd.DataFrame, goal: GoalSettings | None) -> np.ndarray:
    is_goal = np.zeros(len(catalogue), bool)
    if goal is not None:
        # With the catalogue as the table of categories, the category codes are the rows of their products.
        codes = resolve_goal_codes(catalogue, catalogue, **goal.model_dump())
        is_goal[[*codes.products, *codes.categories]] = True
    return is_goal


@cache
def _build_patterns() -> dict[str, str]:
    """Return the regular expression of non-merchandise for each catalogue column."""
    word_lists = tomllib.loads(files(__package__).joinpath("not_merchandise.toml").read_text(encoding="utf-8"))
    unspaced_words = [word for word in word_lists["anywhere"] if re.match(CJK_CHARACTER, word)]
    anywhere_pattern = f"(?:^| )(?:{'|'.join(word_lists['anywhere'])})s?(?: |$)|{'|'.join(unspaced_words)}"
    whole_name_pattern = f"^(?:{'|'.join(word_lists['alone'])})s?$"
    return {"category": anywhere_pattern, "name": f"{anywhere_pattern}|{whole_name_pattern}"}
