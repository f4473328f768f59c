"""A small simulated shop whose randomised campaigns have known effects."""

import numpy as np
import pandas as pd

from tillwise.analysis.uplift.carryover import add_later_contacts
from tillwise.analysis.uplift.history_features import compute_bucket_features
from tillwise.analysis.uplift.model_fitting import fit_uplift_model
from tillwise.analysis.uplift.training_set import sample_members
from tillwise.schemas.ledger_records import MONEY_UNIT
from tillwise.schemas.periods import to_date
from tillwise.schemas.uplift_records import AssumedUplifts, LearningPlan, PastCampaign

HORIZON_DAYS = 30
HISTORY_DAYS = 300
ASSUMED = {"letter": AssumedUplifts(bad=0.05, good=0.05)}
TEA = 0
SOAP = 1
NAPPIES = 2
BREAD = 3
CATEGORIES = {TEA: "Tea", SOAP: "Soap", NAPPIES: "Nappies", BREAD: "Bread"}


class TrialShop:
    """Customers visit at constant Poisson rates, per `HORIZON_DAYS`. One in five is a parent, who buys nappies."""

    def __init__(self, customer_count=4000, seed=0):
        self.customer_count = customer_count
        self.rng = np.random.default_rng(seed)
        self.visit_rate = self.rng.gamma(1.5, 1, customer_count)
        self.ticket = self.rng.lognormal(3, 0.3, customer_count)
        self.is_parent = self.rng.random(customer_count) < 0.2
        self.lines = self._simulate_lines(self.visit_rate * HISTORY_DAYS / HORIZON_DAYS, 0, HISTORY_DAYS)
        self.campaigns = []
        self.members = []

    def _simulate_lines(self, expected_visits, start, days):
        customers = np.repeat(np.arange(self.customer_count), self.rng.poisson(expected_visits))
        line_count = len(customers)
        is_nappies = self.is_parent[customers] & (self.rng.random(line_count) < 0.6)
        line_days = self.rng.integers(start, start + days, line_count, np.int32)
        categories = np.where(is_nappies, NAPPIES, self.rng.choice([TEA, SOAP, BREAD], line_count))
        return pd.DataFrame(
            {
                "customer": customers.astype(np.int32),
                "day": line_days,
                "category": categories.astype(np.int32),
                "amount": self.ticket[customers] * self.rng.gamma(4, 0.25, line_count),
            }
        )

    def add_campaign(
        self,
        start,
        *,
        extra_visits=0.0,
        ticket_uplift=0.0,
        pull_forward_share=0.0,
        days=HORIZON_DAYS,
        propensity=0.5,
        is_member=True,
        action="letter",
    ):
        """Simulate a campaign from the day number `start`, and return the shop. `extra_visits` is per horizon."""
        is_member = np.broadcast_to(is_member, self.customer_count)
        is_treated = is_member & (self.rng.random(self.customer_count) < propensity)
        end = start + days - 1
        is_during = self.lines.day.between(start, end).to_numpy()
        self.lines["amount"] *= 1 + ticket_uplift * is_during * is_treated[self.lines.customer]
        if pull_forward_share:
            is_moved = self.lines.day.between(end + 1, end + 14).to_numpy() & is_treated[self.lines.customer]
            self.lines.loc[is_moved & (self.rng.random(len(self.lines)) < pull_forward_share), "day"] -= 14
        extra_lines = self._simulate_lines(extra_visits * is_treated * days / HORIZON_DAYS, start, days)
        self.lines = pd.concat([self.lines, extra_lines], ignore_index=True)
        members = {
            "campaign": np.int32(len(self.campaigns)),
            "customer": np.arange(self.customer_count, dtype=np.int32),
            "action": pd.Series(action, range(self.customer_count), "str").where(is_treated),
            "control_propensity": 1 - propensity,
            f"propensity_{action}": propensity,
        }
        self.members.append(pd.DataFrame(members)[is_member])
        name = f"campaign {len(self.campaigns) + 1}"
        self.campaigns.append(PastCampaign(name=name, start=to_date(start), end=to_date(end)))
        return self

    @property
    def plan(self):
        return LearningPlan(
            campaigns=self.campaigns,
            first_day=to_date(0),
            as_of=to_date(HISTORY_DAYS),
            horizon_days=HORIZON_DAYS,
            categories=CATEGORIES,
        )

    def compute_features(self, bucket_count=1, assumed=ASSUMED):
        """Return the training examples, and the current features with the true expected spend as the forecast."""
        lines = self.lines.assign(spend=(self.lines.amount * MONEY_UNIT).astype(np.int64))
        aggregations = {name: "sum" for name in ("spend", "goal_spend") if name in lines}
        visits = lines.groupby(["customer", "day"], as_index=False).agg(aggregations).assign(purchases=1)
        members = pd.concat(self.members, ignore_index=True)
        for action in assumed:
            members[f"propensity_{action}"] = members.get(f"propensity_{action}", np.nan)
        members = members.fillna(dict.fromkeys(members.filter(like="propensity_"), 0.0))
        members = sample_members(add_later_contacts(members, self.campaigns), self.customer_count, seed=0)
        buckets = [
            compute_bucket_features(self.plan, members, visits[visits.customer % bucket_count == index], lines=lines)
            for index in range(bucket_count)
        ]
        examples, customers = (pd.concat(tables, ignore_index=True) for tables in zip(*buckets, strict=True))
        customers = customers.sort_values("customer", ignore_index=True)
        expected_spend = (self.visit_rate * self.ticket)[customers.customer]
        return examples, customers.assign(spend_bad=expected_spend, spend_good=0.0)

    def fit_model(self, assumed=ASSUMED, bucket_count=1):
        """Return the fitted model, and the current customers."""
        examples, customers = self.compute_features(bucket_count, assumed)
        return fit_uplift_model(assumed, self.plan, examples, customers), customers
