"""The targeting flow.

periods ─► health check ─┬─► threshold study ─► policy ─────────────────┬─► targets ─► coupons ─► plan
                         └─► spend forecast ─► uplift ─► expected gains ─┘
"""

from prefect import flow

from tillwise.analysis.campaign.scheduling import apply_lead_time, get_campaign_period
from tillwise.flows.forecast_steps import submit_forecast_training, submit_forecasts
from tillwise.flows.ranking_steps import predict_coupon_use
from tillwise.flows.threshold_study import finish_study, start_study
from tillwise.flows.uplift_learning import learn_uplift
from tillwise.schemas.campaign_handoffs import Targeting
from tillwise.schemas.forecast_records import Forecasts
from tillwise.schemas.run_context import RunContext
from tillwise.schemas.stored_ledger import Ledger
from tillwise.services.campaign_outcomes import resolve_goal
from tillwise.services.customer_base import add_budget_file
from tillwise.services.targeting_assembly import (
    add_profile_file,
    assemble_plan,
    build_campaign_spec,
    get_assumed_uplifts,
    is_backtest_decisive,
    validate_targeting_inputs,
)
from tillwise.tasks.calendar_reading import read_calendar
from tillwise.tasks.campaign_targets import (
    compare_policies,
    compare_with_last_run,
    compute_expected_gains,
    read_audience_ids,
    select_targets,
    summarize_targets,
)
from tillwise.tasks.coupon_assignment import allocate_coupons, estimate_coupon_demand
from tillwise.tasks.customer_valuation import (
    add_lifetime_values,
    compare_annual_budgets,
    review_customer_history,
    value_customers,
)
from tillwise.tasks.evidence import gather_evidence, review_campaigns
from tillwise.tasks.flow_states import convert_errors_to_state
from tillwise.tasks.guards import check_health
from tillwise.tasks.options import FLOW_OPTIONS
from tillwise.tasks.profile_building import export_profiles, split_periods


@flow(name="targeting", flow_run_name="Choose whom to contact", validate_parameters=False, **FLOW_OPTIONS)
@convert_errors_to_state
def run_targeting(ledger: Ledger, run: RunContext) -> Targeting:
    """Select the customers to contact and their actions, and estimate the profit."""
    settings = run.settings
    prerequisites = validate_targeting_inputs(ledger, settings)
    campaign = settings.studied_campaign
    periods = split_periods(prerequisites.daily_totals, prerequisites.period_settings, settings.calendar.closed_days)
    goal = resolve_goal(ledger, settings.goal)
    periods = apply_lead_time(periods, prerequisites.last_sale, campaign.lead_days, run.start)
    campaign_period = get_campaign_period(periods.coming, campaign.length)
    calendar = read_calendar(settings, run.settings_file, campaign_period, ledger.customers, prerequisites.last_sale)
    check_health(ledger, periods, settings, calendar.active_members)

    # The forecast and the study run concurrently.
    forecaster_future = submit_forecast_training(ledger, periods, campaign.top_percent, settings.seed, goal)
    coupon_predictions = predict_coupon_use(ledger, settings, calendar.period) if settings.coupons else None
    pending_study = start_study(ledger, periods, campaign, settings)
    forecast_futures = submit_forecasts(ledger, forecaster_future.result(), goal)
    history_future = review_customer_history.submit(
        ledger.buckets, forecaster_future.result(), settings.lifetime_value.horizon
    )
    evidence = gather_evidence(settings, ledger, periods.studied[3].end)
    study = finish_study(pending_study, campaign)
    forecasts = Forecasts.from_forecaster(forecaster_future.result(), forecast_futures.result())
    history = history_future.result()
    valuation_future = value_customers.submit(
        forecasts, history, campaign.margin, settings.lifetime_value.discount_rate
    )

    spec = build_campaign_spec(settings, evidence, calendar, forecasts.levels)
    uplift_model = learn_uplift(
        evidence.ledger,
        forecasts,
        get_assumed_uplifts(spec.actions),
        evidence.campaigns,
        evidence.members,
        level=spec.level.ratio,
        goal=goal,
        seed=settings.seed,
        currency=settings.currency,
    )
    review_future = None
    if evidence.recent_campaigns:
        review_future = review_campaigns.submit(evidence.recent_campaigns, ledger, uplift_model, evidence.actions)
    is_decisive = is_backtest_decisive(settings, evidence)
    comparison_future = compare_policies.submit(forecasts, study.past, campaign, settings.seed, is_decisive=is_decisive)
    profiles_future = export_profiles.submit(pending_study.profiles, ledger.customers)
    audience_ids = None
    if spec.audience is not None and spec.audience.cards is not None:
        audience_ids = read_audience_ids(spec.audience.cards)
    gains = compute_expected_gains(spec, forecasts, uplift_model, ledger.customers, ledger.stores, audience_ids)

    comparison = comparison_future.result()
    policy = comparison.choice.policy
    selection = select_targets(gains, policy, forecasts, study.coming, ledger.customers)
    coupons = None
    coupon_demand = None
    if coupon_predictions is not None:
        coupon_demand = estimate_coupon_demand(coupon_predictions, gains, ledger.customers)
        coupons = allocate_coupons(coupon_predictions, selection.members, gains, selection.remaining_budget)

    budgets_future = compare_annual_budgets.submit(
        gains, forecasts, history, uplift_model, ledger.customers, has_goal=goal is not None
    )
    coupon_table = coupons.table if coupons else None
    plan = summarize_targets(
        selection,
        gains,
        comparison.choice,
        forecasts,
        uplift_model,
        ledger.customers,
        ledger.stores,
        coupon_table,
        coupon_demand,
    )
    customer_base = add_budget_file(valuation_future.result(), budgets_future.result())
    plan = assemble_plan(
        add_lifetime_values(plan, customer_base.values),
        settings=settings,
        comparison=comparison,
        evidence=evidence,
        track_record=review_future.result() if review_future else (),
        responders=uplift_model.responders,
    )
    plan = compare_with_last_run(plan, run)
    study = add_profile_file(study, profiles_future.result())
    return Targeting(
        study=study, campaign=plan, selection=selection, calendar=calendar, coupons=coupons, customer_base=customer_base
    )
