"""Defines the cost and the gain of a contact, and the paper's scenarios for them."""

from dataclasses import dataclass

import numpy as np

from tillwise.config.campaign_settings import CampaignSettings

CAMPAIGN_SCENARIO = "campaign"  # the scenario of the user's own settings

# Figure 4.4: the uplift of bad and of good customers, and the cost in yen.
PAPER_SCENARIOS = {"a": (0.0, 0.02, 100), "b": (0.01, 0.05, 250), "c": (0.02, 0.08, 500), "d": (0.02, 0.10, 500)}
PAPER_MEAN_SPEND = 0.9 * 6066.4 + 0.1 * 32121.1  # table 4.2, Data III


@dataclass(frozen=True, kw_only=True)
class Economics:
    """The economics of one contact.

    Attributes:
        uplift_bad: η_B, the relative increase in a bad customer's spend: 0.05 is 5%.
        uplift_good: η_G, the same for a good customer.
        cost: ν, the cost of the contact and its coupon, in currency units.
        margin: The share of extra spend that is profit.
    """

    uplift_bad: float
    uplift_good: float
    cost: float
    margin: float

    @classmethod
    def from_settings(cls, campaign: CampaignSettings) -> Economics:
        return cls(
            uplift_bad=campaign.uplift_bad,
            uplift_good=campaign.uplift_good,
            cost=campaign.cost,
            margin=campaign.margin,
        )

    def gain(self, spend_as_bad: float | np.ndarray, spend_as_good: float | np.ndarray) -> np.ndarray:
        """Return the margin on the extra spend, before the cost, in currency units.

        Args:
            spend_as_bad: The expected spend times the probability that the customer is bad.
            spend_as_good: The expected spend times the probability that the customer is good.
        """
        return self.margin * np.add(self.uplift_bad * spend_as_bad, self.uplift_good * spend_as_good)


def build_paper_scenarios(mean_spend: float) -> dict[str, Economics]:
    """Return figure 4.4's four scenarios, each cost scaled to the same share of `mean_spend` as in the paper."""
    scenarios = {}
    for name, (uplift_bad, uplift_good, cost_in_yen) in PAPER_SCENARIOS.items():
        cost = cost_in_yen * mean_spend / PAPER_MEAN_SPEND
        scenarios[name] = Economics(uplift_bad=uplift_bad, uplift_good=uplift_good, cost=cost, margin=1.0)
    return scenarios
