"""Builds a campaign's plan from its selected members: the lists, their summary and the supporting tables."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from tillwise.analysis.campaign import list_statistics
from tillwise.analysis.campaign.allocation import NO_ACTION
from tillwise.analysis.campaign.gains import HOLDOUT, Gains
from tillwise.analysis.campaign.members import get_propensities, list_propensity_columns
from tillwise.analysis.campaign.power import compute_power, estimate_spend_variances
from tillwise.analysis.forecast.segments import assign_segments
from tillwise.analysis.uplift.effect_scoring import estimate_list_effect
from tillwise.config.campaign_settings import AUTO
from tillwise.report.customer_reasons import build_driver_table, build_segment_table, render_reasons
from tillwise.report.messages.campaign_messages import EMPTY_LIST_TEXTS, EXPLORATION_PREFIX, describe_audience
from tillwise.schemas.campaign_handoffs import CampaignPlan, CampaignSpec, TargetSelection
from tillwise.schemas.campaign_records import Interval
from tillwise.schemas.campaign_summary import AssumedEconomics, CampaignSummary, PolicyChoice, Power
from tillwise.schemas.campaign_tables import CouponDemand, CustomerScore, Driver, ListRow, Segment, StoreTotals
from tillwise.schemas.references import Ref
from tillwise.schemas.uplift_records import UpliftModel
from tillwise.services.campaign_forecasts import CampaignForecasts
from tillwise.services.what_if_tables import write_what_if_tables
from tillwise.storage import store

LIST_COLUMNS = (
    "customer",
    "rank",
    "score",
    "expected_spend",
    "expected_gain",
    "reason",
    "action",
    "stage",
    "store",
    "explore",
    "chance",
)


@dataclass(frozen=True, kw_only=True)
class PlanInputs:
    """The loaded inputs of a campaign's plan."""

    spec: CampaignSpec
    policy_choice: PolicyChoice
    selection: TargetSelection
    gains: Gains
    forecasts: CampaignForecasts
    uplift_model: UpliftModel
    uplift_features: pd.DataFrame  # in the order of `forecasts`
    customers: pd.DataFrame  # `customer` and the `store` code, in the order of `forecasts`
    store_names: pd.Series | None
    coupons: pd.DataFrame | None  # the coupons that were allocated to the members
    coupon_demand: CouponDemand | None

    @cached_property
    def forecast_table(self) -> pd.DataFrame:
        """The `CustomerForecast` table, with each customer's `store` name if the sales have stores."""
        if self.store_names is None:
            return self.forecasts.table
        home_stores = self.store_names.array.take(self.customers.store.to_numpy(), allow_fill=True)
        return self.forecasts.table.assign(store=home_stores)

    @property
    def period_fraction(self) -> float:
        """The campaign's length divided by that of the period for which spend is forecast."""
        return self.spec.calendar.period.days / self.forecasts.periods.coming.days

    @cached_property
    def segments(self) -> np.ndarray:
        """Each customer's segment index."""
        return assign_segments(self.forecasts.table, self.spec.campaign.top_percent)


def build_campaign_plan(inputs: PlanInputs) -> CampaignPlan:
    """Summarize the selected members, and store the two lists and the supporting tables."""
    members = _load_members(inputs)
    coupon_columns = members.filter(regex="^coupon_").columns
    published = members.filter([*LIST_COLUMNS, *list_propensity_columns(members), *coupon_columns])
    summary = _build_summary(inputs, members)
    what_if_files = write_what_if_tables(inputs.spec, inputs.gains, summary, inputs.coupon_demand)
    return CampaignPlan(
        targets=store.write_table(published[members.contacted], ListRow),
        control=store.write_table(published[~members.contacted], ListRow),
        summary=summary,
        files=_write_tables(inputs, members) | what_if_files,
    )


def _load_members(inputs: PlanInputs) -> pd.DataFrame:
    """Read the members, and add their expected values, `reason`, `stage` and `store`."""
    members = list_statistics.add_expected_values(
        store.read_frame(inputs.selection.members), inputs.gains, inputs.coupons
    )
    rows = members.row.to_numpy()
    member_forecasts = inputs.forecast_table.take(rows).reset_index(drop=True)
    descriptions = render_reasons(member_forecasts, inputs.segments[rows], inputs.spec.currency)
    return members.assign(
        reason=descriptions.mask(members.explore, EXPLORATION_PREFIX + descriptions),
        **member_forecasts.filter(["stage", "store"]),
    )


