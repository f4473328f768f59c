"""Builds the interactive map of products by cluster, and the search index that `assets/map.js` reads."""

from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tillwise.report import figures
from tillwise.report.blocks import Chart, Explorer, PlotlySpec, Table
from tillwise.report.figures import (
    GREY,
    LIGHT_GREY,
    build_axis,
    build_figure,
    build_marker_trace,
    escape_text,
    round_to_list,
)
from tillwise.report.formatting import format_count, format_decimal, format_product_names, truncate_text
from tillwise.report.money import format_count_with_noun
from tillwise.report.run_data import RunData
from tillwise.schemas.choice_tables import ChoiceSummary

PRODUCT_COLUMNS = ("product", "name", "category", "buyers", "cluster", "map_x", "map_y")

# These bound the page's size and drawing time.
MAX_PRODUCTS = 4000
MAX_CLUSTERS = 60
MAX_NEIGHBOURS = 5
NO_NEIGHBOUR = -1

# Maximum text lengths, in characters.
MAX_NAME_LENGTH = 60
MAX_ID_LENGTH = 40
MAX_CATEGORY_LENGTH = 40
MAX_LABEL_LENGTH = 26
MAX_LEADING_PRODUCTS_LENGTH = 160

# The lengths are coprime, so a pair of a colour and a symbol repeats only after 30 clusters.
CLUSTER_COLOURS = figures.SERIES_COLOURS[:6]
CLUSTER_SYMBOLS = ("circle", "diamond", "square", "triangle-up", "triangle-down")

# Marker sizes in pixels: a base that shrinks as products are added, plus a term for popularity.
MAX_BASE_MARKER_SIZE = 11
MIN_BASE_MARKER_SIZE = 4.5
PRODUCTS_PER_PIXEL = 100
MAX_POPULARITY_MARKER_SIZE = 8

AXIS_PADDING_FRACTION = 0.04
MIN_AXIS_PADDING = 0.001  # larger than the rounding of the coordinates

MAX_LABELS = 14
MAX_NARROW_SCREEN_LABELS = 4
LABEL_WIDTH_FRACTION = 0.25  # of the x axis
LABEL_HEIGHT_FRACTION = 0.06  # of the y axis
LABEL_ANCHORS = ("left", "center", "center", "center", "right")  # by fifth of the x axis, so that labels stay inside


def build_product_map(run: RunData, choice: ChoiceSummary, products: pd.DataFrame) -> Explorer:
    """Build the map of the `MAX_PRODUCTS` most bought products.

    Args:
        run: The run whose clusters and neighbours are read.
        choice: The summary of its choice space.
        products: `PRODUCT_COLUMNS` of the whole `ProductPoint` table, the most bought first.
    """
    clusters = run.read_table("choice/clusters.parquet")
    cluster_names = _format_cluster_names(clusters, products)
    names = format_product_names(products.name.tolist(), products["product"].tolist(), MAX_NAME_LENGTH)
    products = products.assign(name=names)
    plotted = products[:MAX_PRODUCTS]
    y_title = "The space, flattened to two dimensions"
    has_constant_y = len(set(round_to_list(plotted.map_y))) == 1  # the space has at most one preference coordinate
    if has_constant_y:
        plotted = plotted.assign(map_y=np.log(plotted.buyers))
        y_title = "Higher means more buyers"
    coverage = _describe_coverage(run, choice)
    chart = Chart(
        "product_map",
        f"{format_count_with_noun(choice.products, 'product')} fall into "
        f"{format_count_with_noun(choice.clusters, 'cluster')}",
        _describe_map(choice, coverage),
        _build_map_figure(plotted, cluster_names, y_title),
        _build_cluster_table(clusters, cluster_names),
    )
    search_index = _build_search_index(run, products, plotted, cluster_names)
    return Explorer("product_map", chart, search_index | {"coverage": " ".join(coverage)})


def _describe_coverage(run: RunData, choice: ChoiceSummary) -> list[str]:
    """Say which products are not on the map, and why."""
    sentences = []
    sold_count = run.results.ledger.products or 0
    if sold_count > choice.products:
        min_buyers = format_count_with_noun(choice.min_buyers, "buyer")
        sentences.append(
            f"The map leaves out {sold_count - choice.products:,} of the {sold_count:,} products: "
            f"a product needs {min_buyers} among those who shape the space."
        )
    if run.results.settings.exclude.categories:
        sentences.append("The excluded categories are not on it.")
    if choice.products > MAX_PRODUCTS:
        sentences.append(f"Only the {MAX_PRODUCTS:,} most bought are shown.")
    return sentences


