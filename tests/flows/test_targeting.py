"""Tests the targeting flow from sales files to the exported lists."""

from dataclasses import dataclass
from datetime import date
from inspect import unwrap
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from flow_runner import computed_task_names, run_in_flow, run_subflow
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from observed import build_campaign_record, build_observed_campaign
from prefect import Task
from shoppers import OPENING_DAY, simulate_steady_shop

from tillwise.analysis.campaign.members import build_member_table
from tillwise.config.campaign_settings import DEFAULT_ACTION, Action, CampaignSettings, Terms
from tillwise.config.settings import Settings
from tillwise.flows import targeting
from tillwise.report.campaign_text import describe_decision
from tillwise.schemas.campaign_summary import CampaignSummary
from tillwise.services import calendar_constraints, campaign_outcomes
from tillwise.storage import campaign_repository, store
from tillwise.tasks import customer_forecasting as forecast_tasks
from tillwise.tasks.campaign_targets import select_targets, summarize_targets
from tillwise.tasks.lists import export_lists

CAMPAIGN = {"uplift_bad": 0.02, "uplift_good": 0.08, "cost_per_contact": 1.0, "margin": 0.5, "explore_share": 0}
THRESHOLD_POLICIES = ("value", "lrm", "svm", "lrm_best_cut", "last_spend", "average_spend")
FORMULA_ID = "=1+1"
STUDIED_DAYS = 160


def simulate_sales(day_count=STUDIED_DAYS):
    """Simulate 900 customers, and add a top spender whose id a spreadsheet would evaluate as a formula."""
    visits, _ = simulate_steady_shop(900, 200)
    visits = visits[visits.day < OPENING_DAY + day_count]
    top_spender_days = np.arange(OPENING_DAY, OPENING_DAY + STUDIED_DAYS, 3)
    columns = {
        "customer": [f"{customer:04}" for customer in visits.customer] + [FORMULA_ID] * len(top_spender_days),
        "date": np.r_[visits.day, top_spender_days].astype("datetime64[D]"),
        "amount": np.r_[visits.spend / 10_000, np.full(len(top_spender_days), 500)],
        "product": "p1",
    }
    return pd.DataFrame(columns)


@dataclass
class TargetingRun:
    summary: CampaignSummary
    files: dict[str, Path]
    computed_tasks: set[str]

    def read_table(self, name):
        return pd.read_parquet(self.files[f"{name}.parquet"])

    @property
    def targets(self):
        return self.read_table("targets")

    @property
    def control(self):
        return self.read_table("control")

    @property
    def member_ids(self):
        return {*self.targets.customer, *self.control.customer}


@dataclass
class Shop:
    directory: Path

    def run_targeting(self, sales_file="sales.csv", extra_tables=None, **campaign_overrides):
        columns = {name: name for name in ("customer", "date", "amount", "product")}
        tables = {
            "transactions": {"path": sales_file, "columns": columns},
            "periods": {"length": "40 days", "start": "2023-01-02"},
            "study": {"top_percents": [10]},
            "campaign": CAMPAIGN | campaign_overrides,
        }
        settings = Settings.model_validate(
            tables | (extra_tables or {}), context={"settings_directory": self.directory}
        )
        with store.open_store(self.directory / "cache"):
            result = run_subflow(targeting.run_targeting, settings)
            computed_tasks = set(computed_task_names)
            plan = result.campaign
            list_files = run_in_flow(export_lists, plan.targets, plan.control, None)
            files = result.study.files | plan.files | list_files
            paths = {name: store.get_path(ref) for name, ref in files.items()}
            return TargetingRun(plan.summary, paths, computed_tasks)


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    directory = tmp_path_factory.mktemp("shop")
    simulate_sales().to_csv(directory / "sales.csv", index=False)
    return Shop(directory)


@pytest.fixture(scope="module")
def default_run(shop):
    return shop.run_targeting()


@pytest.fixture(scope="module")
def run_without_control(shop):
    return shop.run_targeting(control_share=0)


