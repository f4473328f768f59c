"""Tests the customer base's published files and its section, on a complete run."""

import pytest

from tillwise.report.customer_base_section import build_customer_base_section
from tillwise.report.run_data import RunData


def test_the_scores_add_up_to_the_summary_and_follow_each_customers_forecast(run):
    summary = run.results.customer_base
    scores = run.read_table("scores.parquet")
    assert scores.lifetime_value.sum() == pytest.approx(summary.lifetime_value.value)
    assert set(scores.as_of) == {run.results.ledger.last_sale}
    assert scores.horizon_spend.corr(scores.expected_spend) > 0.95
    assert summary.horizon_spend.value == pytest.approx(4 * scores.expected_spend.sum(), rel=0.2)


def test_the_largest_budget_earns_about_four_unlimited_quarters(run):
    gains = run.read_table("scores.parquet").filter(like="gain_").max(axis=1)
    budgets = run.read_table("customer_base/budgets.parquet")
    assert budgets.profit.iloc[-1] == pytest.approx(4 * gains.clip(lower=0).sum(), rel=0.3)
    assert ((budgets.cost <= budgets.budget) & (budgets.profit_low < budgets.profit)).all()


def test_the_section_is_built_from_the_published_files(run_directory):
    section = build_customer_base_section(RunData.from_directory(run_directory))
    assert "in the 12 months after 30 Jun 2003" in section.text
    chart_names = [block.name for block in section.blocks if block.macro_name == "chart"]
    assert chart_names == ["stage_value", "cohort_retention", "cohort_revenue", "annual_budgets"]
