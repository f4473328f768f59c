import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import curve_fit

from tillwise.analysis.threshold_study.threshold import fit_cells, optimal_threshold

# table 4.1 at π = 10%
LRM = (20.05, 1.23)
SVM = (23.72, 5.30)
# table 4.2
THETA_BAD = 6066.4
THETA_GOOD = 32121.1


@pytest.mark.parametrize(
    ("rates", "uplift_bad", "uplift_good", "cost", "expected"),
    [
        (LRM, 0, 0.02, 100, (0.7503, 0.8061, 0.1491)),
        (LRM, 0.01, 0.05, 250, (0.6947, 0.8209, 0.1383)),
        (LRM, 0.02, 0.08, 500, (0.7489, 0.8065, 0.1488)),
        (SVM, 0, 0.02, 100, (0.4521, 0.5616, 0.0982)),
        (SVM, 0.01, 0.05, 250, (0.3846, 0.6084, 0.0857)),
        (LRM, 0.015, 0.10, 100, (0.1, 1, 0)),  # where Lemma 3.3 is wrong
    ],
)
def test_the_papers_tables_give_these_thresholds(rates, uplift_bad, uplift_good, cost, expected):
    optimum = optimal_threshold(
        alpha=rates[0],
        beta=rates[1],
        good_share=0.1,
        gamma_bad=THETA_BAD * uplift_bad - cost,
        gamma_good=THETA_GOOD * uplift_good - cost,
    )
    assert (optimum.precision, optimum.recall, optimum.z) == pytest.approx(expected, abs=5e-5)


@pytest.mark.parametrize(
    ("rates", "gamma_bad", "gamma_good", "z", "reason"),
    [
        (LRM, -5, 0, 1, "no class"),
        (LRM, 2, -10, 0, "no cut helps"),
        (LRM, 1, -10, 1, "no cut helps"),
        (LRM, 0, 10, 0, "both classes"),
        ((2, 2), -1, 10, 0, "does not tell"),
        ((1, 3), -1, 8, 1, "does not tell"),
    ],
)
def test_cases_around_the_theorem_give_their_reason(rates, gamma_bad, gamma_good, z, reason):
    optimum = optimal_threshold(
        alpha=rates[0], beta=rates[1], good_share=0.1, gamma_bad=gamma_bad, gamma_good=gamma_good
    )
    assert optimum.z == z
    assert reason in optimum.reason


@given(st.floats(0.1, 10), st.floats(1.01, 50), st.floats(0.01, 0.6), st.floats(-500, 100), st.floats(0.1, 3000))
def test_no_threshold_beats_z_star(beta, ratio, share, gamma_bad, difference):
    alpha = beta * ratio
    gamma_good = gamma_bad + difference

    def compute_delta_v(z):
        odds = z / np.maximum(1 - z, 1e-300)
        return gamma_bad * (1 - share) * np.exp(-alpha * odds) + gamma_good * share * np.exp(-beta * odds)

    optimum = optimal_threshold(alpha=alpha, beta=beta, good_share=share, gamma_bad=gamma_bad, gamma_good=gamma_good)
    assert 0 <= optimum.z <= 1
    assert compute_delta_v(optimum.z) >= compute_delta_v(np.linspace(0, 1, 20_001)).max() - 1e-9


def test_planted_rates_are_recovered():
    rng = np.random.default_rng(0)
    is_good = np.arange(200_000) % 10 == 0
    odds = rng.exponential(np.where(is_good, 1 / 1.23, 1 / 20.05))
    fit = fit_cells(odds / (1 + odds), is_good)
    assert (fit.alpha, fit.beta, fit.good_share) == pytest.approx((20.05, 1.23, 0.1), rel=0.02)


def test_rates_agree_with_scipy_where_the_curve_fits_badly():
    rng = np.random.default_rng(1)
    scores = np.append(rng.beta(1, 9, 900), rng.beta(0.6, 0.6, 100))
    is_good = np.arange(1000) >= 900
    z = np.arange(20) / 20
    expected = [
        curve_fit(lambda z, rate: np.exp(-rate * z / (1 - z)), z, (scores[members, None] >= z).mean(0), 1)[0][0]
        for members in (~is_good, is_good)
    ]
    fit = fit_cells(scores, is_good)
    assert [fit.alpha, fit.beta] == pytest.approx(expected, rel=1e-3)


def test_equal_scores_carry_no_signal():
    fit = fit_cells(np.zeros(50), np.arange(50) < 5)
    assert fit.alpha == fit.beta
