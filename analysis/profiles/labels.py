"""Labels a period's good customers, by definition 4.1 of Mizuno et al."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from math import ceil

import numpy as np
import pandas as pd

from tillwise.runtime.errors.threshold_study_errors import SingleClassError
from tillwise.schemas.periods import Period


def compute_top_spend_threshold(spend: np.ndarray, top_percent: float) -> float:
    """Return the lowest spend among the top customers, or infinity if nobody spent.

    Args:
        spend: Each customer's net spend, shape (customer_count,). Only positive values count.
        top_percent: The top share, from 0 to 100. The number of customers in it is rounded up.
    """
    positive_spend = spend[spend > 0]
    top_count = ceil(Fraction(str(top_percent)) * len(positive_spend) / 100)
    if top_count == 0:
        return np.inf
    return float(np.partition(positive_spend, -top_count)[-top_count])


def flag_good_customers(spend: np.ndarray, top_percent: float) -> np.ndarray:
    """Flag the top `top_percent` of customers by spend. All ties at the threshold are included.

    >>> flag_good_customers(np.array([5, 0, 9, 1, 9]), 25)
    array([False, False,  True, False,  True])
    """
    return spend >= compute_top_spend_threshold(spend, top_percent)


@dataclass(frozen=True)
class NextPeriodLabels:
    """The next period's spend of the customers profiled in one period. Those who did not return spent 0.

    Attributes:
        spend: In currency units, shape (profiled_count,). Clipped at 0, since no uplift applies to a refund.
        population_spend: The spend of everybody active in the next period, new customers included. It sets the
            threshold for a good customer.
    """

    spend: np.ndarray
    population_spend: np.ndarray

    @classmethod
    def from_profiles(cls, earlier: pd.DataFrame, later: pd.DataFrame) -> NextPeriodLabels:
        """Look up the `customer` column of `earlier` in `later`, which has `customer` and `spend`."""
        spend = later.set_index("customer").spend.reindex(earlier.customer, fill_value=0)
        return cls(spend.to_numpy().clip(min=0), later.spend.to_numpy())

    def flag_good(self, top_percent: float) -> np.ndarray:
        """Flag the profiled customers who are in the next period's top `top_percent`."""
        return self.spend >= compute_top_spend_threshold(self.population_spend, top_percent)

    def compute_thetas(self, top_percent: float) -> tuple[float, float]:
        """Return θ_B and θ_G: the mean spend of the bad and of the good class, or 0 for an empty class."""
        is_good = self.flag_good(top_percent)
        theta_bad = self.spend[~is_good].sum() / max((~is_good).sum(), 1)
        theta_good = self.spend[is_good].sum() / max(is_good.sum(), 1)
        return theta_bad, theta_good

    def select_top_percents(self, top_percents: Sequence[float], earlier: Period, later: Period) -> list[float]:
        """Return those of `top_percents` at which both classes have a member.

        Raises:
            SingleClassError: The first of `top_percents`, which is the campaign's, leaves a class empty.
        """
        good_counts = {top_percent: int(self.flag_good(top_percent).sum()) for top_percent in top_percents}
        selected = [top_percent for top_percent, count in good_counts.items() if 0 < count < len(self.spend)]
        required = top_percents[0]
        if required not in selected:
            raise SingleClassError(
                customer_count=len(self.spend),
                good_count=good_counts[required],
                top_percent=required,
                earlier=str(earlier),
                later=str(later),
            )
        return selected
