"""Describes a campaign's list in sentences that the report, the terminal and the Prefect UI share."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any

from tillwise.analysis.campaign.planner import compute_decision_plan
from tillwise.analysis.measurement.programme import accumulate_profit
from tillwise.report.decision_plan_text import describe_best_larger_test, describe_campaign_count
from tillwise.report.list_change_text import describe_list_change
from tillwise.report.messages import build_message, render_note
from tillwise.report.money import format_count_with_noun, format_money, format_percent, format_profit_range
from tillwise.schemas.campaign_calendar import BOUNCED, NO_ADDRESS, UNSUBSCRIBED
from tillwise.schemas.campaign_summary import CampaignSummary, SuppressionSummary
from tillwise.schemas.measurement import CampaignResult, Verdict
from tillwise.schemas.notes import Note
from tillwise.schemas.uplift_notes import UntestedActionNote

MAX_SUPPRESSIONS_SHOWN = 3
MAX_CAMPAIGN_NAMES_SHOWN = 2
SCORER_LABELS = {"lrm": "the logistic model", "svm": "the SVM", "kernel_svm": "the kernel SVM"}
LIMIT_LABELS = {"budget": "the budget", "max_contacts": "the limit on contacts"}
VERDICT_LABELS = {
    Verdict.PAID: "paid",
    Verdict.DID_NOT_PAY: "did not pay",
    Verdict.INCONCLUSIVE: "too close to call",
    Verdict.INCONCLUSIVE_UNEXPECTED: "too close to call",
    Verdict.RUNNING: "still running",
    Verdict.NO_VERDICT: "no verdict",
}
TALLIED_VERDICTS = (Verdict.PAID, Verdict.DID_NOT_PAY, Verdict.INCONCLUSIVE)


def get_scorer_label(scorer: str) -> str:
    """Return a scorer's display name, such as "the logistic model" for "lrm"."""
    return SCORER_LABELS.get(scorer, f"the {scorer.replace('_', ' ')} model")


def get_verdict_label(result: CampaignResult) -> str:
    """Return the short form of a campaign's verdict."""
    return VERDICT_LABELS[result.verdict]


def describe_decision(summary: CampaignSummary, currency: str | None = None) -> list[str]:
    """Return lines that state whom to contact, the expected profit, and how much of it is measured."""
    if not summary.contacts:
        return [f"Send nothing. {summary.empty_reason}"]
    dates = f"from {summary.period.start} to {summary.period.last}"
    cost = format_money(summary.cost, currency)
    text = CampaignText(summary, currency)
    if summary.empty_reason:
        recipients = format_count_with_noun(summary.contacts, "random customer")
        return [
            f"Send only a test, to {recipients} {dates}, at a cost of {cost}.",
            summary.empty_reason,
            *text.describe_learning(),
        ]

    opening = "Contact" if text.is_profitable else "This list would not pay:"
    recipients = f"{summary.contacts:,} of {summary.candidates:,} customers"
    if summary.audience:
        recipients += f" ({summary.audience})"
    if summary.goal:
        recipients += f" to raise spend on {summary.goal},"
    interval = ""
    if summary.profit is not None:
        interval = f" (95% interval: {format_profit_range(summary.profit.low, summary.profit.high, currency)})"
    break_even = ""
    if summary.break_even_uplift:
        break_even = f"It breaks even at an uplift of {format_percent(summary.break_even_uplift)}. "
    return [
        f"{opening} {recipients} {dates}, at a cost of {cost}.",
        *text.describe_actions(),
        *text.describe_exploration(),
        f"It should {text.describe_profit(summary.expected_profit)} after costs{interval}.",
        *text.describe_exploration_loss(),
        *text.describe_learning(),
        text.describe_basis(),
        f"{break_even}With no uplift it loses {cost if summary.cost else 'nothing'}.",
    ]


