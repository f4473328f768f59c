"""Joins campaigns with the ledger: sales coverage, members' spend, and the track record."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from itertools import groupby
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from tillwise.analysis.forecast.customer_sales import GOAL_COLUMNS, split_sales_by_goal
from tillwise.analysis.forecast.goal_codes import resolve_goal_codes
from tillwise.analysis.forecast.purchase_history import PurchaseHistory
from tillwise.analysis.forecast.stages import classify_stages, fit_interpurchase_prior
from tillwise.analysis.ledger.margins import COSTED_COLUMNS
from tillwise.analysis.ledger.text import get_indices
from tillwise.analysis.measurement.posterior import CampaignPosterior
from tillwise.analysis.measurement.results import ObservedCampaign, compute_campaign_result
from tillwise.analysis.measurement.spend import SpendMatrix
from tillwise.analysis.measurement.validity import find_balance_issue, find_duplicates
from tillwise.analysis.offers.redemptions import estimate_reimbursement
from tillwise.analysis.uplift.carryover import FOLLOW_UP_DAYS
from tillwise.config.campaign_settings import GoalSettings
from tillwise.config.settings import Settings
from tillwise.report.messages import render_note
from tillwise.runtime.errors import UserError
from tillwise.runtime.errors.measurement_errors import NoControlGroupError
from tillwise.schemas.campaign_records import Campaign, CampaignState, Redeemed
from tillwise.schemas.forecast_records import Goal
from tillwise.schemas.health_records import Coverage
from tillwise.schemas.ledger_records import NO_CODE
from tillwise.schemas.measurement import CampaignResult, TrackRecord
from tillwise.schemas.measurement_notes import DuplicateCampaign, FollowUpDamaged, NoControlGroup, NotRandomized
from tillwise.schemas.notes import AnyNote
from tillwise.schemas.periods import to_day
from tillwise.schemas.stored_ledger import Ledger
from tillwise.services.campaign_posteriors import attach_posterior
from tillwise.services.former_customers import restore_members
from tillwise.services.ingest.check_health import compute_campaign_coverage
from tillwise.storage import store
from tillwise.storage.campaign_repository import read_bounces, read_coupons, read_groups, read_redeemed
from tillwise.storage.ledger.buckets import read_lines, read_visits

VISIT_COLUMNS = ["purchases", "spend"]


@dataclass(frozen=True)
class CoveredCampaign:
    """A campaign, and how many of its days the sales cover.

    Attributes:
        members: Its `Member` table.
        until: Its last day up to which the sales are complete; None if there is none, or the sales are damaged.
        problem: Why `until` is not the campaign's last day.
        notes: The health check's notes on its days.
        has_follow_up: Whether the sales are also complete for the `FOLLOW_UP_DAYS` after it.
        bounced_count: The number of contacts that were not delivered.
    """

    campaign: Campaign
    members: pd.DataFrame
    redeemed: Redeemed
    until: date | None
    problem: AnyNote | None
    notes: tuple[AnyNote, ...] = ()
    has_follow_up: bool = False
    bounced_count: int = 0

    @classmethod
    def from_coverage(cls, campaign: Campaign, members: pd.DataFrame, redeemed: Redeemed, coverage: Coverage) -> Self:
        is_usable = not coverage.is_damaged and coverage.complete_until >= campaign.start
        until = coverage.complete_until if is_usable else None
        return cls(campaign, members, redeemed, until, coverage.problem, tuple(coverage.notes))

    def with_follow_up(self, coverage: Coverage) -> Self:
        """Return a copy with the `coverage` of the days that `get_follow_up_dates` gives."""
        _, last_day = get_follow_up_dates(self.campaign)
        notes = self.notes
        if self.is_complete and coverage.is_damaged:
            notes += (FollowUpDamaged(campaign=self.campaign.name, cause=coverage.problem or ""),)
        return replace(self, has_follow_up=coverage.complete_until == last_day, notes=notes)

    @property
    def is_complete(self) -> bool:
        return self.until == self.campaign.end

    @property
    def day_range(self) -> tuple[int, int]:
        """The first and last day to measure, in days since 1970-01-01."""
        return to_day(self.campaign.start), to_day(self.until or self.campaign.end)


def load_campaign(directory: Path, campaign: Campaign, ledger: Ledger, settings: Settings) -> CoveredCampaign:
    """Read a campaign's groups and redemptions, and run the health check on its days."""
    members = read_groups(directory, campaign)
    coverage = compute_campaign_coverage(ledger, campaign.start, campaign.end, settings, members)
    first_day, last_day = get_follow_up_dates(campaign)
    follow_up = compute_campaign_coverage(ledger, first_day, last_day, settings)
    covered = CoveredCampaign.from_coverage(campaign, members, _load_redeemed(directory), coverage)
    return replace(covered.with_follow_up(follow_up), bounced_count=len(read_bounces(directory)))


