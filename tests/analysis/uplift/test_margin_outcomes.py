"""Tests the training outcomes of sales with costs. Each member spends 100 before the campaign, and buys once in it."""

import numpy as np
import pandas as pd
from shoppers import OPENING_DAY, build_visit_table

from tillwise.analysis.uplift.history_features import compute_bucket_features
from tillwise.schemas.ledger_records import MONEY_UNIT
from tillwise.schemas.periods import to_date
from tillwise.schemas.uplift_records import LearningPlan, PastCampaign


def test_outcomes_follow_a_change_of_margin_and_a_discount_is_added_back_in_full():
    # Member 0 keeps a margin of 40%, member 1 moves to goods of 20%, member 2 has no costs, and 3 gets 10 off.
    campaign_spends = [100, 100, 100, 90]
    rows = [(member, day, spend if day else 100) for member, spend in enumerate(campaign_spends) for day in (0, 20)]
    visits = build_visit_table(rows)
    visits["costed_spend"] = visits.spend * (visits.customer != 2)
    visits["costed_margin"] = np.array([40, 40, 40, 20, 0, 0, 40, 30]) * MONEY_UNIT
    campaign = PastCampaign(name="spring", start=to_date(OPENING_DAY + 10), end=to_date(OPENING_DAY + 29))
    plan = LearningPlan(
        campaigns=[campaign],
        first_day=to_date(OPENING_DAY),
        as_of=to_date(OPENING_DAY + 30),
        horizon_days=20,
        margin=0.4,
    )
    members = pd.DataFrame({"campaign": 0, "customer": range(4), "discount": [0, 0, 0, 10.0]})
    examples, _ = compute_bucket_features(plan, members, visits)
    np.testing.assert_allclose(examples.outcome_spend + examples.discount, [100, 50, 100, 100], rtol=1e-5)
