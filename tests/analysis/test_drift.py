import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tillwise.analysis.drift import compute_stability_index, find_notable_drift
from tillwise.report.messages import render_note
from tillwise.schemas.summary import CurveDrift


@pytest.mark.parametrize("second_value", [1.0, math.nan])
def test_the_index_of_two_values_equals_the_formula(second_value):
    reference = np.repeat([0, second_value], [95_000, 5_000])
    current = np.repeat([0, second_value], [80_000, 20_000])
    expected = (0.8 - 0.95) * math.log(0.8 / 0.95) + (0.2 - 0.05) * math.log(0.2 / 0.05)
    assert compute_stability_index(reference, current) == pytest.approx(expected, rel=1e-3)


def test_the_index_of_a_shifted_normal_approximates_the_squared_shift():
    """Without bins, the index is Jeffreys' divergence."""
    random = np.random.default_rng(0)
    index = compute_stability_index(random.normal(0, 1, 10**5), random.normal(0.5, 1, 10**5))
    assert index == pytest.approx(0.25, rel=0.1)


@given(st.lists(st.floats(-1e6, 1e6) | st.just(math.nan), min_size=1))
def test_the_index_of_identical_populations_is_zero(values):
    assert compute_stability_index(np.array(values), np.array(values[::-1])) == 0


def test_only_large_shifts_among_enough_customers_get_a_note():
    fields = {"since": "the period before", "alpha_before": 10, "beta_before": 0.5, "beta": 0.5}
    curves = (CurveDrift(scorer="lrm", alpha=12, **fields), CurveDrift(scorer="svm", alpha=5, **fields))
    assert find_notable_drift({"spend": 0.4}, curves, customer_count=100, top_percent=10) == []
    notes = find_notable_drift({"spend": 0.4, "age": 0.1}, curves, customer_count=10_000, top_percent=10)
    profile_text, score_text = map(render_note, notes)
    assert "spend (0.40)" in profile_text
    assert "age" not in profile_text
    assert "svm" in score_text
    assert "α from 10 to 5" in score_text