def get_follow_up_dates(campaign: Campaign) -> tuple[date, date]:
    """Return the first and the last day on which a campaign's carryover is measured."""
    return campaign.end + timedelta(days=1), campaign.end + timedelta(days=FOLLOW_UP_DAYS)


def validate_measurable(covered: CoveredCampaign) -> None:
    """Raise `UserError` if the campaign has no control group, or the sales of its days fail the health check."""
    if not covered.campaign.has_control:
        raise NoControlGroupError(covered.campaign.name)
    if covered.until is None:
        raise UserError(f'"{covered.campaign.name}" cannot be measured. {render_note(covered.problem or "")}')


def resolve_goal(ledger: Ledger, goal: GoalSettings | None) -> Goal | None:
    """Resolve the names in `goal` to the ledger's product and category codes."""
    if goal is None:
        return None
    products = store.read_frame(ledger.products) if ledger.products else None
    categories = store.read_frame(ledger.categories) if ledger.categories else None
    return resolve_goal_codes(products, categories, **goal.model_dump())


def join_spend(covered: CoveredCampaign, spend: pd.DataFrame) -> ObservedCampaign:
    """Join the members with the result of `SpendMatrix.sum_by_member`, and check the balance of the groups.

    A member who is not in the sales has spent 0.
    """
    members = covered.members.join(spend.reindex(covered.members.index, fill_value=0.0))
    return ObservedCampaign(
        campaign=covered.campaign,
        members=members,
        redeemed=covered.redeemed,
        balance_issue=find_balance_issue(covered.campaign, members),
        until=None if covered.is_complete else covered.until,
        notes=covered.notes,
        has_follow_up=covered.has_follow_up,
        bounced_count=covered.bounced_count,
    )


def observe_campaigns(campaigns: Sequence[CoveredCampaign], ledger: Ledger) -> list[ObservedCampaign]:
    """Sum the spend of the members of `campaigns`, which have the same goal, in one pass over the ledger."""
    if not campaigns:
        return []
    ledger = restore_members(ledger, [covered.members for covered in campaigns])
    customer_ids = store.read_frame(ledger.customers, ["customer"]).customer
    goal = resolve_goal(ledger, campaigns[0].campaign.goal)
    member_codes = [get_indices(covered.members.customer, customer_ids) for covered in campaigns]
    bucket_sums: list[list[pd.DataFrame]] = [[] for _ in campaigns]
    for bucket in ledger.buckets:
        visits = read_visits(bucket, [*VISIT_COLUMNS, *COSTED_COLUMNS])
        if goal:
            visits = split_sales_by_goal(visits, read_lines(bucket, GOAL_COLUMNS), goal).visits
        matrix = SpendMatrix(visits)
        for covered, codes, sums in zip(campaigns, member_codes, bucket_sums, strict=True):
            sums.append(matrix.sum_by_member(codes, *covered.day_range))
    return [join_spend(covered, pd.concat(sums)) for covered, sums in zip(campaigns, bucket_sums, strict=True)]


