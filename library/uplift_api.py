"""Estimates each action's effect on each customer, and allocates actions, on the caller's own frames."""

from collections.abc import Iterator, Mapping
from numbers import Real
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from tillwise.analysis.campaign import allocation
from tillwise.analysis.uplift.balance import run_balance_test
from tillwise.analysis.uplift.effect_prediction import (
    INTERVAL_QUANTILES,
    EffectInputs,
    predict_effect,
    predict_total_effect,
)
from tillwise.analysis.uplift.tabular_learner import TabularModel, fit_tabular_model
from tillwise.library.uplift_arguments import (
    align_rows,
    convert_to_floats,
    encode_groups,
    format_suggestion,
    parse_costs,
    parse_inputs,
    parse_prior,
    parse_probabilities,
)
from tillwise.report.messages import render_note
from tillwise.runtime.errors import UserError
from tillwise.schemas.uplift_records import EffectPosterior
from tillwise.services.campaign_groups import normalize_group_labels

MAX_INPUT_COUNT = 1000
MAX_BALANCE_TEST_ROWS = 20_000


class _FittedState(NamedTuple):
    columns: pd.Index
    actions: pd.Index
    model: TabularModel


class ResponseModel:
    """Estimates from a randomised test how much each action changes each customer's outcome.

    The model is a Bayesian R-learner. Its effects differ between customers only as far as the data support it, so a
    small test gives nearly the same effect to everybody.

    Args:
        prior: The effect that you expect before the test, in the outcome's units: one number, or one per action name.
            An action that is not named gets 0.
        seed: Seeds the Gibbs sampler.

    >>> rng = np.random.default_rng(0)
    >>> inputs = pd.DataFrame({"weeks_away": rng.uniform(0, 20, 4000), "age": rng.uniform(20, 80, 4000)})
    >>> group = rng.choice(["control", "letter"], 4000)
    >>> spend = rng.normal(30, 2, 4000) + 5 * (group == "letter") * (inputs.weeks_away > 10)
    >>> model = ResponseModel().fit(inputs, spend, group=group)
    >>> model.predict(pd.DataFrame({"weeks_away": [3, 15], "age": 40})).letter.round().abs().tolist()
    [0.0, 5.0]
    """

    def __init__(self, *, prior: float | Mapping[str, float] = 0.0, seed: int = 0) -> None:
        self.prior = prior
        self.seed = seed
        self._fitted: _FittedState | None = None

    def fit(
        self, inputs: pd.DataFrame, outcome: ArrayLike, *, group: ArrayLike, chance: ArrayLike | None = None
    ) -> Self:
        """Fit the model to a test, with one row per customer.

        A series or frame is aligned with `inputs` by its index, and any other array by position.

        Args:
            inputs: Numeric features from before the test, shape (customer_count, feature_count). NaN is allowed.
            outcome: The quantity to increase, such as spend, or 1 for a visit, shape (customer_count,).
            group: "control" or an action's name, in any letter case, shape (customer_count,).
            chance: The assignment probabilities, if they varied by customer: each row's probability of any contact,
                shape (customer_count,), or a frame with one column per action.

        Returns:
            This model.

        Raises:
            UserError: An argument is invalid, or the groups differ in `inputs` although `chance` does not vary.
        """
        inputs = parse_inputs(inputs)
        if len(inputs.columns) > MAX_INPUT_COUNT:
            raise UserError(f"inputs has {len(inputs.columns):,} columns. Keep at most {MAX_INPUT_COUNT:,}.")
        outcomes = convert_to_floats(align_rows(outcome, inputs, "outcome", column_count=1), "outcome")[:, 0]
        missing_count = np.isnan(outcomes).sum()
        if missing_count:
            raise UserError(f"outcome is missing in {missing_count:,} rows. Fill in 0 for somebody who did nothing.")

        action_names = list(self.prior.keys()) if isinstance(self.prior, Mapping | pd.Series) else []
        if isinstance(chance, pd.DataFrame):
            action_names += list(chance.columns)
        labels = normalize_group_labels(align_rows(group, inputs, "group", column_count=1).iloc[:, 0], action_names)
        actions, group_codes = encode_groups(labels)
        probabilities = parse_probabilities(chance, inputs, actions, group_codes)
        assumed_effects = parse_prior(self.prior, actions)
        values = convert_to_floats(inputs, "inputs")
        if (probabilities == probabilities[0]).all():
            _validate_balance(pd.DataFrame(values, columns=inputs.columns, copy=False), labels)

        model = fit_tabular_model(values, outcomes, group_codes, probabilities, assumed_effects, self.seed)
        self._fitted = _FittedState(inputs.columns, actions, model)
        return self

    def predict(self, inputs: pd.DataFrame) -> pd.DataFrame:
        """Predict each action's effect on each customer.

        Args:
            inputs: One row per customer, with at least the columns that `fit` received, in any order.

        Returns:
            Posterior mean effects in the outcome's units, with the index of `inputs` and one column per action.

        Raises:
            UserError: The model is not fitted, or a column is missing or not numeric.
        """
        effects = {
            action: predict_effect(posterior, effect_inputs)
            for action, posterior, effect_inputs in self._iterate_actions(inputs)
        }
        return pd.DataFrame(effects, parse_inputs(inputs).index)

    def average_effect(self, inputs: pd.DataFrame) -> pd.DataFrame:
        """Estimate each action's mean effect on a set of customers.

        Args:
            inputs: As for `predict`, with at least one row.

        Returns:
            One row per action, with `effect` and its 95% interval from `low` to `high`, in the outcome's units.

        Raises:
            UserError: `inputs` is empty, or `predict` would raise.
        """
        if not len(inputs):
            raise UserError("inputs has no rows to average over.")
        totals = {}
        for action, posterior, effect_inputs in self._iterate_actions(inputs):
            mean, draws = predict_total_effect(posterior, effect_inputs)
            totals[action] = [mean, *np.quantile(draws, INTERVAL_QUANTILES)]
        return pd.DataFrame.from_dict(totals, "index", columns=["effect", "low", "high"]) / len(inputs)

    def _iterate_actions(self, inputs: pd.DataFrame) -> Iterator[tuple[object, EffectPosterior, EffectInputs]]:
        if self._fitted is None:
            raise UserError("The model has not learnt anything yet. Call fit first.")
        columns, actions, model = self._fitted
        inputs = parse_inputs(inputs)
        missing_columns = columns[~columns.isin(inputs.columns)]
        if len(missing_columns):
            raise UserError(f'inputs lacks "{missing_columns[0]}", which the model was fitted with.')
        values = convert_to_floats(inputs[columns], "inputs")
        return zip(actions, model.posteriors, model.build_inputs(values), strict=True)


