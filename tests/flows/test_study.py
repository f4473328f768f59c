"""The paper's procedure from CSV files to its tables, on small ledgers."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from flow_runner import computed_task_names, run_in_flow

from tillwise.analysis.profiles.component_names import COMPONENTS, PAPER_COMPONENTS
from tillwise.config.settings import Settings
from tillwise.flows.threshold_study import finish_study, start_study
from tillwise.runtime.errors import UserError
from tillwise.services.ingest.build_ledger import update_ledger
from tillwise.storage import store
from tillwise.tasks.profile_building import export_profiles, split_periods

CAMPAIGN = {"uplift_bad": 0.01, "uplift_good": 0.05, "cost_per_contact": 3, "margin": 1}
pytestmark = pytest.mark.usefixtures("opened_store")


def simulate_sales(customers=300, seed=0):
    """Four months of customers who differ in how often they come and how much they spend."""
    rng = np.random.default_rng(seed)
    customer = np.repeat(np.arange(customers), 1 + rng.poisson(rng.gamma(1, 25, customers)))
    category = rng.zipf(1.5, len(customer)) % 12
    return pd.DataFrame(
        {
            "customer": [f"c{number}" for number in customer],
            "date": np.datetime64("2024-01-01") + rng.integers(0, 121, len(customer)).astype("timedelta64[D]"),
            "category": [f"shelf {number}" for number in category],
            "quantity": rng.integers(1, 4, len(customer)),
            "amount": (rng.lognormal(2, 0.4, customers)[customer] * rng.gamma(3, 1, len(customer))).round(2),
        }
    )


def run_study(directory: Path, *extracts, **tables):
    directory.mkdir(exist_ok=True)
    for number, sales in enumerate(extracts):
        sales.to_csv(directory / f"sales-{number}.csv", index=False)
    source = {"path": directory / "sales-*.csv", "columns": {name: name for name in extracts[0]}}
    defaults = {"periods": {"length": "1 month", "start": "2024-01-01"}, "campaign": CAMPAIGN}
    settings = Settings.model_validate({"transactions": source} | defaults | tables)
    ledger = update_ledger(settings)

    def run_tasks():
        pending = start_study(ledger, split_periods(ledger.days, settings.periods, ()), settings.campaign, settings)
        study = finish_study(pending, settings.campaign)
        profiles = export_profiles(pending.profiles, ledger.customers)
        return study.model_copy(update={"files": study.files | {"profiles.parquet": profiles}})

    return run_in_flow(run_tasks)


def read_table(study, name):
    return store.read_frame(study.files[f"{name}.parquet"])


def test_period_iv_alone_changes_nothing_that_was_fitted(tmp_path):
    sales = simulate_sales()
    other = simulate_sales(400, seed=1)
    other = other.assign(amount=other.amount * 7, category=other.category.str.replace("shelf 1", "a new shelf"))
    changed = pd.concat([sales[sales.date < "2024-04-01"], other[other.date >= "2024-04-01"]])
    before = run_study(tmp_path / "a", sales)
    after = run_study(tmp_path / "b", changed)
    for name in ("study/components", "study/coefficients", "thresholds"):
        pd.testing.assert_frame_equal(read_table(before, name), read_table(after, name), rtol=1e-9)
    assert not read_table(before, "backtest").profit.equals(read_table(after, "backtest").profit)


def test_the_same_lines_in_another_order_or_split_over_files_give_the_same_tables(tmp_path):
    sales = simulate_sales()
    shuffled = sales.sample(frac=1, random_state=0)
    assert run_study(tmp_path / "a", sales).files == run_study(tmp_path / "b", shuffled[:999], shuffled[999:]).files


def test_the_study_covers_the_papers_grid_and_the_users_campaign(tmp_path):
    study = run_study(tmp_path, simulate_sales(), campaign=CAMPAIGN | {"top_percent": 25, "policy": "tree"})
    cases = read_table(study, "backtest").groupby(["scorer", "top_percent", "scenario", "rule"]).size()
    assert (cases == 1).all()
    assert [list(level) for level in cases.index.levels] == [
        ["lrm", "svm", "tree"],
        [5, 10, 15, 20, 25],
        ["a", "b", "c", "campaign", "d"],
        ["default", "hindsight", "z_star"],
    ]
    assert len(cases) == 3 * 5 * 5 * 3


def test_rolling_forward_fits_on_periods_iii_and_iv(tmp_path):
    sales = simulate_sales()
    march, april = (sales[sales.date.dt.month == month].groupby("customer").amount.sum() for month in (3, 4))
    good = april.nlargest(-(-len(april) // 10))
    coming = read_table(run_study(tmp_path, sales), "study/coming_thresholds").iloc[0]
    assert coming.good_share == pytest.approx(march.index.isin(good.index).mean())
    assert coming.theta_good == pytest.approx(good[good.index.isin(march.index)].mean())
    assert coming.theta_bad == pytest.approx(april.reindex(march.index.difference(good.index), fill_value=0).mean())


def test_pruning_keeps_no_close_pair_and_names_what_displaced_each(tmp_path):
    study = run_study(tmp_path, simulate_sales())
    correlations = read_table(study, "profiles").query("period == 'I'")[list(COMPONENTS)].corr().abs()
    summary = study.summary.components
    assert summary.kept[0] == "spend"
    assert (correlations.loc[list(summary.kept), list(summary.kept)] > 0.76).to_numpy().sum() == len(summary.kept)
    assert summary.displaced["purchase_days"] in summary.kept
    assert all(correlations.loc[displaced, kept] > 0.76 for displaced, kept in summary.displaced.items())
    assert sorted([*summary.kept, *summary.displaced, *summary.constant, *summary.absent]) == sorted(COMPONENTS)
    assert summary.absent == ("gender", "age")


def test_the_papers_components_can_be_forced_less_those_that_the_data_lacks(tmp_path):
    study = run_study(tmp_path, simulate_sales(), profiles={"components": "paper"})
    assert set(study.summary.components.kept) == set(PAPER_COMPONENTS) - {"gender", "age"}
    assert "correlated" in set(read_table(study, "study/components").query("kept").verdict)


def test_customer_date_and_amount_are_enough(tmp_path):
    study = run_study(tmp_path, simulate_sales()[["customer", "date", "amount"]])
    assert {"items", "a_spend", "focus_decile_1"} <= set(study.summary.components.absent)
    assert read_table(study, "profiles").pattern_similarity.isna().all()


def test_a_new_contact_cost_rebuilds_no_profile_and_trains_no_scorer(tmp_path, opened_store):
    run_study(tmp_path, simulate_sales())
    run_study(tmp_path, simulate_sales(), campaign=CAMPAIGN | {"cost_per_contact": 4})
    assert computed_task_names == ["fit_thresholds", "backtest_thresholds", "fit_thresholds"]


def test_an_unknown_focus_category_names_the_nearest(tmp_path):
    with pytest.raises(UserError, match='nearest category is "shelf 11"'):
        run_study(tmp_path, simulate_sales(), profiles={"focus_categories": ["shelf 111"]})


def test_a_period_is_half_open_and_nets_its_returns(tmp_path):
    lines = """customer,date,amount
        edge,2024-02-10 09:00,16
        edge,2024-02-29 23:59,15
        edge,2024-03-01 00:00,13
        undone,2024-02-05 09:00,50
        undone,2024-02-06 09:00,-50
        refunded,2024-02-06 09:00,-50
        spring,2024-03-09 23:30,1
        spring,2024-03-11 00:30,1"""
    special = pd.read_csv(io.StringIO(lines), skipinitialspace=True, parse_dates=["date"])
    study = run_study(tmp_path, pd.concat([simulate_sales()[list(special)], special]))
    profiles = read_table(study, "profiles").set_index(["customer", "period"])
    assert profiles.loc[("edge", "II"), ["spend", "days_since_last_purchase"]].tolist() == [31, 0]
    assert profiles.spend["edge", "III"] == 13
    assert profiles.loc[("undone", "II"), ["purchases", "spend", "spend_per_purchase"]].tolist() == [1, 0, 0]
    assert "refunded" not in profiles.index
    spring = profiles.loc["spring", "III"]
    assert spring.days_since_second_last_purchase - spring.days_since_last_purchase == 2
