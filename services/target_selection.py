"""Computes the expected gains of the coming campaign, and selects its members."""

import numpy as np
import pandas as pd

from tillwise.analysis.campaign.audience_filter import compute_audience_mask
from tillwise.analysis.campaign.gains import Gains, build_gain_table
from tillwise.analysis.campaign.member_list import MemberList, Ranking, build_member_list
from tillwise.analysis.campaign.randomizer import HashRandomizer
from tillwise.analysis.ledger.exclusions import match_ids_approximately
from tillwise.analysis.ledger.text import to_string_array
from tillwise.analysis.uplift.effect_scoring import predict_effects
from tillwise.analysis.uplift.information_value import predict_information_values
from tillwise.report.messages.campaign_messages import describe_audience
from tillwise.runtime.errors.campaign_errors import EmptyAudienceError
from tillwise.schemas.campaign_handoffs import CampaignSpec, StoredGains, TargetSelection
from tillwise.schemas.campaign_tables import SelectedMember
from tillwise.schemas.uplift_records import UpliftModel
from tillwise.services.campaign_forecasts import CampaignForecasts
from tillwise.storage import store


def load_gains(stored_gains: StoredGains) -> Gains:
    """Read a stored `Gain` table."""
    return Gains(store.read_frame(stored_gains.table), stored_gains.spec.actions)


def compute_gain_table(
    spec: CampaignSpec,
    forecasts: CampaignForecasts,
    *,
    uplift_model: UpliftModel,
    uplift_features: pd.DataFrame,
    customers: pd.DataFrame,
    store_names: pd.Series | None,
    audience_ids: pd.Series | None,
    suppressions: pd.DataFrame,
) -> pd.DataFrame:
    """Build the `Gain` table for the campaign's days.

    Args:
        spec: The campaign.
        forecasts: The spend forecasts.
        uplift_model: Predicts each action's effect over a whole period.
        uplift_features: The model's inputs in the order of `forecasts`, including `spend_bad` and `spend_good`.
        customers: The ledger's `Customer` table.
        store_names: The name of each store code, if the sales have stores.
        audience_ids: The ids in the audience's file, if it has one.
        suppressions: The calendar's suppressions.

    Raises:
        EmptyAudienceError: No customer meets the audience's conditions.
    """
    customers = forecasts.align_customers(customers)
    customers["in_holdout"] = HashRandomizer(customers.customer).is_in_holdout(spec.calendar.holdout_share)
    is_in_audience = _select_audience(spec, customers, forecasts.table, store_names, audience_ids)
    has_net_spend = (forecasts.table.spend > 0).to_numpy()  # false for a customer who returned everything
    period_fraction = spec.calendar.period.days / forecasts.periods.coming.days
    spend = forecasts.table[["customer"]].assign(
        spend_bad=uplift_features.spend_bad * period_fraction,
        spend_good=uplift_features.spend_good * period_fraction,
        margin=forecasts.get_margins(spec.campaign.margin),
        in_audience=is_in_audience & has_net_spend,
    )
    expected_effects = period_fraction * predict_effects(uplift_model, uplift_features)
    gains = Gains(build_gain_table(spend, expected_effects, customers, suppressions, spec.actions), spec.actions)

    positive_margins = np.where(gains.margins > 0, gains.margins, np.nan)[:, None]
    is_available = gains.allowed & np.array([action.max_contacts != 0 for action in spec.actions.values()])
    break_even_effects = np.where(is_available, gains.action_costs / positive_margins / period_fraction, np.nan)
    information_values = period_fraction * predict_information_values(uplift_model, uplift_features, break_even_effects)
    column_names = [f"information_{name}" for name in spec.actions]
    return gains.table.assign(**dict(zip(column_names, information_values.T, strict=True)))


def draw_campaign_members(
    spec: CampaignSpec, gains: Gains, customer_ids: pd.Series, ranking: Ranking | None
) -> MemberList:
    """Draw both groups. `customer_ids` is indexed by customer code."""
    customer_ids = customer_ids.take(gains.table.customer).reset_index(drop=True)
    # Two drafts for the same days on other channels must not share a control group.
    channels = sorted((name, action.channel) for name, action in spec.actions.items())
    randomization_key = (spec.seed, spec.calendar.period.start_day, spec.calendar.campaign_count, channels)
    return build_member_list(gains, customer_ids, ranking, spec.campaign, randomization_key, spec.experiment_actions)


def select_campaign_members(
    spec: CampaignSpec, gains: Gains, customer_ids: pd.Series, ranking: Ranking | None
) -> TargetSelection:
    """Draw both groups as `draw_campaign_members` does, and store them."""
    member_list = draw_campaign_members(spec, gains, customer_ids, ranking)
    threshold = 0.0 if ranking is None else ranking.threshold
    return TargetSelection(
        members=store.write_table(member_list.members, SelectedMember),
        threshold=threshold if np.isfinite(threshold) else None,
        limit=member_list.limit,
        learning=member_list.learning,
        remaining_budget=_compute_remaining_budget(spec, member_list.members),
    )


def _select_audience(
    spec: CampaignSpec,
    customers: pd.DataFrame,
    forecast: pd.DataFrame,
    store_names: pd.Series | None,
    audience_ids: pd.Series | None,
) -> np.ndarray:
    if spec.audience is None:
        return np.ones(len(customers), bool)
    attributes = customers.join(forecast[["stage", "next_visit"]])
    if audience_ids is not None:  # the match is approximate, because spreadsheets alter ids
        attributes["in_file"] = match_ids_approximately(
            to_string_array(customers.customer), to_string_array(audience_ids)
        )
    is_included = compute_audience_mask(spec.audience, attributes, store_names, spec.calendar.period.start_day)
    if not is_included.any():
        raise EmptyAudienceError(describe_audience(spec.audience), forecast.stage.value_counts().to_dict())
    return is_included


def _compute_remaining_budget(spec: CampaignSpec, members: pd.DataFrame) -> float | None:
    if spec.campaign.budget is None:
        return None
    contact_actions = members.action[members.contacted]
    total_cost = sum(action.cost * (contact_actions == name).sum() for name, action in spec.actions.items())
    return float(max(spec.campaign.budget - total_cost, 0))
