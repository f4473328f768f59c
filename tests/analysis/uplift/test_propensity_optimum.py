import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from tillwise.analysis.campaign.propensity_rule import compute_propensities, estimate_learning

GAINS = arrays(float, (4, 3), elements=st.floats(-1e6, 1e6) | st.just(np.nan))
VALUES = arrays(float, (4, 3), elements=st.floats(0, 1e6))


@settings(max_examples=60)
@given(GAINS, VALUES)
def test_every_contact_has_controls_and_bounded_weights(gains, values):
    propensities = compute_propensities(gains, values)
    assert (propensities.sum(axis=1) <= 0.97 + 1e-12).all()
    assert ((propensities == 0) | (propensities >= 0.02)).all()
    assert not propensities[np.isnan(gains)].any()


def test_without_information_value_the_best_profitable_action_is_chosen():
    gains = np.array([[30, 29], [-1, 5], [-1, -2], [0, np.nan], [8, 8]])
    expected = [[0.97, 0], [0, 0.97], [0, 0], [0, 0], [0.485, 0.485]]
    np.testing.assert_allclose(compute_propensities(gains, np.zeros(gains.shape)), expected, atol=1e-4)


@pytest.mark.parametrize(("gains", "values"), [((0, 0), (20, 20)), ((5, -8), (30, 60)), ((12, 10), (20, 45))])
def test_competing_actions_match_a_grid_search(gains, values):
    grid = np.stack(np.meshgrid(*[np.arange(0, 1, 0.002)] * 2), axis=-1).reshape(-1, 2)
    grid = grid[grid.sum(axis=1) < 0.999]
    control = 1 - grid.sum(axis=1, keepdims=True)
    objective = grid @ gains + (grid * control / (grid + control)) @ values
    propensities = compute_propensities(np.array([gains], float), np.array([values], float))
    np.testing.assert_allclose(propensities[0], grid[objective.argmax()], atol=0.005)


def test_learning_costs_the_controls_gains_and_the_losses_of_exploration():
    gains = np.array([[10.0, np.nan], [-4, -6]])
    estimate = estimate_learning(gains, np.full((2, 2), 8.0), np.array([[0.75, 0], [0.5, 0]]))
    assert estimate.cost == pytest.approx(0.25 * 10 + 0.5 * 4)
    assert estimate.value == pytest.approx(8 * (0.75 * 0.25 + 0.5 * 0.5))
