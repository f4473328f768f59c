"""Turns a run's draft into a campaign, after applying the current opt-outs, addresses and product exclusions."""

from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

import pandas as pd

from tillwise.analysis.ledger.text import is_in
from tillwise.config.campaign_settings import MAX_CAMPAIGN_DAYS, Action
from tillwise.config.settings import Settings, load_settings
from tillwise.report.messages import render_note
from tillwise.runtime.actor import get_local_actor
from tillwise.runtime.errors import UserError
from tillwise.schemas.campaign_records import Campaign, GlobalHoldout
from tillwise.schemas.launch_notes import LengthDiffersFromPlan, NoControlGroup, OffersWithheld, StartCoveredBySales
from tillwise.schemas.lifecycle import AuditEvent, Transition
from tillwise.schemas.notes import Note
from tillwise.schemas.parsing import ParseFormat
from tillwise.schemas.periods import Period
from tillwise.services.calendar_constraints import get_settings_key, resolve_holdout, validate_no_conflicts
from tillwise.services.campaign_lifecycle import validate_reason
from tillwise.services.coupon_stock import validate_coupon_stock
from tillwise.services.current_settings import keep_opt_out_file
from tillwise.services.drafts import Draft, build_draft_trail, locate_draft, read_draft, validate_not_rejected
from tillwise.services.final_groups import FinalGroups, finalize_groups
from tillwise.services.ingest.build_ledger import update_ledger
from tillwise.services.mailing import (
    build_mailing,
)
from tillwise.services.output_directory import open_output_directory
from tillwise.storage.audit_trail import read_decisions
from tillwise.storage.campaign_repository import (
    COUPON_USE_FILE,
    COUPONS_FILE,
    MAILING_FILE,
    CampaignEntry,
    add_campaign,
    list_campaigns,
    validate_campaign_name,
    validate_name_unused,
)
from tillwise.storage.holdout import write_holdout
from tillwise.storage.layout import CACHE_DIRECTORY
from tillwise.storage.locks import lock_campaigns
from tillwise.storage.relocation import relocate_settings
from tillwise.storage.spreadsheet import write_exact_csv

LENGTH_TOLERANCE = 0.2  # a larger relative difference from the planned length gets a note


@dataclass(frozen=True)
class LaunchRequest:
    """The arguments of `launch_campaign` that describe the new campaign."""

    name: str
    actor: str
    reason: str = ""
    start: date | None = None
    end: date | None = None


def launch_campaign(
    run_directory: Path,
    name: str,
    start: date | None = None,
    end: date | None = None,
    settings_file: Path | None = None,
    *,
    reason: str = "",
) -> Path:
    """Store a run's groups and dates as a campaign, write its mailing, and return its directory.

    The call is the current user's approval.

    Args:
        run_directory: A run directory, or an output directory's `latest`.
        name: The name of the campaign and of its directory.
        start: The first day on which an offer can arrive. The default is the planned start.
        end: The last day that counts. The default keeps the planned length.
        settings_file: The current settings. The default is the run's settings file.
        reason: Why, for the audit trail.

    Raises:
        UserError: The draft is outdated, rejected or edited, or conflicts with another campaign. Nothing was stored.
    """
    validate_campaign_name(name)
    validate_reason(reason)
    resolved_directory, settings_file = locate_draft(run_directory, settings_file)
    settings = load_settings(settings_file)
    request = LaunchRequest(name, get_local_actor(), reason, start, end)
    with lock_campaigns(settings.campaigns, settings.share_with):
        return create_campaign(resolved_directory, settings_file, request, csv_directory=run_directory)