@pytest.fixture(scope="module")
def draft_list(shop):
    """A function that selects and summarizes a list under other campaign settings, without the Prefect server."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        spies = {name: Mock(wraps=getattr(targeting, name)) for name in ("select_targets", "summarize_targets")}
        for name, spy in spies.items():
            monkeypatch.setattr(targeting, name, spy)
        shop.run_targeting()
    stored_gains, _, forecasts, coming_round, customers = spies["select_targets"].call_args.args
    _, _, policy_choice, *plan_arguments = spies["summarize_targets"].call_args.args

    def select_and_summarize(**overrides):
        campaign = CampaignSettings(**CAMPAIGN | overrides)
        action = Action(**campaign.model_dump(include=set(Terms.model_fields)))
        spec = stored_gains.spec.model_copy(update={"campaign": campaign, "actions": {DEFAULT_ACTION: action}})
        gains = stored_gains.model_copy(update={"spec": spec})
        choice = policy_choice.model_copy(update={"policy": campaign.policy})
        with store.open_store(shop.directory / "cache"):
            selection = unwrap(select_targets.fn)(gains, campaign.policy, forecasts, coming_round, customers)
            plan = unwrap(summarize_targets.fn)(selection, gains, choice, *plan_arguments)
            paths = {"targets.parquet": store.get_path(plan.targets), "control.parquet": store.get_path(plan.control)}
        return TargetingRun(plan.summary, paths, set())

    return select_and_summarize


@hypothesis_settings(max_examples=20)
@given(
    policy=st.sampled_from([*THRESHOLD_POLICIES, "everybody", "nobody"]),
    control_share=st.sampled_from([0, 0.1, 0.5, 0.95]),
    discount_per_contact=st.sampled_from([0, 0.1, 0.7]),
    budget=st.none() | st.integers(0, 3000).map(lambda tenths: tenths / 10),
    max_contacts=st.none() | st.integers(0, 200),
)
def test_the_limits_hold_and_the_groups_never_overlap(draft_list, **overrides):
    run = draft_list(**overrides)
    targets = run.targets
    summary = run.summary
    control_count = len(run.control)
    member_count = len(run.member_ids)
    assert summary.cost == pytest.approx(len(targets) * (1 + overrides["discount_per_contact"]))
    assert overrides["budget"] is None or summary.cost <= overrides["budget"]
    assert overrides["max_contacts"] is None or len(targets) <= overrides["max_contacts"]
    assert member_count == len(targets) + control_count == summary.contacts + summary.control
    assert abs(control_count - overrides["control_share"] * member_count) <= 1
    assert targets.score.is_monotonic_decreasing
    assert targets["rank"].tolist() == list(range(1, len(targets) + 1))
    assert summary.expected_profit == pytest.approx(targets.expected_gain.sum())
    assert describe_decision(summary)[0].startswith("Contact" if len(targets) else "Send nothing. ")


@hypothesis_settings(max_examples=12)
@given(
    policy=st.sampled_from(["value", "lrm_best_cut", "last_spend", "average_spend"]),
    costs=st.lists(st.sampled_from([0, 0.3, 0.6, 1, 1.1, 2.5, 9, 500]), min_size=2, max_size=3),
)
def test_a_higher_cost_never_lengthens_a_policys_list(draft_list, policy, costs):
    member_counts = [len(draft_list(policy=policy, cost_per_contact=cost).member_ids) for cost in sorted(costs)]
    assert member_counts == sorted(member_counts, reverse=True)


def test_the_defaults_record_each_members_propensity_and_the_price_of_learning(shop):
    run = shop.run_targeting(explore_share="auto")
    assert run.targets.chance.equals(run.targets.propensity_contact)
    assert run.control.chance.tolist() == pytest.approx(1 - run.control.propensity_contact)
    assert run.targets.chance.nunique() > 10
    assert run.targets.explore.equals(run.targets.expected_gain <= 0)
    best_profit = run.read_table("scores").gain_contact.clip(lower=0).sum()
    expected_profit = sum(group.propensity_contact @ group.expected_gain for group in (run.targets, run.control))
    assert run.summary.learning.cost == pytest.approx(best_profit - expected_profit)
    assert "propensity" not in run.files["targets.csv"].read_text("utf-8-sig")


@hypothesis_settings(max_examples=3)
@given(opt_outs=st.sets(st.integers(0, 899), min_size=20, max_size=60))
def test_opt_outs_are_never_selected_and_the_budget_goes_to_others(shop, opt_outs):
    file_name = f"opt-outs-{abs(hash(frozenset(opt_outs)))}.csv"
    (shop.directory / file_name).write_text("card\n" + "\n".join(map(str, opt_outs)))
    run = shop.run_targeting(extra_tables={"exclude": {"do_not_contact": file_name}}, policy="everybody", budget=630)
    assert not run.member_ids & {f"{number:04}" for number in opt_outs}
    assert len(run.member_ids) == 700  # of whom a tenth are held out


def test_a_budget_keeps_the_best_customers_and_reports_the_forgone_profit(shop, run_without_control):
    unlimited = run_without_control
    limited = shop.run_targeting(control_share=0, budget=20.5)
    limit = limited.summary.limit
    assert limited.targets.customer.tolist() == unlimited.targets.customer[:20].tolist()
    assert unlimited.summary.limit is None
    assert limit.setting == "budget"
    assert limit.contacts_without == unlimited.summary.contacts
    assert limit.profit_given_up == pytest.approx(unlimited.summary.expected_profit - limited.summary.expected_profit)


def test_a_discount_counts_like_the_cost_of_a_contact(shop):
    with_discount = shop.run_targeting(cost_per_contact=0.25, discount_per_contact=0.75, budget=40)
    assert with_discount.targets.equals(shop.run_targeting(budget=40).targets)


def test_the_profit_is_zero_at_the_break_even_uplift(default_run):
    summary = default_run.summary
    incremental_margin = summary.break_even_uplift * default_run.targets.expected_spend.sum() * CAMPAIGN["margin"]
    assert incremental_margin == pytest.approx(summary.contacts * CAMPAIGN["cost_per_contact"])


def test_the_list_loses_its_cost_without_an_uplift(default_run):
    scenario = default_run.read_table("campaign/sensitivity").query("uplift_factor == 0 and cost_factor == 1").iloc[0]
    assert scenario.list_profit == -default_run.summary.cost
    assert scenario.best_contacts == 0


@pytest.mark.parametrize("max_contacts", [None, 25])
def test_the_sensitivity_table_reproduces_the_runs_totals(shop, max_contacts):
    run = shop.run_targeting(max_contacts=max_contacts)
    scenario = run.read_table("campaign/sensitivity").query("uplift_factor == 1 and cost_factor == 1").iloc[0]
    assert scenario.best_contacts == run.summary.contacts
    assert scenario.best_profit == pytest.approx(run.summary.expected_profit)


@pytest.mark.parametrize("scorer", ["lrm", "svm", "tree"])
def test_a_scorers_policy_uses_z_star_and_matches_the_studys_backtest(shop, scorer):
    run = shop.run_targeting(policy=scorer, control_share=0)
    condition = f"scorer == '{scorer}' and scenario == 'campaign' and top_percent == 10"
    z_star = run.read_table("study/coming_thresholds").query(condition).z_star.item()
    all_scored = shop.run_targeting(policy=scorer, control_share=0, cost_per_contact=0).targets
    assert 0 < len(run.member_ids) < len(all_scored)
    assert run.member_ids == set(all_scored.customer[all_scored.score >= z_star])

    study_profits = run.read_table("backtest").query(condition).set_index("rule").profit
    policy_profits = run.read_table("campaign/policies").set_index("policy").profit
    assert policy_profits[scorer] == pytest.approx(study_profits["z_star"])
    assert policy_profits[f"{scorer}_default_cut"] == pytest.approx(study_profits["default"])


def test_no_uplift_gives_an_empty_list_with_the_reason(shop):
    run = shop.run_targeting(uplift_bad=0, uplift_good=0, cost_per_contact=0)
    assert run.files["targets.csv"].read_text("utf-8-sig").startswith("customer,rank,score,")
    assert not run.member_ids
    assert describe_decision(run.summary) == ["Send nothing. With no uplift, a contact earns nothing."]


def test_the_spend_level_setting_scales_the_forecast(shop, default_run):
    unscaled = shop.run_targeting(policy="everybody", spend_level=1).summary
    halved = shop.run_targeting(policy="everybody", spend_level=0.5).summary
    assert halved.expected_spend == pytest.approx(unscaled.expected_spend / 2)
    assert halved.level.source == "setting"
    assert halved.level.spend_per_buyer == unscaled.level.spend_per_buyer / 2
    assert shop.run_targeting(spend_level=0.5).summary.contacts < default_run.summary.contacts


def test_the_control_group_does_not_depend_on_the_order_of_the_sales(default_run, tmp_path):
    simulate_sales().sample(frac=1, random_state=0).to_csv(tmp_path / "sales.csv", index=False)
    assert Shop(tmp_path).run_targeting().control.equals(default_run.control)


def test_the_next_campaign_has_a_different_control_group(shop, default_run, tmp_path, monkeypatch):
    launched_campaign = build_campaign_record(start=date(2030, 1, 1), end=date(2030, 1, 2))
    no_members = build_member_table(build_observed_campaign([1], [1]).members[:0])
    for module in (campaign_repository, calendar_constraints):
        monkeypatch.setattr(module, "list_campaigns", lambda _: [(tmp_path, launched_campaign)])
    for module in (campaign_repository, calendar_constraints, campaign_outcomes):
        monkeypatch.setattr(module, "read_groups", lambda *_: no_members)
    next_run = shop.run_targeting()
    shared_controls = set(next_run.control.customer) & set(default_run.control.customer)
    assert next_run.member_ids == default_run.member_ids
    expected_count = default_run.control.chance.sum()  # if the two draws are independent
    assert len(shared_controls) == pytest.approx(expected_count, abs=3 * expected_count**0.5)
    assert len(shared_controls) < default_run.summary.control


def test_sales_after_period_iv_do_not_affect_the_list(shop, default_run):
    simulate_sales(day_count=200).to_csv(shop.directory / "longer.csv", index=False)
    run = shop.run_targeting("longer.csv")
    assert run.summary == default_run.summary
    assert run.targets.equals(default_run.targets)


def test_new_economics_reuse_the_forecasts(shop, default_run):
    run = shop.run_targeting(cost_per_contact=1.23, uplift_good=0.0789, margin=0.456, spend_level=1.1)
    forecast_task_names = {value.name for value in vars(forecast_tasks).values() if isinstance(value, Task)}
    assert forecast_task_names
    assert not run.computed_tasks & forecast_task_names
    assert "select_targets" in run.computed_tasks
    assert run.summary.contacts < default_run.summary.contacts


def test_the_csv_has_each_targets_reason_and_escapes_formulas(run_without_control):
    rows = pd.read_csv(run_without_control.files["targets.csv"], dtype=str, keep_default_na=False)
    assert run_without_control.targets.customer[0] == FORMULA_ID
    assert rows.customer[0] == "'=1+1"
    assert rows.reason[0] == (
        "Top spender: comes about every 3 days, last seen 2023-06-10; spent 27,000 in 54 visits since 2023-01-02"
    )
    assert rows.customer[1:].str.fullmatch(r"0\d{3}").all()


def test_an_unknown_policy_is_rejected_with_the_closest_name():
    with pytest.raises(ValueError, match='Did you mean "last_spend"'):
        CampaignSettings(**CAMPAIGN, policy="last spend")


def test_customers_who_returned_everything_are_not_explored(shop):
    sales = simulate_sales()
    returned_lines = sales[sales.customer.str.endswith("7")]
    refunds = returned_lines.assign(amount=-returned_lines.amount)
    pd.concat([sales, refunds]).to_csv(shop.directory / "returns.csv", index=False)
    run = shop.run_targeting("returns.csv", explore_share=0.5, cost_per_contact=0.5)
    assert run.summary.exploration.contacts > 100
    assert not run.member_ids & set(returned_lines.customer)
