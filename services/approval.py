"""Lists drafts with their states, records approvals and rejections, and launches an approved draft."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path

from tillwise.config.settings import Settings, load_settings
from tillwise.runtime.errors import UserError
from tillwise.runtime.errors.lifecycle_errors import (
    AlreadyLaunchedError,
    DraftNotApprovedError,
    NotADraftError,
    StaleDraftError,
)
from tillwise.schemas.lifecycle import AuditEvent, DraftStatus, LifecycleState, Transition
from tillwise.services.campaign_lifecycle import validate_reason
from tillwise.services.drafts import build_draft_trail, find_rejection, validate_not_rejected
from tillwise.storage.audit_trail import append_decision, read_decisions
from tillwise.storage.campaign_repository import CampaignEntry, list_campaigns, validate_campaign_name
from tillwise.storage.locks import lock_campaigns
from tillwise.storage.run_repository import list_run_directories, read_run
lazy from tillwise.services.launch import LaunchRequest, create_campaign


def list_drafts(settings_file: Path, output_directory: Path | None = None) -> list[DraftStatus]:
    """List the runs of `settings_file` that selected a contact, newest first. It reads no sales and no list.

    Args:
        settings_file: The project's settings.
        output_directory: Holds the runs. The default is the one in the settings.
    """
    settings = load_settings(settings_file, for_campaign=False)
    output_directory = (output_directory or settings.out).resolve()
    decisions = read_decisions(settings.campaigns)
    entries = list_campaigns(settings.campaigns, include_withdrawn=True)
    drafts = []
    is_superseded = False
    for directory in list_run_directories(output_directory):
        run = read_run(directory)
        if run is None or run.campaign is None or not run.uses_settings_file(settings_file.resolve(), output_directory):
            continue
        if run.campaign.contacts:
            trail = build_draft_trail(run.published, decisions)
            draft = DraftStatus(
                directory=directory,
                published=run.published,
                contacts=run.campaign.contacts,
                expected_profit=run.campaign.expected_profit,
                state=_get_unlaunched_state(trail, is_superseded),
                trail=trail,
            )
            drafts.append(_attach_campaign(draft, entries))
        is_superseded = True
    return drafts


def get_draft_status(settings_file: Path, run_directory: Path) -> DraftStatus:
    """Return one run's entry of `list_drafts`.

    Raises:
        NotADraftError: `run_directory` has no entry.
    """
    run_directory = run_directory.resolve()
    for draft in list_drafts(settings_file, run_directory.parent.parent):
        if draft.name == run_directory.name:
            return draft
    raise NotADraftError(run_directory, settings_file)


def approve_draft(
    settings_file: Path,
    run_directory: Path,
    *,
    name: str,
    actor: str,
    reason: str = "",
    start: date | None = None,
    end: date | None = None,
) -> None:
    """Allow `launch_approved_draft` to launch a draft as the campaign `name`. It replaces an earlier approval.

    `start` and `end` are as for `launch_campaign`.

    Raises:
        StaleDraftError: A newer run has superseded the draft.
        DraftRejectedError: The draft was rejected.
        AlreadyLaunchedError: The draft has a campaign.
    """
    validate_campaign_name(name)
    event = AuditEvent(
        transition=Transition.APPROVED, actor=actor, reason=reason, campaign_name=name, start=start, end=end
    )
    _record_decision(settings_file, run_directory, event)


def reject_draft(settings_file: Path, run_directory: Path, *, actor: str, reason: str = "") -> None:
    """Record that a draft must never be launched. It raises the same errors as `approve_draft`."""
    event = AuditEvent(transition=Transition.REJECTED, actor=actor, reason=reason)
    _record_decision(settings_file, run_directory, event)


def launch_approved_draft(settings_file: Path, run_directory: Path) -> Path:
    """Launch a draft as its approval requests, unless it already has a campaign. Return the campaign's directory.

    Raises:
        UserError: The draft is not approved or is stale, or the launch was refused. A refusal ends the approval.
    """
    settings = load_settings(settings_file)
    with lock_campaigns(settings.campaigns, settings.share_with):
        draft = get_draft_status(settings_file, run_directory)
        if draft.campaign_directory is not None and draft.state is LifecycleState.LAUNCHED:
            return draft.campaign_directory
        _validate_open(draft)
        approval = draft.trail[-1]
        if approval.transition is not Transition.APPROVED or approval.campaign_name is None:
            raise DraftNotApprovedError(draft.name)
        request = LaunchRequest(approval.campaign_name, approval.actor, start=approval.start, end=approval.end)
        try:
            return create_campaign(draft.directory, settings_file.resolve(), request)
        except UserError as error:
            _record_refusal(settings, draft, approval.actor, error)
            raise


def _record_decision(settings_file: Path, run_directory: Path, event: AuditEvent) -> None:
    validate_reason(event.reason)
    settings = load_settings(settings_file)
    with lock_campaigns(settings.campaigns, settings.share_with):
        draft = get_draft_status(settings_file, run_directory)
        _validate_open(draft)
        append_decision(settings.campaigns, draft.published, event, settings.share_with)


def _record_refusal(settings: Settings, draft: DraftStatus, actor: str, error: UserError) -> None:
    event = AuditEvent(transition=Transition.LAUNCH_REFUSED, actor=actor, reason=str(error))
    with suppress(OSError):  # a full disk may have caused the refusal, which must still be reported
        append_decision(settings.campaigns, draft.published, event, settings.share_with)


def _validate_open(draft: DraftStatus) -> None:
    if draft.campaign_directory is not None:
        raise AlreadyLaunchedError(draft.name, draft.campaign_directory)
    validate_not_rejected(draft.name, draft.trail)
    if draft.state is LifecycleState.SUPERSEDED:
        raise StaleDraftError(draft.name)


def _get_unlaunched_state(trail: Sequence[AuditEvent], is_superseded: bool) -> LifecycleState:
    if find_rejection(trail) is not None:
        return LifecycleState.REJECTED
    if is_superseded:
        return LifecycleState.SUPERSEDED
    return LifecycleState.APPROVED if trail[-1].transition is Transition.APPROVED else LifecycleState.DRAFT


def _attach_campaign(draft: DraftStatus, entries: Sequence[CampaignEntry]) -> DraftStatus:
    """Return `draft` with the state and trail of its campaign, preferably of one that is not withdrawn."""
    for directory, campaign in sorted(entries, key=lambda entry: entry[1].is_withdrawn):
        if campaign.was_launched_from(draft.name, draft.published):
            state = LifecycleState.WITHDRAWN if campaign.is_withdrawn else LifecycleState.LAUNCHED
            trail = campaign.trail or draft.trail
            return draft.model_copy(update={"state": state, "trail": trail, "campaign_directory": directory})
    return draft
