"""Measure the profit of twelve monthly campaigns in a simulated shop, each designed from the earlier ones.

The settings assume the same uplift for everybody, and each scenario has other responders. Profits are the simulator's
expected values, net of carryover and summed over the year. Tillwise's includes the cost of its randomisation. The two
baselines hold nobody out: one uses the assumed uplift, and an oracle uses each customer's true effect.

The loop calls the functions behind `run` and `measure` in memory, with the default settings.
"""

import argparse
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.harness import print_table
from benchmarks.response_shop import CAMPAIGN_COUNT, FIRST_DAY, MONTH_DAYS, Response, ResponseShop
from tillwise.analysis.campaign.allocation import NO_ACTION, allocate_actions
from tillwise.analysis.campaign.gains import Gains
from tillwise.analysis.campaign.member_list import build_member_list
from tillwise.analysis.campaign.members import build_member_table
from tillwise.analysis.campaign.past_campaigns import build_training_rows
from tillwise.analysis.forecast.customer_sales import CustomerSales
from tillwise.analysis.forecast.forecaster import forecast_sales
from tillwise.analysis.measurement.comparisons import build_strata, estimate_profit
from tillwise.analysis.measurement.spend import SpendMatrix
from tillwise.analysis.periods import define_periods
from tillwise.analysis.uplift.carryover import add_later_contacts
from tillwise.analysis.uplift.effect_scoring import estimate_list_effect, predict_effects
from tillwise.analysis.uplift.history_features import compute_bucket_features
from tillwise.analysis.uplift.information_value import predict_information_values
from tillwise.analysis.uplift.model_fitting import fit_uplift_model
from tillwise.analysis.uplift.training_set import sample_members
from tillwise.config.campaign_settings import Action, CampaignSettings
from tillwise.config.study_settings import PeriodSettings
from tillwise.schemas.campaign_records import Campaign, Redeemed
from tillwise.schemas.periods import to_date, to_day
from tillwise.schemas.uplift_records import LearningPlan, PastCampaign, UpliftModel
from tillwise.services.campaign_posteriors import extract_posterior
from tillwise.services.targeting_assembly import get_assumed_uplifts

ASSUMED_UPLIFT = 0.05
MARGIN = 0.3
CONTACT_COST = 25
TERMS = {"uplift_bad": ASSUMED_UPLIFT, "uplift_good": ASSUMED_UPLIFT, "cost_per_contact": CONTACT_COST}


class ShopSize(NamedTuple):
    customer_count: int
    budget: float | None  # per campaign


SHOP_SIZES = {
    "30,000 customers": ShopSize(30_000, None),
    "Budget of ¥60,000": ShopSize(30_000, 60_000),
    "5,000 customers": ShopSize(5_000, None),
}


def scale_visit_rate(customers: pd.DataFrame) -> pd.Series:
    return ASSUMED_UPLIFT * customers.visit_rate


def win_back_absent(customers: pd.DataFrame) -> pd.Series:
    return 0.11 * customers.recency.between(50, 170)


def favor_light_buyers(customers: pd.DataFrame) -> pd.Series:
    return 0.13 * (customers.half_year_visits > 0) / (1 + customers.half_year_visits / 5) ** 1.3


SCENARIOS = {  # each action's response
    "Everybody, 5% as assumed": [Response(scale_visit_rate)],
    "Everybody, with 8% larger baskets": [Response(basket_uplift=0.08)],
    "Nobody": [Response()],
    "Those away for 50 to 170 days": [Response(win_back_absent)],
    "The same, and everybody comes earlier": [Response(win_back_absent, pull_forward_share=0.2)],
    "Light buyers": [Response(favor_light_buyers)],
    "Newcomers": [Response(lambda customers: 0.2 * (customers.tenure < 150))],
    "Three actions: nobody, everybody, light buyers": [
        Response(),
        Response(scale_visit_rate),
        Response(favor_light_buyers),
    ],
}


