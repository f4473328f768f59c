"""Tasks that choose a policy, compute the expected gains, and select and summarize the targets."""

import pandas as pd
from prefect import task

from tillwise.config.campaign_settings import CampaignSettings
from tillwise.config.locations import Location
from tillwise.schemas.campaign_handoffs import (
    CampaignPlan,
    CampaignSpec,
    PolicyComparison,
    StoredGains,
    TargetSelection,
)
from tillwise.schemas.campaign_summary import PolicyChoice, PolicyName
from tillwise.schemas.campaign_tables import CouponDemand, CustomerId, Gain
from tillwise.schemas.forecast_records import Forecasts
from tillwise.schemas.ledger_records import Customer, Store
from tillwise.schemas.references import Ref
from tillwise.schemas.run_context import RunContext
from tillwise.schemas.study_handoffs import ThresholdRound
from tillwise.schemas.uplift_handoffs import StoredUpliftModel
from tillwise.services.campaign_forecasts import load_forecasts
from tillwise.services.campaign_plan import PlanInputs, build_campaign_plan
from tillwise.services.last_list import add_list_change
from tillwise.services.policy_comparison import rank_customers, run_policy_comparison
from tillwise.services.target_selection import compute_gain_table, load_gains, select_campaign_members
from tillwise.services.uplift_model import join_uplift_features, load_uplift_model
from tillwise.sources.user_tables import read_table
from tillwise.storage import store
from tillwise.tasks.options import CACHED_TASK, UNCACHED_TASK, with_task_context


@task(task_run_name="Back-test every policy", **CACHED_TASK)
@with_task_context
def compare_policies(
    forecasts: Forecasts, past: ThresholdRound, campaign: CampaignSettings, seed: int, *, is_decisive: bool
) -> PolicyComparison:
    """Back-test every policy on Period IV, and choose the one that selects the targets."""
    return run_policy_comparison(load_forecasts(forecasts), past, campaign, seed, is_decisive=is_decisive)


@task(task_run_name="Read the audience's customer ids", **UNCACHED_TASK)
@with_task_context
def read_audience_ids(path: Location) -> Ref[CustomerId]:
    """Store the customer ids in the file at `path`."""
    customer_ids = read_table(path, {"customer": ()}).parse_ids("customer")
    return store.write_table(pd.DataFrame({"customer": customer_ids}), CustomerId)


@task(task_run_name="Compute the expected gains", **CACHED_TASK)
@with_task_context
def compute_expected_gains(
    spec: CampaignSpec,
    forecasts: Forecasts,
    uplift_model: StoredUpliftModel,
    customers: Ref[Customer],
    stores: Ref[Store] | None,
    audience_ids: Ref[CustomerId] | None,
) -> StoredGains:
    """Compute each action's expected effect on each customer, and whether they may receive it."""
    loaded_forecasts = load_forecasts(forecasts)
    table = compute_gain_table(
        spec,
        loaded_forecasts,
        uplift_model=load_uplift_model(uplift_model),
        uplift_features=join_uplift_features(uplift_model, loaded_forecasts.compute_coming_spend(spec.level)),
        customers=store.read_frame(customers),
        store_names=store.read_frame(stores).store if stores else None,
        audience_ids=store.read_frame(audience_ids).customer if audience_ids else None,
        suppressions=store.read_frame(spec.calendar.suppressions),
    )
    return StoredGains(table=store.write_table(table, Gain), spec=spec)


@task(task_run_name="Select the targets and the control group", **CACHED_TASK)
@with_task_context
def select_targets(
    gains: StoredGains, policy: str, forecasts: Forecasts, coming: ThresholdRound, customers: Ref[Customer]
) -> TargetSelection:
    """Give each customer a probability of each action under `policy`, and draw both groups."""
    ranking = None
    if policy != PolicyName.VALUE:
        ranking = rank_customers(policy, load_forecasts(forecasts), coming, gains.spec)
    customer_ids = store.read_frame(customers, ["customer"]).customer
    return select_campaign_members(gains.spec, load_gains(gains), customer_ids, ranking)


@task(task_run_name="Summarize the targets", **CACHED_TASK)
@with_task_context
def summarize_targets(
    selection: TargetSelection,
    gains: StoredGains,
    policy_choice: PolicyChoice,
    forecasts: Forecasts,
    uplift_model: StoredUpliftModel,
    customers: Ref[Customer],
    stores: Ref[Store] | None,
    coupons: Ref | None,
    coupon_demand: CouponDemand | None,
) -> CampaignPlan:
    """Build the two lists, their summary and the supporting tables."""
    loaded_forecasts = load_forecasts(forecasts)
    inputs = PlanInputs(
        spec=gains.spec,
        policy_choice=policy_choice,
        selection=selection,
        gains=load_gains(gains),
        forecasts=loaded_forecasts,
        uplift_model=load_uplift_model(uplift_model),
        uplift_features=join_uplift_features(uplift_model, loaded_forecasts.compute_coming_spend(gains.spec.level)),
        customers=loaded_forecasts.align_customers(store.read_frame(customers, ["customer", "store"])),
        store_names=store.read_frame(stores).store if stores else None,
        coupons=store.read_frame(coupons) if coupons else None,
        coupon_demand=coupon_demand,
    )
    return build_campaign_plan(inputs)


@task(task_run_name="Compare the list with the last one", **UNCACHED_TASK)
@with_task_context
def compare_with_last_run(plan: CampaignPlan, run: RunContext) -> CampaignPlan:
    """Add to `plan` how and why its list differs from the last one of the same settings file."""
    return add_list_change(plan, run.out, run.settings_file, run.settings.campaigns)
