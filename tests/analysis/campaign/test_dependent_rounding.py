import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tillwise.analysis.campaign.allocation import NO_ACTION
from tillwise.analysis.campaign.dependent_rounding import draw_actions


@given(seed=st.integers(0, 1000), member_count=st.integers(0, 60), action_count=st.integers(1, 12))
def test_every_prefix_has_within_one_of_its_expected_contacts(seed, member_count, action_count):
    generator = np.random.default_rng(seed)
    probabilities = generator.dirichlet(np.full(1 + action_count, 0.3), member_count)
    assignment = draw_actions(probabilities[:, 1:], generator)
    is_drawn = assignment[:, None] == np.arange(NO_ACTION, action_count)
    assert (np.abs((is_drawn - probabilities).cumsum(axis=0)) < 1).all()


def test_each_action_is_drawn_at_its_probability():
    propensities = np.array([[0.97, 0, 0], [0.02, 0.3, 0.1], [1 / 3, 1 / 3, 1 / 3], [0, 0, 0], [0, 0.45, 0.5]])
    repeat_count = 20_000
    assignment = draw_actions(np.tile(propensities, (repeat_count, 1)), np.random.default_rng(0))
    frequencies = (assignment.reshape(repeat_count, -1, 1) == np.arange(3)).mean(axis=0)
    assert frequencies == pytest.approx(propensities, abs=0.012)
    assert not frequencies[propensities == 0].any()
    assert frequencies[2].sum() == pytest.approx(1, abs=1e-9)
