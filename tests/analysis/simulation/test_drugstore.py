from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tillwise.analysis.simulation.drugstore import Drugstore
from tillwise.analysis.simulation.responders import Promotion
from tillwise.config.simulation import RESPONDERS

FIRST_DAY = date(2002, 7, 1)
LAST_DAY = date(2003, 6, 30)

# Mizuno et al., table 4.2: π -> (θ_B, θ_G) in January to March, and in April to June.
TABLE_4_2 = {
    1: {5: (6982.9, 40758.5), 10: (6066.4, 32121.1), 15: (5366.6, 27402.0), 20: (4787.5, 24207.8)},
    2: {5: (6711.1, 40318.5), 10: (5817.4, 31554.8), 15: (5140.7, 26811.3), 20: (4584.5, 23617.7)},
}


def simulate_lines(shop, first=FIRST_DAY, last=LAST_DAY, promotions=()):
    return pa.concat_tables(lines for _, lines in shop.simulate_sales(first, last, promotions)).to_pandas()


@pytest.fixture(scope="module")
def year():
    shop = Drugstore(seed=7)
    products = shop.list_products().astype({"category": "category"})[["product", "category"]]
    lines = (
        simulate_lines(shop)
        .merge(products)
        .merge(shop.list_customers(LAST_DAY).astype({"gender": "category"}), how="left")
    )
    return lines.assign(quarter=lines.sold_at.dt.quarter)


