"""Formats the summary that a run prints. Notes on the data come first, so that the decision stays on the screen."""

from tillwise.report.campaign_text import CampaignText, describe_decision
from tillwise.report.messages import render_note
from tillwise.report.money import format_count_with_noun
from tillwise.report.note_selection import render_largest_anomaly, select_list_drift_notes
from tillwise.report.run_data import RunData
from tillwise.report.track_record import describe_baseline_comparison
from tillwise.schemas.campaign_summary import CampaignSummary
from tillwise.schemas.summary import NOT_REQUESTED_REASON, RunSummary

FILE_DESCRIPTIONS = {
    "report.html": "the page to decide from",
    "targets.csv": "whom to contact",
    "control.csv": "chosen too, and held out to measure the effect",
    "scores.parquet": "every customer's stage, forecast and gains",
    "choice/recommendations.parquet": "ten new products for each customer",
    "choice/buy_again.parquet": "ten that they may buy again",
}
LIST_FILES = ("targets.csv", "control.csv")


def format_run_summary(summary: RunSummary) -> list[str]:
    """Return the lines to print after a run, with a blank line before each paragraph."""
    paragraphs = [format_data_lines(summary), *format_campaign_paragraphs(summary), _format_file_lines(summary)]
    return [line for paragraph in paragraphs for line in ("", *paragraph)]


def format_data_lines(summary: RunSummary) -> list[str]:
    """Describe the rows that were read, the notes on them, and the steps that have no result."""
    choice = summary.choice
    rejected_count = sum(summary.rows.set_aside.values())
    rejected = f" and set {rejected_count:,} aside" if rejected_count else ""
    lines = [f"Read {summary.rows.read:,} lines{rejected}."]

    notes = [*summary.ledger.notes, *render_largest_anomaly(summary, "report.html"), *select_list_drift_notes(summary)]
    if choice is not None:
        notes += choice.notes
    lines += [f"Note: {render_note(note)}" for note in notes]
    lines += [f"Skipped {step}: {reason}" for step, reason in summary.skipped.items() if reason != NOT_REQUESTED_REASON]
    lines += [f"The {step} step failed, and the rest was published." for step in summary.failed]
    if choice is not None:
        lines.append(
            f"Placed {choice.products:,} products in {format_count_with_noun(choice.clusters, 'cluster')}, and "
            f"{choice.buyers + choice.light_buyers:,} {choice.buyer}s among them."
        )
    return lines


def format_campaign_paragraphs(summary: RunSummary) -> list[list[str]]:
    """Return the lines of each nonempty paragraph: the decision, the results of past campaigns, and the caveats."""
    campaign = summary.campaign
    if campaign is None:
        return []
    run = RunData.from_summary(summary)
    currency = summary.settings.currency
    campaign_text = CampaignText(campaign, currency)

    decision = describe_decision(campaign, currency)
    if not campaign.empty_reason:
        decision += filter(None, [_describe_policy(campaign), describe_baseline_comparison(run, campaign)])
    if campaign.contacts:
        decision.append(campaign_text.describe_control_group())
    responder_groups = run.read_responders(campaign).to_dict("records")
    history = [
        *campaign_text.describe_track_record(),
        *campaign_text.describe_responders(responder_groups),
        *campaign_text.describe_excluded_campaigns(),
        *campaign_text.describe_change(),
    ]
    caveats = [
        *campaign_text.describe_limit(),
        *campaign_text.describe_suppressions(),
        *map(render_note, campaign_text.list_notes()),
    ]
    return [paragraph for paragraph in (decision, history, caveats) if paragraph]


def describe_list_threshold(campaign: CampaignSummary) -> str | None:
    """State the threshold that selected this list, which is one period newer than the study's.

    Returns:
        None if the list has no threshold, as when it is ranked by expected gain.
    """
    policy = campaign.verdict.policy
    if campaign.cut is None or policy == "value":
        return None
    if policy.endswith("_spend"):
        return f"The list's own cut is a spend of {campaign.cut:,.2f}."
    threshold_name = "cut" if policy.endswith("_cut") else "z*"
    return f"The list's own {threshold_name} is {campaign.cut:.3f}."


def _describe_policy(campaign: CampaignSummary) -> str:
    if campaign.verdict.policy == "value":
        return ""
    reason = render_note(campaign.verdict.reason)
    threshold = describe_list_threshold(campaign)
    return f"{reason} {threshold}" if threshold else reason


def _format_file_lines(summary: RunSummary) -> list[str]:
    names = [name for name in FILE_DESCRIPTIONS if name in summary.files]
    if summary.campaign is not None and not summary.campaign.contacts:
        names = [name for name in names if name not in LIST_FILES]
    width = max(map(len, names), default=0)
    file_lines = [f"  {name:{width}}  {FILE_DESCRIPTIONS[name]}" for name in names]
    return [f"The files are in {summary.run_dir}", *file_lines]
