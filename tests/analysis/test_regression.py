import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression, PoissonRegressor

from tillwise.analysis.regression import compute_sigmoid, fit_regression, minimize_with_newton

pytestmark = pytest.mark.filterwarnings("error")
CASES = {"seed": st.integers(0, 10**6), "row_count": st.integers(30, 400), "penalty": st.sampled_from([0.01, 1, 30])}


def simulate_features(seed, row_count):
    rng = np.random.default_rng(seed)
    terms = rng.normal(size=(4, row_count)) * [[1], [3], [0.2], [1]]
    return rng, terms, [1, -0.3, 2, 0] @ terms, rng.gamma(2, 0.5, row_count)


@given(**CASES)
def test_the_logistic_fit_is_scikit_learns(seed, row_count, penalty):
    rng, terms, linear_predictor, weight = simulate_features(seed, row_count)
    good = linear_predictor + rng.logistic(size=row_count) > 0
    reference = LogisticRegression(alpha=penalty, solver="newton-cholesky", tol=1e-10).fit(terms.T, good, weight)
    coefficients = fit_regression("logistic", terms, good, penalty=penalty, weight=weight, tolerance=1e-8)
    assert coefficients == pytest.approx([*reference.intercept_, *reference.coef_[0]], abs=1e-4)


@given(**CASES)
def test_the_poisson_fit_with_an_offset_is_scikit_learns_on_the_rates(seed, row_count, penalty):
    rng, terms, linear_predictor, weight = simulate_features(seed, row_count)
    exposure = rng.uniform(0.5, 20, row_count)
    counts = rng.poisson(exposure * np.exp(linear_predictor))
    reference = PoissonRegressor(alpha=penalty / (weight @ exposure), solver="newton-cholesky", tol=1e-8)
    reference.fit(terms.T, counts / exposure, weight * exposure)
    coefficients = fit_regression("poisson", terms, counts, penalty=penalty, weight=weight, offset=np.log(exposure))
    assert coefficients == pytest.approx([reference.intercept_, *reference.coef_], abs=1e-3)


@pytest.mark.parametrize("outcome", [0, 1])
def test_one_class_alone_gives_a_finite_fit_that_predicts_it(outcome):
    fitted = fit_regression("logistic", np.arange(10.0)[None], np.full(10, outcome), penalty=1)
    assert compute_sigmoid(fitted[0] + fitted[1] * np.arange(10)) == pytest.approx(np.full(10, outcome), abs=1e-4)


def test_newton_goes_downhill_where_the_loss_is_not_convex():
    def evaluate_cosine(point):
        return np.cos(point[0]), lambda: (-np.sin(point), -np.cos(point)[None])

    assert minimize_with_newton(evaluate_cosine, np.array([0.3]), 1e-10) == pytest.approx([np.pi])
