import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tillwise.analysis.measurement.lift import combine_lifts, estimate_lift
from tillwise.analysis.measurement.spend import SpendMatrix


def simulate_spend(customer_count, sigma, rng):
    """Return each customer's spend, and their earlier spend as a covariate. `sigma` is that of the log of the mean."""
    means = rng.lognormal(3, sigma, customer_count)

    def draw_spend():
        return means * rng.gamma(4, 1 / 4, customer_count) * (rng.random(customer_count) < 0.9)

    return pd.Series(draw_spend()), pd.DataFrame({"earlier_spend": draw_spend()})


def draw_treatment(customer_count, control_share, rng):
    return pd.Series(rng.permutation(customer_count) >= control_share * customer_count)


def compute_pooled_width(*lifts):
    interval = combine_lifts(lifts, [1 / len(lifts)] * len(lifts))
    return interval.high - interval.low


def test_without_covariates_the_interval_is_that_of_students_t_test():
    rng = np.random.default_rng(0)
    spend, _ = simulate_spend(40, 1, rng)
    is_treated = draw_treatment(40, 0.25, rng)
    interval = estimate_lift(spend, is_treated).interval
    expected = stats.ttest_ind(spend[is_treated], spend[~is_treated]).confidence_interval()
    assert (interval.low, interval.high) == pytest.approx(tuple(expected))


def test_a_perfect_covariate_gives_the_exact_lift():
    rng = np.random.default_rng(1)
    _, covariates = simulate_spend(200, 1, rng)
    is_treated = draw_treatment(200, 0.1, rng)
    interval = estimate_lift(2 * covariates.earlier_spend + 7 * is_treated, is_treated, covariates).interval
    assert (interval.low, interval.high) == pytest.approx((7, 7), abs=1e-3)


def test_uninformative_covariates_never_widen_the_interval():
    rng = np.random.default_rng(2)
    spend, _ = simulate_spend(300, 1, rng)
    is_treated = draw_treatment(300, 0.1, rng)
    noise = pd.DataFrame(rng.lognormal(0, 3, (300, 8))).assign(constant=0.0)
    assert 0.95 < estimate_lift(spend, is_treated, noise).variance / estimate_lift(spend, is_treated).variance <= 1


@pytest.mark.parametrize("uplift", [0, 0.05])
@pytest.mark.parametrize(
    ("customer_count", "sigma", "max_coverage"), [(1000, 0.8, 0.977), (200, 1.5, 1)], ids=["moderate", "heavy-tailed"]
)
def test_the_interval_has_95_percent_coverage(uplift, customer_count, sigma, max_coverage):
    rng = np.random.default_rng(3)
    is_covered = []
    for _ in range(600):
        spend, covariates = simulate_spend(customer_count, sigma, rng)
        is_treated = draw_treatment(customer_count, 0.1, rng)
        interval = estimate_lift(spend * (1 + uplift * is_treated), is_treated, covariates).interval
        is_covered.append(interval.low <= uplift * spend[is_treated].mean() <= interval.high)
    assert 0.923 < np.mean(is_covered) < max_coverage  # three standard errors; heavy tails make it conservative


def test_a_reused_control_group_does_not_narrow_the_pooled_interval():
    rng = np.random.default_rng(4)
    spend, _ = simulate_spend(2000, 0.5, rng)
    lift = estimate_lift(spend, draw_treatment(2000, 0.1, rng))
    independent_lift = estimate_lift(spend, draw_treatment(2000, 0.1, rng))
    width = compute_pooled_width(lift)
    assert compute_pooled_width(lift, lift) == pytest.approx(width, rel=0.01)
    assert compute_pooled_width(lift, independent_lift) == pytest.approx(width / 2**0.5, rel=0.05)


def test_spend_includes_the_first_and_last_day_and_history_ends_before_the_start():
    visits = pd.DataFrame(
        [(5, 636, 1, 7), (5, 970, 1, 8), (5, 1000, 1, 10), (5, 1009, 0, -3), (5, 1010, 1, 99), (6, 1005, 1, 50)],
        columns=["customer", "day", "purchases", "spend"],
    )
    matrix = SpendMatrix(visits.assign(spend=visits.spend * 10_000))
    sums = matrix.sum_by_member(np.array([-1, 5, -1, 4]), 1000, 1009).reindex(range(4), fill_value=0)
    assert sums.spend.tolist() == [0, 7, 0, 0]
    assert sums.spend_year_earlier.tolist() == [0, 7, 0, 0]
    assert sums.spend_30[1] == pytest.approx(8 / 2, abs=0.01)
