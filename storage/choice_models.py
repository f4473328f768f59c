"""Loads and stores sales lists, fitted choice models and their product tables."""

import pandas as pd
import pyarrow as pa

from tillwise.config.choice_settings import SolverSettings
from tillwise.schemas import choice_tables as tables
from tillwise.schemas.choice_handoffs import (
    StoredDesign,
    StoredFit,
    StoredListing,
    StoredModel,
    StoredProductTables,
    StoredSalesList,
)
from tillwise.schemas.ledger_records import Product
from tillwise.schemas.references import Ref
from tillwise.storage import store
from tillwise.storage.buyers import read_arrays, read_product_categories
lazy from tillwise.analysis.choice.assortment import Assortment
lazy from tillwise.analysis.choice.design_selection import DesignSelection
lazy from tillwise.analysis.choice.fitting import SpaceFit
lazy from tillwise.analysis.choice.listing import Listing
lazy from tillwise.analysis.choice.model import ChoiceModel
lazy from tillwise.analysis.choice.product_tables import ProductTables
lazy from tillwise.analysis.choice.sales_list import Marginals, SalesList
lazy from tillwise.analysis.choice.space import Space, build_coordinate_columns, get_coordinates


def write_listing(listing: Listing, products: Ref[Product]) -> StoredListing:
    """Store a sales list, whose product codes refer to `products`."""
    sales = listing.sales
    assortment = listing.assortment
    entries = _drop_missing(buyer=sales.rows, product=sales.columns, day=sales.days)
    columns = _drop_missing(product=assortment.products, category=assortment.categories, buyers=sales.popularity)
    sales_list = StoredSalesList(
        sales=store.write_table(pa.table(entries), tables.SaleEntry),
        rows=store.write_table(pd.DataFrame({"buyer": listing.buyer_ids, "products": sales.sizes}), tables.ListRow),
        columns=store.write_table(pa.table(columns), tables.ListColumn),
        products=products,
        shape=sales.shape,
    )
    return StoredListing(
        sales_list=sales_list, min_products=listing.min_products, min_buyers=listing.min_buyers, notes=listing.notes
    )


def load_sales_list(stored: StoredSalesList) -> SalesList:
    entries = read_arrays(stored.sales)
    categories = read_arrays(stored.columns).get("category")
    return SalesList(entries["buyer"], entries["product"], stored.shape, entries.get("day"), categories)


def write_design(selection: DesignSelection) -> StoredDesign:
    trials = None if selection.trials is None else store.write_table(selection.trials, tables.DimensionTrial)
    return StoredDesign(design=selection.design, validation=selection.validation, trials=trials, notes=selection.notes)


def write_fit(fit: SpaceFit, sales_list: StoredSalesList, settings: SolverSettings, seed: int) -> StoredFit:
    """Store a fit, with the inputs that it was made from."""
    space = fit.space
    buyers = pd.DataFrame(_drop_missing(**build_coordinate_columns(space.buyers), radius=space.radii))
    products = pd.DataFrame(_drop_missing(**build_coordinate_columns(space.products), bias=space.bias))
    model = StoredModel(
        buyers=store.write_table(buyers, tables.FittedPoint),
        products=store.write_table(products, tables.FittedPoint),
        radius_per_product=space.radius_per_product,
        sales_list=sales_list,
        settings=settings,
        seed=seed,
    )
    return StoredFit(model=model, counts=fit.counts, cycles=store.write_table(fit.cycles, tables.Cycle))


def load_choice_model(stored: StoredModel) -> ChoiceModel:
    buyers = store.read_frame(stored.buyers)
    products = store.read_frame(stored.products)
    rows = store.read_frame(stored.sales_list.rows)
    columns = read_arrays(stored.sales_list.columns)
    product_categories = read_product_categories(stored.sales_list.products)
    space = Space(
        get_coordinates(buyers),
        get_coordinates(products),
        is_manhattan=stored.settings.distance == "manhattan",
        radii=buyers.radius.to_numpy() if "radius" in buyers else None,
        radius_per_product=stored.radius_per_product,
        bias=products.bias.to_numpy() if "bias" in products else None,
    )
    return ChoiceModel(
        space=space,
        buyer_ids=None if stored.ignore_buyer_ids else rows.buyer,
        marginals=Marginals(rows.products.to_numpy(), columns["buyers"]),
        assortment=Assortment(columns["product"], columns.get("category"), product_categories),
        settings=stored.settings,
        seed=stored.seed,
    )


def write_product_tables(frames: ProductTables) -> StoredProductTables:
    return StoredProductTables(
        products=store.write_table(frames.products, tables.ProductPoint),
        clusters=store.write_table(frames.clusters, tables.Cluster),
        neighbours=store.write_table(frames.neighbours, tables.Neighbour),
        nothing=None if frames.nothing is None else store.write_table(frames.nothing, tables.NothingPoint),
        product_count=len(frames.products),
        cluster_count=len(frames.clusters),
        agreement=frames.agreement,
    )


def _drop_missing[Column](**columns: Column | None) -> dict[str, Column]:
    return {name: values for name, values in columns.items() if values is not None}
