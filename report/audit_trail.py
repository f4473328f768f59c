"""Describes the events of an audit trail."""

from tillwise.schemas.lifecycle import AuditEvent, Transition

TEMPLATES = {
    Transition.DRAFTED: "Drafted",
    Transition.APPROVED: 'Approved as "{campaign_name}"',
    Transition.REJECTED: "Rejected",
    Transition.LAUNCH_REFUSED: "Launch refused",
    Transition.LAUNCHED: "Launched for {start} to {end}",
    Transition.IMPORTED: "Imported for {start} to {end}",
    Transition.RESCHEDULED: "Rescheduled to {start} to {end} (was {previous_start} to {previous_end})",
    Transition.DELIVERY_STARTED: "Delivery to {destination} started",
    Transition.DELIVERED: "Delivered to {destination}",
    Transition.MEASURED: "Measured",
    Transition.WITHDRAWN: "Withdrawn",
}


def describe_event(event: AuditEvent) -> str:
    """Return what happened, without the event's actor, time and reason."""
    if event.transition is Transition.DELIVERED and event.destination is None:
        return "Marked as sent"
    if event.is_provisional:
        return "Measured provisionally"
    return TEMPLATES[event.transition].format_map(dict(event))