def create_campaign(
    run_directory: Path, settings_file: Path, request: LaunchRequest, csv_directory: Path | None = None
) -> Path:
    """Validate a draft, store it as a campaign, and return that directory. The caller holds `lock_campaigns`.

    Args:
        run_directory: The run's absolute directory.
        settings_file: The absolute path of the current settings.
        request: The campaign's name and dates, and who launches it.
        csv_directory: A copy of `run_directory`, such as `latest`, whose CSV files must be unedited too.
    """
    draft = read_draft(run_directory)
    settings = _load_current_settings(draft, settings_file)
    assert settings.campaign
    validate_name_unused(settings.campaigns, request.name)
    draft_trail = build_draft_trail(draft.summary.published, read_decisions(settings.campaigns))
    validate_not_rejected(run_directory.name, draft_trail)
    selected = draft.read_members(csv_directory or run_directory)
    with open_output_directory(settings, _get_output_directory(draft, settings)):
        parse_format = ParseFormat(date_format=draft.summary.ledger.date_format, decimal=draft.summary.ledger.decimal)
        ledger = update_ledger(settings, parse_format)
        sales_until = max(draft.summary.ledger.last_day or date.min, ledger.summary.last_day or date.min)
        period = _resolve_period(draft, request, sales_until)
        groups = finalize_groups(selected, draft, ledger, settings)

    entries = list_campaigns(settings.campaigns)
    holdout = _resolve_holdout(draft, settings, settings_file, entries)
    notes = _collect_notes(draft, groups, period, sales_until)
    campaign = _build_campaign(request.name, draft, groups, period, holdout, notes, settings, settings_file)
    campaign = campaign.model_copy(update={"trail": _extend_trail(draft_trail, request, period)})
    advice = f"Run again with --start {campaign.start}, and the new list leaves them out."
    validate_no_conflicts(campaign, groups.members, entries, settings.campaign, advice)
    if groups.has_coupons:
        coupon_use = draft.read_table(COUPON_USE_FILE)
        validate_coupon_stock(groups.members, coupon_use, entries, campaign.start, campaign.end)
    return _store_campaign(campaign, draft, groups, holdout, settings)


def validate_start(start: date, earliest_start: date) -> None:
    """Raise a `UserError` if `start` is within the sales that chose the list, or too long after them."""
    if start < earliest_start:
        raise UserError(
            f"The sales up to {earliest_start - timedelta(days=1)} chose this list, so a campaign cannot start on "
            f"{start}. Give a --start from {earliest_start} on."
        )
    if (start - earliest_start).days > MAX_CAMPAIGN_DAYS:
        raise UserError(f"{start} is over two years after the sales that chose this list. Check --start, or run again.")


def resolve_end(start: date, end: date | None, planned_days: int) -> date:
    """Validate a campaign's last day and return it. If `end` is None, the campaign lasts `planned_days`."""
    if end is None:
        return start + timedelta(days=planned_days - 1)
    if not 0 <= (end - start).days < max(MAX_CAMPAIGN_DAYS, planned_days):
        raise UserError(f"A campaign cannot run from {start} to {end}. Give an --end within two years after the start.")
    return end


def scale_expected_profit(
    profit: float, members: pd.DataFrame, actions: dict[str, Action], length_ratio: float
) -> float:
    """Return an expected `profit` with its gross gain scaled by `length_ratio`: new days ÷ former days."""
    contacts = members[members.contacted]
    contact_costs = contacts.action.map({name: action.cost for name, action in actions.items()})
    total_cost = (contact_costs + contacts.get("coupon_cost", 0)).sum()
    return float((profit + total_cost) * length_ratio - total_cost)


def _extend_trail(trail: tuple[AuditEvent, ...], request: LaunchRequest, period: Period) -> tuple[AuditEvent, ...]:
    """Append the launch, after the approval that it implies if the draft has none."""
    if trail[-1].transition is not Transition.APPROVED:
        approval = AuditEvent(transition=Transition.APPROVED, actor=request.actor, campaign_name=request.name)
        trail = (*trail, approval)
    launch = AuditEvent(
        transition=Transition.LAUNCHED, actor=request.actor, reason=request.reason, start=period.start, end=period.last
    )
    return *trail, launch


def _load_current_settings(draft: Draft, settings_file: Path) -> Settings:
    """Load the settings. If they no longer name an opt-out file, the run's file still applies."""
    settings = load_settings(settings_file)
    if settings.campaign is None:
        raise UserError(
            f"{settings_file.name} lacks the [campaign] table, so its limits cannot be checked. Restore it."
        )
    run_settings = relocate_settings(draft.summary.settings, draft.summary.settings_file, settings_file)
    return keep_opt_out_file(settings, run_settings)


def _get_output_directory(draft: Draft, settings: Settings) -> Path:
    """Prefer the output directory that holds the run, whose cache has its ledger."""
    output_directory = draft.directory.parents[1]
    return output_directory if (output_directory / CACHE_DIRECTORY).is_dir() else settings.out


