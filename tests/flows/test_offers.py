"""Slates and coupons in a whole run, and on through launch and measure."""

import pandas as pd
import pytest
from choice_lists import simulate_repeat_sales
from flow_runner import run_pipeline
from running import replace_in_file

from tillwise.library import ChoiceSettings, ChoiceSpace, allocate_coupons
from tillwise.report.coupon_results import format_coupon_results
from tillwise.runtime.errors import UserError
from tillwise.runtime.errors.offers_errors import CouponStockError, UnderageOfferError
from tillwise.services.launch import launch_campaign
from tillwise.services.measure import measure_campaigns

pytestmark = pytest.mark.slow

SALES = simulate_repeat_sales(days=224)
PAST_SALES = SALES[SALES.date < "2024-07-15"]
COUPONS = pd.DataFrame(
    {
        "coupon": ["R", "T"],
        "product": ["p121", "p002"],
        "value": [0.5, 1],
        "stock": [30, 20],
        "aim": ["reward", "trial"],
    }
)
OFFER_COLUMNS = ["offer_1", "offer_2", "offer_3"]
SETTINGS = """
[transactions]
path = "sales.csv"
columns = { customer = "customer", product = "product", category = "category", date = "date", amount = "amount" }
[exclude]
categories = []
[periods]
length = "28 days"
[choice]
dimensions = 3
[coupons]
path = "coupons.csv"
[campaign]
uplift_bad = 0.2
uplift_good = 0.2
cost_per_contact = 0.1
margin = 1
policy = "value"
explore_share = 0
"""
EMAIL_SETTINGS = SETTINGS + '[actions.email]\nchannel = "email"\n'


@pytest.fixture
def settings_path(tmp_path):
    PAST_SALES.to_csv(tmp_path / "sales.csv", index=False)
    COUPONS.to_csv(tmp_path / "coupons.csv", index=False)
    (tmp_path / "tillwise.toml").write_text(SETTINGS)
    return tmp_path / "tillwise.toml"


def read_table(run, name):
    return pd.read_parquet(run.run_dir / f"{name}.parquet")


def melt_offers(run):
    return read_table(run, "targets").melt("customer", OFFER_COLUMNS, value_name="product").dropna()


