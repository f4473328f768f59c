import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tillwise.library import ResponseModel, allocate
from tillwise.runtime.errors import UserError

GAINS = pd.DataFrame({"post": [9, 5, 1, np.nan], "email": [5, 4, -1, 2]}, index=["ann", "bob", "eve", "joe"])


def test_the_allocation_uses_the_labels_of_gains():
    actions = allocate(GAINS, costs={"email": 1, "post": 3}, budget=5)
    assert actions.to_dict() == {"ann": "post", "bob": "email", "joe": "email"}
    assert allocate(GAINS, caps={"post": 1}, max_contacts=2).to_dict() == {"ann": "post", "bob": "email"}


def test_costs_may_differ_by_customer():
    costs = pd.DataFrame({"email": 9, "post": [np.nan, 1, 1, 9]}, index=GAINS.index[::-1])
    assert allocate(GAINS, costs=costs, budget=2).to_dict() == {"bob": "post", "eve": "post"}


def test_the_order_of_rows_and_columns_does_not_change_the_tie_breaking():
    ties = pd.DataFrame(1.0, range(50), ["a", "b"])
    assert allocate(ties, max_contacts=9).to_dict() == allocate(ties.iloc[::-1, ::-1], max_contacts=9).to_dict()


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"budget": 5}, "needs costs"),
        ({"costs": {"email": 1}}, '"post" needs a cost'),
        ({"costs": -1}, "0 or more"),
        ({"costs": [1, 2]}, "each action's name"),
        ({"caps": {"emial": 1}}, 'Did you mean "email"'),
        ({"max_contacts": float("nan")}, "max_contacts must be a number"),
        ({"gains": GAINS.astype(str)}, "not numbers"),
        ({"gains": GAINS * np.inf}, "infinite"),
        ({"gains": pd.concat([GAINS, GAINS])}, "twice"),
    ],
)
def test_allocate_rejects_invalid_arguments(arguments, expected_message):
    with pytest.raises(UserError, match=expected_message):
        allocate(**{"gains": GAINS} | arguments)


def simulate_trial(row_count, seed=0, groups=("control", "letter")):
    """Return the inputs, outcome and group of a test without an effect, with a shuffled index."""
    rng = np.random.default_rng(seed)
    inputs = pd.DataFrame(rng.normal(size=(row_count, 3)), rng.permutation(row_count) + 100, ["a", "b", "c"])
    outcome = inputs.a + rng.normal(size=row_count)
    return inputs, outcome, pd.Series(rng.choice(groups, row_count), inputs.index)


def test_each_actions_effect_is_recovered_and_aligned_by_index():
    inputs, outcome, group = simulate_trial(6000, groups=("control", "letter", "call"))
    expected = pd.DataFrame({"call": -0.5, "letter": 1.0 * (inputs.b > 0) * (inputs.c < 0)})
    outcome += (expected * pd.get_dummies(group)[expected.columns]).sum(axis=1)
    model = ResponseModel().fit(inputs, outcome.sort_index(), group=group)

    assert (model.predict(inputs[["c", "b", "a"]]) - expected).abs().mean().max() < 0.08
    average = model.average_effect(inputs)
    assert ((average.low < expected.mean()) & (expected.mean() < average.high)).all()


def test_a_constant_effect_is_estimated_as_constant():
    inputs, outcome, group = simulate_trial(3000)
    effects = ResponseModel().fit(inputs, outcome + 0.3 * (group == "letter"), group=group).predict(inputs).letter
    assert (effects.mean(), effects.std()) == pytest.approx((0.3, 0), abs=0.07)


@pytest.mark.parametrize("defect", ["constant", "missing", "partly missing", "outlier"])
def test_the_average_effect_is_robust_to_defects_in_the_data(defect):
    inputs, outcome, group = simulate_trial(2000)
    outcome += group == "letter"
    match defect:
        case "constant":
            inputs *= 0
        case "missing":
            inputs *= np.nan
        case "partly missing":
            inputs = inputs.mask(inputs > 0.5)
        case "outlier":
            outcome.iloc[0] = 1e7
    effects = ResponseModel().fit(inputs, outcome, group=group).predict(inputs).letter
    assert effects.between(0.75, 1.25).all()


def test_the_effect_may_depend_on_whether_a_value_is_missing():
    inputs, outcome, group = simulate_trial(3000)
    is_missing = inputs.c.abs() % 0.01 < 0.003
    inputs["b"] = inputs.b.mask(is_missing)
    outcome += is_missing * (group == "letter")
    effects = ResponseModel().fit(inputs, outcome, group=group).predict(inputs).letter
    assert effects.groupby(is_missing).mean().tolist() == pytest.approx([0, 1], abs=0.2)


