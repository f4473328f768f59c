"""Summarises each action's fitted effect as a few customer segments, each with its effect and uplift.

The segments are the leaves of a small regression tree on the predicted effect, in extra visits. The tree is not
scikit-learn's, because a split must be at a round number, and the posterior must be nearly certain of its sign.
"""

from dataclasses import dataclass
from math import floor, log10
from typing import NamedTuple

import numpy as np
import pandas as pd

from tillwise.analysis.uplift.binning import Features
from tillwise.analysis.uplift.effect_prediction import (
    INTERVAL_QUANTILES,
    EffectInputs,
    predict_effect,
    predict_total_effect,
)
from tillwise.analysis.uplift.model_inputs import (
    build_effect_inputs,
    flag_untested,
    get_category_index,
    sample_customers,
)
from tillwise.schemas.uplift_notes import CategoryCondition, RangeCondition, SegmentDefinition, SegmentFeature
from tillwise.schemas.uplift_records import EffectPosterior, UpliftModel

MAX_SEGMENT_COUNT = 4
MAX_CONDITION_COUNT = 2
MIN_SEGMENT_SHARE = 0.03
MIN_SEGMENT_SIZE = 20  # so that no segment identifies an individual
MIN_RELATIVE_GAIN = 0.1  # the share of the effect's variance that a split must explain
MIN_SIGN_PROBABILITY = 0.975
THRESHOLD_QUANTILES = np.arange(1, 32) / 32
CLIP_QUANTILES = (0.01, 0.99)
SAMPLE_SIZE = 10_000  # customers on whom the tree is grown


class ResponderSegment(NamedTuple):
    """A row of the `Responders` table, with `group` as a definition instead of text."""

    action: str
    group: SegmentDefinition
    customers: int
    effect: float
    effect_low: float
    effect_high: float
    uplift: float
    uplift_low: float
    uplift_high: float
    untested_share: float


@dataclass(frozen=True)
class _Node:
    rows: np.ndarray
    bounds: dict[str, tuple[float, float]]  # by feature, the interval (low, high]


class _Split(NamedTuple):
    gain: float  # the decrease in the sum of squares
    left: _Node
    right: _Node


def find_responder_segments(model: UpliftModel, customers: pd.DataFrame) -> list[ResponderSegment]:
    """Return the segments of each tested action, in descending order of effect within the action.

    Args:
        model: The fitted model.
        customers: The `UpliftFeatures` table of all customers, with `spend_bad` and `spend_good` in currency units.
    """
    sample = sample_customers(customers, SAMPLE_SIZE)
    segments = []
    for action, action_model in model.action_models.items():
        if not action_model.campaigns:
            continue
        leaves = _grow_tree(action_model.posterior, build_effect_inputs(model, action, sample))
        inputs = build_effect_inputs(model, action, customers)
        action_segments = [_summarize_leaf(model, action, leaf, inputs) for leaf in leaves]
        segments += sorted(action_segments, key=lambda segment: -segment.effect)
    return segments


def _summarize_leaf(model: UpliftModel, action: str, leaf: _Node, inputs: EffectInputs) -> ResponderSegment:
    action_model = model.action_models[action]
    is_member = np.ones(len(inputs.assumed_effect), bool)
    for name, (low, high) in leaf.bounds.items():
        is_member &= _is_in_interval(inputs.features[name], low, high)
    members = inputs.select_rows(is_member)
    mean, draws = predict_total_effect(action_model.posterior, members)
    totals = action_model.strength * np.array([mean, *np.quantile(draws, INTERVAL_QUANTILES)])
    customer_count = int(is_member.sum())
    _, expected_spend = members.multipliers
    effect, effect_low, effect_high = totals / customer_count
    uplift, uplift_low, uplift_high = totals / (expected_spend.sum() or np.nan)
    conditions = [_build_condition(model, name, low, high) for name, (low, high) in leaf.bounds.items()]
    return ResponderSegment(
        action=action,
        group=SegmentDefinition(conditions=conditions, horizon_days=model.horizon_days),
        customers=customer_count,
        effect=effect,
        effect_low=effect_low,
        effect_high=effect_high,
        uplift=uplift,
        uplift_low=uplift_low,
        uplift_high=uplift_high,
        untested_share=flag_untested(action_model, members.features).mean(),
    )