@pytest.mark.slow
class TestAtThePapersSize:
    def test_totals_are_the_papers(self, year):
        assert year.card.nunique() == pytest.approx(64_453, rel=0.05)
        assert len(year) == pytest.approx(2_362_163, rel=0.05)
        assert year.amount.sum() == pytest.approx(1.56e9, rel=0.05)
        assert year.category.nunique() == 96

    @pytest.mark.parametrize("quarter", TABLE_4_2)
    def test_mean_spends_are_those_of_table_4_2(self, year, quarter):
        spend = year[year.quarter == quarter].groupby("card").amount.sum()
        spend = spend[spend > 0].sort_values(ascending=False).to_numpy()
        for percent, expected in TABLE_4_2[quarter].items():
            good, bad = np.split(spend, [len(spend) * percent // 100])
            assert (bad.mean(), good.mean()) == pytest.approx(expected, rel=0.1)

    def test_cosmetics_are_the_two_largest_categories_of_every_quarter(self, year):
        for _, sales in year.groupby(["quarter", "category"]).amount.sum().unstack().iterrows():
            assert list(sales.nlargest(2).index) == ["Basic cosmetics", "Make-up cosmetics"]

    def test_about_three_in_ten_buy_seven_times_a_quarter(self, year):
        purchases = year[year.amount > 0].groupby(["quarter", "card"]).receipt.nunique()
        assert (purchases >= 7).mean() == pytest.approx(0.3, abs=0.04)

    def test_customers_come_and_go(self, year):
        first, last = (set(year.card[year.quarter == quarter].dropna().unique()) for quarter in (3, 2))
        assert len(last) == pytest.approx(len(first), rel=0.05)
        assert 0.15 < len(last - first) / len(last) < 0.4

    def test_season_weekend_and_gender_shape_the_sales(self, year):
        colds = year[year.category == "Cold remedies"].groupby("quarter").size()
        assert colds[1] > 2 * colds[3]
        weekdays = year.groupby(year.sold_at.dt.day_of_week).size()
        assert weekdays[6] > 1.15 * weekdays[2]
        make_up = (year.category == "Make-up cosmetics").groupby(year.gender).mean()
        assert make_up["F"] > 3 * make_up["M"]

    def test_a_few_sales_are_anonymous_or_returned(self, year):
        assert 0.01 < year.card.isna().mean() < 0.05
        assert 0.001 < (year.amount < 0).mean() < 0.01
        assert (year.groupby("receipt").card.nunique() <= 1).all()


def test_the_requested_date_range_changes_no_day():
    whole = simulate_lines(Drugstore(200, seed=3), last=date(2003, 8, 15))
    pieces = [
        simulate_lines(Drugstore(200, seed=3)),
        simulate_lines(Drugstore(200, seed=3), date(2003, 7, 1), date(2003, 8, 15)),
    ]
    pd.testing.assert_frame_equal(pd.concat(pieces, ignore_index=True), whole)


def test_another_seed_is_another_shop():
    assert (
        simulate_lines(Drugstore(200, 1), last=FIRST_DAY).amount.sum()
        != simulate_lines(Drugstore(200, 2), last=FIRST_DAY).amount.sum()
    )


def test_a_promotion_adds_its_uplift_for_its_customers_and_days_and_changes_nothing_else():
    shop = Drugstore(8000)
    first = date(2002, 7, 10)
    last = date(2002, 8, 20)
    end = date(2002, 8, 31)
    customer_ids = shop.list_customers(FIRST_DAY).card[::2]
    lines = simulate_lines(shop, last=end, promotions=[Promotion(customer_ids.astype(str).tolist(), first, last, 0.5)])
    is_treated = lines.card.isin(customer_ids) & lines.sold_at.dt.date.between(first, last)

    assert not lines.promoted[~is_treated].any()
    assert lines.amount[lines.promoted].sum() / lines.amount[is_treated & ~lines.promoted].sum() == pytest.approx(
        0.5, 0.1
    )
    columns = ["card", "sold_at", "product", "amount"]
    pd.testing.assert_frame_equal(
        lines[~lines.promoted].reset_index()[columns], simulate_lines(shop, last=end)[columns]
    )


@pytest.mark.parametrize("responders", [*RESPONDERS, "baby nappies"])
def test_the_true_effect_is_what_a_promotion_causes_on_average_and_only_responders_come(responders):
    shop = Drugstore(5000)
    first = date(2003, 6, 25)
    last = date(2003, 7, 6)
    promotion = Promotion(
        [*shop.list_customers(last).card[::2].astype(str), "unknown id"], first, last, 10.0, responders
    )
    true_effects = shop.compute_true_effect(promotion)
    lines = simulate_lines(shop, first, last, [promotion]).query("promoted")

    assert lines.amount.sum() == pytest.approx(true_effects.sum(), rel=0.1)
    assert (true_effects[lines.card.astype(int).astype(str)] > 0).all()
    assert ((true_effects > 0).mean() < 0.4) == (responders != "everybody")


def test_the_lapsed_who_are_won_back_would_not_have_come():
    shop = Drugstore(1000)
    first = date(2003, 3, 1)
    last = date(2003, 3, 31)
    lines = simulate_lines(
        shop, first, last, [Promotion(shop.list_customers(last).card.astype(str), first, last, 1.0, "lapsed")]
    )
    assert lines.promoted.any()
    assert not set(lines.card[lines.promoted]) & set(lines.card[~lines.promoted & (lines.amount > 0)])


def test_branches_change_no_sale_and_most_visits_go_to_the_home_branch():
    plain, spread = (simulate_lines(Drugstore(300, branches=count), last=date(2002, 9, 30)) for count in (0, 4))
    pd.testing.assert_frame_equal(spread.drop(columns="branch"), plain)
    assert set(spread.branch) == {"S1", "S2", "S3", "S4"}
    assert (spread.groupby("receipt").branch.nunique() == 1).all()
    assert pd.crosstab(spread.card, spread.branch).max(axis=1).sum() / spread.card.count() == pytest.approx(
        0.89, abs=0.04
    )


def test_pulled_forward_spend_is_missing_after_the_promotion_and_only_for_its_contacts():
    shop = Drugstore(customers=3000, seed=1)
    contact_ids = [str(2_000_000_001 + index) for index in range(0, 3000, 2)]
    promotion = Promotion(contact_ids, date(2002, 8, 1), date(2002, 8, 14), uplift=0, pull_forward=0.5)

    def sum_spend(promotions):
        days = shop.simulate_sales(date(2002, 8, 1), date(2002, 9, 11), promotions)
        lines = pd.concat(table.to_pandas() for _, table in days)
        is_contact = lines.card.isin(list(map(int, contact_ids)))
        return lines.groupby([is_contact, lines.sold_at >= "2002-08-15"]).amount.sum()

    baseline = sum_spend([])
    change = sum_spend([promotion]) - baseline
    assert (change[False] == 0).all()
    assert change[True, True] / baseline[True, True] == pytest.approx(-0.5, abs=0.06)
    assert change[True, False] == pytest.approx(-change[True, True], rel=0.2)
