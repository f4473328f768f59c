import re
from dataclasses import replace
from datetime import date

import numpy as np
import pytest
from observed import build_observed_campaign
from report_helpers import CAMPAIGN_NAME

from tillwise.analysis.measurement.results import compute_measurement_summary
from tillwise.report.measurement_page import build_measurement_page, render_measurement_page
from tillwise.report.measurement_text import format_measurement
from tillwise.report.notebook import measurement_charts
from tillwise.schemas.offers import CouponResult
from tillwise.services.measure_holdout import measure_holdout


def build_campaign(name, lift):
    """Those contacted spend exactly `lift` more on average, and 10 more breaks even."""
    spend = np.random.default_rng(0).gamma(20, 10, 1000)
    campaign = build_observed_campaign(spend + lift, spend, name=name, cost_per_contact=5, margin=0.5)
    return replace(campaign, members=campaign.members.assign(customer=name + campaign.members.customer))


@pytest.mark.parametrize(
    ("lift", "headline", "profit"),
    [
        (30, "Repeat this campaign", "£10,000"),
        (11, "Test this campaign again", "£500"),
        (-2, "Stop this campaign", "−\u2060£6,000"),
    ],
)
def test_the_page_opens_with_the_decision(lift, headline, profit):
    opening = build_measurement_page(
        compute_measurement_summary([build_campaign("spring", lift)], currency="GBP")
    ).header
    assert (opening.headline, opening.figures[0].value) == (headline, profit)


def test_the_error_bars_span_the_interval():
    summary = compute_measurement_summary([build_campaign("spring", 30)])
    trace = measurement_charts(summary)["profit"].data[0]
    bounds = (trace.x[0] - trace.error_x.arrayminus[0], trace.x[0] + trace.error_x.array[0])
    assert bounds == pytest.approx((summary.profit_low, summary.profit_high))


def test_subgroups_are_charted_per_contact_and_named_only_if_conclusive():
    spend = np.random.default_rng(0).gamma(20, 10, 1000)
    stage = np.repeat(["lapsed", "one_time", "new"], [600, 390, 10])
    campaign = build_observed_campaign(
        spend + 30 * (stage == "lapsed") + 10, spend, columns={"stage": np.tile(stage, 2)}, margin=0.2
    )
    [by_stage] = [
        chart
        for chart in build_measurement_page(compute_measurement_summary([campaign])).charts
        if chart.name == "by_stage"
    ]
    assert by_stage.figure["data"][0]["x"] == pytest.approx([0.2 * 40 - 2, 0.2 * 10 - 2], abs=1e-3)
    assert by_stage.title == "By stage at the start: “Lapsed” clearly paid"
    assert by_stage.table.rows[-1] == ("New", "10", "10", "too few", "too few")


@pytest.mark.parametrize(
    ("change", "headline", "expected_text"),
    [
        ({"until": date(2024, 1, 9)}, "Too early to decide", "Interim reading, to 9 Jan 2024"),
        ({"balance_issue": "They spent more before."}, "Test again, at random", "They spent more before."),
    ],
    ids=["running", "not random"],
)
def test_a_running_or_non_random_campaign_gets_no_verdict(change, headline, expected_text):
    page = render_measurement_page(compute_measurement_summary([replace(build_campaign("spring", 30), **change)]))
    text = page.partition("<main>")[2].partition("<footer>")[0]
    assert f"<h1>{headline}</h1>" in text
    assert expected_text in text
    assert not re.search("(?i)paid|is a profit", text)
    assert ("were drawn at random" in text) == ("until" in change)


def test_a_breakdown_without_a_difference_is_collapsed():
    spend = np.random.default_rng(0).gamma(20, 10, 1000)
    campaign = build_observed_campaign(spend + 50, spend, columns={"stage": ["lapsed", "new"] * 1000})
    summary = compute_measurement_summary([campaign])
    [table] = next(section for section in build_measurement_page(summary).sections if section.name == "parts").blocks
    assert (table.title, table.is_collapsed) == ("By stage at the start: no clear difference", True)
    assert "lapsed" not in format_measurement(summary)


def test_each_coupon_is_reported():
    counts = {"given": 200, "expected_uses": 12.4, "redeemers": 30, "redemptions": 33, "by_others": 2}
    coupon = CouponResult(campaign="spring", coupon="TEA", aim="trial", value=2, cost=66, **counts)
    summary = compute_measurement_summary([build_campaign("spring", 30)], "GBP").model_copy(
        update={"coupons": (coupon,)}
    )
    [table] = next(section for section in build_measurement_page(summary).sections if section.name == "coupons").blocks
    assert table.rows == [("TEA", "trial", "200", "12", "30", "2", "£66.00")]
    assert table.title == "30 of 200 coupons were used, where 12 were expected"


@pytest.mark.slow
def test_the_holdout_page_reports_per_customer_and_not_per_contact(run_with_history):
    content = build_measurement_page(measure_holdout([run_with_history.results.settings.campaigns / CAMPAIGN_NAME]))
    assert content.header.figures[1].label == "Extra spend a customer"
    assert "held out of every campaign" in content.header.points["How it was measured"]


@pytest.mark.slow
def test_pooled_campaigns_are_drawn_with_their_names_as_text(open_tab):
    names = ["<b>商品</b> $1 $2", "2024-01-01"]
    tab = open_tab(
        render_measurement_page(compute_measurement_summary([build_campaign(name, 20) for name in names])), width=390
    )
    tab.assert_rendered()
    assert tab.page.locator("#chart-profit .ytick").all_text_contents() == ["Together", *names]
