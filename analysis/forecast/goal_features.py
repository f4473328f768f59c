"""Builds a goal forecast's features: each customer's share of spend on the goal, relative to the population's."""

import numpy as np

from tillwise.analysis.forecast.affinity import ItemPurchases
from tillwise.analysis.forecast.customer_sales import CustomerSales
from tillwise.analysis.forecast.purchase_history import PurchaseHistory
from tillwise.analysis.forecast.spend_features import (
    HALF_LIVES,
    LIFELONG,
    LONG,
    RECENT,
    SPEND_OFFSET,
    TIME_OFFSET,
    compute_exposure,
)
from tillwise.analysis.forecast.value_model import compute_spend_unit
from tillwise.schemas.forecast_records import GoalBaseline, ValueModel
from tillwise.schemas.ledger_records import MONEY_UNIT

PRIOR_PURCHASES = 0.25  # pseudo-count of purchases of the goal, at the population's share
MIN_TOTAL = 1e-12  # avoids a division by zero

# The coefficients of the prior log odds.
SPEND_LIFT_COEFFICIENT = 0.8
AFFINITY_COEFFICIENT = 0.25


class GoalHistory:
    """The same customers' visits in the whole shop and for the goal, and the other items that they bought."""

    def __init__(self, sales: CustomerSales) -> None:
        visits = sales.visits
        self.shop = PurchaseHistory(visits)
        self.goal = PurchaseHistory(visits.assign(spend=visits.goal_spend, purchases=visits.goal_spend > 0))
        self.item_purchases = ItemPurchases(sales.first_purchases, self.shop.customers)


