"""Fits the choice space, and makes offers, from a data frame of sales."""

import datetime
from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cached_property

import pandas as pd

from tillwise.analysis.choice.design_selection import select_design
from tillwise.analysis.choice.fitting import fit_shuffled, fit_space
from tillwise.analysis.choice.listing import list_sales
from tillwise.analysis.choice.model import ChoiceModel
from tillwise.analysis.choice.product_tables import ProductTables, build_product_tables
from tillwise.analysis.offers.eligibility import build_offer_rules
from tillwise.analysis.offers.merchandise import exclude_add_ons, select_merchandise
from tillwise.analysis.offers.ranker import Ranker
from tillwise.analysis.offers.recommenders import (
    Recommender,
    Recommenders,
    build_recommenders,
    decode_ranking,
    recommend_by_rules,
)
from tillwise.analysis.offers.shortlists import shortlist_offers
from tillwise.analysis.offers.slate_filling import compose_slates
from tillwise.analysis.offers.variants import get_parents
from tillwise.config.campaign_settings import GoalSettings
from tillwise.config.choice_settings import ChoiceSettings, OfferSettings, choose_buyer
from tillwise.library.frame_sales import FrameSales, build_recipients
from tillwise.report.messages import render_note
from tillwise.runtime.errors import UnsupportedError, UserError
from tillwise.schemas.choice_tables import Agreement, ErrorCounts, Validation
from tillwise.schemas.offers import CandidateKind, HitRates
from tillwise.schemas.periods import to_day


