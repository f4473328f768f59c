"""Measures all campaigns of a period together, against the global holdout."""

from collections.abc import Sequence
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd

from tillwise.analysis.campaign.discounts import compute_discount_costs, map_actions
from tillwise.analysis.campaign.members import build_member_table
from tillwise.analysis.campaign.randomizer import HashRandomizer
from tillwise.analysis.measurement.results import compute_measurement_summary
from tillwise.analysis.uplift.carryover import FOLLOW_UP_DAYS
from tillwise.config.campaign_settings import Action
from tillwise.report.messages import build_message, render_note
from tillwise.runtime.errors import UserError
from tillwise.schemas.campaign_records import Campaign, Redeemed
from tillwise.schemas.launch_notes import HoldoutComparison, HoldoutInconclusive
from tillwise.schemas.measurement import MeasurementSummary
from tillwise.schemas.measurement_notes import HoldoutEndsInCampaign, ProvisionalResult
from tillwise.schemas.notes import AnyNote, Note
from tillwise.services.campaign_outcomes import CoveredCampaign, observe_campaigns
from tillwise.services.ingest.check_health import compute_campaign_coverage
from tillwise.services.measure import load_measurement_settings, open_unfiltered_ledger
from tillwise.storage import store
from tillwise.storage.campaign_repository import (
    CampaignEntry,
    list_campaigns,
    read_campaign,
    read_groups,
    read_redeemed,
)

PROGRAMME_NAME = "The programme"
PROGRAMME_ACTION = "programme"


def measure_holdout(campaign_directories: Sequence[Path], sales: Path | None = None) -> MeasurementSummary:
    """Compare the global holdout with all other customers, during the campaigns and their follow-up days.

    The period ends `FOLLOW_UP_DAYS` after the last campaign, or with the sales, so spend that was only pulled forward
    cancels out. Every campaign that was launched in the period contributes to the difference, so each is charged pro
    rata by days.

    Args:
        campaign_directories: Their dates define the period, and the first gives the settings and the margin.
        sales: Replaces the sales path of the settings.

    Raises:
        UserError: The sales of the period fail the health check, or one of its campaigns had no global holdout.
    """
    campaigns = [read_campaign(directory) for directory in campaign_directories]
    settings = load_measurement_settings(campaign_directories[0], campaigns[0], sales)
    start = min(campaign.start for campaign in campaigns)
    planned_end = max(campaign.end for campaign in campaigns)
    final_on = planned_end + timedelta(days=FOLLOW_UP_DAYS)
    campaigns_directory = campaign_directories[0].resolve().parent

    with open_unfiltered_ledger(settings, campaigns[0]) as ledger:
        coverage = compute_campaign_coverage(ledger, start, planned_end, settings)
        if coverage.is_damaged or coverage.complete_until < start:
            raise UserError(f"The programme cannot be measured. {render_note(coverage.problem or '')}")
        end = coverage.complete_until
        if end == planned_end:
            follow_up = compute_campaign_coverage(ledger, planned_end + timedelta(days=1), final_on, settings)
            end = _limit_to_holdout(campaigns_directory, planned_end, follow_up.complete_until)
        entries = _list_active_campaigns(campaigns_directory, start, end)
        _validate_holdout(entries, start, end)

        customer_ids = store.read_frame(ledger.customers, ["customer"]).customer
        members = _assign_members(customer_ids, [campaign.holdout_share for _, campaign in entries])
        programme, redeemed = _build_programme(members, entries, start, end, campaigns[0].margin)
        later_count = sum(campaign.end > planned_end for _, campaign in entries)
        notes: list[Note] = [HoldoutComparison(campaign_count=len(entries))]
        if later_count:
            notes.append(HoldoutEndsInCampaign(campaign_count=later_count))
        covered = CoveredCampaign(programme, members, redeemed, until=end, problem=None, notes=tuple(notes))
        summary = compute_measurement_summary(observe_campaigns([covered], ledger), settings.currency)

    # The rest of a campaign's advice is about control_share and the next list, which do not apply to a programme.
    advice: list[AnyNote] = [HoldoutInconclusive()]
    if not summary.verdict.is_inconclusive:
        advice = [build_message(summary.advice[0]).text]
    if end < final_on:
        advice.append(ProvisionalResult(final_on=final_on))
    status = {"provisional": end < final_on, "final_on": final_on}
    results = tuple(result.model_copy(update=status) for result in summary.campaigns)
    updates = {"shop": settings.shop, "advice": tuple(advice), "holdout": True, "campaigns": results}
    return summary.model_copy(update=updates | status)


