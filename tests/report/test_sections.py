"""Tests what the page of a pipeline run contains, and what it omits."""

import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from report_helpers import (
    STAFF_CUSTOMER_ID,
    find_chart,
    render_html,
    render_text,
    replace_results,
    replace_table,
    rerun_with_settings,
)

from tillwise.report import notebook
from tillwise.report.run_page import build_run_page
from tillwise.runtime.errors import UserError

pytestmark = pytest.mark.slow


def strip_plotly_library(html):
    return re.sub(r'id="library">[^<]*', "", html)


def test_page_contains_no_customer_id_or_directory(run, run_directory):
    source = run.results.settings.transactions.model_copy(
        update={"database": "postgresql://ann@private-host/shop", "query": "select * from t where card <> 'c-77'"}
    )
    settings = run.results.settings.model_copy(update={"transactions": source})
    failed_run = replace_results(
        run, settings=settings, choice=None, failed={"choice": f"{run_directory}/x.csv: No space left."}
    )
    for html in ((run_directory / "report.html").read_text(encoding="utf-8"), render_html(failed_run)):
        text = strip_plotly_library(html)
        assert "products.csv" in text
        assert [secret for secret in (STAFF_CUSTOMER_ID, "private-", "c-77", "pytest") if secret in text] == []
        assert not set(re.findall(r"[\w.-]+", text)) & set(run.read_table("profiles.parquet").customer)


def test_step_without_a_result_states_the_reason(run):
    skipped_run = replace_results(run, choice=None, skipped={"choice": "The sales name no products."})
    assert "The sales name no products." in build_run_page(skipped_run).appendix[1].text
    map_page = build_run_page(
        replace_results(run, study=None, campaign=None, skipped={"targeting": "There are no dates."})
    )
    assert "There are no dates." in map_page.appendix[0].text
    assert "clusters" in map_page.header.headline
    stopped_page = build_run_page(
        replace_results(run, study=None, campaign=None, choice=None, stopped="The sales have not advanced.")
    )
    assert "The sales have not advanced." in stopped_page.header.text


def test_only_the_header_gives_an_instruction(run):
    """A contact pays in both classes, so the paper's rule would contact everybody."""
    cheap_run = rerun_with_settings(
        run, {"cost_per_contact = 250": "cost_per_contact = 1", "uplift_bad = 0.01": "uplift_bad = 0.08"}
    )
    assert cheap_run.results.study.scorers[0].reason.startswith("Contact everybody")
    assert re.findall(r"Contact [\d,]+|Contact everybody", render_text(cheap_run)) == [
        f"Contact {cheap_run.results.campaign.contacts:,}"
    ]
    assert "z* is 0 because" in render_text(cheap_run)


def test_delta_v_and_profit_are_distinguished(run):
    backtest = run.read_table("backtest.parquet").query(
        "scorer == 'lrm' and scenario == 'campaign' and top_percent == 10"
    )
    profit = run.read_table("campaign/policies.parquet").set_index("policy").profit["lrm_default_cut"]
    delta_v = backtest.set_index("rule").delta_v["default"]
    caption = find_chart(run, "delta_v_lrm").caption
    assert re.search(f"ΔV is .* and ¥{delta_v:,.0f} at .* really spent, the profits are .* and ¥{profit:,.0f}", caption)
    assert "as if each contact spent the mean of their class" in render_text(run)


def test_clusters_with_the_same_leading_category_get_distinct_labels(run, tmp_path):
    clusters = run.read_table("choice/clusters.parquet").assign(leading_category="Shampoo")
    modified_run = replace_table(run, "choice/clusters.parquet", clusters, tmp_path)
    annotations = find_chart(modified_run, "product_map").figure["layout"]["annotations"]
    labels = [annotation["text"].partition(". ")[2] for annotation in annotations]
    assert len(set(labels)) == len(labels) > 2


def test_delta_v_is_constant_along_each_contour(run):
    """Equation 2.4, with each γ computed from the customers' spend."""
    profiles = run.read_table("profiles.parquet").set_index("customer")
    scored_customers = profiles.index[profiles.period == "III"]
    next_spend = profiles.spend[profiles.period == "IV"]
    top_decile_size = int(np.ceil((next_spend > 0).sum() / 10))
    threshold = next_spend.nlargest(top_decile_size).min()
    spend = next_spend.reindex(scored_customers, fill_value=0)
    is_good = spend >= threshold
    gamma_bad = 0.01 * spend[~is_good].mean() - 250
    gamma_good = 0.05 * spend[is_good].mean() - 250
    contours = [trace for trace in find_chart(run, "contours_lrm").figure["data"] if trace["name"] == "Equal ΔV"]
    assert len(contours) >= 3
    for trace in contours:
        recall = np.array(trace["x"])
        precision = np.array(trace["y"])
        level = float(re.search(r"¥([\d,]+)", trace["hovertemplate"])[1].replace(",", ""))
        delta_v = is_good.sum() * recall * (gamma_bad * (1 - precision) / precision + gamma_good)
        assert delta_v == pytest.approx(level, rel=0.01)


