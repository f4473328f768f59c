"""Selects who responds to a simulated promotion, by latent traits that the sales do not show."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd

from tillwise.config.simulation import EVERYBODY, FIRST_DAY, PULL_FORWARD_DAYS, RESPONDERS
from tillwise.runtime.errors.simulation_errors import UnknownRespondersError

MIN_REGULAR_VISITS_PER_DAY = 7 / 91
MAX_OCCASIONAL_VISITS_PER_DAY = 4 / 91
MAX_LAPSED_DAYS = 365
MAX_NEWCOMER_DAYS = 182
MAX_YOUNG_AGE = 35
MIN_LARGE_BASKET_EXTRA_LINES = 1.5


@dataclass(frozen=True)
class Promotion:
    """A simulated campaign with a known effect.

    Attributes:
        customer_ids: The contacted customers.
        first_day: The first day with an effect.
        last_day: The last day with an effect.
        uplift: The responders' mean relative increase in visits, and so in spend.
        responders: One of `RESPONDERS`, or a category's name for those who have a favourite product in it.
        pull_forward: The share of the responders' visits in the `PULL_FORWARD_DAYS` after `last_day` that take place
            during the promotion instead.
    """

    customer_ids: Sequence[str]
    first_day: date
    last_day: date
    uplift: float
    responders: str = EVERYBODY
    pull_forward: float = 0.0

    @property
    def early_visit_rate(self) -> float:
        """The visits that are pulled forward, as a fraction of the usual visits during the promotion."""
        return self.pull_forward * PULL_FORWARD_DAYS / ((self.last_day - self.first_day).days + 1)

    def displaces_visits_on(self, day: date) -> bool:
        return self.pull_forward > 0 and 0 < (day - self.last_day).days <= PULL_FORWARD_DAYS

    @property
    def is_win_back(self) -> bool:
        """Whether the uplift is relative to what customers spent before they churned."""
        return self.responders.casefold() == "lapsed"


def flag_responders(promotion: Promotion, traits: Mapping[str, np.ndarray], categories: pd.Series) -> np.ndarray:
    """Flag the customers who would respond if they were contacted.

    Args:
        promotion: Names the kind of responder.
        traits: The latent traits of `Drugstore`'s customers, each of shape (customer_count, ...).
        categories: Each product's category.
    """
    start = (promotion.first_day - FIRST_DAY).days
    responders = promotion.responders.casefold()
    match responders:
        case "everybody":
            return np.ones(len(traits["visit_rate"]), bool)
        case "regulars":
            return traits["visit_rate"] >= MIN_REGULAR_VISITS_PER_DAY
        case "occasional":
            return traits["visit_rate"] < MAX_OCCASIONAL_VISITS_PER_DAY
        case "lapsed":
            return (start - MAX_LAPSED_DAYS <= traits["churn_day"]) & (traits["churn_day"] <= start)
        case "newcomers":
            return traits["join_day"] >= max(start - MAX_NEWCOMER_DAYS, 0)
        case "young":
            return traits["age"] < MAX_YOUNG_AGE
        case "large-baskets":
            return traits["extra_lines"] >= MIN_LARGE_BASKET_EXTRA_LINES
    is_in_category = (categories.str.casefold() == responders).to_numpy()
    if not is_in_category.any():
        raise UnknownRespondersError(promotion.responders, [*RESPONDERS, *categories.unique()])
    return is_in_category[traits["favourites"]].any(axis=1)
