"""Simulates sales lists that follow one of Kosters et al.'s two models exactly, from points in the unit cube."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.spatial import cKDTree

from tillwise.config.choice_settings import Distance
from tillwise.runtime.errors.simulation_errors import PurchaseRangeError, TooManyLinesError

MINKOWSKI_ORDERS = {"euclidean": 2, "manhattan": 1}
MAX_LINES = 20_000_000


@dataclass(frozen=True)
class PlantedSales:
    """A simulated sales list and the coordinates that generated it.

    Attributes:
        sales: Columns customer and product, and in the option model category.
        buyers: The customers' true coordinates, indexed by id.
        products: The products' true coordinates, indexed by id.
    """

    sales: pd.DataFrame
    buyers: pd.DataFrame
    products: pd.DataFrame


def plant_product_model(
    *,
    dimensions: int = 2,
    customers: int = 500,
    products: int = 3000,
    bought: tuple[int, int] = (200, 270),
    distance: Distance = "euclidean",
    seed: int = 0,
) -> PlantedSales:
    """Simulate customers who each buy their nearest products.

    Args:
        dimensions: The number of coordinates.
        customers: The number of customers.
        products: The number of products.
        bought: The inclusive range from which each customer's number of products is drawn.
        distance: The metric.
        seed: Seeds the coordinates and the numbers of products.
    """
    min_bought, max_bought = bought
    if not 1 <= min_bought <= max_bought <= products:
        raise PurchaseRangeError(products)
    _validate_line_count(customers * max_bought)
    rng = np.random.default_rng(seed)
    customer_points = _draw_points("c", customers, dimensions, rng)
    product_points = _draw_points("p", products, dimensions, rng)
    tree = cKDTree(product_points)
    _, neighbours = tree.query(customer_points, range(1, max_bought + 1), p=MINKOWSKI_ORDERS[distance])
    purchase_counts = rng.integers(min_bought, max_bought, (customers, 1), endpoint=True)
    customer_index, rank = (np.arange(max_bought) < purchase_counts).nonzero()
    sales = {
        "customer": customer_points.index[customer_index],
        "product": product_points.index[neighbours[customer_index, rank]],
    }
    return PlantedSales(pd.DataFrame(sales), customer_points, product_points)


def plant_option_model(
    *,
    dimensions: int = 2,
    customers: int = 500,
    categories: int = 40,
    options: int = 6,
    nothing: bool = False,
    distance: Distance = "euclidean",
    seed: int = 0,
) -> PlantedSales:
    """Simulate customers who each buy the nearest option in every category.

    Args:
        dimensions: The number of coordinates.
        customers: The number of customers.
        categories: The number of categories.
        options: The number of products in each category.
        nothing: Adds an option to each category that stands for no purchase, and leaves no line.
        distance: The metric.
        seed: Seeds the coordinates.
    """
    _validate_line_count(max(customers, options) * categories)
    rng = np.random.default_rng(seed)
    option_count = options + 1 if nothing else options
    customer_points = _draw_points("c", customers, dimensions, rng)
    option_points = _draw_points("p", categories * option_count, dimensions, rng)
    points_by_category = option_points.to_numpy().reshape(categories, option_count, dimensions)
    choices = np.column_stack(
        [cKDTree(points).query(customer_points, p=MINKOWSKI_ORDERS[distance])[1] for points in points_by_category]
    )
    customer_index, category_index = (choices < options).nonzero()
    sales = {
        "customer": customer_points.index[customer_index],
        "product": option_points.index[category_index * option_count + choices[customer_index, category_index]],
        "category": _create_ids("category ", categories)[category_index],
    }
    is_product = np.arange(len(option_points)) % option_count < options
    return PlantedSales(pd.DataFrame(sales), customer_points, option_points[is_product])


def _validate_line_count(line_count: int) -> None:
    if line_count > MAX_LINES:
        raise TooManyLinesError(line_count, MAX_LINES)


def _create_ids(prefix: str, count: int) -> pd.Index:
    return prefix + pd.RangeIndex(1, count + 1).astype("str").str.zfill(len(str(count)))


def _draw_points(id_prefix: str, count: int, dimensions: int, rng: np.random.Generator) -> pd.DataFrame:
    columns = [f"x{axis + 1}" for axis in range(dimensions)]
    return pd.DataFrame(rng.random((count, dimensions)), _create_ids(id_prefix, count), columns)