def test_confusion_counts_sum_to_the_scored_customers(run):
    cell_counts = [trace["y"] for trace in find_chart(run, "cells_svm").figure["data"] if trace["name"] == "Counted"]
    assert set(np.sum(cell_counts, axis=0)) == {run.results.study.active_customers[1]}


def test_constant_scorer_gets_a_note_and_no_chart(run, tmp_path):
    curves = run.read_table("study/curves.parquet")
    curves.loc[(curves.scorer == "svm") & (curves.z > 0), ["x_gb", "x_gg"]] = 0
    weights = run.read_table("study/coefficients.parquet")
    weights.loc[weights.scorer == "svm", "weight"] *= 1e-6
    constant_run = replace_table(run, "study/curves.parquet", curves, tmp_path)
    constant_run = replace_table(constant_run, "study/coefficients.parquet", weights, tmp_path)
    assert [
        chart.name for chart in build_run_page(constant_run).charts if chart.name.endswith(("svm", "hyperplane"))
    ] == []
    assert "The SVM gives everybody the same score" in render_html(constant_run)


def test_every_chart_has_titled_axes_and_a_table(run_with_coupons, run_with_history):
    for chart in (*build_run_page(run_with_coupons).charts, *build_run_page(run_with_history).charts):
        layout = chart.figure["layout"]
        assert layout["xaxis"]["title"]["text"], chart.name
        assert layout["yaxis"]["title"]["text"] or layout["yaxis"]["ticktext"], chart.name
        assert {len(row) for row in chart.table.rows} == {len(chart.table.header)}, chart.name


def test_page_size_is_independent_of_the_product_count(run, tmp_path):
    products = run.read_table("choice/products.parquet")
    sizes = []
    for product_count in (5_000, 100_000):
        sampled_products = products.sample(product_count, replace=True, random_state=0).assign(
            name="&" * 300, category="長" * 300
        )
        sampled_products["product"] = [
            *products["product"],
            *(f"p{index}" for index in range(len(products), product_count)),
        ]
        choice = run.results.choice.model_copy(update={"products": product_count})
        large_run = replace_table(
            replace_results(run, choice=choice), "choice/products.parquet", sampled_products, tmp_path
        )
        html = render_html(large_run)
        assert "Only the 4,000 most bought are shown" in html
        sizes.append(len(html.encode()))
    assert sizes[0] == pytest.approx(sizes[1], rel=0.01)
    assert sizes[1] < 5_500_000


def test_notebook_gets_the_same_charts_from_the_run_directory(run, run_directory, tmp_path):
    figures = notebook.run_charts(run_directory)
    assert list(figures) == [chart.name for chart in build_run_page(run).charts]
    policies = pd.read_parquet(run_directory / "campaign/policies.parquet")
    assert sorted(figures["policies"].data[0].x) == pytest.approx(sorted(policies.profit), abs=1e-3)
    assert figures["policies"].layout.title.text == find_chart(run, "policies").title
    with pytest.raises(UserError, match="Name a run directory"):
        notebook.run_charts(tmp_path)


def test_another_process_renders_the_same_page_without_importing_plotly(run):
    code = """
import sys
from tillwise.report.render import render_page
from tillwise.report.run_data import RunData
from tillwise.report.run_page import build_run_page
from tillwise.schemas.summary import RunSummary
run = RunData.from_summary(RunSummary.model_validate_json(sys.stdin.buffer.read()))
assert render_page(build_run_page(run)).encode() == run.files["report.html"].read_bytes()
assert not {"plotly", "prefect", "sklearn", "numba"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-P", "-c", code], input=run.results.model_dump_json().encode(), check=True)


@pytest.mark.parametrize("spread", [0, 1e-10, 1e-4])
def test_product_map_is_drawn_when_all_positions_coincide(run, tmp_path, spread):
    products = run.read_table("choice/products.parquet")
    position = spread * products.cluster / products.cluster.max()
    collapsed_run = replace_table(
        run, "choice/products.parquet", products.assign(map_x=position, map_y=position), tmp_path
    )
    left, right = find_chart(collapsed_run, "product_map").figure["layout"]["xaxis"]["range"]
    assert left < 0 <= spread < right
