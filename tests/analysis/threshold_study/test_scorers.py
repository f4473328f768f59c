from typing import get_args

import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.metrics import roc_auc_score
from sklearn.svm import SVC

from tillwise.analysis.threshold_study.scorers import fit_scorer
from tillwise.config.study_settings import ScorerName


def simulate_customers(customer_count, seed=0):
    """Skewed components in [0, 1], and one good customer in seven or so."""
    rng = np.random.default_rng(seed)
    features = rng.beta(1, 3, (customer_count, 6))
    return features, features @ [9, 5, -4, 0, 0, 1] + rng.logistic(size=customer_count) > 6


@pytest.mark.parametrize("name", get_args(ScorerName))
def test_every_scorer_finds_planted_signal_and_is_deterministic(name):
    (features, is_good) = simulate_customers(1500)
    (new_features, new_is_good) = simulate_customers(1500, seed=1)
    scores = fit_scorer(name, features, is_good).compute_scores(new_features)
    assert ((scores >= 0) & (scores < 1)).all()
    assert roc_auc_score(new_is_good, scores) > 0.8
    assert (fit_scorer(name, features, is_good).compute_scores(new_features) == scores).all()


@pytest.mark.parametrize("customer_count", [40, 300, 3000])
def test_svm_reaches_libsvms_solution(customer_count):
    features, is_good = simulate_customers(customer_count)
    c = len(features) / (features**2).sum()
    fitted = fit_scorer("svm", features, is_good).classifier
    libsvm = SVC(kernel="linear", C=c, tol=1e-8).fit(features, is_good)

    def compute_objective(model):
        return (model.coef_**2).sum() / 2 + c * (1 - (2 * is_good - 1) * model.decision_function(features)).clip(
            0
        ).sum()

    assert compute_objective(fitted) == pytest.approx(compute_objective(libsvm), rel=1e-5)
    assert fitted.decision_function(features) == pytest.approx(libsvm.decision_function(features), abs=5e-3)


def test_svms_default_threshold_is_the_image_of_its_hyperplane():
    features, is_good = simulate_customers(1000)
    scorer = fit_scorer("svm", features, is_good)
    scores = scorer.compute_scores(features)
    assert (scores.min(), scores.max()) == pytest.approx((0, 1))
    assert ((scores >= scorer.default_threshold) == (scorer.classifier.decision_function(features) >= 0)).all()


def test_svm_without_signal_does_not_magnify_noise():
    features, _ = simulate_customers(2000)
    scorer = fit_scorer("svm", features, np.random.default_rng(5).random(2000) < 0.1)
    assert not scorer.compute_scores(features).any()
    assert scorer.default_threshold == 1


def test_lrm_is_unpenalised_maximum_likelihood():
    features, is_good = simulate_customers(400)
    reference = minimize(
        lambda b: np.logaddexp(0, (1 - 2 * is_good) * (features @ b[:-1] + b[-1])).sum(), np.zeros(7), tol=1e-9
    )
    assert list(fit_scorer("lrm", features, is_good).get_weights("abcdef").values()) == pytest.approx(
        reference.x, abs=2e-3
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ["lrm", "svm"])
def test_separable_collinear_and_constant_components_still_give_an_answer(name):
    spend = np.append(np.linspace(0, 0.2, 30), np.linspace(0.8, 1, 10))
    features = np.column_stack([spend, 2 * spend, np.zeros(40)])
    scorer = fit_scorer(name, features, spend > 0.5)
    assert ((scorer.compute_scores(features) >= scorer.default_threshold) == (spend > 0.5)).all()


def test_lrm_on_constant_features_predicts_the_base_rate():
    features = np.ones((40, 2))
    scores = fit_scorer("lrm", features, np.arange(40) < 10).compute_scores(features)
    assert scores == pytest.approx(np.full(40, 0.25))