def _build_summary(inputs: PlanInputs, members: pd.DataFrame) -> CampaignSummary:
    spec = inputs.spec
    campaign = spec.campaign
    gains = inputs.gains
    model = inputs.uplift_model
    contacts = members[members.contacted]
    exploration = members[members.explore]
    totals = list_statistics.compute_totals(members)
    campaign_days = spec.calendar.period.days

    assignment = np.full(len(gains.table), NO_ACTION)
    assignment[contacts.row] = gains.get_action_indices(contacts.action)
    effect = estimate_list_effect(
        model, inputs.uplift_features, assignment, level_spread=spec.level.spread, days=campaign_days
    )
    # `effect` is for a whole period.
    effect_to_margin = list_statistics.compute_effect_margin(contacts) * inputs.period_fraction
    profit = Interval(
        value=totals.expected_profit,
        low=effect_to_margin * effect.low - totals.cost,
        high=effect_to_margin * effect.high - totals.cost,
    )
    campaigns_by_action = {name: action_model.campaigns for name, action_model in model.action_models.items()}
    last_spend = inputs.forecasts.table.spend_iv.to_numpy()
    return CampaignSummary(
        period=spec.calendar.period,
        economics=AssumedEconomics(
            uplift_bad=campaign.uplift_bad, uplift_good=campaign.uplift_good, margin=campaign.margin, cost=campaign.cost
        ),
        top_percent=campaign.top_percent,
        control_share=_resolve_share(campaign.control_share, ~members.contacted[~members.explore]),
        budget=campaign.budget,
        max_contacts=campaign.max_contacts,
        verdict=inputs.policy_choice,
        level=spec.level,
        candidates=gains.eligible.sum(),
        kept_off=(gains.table.in_audience & ~gains.eligible).sum(),
        contacts=totals.contacts,
        control=totals.control,
        cost=totals.cost,
        expected_spend=contacts.expected_spend.sum(),
        expected_spend_good=gains.table.spend_good.to_numpy()[contacts.row].sum(),
        assumed_uplift=list_statistics.compute_expected_uplift(members),
        break_even_uplift=list_statistics.compute_break_even_uplift(contacts),
        expected_profit=totals.expected_profit,
        empty_reason=_describe_empty_list(inputs) if members.explore.all() else None,
        limit=inputs.selection.limit,
        power=_estimate_power(inputs, members),
        cut=inputs.selection.threshold,
        actions=list_statistics.summarize_actions(members, gains, campaigns_by_action),
        exploration=None if exploration.empty else list_statistics.compute_totals(exploration),
        explore_share=_resolve_share(campaign.explore_share, contacts.explore),
        learning=inputs.selection.learning,
        experiment=spec.experiment_actions,
        coupon_cost=0 if inputs.coupons is None else contacts.coupon_cost.sum(),
        profit=profit,
        top_spenders_profit=list_statistics.compute_top_spenders_profit(gains, members, last_spend),
        measured_share=effect.measured_share,
        learnt_from=model.learnt_from,
        not_learnt_from=model.unused_campaigns,
        mean_margin=list_statistics.compute_mean_margin(gains),
        audience=describe_audience(spec.audience),
        holds=list_statistics.summarize_suppressions(gains, members, spec.calendar.free_from),
        holdout_share=spec.calendar.holdout_share,
        holdout=(gains.table.held_by == HOLDOUT).sum(),
        notes=effect.notes,
    )


def _resolve_share(setting: float | str, is_counted: pd.Series) -> float:
    """Return a share's numeric setting, or under "auto" the fraction of `is_counted` that is true."""
    if setting != AUTO:
        return float(setting)
    return float(is_counted.mean()) if len(is_counted) else 0.0


def _estimate_power(inputs: PlanInputs, members: pd.DataFrame) -> Power | None:
    """Estimate what the control group can detect. Return None if there is no spend, as for a new goal."""
    past = inputs.forecasts.period_iv
    uplift = list_statistics.compute_expected_uplift(members)
    if uplift is None or not past.spend[past.is_known].any():
        return None
    members = members.assign(
        propensity=get_propensities(members, inputs.gains.actions).sum(axis=1),
        variance=estimate_spend_variances(past, members.expected_spend.to_numpy(), inputs.period_fraction),
    )
    return compute_power(members, uplift)


def _describe_empty_list(inputs: PlanInputs) -> str:
    reason = list_statistics.diagnose_empty_list(
        inputs.gains,
        inputs.selection.limit,
        requested_policy=inputs.spec.campaign.policy,
        chosen_policy=inputs.policy_choice.policy,
        has_measurements=bool(inputs.uplift_model.action_models),
    )
    return EMPTY_LIST_TEXTS[reason]


def _write_tables(inputs: PlanInputs, members: pd.DataFrame) -> dict[str, Ref]:
    """Store the supporting tables, and return them by their published names."""
    gains = inputs.gains
    forecasts = inputs.forecasts
    contacts = members[members.contacted]
    contact_rows = contacts.row.to_numpy()
    scores = list_statistics.build_score_table(inputs.customers.customer, gains, inputs.forecast_table)
    segments = build_segment_table(inputs.segments, gains.eligible, contact_rows, contacts)
    drivers = build_driver_table(forecasts.drivers, forecasts.table, contact_rows, forecasts.periods)
    files: dict[str, Ref] = {
        "scores.parquet": store.write_table(scores, CustomerScore),
        "campaign/segments.parquet": store.write_table(segments, Segment),
        "campaign/drivers.parquet": store.write_table(drivers, Driver),
    }
    if inputs.store_names is not None:
        stores = list_statistics.build_store_table(inputs.forecast_table.store, gains, contacts)
        files["campaign/stores.parquet"] = store.write_table(stores, StoreTotals)
    return files
