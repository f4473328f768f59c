from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pytest
from observed import build_observed_campaign

from tillwise.analysis.measurement.results import compute_measurement_summary
from tillwise.analysis.measurement.spend import HISTORY_COLUMNS
from tillwise.config.campaign_settings import GoalSettings
from tillwise.report.measurement_text import format_measurement
from tillwise.report.messages import render_note
from tillwise.runtime.errors import UserError
from tillwise.schemas.campaign_records import Redeemed


def measure_pool(*campaigns):
    return compute_measurement_summary(campaigns)


def test_lift_profit_and_uplift_match_a_manual_calculation():
    summary = measure_pool(build_observed_campaign([119, 121] * 5, [99, 101]))
    assert (summary.lift, summary.profit, summary.cost) == pytest.approx((20, 10 * (0.3 * 20 - 2), 20))
    assert summary.profit_low == pytest.approx(10 * (0.3 * summary.lift_low - 2))
    assert (summary.uplift.value, summary.assumed_uplift, summary.break_even_lift) == pytest.approx((0.2, 0.1, 2 / 0.3))


@pytest.mark.parametrize(
    ("contacted", "verdict", "decision"),
    [
        ([119, 121], "paid", "repeat"),
        ([99, 101], "did not pay", "stop"),
        ([103, 105], "did not pay", "change"),
        ([60, 180], "inconclusive: keep your assumptions", "test with more held out"),
        ([106, 108], "inconclusive: not as expected", "test with more held out"),
    ],
)
def test_the_verdict_and_the_decision_follow_the_intervals(contacted, verdict, decision):
    summary = measure_pool(build_observed_campaign(contacted * 5, [99, 101]))
    assert (summary.verdict, summary.decision) == (verdict, decision)
    assert format_measurement(summary).startswith(decision.split()[0].capitalize())


def test_discounts_are_charged_once_in_full_for_net_and_gross_amounts():
    # Ten customers buy 20 more at shelf prices, and each redeems 5: 10 × (0.3 × 20 − 2 − 5).
    gross = measure_pool(build_observed_campaign([120] * 10, [100] * 2, discounts=50, net=False))
    net = measure_pool(build_observed_campaign([115] * 10, [100] * 2, discounts=50, net=True))
    assert (gross.profit, net.profit) == pytest.approx((-10, -10))
    assert (gross.uplift.value, net.uplift.value) == pytest.approx((0.2, 0.2))
    assert (gross.decision, gross.discount_per_contact) == ("change", {"contact": 5})
    assert "cheaper discount" in render_note(gross.advice[0])


def test_a_verdict_that_depends_on_net_or_gross_amounts_is_inconclusive_if_that_is_unknown():
    campaigns = [
        build_observed_campaign([120] * 10, [100] * 2, discount_per_contact=5, net=net) for net in (True, False, None)
    ]
    net, gross, unknown = (measure_pool(campaign).verdict for campaign in campaigns)
    assert (net, gross) == ("paid", "did not pay")
    assert unknown.is_inconclusive


def test_pooling_compares_each_campaign_with_its_own_control():
    # Without stratification, the second month's large control group would make the lift negative.
    summary = measure_pool(
        build_observed_campaign([20] * 9, [10], month=1),
        build_observed_campaign([1030] * 3, [1000] * 9, month=2, margin=0.5),
    )
    assert summary.lift == pytest.approx((9 * 10 + 3 * 30) / 12)
    assert summary.profit == pytest.approx(9 * (0.3 * 10 - 2) + 3 * (0.5 * 30 - 2))
    assert [result.lift.value for result in summary.campaigns] == pytest.approx([10, 30])


def test_the_exploration_is_compared_with_its_own_controls():
    # The explored spend little and half of them are held out, which would bias an unstratified lift.
    explore = [False] * 9 + [True] * 3 + [False] + [True] * 3
    summary = measure_pool(
        build_observed_campaign([1000] * 9 + [14] * 3, [1000] + [10] * 3, columns={"explore": explore})
    )
    assert summary.lift == summary.plain_lift.value == pytest.approx(3 * 4 / 12)


def test_each_action_is_measured_against_a_shared_control_and_the_unprofitable_one_is_named():
    action = pd.array(["letter"] * 40 + ["coupon"] * 40 + [None] * 40, dtype="str")
    spend = [149, 151] * 20 + [99, 101] * 20
    summary = measure_pool(
        build_observed_campaign(spend, [99, 101] * 20, actions=("letter", "coupon"), columns={"action": action})
    )
    by_action = {group.name: group for group in summary.groups if group.by == "action"}
    assert [by_action[name].profit.value for name in ("letter", "coupon")] == pytest.approx([40 * (15 - 2), 40 * -2])
    assert summary.decision == "change"
    assert render_note(summary.advice[0]).startswith("It paid, but not for coupon.")


