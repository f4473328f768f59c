"""Builds the header of a run's page: the recommendation, for a manager who has not read the papers."""

from tillwise.report import formatting
from tillwise.report.blocks import KeyFigure, PageHeader, Table, UpliftScale
from tillwise.report.campaign_text import CampaignText
from tillwise.report.formatting import format_count
from tillwise.report.money import format_count_with_noun, format_percent, format_profit_range
from tillwise.report.note_selection import render_for_manager, render_largest_anomaly, select_list_drift_notes
from tillwise.report.run_data import RunData
from tillwise.report.track_record import describe_baseline_comparison, is_back_tested
from tillwise.schemas.campaign_summary import CampaignSummary
from tillwise.schemas.choice_tables import ChoiceSummary
from tillwise.schemas.summary import Step

MIN_MEASURED_SHARE = 0.5  # if less of the effect is measured, the profit is marked as assumed
SCALE_PADDING_FACTOR = 1.2  # the uplift scale ends at this multiple of its larger mark


def build_decision_header(run: RunData) -> PageHeader:
    """Build the header for the run's outcome: a list, an empty list, a product map alone, or no result."""
    results = run.results
    campaign = results.campaign
    if campaign is not None:
        if campaign.empty_reason:
            return _build_empty_list_header(run, campaign, campaign.empty_reason)
        return _build_list_header(run, campaign)
    if results.choice is not None and Step.TARGETING in results.skipped:
        return _build_product_map_header(results.choice)
    return PageHeader("No campaign was drawn up", "This run gave no list", run.describe_missing_step(Step.TARGETING))


def _build_list_header(run: RunData, campaign: CampaignSummary) -> PageHeader:
    campaign_text = run.build_campaign_text(campaign)
    customers = format_count_with_noun(campaign.contacts, "customer")
    headline = f"Contact {customers}" if campaign_text.is_profitable else f"This list of {customers} would not pay"
    outcome = campaign_text.describe_profit(campaign.expected_profit)
    text = f"It costs {run.format_money(campaign.cost)} and should {outcome} after that"
    text += "." if campaign.learnt_from else ", if your assumed uplift holds."
    exploration_loss = campaign_text.describe_exploration_loss()
    if exploration_loss:
        headline += ", as a test"
        text += f" {exploration_loss[0]}"
    elif campaign.break_even_uplift:
        uplift = format_percent(campaign.break_even_uplift)
        goal = f" on {campaign.goal}" if campaign.goal else ""
        text += f" It pays for itself if they spend {uplift} more{goal} than they would have anyway."

    key_figures = [
        KeyFigure("Cost", run.format_money(campaign.cost), _describe_cost(run, campaign)),
        _build_profit_figure(campaign, campaign_text),
        _build_measured_share_figure(campaign),
        _build_loss_figure(run, campaign),
    ]
    points = _build_evidence_points(run, campaign, campaign_text)
    points["Beside the top spenders"] = describe_baseline_comparison(run, campaign)
    points |= _build_test_points(campaign_text)
    return PageHeader(
        _format_subject(campaign),
        headline,
        text,
        key_figures,
        scale=_build_uplift_scale(campaign),
        points={title: paragraph for title, paragraph in points.items() if paragraph},
        warnings=_collect_warnings(run, campaign, campaign_text),
        table=_build_action_table(run, campaign),
    )