@dataclass
class Programme:
    """Tillwise's side of the loop: its settings, and the campaigns that it has launched."""

    settings: CampaignSettings
    actions: dict[str, Action]
    customer_ids: pd.Series  # by code
    seed: int
    campaigns: list[Campaign] = field(default_factory=list)
    member_tables: list[pd.DataFrame] = field(default_factory=list)

    def fit_model(self, visits: pd.DataFrame, start_day: int) -> tuple[UpliftModel, pd.DataFrame, float]:
        """Return the uplift model, its inputs for all customers, and the spread of the spend level."""
        periods = define_periods(np.unique(visits.day), PeriodSettings(length=f"{MONTH_DAYS} days"))
        forecaster, forecast = forecast_sales(CustomerSales(visits), periods, top_percent=10, seed=0)
        level = forecaster.models[-1].level
        spend = forecast[["customer"]].assign(
            spend_bad=level.ratio * forecast.bad_v, spend_good=level.ratio * forecast.good_v
        )
        assumed = get_assumed_uplifts(self.actions)
        if not self.campaigns:
            customers = spend.assign(ticket=forecast.spend / forecast.visits, ticket_visit_count=forecast.visits)
            return UpliftModel(assumed=assumed), customers, level.spread

        plan = LearningPlan(
            campaigns=[PastCampaign.model_validate(campaign, from_attributes=True) for campaign in self.campaigns],
            first_day=to_date(FIRST_DAY),
            as_of=to_date(start_day),
            horizon_days=MONTH_DAYS,
        )
        training_rows = [
            build_training_rows(campaign, members, Redeemed(), self.actions, self.customer_ids).assign(campaign=index)
            for index, (campaign, members) in enumerate(zip(self.campaigns, self.member_tables, strict=True))
        ]
        members = add_later_contacts(pd.concat(training_rows, ignore_index=True), plan.campaigns)
        examples, features = compute_bucket_features(plan, sample_members(members, len(spend), seed=0), visits)
        customers = spend.merge(features)
        return fit_uplift_model(assumed, plan, examples, customers), customers, level.spread

    def launch_campaign(self, model: UpliftModel, customers: pd.DataFrame, start_day: int) -> np.ndarray:
        """Draw and record a campaign. Return each customer's action index, or `NO_ACTION`."""
        effects = predict_effects(model, customers)
        values = predict_information_values(model, customers, np.full(effects.shape, CONTACT_COST / MARGIN))
        table = customers[["spend_bad", "spend_good"]].assign(margin=MARGIN)
        for index, name in enumerate(self.actions):
            table[f"effect_{name}"] = effects[:, index]
            table[f"information_{name}"] = values[:, index]
            table[f"allowed_{name}"] = True
        gains = Gains(table, self.actions)
        customer_ids = self.customer_ids.take(customers.customer).reset_index(drop=True)
        members = build_member_list(gains, customer_ids, None, self.settings, [self.seed, start_day]).members
        contacts = members[members.contacted]
        choice = np.full(len(customers), NO_ACTION)
        choice[contacts.row] = gains.get_action_indices(contacts.action)
        if len(contacts):
            members = build_member_table(members.assign(reason="", expected_spend=gains.spend[members.row]))
            campaign = Campaign.from_members(
                members,
                actions=self.actions,
                name=str(start_day),
                start=to_date(start_day),
                end=to_date(start_day + MONTH_DAYS - 1),
                margin=MARGIN,
                sales_until=to_date(start_day - 1),
            )
            self.campaigns.append(campaign)
            self.member_tables.append(members)
        return choice

    def check_measurement(self, name: str, model: UpliftModel, visits: pd.DataFrame, true_profit: float) -> float:
        """Return 1 if the campaign's measured interval holds `true_profit`, 0 if not, and NaN if it has none."""
        if name not in model.campaign_effects:
            return np.nan
        index = [campaign.name for campaign in self.campaigns].index(name)
        campaign = self.campaigns[index]
        posterior = extract_posterior(campaign, model, self.actions)
        members = self.member_tables[index]
        codes = members.customer.astype(int).to_numpy()
        sums = SpendMatrix(visits).sum_by_member(codes, to_day(campaign.start), to_day(campaign.end))
        profit = estimate_profit(build_strata(campaign, members.join(sums), Redeemed(), posterior.carryover))
        return float(profit.low <= true_profit <= profit.high)