def _resolve_period(draft: Draft, request: LaunchRequest, sales_until: date) -> Period:
    """Apply the defaults to the requested dates, and validate them. The current sales end on `sales_until`."""
    planned = draft.plan.period
    start = request.start
    if start is None:
        if planned.start <= sales_until:
            raise UserError(
                f"The list is for {planned.start} to {planned.last}, but the sales already run to {sales_until}. "
                "Run again (without start under [periods]), or give the day on which the offer arrives with --start."
            )
        start = planned.start
    study = draft.summary.study
    earliest_start = study.periods.studied[-1].end if study else planned.start
    validate_start(start, earliest_start)
    end = resolve_end(start, request.end, planned.days)
    return Period(name=planned.name, start=start, end=end + timedelta(days=1))


def _resolve_holdout(
    draft: Draft, settings: Settings, settings_file: Path, entries: list[CampaignEntry]
) -> GlobalHoldout:
    """Use the current `holdout_share`, or else a larger one that the run was configured with."""
    assert settings.campaign
    holdout = resolve_holdout(settings.campaigns, entries, settings.campaign.holdout_share, settings_file)
    run_share = draft.summary.settings.studied_campaign.holdout_share
    if settings.campaign.holdout_share is None and run_share is not None and run_share > holdout.share:
        return holdout.with_share(get_settings_key(settings_file, settings.campaigns), run_share)
    return holdout


def _collect_notes(draft: Draft, groups: FinalGroups, period: Period, sales_until: date) -> list[Note]:
    notes: list[Note] = []
    if groups.members.contacted.all():
        notes.append(NoControlGroup())
    if groups.are_products_withheld:
        notes.append(OffersWithheld())
    if period.start <= sales_until:
        notes.append(StartCoveredBySales())
    if abs(period.days / draft.plan.period.days - 1) > LENGTH_TOLERANCE:
        notes.append(LengthDiffersFromPlan(planned_days=draft.plan.period.days))
    return notes


def _build_campaign(
    name: str,
    draft: Draft,
    groups: FinalGroups,
    period: Period,
    holdout: GlobalHoldout,
    notes: list[Note],
    settings: Settings,
    settings_file: Path,
) -> Campaign:
    run = draft.summary
    directories = {"campaigns": settings.campaigns, "out": _get_output_directory(draft, settings)}
    recorded_settings = relocate_settings(run.settings.model_copy(update=directories), run.settings_file, settings_file)
    planned_profit = groups.members.expected_gain[groups.members.contacted].sum()
    length_ratio = period.days / draft.plan.period.days
    return Campaign.from_members(
        groups.members,
        actions=draft.actions,
        name=name,
        start=period.start,
        end=period.last,
        withdrawn=groups.opted_out_count,
        unreachable=groups.unreachable_count,
        offers=groups.has_offers,
        stated_discounts={key: action.discount_per_contact for key, action in run.settings.every_action.items()},
        margin=draft.plan.economics.margin,
        goal=run.settings.goal,
        holdout_share=max(holdout.share, draft.plan.holdout_share),
        promised=scale_expected_profit(planned_profit, groups.members, draft.actions, length_ratio),
        sales_until=run.ledger.last_day,
        run_dir=draft.directory,
        settings_file=settings_file,
        settings=recorded_settings.model_dump(mode="json"),
        date_format=run.ledger.date_format,
        decimal=run.ledger.decimal,
        notes=[render_note(note) for note in notes],
    )


def _store_campaign(
    campaign: Campaign, draft: Draft, groups: FinalGroups, holdout: GlobalHoldout, settings: Settings
) -> Path:
    members = groups.members
    mailing = build_mailing(members[members.contacted], campaign.name, groups.details)

    def write_extra_files(directory: Path) -> None:
        write_exact_csv(mailing, directory / MAILING_FILE)
        if groups.has_coupons:
            coupons = draft.read_table(COUPONS_FILE)
            coupons[is_in(coupons.customer, members.customer)].to_parquet(directory / COUPONS_FILE, index=False)
            draft.read_table(COUPON_USE_FILE).to_parquet(directory / COUPON_USE_FILE, index=False)
        if holdout != GlobalHoldout():  # before the campaign appears, so that a crash cannot lose its holdout
            write_holdout(settings.campaigns, holdout)

    return add_campaign(settings, campaign, members.reset_index(drop=True), write_extra_files)
