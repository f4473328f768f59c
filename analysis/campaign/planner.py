"""Plans how many campaigns like a run's draft it takes to decide whether they pay."""

from tillwise.analysis.campaign.power import compute_campaign_count
from tillwise.schemas.campaign_summary import CampaignSummary
from tillwise.schemas.decision_plan import DecisionPlan, LargerTestPlan


def compute_decision_plan(
    campaign: CampaignSummary, currency: str | None, uplift: float | None = None
) -> DecisionPlan | None:
    """Count the campaigns that tell `uplift` from the break-even uplift, with 80% power at the 5% level.

    Args:
        campaign: The draft.
        currency: That of its amounts.
        uplift: The true effect as a fraction of the contacts' spend. The default is the run's expectation.

    Returns:
        None if the draft has no contact with any expected spend and margin.
    """
    power = campaign.power
    break_even_uplift = campaign.break_even_uplift
    if uplift is None:
        uplift = campaign.assumed_uplift
    if power is None or break_even_uplift is None or uplift is None:
        return None
    difference = uplift - break_even_uplift
    larger_tests = [
        LargerTestPlan(**dict(test), campaign_count=compute_campaign_count(test.detectable_uplift, difference))
        for test in power.larger_tests
    ]
    return DecisionPlan(
        uplift=uplift,
        break_even_uplift=break_even_uplift,
        detectable_uplift=power.detectable_uplift,
        contacts=campaign.contacts,
        control=campaign.control,
        cost=campaign.cost,
        currency=currency,
        campaign_count=compute_campaign_count(power.detectable_uplift, difference),
        detection_campaign_count=compute_campaign_count(power.detectable_uplift, uplift),
        larger_tests=larger_tests,
    )
