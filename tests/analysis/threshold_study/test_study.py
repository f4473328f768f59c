from datetime import date

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import confusion_matrix

from tillwise.analysis.profiles.labels import NextPeriodLabels, flag_good_customers
from tillwise.analysis.threshold_study.economics import Economics, build_paper_scenarios
from tillwise.analysis.threshold_study.threshold_evaluation import (
    ScoreVector,
    compute_expected_revenues,
    compute_thresholds,
    evaluate_thresholds,
)
from tillwise.runtime.errors import UserError
from tillwise.schemas.periods import Period

ECONOMICS = Economics(uplift_bad=0.1, uplift_good=0.5, cost=4, margin=0.5)
EARLIER_PROFILE = pd.DataFrame({"customer": range(10)})
LATER_PROFILE = pd.DataFrame({"customer": [0, 1, 2, 3, 77], "spend": [100.0, 20, 10, -5, 300]})


def test_equal_spend_gets_an_equal_label():
    spend = np.array([1] * 13 + [5] * 3)
    assert flag_good_customers(spend, 10).sum() == 3
    assert flag_good_customers(spend, 20).all()


def test_the_top_share_is_rounded_up_exactly_among_those_who_spent():
    assert flag_good_customers(np.arange(-50, 101), 7).sum() == 7  # 0.07 × 100 is 7.000000000000001 in floats
    assert flag_good_customers(np.arange(1, 12), 10).sum() == 2
    assert not flag_good_customers(np.array([0, -3]), 50).any()


def test_those_who_never_came_back_are_bad_and_count_as_zero():
    labels = NextPeriodLabels.from_profiles(EARLIER_PROFILE, LATER_PROFILE)
    assert labels.flag_good(50).tolist() == [True] + [False] * 9  # the other good customer is new
    assert labels.compute_thetas(50) == pytest.approx((30 / 9, 100))


def test_no_good_customer_names_the_period_and_the_counts():
    period_i = Period(name="I", start=date(2024, 1, 1), end=date(2024, 2, 1))
    period_ii = Period(name="II", start=date(2024, 2, 1), end=date(2024, 3, 1))
    labels = NextPeriodLabels.from_profiles(EARLIER_PROFILE, LATER_PROFILE)
    assert labels.select_top_percents([50, 10], period_i, period_ii) == [50]
    with pytest.raises(UserError, match=r"Of the 10 customers active in Period I .* 0 are .* 10% in Period II"):
        labels.select_top_percents([10, 50], period_i, period_ii)


def test_a_small_backtest_matches_manual_arithmetic():
    labels = NextPeriodLabels.from_profiles(EARLIER_PROFILE, LATER_PROFILE)
    vectors = [ScoreVector("lrm", 50.0, np.array([0.9, 0.1, 0.6, 0.1, 0.6, 0, 0, 0, 0, 0]), 0.5)]
    thresholds, _ = compute_thresholds(vectors, labels, {"campaign": ECONOMICS})
    assert thresholds.loc[0, ["gamma_bad", "gamma_good"]].tolist() == pytest.approx([30 / 9 * 0.05 - 4, 21])
    rules = evaluate_thresholds(vectors, labels, thresholds)[0].set_index("rule")
    assert rules.loc["default", ["contacts", "recall", "precision", "accuracy"]].tolist() == [3, 1, 1 / 3, 0.8]
    assert rules.profit["default"] == pytest.approx(25 + 0.5 + 0 - 3 * 4)
    assert rules.delta_v["default"] == pytest.approx(21 + 2 * (30 / 9 * 0.05 - 4))
    assert rules.loc["hindsight", ["z", "profit"]].tolist() == [0.9, 21]


@given(st.integers(0, 1000))
def test_every_threshold_agrees_with_a_confusion_matrix(seed):
    rng = np.random.default_rng(seed)
    spend = rng.permutation(40) * 3.0
    scores = rng.integers(0, 10, 40) / 10
    labels = NextPeriodLabels(spend, spend)
    good = spend >= 30 * 3
    vectors = [ScoreVector("lrm", 25.0, scores, 0.5)]
    rules, curves = evaluate_thresholds(
        vectors, labels, compute_thresholds(vectors, labels, {"campaign": ECONOMICS})[0]
    )
    for row in rules.itertuples():
        is_contacted = scores >= row.z
        assert confusion_matrix(is_contacted, good).ravel().tolist() == [row.x_bb, row.x_bg, row.x_gb, row.x_gg]
        assert row.profit == pytest.approx((spend * np.where(good, 0.25, 0.05) - 4)[is_contacted].sum())
    assert rules.set_index("rule").delta_v["hindsight"] == pytest.approx(curves.delta_v.max())


def test_table_4_2_averages_over_the_periods_own_buyers():
    table = compute_expected_revenues({"III": np.array([10.0, 20, 30, 100])}, [25.0])
    assert table.loc[0, ["theta_bad", "theta_good"]].tolist() == [20, 100]


def test_the_papers_costs_follow_the_currency():
    assert [economics.cost for economics in build_paper_scenarios(86.7187).values()] == pytest.approx(
        [1, 2.5, 5, 5], rel=1e-4
    )
