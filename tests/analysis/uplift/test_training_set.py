from datetime import date

import numpy as np
import pandas as pd
import pytest

from tillwise.analysis.uplift import training_set
from tillwise.schemas.uplift_records import LearningPlan, PastCampaign

CAMPAIGN = PastCampaign(name="january", start=date(2024, 1, 1), end=date(2024, 1, 31))
PLAN = LearningPlan(campaigns=[CAMPAIGN] * 2, first_day=date(2023, 1, 1), as_of=date(2024, 3, 1), horizon_days=30)


def simulate_members(campaign, propensity, seed=0):
    is_treated = np.random.default_rng(seed).random(len(propensity)) < propensity
    columns = {
        "campaign": campaign,
        "customer": np.arange(len(propensity)),
        "action": pd.Series("letter", range(len(propensity)), "str").where(is_treated),
        "control_propensity": 1 - propensity,
        "propensity_letter": propensity,
    }
    return pd.DataFrame(columns)


def test_sampling_keeps_rare_assignments_and_small_campaigns_and_its_propensities_stay_calibrated(monkeypatch):
    monkeypatch.setattr(training_set, "MAX_EXAMPLE_COUNT", 20_000)
    propensity = np.resize([0.05, 0.5, 0.8, 0.97], 60_000)
    members = pd.concat([simulate_members(0, propensity), simulate_members(1, propensity[:500])], ignore_index=True)
    sample = training_set.sample_members(members, customer_count=0, seed=0)
    assert len(sample) == pytest.approx(20_000, rel=0.02)
    assert (sample.campaign == 1).sum() == 500
    is_rare_control = members.action.isna() & (members.propensity_letter == 0.97)
    assert members.index[is_rare_control].isin(sample.index).all()
    assert sample.sampling_weight.sum() == pytest.approx(len(members), rel=0.02)

    rows = training_set.select_trial_rows(sample, PLAN, "letter")
    errors = pd.Series(rows.is_treated - rows.propensity).groupby(propensity[sample.customer.iloc[rows.indices]])
    assert errors.mean().abs().max() < 0.02


def test_an_action_is_compared_with_the_controls_who_could_have_received_it():
    block = pd.DataFrame(
        [("letter", 0.2, 0.6), (None, 0.2, 0.6), ("call", 0.2, 0.6), (None, 0.5, 0.0), ("letter", 0.0, 1.0)],
        columns=["action", "control_propensity", "propensity_letter"],
    )
    rows = training_set.select_trial_rows(pd.concat([block] * 5).assign(campaign=0), PLAN, "letter")
    assert (rows.indices % 5).tolist() == [0, 1] * 5
    assert rows.is_treated.tolist() == [True, False] * 5
    assert rows.propensity == pytest.approx(0.75)