def test_store_intervals_are_corrected_for_multiple_comparisons():
    rng = np.random.default_rng(0)
    false_alarm_count = 0
    for _ in range(30):
        spend = rng.gamma(2, 50, 960)
        store = pd.array(np.arange(960) % 8, dtype="str")
        summary = measure_pool(build_observed_campaign(spend[:480], spend[480:], columns={"store": store}))
        false_alarm_count += any(
            not group.lift.low < 0 < group.lift.high for group in summary.groups if group.by == "store"
        )
    assert false_alarm_count <= 4  # eight 95% intervals would miss in about ten


def test_a_shift_between_brands_appears_in_the_shop_lift():
    shop = {f"shop_{name}": 0.0 for name in HISTORY_COLUMNS} | {"shop_spend": [499.0, 501.0] * 10}
    campaign = build_observed_campaign([119, 121] * 5, [99, 101] * 5, columns=shop)
    summary = measure_pool(
        replace(campaign, campaign=campaign.campaign.model_copy(update={"goal": GoalSettings(brands=["Aozora"])}))
    )
    assert (summary.lift, summary.shop_lift.value, summary.decision) == (pytest.approx(20), pytest.approx(0), "change")
    assert any("spend moved" in render_note(note) for note in summary.advice)


def test_a_running_campaign_has_an_interim_estimate_and_no_verdict():
    summary = measure_pool(replace(build_observed_campaign([119, 121] * 5, [99, 101]), until=date(2024, 1, 9)))
    assert (summary.verdict, summary.decision, summary.lift) == ("still running", None, pytest.approx(20))
    assert format_measurement(summary).startswith("Interim reading, to 2024-01-09.")


def test_the_same_sales_are_never_pooled_twice():
    with pytest.raises(UserError, match="count those sales twice"):
        measure_pool(*[build_observed_campaign([1, 2], [3, 4])] * 2)


def test_no_uplift_is_proposed_when_the_control_spent_nothing():
    assert measure_pool(build_observed_campaign([0, 50, 0, 0], [0, 0])).uplift is None


def test_the_discounts_of_erased_members_are_not_charged():
    # Ten were contacted and redeemed 5 each. The eight who remain earned 8 × (0.3 × 20 − 2 − 5).
    campaign = build_observed_campaign([120] * 8, [100] * 2, discounts=50, net=False)
    summary = measure_pool(
        replace(campaign, campaign=campaign.campaign.model_copy(update={"contacted": 8, "erased": 2}))
    )
    assert (summary.discounts, summary.discount_per_contact["contact"], summary.profit) == pytest.approx((40, 5, -8))


def test_a_stratum_without_controls_is_assigned_the_lift_of_the_others():
    # Only the four explored have controls. At their lift of 20, all 14 earn 0.3 × 20 − 2 each.
    summary = measure_pool(
        build_observed_campaign(
            [500] * 10 + [119, 121] * 2, [99, 101] * 2, columns={"explore": [False] * 10 + [True] * 8}
        )
    )
    assert (summary.lift, summary.profit) == pytest.approx((20, 14 * 4))
    assert any("10 of the contacts" in render_note(note) for note in summary.notes)


def test_the_recommended_control_share_is_at_most_half():
    # The variance is proportional to 1 ÷ s(1 − s), so from 80% held out only a smaller share can narrow the interval.
    summary = measure_pool(build_observed_campaign([112, 132] * 5, [76, 124] * 20))
    assert summary.decision == "test with more held out"
    assert "control_share = 0.5)" in render_note(summary.advice[0])


@pytest.mark.parametrize(("spend", "is_net"), [(120, False), (115, True)])
def test_only_the_shops_share_of_a_coupon_is_charged_for_net_and_gross_amounts(spend, is_net):
    # Ten customers buy 20 more at shelf prices, and each redeems 5, of which the shop pays 1: 10 × (0.3 × 20 − 2 − 1).
    campaign = build_observed_campaign([spend] * 10, [100] * 2)
    summary = measure_pool(replace(campaign, redeemed=Redeemed(coupons=10, reimbursed=40, net=is_net)))
    assert (summary.profit, summary.discounts, summary.uplift.value) == pytest.approx((30, 10, 0.2))
