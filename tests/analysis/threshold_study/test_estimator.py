import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from tillwise.analysis.threshold_study.estimator import OptimalThresholdClassifier


@parametrize_with_checks([OptimalThresholdClassifier(LogisticRegression(), gamma_good=1, gamma_bad=-1)])
def test_passes_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.fixture(scope="module")
def customers():
    x, y = make_classification(12_000, 8, weights=[0.9], class_sep=0.8, n_clusters_per_class=1, random_state=1)
    return x[:6000], y[:6000], x[6000:], y[6000:]


@pytest.mark.parametrize("cv", [0.3, 3])
def test_earns_more_on_new_rows_than_the_default_threshold(customers, cv):
    x, y, new_x, new_y = customers
    gain = np.where(new_y, 20, -1)
    tuned = OptimalThresholdClassifier(LogisticRegression(), gamma_good=20, gamma_bad=-1, cv=cv).fit(x, y)
    assert gain @ tuned.predict(new_x) > gain @ LogisticRegression().fit(x, y).predict(new_x)


@pytest.mark.parametrize("estimator", [LogisticRegression(), LinearSVC()])
@pytest.mark.parametrize(("gamma_good", "gamma_bad", "share"), [(5, 1, 1), (-1, -2, 0)])
def test_contacts_everybody_or_nobody_where_no_threshold_helps(customers, estimator, gamma_good, gamma_bad, share):
    x, y, new_x, _ = customers
    tuned = OptimalThresholdClassifier(estimator, gamma_good=gamma_good, gamma_bad=gamma_bad).fit(x, y)
    assert tuned.predict(new_x * 100).mean() == share


def test_a_prefit_estimator_is_not_refitted(customers):
    x, y, new_x, new_y = customers
    fitted = LogisticRegression().fit(x, y)
    weights = fitted.coef_.copy()
    tuned = OptimalThresholdClassifier(fitted, gamma_good=20, gamma_bad=-1, cv="prefit").fit(new_x, new_y)
    assert (tuned.estimator_.coef_ == weights).all()
    assert tuned.good_share_ == new_y.mean()
