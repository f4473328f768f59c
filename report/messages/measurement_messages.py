"""Renders the notes of the measurement domain."""

from collections.abc import Sequence

from tillwise.report.messages.base import Message, build_message
from tillwise.report.money import format_count_with_noun, format_money, format_percent
from tillwise.schemas import measurement_notes as notes
from tillwise.schemas.measurement import Breakdown, GroupResult

GROUP_TEMPLATES = {
    Breakdown.ACTION: "{}",
    Breakdown.STAGE: "the stage {}",
    Breakdown.SPEND: "the {} by spend",
    Breakdown.STORE: "the store {}",
}
MAX_NAMED_GROUPS = 3
MIN_QUOTED_DIFFERENCE = 0.01  # a ratio closer to 1 would be printed as 100%

STATIC_MESSAGES = {
    notes.NoControlGroup: Message("It has no control group."),
    notes.EndedAfterCutoff: Message("It ended after the sales that this list is based on."),
    notes.FollowUpAfterCutoff: Message(
        "That model uses no sales after Period IV, so it has not seen whether spend was pulled forward.",
        "Move or remove start under [periods].",
    ),
    notes.CampaignLimitReached: Message("There are enough later ones."),
    notes.InterimResult: Message(
        "Early spend may only have been brought forward, so there is no verdict before the last day."
    ),
    notes.RandomizedTestNeeded: Message(
        "The groups cannot be assumed to be random, so their difference is not the campaign's effect. "
        "Run it with a random control group."
    ),
    notes.DrawImbalanced: Message(
        "Purchases before the start predict who was contacted, beyond the recorded probabilities.",
        "Check that the start is the day on which the first offer could arrive.",
    ),
    notes.ProfitableOnGoalOnly: Message(
        "It paid on the goal, but not in the shop as a whole.",
        "Repeat it only if moving spend to those products is worth the cost, or remove the goal.",
    ),
    notes.ProfitableForFewer: Message(
        "It probably paid, but most of its contacts are not worth another.",
        "Run again and send the new list, not this one.",
    ),
    notes.UnprofitableForMost: Message(
        "It probably lost money as a whole, but some of its contacts are worth another.",
        "Run again and send the new list, not this one.",
    ),
    notes.SpendPulledForward: Message(
        "It raised spending, but customers then spent less: they bought earlier.",
        "Try an offer that cannot be stocked up on, or one for customers who would not have come anyway.",
    ),
    notes.DiscountAccountingUnknown: Message(
        "The profit assumes that the sales amounts are before discounts, and its interval also allows for amounts "
        "after them.",
        "Specify which they are with --gross or --net.",
    ),
}

for note_type in STATIC_MESSAGES:
    build_message.register(note_type, lambda note: STATIC_MESSAGES[type(note)])


@build_message.register
def _render_groups_imbalanced(note: notes.GroupsImbalanced) -> Message:
    if note.ratio is not None and abs(note.ratio - 1) >= MIN_QUOTED_DIFFERENCE:
        difference = f"had {note.ratio:.0%} of the control group's {note.covariate}"
    else:
        difference = f"differed from the control group in their {note.covariate}"
    return Message(
        f'Before the start, those who got "{note.action}" {difference}, so the groups were not drawn at random.'
    )


@build_message.register
def _render_balance_unchecked(note: notes.BalanceUnchecked) -> Message:
    return Message(
        f"Only {note.prior_buyer_count:,} of its {note.member_count:,} members made a purchase before the start, "
        "which is too few to check that the groups were alike.",
        "Add earlier sales, if there are any.",
    )


@build_message.register
def _render_not_randomized(note: notes.NotRandomized) -> Message:
    is_unchecked = isinstance(note.cause, notes.BalanceUnchecked)
    finding = "may not have been a random test" if is_unchecked else "was not a random test"
    cause = build_message(note.cause)
    return Message(f"{note.campaign or 'It'} {finding}, so it has no verdict. {cause.text}", cause.advice)


@build_message.register
def _render_duplicate_campaign(note: notes.DuplicateCampaign) -> Message:
    return Message(f'It has the same groups on the same days as "{note.original}", which counts instead.')


