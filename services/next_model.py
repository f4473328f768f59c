"""Fits the uplift model that the next run will use, without Prefect, so that `measure` can advise from it."""

from datetime import date, timedelta
from typing import NamedTuple

import pandas as pd

from tillwise.analysis.campaign.scheduling import apply_lead_time, get_campaign_period
from tillwise.analysis.forecast.customer_sampling import count_customers, draw_sample, plan_sampling
from tillwise.analysis.forecast.forecaster import fit_forecaster, forecast_customers
from tillwise.analysis.periods import define_periods
from tillwise.analysis.uplift.carryover import FOLLOW_UP_DAYS
from tillwise.analysis.uplift.effect_scoring import predict_effects
from tillwise.config.campaign_settings import Action
from tillwise.config.settings import Settings
from tillwise.schemas.forecast_records import Goal
from tillwise.schemas.measurement_notes import FollowUpAfterCutoff
from tillwise.schemas.notes import AnyNote
from tillwise.schemas.past_campaigns import CampaignEvidence
from tillwise.schemas.periods import Periods
from tillwise.schemas.stored_ledger import Ledger
from tillwise.schemas.uplift_handoffs import StoredUpliftModel
from tillwise.schemas.uplift_records import UpliftModel
from tillwise.services.campaign_evidence import collect_evidence
from tillwise.services.campaign_forecasts import CampaignForecasts
from tillwise.services.campaign_outcomes import resolve_goal
from tillwise.services.forecasts import read_customer_sales
from tillwise.services.targeting_assembly import get_assumed_uplifts, override_spend_level, validate_targeting_inputs
from tillwise.services.uplift_model import (
    build_learning_plan,
    build_training_sample,
    build_uplift_bucket,
    fit_and_store_model,
    join_uplift_features,
    load_uplift_model,
)
from tillwise.storage import store


class NextModel(NamedTuple):
    """What the next run's expected gains come from.

    Attributes:
        model: The fitted model.
        gains: The expected net gain of a contact in currency units, indexed by customer id, with a column per action.
        exclusions: The reason for each finished campaign that the model has no estimate for, by name.
        actions: The actions, with the discounts that past campaigns really cost.
    """

    model: UpliftModel
    gains: pd.DataFrame
    exclusions: dict[str, AnyNote]
    actions: dict[str, Action]


def fit_next_model(settings: Settings, ledger: Ledger) -> NextModel:
    """Repeat the steps of `flows.targeting` that lead to the uplift model. The store of `ledger` must be open.

    Raises:
        UserError: The settings or the sales do not support a targeting run.
    """
    prerequisites = validate_targeting_inputs(ledger, settings)
    campaign = settings.studied_campaign
    days = store.read_frame(prerequisites.daily_totals).day.to_numpy()
    periods = define_periods(days, prerequisites.period_settings, settings.calendar.closed_days)
    periods = apply_lead_time(periods, prerequisites.last_sale, campaign.lead_days, None)
    goal = resolve_goal(ledger, settings.goal)
    forecasts = _forecast_customers(settings, ledger, periods, goal)
    level = override_spend_level(forecasts.levels[-1], campaign.spend_level)

    cutoff = periods.studied[3].end
    evidence = collect_evidence(settings, ledger, cutoff)
    assumed = get_assumed_uplifts(evidence.actions)
    stored = StoredUpliftModel(assumed=assumed)
    if evidence.campaigns and evidence.members is not None:
        plan = build_learning_plan(evidence.campaigns, ledger, periods)
        sample = build_training_sample(
            plan, evidence.members, evidence.ledger.buckets, ledger.categories, ledger.summary.customers, settings.seed
        )
        buckets = [
            build_uplift_bucket(bucket, sample, evidence.ledger.customers, goal) for bucket in evidence.ledger.buckets
        ]
        stored = fit_and_store_model(assumed, sample.plan, buckets, forecasts.table, level.ratio, settings.seed)
    customers = join_uplift_features(stored, forecasts.compute_coming_spend(level))
    model = load_uplift_model(stored)
    period_fraction = get_campaign_period(periods.coming, campaign.length).days / periods.coming.days
    effects = period_fraction * predict_effects(model, customers)
    costs = [action.cost for action in evidence.actions.values()]
    customer_ids = store.read_frame(ledger.customers, ["customer"]).customer.take(customers.customer)
    gains = pd.DataFrame(
        forecasts.get_margins(campaign.margin)[:, None] * effects - costs, customer_ids, list(evidence.actions)
    )
    outdated = _find_outdated_estimates(evidence, cutoff, prerequisites.last_sale)
    campaign_effects = {name: effect for name, effect in model.campaign_effects.items() if name not in outdated}
    model = model.model_copy(update={"campaign_effects": campaign_effects})
    return NextModel(model, gains, outdated | evidence.exclusions | model.unused_campaigns, evidence.actions)


def _find_outdated_estimates(evidence: CampaignEvidence, cutoff: date, last_sale: date) -> dict[str, AnyNote]:
    """Return a note for each campaign whose follow-up is complete in the sales, but not before `cutoff`."""
    notes: dict[str, AnyNote] = {}
    for campaign in evidence.campaigns:
        if cutoff <= campaign.end + timedelta(days=FOLLOW_UP_DAYS) <= last_sale:
            notes[campaign.name] = FollowUpAfterCutoff()
    return notes


def _forecast_customers(settings: Settings, ledger: Ledger, periods: Periods, goal: Goal | None) -> CampaignForecasts:
    """Forecast only the coming period. Each pass reads the buckets again, so that one at a time is in memory."""
    until = periods.studied[3].end_day
    counts = [count_customers(read_customer_sales(bucket, goal), until) for bucket in ledger.buckets]
    plan = plan_sampling(counts, until, settings.seed)
    samples = [draw_sample(plan, read_customer_sales(bucket, goal)) for bucket in ledger.buckets]
    top_percent = settings.studied_campaign.top_percent
    forecaster = fit_forecaster(samples, plan, periods, top_percent=top_percent, back_test=False)
    parts = [forecast_customers(forecaster, read_customer_sales(bucket, goal)) for bucket in ledger.buckets]
    table = pd.concat(parts).sort_values("customer", kind="stable", ignore_index=True)
    return CampaignForecasts(table, periods, (forecaster.models[-1].level,), drivers={})