def allocate(
    gains: pd.DataFrame,
    *,
    costs: Mapping[str, float] | pd.Series | pd.DataFrame | float | None = None,
    budget: float | None = None,
    caps: Mapping[str, int] | None = None,
    max_contacts: int | None = None,
    seed: int = 0,
) -> pd.Series:
    """Assign at most one action to each customer, to maximise the total gain within the limits.

    Args:
        gains: The expected profit net of the action's cost, in currency units, shape (customer_count, action_count).
            NaN forbids that action for that customer.
        costs: The cost per contact that counts against `budget`, in currency units: one number, one per action name,
            or a frame like `gains`.
        budget: The maximum total cost. It requires `costs`.
        caps: The maximum number of contacts, by action name.
        max_contacts: The maximum number of contacts of all actions together.
        seed: Seeds the random tie-breaking.

    Returns:
        The action of each customer to contact, indexed by their labels in `gains`.

    Raises:
        UserError: An argument is invalid.

    >>> gains = pd.DataFrame({"email": [5, 4, -1], "postcard": [9, 5, 1]}, index=["ann", "bob", "eve"])
    >>> allocate(gains, costs={"email": 1, "postcard": 3}, budget=4).to_dict()
    {'ann': 'postcard', 'bob': 'email'}
    """
    if not isinstance(gains, pd.DataFrame) or not len(gains.columns):
        raise UserError("gains must be a frame with a row for each customer and a column for each action.")
    if gains.index.has_duplicates or gains.columns.has_duplicates:
        raise UserError("gains names a customer or an action twice. Give each one row or column.")
    caps = {} if caps is None else dict(caps)
    for action, cap in caps.items():
        if action not in gains.columns:
            raise UserError(f'caps: "{action}" is no column of gains. {format_suggestion(action, gains.columns)}')
        _validate_limit(cap, "a cap")
    _validate_limit(budget, "budget")
    _validate_limit(max_contacts, "max_contacts")
    if budget is not None and costs is None:
        raise UserError("A budget needs costs. Give one for each action.")
    gain_values = convert_to_floats(gains, "gains")
    cost_values = parse_costs(costs, gains, is_allowed=~np.isnan(gain_values))

    # Sorting by label makes the tie-breaking independent of the order of the rows and columns.
    row_order = gains.index.map(str).argsort()
    column_order = gains.columns.map(str).argsort()
    sorted_actions = gains.columns[column_order]
    choice = np.empty(len(gains), int)
    choice[row_order] = allocation.allocate_actions(
        gain_values[np.ix_(row_order, column_order)],
        cost_values[np.ix_(row_order, column_order)],
        budget=budget,
        caps=[caps.get(action) for action in sorted_actions],
        max_contacts=max_contacts,
        seed=seed,
    )
    is_contacted = choice != allocation.NO_ACTION
    return pd.Series(sorted_actions[choice[is_contacted]], gains.index[is_contacted], name="action")


def _validate_limit(limit: object, name: str) -> None:
    if limit is not None and not (isinstance(limit, Real) and float(limit) >= 0):
        raise UserError(f"{name} must be a number of 0 or more, or None for no limit.")


def _validate_balance(covariates: pd.DataFrame, labels: pd.Series) -> None:
    """Raise `UserError` if the groups fail the balance test of `tillwise import`, on a bounded sample of the rows."""
    rows = np.random.default_rng(0).permutation(len(labels))[:MAX_BALANCE_TEST_ROWS]
    imbalance = run_balance_test(covariates.iloc[rows], labels.iloc[rows].map(str)).imbalance
    if imbalance:
        raise UserError(
            f"{render_note(imbalance)} If the probability of a contact varied by customer, pass it as chance. "
            "Remove any column of inputs that was measured after the start."
        )