def fill_stages_and_stores(members: pd.DataFrame, start: date, ledger: Ledger) -> pd.DataFrame:
    """Compute `stage` as of `start`, and `store`, for a `Member` table that lacks them, such as an imported one."""
    ledger = restore_members(ledger, [members])
    customers = store.read_frame(ledger.customers, ["customer", "store"])
    codes = get_indices(members.customer, customers.customer)
    if members.stage.isna().all():
        bucket_visits = (read_visits(bucket, VISIT_COLUMNS) for bucket in ledger.buckets)
        history = PurchaseHistory(pd.concat(visits[visits.customer.isin(codes)] for visits in bucket_visits))
        start_day = to_day(start)
        if (history.day < start_day).any():
            stages = pd.Series(
                classify_stages(history, start_day, fit_interpurchase_prior(history, start_day)), history.customers
            )
            members = members.assign(stage=stages.reindex(codes).astype("str").array)
    if members.store.isna().all() and ledger.stores:
        store_codes = np.append(customers.store.to_numpy(), NO_CODE)[codes]
        members = members.assign(store=store.read_frame(ledger.stores).store.array.take(store_codes, allow_fill=True))
    return members


def build_track_record(
    campaigns: Sequence[CoveredCampaign], ledger: Ledger, posteriors: Mapping[str, CampaignPosterior | None]
) -> list[TrackRecord]:
    """Return the state of each campaign, with its result if it is finished and valid, or else the reason why not.

    `posteriors` has the uplift model's estimates, by campaign name.
    """
    last_sale = ledger.summary.last_sale
    sent = [covered for covered in campaigns if covered.campaign.get_state(last_sale) is not CampaignState.WITHDRAWN]
    remarks = {covered.campaign.name: _find_remark(covered, ledger) for covered in sent}
    candidates = [covered for covered in sent if covered.is_complete and not remarks[covered.campaign.name]]
    duplicates = find_duplicates([(covered.campaign, covered.members) for covered in candidates])
    remarks |= {name: DuplicateCampaign(original=original) for name, original in duplicates.items()}
    candidates = [covered for covered in candidates if covered.campaign.name not in duplicates]

    observed_campaigns = []
    candidates.sort(key=lambda covered: repr(covered.campaign.goal))
    for _, group in groupby(candidates, key=lambda covered: covered.campaign.goal):
        batch = list(group)
        try:
            observed_campaigns += observe_campaigns(batch, ledger)
        except UserError as error:  # for example, the goal's products are no longer sold
            remarks |= {covered.campaign.name: str(error) for covered in batch}

    results: dict[str, CampaignResult] = {}
    for observed in observed_campaigns:
        name = observed.campaign.name
        if observed.balance_issue:
            remarks[name] = NotRandomized(cause=observed.balance_issue)
            continue
        try:
            results[name] = compute_campaign_result(attach_posterior(observed, posteriors.get(name)))
        except NoControlGroupError:  # no stratum has both groups
            remarks[name] = NoControlGroup()
    return [
        _build_entry(covered.campaign, ledger, results.get(covered.campaign.name), remarks.get(covered.campaign.name))
        for covered in campaigns
    ]


def _find_remark(covered: CoveredCampaign, ledger: Ledger) -> AnyNote | None:
    """Return a reason to give no result that is evident without summing the spend."""
    if not covered.campaign.has_control:
        return NoControlGroup()
    if covered.campaign.not_random:
        return NotRandomized(cause=covered.campaign.not_random)
    is_finished = covered.campaign.get_state(ledger.summary.last_sale) is CampaignState.FINISHED
    return covered.problem if is_finished else None


def _build_entry(
    campaign: Campaign, ledger: Ledger, result: CampaignResult | None, remark: AnyNote | None
) -> TrackRecord:
    return TrackRecord(
        name=campaign.name,
        start=campaign.start,
        end=campaign.end,
        actions=tuple(campaign.actions),
        contacted=campaign.contacted,
        control=campaign.control,
        state=campaign.get_state(ledger.summary.last_sale),
        imported=campaign.run_dir is None,
        random=not isinstance(remark, NotRandomized),
        promised=campaign.promised,
        result=result,
        remark=remark,
    )


def _load_redeemed(directory: Path) -> Redeemed:
    """Read the redeemed totals. Until the redemptions are known, the suppliers' share is the expected one."""
    redeemed = read_redeemed(directory)
    coupon_tables = read_coupons(directory) if redeemed.coupons is None else None
    if coupon_tables is None:
        return redeemed
    return redeemed.model_copy(update={"reimbursed": estimate_reimbursement(*coupon_tables)})