def test_the_flow_and_the_library_make_the_same_offers(settings_path):
    sales = PAST_SALES.assign(parent_product=PAST_SALES["product"].str[1:].astype(int) // 2 + 1)
    sales.to_csv(settings_path.with_name("sales.csv"), index=False)
    replace_in_file(settings_path, 'amount = "amount"', 'amount = "amount", parent_product = "parent_product"')
    cheap_coupons = COUPONS.assign(value=0.001)  # within every contact's gain, which the library does not know
    cheap_coupons.to_csv(settings_path.with_name("coupons.csv"), index=False)
    replace_in_file(settings_path, "[choice]", '[goal]\ncategories = ["staples"]\n[choice]')
    run = run_pipeline(settings_path, only=None)
    assert run.slates.led_by_goal == run.campaign.contacts > 0
    space = ChoiceSpace.fit(sales, ChoiceSettings(dimensions=3))
    targets = read_table(run, "targets")
    assert run.choice.hit_rates == space.hit_rates
    assert run.choice.counts == space.counts
    for name, expected in {"recommendations": space.recommend(), "buy_again": space.buy_again()}.items():
        assert read_table(run, f"choice/{name}").to_dict("list") == expected.to_dict("list")
    for name in ("buyers", "products", "neighbours", "clusters"):
        pd.testing.assert_frame_equal(read_table(run, f"choice/{name}"), getattr(space, name))
    slates = space.slates(targets.customer, categories=["staples"])
    pd.testing.assert_frame_equal(targets[slates.columns], slates)
    coupons = read_table(run, "coupons").query("contacted").drop(columns="contacted").reset_index(drop=True)
    pd.testing.assert_frame_equal(coupons, allocate_coupons(sales, cheap_coupons, targets.customer, days=28))


def test_a_short_history_is_ranked_by_the_space_with_a_note(settings_path):
    SALES[SALES.date < "2024-01-22"].to_csv(settings_path.with_name("sales.csv"), index=False)
    run = run_pipeline(settings_path, only="choice")
    assert run.choice.recommender == "space"
    assert "Ranking needs 4 weeks of sales" in (run.run_dir / "summary.json").read_text(encoding="utf-8")
    assert "The space ranks instead" in (run.run_dir / "report.html").read_text(encoding="utf-8")


def test_coupons_get_what_the_contacts_leave_and_the_what_if_matches_reruns(settings_path):
    def run_with_budget(budget):
        settings_path.write_text(SETTINGS + ("" if budget is None else f"budget = {budget}\n"))
        return run_pipeline(settings_path)

    unlimited_run = run_with_budget(None)
    unlimited = unlimited_run.campaign
    contact_cost = 0.1 * unlimited.contacts
    run = run_with_budget(contact_cost + unlimited.coupon_cost / 2)
    summary = run.campaign
    mailed = read_table(run, "coupons").query("contacted").merge(COUPONS)
    assert summary.contacts == unlimited.contacts
    assert 0 < (mailed.chance * mailed.value).sum() == pytest.approx(summary.coupon_cost) == run.coupons.expected_cost
    assert summary.budget - 1 < summary.cost == pytest.approx(contact_cost + summary.coupon_cost)
    assert summary.cost <= summary.budget
    assert summary.expected_profit == pytest.approx(0.2 * summary.expected_spend - summary.cost)

    scenarios = read_table(run, "campaign/scenarios").query("uplift_factor == 1 and cost_factor == 1")
    tight_scenario = scenarios[scenarios.budget < contact_cost / 2].iloc[-1]
    tight = run_with_budget(tight_scenario.budget).campaign
    assert tight.contacts == pytest.approx(tight.budget / 0.1, abs=2)
    for scenario, rerun in ((tight_scenario, tight), (scenarios.iloc[-2], unlimited)):
        expected = [rerun.contacts, rerun.cost, rerun.expected_profit]
        assert [scenario.contacts, scenario.cost, scenario.profit] == pytest.approx(expected, rel=0.03)


def test_a_campaign_is_charged_its_redemptions_and_the_next_one_has_other_offers(settings_path):
    first_run = run_pipeline(settings_path, only=None)
    campaign_directory = launch_campaign(first_run.run_dir, "july")
    mailing = pd.read_csv(campaign_directory / "mailing.csv")
    redemptions = mailing.loc[mailing.coupon_1 == "R", ["customer"]][:4].assign(coupon="R")
    redemptions_path = settings_path.with_name("redemptions.csv")
    redemptions.to_csv(redemptions_path, index=False)
    SALES.to_csv(settings_path.with_name("sales.csv"), index=False)
    measurement = measure_campaigns([campaign_directory], redemptions=redemptions_path)
    assert [result.redeemers for result in measurement.coupons] == [4, 0]
    assert measurement.discounts == pytest.approx(2)
    assert any("4 of 30 used it" in line for line in format_coupon_results(measurement.coupons, str))
    assert measure_campaigns([campaign_directory]).discounts == pytest.approx(2)
    redemptions.assign(customer="unknown").to_csv(redemptions_path, index=False)
    with pytest.raises(UserError, match="no line has a customer and a coupon of the mailing"):
        measure_campaigns([campaign_directory], redemptions=redemptions_path)

    assert run_pipeline(settings_path).campaign.contacts == 0  # the measured uplift is zero
    replace_in_file(settings_path, "explore_share = 0", "explore_share = 0.3")
    first_offers = melt_offers(first_run)
    second_offers = melt_offers(run_pipeline(settings_path, only=None))
    assert second_offers.customer.isin(first_offers.customer).sum() > 30
    assert first_offers.merge(second_offers, on=["customer", "product"]).empty


def test_a_coupon_whose_product_was_excluded_after_the_run_is_not_launched(settings_path):
    run = run_pipeline(settings_path)
    replace_in_file(settings_path, "[choice]", '[choice]\nnever_offer = "staples"')
    with pytest.raises(UserError, match='coupon "R"'):
        launch_campaign(run.run_dir, "july")


def test_overlapping_campaigns_share_the_stock_in_the_run_and_at_launch(settings_path):
    COUPONS.assign(stock=[10, 20]).to_csv(settings_path.with_name("coupons.csv"), index=False)
    letter_draft = run_pipeline(settings_path)
    COUPONS.to_csv(settings_path.with_name("coupons.csv"), index=False)
    email_settings_path = settings_path.with_name("email.toml")
    email_settings_path.write_text(EMAIL_SETTINGS)
    stale_email_draft = run_pipeline(email_settings_path)

    launch_campaign(letter_draft.run_dir, "letter")
    with pytest.raises(CouponStockError, match=r'"R" has a stock of 30.*gives out 30.*"letter"\) have issued 10'):
        launch_campaign(stale_email_draft.run_dir, "email")

    email_draft = run_pipeline(email_settings_path)
    coupon_use = read_table(email_draft, "coupon-use")
    assert coupon_use[["stock", "given_elsewhere", "given"]].to_numpy().tolist() == [[30, 10, 20], [20, 20, 0]]
    mailing = pd.read_csv(launch_campaign(email_draft.run_dir, "email") / "mailing.csv")
    assert mailing.filter(like="coupon_").stack().value_counts().to_dict() == {"R": 20}


def test_no_coupon_is_mailed_or_charged_while_sensitive_categories_are_undecided(settings_path):
    replace_in_file(settings_path, "categories = []", "")
    run = run_pipeline(settings_path)
    assert run.coupons.given > 0
    campaign_directory = launch_campaign(run.run_dir, "july")
    assert pd.read_csv(campaign_directory / "mailing.csv").filter(like="coupon").columns.empty
    assert not list(campaign_directory.glob("coupon*"))
    assert (pd.read_parquet(campaign_directory / "groups.parquet").coupon_cost == 0).all()
    assert "names no products or coupons" in (campaign_directory / "campaign.json").read_text(encoding="utf-8")


def test_minors_get_no_alcohol_in_a_run_and_launch_rechecks_their_ages(settings_path):
    sales = PAST_SALES.replace({"category": {"staples": "Beer", "shelf 1": "Beer"}})
    is_minor = sales.customer < "c150"
    sales.assign(age=is_minor.map({True: 16, False: 40})).to_csv(settings_path.with_name("sales.csv"), index=False)
    replace_in_file(settings_path, 'amount = "amount"', 'amount = "amount", age = "age"')
    run = run_pipeline(settings_path, only=None)
    coupons = read_table(run, "coupons").merge(COUPONS)
    for offers in (melt_offers(run), read_table(run, "choice/buy_again"), coupons):
        recipients = offers.customer[offers["product"].isin(sales["product"][sales.category == "Beer"])]
        assert len(recipients) > 0
        assert not recipients.isin(sales.customer[is_minor]).any()

    sales.assign(age=16).to_csv(settings_path.with_name("sales.csv"), index=False)
    with pytest.raises(UnderageOfferError):
        launch_campaign(run.run_dir, "july")

    holds_beer_coupon = sales.customer.isin(coupons.customer[coupons.coupon == "R"])
    ages = holds_beer_coupon.map({True: 40, False: 16})
    sales.assign(age=ages).to_csv(settings_path.with_name("sales.csv"), index=False)
    beer_products = sales["product"][sales.category == "Beer"]
    minors = sales.loc[~holds_beer_coupon, ["customer"]].drop_duplicates()
    drafted_offers = melt_offers(run).merge(minors)
    mailing = pd.read_csv(launch_campaign(run.run_dir, "july") / "mailing.csv")
    mailed_offers = mailing.melt("customer", OFFER_COLUMNS, value_name="product").merge(minors)
    is_beer = drafted_offers["product"].isin(beer_products)
    assert is_beer.any()
    assert sorted(mailed_offers["product"].dropna()) == sorted(drafted_offers["product"][~is_beer])