def test_stated_probabilities_remove_the_bias_of_an_unobserved_confounder():
    inputs, outcome, _ = simulate_trial(4000)
    probability = np.where(inputs.a > 0, 0.9, 0.2)
    group = np.where(np.random.default_rng(1).random(4000) < probability, "letter", "control")
    observed = inputs[["b", "c"]]
    unadjusted = ResponseModel().fit(observed, outcome, group=group)
    adjusted = ResponseModel().fit(observed, outcome, group=group, chance=probability)
    assert unadjusted.predict(observed).letter.mean() > 0.8
    assert abs(adjusted.predict(observed).letter.mean()) < 0.15


def test_the_prior_affects_a_tiny_test_but_not_a_large_one():
    def compute_prior_shift(row_count, prior):
        inputs, outcome, _ = simulate_trial(row_count)
        group = ["control", "letter"] * (row_count // 2)
        positive = ResponseModel(prior=prior).fit(inputs, outcome, group=group)
        negative = ResponseModel(prior={"letter": -prior}).fit(inputs, outcome, group=group)
        return (positive.predict(inputs) - negative.predict(inputs)).letter.mean()

    assert compute_prior_shift(4, prior=0.5) > 0.2
    assert abs(compute_prior_shift(20_000, prior=0.1)) < 0.02


@settings(max_examples=8)
@given(st.integers(0, 1000), st.integers(2, 60), st.sampled_from([1e-6, 1e6]))
@example(seed=345, pair_count=10, scale=1e-6)  # two pairs of features tie in the screening
def test_effects_are_finite_and_scale_with_the_outcome(seed, pair_count, scale):
    inputs, outcome, _ = simulate_trial(2 * pair_count, seed)
    group = ["control", "letter"] * pair_count
    unscaled = ResponseModel().fit(inputs, outcome, group=group).predict(inputs)
    scaled = ResponseModel().fit(inputs, outcome * scale, group=group).predict(inputs)
    assert np.allclose(unscaled, scaled / scale, atol=0.02)


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"inputs": simulate_trial(20)[0].astype(str)}, "get_dummies"),
        ({"outcome": [1.0] * 19}, "each of the 20 rows"),
        ({"outcome": pd.Series(range(20))}, "another index"),
        ({"outcome": [np.nan] * 20}, "missing in 20 rows"),
        ({"group": ["call", "letter"] * 10}, 'no "control"'),
        ({"group": ["control", "letter", " ", "letter"] * 5}, "group is missing in 5 rows"),
        ({"group": ["control"] * 20}, "from 1 to"),
        ({"group": ["control"] * 19 + ["letter"]}, "at least 2"),
        ({"group": ["control", None] * 10}, "group is missing"),
        ({"chance": [1.0] * 20}, "own group"),
    ],
)
def test_fit_rejects_invalid_arguments(overrides, expected_message):
    arguments = dict(zip(("inputs", "outcome", "group"), simulate_trial(20), strict=True))
    with pytest.raises(UserError, match=expected_message):
        ResponseModel().fit(**arguments | overrides)


def test_predict_requires_a_fitted_model_and_its_columns():
    inputs, outcome, group = simulate_trial(20)
    with pytest.raises(UserError, match="fit first"):
        ResponseModel().predict(inputs)
    with pytest.raises(UserError, match='lacks "c"'):
        ResponseModel().fit(inputs, outcome, group=group).predict(inputs[["a", "b"]])


def test_a_misspelt_action_in_the_prior_is_rejected():
    inputs, outcome, group = simulate_trial(20)
    with pytest.raises(UserError, match='Did you mean "letter"'):
        ResponseModel(prior={"leter": 1}).fit(inputs, outcome, group=group)


def test_group_labels_are_read_in_any_letter_case():
    inputs, outcome, group = simulate_trial(400)
    mixed_case = group.mask(np.arange(400) % 3 == 0, group.str.upper() + " ")
    expected = ResponseModel().fit(inputs, outcome, group=group).predict(inputs)
    pd.testing.assert_frame_equal(ResponseModel().fit(inputs, outcome, group=mixed_case).predict(inputs), expected)


def test_groups_that_differ_in_the_inputs_are_rejected_unless_their_probabilities_are_given():
    inputs, outcome, _ = simulate_trial(1000)
    probability = np.where(inputs.a > inputs.a.median(), 0.8, 0.2)
    group = np.where(np.random.default_rng(1).random(1000) < probability, "letter", "control")
    with pytest.raises(UserError, match="not drawn at random"):
        ResponseModel().fit(inputs, outcome, group=group)
    effects = ResponseModel().fit(inputs, outcome, group=group, chance=probability).predict(inputs)
    assert abs(effects.letter.mean()) < 0.15