@build_message.register
def _render_different_goal(note: notes.DifferentGoal) -> Message:
    return Message(f"Its goal was {note.goal or 'the whole shop'}.")


@build_message.register
def _render_unknown_action(note: notes.UnknownAction) -> Message:
    return Message(
        f'It sent "{note.action}".',
        f'If that is an action of these settings, give that action formerly = ["{note.action}"].',
    )


@build_message.register
def _render_profitable(note: notes.Profitable) -> Message:
    if note.unprofitable_groups:
        advice = "Leave that part out under [audience] or [actions], or let the next run shrink it."
        finding = "It paid" if note.is_clear else "It probably paid"
        return Message(f"{finding}, but not for {_format_groups(note.unprofitable_groups)}.", advice)
    reason = "It paid, beyond chance." if note.is_clear else "It probably paid, though this result alone is not clear."
    return Message(reason, "Run again, and launch the new list.")


@build_message.register
def _render_no_effect(note: notes.NoEffect) -> Message:
    loss = "It lost money" if note.is_clear else "It probably lost money"
    return Message(
        f"{loss}, and shows no clear effect on spending.",
        "Do not send it to these customers again. Try another offer or channel, as a new action.",
    )


@build_message.register
def _render_more_campaigns_needed(note: notes.MoreCampaignsNeeded) -> Message:
    reason = "Chance could explain a profit or a loss."
    if note.contradicts_model:
        reason = "This result is clear by itself, but not together with the other evidence on its actions."
    return Message(
        reason,
        "Run again and launch the new list, which tests where the answer is still open. "
        "`tillwise plan` says how many campaigns a decision needs.",
    )


@build_message.register
def _render_next_list_outlook(note: notes.NextListOutlook) -> Message:
    return Message(
        f"The next run learns from this result, and expects a profit from {note.retained_share:.0%} of these contacts."
    )


@build_message.register
def _render_provisional_result(note: notes.ProvisionalResult) -> Message:
    return Message(
        "The result is provisional, since spend may only have been pulled forward.",
        f"Measure again when the sales reach {note.final_on}." if note.final_on else "Measure again with later sales.",
    )


@build_message.register
def _render_better_action_found(note: notes.BetterActionFound) -> Message:
    comparison = note.comparison
    names = [comparison.action, comparison.baseline]
    better, worse = names if comparison.value > 0 else reversed(names)
    difference = format_money(abs(comparison.value), note.currency)
    return Message(f'Prefer "{better}" to "{worse}": for the same customers it earned {difference} more a contact.')


@build_message.register
def _render_sample_ratio_mismatch(note: notes.SampleRatioMismatch) -> Message:
    return Message(
        f"It has {note.contact_count:,} contacts, where its probabilities imply about {note.expected_count:,}.",
        "Check that no member was removed after the draw.",
    )


@build_message.register
def _render_selective_erasure(note: notes.SelectiveErasure) -> Message:
    return Message(
        f"One of its groups lost {format_percent(note.excess_share)} more of its members to erasure than the other, "
        "which could bias the model.",
        "For customers who only bounced or opted out, use import-bounces or do_not_contact instead of forget.",
    )


@build_message.register
def _render_members_erased(note: notes.MembersErased) -> Message:
    low = format_money(-note.bias.low, note.currency, rough=True)
    high = format_money(note.bias.high, note.currency, rough=True)
    return Message(
        f"{note.campaign} has lost {format_count_with_noun(note.erased_count, 'member')} to erasure. If the contact "
        f"caused that, the profit is up to {low} lower or {high} higher, which its interval includes."
    )


@build_message.register
def _render_contacts_bounced(note: notes.ContactsBounced) -> Message:
    return Message(
        f"{note.campaign} reached {1 - note.bounced_count / note.contact_count:.1%} of its contacts. "
        f"The {note.bounced_count:,} who bounced count as contacted."
    )


@build_message.register
def _render_follow_up_damaged(note: notes.FollowUpDamaged) -> Message:
    cause = build_message(note.cause)
    return Message(
        f"{note.campaign} stays provisional, since the days after it fail the health check. {cause.text}", cause.advice
    )


