"""Tests the measurement of campaigns whose members had their own propensities."""

import numpy as np
import pandas as pd
import pytest
from observed import build_adaptive_campaign

from tillwise.analysis.measurement.lift import estimate_lift
from tillwise.analysis.measurement.results import compute_measurement_summary
from tillwise.analysis.measurement.validity import find_balance_issue
from tillwise.report.measurement_page import build_measurement_page
from tillwise.report.measurement_text import format_measurement
from tillwise.report.messages import render_note
from tillwise.schemas.measurement_notes import DrawImbalanced, SampleRatioMismatch


def test_a_control_stands_for_as_many_contacts_as_its_odds():
    # The controls have the odds 4 and 1/4, so their mean is (4 × 100 + 15 / 4) / 4.25 = 95.
    spend = pd.Series([110.0, 120, 100, 15])
    lift = estimate_lift(spend, pd.Series([True, True, False, False]), propensity=pd.Series([0.8, 0.8, 0.8, 0.2]))
    assert lift.value == pytest.approx(115 - 95)


def test_a_weight_is_bounded():
    spend = pd.Series([0.0, 0, 100])
    lift = estimate_lift(spend, pd.Series([True, False, False]), propensity=pd.Series([0.5, 0.999999, 0.5]))
    assert lift.value == pytest.approx(-1)


def test_the_interval_has_95_percent_coverage_if_the_propensity_rises_with_spend():
    rng = np.random.default_rng(0)
    means = rng.lognormal(3, 0.8, 3000)
    propensity = pd.Series(np.interp(means, [10, 40], [0.02, 0.97]))
    is_covered = []
    for _ in range(400):
        spend = pd.Series(means * rng.gamma(2, 1 / 2, len(means)))
        covariates = pd.DataFrame({"earlier_spend": means * rng.gamma(4, 1 / 4, len(means))})
        is_treated = rng.random(len(means)) < propensity
        interval = estimate_lift(spend * (1 + 0.1 * is_treated), is_treated, covariates, propensity=propensity).interval
        is_covered.append(interval.low <= 0.1 * spend[is_treated].mean() <= interval.high)
    assert 0.92 < np.mean(is_covered) < 0.985


def test_the_overall_and_every_subgroup_interval_cover_a_constant_effect():
    usual_spend = np.linspace(50, 500, 4000)
    campaign = build_adaptive_campaign({"contact": usual_spend / 520}, usual_spend, {"contact": 20})
    summary = compute_measurement_summary([campaign])
    assert summary.campaigns[0].mean_contacted > campaign.members.spend[~campaign.members.contacted].mean() + 100
    for interval in (summary.lift_interval, summary.plain_lift, *(group.lift for group in summary.groups)):
        assert interval.low < 20 < interval.high
    assert summary.lift == pytest.approx(20, abs=2)


def test_certain_contacts_take_the_lift_of_the_others_and_impossible_ones_are_ignored():
    propensity = np.repeat([1, 0.5, 0], 200)
    usual_spend = np.repeat([5000.0, 100, 3], 200)
    summary = compute_measurement_summary(
        [build_adaptive_campaign({"contact": propensity}, usual_spend, {"contact": 20})]
    )
    assert summary.plain_lift.value == pytest.approx(20, abs=4)
    assert summary.profit == pytest.approx(summary.contacted * (0.3 * summary.lift - 2))
    assert summary.contacted + summary.control == 400
    assert any("200 of the contacts were certain" in render_note(note) for note in summary.notes)


@pytest.mark.parametrize(
    ("recorded", "expected_type"),
    [
        (np.linspace(0.1, 0.9, 2000), type(None)),
        (np.full(2000, 0.5), DrawImbalanced),
        (np.full(2000, 0.8), SampleRatioMismatch),
    ],
    ids=["correct", "right on average", "wrong on average"],
)
def test_the_validity_checks_compare_the_draw_with_the_recorded_propensities(recorded, expected_type):
    campaign = build_adaptive_campaign({"contact": np.linspace(0.1, 0.9, 2000)}, np.linspace(50, 500, 2000), {})
    issue = find_balance_issue(campaign.campaign, campaign.members.assign(propensity_contact=recorded))
    assert type(issue) is expected_type


def test_a_split_test_reports_the_difference_in_profit_per_contact():
    propensity = np.linspace(0.05, 0.45, 3000)
    campaign = build_adaptive_campaign(
        {"small": propensity, "large": propensity}, np.linspace(50, 500, 3000), {"small": 20, "large": 50}
    )
    summary = compute_measurement_summary([campaign])
    [comparison] = summary.comparisons
    assert (comparison.action, comparison.baseline, summary.actions_comparable) == ("large", "small", True)
    assert comparison.low < 0.3 * (50 - 20) < comparison.high < comparison.low + 2
    assert 'Prefer "large" to "small"' in format_measurement(summary)
    assert "comparisons" in [chart.name for chart in build_measurement_page(summary).charts]


def test_actions_with_the_same_effect_do_not_differ_because_their_customers_do():
    usual_spend = np.linspace(50, 500, 4000)
    large_share = np.linspace(-0.5, 1.5, 4000).clip(0, 1)
    effect = 0.3 * usual_spend
    campaign = build_adaptive_campaign(
        {"small": 0.8 * (1 - large_share), "large": 0.8 * large_share}, usual_spend, {"small": effect, "large": effect}
    )
    summary = compute_measurement_summary([campaign])
    lifts = {group.name: group.lift for group in summary.groups if group.by == "action"}
    assert lifts["large"].low > lifts["small"].high
    assert summary.comparisons[0].low < 0 < summary.comparisons[0].high
    assert "went to different customers" in format_measurement(summary)
    assert "by_action" not in [chart.name for chart in build_measurement_page(summary).charts]


def test_actions_without_common_customers_are_not_compared():
    is_large = np.arange(1000) >= 500
    propensities = {"small": 0.8 * ~is_large, "large": 0.8 * is_large}
    summary = compute_measurement_summary([build_adaptive_campaign(propensities, np.linspace(50, 500, 1000), {})])
    assert (summary.comparisons, summary.actions_comparable) == ((), False)
