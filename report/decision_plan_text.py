"""Describes how many campaigns a decision needs, for the first screen and for `plan`."""

from tillwise.report.money import format_count_with_noun, format_money, format_percent
from tillwise.schemas.decision_plan import DecisionPlan, LargerTestPlan


def render_decision_plan(plan: DecisionPlan) -> list[str]:
    """Return the lines that `plan` prints."""
    cost = format_money(plan.cost, plan.currency)
    lines = [
        f"The draft contacts {plan.contacts:,} for {cost}, and holds out {plan.control:,}.",
        f"It breaks even at an uplift of {format_percent(plan.break_even_uplift)}.",
        describe_campaign_count(plan),
    ]
    if plan.detection_campaign_count is not None:
        lines.append(f"Showing that it has any effect takes {_format_campaigns(plan.detection_campaign_count)}.")
    larger_tests = _list_faster_tests(plan)
    lines += [_describe_larger_test(test, plan.currency) for test in larger_tests]
    if larger_tests:
        lines.append("For a larger test, set control_share under [campaign] and run again.")
    return lines


def describe_campaign_count(plan: DecisionPlan) -> str:
    """State the number of campaigns that show whether they pay."""
    if plan.detectable_uplift is None:
        return "Nobody is held out, so no number of campaigns like this one shows whether it pays."
    condition = f"At an uplift of {format_percent(plan.uplift)}"
    if plan.campaign_count is None:
        return f"{condition} it is too close to break-even for any number of campaigns to show whether it pays."
    outcome = "pays" if plan.uplift > plan.break_even_uplift else "does not pay"
    return f"{condition}, showing that it {outcome} takes {_format_campaigns(plan.campaign_count)} like this."


def describe_best_larger_test(plan: DecisionPlan) -> list[str]:
    """Describe the smallest control group that decides soonest, if it is sooner than the draft's."""
    return [_describe_larger_test(test, plan.currency) for test in _list_faster_tests(plan)[-1:]]


def _list_faster_tests(plan: DecisionPlan) -> list[LargerTestPlan]:
    """Return the larger tests that need fewer campaigns than every smaller one."""
    faster_tests = []
    min_count = plan.campaign_count
    for test in plan.larger_tests:
        if test.campaign_count is not None and (min_count is None or test.campaign_count < min_count):
            faster_tests.append(test)
            min_count = test.campaign_count
    return faster_tests


def _describe_larger_test(test: LargerTestPlan, currency: str | None) -> str:
    assert test.campaign_count is not None
    verb = "give up" if test.profit_given_up >= 0 else "save"
    amount = format_money(abs(test.profit_given_up), currency, rough=True)
    return (
        f"Holding out {test.control_share:.0%} would take {_format_campaigns(test.campaign_count)}, "
        f"and {verb} about {amount} a campaign."
    )


def _format_campaigns(count: int) -> str:
    return "one campaign" if count == 1 else f"about {format_count_with_noun(count, 'campaign')}"
