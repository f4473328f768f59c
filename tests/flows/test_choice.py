import json
from itertools import pairwise

import pandas as pd
import pytest
from choice_lists import get_confusion_cells, recount_confusion_cells, simulate_aisle_sales, simulate_repeat_sales
from flow_runner import computed_task_names, run_subflow

from tillwise.config.settings import load_settings
from tillwise.flows import choice as choice_flow
from tillwise.flows.choice import choice
from tillwise.flows.ranking_steps import collect_buyers
from tillwise.library import ChoiceSettings, ChoiceSpace
from tillwise.runtime.errors import UnsupportedError, UserError
from tillwise.schemas.partitions import SLOT_COUNT
from tillwise.storage import store

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def sales():
    return simulate_aisle_sales(customer_count=200)


@pytest.fixture
def choice_runner(tmp_path, opened_store):
    """A function that runs the flow with `choice_toml` under `[choice]`, and returns its summary and its tables."""

    def run_flow(sales, choice_toml="dimensions = 4"):
        sales.to_csv(tmp_path / "sales.csv", index=False)
        columns = "\n".join(f'{name} = "{name}"' for name in sales)
        text = f'[transactions]\npath = "sales.csv"\n[transactions.columns]\n{columns}\n[choice]\n{choice_toml}'
        (tmp_path / "tillwise.toml").write_text(text)
        result = run_subflow(choice, load_settings(tmp_path / "tillwise.toml"))
        tables = {
            path.removeprefix("choice/").removesuffix(".parquet"): store.read_frame(table_ref)
            for path, table_ref in result.files.items()
        }
        return result.summary, tables

    return run_flow


def test_the_counts_can_be_recounted_from_the_published_tables(choice_runner, sales):
    summary, tables = choice_runner(sales, "dimensions = 4\nmin_products = 12")
    assert get_confusion_cells(summary.counts) == recount_confusion_cells(sales, tables["buyers"], tables["products"])
    assert summary.light_buyers == (sales.groupby("customer").size() < 12).sum() == tables["buyers"].light.sum()
    assert tables["recommendations"].groupby("customer").size().to_dict() == dict.fromkeys(sales.customer, 10)


def test_the_flow_and_the_library_agree(choice_runner, sales):
    offers = choice_runner(sales)[1]["recommendations"].sort_values(["customer", "rank"], ignore_index=True)
    pd.testing.assert_frame_equal(offers, ChoiceSpace.fit(sales, ChoiceSettings(dimensions=4)).recommend())


def test_the_number_of_buckets_changes_no_table(choice_runner, monkeypatch):
    def compute_sorted_tables():
        tables = choice_runner(simulate_repeat_sales(customers=120, days=120))[1]
        return {name: table.sort_values(list(table)[:2], ignore_index=True) for name, table in tables.items()}

    expected = compute_sorted_tables()
    monkeypatch.setattr(choice_flow, "collect_buyers", collect_in_three_buckets)
    for name, table in compute_sorted_tables().items():
        pd.testing.assert_frame_equal(table, expected[name], check_exact=True)


def collect_in_three_buckets(ledger, buyer):
    (bucket,) = ledger.buckets
    buckets = tuple(bucket.model_copy(update={"slots": slots}) for slots in pairwise((0, 300, 600, SLOT_COUNT)))
    return collect_buyers(ledger.model_copy(update={"buckets": buckets}), buyer)


def test_changing_the_recommendation_count_reuses_the_cached_fit(choice_runner, sales):
    choice_runner(sales)
    choice_runner(sales, "dimensions = 4\nrecommendations = 3")
    assert computed_task_names == ["rank_products", "join_rankings"]


def test_baskets_and_products_alone_are_enough(choice_runner, sales):
    summary, tables = choice_runner(sales[["customer", "product"]].rename(columns={"customer": "basket"}))
    assert (summary.buyer, summary.agreement, summary.held_out.split) == ("basket", None, "random")
    assert set(tables["buyers"].buyer) == set(sales.customer)


