"""Validates the arguments of `ResponseModel` and `allocate`, and converts them to arrays.

Every function raises `UserError` for an invalid argument. `name` is the argument's name in that message.
"""

from collections.abc import Mapping
from numbers import Real

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from tillwise.config.campaign_settings import CONTROL
from tillwise.runtime.errors import UserError, find_closest_name

MIN_GROUP_SIZE = 2
MAX_ACTION_COUNT = 100
PROBABILITY_TOLERANCE = 1e-9


def parse_inputs(inputs: pd.DataFrame) -> pd.DataFrame:
    """Return `inputs` as a frame with at least one column, and unique column names."""
    frame = pd.DataFrame(inputs) if np.ndim(inputs) in (1, 2) else None
    if frame is None or frame.columns.has_duplicates or not len(frame.columns):
        raise UserError("inputs must be a frame with a row for each customer, and columns whose names differ.")
    return frame


def align_rows(values: ArrayLike, inputs: pd.DataFrame, name: str, column_count: int | None = None) -> pd.DataFrame:
    """Return `values` in the row order of `inputs`: by index for a series or frame, and otherwise by position."""
    table = pd.DataFrame(values) if np.ndim(values) in (1, 2) else None
    if table is None or len(table) != len(inputs) or column_count not in (None, len(table.columns)):
        raise UserError(f"{name} must hold one value for each of the {len(inputs):,} rows of inputs.")
    if not isinstance(values, pd.Series | pd.DataFrame) or table.index.equals(inputs.index):
        return table
    if table.index.has_duplicates or not table.index.isin(inputs.index).all():
        raise UserError(f"{name} has another index than inputs. To match them by position, pass {name}.to_numpy().")
    return table.loc[inputs.index]


def encode_groups(labels: pd.Series) -> tuple[pd.Index, np.ndarray]:
    """Return the sorted actions, and each row's group code: 0 for a control, and otherwise 1 + the action's index."""
    missing_count = labels.isna().sum()
    if missing_count:
        raise UserError(f'group is missing in {missing_count:,} rows. Write "{CONTROL}" for those who were held out.')
    labels = labels.astype(object)
    sizes = labels.value_counts()
    if CONTROL not in sizes.index:
        raise UserError(f'group has no "{CONTROL}". Give that name to those who were held out at random.')
    actions = pd.Index(sorted(sizes.index.drop(CONTROL), key=str))
    if not 1 <= len(actions) <= MAX_ACTION_COUNT:
        raise UserError(
            f'group must name from 1 to {MAX_ACTION_COUNT} actions beside "{CONTROL}", not {len(actions):,}.'
        )
    if sizes.min() < MIN_GROUP_SIZE:
        smallest_group = f"{sizes.idxmin()} has {sizes.min()}"
        raise UserError(f"Each group needs at least {MIN_GROUP_SIZE} customers.", [smallest_group])
    return actions, actions.get_indexer(labels) + 1


def parse_probabilities(
    probability: ArrayLike | None, inputs: pd.DataFrame, actions: pd.Index, group_codes: np.ndarray
) -> np.ndarray:
    """Convert the `chance` argument to each row's probability of each group, shape (row_count, 1 + action_count)."""
    action_sizes = np.bincount(group_codes)[1:]
    if probability is None:
        probability = action_sizes.sum() / len(group_codes)
    if np.ndim(probability) == 0:
        probability = np.full(len(inputs), probability)
    table = align_rows(probability, inputs, "chance")
    if len(table.columns) == 1:
        action_probabilities = convert_to_floats(table, "chance") * action_sizes / action_sizes.sum()
    elif actions.isin(table.columns).all():
        action_probabilities = convert_to_floats(table[actions], "chance")
    else:
        raise UserError(f"chance needs one column, or one for each action: {', '.join(map(str, actions))}.")
    probabilities = np.column_stack([1 - action_probabilities.sum(axis=1), action_probabilities])
    assigned_probabilities = probabilities[np.arange(len(group_codes)), group_codes]
    if not (probabilities > -PROBABILITY_TOLERANCE).all() or not (assigned_probabilities > 0).all():
        raise UserError("chance must be from 0 to 1, add up to at most 1 in each row, and allow the row's own group.")
    return probabilities.clip(min=0)


def parse_prior(prior: float | Mapping[str, float], actions: pd.Index) -> np.ndarray:
    """Return each action's prior mean effect, shape (action_count,)."""
    effects = dict(prior) if isinstance(prior, Mapping | pd.Series) else dict.fromkeys(actions, prior)
    for action, effect in effects.items():
        if action not in actions:
            raise UserError(f'prior: "{action}" is not among the actions. {format_suggestion(action, actions)}')
        if not isinstance(effect, Real) or not np.isfinite(float(effect)):
            raise UserError("prior must be a number, or a number for each action's name.")
    return np.array([effects.get(action, 0) for action in actions], float)


def parse_costs(costs: object, gains: pd.DataFrame, is_allowed: np.ndarray) -> np.ndarray:
    """Broadcast `costs` to the shape of `gains`. A cost is required wherever `is_allowed` is true."""
    if isinstance(costs, pd.DataFrame) and costs.index.is_unique and costs.columns.is_unique:
        table = costs.reindex_like(gains)
    elif isinstance(costs, Mapping | pd.Series):
        table = pd.DataFrame([dict(costs)]).reindex(columns=gains.columns)
    elif costs is None or isinstance(costs, Real):
        table = pd.DataFrame([[costs or 0]])
    else:
        raise UserError("costs must be a number, a number for each action's name, or a frame like gains.")
    values = np.broadcast_to(convert_to_floats(table, "costs"), gains.shape)
    invalid_actions = gains.columns[(is_allowed & ~(values >= 0)).any(axis=0)]
    if len(invalid_actions):
        raise UserError(f'costs: "{invalid_actions[0]}" needs a cost of 0 or more wherever it has a gain.')
    return values


def convert_to_floats(table: pd.DataFrame, name: str) -> np.ndarray:
    """Return a frame of finite numbers as a float array, with NaN for missing values."""
    for column, dtype in table.dtypes.items():
        if not pd.api.types.is_numeric_dtype(dtype) or pd.api.types.is_complex_dtype(dtype):
            raise UserError(f'{name}: "{column}" holds {dtype}, not numbers. For a category, use pandas.get_dummies.')
    values = table.to_numpy(float, na_value=np.nan)
    infinite_columns = table.columns[np.isinf(values).any(axis=0)]
    if len(infinite_columns):
        raise UserError(
            f'{name}: "{infinite_columns[0]}" holds an infinite value. Replace it with a number, or leave it missing.'
        )
    return values


def format_suggestion(label: object, valid_labels: pd.Index) -> str:
    """Return a question that names the valid label closest to `label`."""
    return f'Did you mean "{find_closest_name(str(label), map(str, valid_labels))}"?'
