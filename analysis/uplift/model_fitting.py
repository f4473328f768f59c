"""Fits each action's effect on spend to a shop's finished campaigns, with the user's assumed uplift as the prior.

The number of visits is far less noisy than the spend, so the effects on it, on the spend per visit and on the follow-up
spend are estimated jointly and summed. There are two passes. The pilot fits each action alone. The final pass subtracts
later campaigns' pilot effects from the follow-up spend, and adds similar actions' pilot effects to the prior.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tillwise.analysis.uplift.campaign_strength import forecast_strength
from tillwise.analysis.uplift.carryover import FOLLOW_UP_COMPONENT, estimate_campaign_effect, predict_gross_effect
from tillwise.analysis.uplift.effect_prediction import EffectInputs
from tillwise.analysis.uplift.effect_prior import FEATURES, build_prior, screen_categories
from tillwise.analysis.uplift.effect_terms import Terms, build_terms
from tillwise.analysis.uplift.model_inputs import (
    compute_assumed_effect,
    compute_median_ticket,
    estimate_noise_std,
    estimate_ticket,
    extract_features,
    get_visit_rate,
    sample_customers,
)
from tillwise.analysis.uplift.outcome_baseline import MAX_TICKET_RATIO, OutcomeBaseline, fit_outcome_baseline
from tillwise.analysis.uplift.r_learner import EffectFit, TrialStatistics, compute_statistics, fit_effect
from tillwise.analysis.uplift.training_set import (
    TrialRows,
    add_back_discounts,
    diagnose_unused_campaign,
    select_trial_rows,
)
from tillwise.analysis.uplift.trial import Trial
from tillwise.schemas.uplift_records import (
    ActionModel,
    AssumedUplifts,
    CampaignEffect,
    LearningPlan,
    PastCampaign,
    UpliftModel,
)

WEIGHT_HALF_LIFE_DAYS = 730  # of a campaign's sample weight
POPULATION_SAMPLE_SIZE = 20_000  # current customers from whom the bins are computed
SPEND_BAND_COUNT = 50
PILOT_SWEEP_COUNT = 1
SHARING_PROBABILITY = 0.7  # that an action's effect is a multiple of a similar action's, and not of its assumed effect
# The features that say whether a customer is like a campaign's members. Tenure and visit count grow for everybody.
STATIONARY_FEATURES = ("recency", "long_term_visit_rate", "recent_spend_rate", "ticket", "age")


@dataclass(frozen=True)
class _TrainingData:
    """The examples of all actions. Arrays have shape (example_count,)."""

    plan: LearningPlan
    assumed: Mapping[str, AssumedUplifts]
    examples: pd.DataFrame
    baseline: OutcomeBaseline
    features: Mapping[str, np.ndarray]
    campaign_days: np.ndarray
    good_share: np.ndarray  # of the expected spend

    def build_inputs(self, action: str, rows: np.ndarray) -> EffectInputs:
        """Return the inputs of `action` for these rows, over the days of their own campaigns."""
        spend = self.baseline.expected_spend[rows]
        spend_good = spend * self.good_share[rows]
        relative_length = self.campaign_days[rows] / self.plan.horizon_days
        return EffectInputs(
            features={name: values[rows] for name, values in self.features.items()},
            multipliers=np.array([self.baseline.ticket[rows] * relative_length, spend]),
            assumed_effect=compute_assumed_effect(self.assumed[action], spend - spend_good, spend_good),
        )

    def build_trial(self, action: str, rows: TrialRows) -> Trial:
        inputs = self.build_inputs(action, rows.indices)
        age_days = _compute_age_days(self.plan)[self.examples.campaign.to_numpy()[rows.indices]]
        return Trial(
            features=inputs.features,
            multipliers=inputs.multipliers,
            assumed_effect=inputs.assumed_effect,
            is_treated=rows.is_treated,
            propensity=rows.propensity,
            residuals=self.baseline.residuals[:, rows.indices],
            noise_std=self.baseline.noise_std[rows.indices],
            weight=0.5 ** (age_days / WEIGHT_HALF_LIFE_DAYS),
            customer=self.examples.customer.to_numpy()[rows.indices],
        )


def fit_uplift_model(
    assumed: Mapping[str, AssumedUplifts],
    plan: LearningPlan,
    examples: pd.DataFrame,
    customers: pd.DataFrame,
    seed: int = 0,
) -> UpliftModel:
    """Fit the effect of each action that a finished campaign has tested, and of the actions similar to those.

    Args:
        assumed: The user's assumed uplifts, by action.
        plan: The past campaigns, and the length of the coming one.
        examples: The `TrainingExample` rows of all buckets, in any order.
        customers: An `UpliftFeatures` table of all current customers or a random sample, with the forecast's
            `spend_bad` and `spend_good` in currency units.
        seed: Seeds the Gibbs sampler.
    """
    sort_keys = (examples.campaign.to_numpy(np.int64) << 32) | examples.customer.to_numpy()
    examples = examples.take(np.argsort(sort_keys, kind="stable"))
    campaign_index = examples.campaign.to_numpy()

    rows_by_action = {}
    used_campaigns: set[PastCampaign] = set()
    if examples.outcome_visits.any():  # otherwise the baseline is 0, and a relative effect is not identifiable
        for action in assumed:
            rows = select_trial_rows(examples, plan, action)
            if len(rows.indices):
                rows_by_action[action] = rows
                used_campaigns.update(plan.campaigns[index] for index in pd.unique(campaign_index[rows.indices]))
    unused = {
        campaign.name: diagnose_unused_campaign(campaign, plan, examples[campaign_index == index], assumed)
        for index, campaign in enumerate(plan.campaigns)
        if campaign not in used_campaigns
    }
    if not used_campaigns:
        return UpliftModel(assumed=assumed, unused_campaigns=unused)

    population = sample_customers(customers, POPULATION_SAMPLE_SIZE)
    data = _prepare_training_data(plan, assumed, examples, population, rows_by_action)
    terms = _build_shared_terms(data, population)
    fits = _fit_tested_actions(data, terms, rows_by_action, seed)
    action_models = {action: _summarize_action(data, action, fits, rows) for action, rows in rows_by_action.items()}
    for action in assumed:
        if action not in fits and _list_similar_actions(action, assumed, fits):
            action_models[action] = _borrow_action_model(action, assumed, terms, fits, action_models, seed)
    median_ticket = data.baseline.median_ticket
    return UpliftModel(
        assumed=assumed,
        action_models=action_models,
        learnt_from=_list_names_by_start(used_campaigns),
        unused_campaigns=unused,
        campaign_effects=_estimate_campaign_effects(data, fits, rows_by_action),
        horizon_days=plan.horizon_days,
        categories=list(plan.categories.values()),
        median_ticket=median_ticket,
        ticket_level=_estimate_ticket_level(population, median_ticket),
        dispersion=data.baseline.dispersion,
    )


def _prepare_training_data(
    plan: LearningPlan,
    assumed: Mapping[str, AssumedUplifts],
    examples: pd.DataFrame,
    population: pd.DataFrame,
    rows_by_action: Mapping[str, TrialRows],
) -> _TrainingData:
    """Fit the baseline, and extract the features, with the categories that pass any action's screening."""
    median_ticket = compute_median_ticket(population)
    baseline = fit_outcome_baseline(add_back_discounts(examples), median_ticket)
    campaign_days = np.array([campaign.days for campaign in plan.campaigns])[examples.campaign.to_numpy()]
    good_share = _interpolate_good_share(population, baseline.expected_spend * plan.horizon_days / campaign_days)
    data = _TrainingData(plan, assumed, examples, baseline, {}, campaign_days, good_share)
    names = [name for name in FEATURES if name in examples]
    if plan.categories:
        for action, rows in rows_by_action.items():
            trial = data.build_trial(action, rows)
            trial = replace(trial, residuals=trial.residuals[:FOLLOW_UP_COMPONENT])
            names += screen_categories(trial, examples.take(rows.indices))
    return replace(data, features=extract_features(examples, dict.fromkeys(names), median_ticket))