class ChoiceSpace:
    """Buyers and products as points, fitted to who bought what (Kosters, La Poutré and van Wezel, 1997).

        space = ChoiceSpace.fit(sales, ChoiceSettings(dimensions=8))
        space.recommend(count=3)

    The tables and figures are those of a run's `choice` directory. The properties are computed on first access.
    Coordinates are the columns `x1` to `xk`. They, the radii and the distances share one arbitrary unit.

    Attributes:
        counts: The confusion matrix over all (buyer, product) pairs that the space was fitted to.
        held_out: Scores on held-out purchases, or None if there are too few to hold out.
        cycles: The errors per sale, by run and cycle.
        trials: The scores of each dimension tried, or None with `held_out`.
        notes: Sentences about lowered filters, sampling and weak results.
    """

    counts: ErrorCounts
    held_out: Validation | None
    cycles: pd.DataFrame
    trials: pd.DataFrame | None
    notes: tuple[str, ...]

    @classmethod
    def fit(cls, sales: pd.DataFrame, settings: ChoiceSettings | None = None, *, seed: int = 0) -> ChoiceSpace:
        """Fit the space.

        Args:
            sales: A row for each line, with `product`, and `customer` or `basket`. Optional columns are `date` (as
                dates), `amount` (in currency units), `quantity`, `category`, `brand`, `product_name`,
                `parent_product` and the customer's `age` (in years). Ids keep their type, except that baskets become
                text. A blank id counts as missing.
            settings: The keys of `[choice]`.
            seed: Seeds every random choice.

        Raises:
            UnsupportedError: The sales cannot support a space.
            UserError: A column has the wrong type.
        """
        return cls(sales, settings or ChoiceSettings(), seed)

    def __init__(self, sales: pd.DataFrame, settings: ChoiceSettings, seed: int) -> None:
        self.settings = settings
        fields = _list_fields(sales)
        buyer = choose_buyer(settings.buyer, fields)
        self._sales = FrameSales(sales)
        self._has_customers = "customer" in fields
        self._buyers = self._sales.encode_buyers(sales, buyer)
        self._customers = self._buyers
        if buyer == "basket" and self._has_customers:
            self._customers = self._sales.encode_buyers(sales, "customer")
        buyers = self._buyers.buyers
        self._catalogue = self._sales.build_catalogue(buyers)

        solver_settings = settings.solver_settings
        listing = list_sales([buyers], buyers.log.pairs.sizes, self._sales.categories, settings.list_settings)
        selection = select_design(listing.sales, settings.dimensions, solver_settings, seed)
        fit = fit_space(listing.sales, selection.design, solver_settings, seed)
        self._sales_list = listing.sales
        self._design = selection.design
        self._model = ChoiceModel(
            fit.space, listing.buyer_ids, listing.sales.marginals, listing.assortment, solver_settings, seed
        )
        self.counts = fit.counts
        self.held_out = selection.validation
        self.cycles = fit.cycles
        self.trials = selection.trials
        self.notes = tuple(map(render_note, listing.notes + selection.notes))

    def __repr__(self) -> str:
        buyer_count, product_count = self._sales_list.shape
        return f"<ChoiceSpace: {buyer_count:,} buyers and {product_count:,} products in {self.dimensions} dimensions>"

    @property
    def dimensions(self) -> int:
        """The number of coordinates, k."""
        return self._design.dimensions

    @cached_property
    def buyers(self) -> pd.DataFrame:
        """A row for each buyer: `buyer`, `products`, `light`, `radius` and the coordinates."""
        return self._model.locate_buyers(self._buyers.buyers).assign(buyer=self._buyers.ids)

    @property
    def products(self) -> pd.DataFrame:
        """A row for each product in the space, with its `cluster` and coordinates, the most bought first."""
        return self._product_tables.products

    @property
    def neighbours(self) -> pd.DataFrame:
        """Each product's nearest products: `product`, `rank`, `neighbour` and `distance`."""
        return self._product_tables.neighbours

    @property
    def nothing(self) -> pd.DataFrame:
        """The coordinates of buying nothing in each `category`."""
        if self._product_tables.nothing is None:
            raise UserError("This space has no option of buying nothing. Fit it with nothing_option=True.")
        return self._product_tables.nothing

    @property
    def clusters(self) -> pd.DataFrame:
        """A row for each cluster of products, the largest first."""
        return self._product_tables.clusters

    @property
    def agreement(self) -> Agreement | None:
        """The adjusted mutual information of the clusters and the categories, or None without categories."""
        return self._product_tables.agreement

    @cached_property
    def shuffled(self) -> ErrorCounts:
        """The errors of the same fit on a shuffled list. This takes as long as the fit did."""
        return fit_shuffled(self._sales_list, self._design, self._model.settings, self._model.seed)

    @property
    def hit_rates(self) -> dict[CandidateKind, HitRates]:
        """The ranker's backtest on the latest weeks. It is empty without customers and four weeks of dates."""
        return self._ranker.hit_rates if self._ranker else {}

    def place(self, sales: pd.DataFrame) -> pd.DataFrame:
        """Embed other buyers, while the products stay fixed.

        Args:
            sales: Lines as for `fit`. Products outside the space are ignored.

        Returns:
            A row for each buyer of `sales`, with the columns of `buyers`.
        """
        encoded = self._sales.encode_buyers(sales, choose_buyer(self.settings.buyer, _list_fields(sales)))
        return replace(self._model, buyer_ids=None).locate_buyers(encoded.buyers).assign(buyer=encoded.ids)

    def recommend(
        self, sales: pd.DataFrame | None = None, *, count: int | None = None, exclude: Collection[object] = ()
    ) -> pd.DataFrame:
        """Rank the products that each customer has not bought.

        Without dates, or with `recommender="space"`, the products are the nearest in the space.

        Args:
            sales: Other customers' lines, as for `fit`. By default, the customers are those of `fit`.
            count: Products for each customer; by default `settings.recommendations`.
            exclude: Product ids or categories, in addition to `settings.never_offer`.

        Returns:
            `customer`, `rank` and `product`. Rank 1 is the likeliest purchase.
        """
        recommenders = self._build_recommenders(for_other_sales=sales is not None)
        return self._rank_products(recommenders["new"], sales, count, exclude)

    def buy_again(
        self, sales: pd.DataFrame | None = None, *, count: int | None = None, exclude: Collection[object] = ()
    ) -> pd.DataFrame:
        """Rank the products that each customer has bought before. The arguments are those of `recommend`.

        Returns:
            `customer`, `rank` and `product`, with the `chance` of a purchase within 28 days and when it is `due`.

        Raises:
            UnsupportedError: The sales of `fit` have no customers, or less than four weeks of dates.
        """
        recommenders = self._build_recommenders(for_other_sales=sales is not None)
        if "again" not in recommenders:
            raise UnsupportedError("Buying again needs the columns customer and date, with four weeks of sales.")
        return self._rank_products(recommenders["again"], sales, count, exclude)

    def slates(
        self,
        customers: Iterable[object],
        *,
        start: datetime.date | None = None,
        due: int = OfferSettings().due,
        last_offers: pd.DataFrame | None = None,
        exclude: Collection[object] = (),
        categories: Collection[object] = (),
        brands: Collection[object] = (),
        products: Collection[object] = (),
    ) -> pd.DataFrame:
        """Select three offers for each customer, as a run does for its list.

        Args:
            customers: Ids in descending order of priority.
            start: The campaign's first day; by default the day after the last sale.
            due: How many of the offers are products that are due to be bought again, if any are.
            last_offers: The previous campaign's offers, as `customer` and `product`.
            exclude: Product ids or categories, in addition to `settings.never_offer`.
            categories: With `brands` and `products`, the campaign's goal, whose products lead every slate.
            brands: Brand names, which are matched case-insensitively, as are `categories`.
            products: Product ids.

        Returns:
            A row for each distinct customer, with `offer_1` to `offer_3` and their details.

        Raises:
            UserError: A name in the goal or in `exclude` is not in the sales.
        """
        recipients, customer_ids = build_recipients(customers)
        goal = _build_goal(categories=categories, brands=brands, products=products)
        merchandise = select_merchandise(self._catalogue, self._build_rules(exclude), self._statuses, goal)
        if last_offers is not None:
            last_offers = last_offers[["customer", "product"]].astype("str")
        start_day = to_day(start) if start else self._sales.last_day + 1
        recommenders = self._build_recommenders(allow_substitutes=True)
        shortlists = shortlist_offers(
            self._customers.buyers, recipients.customer, last_offers, merchandise, recommenders, start_day
        )
        table = compose_slates(shortlists, recipients, merchandise, OfferSettings(due=due).due).table
        offers = {name: self._sales.restore_product_ids(table[name]) for name in table.filter(regex=r"^offer_\d$")}
        return table.assign(customer=customer_ids, **offers)

    @cached_property
    def _product_tables(self) -> ProductTables:
        tables = build_product_tables(self._model, self._catalogue, self.settings.clusters, self.settings.neighbours)
        restore_ids = self._sales.restore_product_ids
        products = tables.products.assign(product=restore_ids(tables.products["product"]))
        neighbours = tables.neighbours.assign(
            product=restore_ids(tables.neighbours["product"]), neighbour=restore_ids(tables.neighbours["neighbour"])
        )
        return replace(tables, products=products, neighbours=neighbours)

    @cached_property
    def _ranker(self) -> Ranker | None:
        if not self._has_customers:
            return None
        try:
            return self._sales.fit_product_ranker(
                self._customers.buyers, get_parents(self._catalogue), self._model.seed
            )
        except UnsupportedError:
            return None

    @property
    def _statuses(self) -> pd.DataFrame | None:
        return self._ranker.statuses if self._ranker else None

    def _build_recommenders(self, *, for_other_sales: bool = False, allow_substitutes: bool = False) -> Recommenders:
        if self.settings.resolve_recommender(has_ranker=self._ranker is not None) == "ranker":
            return build_recommenders(self._ranker, None, self._catalogue, allow_substitutes=allow_substitutes)
        model = self._model
        if for_other_sales or self._customers is not self._buyers:
            model = replace(model, buyer_ids=None)
        return build_recommenders(self._ranker, model, self._catalogue, allow_substitutes=allow_substitutes)

    def _build_rules(self, exclude: Collection[object]) -> pd.DataFrame:
        return build_offer_rules(self._catalogue, [*self.settings.never_offer, *exclude])

    def _rank_products(
        self, recommender: Recommender, sales: pd.DataFrame | None, count: int | None, exclude: Collection[object]
    ) -> pd.DataFrame:
        if count is None:
            count = self.settings.recommendations
        if count < 1:
            raise UserError("count must be at least 1.")
        customers = self._customers
        if sales is not None:
            customers = self._sales.encode_buyers(sales, choose_buyer(None, _list_fields(sales)))
        rules = exclude_add_ons(self._build_rules(exclude), self._statuses)
        ranking = recommend_by_rules(recommender, customers.buyers, rules, count)
        return decode_ranking(ranking, customers.ids, self._sales.product_ids)


def _build_goal(**names_by_key: Collection[object]) -> GoalSettings | None:
    """Return the goal with these keys of `[goal]`, or None if they name nothing."""
    texts_by_key = {}
    for key, names in names_by_key.items():
        texts_by_key[key] = (names,) if isinstance(names, str) else tuple(map(str, names))
    return GoalSettings(**texts_by_key) if any(texts_by_key.values()) else None


def _list_fields(sales: pd.DataFrame) -> set[str]:
    """Return the column names. As in the commands, a `customer` column with only blank ids counts as absent."""
    fields = set(sales.columns)
    if "customer" in fields and len(sales):
        customer_ids = sales["customer"].drop_duplicates().dropna().astype("str")
        if (customer_ids.str.strip() == "").all():
            fields.remove("customer")
    return fields