class GoalFeatures:
    """The features from the visits before the day `until`, for periods of the length of `value_model.period`.

    Attributes:
        is_known: True for a customer with a visit before `until`, shape (customer_count,).
        shop_spend_rate: Spend in the whole shop, in currency units per period, shape (customer_count,).
    """

    def __init__(self, history: GoalHistory, until: int, value_model: ValueModel) -> None:
        period_days = value_model.period.days
        self._history = history
        self._until = until
        self._period_days = period_days
        self._goal_spend, self._goal_visits = _sum_decayed_spend_and_visits(history.goal, until, period_days)
        self._shop_spend, self._shop_visits = _sum_decayed_spend_and_visits(history.shop, until, period_days)
        goal_span = history.goal.get_visit_span(until)
        self._goal_visit_count = goal_span.visit_count
        self._goal_absence = (until - goal_span.last_day) / period_days
        self.is_known = history.shop.get_visit_span(until).visit_count > 0
        exposure = compute_exposure((until - value_model.first_day) / period_days)
        self.shop_spend_rate = self._shop_spend[LONG] / exposure[LONG]

    def fit_baseline(self, weight: np.ndarray, top_percent: float) -> GoalBaseline | None:
        """Compute the population's statistics, or return None if the goal has no sales yet.

        Args:
            weight: Sample weights, shape (customer_count,).
            top_percent: The percentage of a period's buyers who are good customers.
        """
        if not self._goal_spend[LIFELONG].any() or not self._shop_spend[LIFELONG].any():
            return None
        goal_spend = self._goal_spend @ weight + MIN_TOTAL
        goal_visits = self._goal_visits @ weight + MIN_TOTAL
        shop_spend = self._shop_spend @ weight + MIN_TOTAL
        shop_visits = self._shop_visits @ weight + MIN_TOTAL
        expected_visits = self._shop_visits[LIFELONG] * goal_visits[LIFELONG] / shop_visits[LIFELONG]
        excess_rate = (self._goal_visits[LIFELONG] - expected_visits) / (expected_visits + 1)
        goal_ticket = goal_spend[LIFELONG] / goal_visits[LIFELONG]
        spend_unit = compute_spend_unit(self._history.goal, self._until, self._period_days, top_percent)
        return GoalBaseline(
            goal_ticket=goal_ticket,
            spend_unit=spend_unit if np.isfinite(spend_unit) else goal_ticket,
            shop_ticket=shop_spend[LIFELONG] / shop_visits[LIFELONG],
            spend_share=(goal_spend / shop_spend).tolist(),
            visit_share=(goal_visits / shop_visits).tolist(),
            affinity=self._history.item_purchases.fit_affinity(self._until, excess_rate, weight * self.is_known),
        )

    def build_share_terms(self, baseline: GoalBaseline) -> tuple[np.ndarray, np.ndarray]:
        """Build the inputs of the regression for the goal's share of spend.

        Returns:
            The terms, shape (term_count, customer_count), and the prior log odds, shape (customer_count,).
        """
        # Spend is in goal tickets. A lift is the log ratio of the observed value to the one at the population's share.
        spend = self._goal_spend / baseline.goal_ticket
        spend_share = np.array(baseline.spend_share)[:, None]
        expected_spend = self._shop_spend * spend_share / baseline.goal_ticket + PRIOR_PURCHASES
        spend_lift = np.log((spend + PRIOR_PURCHASES) / expected_spend)
        expected_visits = self._shop_visits * np.array(baseline.visit_share)[:, None] + PRIOR_PURCHASES
        visit_lift = np.log((self._goal_visits + PRIOR_PURCHASES) / expected_visits)
        has_never_bought = self._goal_visit_count == 0
        affinity = self._history.item_purchases.score_affinity(baseline.affinity, self._until)
        affinity = affinity / np.sqrt(1 + self._goal_visit_count)
        terms = [
            *spend_lift[RECENT:],
            *visit_lift[RECENT:],
            spend_lift[LIFELONG].clip(min=0),
            visit_lift[LIFELONG].clip(min=0),
            spend_lift[LIFELONG] * np.log1p(self._goal_visit_count) / 2,
            has_never_bought,
            self._goal_visit_count == 1,
            np.log(self._goal_absence + TIME_OFFSET) * ~has_never_bought,
            np.log1p(spend[LIFELONG]),
            np.log1p(self._goal_visits[LONG]),
            _compute_log_ticket_ratio(self._goal_spend, self._goal_visits, baseline.goal_ticket),
            np.log(expected_spend[LIFELONG]),
            _compute_log_ticket_ratio(self._shop_spend, self._shop_visits, baseline.shop_ticket),
            np.log1p(self._shop_visits[LONG]),
            affinity,
            affinity * has_never_bought,
        ]
        prior_log_odds = (
            np.log(baseline.spend_share[LIFELONG])
            + SPEND_LIFT_COEFFICIENT * spend_lift[LIFELONG]
            + AFFINITY_COEFFICIENT * affinity
        )
        return np.array(terms), prior_log_odds

    def compute_log_sizes(self, baseline: GoalBaseline) -> np.ndarray:
        """Return the logs of the shop spend rate and of the goal ticket, in spend units, shape (2, customer_count)."""
        log_spend_rate = np.log(self.shop_spend_rate / baseline.spend_unit + SPEND_OFFSET)
        log_ticket_ratio = _compute_log_ticket_ratio(self._goal_spend, self._goal_visits, baseline.goal_ticket)
        log_ticket = log_ticket_ratio + np.log(baseline.goal_ticket / baseline.spend_unit)
        return np.array([log_spend_rate, log_ticket])


def _sum_decayed_spend_and_visits(history: PurchaseHistory, until: int, period_days: int) -> np.ndarray:
    """Return the spend in currency units and the visits, shape (2, half_life_count, customer_count)."""
    half_lives = HALF_LIVES * period_days
    spend = history.sum_decayed(history.amount / MONEY_UNIT, until, half_lives)
    visits = history.sum_decayed((history.purchases > 0).astype(np.float64), until, half_lives)
    return np.array([spend, visits]).clip(min=0)


def _compute_log_ticket_ratio(spend: np.ndarray, visits: np.ndarray, mean_ticket: float) -> np.ndarray:
    """Return the log ratio of each customer's spend per visit to `mean_ticket`, with a pseudo-count of one visit."""
    return np.log((spend[LIFELONG] / mean_ticket + 1) / (visits[LIFELONG] + 1))