def _build_shared_terms(data: _TrainingData, current: pd.DataFrame) -> Terms:
    """List the terms. The bins come from the members and the `current` customers together, to resolve both."""
    baseline = data.baseline
    step = len(data.examples) // len(current) + 1
    current_features = extract_features(current, data.features, baseline.median_ticket)
    population = {name: np.append(values, data.features[name][::step]) for name, values in current_features.items()}
    # The first day of the sales censors the tenure, so a longer one than in training is no new kind of customer.
    population["tenure"] = population["tenure"].clip(max=data.features["tenure"].max())
    member_spend = baseline.expected_spend * data.plan.horizon_days / data.campaign_days
    spend = np.append(current.spend_bad + current.spend_good, member_spend[::step])
    ticket = population["ticket"].astype(float)
    relative_multipliers = np.array([ticket, spend]) / estimate_noise_std(ticket, spend, baseline.dispersion)
    return build_terms(build_prior(population, relative_multipliers, len(data.plan.categories)))


def _fit_tested_actions(
    data: _TrainingData, terms: Terms, rows_by_action: Mapping[str, TrialRows], seed: int
) -> dict[str, EffectFit]:
    statistics = {
        action: compute_statistics(data.build_trial(action, rows), terms.binnings)
        for action, rows in rows_by_action.items()
    }
    later_days = np.where(data.examples.follow_up_spend.notna(), data.examples.later_days, 0)
    if len(statistics) == 1 and not later_days.any():  # the final pass would repeat the pilot
        return {action: fit_effect(statistics[action], terms, seed) for action in statistics}

    pilot_fits = {action: fit_effect(statistics[action], terms, seed, PILOT_SWEEP_COUNT) for action in statistics}
    residuals = data.baseline.residuals.copy()
    for action, fit in pilot_fits.items():
        indices = np.flatnonzero((data.examples.later_action == action).to_numpy() & (later_days > 0))
        inputs = data.build_inputs(action, indices).scale(later_days[indices] / data.campaign_days[indices])
        residuals[FOLLOW_UP_COMPONENT, indices] -= predict_gross_effect(fit, inputs)

    fits = {}
    for action, rows in rows_by_action.items():
        trial = replace(data.build_trial(action, rows), residuals=residuals[:, rows.indices])
        final_statistics = compute_statistics(trial, terms.binnings, statistics[action].grams)
        similar_effects = [pilot_fits[name].mean for name in _list_similar_actions(action, data.assumed, pilot_fits)]
        fits[action] = fit_effect(final_statistics, terms.add_assumptions(similar_effects, SHARING_PROBABILITY), seed)
    return fits