@dataclass(frozen=True)
class CampaignText:
    """Builds the sentences about one list. A method that returns a list returns an empty one if it does not apply."""

    summary: CampaignSummary
    currency: str | None = None
    format_date: Callable[[date], str] = str

    @property
    def is_profitable(self) -> bool:
        """Whether the expected profit is positive without the exploration contacts."""
        exploration = self.summary.exploration
        exploration_profit = exploration.expected_profit if exploration else 0
        return self.summary.expected_profit > exploration_profit

    @property
    def trusted_results(self) -> list[CampaignResult]:
        """The track record's results that carry no remark."""
        return [record.result for record in self.summary.track_record if record.result and not record.remark]

    def format_estimate(self, amount: float) -> str:
        return format_money(amount, self.currency, rough=True)

    def describe_profit(self, profit: float) -> str:
        """Return "earn about X" or "lose about X"."""
        verb = "lose" if profit < 0 else "earn"
        return f"{verb} about {self.format_estimate(abs(profit))}"

    def describe_past_profit(self, profit: float) -> str:
        """Return "earned about X" or "lost about X"."""
        verb = "lost" if profit < 0 else "earned"
        return f"{verb} about {self.format_estimate(abs(profit))}"

    def describe_actions(self) -> list[str]:
        """Return an indented line for each action, if there are several."""
        if len(self.summary.actions) <= 1:
            return []
        lines = []
        for action in self.summary.actions:
            line = f"  {action.name}: {action.contacts:,}"
            if action.contacts:
                cost = format_money(action.cost, self.currency)
                line += f" for {cost}, to {self.describe_profit(action.expected_profit)}"
            lines.append(line)
        return [*lines, *self.describe_comparability()]

    def describe_comparability(self) -> list[str]:
        """State which actions go to comparable customers, if several are sent."""
        sent_names = {action.name for action in self.summary.actions if action.contacts}
        if len(sent_names) <= 1:
            return []
        if not self.summary.experiment:
            return ["Each action goes to different customers, so these figures do not say which action is better."]
        *first_names, last_name = self.summary.experiment
        text = (
            f"Split test: {', '.join(first_names)} and {last_name} go to like customers at random, so measuring the "
            "campaign will compare them."
        )
        if sent_names.difference(self.summary.experiment):
            text += " Any other action goes to different customers, and cannot be compared with them."
        return [text]

    def describe_learning(self) -> list[str]:
        """State what the control group and the exploration cost, and what they should be worth."""
        learning = self.summary.learning
        if learning is None:
            return []
        return [
            f"Learning gives up about {self.format_estimate(learning.cost)} of profit now, and should add about "
            f"{self.format_estimate(learning.value)} to later campaigns."
        ]

    def describe_basis(self) -> str:
        """State how much of the expected effect is measured, and how much is assumed."""
        uplift = format_percent(self.summary.assumed_uplift or 0)
        if not self.summary.learnt_from:
            return f"That rests wholly on your assumed uplift of {uplift}: no campaign has measured it yet."
        measured_percent = round(100 * self.summary.measured_share)
        campaigns = format_count_with_noun(len(self.summary.learnt_from), "campaign")
        return (
            f"The expected uplift of {uplift} rests {measured_percent}% on what {campaigns} measured, "
            f"and {100 - measured_percent}% on your assumptions."
        )

    def describe_exploration(self) -> list[str]:
        """State the number and cost of the exploration contacts."""
        exploration = self.summary.exploration
        if exploration is None:
            return []
        cost = format_money(exploration.cost, self.currency)
        contacts = format_count_with_noun(exploration.contacts, "random contact")
        return [f"Of that, {cost} goes on {contacts}, to learn who responds."]

    def describe_exploration_loss(self) -> list[str]:
        """Explain an expected loss that is due only to the exploration contacts."""
        exploration = self.summary.exploration
        if exploration is None or not self.is_profitable or self.summary.expected_profit > 0:
            return []
        target_count = self.summary.contacts - exploration.contacts
        outcome = self.describe_profit(self.summary.expected_profit - exploration.expected_profit)
        return [f"The loss is the price of learning: without the test, the other {target_count:,} should {outcome}."]

    def describe_track_record(self) -> list[str]:
        """Summarize the measured campaigns."""
        results = self.trusted_results
        if not results:
            return []
        verdict_counts = Counter(map(get_verdict_label, results))
        labels = [VERDICT_LABELS[verdict] for verdict in TALLIED_VERDICTS]
        tally = ", ".join(f"{verdict_counts[label]} {label}" for label in labels if verdict_counts[label])
        opening = f"{len(results)} campaigns were measured: {tally}. Together they"
        if len(results) == 1:
            opening = f"One campaign was measured: {get_verdict_label(results[0])}. It"

        total = accumulate_profit(results)[-1]
        interval = format_profit_range(total.low, total.high, self.currency)
        expected_profits = [result.promised for result in results if result.promised is not None]
        comparison = ""
        if len(expected_profits) == len(results):
            comparison = f", where {self.format_estimate(sum(expected_profits))} was promised"
        caveat = ""
        if any(result.provisional for result in results):
            caveat = " That is provisional until the following weeks' sales are in."
        return [f"{opening} {self.describe_past_profit(total.value)} ({interval}){comparison}.{caveat}"]

    def describe_responders(self, groups: Iterable[Mapping[str, Any]]) -> list[str]:
        """Name the group that responds best to each action, given the rows of the `Responders` table."""
        groups_by_action = defaultdict(list)
        for group in groups:
            groups_by_action[group["action"]].append(group)
        lines = []
        for action, action_groups in groups_by_action.items():
            action_label = action if len(self.summary.actions) > 1 else "a contact"
            significant_groups = [group for group in action_groups if group["effect_low"] > 0]
            if not significant_groups:
                lines.append(f"Nobody has clearly responded to {action_label}.")
                continue
            best = significant_groups[0]
            interval = f"{self.format_estimate(best['effect_low'])} to {self.format_estimate(best['effect_high'])}"
            effect = f"about {self.format_estimate(best['effect'])} more each ({interval})"
            if len(action_groups) > 1:
                lines.append(f"{best['group']} respond best to {action_label}: they spend {effect}.")
            else:
                lines.append(f"Customers spend {effect} after {action_label}, and no group stands out.")
        return lines

    def describe_change(self) -> list[str]:
        """State how the list differs from the last one, and why."""
        if self.summary.change is None:
            return []
        return describe_list_change(self.summary.change, self.currency, self.format_date)

    def describe_limit(self) -> list[str]:
        """State the list's size and profit without the binding limit."""
        limit = self.summary.limit
        if limit is None:
            return []
        size = ""
        if limit.contacts_without != self.summary.contacts:
            rounded_count = float(f"{limit.contacts_without:.2g}")
            size = f"hold about {rounded_count:,.0f}, and "
        direction = "more" if limit.profit_given_up >= 0 else "less now, since it would test more"
        difference = self.format_estimate(abs(limit.profit_given_up))
        return [f"Without {LIMIT_LABELS[limit.setting]}, the list would {size}earn about {difference} {direction}."]

    def describe_suppressions(self) -> list[str]:
        """Count the profitable customers who are suppressed, by cause."""
        lines = []
        for suppression in self.summary.holds[:MAX_SUPPRESSIONS_SHOWN]:
            count = suppression.worth_a_contact
            if count:
                verb = "is" if count == 1 else "are"
                lines.append(f"{count:,} more {verb} worth a contact, but {self._describe_cause(suppression)}")
        return lines

    def describe_excluded_campaigns(self, *, include_advice: bool = True) -> list[str]:
        """Name the campaigns that the uplift model was not trained on, grouped by reason."""
        names_by_reason = defaultdict(list)
        for name, note in self.summary.not_learnt_from.items():
            reason = render_note(note) if include_advice else build_message(note).text
            names_by_reason[reason].append(name)
        lines = []
        for reason, names in names_by_reason.items():
            subject = ", ".join(names[-MAX_CAMPAIGN_NAMES_SHOWN:])
            if len(names) > MAX_CAMPAIGN_NAMES_SHOWN:
                subject += f" and {len(names) - MAX_CAMPAIGN_NAMES_SHOWN} more"
            explanation = reason
            if reason and len(names) > 1:
                explanation = f"In each case, {reason[0].lower()}{reason[1:]}"
            lines.append(f"Not learnt from {subject}. {explanation}".rstrip())
        return lines

    def describe_control_group(self) -> str:
        """State the control group's size, and the number of campaigns that a decision needs."""
        count = self.summary.control
        if not count:
            return "Nobody is held out, so the real uplift cannot be measured."
        opening = f"{count:,} more {'is' if count == 1 else 'are'} held out to compare with"
        plan = compute_decision_plan(self.summary, self.currency)
        if plan is None or plan.detectable_uplift is None:
            return f"{opening}."
        opening += f", which can detect an uplift of {format_percent(plan.detectable_uplift)}."
        return " ".join([opening, describe_campaign_count(plan), *describe_best_larger_test(plan)])

    def list_notes(self) -> list[Note | str]:
        """Return the list's notes, without those on untested actions if `describe_basis` already says so."""
        if self.summary.learnt_from:
            return list(self.summary.notes)
        # Texts are compared, because a note that is read back from `summary.json` is already rendered.
        redundant_texts = {render_note(UntestedActionNote(action=action.name)) for action in self.summary.actions}
        return [note for note in self.summary.notes if render_note(note) not in redundant_texts]

    def _describe_cause(self, suppression: SuppressionSummary) -> str:
        if suppression.free_from is not None:
            start = self.format_date(suppression.free_from)
            return f'the campaign "{suppression.by}" holds them. A start from {start} frees them.'
        if suppression.by == UNSUBSCRIBED:
            return "they are unsubscribed or suppressed in Klaviyo."
        if suppression.by == BOUNCED:
            return "an earlier message to them bounced."
        if suppression.by == NO_ADDRESS:
            return "they have no address in the customer table."
        return "the cap on contacts for each customer holds them."
