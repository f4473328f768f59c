"""Defines the settings of the choice space of Kosters et al., and of the offers that are made from it."""

from collections.abc import Collection
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from tillwise.config.base import SettingsTable
from tillwise.config.locations import UserLocation
from tillwise.config.sources import Source, Texts
from tillwise.runtime.errors.choice_errors import (
    MissingBasketColumnError,
    MissingCustomerColumnError,
    MissingProductColumnError,
)

MAX_DIMENSIONS = 64
SLATE_SIZE = 3  # in a slate
RANKING_HORIZON_DAYS = 28  # products are ranked by the probability of a purchase within this many days
PAPER_MIN_PRODUCTS = 40
DEFAULT_MIN_BUYERS = 5

Buyer = Literal["customer", "basket"]
RadiusRule = Literal["proportional", "fitted"]
Distance = Literal["euclidean", "manhattan"]


class ListSettings(SettingsTable):
    """Selects the buyers and products to fit. An unset filter's default is lowered if it would keep too little."""

    model: Literal["product", "option"] = "product"
    nothing_option: bool = False  # option model: buying nothing in a category is a choice too
    min_products: int | None = Field(None, ge=1)
    min_buyers: int | None = Field(None, ge=1)
    max_sales: int = Field(3_000_000, ge=1000)  # a longer list is reduced to a sample of its buyers


class SolverSettings(SettingsTable):
    """Configures how a space is fitted to a sales list."""

    objective: Literal["predict", "fit"] = "predict"
    radius: RadiusRule | None = None
    distance: Distance = "euclidean"
    solver: Literal["fast", "network"] = "fast"
    runs: int | None = Field(None, ge=1, le=100)  # the best is kept; 1 for the fast solver, 3 for the network
    cycles: int | None = Field(None, ge=1, le=1_000_000)  # by default, derived from the list's size

    @property
    def minimizes_list_errors(self) -> bool:
        """True if the objective is to reproduce the training list, which is the network's only objective."""
        return self.objective == "fit" or self.solver == "network"

    @property
    def radius_rule(self) -> RadiusRule:
        """The effective rule. With the paper's proportional radii, a predictive space predicts almost nothing."""
        return self.radius or ("proportional" if self.minimizes_list_errors else "fitted")


class ChoiceSettings(ListSettings, SolverSettings):
    """The `[choice]` table."""

    buyer: Buyer | None = None  # by default "customer", if the sales have customer ids
    dimensions: int | Literal["auto"] = "auto"
    clusters: int | None = Field(None, ge=1, le=1000)
    recommender: Literal["ranker", "space"] = "ranker"  # of new products
    recommendations: int = Field(10, ge=1, le=100)
    never_offer: Texts = ()  # product ids or categories, such as medicines or what is out of stock
    neighbours: int = Field(10, ge=1, le=100)
    line: tuple[str, str] | None = None  # two categories for the exact test of the paper's section 3

    @field_validator("dimensions", mode="before")
    @classmethod
    def _validate_dimensions(cls, value: Any) -> Any:
        if value != "auto" and not (type(value) is int and 1 <= value <= MAX_DIMENSIONS):
            raise ValueError(f'write "auto" or a whole number from 1 to {MAX_DIMENSIONS}')
        return value

    @model_validator(mode="after")
    def _validate_combination(self) -> Self:
        if self.nothing_option and self.model != "option":
            raise ValueError('nothing_option belongs to the option model. Set model = "option", or remove it')
        if self.line and self.line[0] == self.line[1]:
            raise ValueError("line needs two different categories")
        return self

    @property
    def list_settings(self) -> ListSettings:
        return ListSettings(**self.model_dump(include=set(ListSettings.model_fields)))

    @property
    def solver_settings(self) -> SolverSettings:
        return SolverSettings(**self.model_dump(include=set(SolverSettings.model_fields)))

    def resolve_recommender(self, *, has_ranker: bool) -> Literal["ranker", "space"]:
        """Return what ranks the new products. The space is the fallback if no ranker could be trained."""
        return self.recommender if has_ranker else "space"


def choose_buyer(requested: Buyer | None, fields: Collection[str]) -> Buyer:
    """Return the `requested` kind of buyer or the default, after checking that the sales have the `fields` for it."""
    if "product" not in fields:
        raise MissingProductColumnError
    buyer = requested or ("customer" if "customer" in fields else "basket")
    if buyer == "customer" and "customer" not in fields:
        raise MissingCustomerColumnError
    if buyer == "basket" and "basket" not in fields and not {"customer", "date"} <= set(fields):
        raise MissingBasketColumnError
    return buyer


class OfferSettings(Source):
    """The `[offers]` table."""

    path: UserLocation | None = None  # a table of what may be offered, with margins and minimum ages
    due: int = Field(2, ge=0, le=SLATE_SIZE)  # the number of a slate's offers reserved for products that are due