def _list_similar_actions(action: str, assumed: Mapping[str, AssumedUplifts], candidates: Iterable[str]) -> list[str]:
    return [name for name in candidates if name != action and assumed[name].channel == assumed[action].channel]


def _summarize_action(data: _TrainingData, action: str, fits: Mapping[str, EffectFit], rows: TrialRows) -> ActionModel:
    trial = data.build_trial(action, rows)
    campaign_index = data.examples.campaign.to_numpy()[rows.indices]
    used_indices = pd.unique(campaign_index)
    score, information = _compute_strength_statistics(fits[action], trial, campaign_index)
    age_days = _compute_age_days(data.plan)
    strength, strength_std = forecast_strength(age_days[used_indices], score[used_indices], information[used_indices])
    campaigns = [data.plan.campaigns[index] for index in used_indices]
    return ActionModel(
        posterior=fits[action].sum_components(),
        campaigns=_list_names_by_start(campaigns),
        similar_actions=_list_similar_actions(action, data.assumed, fits),
        feature_ranges={
            name: (np.nanmin(values), np.nanmax(values))
            for name, values in trial.features.items()
            if name in STATIONARY_FEATURES and not np.isnan(values).all()
        },
        max_campaign_days=max(campaign.days for campaign in campaigns),
        strength=strength,
        strength_std=strength_std,
    )