def sum_chosen(values: np.ndarray, choice: np.ndarray) -> float:
    rows = np.flatnonzero(choice != NO_ACTION)
    return float(values[rows, choice[rows]].sum())


def simulate_year(responses: list[Response], size: ShopSize, seed: int) -> pd.DataFrame:
    """Return one row of results per month. A campaign is measured once its follow-up window is complete."""
    shop = ResponseShop(responses, size.customer_count, seed)
    programme = Programme(
        settings=CampaignSettings(margin=MARGIN, budget=size.budget, **TERMS),
        actions={f"variant{index}": Action(**TERMS) for index in range(len(responses))},
        customer_ids=pd.Series(range(size.customer_count), dtype="str"),
        seed=seed,
    )
    costs = np.full(len(responses), float(CONTACT_COST))
    results = {}
    for _ in range(CAMPAIGN_COUNT):
        visits = shop.list_visits()
        model, customers, level_spread = programme.fit_model(visits, shop.start_day)
        measured_day = shop.start_day - 2 * MONTH_DAYS
        if measured_day in results:
            result = results[measured_day]
            result["measure_holds"] = programme.check_measurement(str(measured_day), model, visits, result["tillwise"])

        choice = programme.launch_campaign(model, customers, shop.start_day)
        promise = estimate_list_effect(model, customers, choice, level_spread=level_spread)
        traits = shop.describe_customers().loc[customers.customer]
        true_effects = shop.compute_true_effects(traits)
        true_gains = MARGIN * true_effects - CONTACT_COST
        assumed_gains = MARGIN * predict_effects(UpliftModel(assumed=model.assumed), customers) - CONTACT_COST
        assumed_choice = allocate_actions(assumed_gains[:, :1], costs[:1], budget=size.budget)
        mean_true_gains = true_gains.mean(axis=1, keepdims=True)  # the assumption cannot tell the actions apart
        is_covered = promise.low <= sum_chosen(true_effects, choice) <= promise.high
        results[shop.start_day] = {
            "tillwise": sum_chosen(true_gains, choice),
            "assumed": sum_chosen(mean_true_gains, assumed_choice),
            "oracle": sum_chosen(true_gains, allocate_actions(true_gains, costs, budget=size.budget)),
            "promise_holds": float(is_covered) if (choice != NO_ACTION).any() else np.nan,
            "measure_holds": np.nan,
        }
        shop.run_month(traits, choice)
    return pd.DataFrame(results.values())


def format_profits(results: pd.DataFrame) -> str:
    """Format the mean annual profits in millions."""
    profits = results[["assumed", "tillwise", "oracle"]].mean() * CAMPAIGN_COUNT / 1e6
    return f"{profits.assumed:.2f}, **{profits.tillwise:.2f}**, {profits.oracle:.2f}"


def format_coverage(is_covered: pd.Series) -> str:
    return f"{is_covered.mean():.0%} of {is_covered.count()}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shops", type=int, default=1, help="the number of shops per scenario")
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--sizes", type=int, nargs="+", default=range(len(SHOP_SIZES)), help="indices of the columns")
    arguments = parser.parse_args()
    columns = {}
    for size_index in arguments.sizes:
        label, size = list(SHOP_SIZES.items())[size_index]
        results = {}
        for index, (name, responses) in enumerate(SCENARIOS.items()):
            seeds = arguments.seed + index + len(SCENARIOS) * np.arange(arguments.shops)
            results[name] = pd.concat([simulate_year(responses, size, int(seed)) for seed in seeds])
        pooled = pd.concat(results)
        columns[label] = {name: format_profits(rows) for name, rows in results.items()} | {
            "Share of the oracle's profit": f"{pooled.tillwise.sum() / pooled.oracle.sum():.2f}",
            "The promise's interval held": format_coverage(pooled.promise_holds),
            "The interval of `measure` held": format_coverage(pooled.measure_holds),
        }
    print_table(pd.DataFrame(columns).reset_index(names="Who responds").to_dict("records"))


if __name__ == "__main__":
    main()
