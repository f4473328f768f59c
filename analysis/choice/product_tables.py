"""Builds the published tables about products: their coordinates, clusters and neighbours."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from tillwise.analysis.choice.clusters import compute_agreement, describe_clusters, find_clusters
from tillwise.analysis.choice.map_projection import LAYOUT_NEIGHBOUR_COUNT, compute_map_layout, find_neighbours
from tillwise.analysis.choice.model import ChoiceModel
from tillwise.analysis.choice.search import rank_within_rows
from tillwise.analysis.choice.space import build_coordinate_columns
from tillwise.schemas.choice_tables import Agreement


@dataclass(frozen=True)
class ProductTables:
    """Tables with the schemas of `schemas.choice`."""

    products: pd.DataFrame  # ProductPoint
    neighbours: pd.DataFrame  # Neighbour
    clusters: pd.DataFrame  # Cluster
    nothing: pd.DataFrame | None  # NothingPoint
    agreement: Agreement | None


def build_product_tables(
    model: ChoiceModel, catalogue: pd.DataFrame, cluster_count: int | None, neighbour_count: int
) -> ProductTables:
    """Cluster and map the model's products. `catalogue` is the `Item` table, by product code."""
    space = model.space
    columns = np.flatnonzero(model.assortment.is_product)
    buyer_counts = catalogue.buyers.to_numpy()[model.assortment.products[columns]]
    columns = columns[np.argsort(-buyer_counts, kind="stable")]
    products = catalogue[["product", "name", "category", "buyers"]].iloc[model.assortment.products[columns]]
    products = products.reset_index(drop=True)
    embeddings = space.product_embeddings[columns]

    search_count = max(neighbour_count, LAYOUT_NEIGHBOUR_COUNT)
    rows, neighbours, distances = find_neighbours(embeddings, search_count, space.is_manhattan)
    ranks = rank_within_rows(rows)
    is_edge = ranks <= LAYOUT_NEIGHBOUR_COUNT
    products["cluster"] = find_clusters(embeddings, products.buyers.to_numpy(), cluster_count, model.seed)
    products[["map_x", "map_y"]] = compute_map_layout(embeddings, rows[is_edge], neighbours[is_edge], model.seed)
    ids = products["product"].array
    neighbour_table = pd.DataFrame(
        {"product": ids.take(rows), "rank": ranks, "neighbour": ids.take(neighbours), "distance": distances}
    )
    return ProductTables(
        products=products.assign(**build_coordinate_columns(space.products[columns])),
        neighbours=neighbour_table[ranks <= neighbour_count].reset_index(drop=True),
        clusters=describe_clusters(products),
        nothing=_build_nothing_table(model, catalogue),
        agreement=compute_agreement(products, model.seed),
    )


def _build_nothing_table(model: ChoiceModel, catalogue: pd.DataFrame) -> pd.DataFrame | None:
    assortment = model.assortment
    is_nothing = ~assortment.is_product
    if assortment.categories is None or not is_nothing.any():
        return None
    names_by_code = catalogue.category.groupby(assortment.product_categories).first()
    names = names_by_code[assortment.categories[is_nothing]]
    return pd.DataFrame({"category": names.array} | build_coordinate_columns(model.space.products[is_nothing]))
