"""Tests whether one number, such as price, explains the choices in two categories exactly (the paper's section 3).

Options are the nodes of the sales graph, and each pair that a buyer chose is an edge. A layout on a line exists if
and only if the graph has no cycle and no subgraph H: a node with three branches that are each two edges long.
"""

from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from tillwise.analysis.choice.assortment import flag_top_spend_products
from tillwise.analysis.choice.purchases import Buyers
from tillwise.runtime.errors.choice_errors import UnknownLineCategoryError
from tillwise.schemas.choice_tables import LineObstacle

type Graph = dict[int, list[int]]  # the first category's options are the even nodes, and the second's the odd ones
type Edge = tuple[int, int]

H_BRANCH_COUNT = 3


@dataclass(frozen=True)
class LineLayout:
    """A layout on a line, or a proof that none exists.

    Attributes:
        obstacle: The subgraph that prevents a layout, or None.
        pairs: A row for each pair of options: `first`, `second`, and the number of `buyers`. Without an obstacle, `x`
            is those buyers' position, and `first_x` and `second_x` are the options', all within [0, 1]. With one, the
            rows are only the obstacle's edges, and the positions are NaN.
    """

    obstacle: LineObstacle | None
    pairs: pd.DataFrame


def lay_out_categories(
    buckets: Iterable[Buyers], catalogue: pd.DataFrame, categories: tuple[str, str]
) -> tuple[LineLayout, int]:
    """Lay out two categories, in which a buyer's option is the product that they spent most on.

    Args:
        buckets: All buyers, read one bucket at a time.
        catalogue: The `Item` table.
        categories: The categories' names.

    Returns:
        The layout, and the number of buyers who bought in both categories.
    """
    product_categories, category_names = pd.factorize(catalogue.category)
    for name in categories:
        if name not in category_names:
            raise UnknownLineCategoryError(name, list(category_names))
    choices: dict[str, list[pd.Series]] = {name: [] for name in categories}
    for buyers in buckets:
        purchases = buyers.log.sum_by_pair()
        chosen = purchases.pairs.filter_sales(flag_top_spend_products(purchases, product_categories))
        for name in categories:
            sales = chosen.filter_sales(product_categories[chosen.columns] == category_names.get_loc(name))
            product_ids = catalogue["product"].array.take(sales.columns)
            choices[name].append(pd.Series(product_ids, index=buyers.ids.array.take(sales.rows)))
    first = pd.concat(choices[categories[0]])
    second = pd.concat(choices[categories[1]])
    return lay_out_on_line(first, second), len(first.index.intersection(second.index))


def lay_out_on_line(first: pd.Series, second: pd.Series) -> LineLayout:
    """Position buyers and options on a line, so that each buyer is nearest to the options that they chose.

    Args:
        first: Each buyer's option in the first category, indexed by buyer.
        second: The same for the second category. A buyer who is missing from either series is ignored.
    """
    choices = pd.DataFrame({"first": first, "second": second})
    pairs = choices.groupby(["first", "second"]).size().reset_index(name="buyers")
    first_nodes = (2 * pd.factorize(pairs["first"])[0]).tolist()
    second_nodes = (2 * pd.factorize(pairs["second"])[0] + 1).tolist()
    row_by_edge = {edge: row for row, edge in enumerate(zip(first_nodes, second_nodes, strict=True))}
    graph: Graph = defaultdict(list)
    for first_node, second_node in row_by_edge:
        graph[first_node].append(second_node)
        graph[second_node].append(first_node)

    obstacle, edges = _find_obstacle(graph)
    if obstacle is None:
        edges = _order_edges(graph)
    edges = [(end, start) if start % 2 else (start, end) for start, end in edges]  # the even node first
    table = pairs.iloc[[row_by_edge[edge] for edge in edges]].reset_index(drop=True)
    positions = np.full((len(edges), 3), np.nan)
    if obstacle is None and edges:
        positions = _assign_positions(edges)
    table[["x", "first_x", "second_x"]] = positions
    return LineLayout(obstacle, table)


def _find_obstacle(graph: Graph) -> tuple[LineObstacle | None, list[Edge]]:
    edges = _find_cycle(graph)
    if edges:
        return LineObstacle.CYCLE, edges
    edges = _find_subgraph_h(graph)
    if edges:
        return LineObstacle.SUBGRAPH_H, edges
    return None, []


def _find_cycle(graph: Graph) -> list[Edge]:
    """Return the edges of the first cycle that a breadth-first search finds, or an empty list."""
    parents: dict[int, int] = {}
    for root in graph:
        if root in parents:
            continue
        parents[root] = root
        queue = deque([root])
        while queue:
            node = queue.popleft()
            for neighbour in graph[node]:
                if neighbour not in parents:
                    parents[neighbour] = node
                    queue.append(neighbour)
                elif neighbour != parents[node]:
                    return _trace_cycle(parents, node, neighbour)
    return []


def _trace_cycle(parents: dict[int, int], node: int, neighbour: int) -> list[Edge]:
    """Follow both nodes up to their common ancestor. The graph is bipartite, so `neighbour` is one level deeper."""
    left_path = [node]
    right_path = [neighbour, parents[neighbour]]
    while left_path[-1] != right_path[-1]:
        left_path.append(parents[left_path[-1]])
        right_path.append(parents[right_path[-1]])
    return list(pairwise([*left_path, *reversed(right_path[:-1]), node]))


def _list_inner_neighbours(graph: Graph, node: int) -> list[int]:
    return [neighbour for neighbour in graph[node] if len(graph[neighbour]) > 1]


def _find_subgraph_h(graph: Graph) -> list[Edge]:
    for node in graph:
        branches = _list_inner_neighbours(graph, node)
        if len(branches) < H_BRANCH_COUNT:
            continue
        edges = []
        for branch in branches[:H_BRANCH_COUNT]:
            tip = next(neighbour for neighbour in graph[branch] if neighbour != node)
            edges += [(node, branch), (branch, tip)]
        return edges
    return []


def _order_edges(graph: Graph) -> list[Edge]:
    """Traverse the spine of each caterpillar tree from one end, so that every option's edges are consecutive."""
    edges: list[Edge] = []
    visited: set[int] = set()
    for start in graph:
        inner_count = len(_list_inner_neighbours(graph, start))
        is_leaf_of_spine = len(graph[start]) == 1 and inner_count > 0
        if start in visited or is_leaf_of_spine or inner_count > 1:
            continue
        next_nodes = [start]
        while next_nodes:
            node = next_nodes[0]
            next_nodes = [neighbour for neighbour in _list_inner_neighbours(graph, node) if neighbour not in visited]
            leaves = [neighbour for neighbour in graph[node] if len(graph[neighbour]) == 1]
            edges += [(node, neighbour) for neighbour in leaves + next_nodes]
            visited.update([node, *leaves])
    return edges


def _assign_positions(edges: list[Edge]) -> np.ndarray:
    """Apply the paper's construction: a new option mirrors the previous one, in a boundary beyond the last buyer.

    Returns the positions of each edge's buyers, first option and second option, in [0, 1], shape (edge_count, 3).
    """
    buyer_position = 0
    option_positions = [0, 0]
    positions = [(0, 0, 0)]
    for previous_edge, edge in pairwise(edges):
        for side in (0, 1):
            if edge[side] != previous_edge[side]:
                boundary = max(buyer_position, option_positions[side]) + 1
                option_positions[side] = 2 * boundary - option_positions[side]
                buyer_position = boundary + 1
        positions.append((buyer_position, option_positions[0], option_positions[1]))
    return np.array(positions) / max(buyer_position, *option_positions, 1)