def test_a_space_of_baskets_still_recommends_to_customers(choice_runner, sales):
    sales = sales.drop(columns="date").assign(basket=sales.customer + "-" + sales.date.dt.quarter.astype("str"))
    _, tables = choice_runner(sales, 'dimensions = 4\nbuyer = "basket"')
    assert set(tables["buyers"].buyer) == set(sales.basket)
    assert set(tables["recommendations"].customer) == set(sales.customer)
    assert tables["recommendations"].merge(sales).empty


def test_opt_outs_and_excluded_categories_appear_nowhere(choice_runner, sales, tmp_path):
    (tmp_path / "out.csv").write_text("card\nc007\n")
    sales = sales.copy()
    sales.loc[sales.index[sales["product"] == "p001"][0], "category"] = "aisle 2"
    _, tables = choice_runner(sales, 'dimensions = 4\n[exclude]\ndo_not_contact = "out.csv"\ncategories = ["aisle 2"]')
    excluded = {"c007", *sales["product"][sales.category == "aisle 2"]}
    assert not any(table.isin(excluded).any(axis=None) for table in tables.values())


def test_never_offer_products_are_replaced_by_others(choice_runner, sales):
    unrestricted = choice_runner(sales, "dimensions = 4\nrecommendations = 8")[1]["recommendations"]
    excluded = unrestricted["product"].value_counts().index[:3].tolist()
    offers = choice_runner(sales, f"dimensions = 4\nrecommendations = 5\nnever_offer = {excluded}")[1][
        "recommendations"
    ]
    assert (offers.groupby("customer").size() == 5).all()
    assert not offers["product"].isin(excluded).any()
    with pytest.raises(UserError, match='nearest is "p001"'):
        choice_runner(sales, 'dimensions = 4\nnever_offer = "p001x"')


def test_buying_nothing_has_coordinates_but_is_never_recommended(choice_runner, sales):
    summary, tables = choice_runner(
        sales, 'dimensions = 3\nmodel = "option"\nnothing_option = true\nrecommender = "space"'
    )
    assert sorted(tables["nothing"].category) == sorted(set(sales.category))
    assert summary.products == len(tables["products"])
    assert set(tables["recommendations"]["product"]) <= set(tables["products"]["product"])
    assert tables["recommendations"].merge(sales).empty


def test_two_named_categories_are_tested_for_a_line(choice_runner, sales):
    summary, tables = choice_runner(sales, 'dimensions = 2\nline = ["aisle 0", "aisle 1"]')
    bought_in_both = sales[sales.category.isin(["aisle 0", "aisle 1"])].groupby("customer").category.nunique() == 2
    assert summary.line.buyers == bought_in_both.sum()
    assert summary.line.obstacle == "cycle"
    assert tables["line"].x.isna().all()
    with pytest.raises(UserError, match='Did you mean "aisle 1"'):
        choice_runner(sales, 'line = ["aisle 0", "isle 1"]')


def test_a_single_product_is_unsupported(choice_runner, sales):
    with pytest.raises(UnsupportedError, match="two products"):
        choice_runner(sales.assign(product="only"))


@pytest.mark.parametrize(
    "model", [("product-model", "--products", 300, "--bought", 40, 60), ("option-model", "--nothing")]
)
def test_a_planted_list_is_recovered_through_the_commands(tillwise, tmp_path, model):
    tillwise("simulate", *model, "--customers", 150, cwd=tmp_path)
    summary = json.loads(tillwise("run", "planted/tillwise.toml", "--only", "choice", "--json", cwd=tmp_path).stdout)
    assert summary["choice"]["dimensions"] in (2, 3)
    output = tillwise("simulate", "recovery", "planted", cwd=tmp_path).stdout
    assert float(output.removeprefix("150 buyers: ").partition("%")[0]) > 85
    assert "never replaced" in tillwise("simulate", *model, cwd=tmp_path, status=2).stderr