def _describe_map(choice: ChoiceSummary, coverage: list[str]) -> str:
    sentences = [*coverage, "A cluster shares a colour and a shape, and a larger mark has more buyers."]
    if choice.agreement is not None:
        sentences.append(
            f"The clusters agree with your categories at {format_decimal(choice.agreement.clusters)}, where 1 "
            "is the same "
            f"grouping and shuffled clusters reach {format_decimal(choice.agreement.shuffled)}."
        )
    return " ".join(sentences)


def _build_cluster_table(clusters: pd.DataFrame, cluster_names: dict[int, str]) -> Table:
    rows = [
        (
            cluster_names[row.cluster],
            format_count(row.products),
            truncate_text(row.leading_products, MAX_LEADING_PRODUCTS_LENGTH),
        )
        for row in clusters[:MAX_CLUSTERS].itertuples()
    ]
    caption = f"The {MAX_CLUSTERS} largest." if len(clusters) > MAX_CLUSTERS else ""
    return Table(("Cluster", "Products", "Its most bought"), rows, caption=caption, text_columns=(0, 2))


def _build_map_figure(products: pd.DataFrame, cluster_names: dict[int, str], y_title: str) -> PlotlySpec:
    base_size = max(MIN_BASE_MARKER_SIZE, MAX_BASE_MARKER_SIZE - len(products) / PRODUCTS_PER_PIXEL)
    relative_popularity = products.buyers / products.buyers.max()
    products = products.assign(marker_size=base_size + MAX_POPULARITY_MARKER_SIZE * np.sqrt(relative_popularity))
    trace_keys = products.cluster.clip(upper=MAX_CLUSTERS + 1)  # all smaller clusters share one trace
    traces = [
        _build_cluster_trace(members, cluster, cluster_names[cluster])
        for cluster, members in products.groupby(trace_keys)
    ]
    annotations = _build_cluster_annotations(products, cluster_names)
    narrow_layout = {"height": 420, "annotations": annotations[:MAX_NARROW_SCREEN_LABELS], "dragmode": "pan"}
    return build_figure(
        traces,
        _build_map_axis("Only nearness has a meaning", products.map_x),
        _build_map_axis(y_title, products.map_y),
        height=620,
        showlegend=False,
        dragmode="zoom",
        annotations=annotations,
        meta={"narrow": narrow_layout},
    )


def _build_map_axis(title: str, coordinates: pd.Series) -> PlotlySpec:
    return build_axis(
        title,
        range=_compute_padded_range(coordinates),
        fixedrange=False,
        showgrid=False,
        zeroline=False,
        showticklabels=False,
        showline=True,
        mirror=True,
        linecolor=LIGHT_GREY,
    )


def _compute_padded_range(coordinates: pd.Series) -> list[float]:
    minimum = coordinates.min()
    maximum = coordinates.max()
    padding = max(AXIS_PADDING_FRACTION * (maximum - minimum), MIN_AXIS_PADDING)
    return round_to_list([minimum - padding, maximum + padding])


def _build_cluster_trace(products: pd.DataFrame, cluster: int, name: str) -> PlotlySpec:
    """Build one cluster's markers. The `customdata` of each is its category, buyer count and product index."""
    colour = CLUSTER_COLOURS[(cluster - 1) % len(CLUSTER_COLOURS)]
    symbol = CLUSTER_SYMBOLS[(cluster - 1) % len(CLUSTER_SYMBOLS)]
    if cluster > MAX_CLUSTERS:
        name = "one of the smaller"
        colour = GREY
    categories = [
        escape_text(truncate_text(category, MAX_CATEGORY_LENGTH)) for category in products.category.fillna("").tolist()
    ]
    hover_lines = ["<b>%{text}</b>"]
    if any(categories):
        hover_lines.append("%{customdata[0]}")
    hover_lines.append("Buyers: %{customdata[1]:,}")
    hover_lines.append(f"Cluster: {escape_text(name)}")
    trace = build_marker_trace(
        products.map_x,
        products.map_y,
        name,
        colour,
        symbol,
        cliponaxis=True,
        text=[escape_text(product_name) for product_name in products.name.tolist()],
        customdata=list(zip(categories, products.buyers.tolist(), products.index.tolist(), strict=True)),
        hovertemplate="<br>".join(hover_lines) + "<extra></extra>",
    )
    trace["marker"] |= {"size": round_to_list(products.marker_size, 1), "opacity": 0.75, "line": {"width": 0}}
    return trace


