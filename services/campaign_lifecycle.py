"""Derives each campaign's state from its audit trail, and records delivery, measurement and withdrawal."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from pydantic import ValidationError

from tillwise.config.settings import Settings
from tillwise.report.messages import dump_published_json
from tillwise.runtime.errors.lifecycle_errors import AlreadyDeliveredError, CampaignWithdrawnError, ReasonTooLongError
from tillwise.schemas.campaign_records import Campaign, CampaignState
from tillwise.schemas.lifecycle import AuditEvent, LifecycleState, Transition
from tillwise.schemas.measurement import MeasurementSummary
from tillwise.storage.atomic import write_atomically
from tillwise.storage.audit_trail import append_campaign_event
from tillwise.storage.campaign_repository import MEASUREMENT_FILE, list_campaigns, read_bounces, read_campaign
from tillwise.storage.directories import restrict_new_files
from tillwise.storage.locks import lock_campaigns
from tillwise.storage.run_repository import list_run_directories, read_run

MAX_REASON_LENGTH = 1000
DELIVERY_TRANSITIONS = (Transition.DELIVERY_STARTED, Transition.DELIVERED)


@dataclass(frozen=True)
class CampaignStatus:
    """A campaign, its state, and its stored measurement if it has one for its current dates."""

    directory: Path
    campaign: Campaign
    state: LifecycleState
    measurement: MeasurementSummary | None

    @property
    def trail(self) -> tuple[AuditEvent, ...]:
        return self.campaign.trail

    @property
    def can_withdraw(self) -> bool:
        return not self.campaign.is_withdrawn and not _has_been_sent(self.directory, self.campaign)


def list_campaign_statuses(settings: Settings) -> list[CampaignStatus]:
    """List all campaigns, oldest first. It reads no sales: the newest run tells which campaigns have finished."""
    last_sale = _read_last_sale(settings.out)
    entries = list_campaigns(settings.campaigns, include_withdrawn=True)
    return [_build_status(directory, campaign, last_sale) for directory, campaign in entries]


def get_campaign_status(settings: Settings, campaign_directory: Path) -> CampaignStatus:
    """Return one campaign's entry of `list_campaign_statuses`."""
    return _build_status(campaign_directory, read_campaign(campaign_directory), _read_last_sale(settings.out))


def withdraw_campaign(campaign_directory: Path, *, actor: str, reason: str = "") -> None:
    """Record that a campaign was never sent, which releases its members and coupons. A repeat changes nothing.

    Raises:
        AlreadyDeliveredError: A delivery has started, or bounces have been imported.
    """
    validate_reason(reason)
    with lock_campaign(campaign_directory) as campaign:
        if campaign.is_withdrawn:
            return
        if _has_been_sent(campaign_directory, campaign):
            raise AlreadyDeliveredError(campaign.name)
        event = AuditEvent(transition=Transition.WITHDRAWN, actor=actor, reason=reason)
        append_campaign_event(campaign_directory, event, campaign.share_with)


def record_delivery_started(campaign_directory: Path, *, actor: str, destination: str) -> None:
    """Record that the first write to `destination` is about to happen. The campaign can no longer be withdrawn.

    Raises:
        CampaignWithdrawnError: The campaign must not be sent.
    """
    event = AuditEvent(transition=Transition.DELIVERY_STARTED, actor=actor, destination=destination)
    _record_delivery_once(campaign_directory, event)


def record_delivered(campaign_directory: Path, *, actor: str, destination: str | None = None, reason: str = "") -> None:
    """Record that `destination` has the whole mailing. None means that it was sent outside Tillwise."""
    validate_reason(reason)
    event = AuditEvent(transition=Transition.DELIVERED, actor=actor, reason=reason, destination=destination)
    _record_delivery_once(campaign_directory, event)


def list_delivered_destinations(campaign_directory: Path) -> set[str]:
    """Return the names of the destinations that have the whole mailing."""
    destinations = _get_destinations(read_campaign(campaign_directory), Transition.DELIVERED)
    return {destination for destination in destinations if destination is not None}


