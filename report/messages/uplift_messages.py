"""Renders the uplift model's notes, and the descriptions of its customer segments."""

from tillwise.report.messages.base import Message, build_message
from tillwise.report.money import attach_currency
from tillwise.schemas import uplift_notes as notes
from tillwise.schemas.uplift_notes import CategoryCondition, RangeCondition, SegmentDefinition, SegmentFeature

RANGE_TEMPLATES = {
    SegmentFeature.RECENCY: "last came {range} days ago",
    SegmentFeature.TENURE: "first came {range} days ago",
    SegmentFeature.VISIT_COUNT: "have made {range} visits in all",
    SegmentFeature.RECENT_VISIT_RATE: "lately make {range} visits in {days} days",
    SegmentFeature.RECENT_SPEND_RATE: "lately spend {range} in {days} days",
    SegmentFeature.TICKET: "usually spend {range} a visit",
    SegmentFeature.GOAL_RECENCY: "last bought what the goal names {range} days ago",
    SegmentFeature.GOAL_VISIT_RATE: "lately buy what the goal names {range} times in {days} days",
    SegmentFeature.AGE: "are aged {range}",
}
MONEY_FEATURES = (SegmentFeature.RECENT_SPEND_RATE, SegmentFeature.TICKET)


def describe_segment(segment: SegmentDefinition, currency: str | None = None) -> str:
    """Return the value of `Responders.group`, such as "Those who last came over 30 days ago"."""
    if not segment.conditions:
        return "Everybody"
    phrases = [_describe_condition(condition, segment.horizon_days, currency) for condition in segment.conditions]
    return f"Those who {' and '.join(phrases)}"


def _describe_condition(condition: RangeCondition | CategoryCondition, horizon_days: int, currency: str | None) -> str:
    if isinstance(condition, CategoryCondition):
        verb = "buy" if condition.is_regular_buyer else "seldom or never buy"
        return f"{verb} {condition.category}"
    if condition.feature is SegmentFeature.GENDER:
        return "are women" if condition.high is None else "are men"
    bound_currency = currency if condition.feature in MONEY_FEATURES else None
    bounds = []
    if condition.low is not None:
        bounds.append("over " + attach_currency(f"{condition.low:,.10g}", bound_currency))
    if condition.high is not None:
        bounds.append("up to " + attach_currency(f"{condition.high:,.10g}", bound_currency))
    return RANGE_TEMPLATES[condition.feature].format(range=" and ".join(bounds), days=horizon_days)


@build_message.register
def _build_unfinished_campaign_message(note: notes.UnfinishedCampaignNote) -> Message:
    return Message("", advice=f"It runs to {note.end}, past the end of Period IV.")


@build_message.register
def _build_no_member_history_message(note: notes.NoMemberHistoryNote) -> Message:
    return Message(f"The sales begin on {note.first_day}, so nothing is known of its members before its start.")


@build_message.register
def _build_no_matching_action_message(note: notes.NoMatchingActionNote) -> Message:
    return Message("", advice=f"The settings have none of its actions: {', '.join(note.actions)}.")


@build_message.register
def _build_no_member_purchases_message(note: notes.NoMemberPurchasesNote) -> Message:
    return Message("None of its known members bought anything that it counts, in either group.")


@build_message.register
def _build_too_few_members_message(note: notes.TooFewMembersNote) -> Message:
    size = note.min_group_size
    return Message(f"It needs {size} contacted and {size} held out who had bought before its start.")


@build_message.register
def _build_untested_action_message(note: notes.UntestedActionNote) -> Message:
    return Message(f'No campaign has tested "{note.action}" yet, so its effect is as assumed.')


@build_message.register
def _build_borrowed_effect_message(note: notes.BorrowedEffectNote) -> Message:
    similar_actions = " and ".join(f'"{name}"' for name in note.similar_actions)
    return Message(
        f'No campaign has tested "{note.action}" yet, so its effect is inferred from {similar_actions} '
        "and from your assumption."
    )


@build_message.register
def _build_untested_customers_message(note: notes.UntestedCustomersNote) -> Message:
    return Message(
        f'{note.share:.0%} of those who get "{note.action}" are unlike the members of its campaigns so far, '
        "so their response is inferred from other customers'."
    )


@build_message.register
def _build_longer_campaign_message(note: notes.LongerCampaignNote) -> Message:
    return Message(
        f'"{note.action}" has been measured over at most {note.measured_days} days, '
        f"and is taken to work as well for all {note.campaign_days}."
    )


@build_message.register
def _build_discount_accounting_message(note: notes.DiscountAccountingNote) -> Message:
    names = note.campaigns[-1]
    if len(note.campaigns) > 1:
        names += f" and {len(note.campaigns) - 1} more"
    return Message(
        f"The sales amounts of {names} are taken to be before discounts. If they are after them, the discounts count "
        "twice and the expected gains are too low.",
        "Run tillwise measure on each with --gross or --net.",
    )