@build_message.register
def _render_carryover_not_pooled(note: notes.CarryoverNotPooled) -> Message:
    cause = build_message(note.cause or "")
    text = f"The result of {note.campaign} rests on its own groups, without the next run's model. {cause.text}"
    return Message(text.strip(), cause.advice)


@build_message.register
def _render_partly_profitable(note: notes.PartlyProfitable) -> Message:
    return Message(
        f"Only part of it clearly paid: {_format_groups(note.profitable_groups)}.",
        "Run again and send the new list, or keep to that part under [audience] or [actions].",
    )


@build_message.register
def _render_larger_control_needed(note: notes.LargerControlNeeded) -> Message:
    setting = f"{note.control_share:.0%} held out (control_share = {note.control_share:g})"
    if note.is_sufficient:
        advice = f"With {setting}, a result of this size would be clear."
    else:
        advice = f"Repeat it with {setting}, and measure the campaigns together."
    return Message("Chance could explain a profit or a loss.", advice)


@build_message.register
def _render_lift_below_cost(note: notes.LiftBelowCost) -> Message:
    larger_cost = "discount" if note.discounts_exceed_cost else "contact"
    return Message("It raised spending, but by too little to pay for itself.", f"Try a cheaper {larger_cost}.")


@build_message.register
def _render_uplift_unexpected(note: notes.UpliftUnexpected) -> Message:
    direction = "lower" if note.is_lower else "higher"
    return Message(
        f"The uplift was clearly {direction} than the {format_percent(note.assumed_uplift)} that the list expected."
    )


@build_message.register
def _render_spend_shifted_to_goal(note: notes.SpendShiftedToGoal) -> Message:
    return Message(f"The whole shop gained less than {note.goal} did: spend moved there from other products.")


@build_message.register
def _render_discount_measured(note: notes.DiscountMeasured) -> Message:
    amount = format_money(note.discount_per_contact, note.currency)
    return Message(
        f"The discount cost {amount} for each contact by {note.action}. The next list counts that.",
        f"Write discount_per_contact = {note.discount_per_contact:.4g} to keep it in the settings.",
    )


@build_message.register
def _render_discount_overridden(note: notes.DiscountOverridden) -> Message:
    amount = format_money(note.discount_per_contact, note.currency)
    return Message(
        f"The discount of {note.action} counts as {amount} a contact, as in {note.campaign}.",
        "Change the setting discount_per_contact to override that.",
    )


@build_message.register
def _render_small_control_group(note: notes.SmallControlGroup) -> Message:
    return Message(
        f"{note.campaign} held out only {note.control_count}, so its interval is approximate.", "Raise control_share."
    )


@build_message.register
def _render_lift_imputed(note: notes.LiftImputed) -> Message:
    return Message(
        f"In {note.campaign}, {note.contact_count:,} of the contacts were certain or had no controls, and are "
        "assumed to have had the same lift as the others."
    )


@build_message.register
def _render_discounts_estimated(note: notes.DiscountsEstimated) -> Message:
    return Message(f"{note.campaign} is charged its expected discounts.", "Give those redeemed with --discounts.")


@build_message.register
def _render_coupon_cost_estimated(note: notes.CouponCostEstimated) -> Message:
    return Message(f"{note.campaign} is charged its coupons' expected cost.", "Give their use with --redemptions.")


@build_message.register
def _render_holdout_ends_in_campaign(note: notes.HoldoutEndsInCampaign) -> Message:
    return Message(
        f"The period includes days of {format_count_with_noun(note.campaign_count, 'later campaign')}, so it still "
        "counts any spend that was pulled forward into those days.",
        "Name the later campaigns too, once their own following days are in the sales.",
    )


def _format_groups(groups: Sequence[GroupResult]) -> str:
    names = ", ".join(GROUP_TEMPLATES[group.by].format(group.name) for group in groups[:MAX_NAMED_GROUPS])
    if len(groups) > MAX_NAMED_GROUPS:
        return f"{names} and {len(groups) - MAX_NAMED_GROUPS} more"
    return names
