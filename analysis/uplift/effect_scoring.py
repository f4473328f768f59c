"""Applies a run's uplift model: each customer's incremental spend, and a whole list's with its interval.

`customers` is a frame with the forecast's `spend_bad` and `spend_good` for the coming campaign, in currency units. If
any action was learnt, it also has the `UpliftFeatures` columns. It may hold one bucket, or all.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from tillwise.analysis.uplift.effect_prediction import INTERVAL_QUANTILES, predict_effect, predict_total_effect
from tillwise.analysis.uplift.gibbs_sampler import ASSUMPTION_SLAB
from tillwise.analysis.uplift.model_inputs import build_effect_inputs, compute_assumed_effect, flag_untested
from tillwise.schemas.notes import Note
from tillwise.schemas.uplift_notes import (
    BorrowedEffectNote,
    LongerCampaignNote,
    UntestedActionNote,
    UntestedCustomersNote,
)
from tillwise.schemas.uplift_records import ListEffect, UpliftModel

DRAW_COUNT = 20_000
RANDOM_STREAM = 16  # the same in every run
UNTESTED_UPLIFT_STD = 0.01  # as a share of spend: the uncertainty of an untested action, even if no uplift is assumed
DECAY_PROBABILITY = 0.5  # that an effect decays after the length of the longest past campaign
MIN_NOTED_UNTESTED_SHARE = 0.05  # of an action's contacts
MAX_UNNOTED_LENGTH_RATIO = 1.25  # of the campaign's length to the longest past campaign's


class _ActionTotal(NamedTuple):
    mean: float
    draws: np.ndarray
    assumed: float
    measured_share: float
    untested_count: int
    notes: list[Note]


def predict_effects(model: UpliftModel, customers: pd.DataFrame) -> np.ndarray:
    """Return the expected incremental spend of a contact, net of carryover and before margin and cost.

    Returns:
        Currency units, shape (customer_count, action_count), with the actions in the order of `model.assumed`.
    """
    columns = []
    for action, uplifts in model.assumed.items():
        if action in model.action_models:
            action_model = model.action_models[action]
            inputs = build_effect_inputs(model, action, customers)
            effect = action_model.strength * predict_effect(action_model.posterior, inputs)
        else:
            effect = compute_assumed_effect(uplifts, customers.spend_bad.to_numpy(), customers.spend_good.to_numpy())
        columns.append(effect)
    return np.column_stack(columns)


def estimate_list_effect(
    model: UpliftModel,
    customers: pd.DataFrame,
    choice: np.ndarray,
    *,
    level_spread: float = 0.0,
    days: int | None = None,
) -> ListEffect:
    """Estimate the total incremental spend of a list, in currency units.

    Args:
        model: The fitted model.
        customers: See the module's docstring.
        choice: Each customer's index into `model.assumed`, or a negative number for no contact.
        level_spread: The standard deviation of the logarithm of the overall spend level, which widens the interval.
        days: The campaign's length, by default the forecast's. It sets how far the model extrapolates in time, and
            does not scale the effect.
    """
    rng = np.random.default_rng(RANDOM_STREAM)
    totals = []
    for action_index, action in enumerate(model.assumed):
        contacts = customers[choice == action_index]
        if len(contacts):
            totals.append(_estimate_action_total(model, action, contacts, days or model.horizon_days, rng))

    draws = sum((total.draws for total in totals), np.zeros(DRAW_COUNT))
    draws *= rng.lognormal(-(level_spread**2) / 2, level_spread, DRAW_COUNT)
    low, high = np.quantile(draws, INTERVAL_QUANTILES)
    absolute_effect = sum(abs(total.mean) for total in totals)
    contact_count = int((choice >= 0).sum())
    return ListEffect(
        mean=sum(total.mean for total in totals),
        spread=draws.std(),
        low=low,
        high=high,
        assumed=sum(total.assumed for total in totals),
        measured_share=sum(total.measured_share * abs(total.mean) for total in totals) / (absolute_effect or 1),
        untested_share=sum(total.untested_count for total in totals) / (contact_count or 1),
        notes=[note for total in totals for note in total.notes],
    )


def _estimate_action_total(
    model: UpliftModel, action: str, contacts: pd.DataFrame, campaign_days: int, rng: np.random.Generator
) -> _ActionTotal:
    spend_bad = contacts.spend_bad.sum()
    spend_good = contacts.spend_good.sum()
    assumed = float(compute_assumed_effect(model.assumed[action], spend_bad, spend_good))
    if action not in model.action_models:
        prior_draws = _draw_from_prior(assumed, spend_bad + spend_good, rng)
        return _ActionTotal(assumed, prior_draws, assumed, 0.0, len(contacts), [UntestedActionNote(action=action)])

    action_model = model.action_models[action]
    inputs = build_effect_inputs(model, action, contacts)
    mean, posterior_draws = predict_total_effect(action_model.posterior, inputs)
    # The measured share is the share of the prior variance that the campaigns have removed.
    prior_draws = _draw_from_prior(max(assumed, abs(mean)), spend_bad + spend_good, rng)
    measured_share = max(1 - posterior_draws.var() / prior_draws.var(), 0) if prior_draws.any() else 0.0
    strength = rng.normal(action_model.strength, action_model.strength_std, DRAW_COUNT)
    measured_days = action_model.max_campaign_days
    decayed_share = max(1 - measured_days / campaign_days, 0) * rng.random(DRAW_COUNT)
    decayed_share *= rng.random(DRAW_COUNT) < DECAY_PROBABILITY
    draws = np.resize(posterior_draws, DRAW_COUNT) * strength * (1 - decayed_share)

    if not action_model.campaigns:
        note = BorrowedEffectNote(action=action, similar_actions=action_model.similar_actions)
        return _ActionTotal(mean, draws, assumed, 0.0, len(contacts), [note])

    is_untested = flag_untested(action_model, inputs.features)
    notes: list[Note] = []
    if is_untested.mean() >= MIN_NOTED_UNTESTED_SHARE:
        notes.append(UntestedCustomersNote(action=action, share=is_untested.mean()))
    if campaign_days > MAX_UNNOTED_LENGTH_RATIO * measured_days:
        notes.append(LongerCampaignNote(action=action, measured_days=measured_days, campaign_days=campaign_days))
    return _ActionTotal(action_model.strength * mean, draws, assumed, measured_share, int(is_untested.sum()), notes)


def _draw_from_prior(assumed_effect: float, expected_spend: float, rng: np.random.Generator) -> np.ndarray:
    """Return draws of a total effect with the prior mean `assumed_effect`, shape (DRAW_COUNT,)."""
    slab = ASSUMPTION_SLAB
    probabilities = np.append(slab.probability, 1 - slab.probability.sum())  # the last component is exactly 0
    components = rng.choice(len(probabilities), DRAW_COUNT, p=probabilities)
    factors = rng.normal(np.append(slab.mean, 0)[components], np.append(slab.std, 0)[components])
    return assumed_effect * factors + rng.normal(0, UNTESTED_UPLIFT_STD * expected_spend, DRAW_COUNT)
