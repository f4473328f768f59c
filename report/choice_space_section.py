"""Builds the section on the choice space of Kosters et al. (1997): the product map, and the model's diagnostics."""

from collections.abc import Iterator

from tillwise.report.blocks import Block, Heading, Notes, Section
from tillwise.report.buyer_map import PLANE_COLUMNS, build_buyer_map, has_preference_plane
from tillwise.report.choice_fit_charts import (
    build_convergence_chart,
    build_count_table,
    build_dimension_charts,
    build_error_chart,
    build_hit_rate_chart,
)
from tillwise.report.formatting import format_count
from tillwise.report.messages import render_note
from tillwise.report.money import format_count_with_noun
from tillwise.report.product_map import PRODUCT_COLUMNS, build_product_map
from tillwise.report.run_data import RunData
from tillwise.schemas.choice_tables import ChoiceSummary, LineSummary

LINE_OBSTACLE_DESCRIPTIONS = {
    None: "can be laid out on a line without error",
    "cycle": "cannot be laid out on a line without error: their sales graph has a cycle",
    "H": "cannot be laid out on a line without error: their sales graph holds the paper's subgraph H",
}


def build_choice_space_section(run: RunData, choice: ChoiceSummary) -> Section:
    """Build the section "The product map"."""
    rule = "every product within their reach" if choice.model == "product" else "the nearest option in each category"
    text = (
        f"{choice.buyer.capitalize()}s and products are placed in one space, so that each {choice.buyer} takes {rule}. "
        "Products that share their buyers lie close together. The method of Kosters, La Poutré and van Wezel (1997)."
    )
    return Section("products", "The product map", text, list(_build_blocks(run, choice)), has_menu_entry=True)


def _build_blocks(run: RunData, choice: ChoiceSummary) -> Iterator[Block]:
    has_buyer_map = has_preference_plane(choice)
    columns = list(PRODUCT_COLUMNS)
    if has_buyer_map:
        columns += PLANE_COLUMNS
    products = run.read_table("choice/products.parquet", columns)

    yield build_product_map(run, choice, products)
    yield Heading("How far can the space be trusted?", _describe_fit(choice))
    yield build_error_chart(choice)
    if choice.held_out is not None:
        yield build_hit_rate_chart(choice.held_out, choice.model)
    yield build_count_table(choice)
    if choice.held_out is not None:
        yield from build_dimension_charts(run, choice.held_out)
    convergence_chart = build_convergence_chart(run, is_half_width=has_buyer_map)
    if convergence_chart is not None:
        yield convergence_chart
    if has_buyer_map:
        yield build_buyer_map(run, choice, products)

    sentences = [render_note(note) for note in choice.notes]
    if choice.line is not None:
        sentences.append(_describe_line_embedding(choice.line))
    if sentences:
        yield Notes("Notes on the space", sentences)


def _describe_fit(choice: ChoiceSummary) -> str:
    buyers = format_count_with_noun(choice.buyers, choice.buyer)
    dimensions = format_count_with_noun(choice.dimensions, "dimension")
    sample = f"{buyers} shape its {dimensions}"
    if choice.light_buyers:
        sample += f", and {format_count(choice.light_buyers)} lighter ones were placed in it afterwards"
    if choice.objective == "predict":
        objective = "It was fitted to predict what is bought next, so it does not try to reproduce every past sale."
    else:
        objective = "It was fitted to reproduce this very list, as in the paper."
    return f"{sample}. {objective}"


def _describe_line_embedding(summary: LineSummary) -> str:
    first_category, second_category = summary.categories
    verdict = LINE_OBSTACLE_DESCRIPTIONS[summary.obstacle]
    return (
        f"“{first_category}” and “{second_category}”, with the {format_count(summary.buyers)} who bought in both, "
        f"{verdict}."
    )