def _build_empty_list_header(run: RunData, campaign: CampaignSummary, reason: str) -> PageHeader:
    """Build the header of a list on which no customer is profitable. It may still hold exploration contacts."""
    campaign_text = run.build_campaign_text(campaign)
    text = reason
    if campaign.contacts:
        headline = f"Send only a test, to {format_count_with_noun(campaign.contacts, 'customer')}"
        text += " The test goes to random customers, so that a wrong belief can still be corrected."
        size_figure = KeyFigure(
            "Cost of the test", run.format_money(campaign.cost), "which it is not expected to earn back"
        )
    else:
        headline = "Send nothing"
        size_figure = KeyFigure(
            "Customers considered", format_count(campaign.candidates), "none of them is on the list"
        )

    min_cost = min((action.terms.cost for action in campaign.actions), default=campaign.economics.cost)
    contact_label = "The cheapest contact" if len(campaign.actions) > 1 else "One contact"
    spend_per_buyer = campaign.level.spend_per_buyer * run.compute_period_share(campaign)
    key_figures = [
        size_figure,
        KeyFigure(f"{contact_label} costs", run.format_money(min_cost), "with any discount"),
        KeyFigure(
            "Extra spend to repay it", run.format_money(campaign.compute_break_even_spend(min_cost)), "at your margin"
        ),
        KeyFigure(
            "Typical spend", campaign_text.format_estimate(spend_per_buyer), "of a buyer, over the campaign's days"
        ),
    ]
    points = _build_evidence_points(run, campaign, campaign_text)
    if campaign.contacts:
        points |= _build_test_points(campaign_text)
    if campaign.limit is None and not campaign_text.describe_suppressions():
        points["What would change this"] = (
            "A cheaper contact, a higher margin or a larger uplift. Try them under “What if”, below."
        )
    warnings = _collect_warnings(run, campaign, campaign_text)
    return PageHeader(_format_subject(campaign), headline, text, key_figures, points=points, warnings=warnings)


def _build_product_map_header(choice: ChoiceSummary) -> PageHeader:
    buyer_count = choice.buyers + choice.light_buyers
    key_figures = [
        KeyFigure("Products", format_count(choice.products), "with enough buyers to be placed"),
        KeyFigure(f"{choice.buyer.capitalize()}s", format_count(buyer_count), "placed among them"),
        KeyFigure("Clusters", format_count(choice.clusters), "of products that share their buyers"),
    ]
    evaluation = choice.held_out
    if evaluation is not None:
        baseline = f"in a buyer's first ten, against {format_percent(evaluation.popular.hits)} for the best sellers"
        key_figures.append(KeyFigure("Unseen purchases found", format_percent(evaluation.space.hits), baseline))
    products = format_count_with_noun(choice.products, "product")
    clusters = format_count_with_noun(choice.clusters, "cluster")
    return PageHeader(
        "A product map, with no list to send",
        f"{products} fall into {clusters}",
        f"Products that the same {choice.buyer}s take lie close together.",
        key_figures,
    )


def _format_subject(campaign: CampaignSummary) -> str:
    parts = [f"Campaign for {formatting.format_date_range(campaign.period.start, campaign.period.last)}"]
    if campaign.goal:
        parts.append(f"Goal: spend on {campaign.goal}")
    if campaign.audience:
        parts.append(f"Audience: {campaign.audience}")
    return " · ".join(parts)


def _build_test_points(campaign_text: CampaignText) -> dict[str, str]:
    points = {"How you will know": campaign_text.describe_control_group()}
    learning = campaign_text.describe_learning()
    if learning:
        points["The price of learning"] = " ".join(learning)
    return points


def _describe_cost(run: RunData, campaign: CampaignSummary) -> str:
    if campaign.budget is None:
        parts = [f"{run.format_money(campaign.cost / campaign.contacts)} a contact"]
    else:
        parts = [f"of a budget of {run.format_money(campaign.budget)}"]
    if campaign.coupon_cost:
        parts.append(f"{run.format_money(campaign.coupon_cost)} is coupons")
    exploration = campaign.exploration
    if exploration is not None:
        customers = format_count_with_noun(exploration.contacts, "random customer")
        parts.append(f"{run.format_money(exploration.cost)} goes on testing {customers}")
    return "; ".join(parts)


def _build_profit_figure(campaign: CampaignSummary, campaign_text: CampaignText) -> KeyFigure:
    label = "Expected loss" if campaign.expected_profit < 0 else "Expected profit"
    interval = ""
    if campaign.profit is not None:
        interval = (
            f"19 times in 20, {format_profit_range(campaign.profit.low, campaign.profit.high, campaign_text.currency)}"
        )
    value = campaign_text.format_estimate(abs(campaign.expected_profit))
    return KeyFigure(label, value, interval, is_assumed=campaign.measured_share < MIN_MEASURED_SHARE)


def _build_measured_share_figure(campaign: CampaignSummary) -> KeyFigure:
    measured_percent = round(100 * campaign.measured_share)
    text = "no campaign has measured the effect: all of it is assumed"
    if campaign.learnt_from:
        campaigns = format_count_with_noun(len(campaign.learnt_from), "campaign")
        text = f"of the effect, by {campaigns}; {100 - measured_percent}% is assumed"
    return KeyFigure("How much is measured", f"{measured_percent}%", text)


