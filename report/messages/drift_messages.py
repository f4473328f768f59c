"""Renders the notes on drift."""

from datetime import date

from tillwise.report.messages.base import Message, build_message
from tillwise.schemas.drift import ProfileDriftNote, ScoreDriftNote

MAX_NAMED_COMPONENTS = 3
PREVIOUS_PERIOD = "the period before"  # a value of `CurveDrift.since`


def describe_previous_run(last_date: date | None) -> str:
    """Return the value of `CurveDrift.since` for a run whose sales ended on `last_date`."""
    return f"the run on sales to {last_date}"


@build_message.register
def _build_profile_drift_message(note: ProfileDriftNote) -> Message:
    components = [f"{component} ({index:.2f})" for component, index in note.stability_indices.items()]
    listing = ", ".join(components[:MAX_NAMED_COMPONENTS])
    if len(components) > MAX_NAMED_COMPONENTS:
        listing += f" and {len(components) - MAX_NAMED_COMPONENTS} more"
    return Message(f"The profiles have drifted between Periods II and IV (stability index): {listing}.")


@build_message.register
def _build_score_drift_message(note: ScoreDriftNote) -> Message:
    curve = note.curve
    return Message(
        f"The {curve.scorer} scores have drifted since {curve.since}: "
        f"α from {curve.alpha_before:.3g} to {curve.alpha:.3g}, β from {curve.beta_before:.3g} to {curve.beta:.3g}."
    )
