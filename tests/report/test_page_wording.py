"""Tests that a run's page names each thing once, and lists what it refers to."""

import re
from datetime import date, timedelta

import pytest
from report_helpers import find_chart, render_text, replace_results, replace_table

from tillwise.analysis.health.anomaly_groups import summarize_anomalies
from tillwise.report.data_section import build_data_section
from tillwise.report.messages import render_note
from tillwise.report.messages.uplift_messages import describe_segment
from tillwise.report.note_selection import render_for_manager
from tillwise.report.run_page import build_run_page
from tillwise.schemas.health_records import Anomaly, Cause
from tillwise.schemas.ledger_notes import OutlierLinesNote, SuspectCardsNote
from tillwise.schemas.summary import DriftReport
from tillwise.schemas.uplift_notes import RangeCondition, SegmentDefinition

GAP_DATES = [date(2003, month, 10) for month in range(1, 6)]


def get_search_index(run):
    return next(explorer.state for explorer in build_run_page(run).explorers if explorer.macro_name == "product_map")


def summarize_gaps():
    gaps = [
        Anomaly(cause=Cause.GAP, first_date=day, last_date=day, is_lasting=False, trading_days=1, ratio=0)
        for day in GAP_DATES
    ]
    return summarize_anomalies(gaps)


def test_cluster_has_one_name_on_the_map_in_its_table_and_in_the_search(run):
    chart = find_chart(run, "product_map")
    table_names = {row[0] for row in chart.table.rows}
    plain_labels = {label["text"] for label in chart.figure["layout"]["annotations"] if "&" not in label["text"]}
    assert set(get_search_index(run)["clusters"].values()) == table_names
    assert plain_labels
    assert plain_labels <= table_names


def test_map_counts_the_products_that_it_leaves_out(run):
    product_count = run.results.ledger.products
    omitted_count = product_count - len(run.read_table("choice/products.parquet"))
    assert f"leaves out {omitted_count:,} of the {product_count:,} products" in find_chart(run, "product_map").caption


def test_products_of_one_name_are_told_apart_by_their_ids(run, tmp_path):
    products = run.read_table("choice/products.parquet")
    products.loc[[3, 4], "name"] = "Green tea"
    names = get_search_index(replace_table(run, "choice/products.parquet", products, tmp_path))["names"]
    assert names[3:5] == [f"Green tea (id {product_id})" for product_id in products["product"][3:5]]


def test_data_section_lists_every_anomaly(run):
    text = render_text(replace_results(run, watch=DriftReport(notes=summarize_gaps())))
    for day in GAP_DATES:
        assert f"There are no sales on {day}." in text


def test_summary_of_the_smaller_anomalies_gives_their_dates():
    assert render_note(summarize_gaps()[-1]) == "The sales are also unusual on 2003-04-10, on 2003-05-10."


@pytest.mark.parametrize(("day_count", "last_day"), [(1, "10 Feb 2003"), (3, "12 Feb 2003")])
def test_data_section_lists_the_days_without_sales(run, tmp_path, day_count, last_day):
    sales = run.read_table("sales-by-day.parquet")
    missing_dates = [date(2003, 2, 10) + timedelta(days=offset) for offset in range(day_count)]
    modified_run = replace_table(run, "sales-by-day.parquet", sales[~sales.date.isin(missing_dates)], tmp_path)
    table = next(block for block in build_data_section(modified_run).blocks if block.title == "The days without sales")
    assert table.rows == [("10 Feb 2003", last_day, str(day_count))]


def test_typical_customer_has_money_in_its_currency_and_counts_without(run):
    text = render_text(run)
    assert re.search(r"Spend on a visit ¥[\d,]+ ¥[\d,]+ ", text)
    assert re.search(r"Visits in the last period [\d.]+ [\d.]+ ", text)


def test_segment_has_a_currency_only_on_its_amounts():
    conditions = [RangeCondition(feature=feature, low=1200, high=None) for feature in ("ticket", "tenure")]
    text = describe_segment(SegmentDefinition(conditions=conditions, horizon_days=30), "EUR")
    assert text == "Those who usually spend over €1,200 a visit and first came over 1,200 days ago"


def test_notes_on_suspect_lines_and_cards_are_sentences():
    cards_note = SuspectCardsNote(card_count=1, line_count=900, is_excluded=False)
    assert render_for_manager([OutlierLinesNote(line_count=1), cards_note]) == [
        "The file suspect-lines.csv lists 1 line set aside as far larger than any other.",
        "The file suspect-cards.csv lists 1 card, with 900 lines. Each may be a till's, a house card or a placeholder.",
    ]