def record_measurement(campaign_directory: Path, summary: MeasurementSummary, *, actor: str) -> None:
    """Store the measurement of one campaign. That of a running campaign, or an unchanged one, is ignored."""
    [result] = summary.campaigns
    if result.measured_until is not None:
        return
    with lock_campaign(campaign_directory) as campaign:
        validate_not_withdrawn(campaign)
        stored_summary = read_measurement(campaign_directory, campaign)
        if stored_summary is not None and stored_summary.campaigns == summary.campaigns:
            return
        # The event is first. After a kill between the two writes, the next scheduled run measures again.
        event = AuditEvent(
            transition=Transition.MEASURED,
            actor=actor,
            reason=f"Verdict: {result.verdict}",
            is_provisional=summary.provisional,
        )
        append_campaign_event(campaign_directory, event, campaign.share_with)
        with restrict_new_files(campaign.share_with), write_atomically(campaign_directory / MEASUREMENT_FILE) as path:
            path.write_text(dump_published_json(summary) + "\n", encoding="utf-8")


def read_measurement(campaign_directory: Path, campaign: Campaign) -> MeasurementSummary | None:
    """Return the stored measurement. It is None if that is missing, damaged or of other dates, or if withdrawn."""
    try:
        summary = MeasurementSummary.model_validate_json((campaign_directory / MEASUREMENT_FILE).read_bytes())
    except FileNotFoundError, ValidationError:
        return None
    [result] = summary.campaigns
    if campaign.is_withdrawn or (result.start, result.end) != (campaign.start, campaign.end):
        return None
    return summary


@contextmanager
def lock_campaign(campaign_directory: Path) -> Iterator[Campaign]:
    """Hold the lock of the campaigns directory, and yield the campaign's record as it is under that lock."""
    group = read_campaign(campaign_directory).share_with
    with lock_campaigns(campaign_directory.resolve().parent, group):
        yield read_campaign(campaign_directory)


def validate_not_withdrawn(campaign: Campaign) -> None:
    """Raise `CampaignWithdrawnError` if the campaign was withdrawn."""
    if campaign.is_withdrawn:
        raise CampaignWithdrawnError(campaign.name)


def validate_reason(reason: str) -> None:
    """Raise `ReasonTooLongError` if `reason` exceeds `MAX_REASON_LENGTH` characters."""
    if len(reason) > MAX_REASON_LENGTH:
        raise ReasonTooLongError(MAX_REASON_LENGTH)


def _record_delivery_once(campaign_directory: Path, event: AuditEvent) -> None:
    with lock_campaign(campaign_directory) as campaign:
        validate_not_withdrawn(campaign)
        if event.destination not in _get_destinations(campaign, event.transition):
            append_campaign_event(campaign_directory, event, campaign.share_with)


def _get_destinations(campaign: Campaign, transition: Transition) -> set[str | None]:
    return {event.destination for event in campaign.trail if event.transition is transition}


def _has_been_sent(directory: Path, campaign: Campaign) -> bool:
    has_delivery = any(event.transition in DELIVERY_TRANSITIONS for event in campaign.trail)
    return has_delivery or not read_bounces(directory).empty


def _build_status(directory: Path, campaign: Campaign, last_sale: date | None) -> CampaignStatus:
    measurement = read_measurement(directory, campaign)
    state = LifecycleState.MEASURED if measurement else _get_unmeasured_state(campaign, last_sale)
    return CampaignStatus(directory, campaign, state, measurement)


def _get_unmeasured_state(campaign: Campaign, last_sale: date | None) -> LifecycleState:
    if campaign.is_withdrawn:
        return LifecycleState.WITHDRAWN
    if campaign.get_state(last_sale) is CampaignState.FINISHED:
        return LifecycleState.FINISHED
    delivered_destinations = _get_destinations(campaign, Transition.DELIVERED)
    if _get_destinations(campaign, Transition.DELIVERY_STARTED) - delivered_destinations:
        return LifecycleState.DELIVERING
    return LifecycleState.DELIVERED if delivered_destinations else LifecycleState.LAUNCHED


def _read_last_sale(output_directory: Path) -> date | None:
    for run_directory in list_run_directories(output_directory):
        run = read_run(run_directory)
        if run is not None:
            return run.ledger.last_sale or run.ledger.last_day
    return None