def _build_condition(model: UpliftModel, name: str, low: float, high: float) -> CategoryCondition | RangeCondition:
    category_index = get_category_index(name)
    if category_index is not None:
        return CategoryCondition(category=model.categories[category_index], is_regular_buyer=high == np.inf)
    return RangeCondition(
        feature=SegmentFeature(name), low=None if low == -np.inf else low, high=None if high == np.inf else high
    )


def _grow_tree(posterior: EffectPosterior, inputs: EffectInputs) -> list[_Node]:
    """Split the rows of `inputs`, best split first, and return the leaves."""
    tickets = inputs.multipliers[0]
    extra_visits = predict_effect(posterior, inputs) / tickets
    extra_visits = extra_visits.clip(*np.quantile(extra_visits, CLIP_QUANTILES))
    inputs_in_tickets = inputs.scale(1 / tickets)
    min_size = max(MIN_SEGMENT_SHARE * len(tickets), MIN_SEGMENT_SIZE)
    min_gain = MIN_RELATIVE_GAIN * len(tickets) * extra_visits.var()

    def draw_mean_effect(node: _Node) -> np.ndarray:
        _, draws = predict_total_effect(posterior, inputs_in_tickets.select_rows(node.rows))
        return draws / len(node.rows)

    open_nodes = [_Node(np.arange(len(tickets)), {})]
    closed_nodes: list[_Node] = []
    while open_nodes and len(open_nodes) + len(closed_nodes) < MAX_SEGMENT_COUNT:
        candidates = [
            (index, split)
            for index, node in enumerate(open_nodes)
            for split in _list_splits(node, inputs.features, extra_visits, min_size)
            if split.gain > min_gain
        ]
        if not candidates:
            break
        index, split = max(candidates, key=lambda candidate: candidate[1].gain)
        parent = open_nodes.pop(index)
        difference = draw_mean_effect(split.left) - draw_mean_effect(split.right)
        if max((difference > 0).mean(), (difference < 0).mean()) >= MIN_SIGN_PROBABILITY:
            open_nodes += [split.left, split.right]
        else:
            closed_nodes.append(parent)
    return open_nodes + closed_nodes


def _list_splits(node: _Node, features: Features, target: np.ndarray, min_size: float) -> list[_Split]:
    """Return the best split of `node` at a round threshold, for each feature that may define a segment."""
    centered_target = target[node.rows] - target[node.rows].mean()
    splits = []
    for name, all_values in features.items():
        values = all_values[node.rows]
        is_interpretable = name in SegmentFeature or get_category_index(name) is not None
        if not is_interpretable or len({name, *node.bounds}) > MAX_CONDITION_COUNT or np.isnan(values).all():
            continue
        quantiles = np.nanquantile(values, THRESHOLD_QUANTILES, method="lower")
        thresholds = np.unique([_round_to_two_digits(quantile) for quantile in quantiles])
        is_left = values <= thresholds[:, None]
        left_sizes = is_left.sum(axis=1)
        sizes = np.array([left_sizes, len(values) - left_sizes])
        gains = (is_left @ centered_target) ** 2 * (1 / sizes.clip(min=1)).sum(axis=0)
        gains[sizes.min(axis=0) < min_size] = 0

        threshold = float(thresholds[gains.argmax()])
        low, high = node.bounds.get(name, (-np.inf, np.inf))
        left = _Node(node.rows[_is_in_interval(values, low, threshold)], node.bounds | {name: (low, threshold)})
        right = _Node(node.rows[_is_in_interval(values, threshold, high)], node.bounds | {name: (threshold, high)})
        splits.append(_Split(gains.max(), left, right))
    return splits


def _is_in_interval(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """Test for (low, high]. NaN counts as infinity: a customer without a purchase has the longest recency."""
    return ~(values <= low) & ((values <= high) | (high == np.inf))


def _round_to_two_digits(number: float) -> float:
    return round(float(number), 1 - floor(log10(abs(number)))) if number else 0.0
