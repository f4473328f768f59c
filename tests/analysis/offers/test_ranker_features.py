"""The ranker's features and kernels, against direct computations."""

import numpy as np
import pandas as pd
import pytest
from choice_lists import build_buyers_from_entries
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from tillwise.analysis.offers.candidates import select_top_k
from tillwise.analysis.offers.demand_forecast import DemandForecaster
from tillwise.analysis.offers.demand_sums import merge_demand_sums, sum_demand
from tillwise.analysis.offers.perceptron import apply_perceptron, fit_perceptron
from tillwise.analysis.offers.product_similarity import find_neighbours
from tillwise.analysis.offers.purchase_features import compute_purchase_features

LINE_COLUMNS = ["buyer", "product", "day", "quantity", "amount"]
LINES = st.lists(
    st.tuples(st.integers(0, 4), st.integers(0, 5), st.integers(1, 60), st.integers(1, 3), st.integers(1, 90)),
    min_size=1,
    max_size=40,
)


@given(LINES)
def test_purchase_features_equal_the_sums_over_each_customers_days(lines):
    features = compute_purchase_features(build_buyers_from_entries(lines, 6).log, as_of_day=60)
    actual = features.by_pair
    purchases = pd.DataFrame(lines, columns=LINE_COLUMNS).groupby(["buyer", "product", "day"], as_index=False).sum()
    for pair, ((buyer, _), history) in enumerate(purchases.groupby(["buyer", "product"])):
        visit_days = purchases.day[purchases.buyer == buyer].unique()
        assert actual.purchase_count[pair] == len(history)
        assert actual.medium_count[pair] == pytest.approx((0.5 ** ((60 - history.day) / 60)).sum())
        assert actual.days_since_last[pair] == 61 - history.day.max()
        assert actual.days_since_first[pair] == 61 - history.day.min()
        assert actual.visits_since_last[pair] == (visit_days > history.day.max()).sum()
        assert actual.last_quantity[pair] == pytest.approx(history.quantity.iloc[-1])
        assert actual.mean_quantity[pair] == pytest.approx(history.quantity.mean())
        assert features.by_customer.fast_visit_count[buyer] == pytest.approx((0.5 ** ((60 - visit_days) / 14)).sum())


@given(LINES, st.integers(1, 3))
def test_demand_sums_do_not_depend_on_the_buckets(lines, bucket_count):
    buyers = build_buyers_from_entries(lines, 6)
    logs = [buyers.take(np.arange(bucket, len(buyers), bucket_count)).log for bucket in range(bucket_count)]
    sums = merge_demand_sums(sum_demand(log, 60) for log in logs)
    assert sums.equals(sum_demand(buyers.log, 60))
    assert sums.first_purchases.sum() == len({line[:2] for line in lines})
    assert sums.purchases.sum() == len({line[:3] for line in lines})


def forecast_demand(daily_counts, weeks_ago=0):
    """Forecast from first purchases with the counts `daily_counts`, of shape (product_count, day_count)."""
    product_count, day_count = daily_counts.shape
    cells = np.repeat(np.indices(daily_counts.shape).reshape(2, -1), daily_counts.ravel(), axis=1)
    lines = [(buyer, product, day + 1, 1, 5) for buyer, (product, day) in enumerate(cells.T)]
    sums = sum_demand(build_buyers_from_entries(lines, product_count).log, day_count)
    return DemandForecaster(sums, np.arange(product_count), horizon_weeks=4).forecast_demand(weeks_ago)


def test_a_product_is_discontinued_once_it_has_missed_its_expected_sales():
    daily_counts = np.zeros((4, 140), int)
    daily_counts[0] = 3  # steady
    daily_counts[1, :-14] = 3  # stopped two weeks ago
    daily_counts[2, :-14:30] = 1  # slow
    daily_counts[3, 5] = 1  # sold once, long ago
    assert forecast_demand(daily_counts).is_selling.tolist() == [True, False, True, False]


def test_a_forecast_from_an_earlier_origin_ignores_later_sales():
    daily_counts = np.random.default_rng(0).poisson(1, (20, 140))
    changed_counts = np.hstack([daily_counts[:, :-28], daily_counts[::-1, -28:] * 3])
    pd.testing.assert_frame_equal(forecast_demand(daily_counts, 4), forecast_demand(changed_counts, 4))


def test_last_years_seasonal_peak_raises_the_forecast():
    daily_counts = np.ones((12, 420), int)
    daily_counts[0, 56:84] = 5
    shares = np.exp(forecast_demand(daily_counts).log_sales_share)
    assert shares[0] > 1.5 * shares[1]


@given(st.integers(0, 10**6))
def test_neighbours_match_a_dense_computation(seed):
    purchases = (np.random.default_rng(seed).random((30, 12)) < 0.3).astype(np.float32)
    neighbours, similarities = find_neighbours(csr_array(purchases), 3)
    gram = (purchases / (purchases.sum(axis=1, keepdims=True) + 10)).T @ purchases
    norms = np.diag(gram) + np.median(np.diag(gram)) / 2
    cosines = (gram - np.diag(np.diag(gram))) ** 2 / np.outer(norms, norms)
    selected_cosines = np.take_along_axis(cosines, neighbours, axis=1) * (similarities > 0)
    assert np.sort(selected_cosines) == pytest.approx(np.sort(cosines)[:, -3:], rel=1e-4)
    assert similarities / similarities.max() == pytest.approx(selected_cosines / selected_cosines.max(), rel=1e-4)


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(-99, 99)), unique=True), st.integers(1, 4))
def test_top_k_selection_matches_a_sort(pairs, count):
    table = pd.DataFrame(pairs, columns=["row", "score"], dtype=int).sort_values("row", ignore_index=True)
    expected = table.sort_values(["row", "score"], ascending=[True, False]).groupby("row").head(count)
    assert select_top_k(table.row.to_numpy(), table.score.to_numpy(), count).tolist() == expected.index.tolist()


def test_the_perceptron_learns_xor_and_scores_each_row_independently():
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((2, 5000), np.float32)
    labels = x * y > 0
    weights = fit_perceptron({"x": x, "y": y}, np.zeros(5000), labels, rng)
    scores = apply_perceptron(weights, {"x": x, "y": y})
    assert ((scores > 0) == labels).mean() > 0.9
    assert (apply_perceptron(weights, {"x": x[301:308], "y": y[301:308]}) == scores[301:308]).all()
