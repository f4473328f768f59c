import numpy as np
import pandas as pd
import pytest

from tillwise.analysis.uplift.balance import run_balance_test


def simulate_covariates(customer_count, rng):
    """Most customers bought nothing, and a few spent very much."""
    visits = rng.poisson(rng.gamma(0.2, 2, customer_count))
    return pd.DataFrame({"spend": visits * rng.lognormal(3, 1.5, customer_count), "visits": visits, "constant": 0.0})


@pytest.mark.parametrize(("customer_count", "control_count"), [(3, 1), (40, 3), (2000, 8), (2000, 700)])
def test_randomized_groups_are_not_flagged(customer_count, control_count):
    rng = np.random.default_rng(customer_count + control_count)
    covariates = simulate_covariates(customer_count, rng)
    groups = np.where(np.arange(customer_count) < control_count, "control", "letter")
    for _ in range(60):
        assert run_balance_test(covariates, pd.Series(rng.permutation(groups))).imbalance is None


def test_p_values_of_randomized_groups_are_uniform():
    rng = np.random.default_rng(0)
    covariates = simulate_covariates(1000, rng)
    p_values = [run_balance_test(covariates, pd.Series(rng.choice(["control", "a"], 1000))).p_value for _ in range(200)]
    assert np.quantile(p_values, [0.1, 0.5, 0.9]) == pytest.approx([0.1, 0.5, 0.9], abs=0.08)


@pytest.mark.parametrize("customer_count", [400, 10_000])
def test_an_action_that_went_to_the_better_customers_is_identified(customer_count):
    rng = np.random.default_rng(1)
    covariates = simulate_covariates(customer_count, rng)
    has_postcard = rng.random(customer_count) < 0.2 + 0.5 * (covariates.visits > 0)
    groups = np.where(has_postcard, "postcard", rng.choice(["control", "email"], customer_count))
    imbalance = run_balance_test(covariates, pd.Series(groups)).imbalance
    assert imbalance.action == "postcard"
    assert imbalance.ratio > 1


def test_no_imbalance_is_found_without_a_control_group_or_without_variance():
    covariates = simulate_covariates(50, np.random.default_rng(2))
    assert run_balance_test(covariates, pd.Series(["a", "b"] * 25)).imbalance is None
    assert run_balance_test(0 * covariates, pd.Series(["a", "control"] * 25)).imbalance is None