def _build_loss_figure(run: RunData, campaign: CampaignSummary) -> KeyFigure:
    text = "the whole cost"
    if campaign.profit is not None and campaign.profit.low < -campaign.cost:
        text += "; more, if it puts customers off"
    return KeyFigure("Loss if nobody responds", run.format_money(campaign.cost), text)


def _build_uplift_scale(campaign: CampaignSummary) -> UpliftScale | None:
    break_even_uplift = campaign.break_even_uplift
    expected_uplift = campaign.assumed_uplift
    if not break_even_uplift or not expected_uplift or expected_uplift < 0:
        return None
    max_uplift = SCALE_PADDING_FACTOR * max(break_even_uplift, expected_uplift)
    adjective = "Expected" if campaign.learnt_from else "Assumed"
    return UpliftScale(
        break_even_position=break_even_uplift / max_uplift,
        expected_position=expected_uplift / max_uplift,
        break_even_label=f"Break-even uplift: {format_percent(break_even_uplift)}",
        expected_label=f"{adjective} uplift: {format_percent(expected_uplift)}",
        is_assumed=campaign.measured_share < MIN_MEASURED_SHARE,
    )


def _build_action_table(run: RunData, campaign: CampaignSummary) -> Table | None:
    if len(campaign.actions) < 2:
        return None
    rows = []
    for action in campaign.actions:
        profit = run.format_estimate(action.expected_profit) if action.contacts else formatting.MISSING_VALUE
        evidence = format_count_with_noun(len(action.learnt_from), "campaign") if action.learnt_from else "assumed"
        rows.append((action.name, format_count(action.contacts), run.format_money(action.cost), profit, evidence))
    caption = " ".join(run.build_campaign_text(campaign).describe_comparability())
    header = ("Send", "Customers", "Cost", "Expected profit", "Measured by")
    return Table(header, rows, caption=caption, text_columns=(0, 4))


def _build_evidence_points(run: RunData, campaign: CampaignSummary, campaign_text: CampaignText) -> dict[str, str]:
    """Summarize past campaigns, who responds to the most profitable action, and the change since the last list."""
    track_record = " ".join(campaign_text.describe_track_record()) or "No campaign has been measured yet."
    findings = campaign_text.describe_responders(run.read_responders(campaign).to_dict("records"))
    responders = findings[0] if findings else f"Not known yet. {_describe_assumed_uplift(campaign)}"
    points = {"Track record": track_record, "Who responds": responders}
    change = campaign_text.describe_change()
    if change:
        points["What changed"] = " ".join(change)
    return points


def _describe_assumed_uplift(campaign: CampaignSummary) -> str:
    if len(campaign.actions) > 1:
        return "Each action is taken to work as you assumed."
    top_uplift = f"{100 * campaign.economics.uplift_good:g}%"
    other_uplift = f"{100 * campaign.economics.uplift_bad:g}%"
    if top_uplift == other_uplift:
        return f"You assume that a contact raises everybody's spend by {top_uplift}."
    return (
        f"You assume that a contact raises the spend of the top {campaign.top_percent:g}% of customers by "
        f"{top_uplift}, and of the rest by {other_uplift}."
    )


def _collect_warnings(run: RunData, campaign: CampaignSummary, campaign_text: CampaignText) -> list[str]:
    results = run.results
    anomalies = render_for_manager(render_largest_anomaly(results, "“The data”, below,"))
    warnings = [*campaign_text.describe_suppressions(), *anomalies, *campaign_text.describe_limit()]
    if _can_backtest_lose(run, campaign):
        warnings.append("Even at the assumed uplift, the trial on last period's sales does not rule out a loss.")
    if select_list_drift_notes(results):
        warnings.append("Customers have changed since the model that chose this list was fitted.")
    if results.failed:
        warnings.append("A part of this run failed. “Notes and settings”, in the appendix, says which.")
    return [*warnings, *render_for_manager(campaign_text.list_notes())]


def _can_backtest_lose(run: RunData, campaign: CampaignSummary) -> bool:
    """Return whether the interval of the list's back-tested profit includes a loss."""
    if campaign.empty_reason or not is_back_tested(run, campaign):
        return False
    return campaign.verdict.backtest_contacts > 0 and campaign.verdict.backtest_low < 0
