"""Names the targeting policies, and explains why one was chosen."""

from tillwise.analysis.campaign.policies import Policy
from tillwise.analysis.campaign.policy_backtest import PolicyBacktest
from tillwise.report.campaign_text import get_scorer_label
from tillwise.schemas.campaign_summary import PolicyName, PolicyReason
from tillwise.schemas.campaign_tables import PolicyKind

POLICY_LABELS: dict[str, str] = {
    PolicyName.AUTO: "the automatic choice, as made a period earlier",
    PolicyName.VALUE: "each customer's forecast gain",
    PolicyName.LAST_SPEND: "last period's spend",
    PolicyName.AVERAGE_SPEND: "average spend so far",
    PolicyName.EVERYBODY: "contacting everybody",
    PolicyName.NOBODY: "contacting nobody",
}
THRESHOLD_LABELS = {
    PolicyKind.Z_STAR: "the paper's best threshold",
    PolicyKind.BEST_THRESHOLD: "last period's best cut",
    PolicyKind.DEFAULT_THRESHOLD: "its default cut",
}


def get_policy_label(policy: Policy, *, is_limited: bool = False) -> str:
    """Return the display name of `policy`. `is_limited` means that the limits prevent contacting everybody."""
    if policy.scorer is not None:
        return f"{get_scorer_label(policy.scorer)} at {THRESHOLD_LABELS[policy.kind]}"
    if is_limited and policy.name == PolicyName.EVERYBODY:
        return f"{POLICY_LABELS[policy.name]}, best first up to the limit"
    return POLICY_LABELS[policy.name]


def describe_policy_choice(backtest: PolicyBacktest) -> str:
    """State which policy selects the targets, and why."""
    opening = f"The list goes by {get_policy_label(backtest.chosen)}"
    if backtest.chosen.name in (PolicyName.EVERYBODY, PolicyName.NOBODY):
        opening = f"The policy is to contact {backtest.chosen.name}"
    match backtest.reason:
        case PolicyReason.REQUESTED:
            return f"{opening}, as the policy setting asks."
        case PolicyReason.BACKTEST_NOT_APPLICABLE:
            return f"{opening}."
        case PolicyReason.CHALLENGER_WON:
            return (
                f"{opening}, which beat the value forecast in both back-tests, and by more than chance in the latest."
            )
        case PolicyReason.VALUE_UNBEATEN:
            return f"{opening}: no other policy earned more in the back-test."
        case PolicyReason.LEAD_NOT_SIGNIFICANT:
            leader = get_policy_label(backtest.leader)
            return f"{opening}. The back-test put {leader} ahead, but not both clearly and in two periods running."
