"""Tests the carryover, the recommendation from the posterior, the bound on erasure, and cumulative profit."""

from dataclasses import replace

import numpy as np
import pytest
from observed import build_observed_campaign

from tillwise.analysis.measurement.erasure_bias import has_selective_erasure
from tillwise.analysis.measurement.posterior import CampaignPosterior, SpendEffect
from tillwise.analysis.measurement.programme import accumulate_profit
from tillwise.analysis.measurement.results import compute_campaign_result, compute_measurement_summary
from tillwise.report.measurement_page import build_measurement_page
from tillwise.report.measurement_text import format_measurement


def build_campaign(*, carryover=(0, 0), net_effect=None, retained_share=None, spread=0):
    """Return ten contacts with a lift of 20, of which 2 / 0.3 breaks even."""
    posterior = CampaignPosterior(
        carryover={"contact": SpendEffect(*carryover)},
        net_effects={"contact": SpendEffect(*net_effect)} if net_effect else {},
        retained_share=retained_share,
    )
    campaign = build_observed_campaign([120 - spread, 120 + spread] * 5, [100 - spread, 100 + spread] * 5)
    return replace(campaign, posterior=posterior)


def test_spend_that_was_only_pulled_forward_is_no_profit():
    summary = compute_measurement_summary([build_campaign(carryover=(-20, 1))])
    assert (summary.lift, summary.carryover.value, summary.profit) == pytest.approx((20, -20, -10 * 2))
    assert summary.profit_high - summary.profit == pytest.approx(1.96 * 10 * 0.3, abs=0.01)
    assert (summary.verdict, summary.decision) == ("did not pay", "change")
    assert "they bought earlier" in format_measurement(summary)


def test_a_result_is_provisional_without_the_following_days():
    summary = compute_measurement_summary([replace(build_campaign(), has_follow_up=False)])
    assert summary.provisional
    assert "Measure again when the sales reach 2024-02-25" in format_measurement(summary)
    assert "provisional" not in format_measurement(compute_measurement_summary([build_campaign()]))


@pytest.mark.parametrize(
    ("z_score", "retained_share", "expected_probability", "expected_decision", "expected_advice"),
    [
        (2, 0.9, 0.977, "repeat", "launch the new list"),
        (2, 0.08, 0.977, "change", "8% of these contacts"),
        (0, 0.5, 0.5, "test with more held out", "control_share"),
        (-2, 0.3, 0.023, "change", "send the new list, not this one"),
        (-2, 0.0, 0.023, "stop", "Do not send it"),
    ],
)
def test_the_recommendation_follows_the_posterior_of_the_next_run(
    z_score, retained_share, expected_probability, expected_decision, expected_advice
):
    campaign = build_campaign(net_effect=(2 / 0.3 + 3 * z_score, 3), retained_share=retained_share, spread=50)
    summary = compute_measurement_summary([campaign])
    assert summary.probability_paid == pytest.approx(expected_probability, abs=0.001)
    assert summary.decision == summary.campaigns[0].decision == expected_decision
    assert expected_advice in build_measurement_page(summary).header.points["What to do next"]


def test_a_probability_that_the_measured_profit_does_not_support_is_stated_beside_it():
    posterior = {"net_effect": (2 / 0.3 + 6, 3), "retained_share": 1.0}
    break_even = build_campaign(carryover=(2 / 0.3 - 20, 1), spread=5, **posterior)
    text = format_measurement(compute_measurement_summary([break_even]))
    assert "The probability that it paid is 98%" in text
    assert "by the measured profit alone it is 50%" in text
    assert "alone it is" not in format_measurement(compute_measurement_summary([build_campaign(spread=5, **posterior)]))


def test_erasing_the_contacts_who_spent_least_cannot_make_a_useless_campaign_profitable():
    spend = np.sort(np.random.default_rng(0).gamma(1, 100, 5000))
    biased = build_observed_campaign(spend[1000:], spend)
    assert compute_campaign_result(biased).verdict == "paid"

    record = biased.campaign.model_copy(update={"contacted": 4000, "control": 5000, "erased": 1000})
    result = compute_campaign_result(replace(biased, campaign=record))
    assert result.profit.low < 4000 * -2 < result.profit.high
    assert has_selective_erasure(record)


def test_erasures_at_the_same_rate_in_both_groups_widen_nothing():
    campaign = build_campaign(spread=5)
    record = campaign.campaign.model_copy(update={"erased": 3, "erased_control": 3})
    assert (
        compute_campaign_result(replace(campaign, campaign=record)).profit == compute_campaign_result(campaign).profit
    )
    assert not has_selective_erasure(record)


@pytest.mark.parametrize(("terms", "expected_ratio"), [({"spread": 5}, 2), ({"carryover": (0, 5)}, 4)])
def test_sampling_errors_accumulate_in_quadrature_and_carryover_errors_linearly(terms, expected_ratio):
    result = compute_campaign_result(build_campaign(**terms))
    totals = accumulate_profit([result] * 4)
    assert [total.value for total in totals] == pytest.approx([40, 80, 120, 160])
    assert totals[-1].high - 160 == pytest.approx(expected_ratio * (result.profit.high - 40))


def test_profit_follows_the_gross_margin_of_costed_sales():
    # The contacts spend 20 more, on goods that are sold at cost.
    columns = {"costed_spend": [120.0] * 10 + [100.0] * 10, "costed_margin": 30.0}
    summary = compute_measurement_summary([build_observed_campaign([120] * 10, [100] * 10, columns=columns)])
    assert (summary.lift, summary.profit) == pytest.approx((20, -10 * 2))
