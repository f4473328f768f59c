"""Values the customer base of a run, and stores its tables."""

import numpy as np
import pandas as pd

from tillwise.analysis.campaign.gains import HOLDOUT, Gains, get_consent_mask
from tillwise.analysis.customer_base.annual_budgets import TypicalCampaign, build_budget_table, count_annual_campaigns
from tillwise.analysis.customer_base.lifetime_value import Valuation
from tillwise.analysis.uplift.effect_scoring import estimate_list_effect
from tillwise.schemas.campaign_calendar import NO_ADDRESS
from tillwise.schemas.campaign_handoffs import CampaignPlan, CampaignSpec
from tillwise.schemas.campaign_tables import CustomerScore
from tillwise.schemas.customer_base import (
    BUDGETS_FILE,
    COHORTS_FILE,
    MIGRATION_FILE,
    STAGES_FILE,
    AnnualBudget,
    CustomerBase,
    CustomerHistory,
    CustomerValue,
    HorizonModel,
    StageMigration,
    StageValue,
)
from tillwise.schemas.references import Ref
from tillwise.schemas.uplift_records import UpliftModel
from tillwise.services.campaign_forecasts import CampaignForecasts
from tillwise.storage import store

SCORES_FILE = "scores.parquet"
PERMANENT_SUPPRESSIONS = (HOLDOUT, NO_ADDRESS)  # the others end within the year


def store_customer_base(valuation: Valuation, history: CustomerHistory) -> CustomerBase:
    """Store the tables of `valuation`."""
    files: dict[str, Ref] = {
        COHORTS_FILE: history.cohorts,
        STAGES_FILE: store.write_table(valuation.stages, StageValue),
        MIGRATION_FILE: store.write_table(valuation.migration, StageMigration),
    }
    values = store.write_table(valuation.values, CustomerValue)
    return CustomerBase(values=values, summary=valuation.summary, files=files)


def add_budget_file(customer_base: CustomerBase, budgets: Ref[AnnualBudget]) -> CustomerBase:
    """Add the annual budgets to the customer base's files."""
    return customer_base.model_copy(update={"files": customer_base.files | {BUDGETS_FILE: budgets}})


def append_values_to_scores(plan: CampaignPlan, values: Ref[CustomerValue]) -> CampaignPlan:
    """Return `plan` with the columns of `values` in its scores. Both tables are in the order of the forecasts."""
    scores = store.read_arrow(plan.files[SCORES_FILE]).replace_schema_metadata()
    value_table = store.read_arrow(values)
    for name in value_table.column_names:
        scores = scores.append_column(name, value_table[name])
    return plan.model_copy(update={"files": plan.files | {SCORES_FILE: store.write_table(scores, CustomerScore)}})


def compute_annual_budgets(
    spec: CampaignSpec,
    gains: Gains,
    forecasts: CampaignForecasts,
    *,
    horizon_model: HorizonModel,
    has_goal: bool,
    uplift_model: UpliftModel,
    uplift_features: pd.DataFrame,
    customers: pd.DataFrame,
) -> pd.DataFrame:
    """Build the `AnnualBudget` table, for campaigns like the coming one outside its season.

    Args:
        spec: The coming campaign.
        gains: Its expected gains.
        forecasts: The spend forecasts.
        horizon_model: Gives the whole shop's long-run spend level.
        has_goal: If true, the spend level is Period IV's, because a goal has no long-run forecast.
        uplift_model: Gives the intervals.
        uplift_features: The model's inputs, in the order of `forecasts`.
        customers: The ledger's `Customer` table.
    """
    level_ratio = 1 / spec.level.ratio
    if not has_goal:
        long_run_spend = horizon_model.calibration * forecasts.table.long_run_rate.sum() * forecasts.periods.coming.days
        level_ratio = long_run_spend / forecasts.get_coming_forecast(spec.level).spend.sum()
    customers = forecasts.align_customers(customers)
    is_reachable = (gains.table.in_audience & ~gains.table.held_by.isin(PERMANENT_SUPPRESSIONS)).to_numpy()
    is_allowed = [is_reachable & get_consent_mask(customers, action.channel) for action in spec.actions.values()]
    net_gains = level_ratio * (gains.net + gains.action_costs) - gains.action_costs
    campaign = TypicalCampaign(
        gains=np.where(np.column_stack(is_allowed), net_gains, np.nan),
        costs=np.broadcast_to(gains.action_costs, net_gains.shape),
        caps=[action.max_contacts for action in spec.actions.values()],
        max_contacts=spec.campaign.max_contacts,
    )
    campaign_days = spec.calendar.period.days
    level_spread = spec.level.spread if has_goal else horizon_model.spread

    def estimate_interval(rows: np.ndarray, actions: np.ndarray) -> tuple[float, float]:
        features = uplift_features.take(rows)
        effect = estimate_list_effect(uplift_model, features, actions, level_spread=level_spread, days=campaign_days)
        if effect.mean <= 0:
            return 1.0, 1.0
        return effect.low / effect.mean, effect.high / effect.mean

    campaign_count = count_annual_campaigns(spec.campaign, campaign_days)
    return build_budget_table(campaign, campaign_count, spec.campaign.budget, estimate_interval)
