"""Tests the statistics on which the detectors rest."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import mannwhitneyu
from simulated_sales import blank_ids, duplicate_rows, simulate_year

from tillwise.analysis.health.level_shifts import find_drops
from tillwise.analysis.health.line_sample import is_significantly_greater
from tillwise.library import ledger_from_frame


@settings(max_examples=30)
@given(st.integers(20, 280), st.integers(7, 80), st.floats(0, 0.5), st.integers(0, 99))
def test_a_simulated_drop_is_dated_to_the_day(first_index, day_count, ratio, seed):
    rates = np.full(365, 400.0)
    assert find_drops(np.random.default_rng(seed).poisson(rates), np.ones(365), 0.25) == []
    rates[first_index : first_index + day_count] *= ratio
    (drop,) = find_drops(np.random.default_rng(seed).poisson(rates), np.ones(365), 0.25)
    assert (drop.first_index, drop.last_index) == (first_index, first_index + day_count - 1)
    assert drop.ratio == pytest.approx(ratio, abs=0.05)


def test_the_rank_test_agrees_with_scipy_on_samples_with_ties():
    random = np.random.default_rng(0)
    samples = [(random.poisson(mean, 25), random.poisson(3, 200)) for mean in np.linspace(3, 7, 100)]
    expected = [mannwhitneyu(*pair, use_continuity=False, alternative="greater").pvalue < 1e-5 for pair in samples]
    assert set(expected) == {False, True}
    assert [is_significantly_greater(*map(pd.Series, pair)) for pair in samples] == expected


def test_the_daily_visits_and_unique_sales_equal_those_of_pandas():
    sales = simulate_year(300)
    sales = duplicate_rows(blank_ids(sales, sales.basket % 5 == 0), sales.index % 7 == 0)
    identified = sales[sales.customer != ""]
    identified = identified.assign(is_unique=~identified.duplicated(keep=False))
    expected = identified.groupby(["date", "store"]).agg(visits=("customer", "nunique"), unique=("is_unique", "sum"))
    store_days = ledger_from_frame(sales).store_days.query("identified_sales > 0")
    assert store_days[["visits", "unique_sales"]].to_numpy().tolist() == expected.to_numpy().tolist()