def _limit_to_holdout(campaigns_directory: Path, planned_end: date, last_day: date) -> date:
    """Return `last_day`, or the day before the first later campaign that had no global holdout."""
    later_entries = _list_active_campaigns(campaigns_directory, planned_end, last_day)
    limits = [campaign.start - timedelta(days=1) for _, campaign in later_entries if campaign.holdout_share == 0]
    return max(min(limits, default=last_day), planned_end)


def _list_active_campaigns(campaigns_directory: Path, start: date, end: date) -> list[CampaignEntry]:
    """List the launched campaigns that overlap the period. Imported campaigns never observed the holdout."""
    return [
        (directory, campaign)
        for directory, campaign in list_campaigns(campaigns_directory)
        if campaign.run_dir is not None and campaign.start <= end and start <= campaign.end
    ]


def _validate_holdout(entries: Sequence[CampaignEntry], start: date, end: date) -> None:
    if not entries:
        raise UserError(f"No campaign was launched from {start} to {end}, and imported ones had no permanent hold-out.")
    for _, campaign in entries:
        if campaign.holdout_share == 0:
            raise UserError(
                f'"{campaign.name}" had no permanent hold-out. Set holdout_share under [campaign] for the next.'
            )


def _assign_members(customer_ids: pd.Series, holdout_shares: Sequence[float]) -> pd.DataFrame:
    """Build the programme's `Member` table, without the customers whom only some of the campaigns held out."""
    smallest_share = min(holdout_shares)
    randomizer = HashRandomizer(customer_ids)
    is_control = randomizer.is_in_holdout(smallest_share)
    is_treated = ~randomizer.is_in_holdout(max(holdout_shares))
    members = pd.DataFrame(
        {
            "customer": customer_ids,
            "contacted": is_treated,
            "action": PROGRAMME_ACTION,
            "chance": np.where(is_treated, 1 - smallest_share, smallest_share),
            "reason": "",
        }
    )
    return build_member_table(members[is_control | is_treated].reset_index(drop=True))


def _build_programme(
    members: pd.DataFrame, entries: Sequence[CampaignEntry], start: date, end: date, margin: float
) -> tuple[Campaign, Redeemed]:
    """Represent the campaigns as one, whose single action spreads their costs over all treated customers.

    Its amounts are known to be gross or net only if all the campaigns with discounts agree.
    """
    contact_cost = 0.0
    discounts = 0.0
    reimbursed = 0.0
    net_flags = set()
    for directory, campaign in entries:
        overlap_share = ((min(campaign.end, end) - max(campaign.start, start)).days + 1) / campaign.days
        groups = read_groups(directory, campaign)
        redeemed = read_redeemed(directory)
        cost_by_action = {name: action.cost_per_contact for name, action in campaign.actions.items()}
        contact_costs = map_actions(groups, cost_by_action)
        campaign_discounts = compute_discount_costs(campaign, groups, redeemed)[groups.contacted].sum()
        contact_cost += overlap_share * contact_costs[groups.contacted].sum()
        discounts += overlap_share * campaign_discounts
        reimbursed += overlap_share * (redeemed.reimbursed or 0.0)
        if campaign_discounts or redeemed.reimbursed:
            net_flags.add(redeemed.net)
    treated_count = max(members.contacted.sum(), 1)
    action = Action(
        uplift_bad=0,
        uplift_good=0,
        cost_per_contact=contact_cost / treated_count,
        discount_per_contact=discounts / treated_count,
    )
    _, first_campaign = entries[0]
    programme = Campaign.from_members(
        members,
        actions={PROGRAMME_ACTION: action},
        name=PROGRAMME_NAME,
        start=start,
        end=end,
        margin=margin,
        sales_until=first_campaign.sales_until,
        run_dir=first_campaign.run_dir,  # marks it as randomised by Tillwise, not imported
    )
    return programme, Redeemed(reimbursed=reimbursed, net=net_flags.pop() if len(net_flags) == 1 else None)
