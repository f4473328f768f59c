import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tillwise.analysis.campaign.power import compute_campaign_count, compute_power, compute_uplift_error

MEAN_SPEND = 50
SPEND_DEVIATION = 30


def compute_power_for_1000_members(control_share, uplift=0.12):
    columns = {"expected_spend": MEAN_SPEND, "variance": SPEND_DEVIATION**2, "expected_gain": 2}
    return compute_power(pd.DataFrame({"propensity": 1 - control_share, **columns}, range(1000), dtype=float), uplift)


def simulate_t_test_power(lift, contact_count, control_count):
    generator = np.random.default_rng(0)
    treated_spend = generator.normal(MEAN_SPEND + lift, SPEND_DEVIATION, (contact_count, 1000))
    control_spend = generator.normal(MEAN_SPEND, SPEND_DEVIATION, (control_count, 1000))
    return (stats.ttest_ind(treated_spend, control_spend).pvalue < 0.05).mean()


def test_a_t_test_detects_the_detectable_lift_with_80_percent_power():
    lift = compute_power_for_1000_members(0.1).detectable_lift
    assert simulate_t_test_power(lift, 900, 100) == pytest.approx(0.8, abs=0.03)


def test_the_planned_campaigns_are_the_fewest_with_80_percent_power():
    count = compute_campaign_count(compute_power_for_1000_members(0.1).detectable_uplift, 0.11)
    lift = 0.11 * MEAN_SPEND
    assert simulate_t_test_power(lift, 900 * count, 100 * count) > 0.8
    assert simulate_t_test_power(lift, 900 * (count - 1), 100 * (count - 1)) < 0.8


def test_the_error_under_unequal_propensities_is_that_of_the_weighted_estimate():
    generator = np.random.default_rng(0)
    spend = generator.lognormal(3, 1, 500)
    propensities = np.interp(spend, [5, 100], [0.05, 0.95])
    residuals = generator.normal(0, np.sqrt(40 * spend), (2000, 500))
    weights = np.where(generator.random(residuals.shape) < propensities, 1, -propensities / (1 - propensities))
    estimates = (weights * residuals).sum(axis=1) / (propensities @ spend)
    assert compute_uplift_error(propensities, spend, 40 * spend) == pytest.approx(estimates.std(), rel=0.05)


def test_the_required_share_is_the_smallest_that_detects_the_uplift():
    share = compute_power_for_1000_members(0.1).share_needed
    assert compute_power_for_1000_members(share).detectable_uplift <= 0.12
    assert compute_power_for_1000_members(share - 0.01).detectable_uplift > 0.12


def test_a_larger_test_gives_up_the_gain_of_the_additional_controls():
    tests = compute_power_for_1000_members(0.2).larger_tests
    assert [(test.control, round(test.profit_given_up)) for test in tests] == [(300, 200), (500, 600)]


def test_no_share_is_suggested_for_an_undetectable_uplift():
    assert compute_power_for_1000_members(0.1, uplift=0.05).share_needed is None


def test_nothing_is_decided_without_a_control_group_or_at_break_even():
    assert compute_power_for_1000_members(0).detectable_lift is None
    assert compute_campaign_count(None, 0.1) is None
    assert compute_campaign_count(0.1, 0) is None