def _format_cluster_names(clusters: pd.DataFrame, products: pd.DataFrame) -> dict[int, str]:
    """Name each cluster after its leading category or, if that is not unique, after its most bought product."""
    categories = [
        truncate_text(category, MAX_LABEL_LENGTH) for category in clusters.leading_category.fillna(clusters.name)
    ]
    category_counts = Counter(categories)
    top_product_names = products.groupby("cluster").name.first()
    names = {}
    for cluster, category in zip(clusters.cluster, categories, strict=True):
        text = category
        if category_counts[category] > 1:
            text = truncate_text(top_product_names.get(cluster, category), MAX_LABEL_LENGTH)
        names[cluster] = f"{cluster}. {text}"
    return names


def _build_cluster_annotations(products: pd.DataFrame, labels: dict[int, str]) -> list[PlotlySpec]:
    """Annotate the clusters at their medians, the largest first, and skip a label that would overlap an earlier one."""
    medians = products.groupby("cluster")[["map_x", "map_y"]].median()
    x_min, x_max = _compute_padded_range(products.map_x)
    y_min, y_max = _compute_padded_range(products.map_y)
    label_width = LABEL_WIDTH_FRACTION * (x_max - x_min)
    label_height = LABEL_HEIGHT_FRACTION * (y_max - y_min)
    annotations: list[PlotlySpec] = []
    for cluster, x, y in medians.itertuples():
        if len(annotations) == MAX_LABELS:
            break
        if any(abs(x - other["x"]) <= label_width and abs(y - other["y"]) <= label_height for other in annotations):
            continue
        anchor_index = int(len(LABEL_ANCHORS) * (x - x_min) / (x_max - x_min))
        annotation = figures.build_annotation(
            labels[cluster],
            x,
            y,
            yshift=6,
            xanchor=LABEL_ANCHORS[anchor_index],
            bgcolor="rgba(255,255,255,0.85)",
            borderpad=2,
        )
        annotations.append(annotation)
    return annotations


def _build_search_index(
    run: RunData, products: pd.DataFrame, plotted: pd.DataFrame, cluster_names: dict[int, str]
) -> PlotlySpec:
    """Build the columns that `map.js` searches, with one entry per plotted product.

    `names` is longer: it continues with the neighbours that are not plotted. `neighbours` holds indices into `names`.
    """
    named_indices, neighbour_matrix = _index_neighbours(run, products, len(plotted))
    category_codes, categories = pd.factorize(plotted.category.fillna(""))
    return {
        "names": products.name.take(named_indices).tolist(),
        "ids": [truncate_text(product_id, MAX_ID_LENGTH) for product_id in plotted["product"].tolist()],
        "category": category_codes.tolist(),
        "categories": [truncate_text(category, MAX_CATEGORY_LENGTH) for category in categories.tolist()],
        "cluster": plotted.cluster.tolist(),
        "clusters": {str(cluster): cluster_names[cluster] for cluster in plotted.cluster.unique().tolist()},
        "buyers": plotted.buyers.tolist(),
        "x": round_to_list(plotted.map_x),
        "y": round_to_list(plotted.map_y),
        "neighbours": neighbour_matrix.tolist(),
    }


def _index_neighbours(run: RunData, products: pd.DataFrame, plotted_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Look up the nearest neighbours of the first `plotted_count` rows of `products`.

    Returns:
        The sorted row indices of those products and their neighbours, and a matrix of positions in that array, shape
        (plotted_count, MAX_NEIGHBOURS), nearest first and padded with `NO_NEIGHBOUR`.
    """
    pairs = run.read_table("choice/neighbours.parquet", ["product", "rank", "neighbour"])
    pairs = pairs[pairs["rank"] <= MAX_NEIGHBOURS]
    product_ids = pa.array(products["product"])
    product_indices = pc.index_in(pa.array(pairs["product"]), product_ids).to_numpy()
    neighbour_indices = pc.index_in(pa.array(pairs["neighbour"]), product_ids).to_numpy()

    is_plotted = product_indices < plotted_count
    product_indices = product_indices[is_plotted]
    neighbour_indices = neighbour_indices[is_plotted]
    ranks = pairs["rank"].to_numpy()[is_plotted]

    named_indices = np.union1d(np.arange(plotted_count), neighbour_indices)
    neighbour_matrix = np.full((plotted_count, MAX_NEIGHBOURS), NO_NEIGHBOUR)
    neighbour_matrix[product_indices, ranks - 1] = named_indices.searchsorted(neighbour_indices)
    return named_indices, neighbour_matrix