def _borrow_action_model(
    action: str,
    assumed: Mapping[str, AssumedUplifts],
    terms: Terms,
    fits: Mapping[str, EffectFit],
    action_models: Mapping[str, ActionModel],
    seed: int,
) -> ActionModel:
    """Return the model of an untested `action`: its prior, which holds the similar actions' fitted effects."""
    similar_actions = _list_similar_actions(action, assumed, fits)
    similar_effects = [action_models[name].strength * fits[name].mean for name in similar_actions]
    scores = np.zeros_like(similar_effects[0])
    empty_statistics = TrialStatistics(np.zeros((*scores.shape, scores.shape[1])), scores, np.ones(len(scores)))
    fit = fit_effect(empty_statistics, terms.add_assumptions(similar_effects, SHARING_PROBABILITY), seed)
    return ActionModel(
        posterior=fit.sum_components(),
        campaigns=(),
        similar_actions=similar_actions,
        feature_ranges={},
        max_campaign_days=max(action_models[name].max_campaign_days for name in similar_actions),
        strength=1.0,
        strength_std=0.0,
    )


def _estimate_campaign_effects(
    data: _TrainingData, fits: Mapping[str, EffectFit], rows_by_action: Mapping[str, TrialRows]
) -> dict[str, dict[str, CampaignEffect]]:
    campaign_index = data.examples.campaign.to_numpy()
    sampling_weight = data.examples.sampling_weight.to_numpy(float)
    effects: dict[str, dict[str, CampaignEffect]] = {}
    for action, rows in rows_by_action.items():
        contacted_rows = rows.indices[rows.is_treated]
        for index in pd.unique(campaign_index[contacted_rows]):
            indices = contacted_rows[campaign_index[contacted_rows] == index]
            effect = estimate_campaign_effect(
                fits[action], data.build_inputs(action, indices), sampling_weight[indices]
            )
            effects.setdefault(data.plan.campaigns[index].name, {})[action] = effect
    return effects


def _compute_age_days(plan: LearningPlan) -> np.ndarray:
    """Return the days since the middle of each campaign."""
    return np.array([(plan.as_of - campaign.start).days - campaign.days / 2 for campaign in plan.campaigns])


def _interpolate_good_share(population: pd.DataFrame, spend: np.ndarray) -> np.ndarray:
    """Return the share of each expected `spend` that is `spend_good`, as for current customers with that forecast."""
    forecast = (population.spend_bad + population.spend_good).to_numpy()
    order = np.argsort(forecast)
    bands = np.empty(len(forecast), int)
    bands[order] = forecast[order].cumsum() * SPEND_BAND_COUNT / (forecast.sum() or 1)  # equal total spend per band
    band_spend = np.bincount(bands, forecast)
    has_spend = band_spend > 0
    if not has_spend.any():
        return np.zeros_like(spend)
    mean_spend = band_spend[has_spend] / np.bincount(bands)[has_spend]
    good_share = np.bincount(bands, population.spend_good)[has_spend] / band_spend[has_spend]
    return np.interp(spend, mean_spend, good_share)


def _compute_strength_statistics(
    fit: EffectFit, trial: Trial, campaign_index: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return, by campaign index, the score and the Fisher information of a factor on the fitted gross effect."""
    effect = predict_gross_effect(fit, EffectInputs(trial.features, trial.multipliers, trial.assumed_effect))
    fitted = (trial.is_treated - trial.propensity) / trial.noise_std * effect
    residuals, variances = trial.standardized_residuals
    errors = residuals[:FOLLOW_UP_COMPONENT].sum(axis=0) / np.sqrt(trial.weight) - fitted
    variance = variances[:FOLLOW_UP_COMPONENT].sum()
    score = np.bincount(campaign_index, fitted * errors) / variance
    information = np.bincount(campaign_index, fitted**2) / variance
    return score, information


def _estimate_ticket_level(population: pd.DataFrame, median_ticket: float) -> float:
    """Return the recent spend per visit as a multiple of the same customers' tickets. It exceeds 1 if prices rise."""
    visit_rate = get_visit_rate(population)
    spend_in_tickets = population.recent_spend_rate.to_numpy(float) / estimate_ticket(population, median_ticket)
    spend_in_tickets = np.minimum(spend_in_tickets, MAX_TICKET_RATIO * visit_rate)
    return float((spend_in_tickets.sum() + 1) / (visit_rate.sum() + 1))


def _list_names_by_start(campaigns: Iterable[PastCampaign]) -> list[str]:
    return [campaign.name for campaign in sorted(campaigns, key=lambda campaign: (campaign.start, campaign.name))]
