"""Tests the choice of a policy, on simulated forecasts and outcomes."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from shoppers import OPENING_DAY, build_period

from tillwise.analysis.campaign.policies import PolicyInputs, ScorerOutput, find_best_threshold
from tillwise.analysis.campaign.policy_backtest import backtest_policies, compute_contact_limit
from tillwise.analysis.forecast.period_forecast import PeriodForecast
from tillwise.analysis.threshold_study.economics import Economics
from tillwise.config.campaign_settings import CampaignSettings
from tillwise.schemas.campaign_summary import PolicyChoice
from tillwise.services.policy_comparison import build_policy_table, summarize_policy_choice

CAMPAIGN = CampaignSettings(uplift_bad=0.1, uplift_good=0.1, cost_per_contact=10, margin=1)
CUSTOMER_COUNT = 2000


@dataclass
class Comparison:
    policies: pd.DataFrame
    choice: PolicyChoice
    forecasts: pd.DataFrame


def run_comparison(seed=0, forecast_noise=(0.0, 0.0), scorer_noise=0.0, campaign=CAMPAIGN, *, is_decisive=True):
    """Compare the policies, with log-normal noise on the forecasts of Periods III and IV and on the scorer "lrm"."""
    generator = np.random.default_rng(seed)
    true_means = generator.gamma(1, 100, CUSTOMER_COUNT)
    table = pd.DataFrame({"first_day": OPENING_DAY, "spend_ii": generator.exponential(true_means)})
    inputs = []
    for index, name in enumerate(("iii", "iv")):
        predictions = true_means * generator.lognormal(0, forecast_noise[index], CUSTOMER_COUNT)
        spend = generator.exponential(true_means)
        columns = {"spend": spend, "bad": predictions, "good": 0.0, "average": table.spend_ii}
        table = table.assign(**{f"{quantity}_{name}": values for quantity, values in columns.items()})
        scorer_means = true_means * generator.lognormal(0, scorer_noise, CUSTOMER_COUNT)
        scorer = ScorerOutput(scorer_means / (scorer_means + 100), z_star=0.5, default_threshold=0.9)
        forecast = PeriodForecast(table, build_period(60 + 30 * index, 30, name.upper()))
        inputs.append(PolicyInputs(forecast, {"lrm": scorer}, Economics.from_settings(campaign)))
    backtest = backtest_policies(*inputs, campaign, seed, is_decisive=is_decisive)
    return Comparison(build_policy_table(backtest).set_index("policy"), summarize_policy_choice(backtest), table)


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(-5, 5)), max_size=12))
def test_the_best_threshold_matches_an_exhaustive_search(customers):
    scores, gains = np.array(customers, float).reshape(-1, 2).T
    expected = max((np.inf, *scores), key=lambda threshold: (gains[scores >= threshold].sum(), threshold))
    assert find_best_threshold(scores, gains) == expected


def test_profits_and_intervals_match_the_customers_realized_gains():
    comparison = run_comparison()
    policies = comparison.policies
    forecasts = comparison.forecasts
    is_selected = forecasts.bad_iv > 100
    gains = np.where(is_selected, 0.1 * forecasts.spend_iv - 10, 0)
    expected_width = 2 * 1.96 * gains.std() * CUSTOMER_COUNT**0.5
    value = policies.loc["value"]
    assert value.contacts == is_selected.sum()
    assert value.profit == pytest.approx(gains.sum())
    assert value.profit_high - value.profit_low == pytest.approx(expected_width, rel=0.15)
    assert policies.profit["everybody"] == pytest.approx(0.1 * forecasts.spend_iv.sum() - 10 * CUSTOMER_COUNT)
    assert policies.loc["nobody", ["contacts", "profit", "profit_low", "profit_high"]].tolist() == [0, 0, 0, 0]


def test_auto_does_not_switch_to_an_equally_good_challenger():
    comparisons = [run_comparison(seed, forecast_noise=(0.3, 0.3), scorer_noise=0.3) for seed in range(30)]
    profits_by_seed = [comparison.policies.profit for comparison in comparisons]
    assert sum(profits.max() > profits["value"] for profits in profits_by_seed) > 10
    assert {comparison.choice.policy for comparison in comparisons} == {"value"}


def test_auto_replaces_a_forecast_that_fails_in_both_periods():
    choice = run_comparison(forecast_noise=(2, 2)).choice
    assert choice.policy.startswith("lrm")
    assert "beat the value forecast" in choice.reason


def test_auto_keeps_a_forecast_that_fails_once():
    choice = run_comparison(forecast_noise=(0, 2), scorer_noise=0.8).choice
    assert choice.policy == "value"
    assert "ahead" in choice.reason


def test_auto_keeps_the_forecast_if_the_backtest_is_not_decisive():
    choice = run_comparison(forecast_noise=(2, 2), is_decisive=False).choice
    assert choice.reason == "The list goes by each customer's forecast gain."


def test_the_reported_profit_is_that_of_the_choice_made_a_period_earlier():
    comparison = run_comparison(forecast_noise=(0.25, 3))
    choice = comparison.choice
    profits = comparison.policies.profit
    assert choice.policy != "value"
    assert choice.backtest_profit == profits["auto"] == profits["value"]
    assert choice.backtest_profit < profits[choice.policy]


def test_auto_contacts_nobody_if_every_list_loses_in_both_periods():
    comparison = run_comparison(forecast_noise=(3, 3), campaign=CAMPAIGN.model_copy(update={"cost_per_contact": 500}))
    assert comparison.policies.profit["value"] < 0
    assert comparison.policies.contacts[comparison.choice.policy] == 0


def test_every_policy_is_backtested_within_the_limit():
    comparison = run_comparison(campaign=CAMPAIGN.model_copy(update={"budget": 505}))
    expected_gains = 0.1 * comparison.forecasts.nlargest(50, "bad_iv").spend_iv - 10
    assert comparison.policies.contacts.max() == 50
    assert comparison.policies.profit["value"] == pytest.approx(expected_gains.sum())
    assert comparison.policies.label["everybody"] == "contacting everybody, best first up to the limit"


@pytest.mark.parametrize(
    ("cost", "budget", "max_contacts", "expected"),
    [(0.1 + 0.2, 3, None, 10), (250, 999, None, 3), (250, 999, 2, 2), (0, 0, None, None), (1, None, 0, 0)],
)
def test_the_contact_limit_is_the_tighter_one_and_is_exact(cost, budget, max_contacts, expected):
    assert compute_contact_limit(cost=cost, budget=budget, max_contacts=max_contacts) == expected
