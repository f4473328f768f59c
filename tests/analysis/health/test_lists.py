"""Tests which sales the health check allows to make a list."""

import re
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from simulated_sales import (
    add_leading_zeros,
    blank_ids,
    convert_to_cents,
    drop_rows,
    drop_two_stores,
    duplicate_rows,
    is_between,
    renumber_ids,
    replace_with_returns,
    simulate_year,
    summarize_activity,
)
from simulated_shops import SIMULATED_SHOPS

from tillwise.analysis.periods import define_periods
from tillwise.config.health import HealthSettings
from tillwise.config.study_settings import PeriodSettings
from tillwise.library import ledger_from_frame
from tillwise.report.messages import render_note
from tillwise.runtime.errors import UserError
from tillwise.runtime.errors.health_errors import DamagedSalesError
from tillwise.schemas.health_records import Cause
from tillwise.services.ingest.check_health import assess_sales

SALES = simulate_year()
OTHER_SALES = simulate_year(seed=1)


def check_sales(sales, length="3 months", **exemptions):
    ledger = ledger_from_frame(sales)
    periods = define_periods(ledger.days.day, PeriodSettings(length=length))
    health = ledger.assess_health(**exemptions)
    health.validate_for_list(periods)
    return health, periods


def get_list_error(sales, **exemptions):
    with pytest.raises(DamagedSalesError, match="No list was made") as raised:
        check_sales(sales, **exemptions)
    return raised.value


@pytest.mark.parametrize(
    ("damage", "first_date", "last_date", "pattern"),
    [
        (drop_two_stores, "11-01", "12-31", r"no sales from 2023-11-01 to 2023-12-31 at 2 of the stores"),
        (drop_rows, "10-05", "10-24", r"no sales from 2023-10-05 to 2023-10-24\. Files are missing"),
        (blank_ids, "11-01", "12-31", r"with a card is 0% .* from 2023-11-01 to 2023-12-31\. The card column"),
        (blank_ids, "01-01", "02-28", r"with a card is 0% .* from 2023-01-01 to 2023-02-28"),
        (
            convert_to_cents,
            "12-01",
            "12-31",
            r"about (9\d|10\d) times .* from 2023-12-01 to 2023-12-31\. .* another unit",
        ),
        (convert_to_cents, "01-01", "01-31", r"times its usual amount from 2023-01-01 to 2023-01-31"),
        (convert_to_cents, "08-09", "08-09", r"times its usual amount on 2023-08-09"),
        (add_leading_zeros, "11-01", "12-31", r"From 2023-11-01 on, known cards come back with other leading zeros"),
        (renumber_ids, "12-01", "12-31", r"From 2023-12-01 on, .* ids never seen before"),
        (duplicate_rows, "12-01", "12-31", r"more than once from 2023-12-01 to 2023-12-31\. .* exported twice"),
        (duplicate_rows, "01-01", "12-31", r"more than once from 2023-01-01 to 2023-12-31"),
    ],
)
def test_damage_stops_the_list_and_the_setting_that_it_names_accepts_it(damage, first_date, last_date, pattern):
    sales = damage(SALES, is_between(SALES, first_date, last_date))
    consequence, finding, remedy = str(get_list_error(sales)).splitlines()
    assert re.search(pattern, finding), consequence
    check_sales(sales, accepted_days=re.findall(r'"(.*?)"', remedy))


def test_the_loss_of_half_of_the_shop_is_detected_without_a_store_column():
    sales = drop_two_stores(SALES, is_between(SALES, "09-01", "10-31")).drop(columns="store")
    assert re.search(
        r"only (4|5)\d% of the usual lines from 2023-(08-3.|09-0.) to 2023-1(0-3|1-0)", str(get_list_error(sales))
    )


def test_one_stores_unit_is_found_and_its_name_stays_out_of_the_message():
    error = get_list_error(convert_to_cents(SALES, is_between(SALES, "10-01", "10-10") & (SALES.store == "S2")))
    assert "S2" not in str(error)
    assert error.examples == ('From 2023-10-01 to 2023-10-10: store "S2"',)


def test_a_month_exported_again_with_corrections_is_found():
    second_export = SALES[is_between(SALES, "10-01", "10-31")]
    second_export = second_export.assign(
        amount=second_export.amount + ~second_export.date.duplicated(), basket=second_export.basket + 10**6
    )
    assert "more than once from 2023-10-01 to 2023-10-31" in str(get_list_error(pd.concat([SALES, second_export])))


def test_amounts_that_lost_their_sign_do_not_silently_move_the_periods_back():
    flipped = SALES.assign(amount=SALES.amount.mask(is_between(SALES, "12-10"), -SALES.amount))
    assert "from 2023-12-10 to 2023-12-31, but hardly any" in str(get_list_error(flipped, length="8 weeks"))


def test_accepting_a_change_accepts_no_later_damage():
    sales = convert_to_cents(
        blank_ids(SALES, is_between(SALES, "06-01") & (SALES.store < "S2")), is_between(SALES, "11-01", "11-02")
    )
    assert "2023-06-01" not in str(get_list_error(sales, accepted_days=["from 2023-06-01"]))


def test_late_returns_move_no_period():
    sales = replace_with_returns(SALES, is_between(SALES, "12-01"))
    assert check_sales(sales, length="8 weeks")[1].studied[3].last == date(2023, 11, 30)
    summary = ledger_from_frame(sales).summary
    assert (summary.last_sale, summary.last_day) == (date(2023, 11, 30), date(2023, 12, 31))


def test_a_few_exchanges_among_late_returns_move_no_period_either():
    sales = simulate_year(3000).query("date < '2023-12-01' or basket % 500 == 0").drop_duplicates(["basket", "product"])
    sales = sales[(sales.date < "2023-12-01") | ~sales.date.duplicated()]
    assert ledger_from_frame(sales).summary.last_sale == date(2023, 11, 30)


def thin_baskets(get_probability):
    """Keep each basket with a probability that is a function of its day of the year."""
    draws = np.random.default_rng(1).random(SALES.basket.max() + 1)[SALES.basket]
    return SALES[draws < get_probability(SALES.date.dt.day_of_year)].drop(columns="store")


def assign_id_per_basket(sales):
    return sales.assign(customer="N" + sales.basket.astype("str"))


ORDINARY_SHOPS = {
    "growth": lambda: thin_baskets(lambda day: 0.2 + 0.8 * day / 365),
    "a summer trade": lambda: thin_baskets(lambda day: 0.6 - 0.4 * np.cos(day / 58)),
    "a promotion's end": lambda: thin_baskets(lambda day: np.where(day.between(250, 280), 1, 0.4)),
    "a week of low volume": lambda: thin_baskets(lambda day: np.where(day.between(320, 326), 0.1, 1)),
    "a week's holiday": lambda: drop_rows(SALES, is_between(SALES, "10-09", "10-15")),
    "closed on Sundays": lambda: SALES[SALES.date.dt.day_of_week < 6],
    "a half-price sale": lambda: SALES.assign(
        amount=SALES.amount / np.where(is_between(SALES, "11-01", "11-30"), 2, 1)
    ),
    "rising prices": lambda: SALES.assign(amount=SALES.amount * 1.05 ** (SALES.date.dt.day_of_year / 30)),
    "a store opens": lambda: drop_rows(SALES, is_between(SALES, "01-01", "09-30") & (SALES.store == "S0")),
    "a store closes": lambda: drop_rows(SALES, is_between(SALES, "10-01") & (SALES.store == "S0")),
    "stores are renamed": lambda: SALES.assign(store=SALES.store.mask(is_between(SALES, "10-01"), SALES.store + "x")),
    "an acquisition drive": lambda: pd.concat(
        [SALES, renumber_ids(OTHER_SALES, is_between(OTHER_SALES, "01-01")).query("date >= '2023-10-01'")]
    ),
    "the end of an acquisition drive": lambda: pd.concat(
        [SALES, assign_id_per_basket(OTHER_SALES.query("date < '2023-10-01'"))]
    ).drop(columns="store"),
    "a day twice": lambda: duplicate_rows(SALES, is_between(SALES, "12-05", "12-05")),
    "a small shop": lambda: simulate_year(60, visits=6),
}


@pytest.mark.parametrize("name", ORDINARY_SHOPS)
def test_an_ordinary_shop_gets_its_list(name):
    assert check_sales(ORDINARY_SHOPS[name](), length="12 weeks")[1].studied[3].last >= date(2023, 12, 25)


def test_immaterial_anomalies_get_notes():
    health, periods = check_sales(
        ORDINARY_SHOPS["a store closes"]()[lambda sales: ~is_between(sales, "11-07", "11-07")]
    )
    closed, gap = map(render_note, health.build_notes(periods.studied[0].start))
    assert 'from 2023-10-01 to 2023-12-31 at store "S0". It is taken to have closed' in closed
    assert "no sales on 2023-11-07" in gap


def test_a_countrys_holidays_and_listed_days_are_no_gap():
    sales = drop_rows(SALES, is_between(SALES, "09-29", "10-06"))  # China's Golden Week
    get_list_error(sales, length="6 weeks")
    check_sales(sales, length="6 weeks", country="CN")
    check_sales(sales, length="6 weeks", closed_days=pd.date_range("2023-09-29", "2023-10-06").date)


def test_a_closure_that_comes_every_year_is_a_season():
    summer = drop_rows(SALES, is_between(SALES, "08-01", "08-24"))
    get_list_error(summer)
    check_sales(pd.concat([summer.assign(date=summer.date - pd.Timedelta(days=364), basket=-summer.basket), summer]))


def get_members_error(sales, member_ids):
    ledger = ledger_from_frame(sales)
    periods = define_periods(ledger.days.day, PeriodSettings(length="3 months"))
    try:
        ledger.assess_health().validate_members(pa.array(member_ids), summarize_activity(sales), periods)
    except UserError as error:
        return error
    return None


def test_a_running_campaigns_members_must_keep_their_spelling():
    member_ids = SALES.customer.value_counts().index[:100].tolist()
    assert get_members_error(SALES, member_ids) is None
    error = get_members_error(add_leading_zeros(SALES, is_between(SALES, "12-31")), member_ids)
    assert "From 2023-12-31 on" in str(error)
    assert re.fullmatch(r"(\d{4}) is now 000\1", error.examples[0])
    assert "spelled in another way" in str(
        get_members_error(add_leading_zeros(SALES, is_between(SALES, "01-01")), member_ids)
    )
    assert "not in these sales" in str(get_members_error(renumber_ids(SALES, is_between(SALES, "01-01")), member_ids))
    assert "never seen before" in str(get_members_error(renumber_ids(SALES, is_between(SALES, "12-31")), member_ids))


def test_two_spellings_from_the_start_are_two_customers():
    sales = pd.concat([SALES, add_leading_zeros(OTHER_SALES, is_between(OTHER_SALES, "01-01"))])
    check_sales(sales)
    assert get_members_error(sales, SALES.customer.value_counts().index[:100].tolist()) is None


@pytest.mark.parametrize("days", ["August", "2024-02-30", "2024-03-02 to 2024-03-01", "from"])
def test_accepted_days_that_cannot_be_read_show_how_to_write_them(days):
    with pytest.raises(ValueError, match="2024-08-01 to 2024-08-21"):
        HealthSettings(accepted_days=[date(2024, 1, 1), days])


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", SIMULATED_SHOPS)
def test_an_irregular_undamaged_shop_gets_its_list(name, seed):
    sales = SIMULATED_SHOPS[name](seed)
    for length in ("4 weeks", "3 months"):
        health, _ = check_sales(sales, length)
    assert {anomaly.cause for anomaly in health.anomalies} <= {Cause.GAP, Cause.UNIT_CHANGE}


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (convert_to_cents, Cause.UNIT_CHANGE),
        (renumber_ids, Cause.RENUMBERED_IDS),
        (blank_ids, Cause.MISSING_IDS),
        (duplicate_rows, Cause.DUPLICATES),
    ],
)
@pytest.mark.parametrize("name", SIMULATED_SHOPS)
def test_damage_in_an_irregular_shop_is_detected_and_dated(name, damage, cause):
    sales = SIMULATED_SHOPS[name](0).astype({"customer": "str"})
    first_date = sales.date.max() - pd.Timedelta(days=60)
    anomalies = ledger_from_frame(damage(sales, sales.date >= first_date)).assess_health().anomalies
    latest_date = max(anomaly.first_date for anomaly in anomalies if anomaly.cause is cause)
    assert abs((latest_date - first_date.date()).days) <= 7


@pytest.mark.parametrize("columns", [list(SALES), ["customer", "date", "amount"]])
@pytest.mark.parametrize("month", [2, 7, 12])
def test_13_percent_of_a_month_exported_twice_is_blamed_on_that_month_alone(month, columns):
    is_duplicated = (SALES.date.dt.month == month) & (np.random.default_rng(0).random(len(SALES)) < 0.13)
    sales = duplicate_rows(SALES, is_duplicated)[columns]
    _, finding, _ = str(get_list_error(sales)).splitlines()
    assert re.match(r"About 1[1-5]% of the lines are there more than once", finding)
    dates = pd.to_datetime(re.findall(r"2023-\d\d-\d\d", finding))
    expected_dates = SALES.date[SALES.date.dt.month == month].agg(["min", "max"]).to_numpy()
    assert abs((dates - expected_dates).days.to_numpy()).max() <= 2


def test_four_whole_days_exported_twice_stop_the_list():
    error = get_list_error(duplicate_rows(SALES, is_between(SALES, "11-06", "11-09")))
    assert "more than once from 2023-11-06 to 2023-11-09" in str(error)


@pytest.mark.parametrize("damage", [convert_to_cents, duplicate_rows])
@pytest.mark.parametrize(("first_date", "last_date"), [("11-01", "11-30"), ("05-01", "08-31"), ("01-10", "03-31")])
def test_the_undamaged_days_around_damage_are_not_blamed(damage, first_date, last_date):
    anomalies = ledger_from_frame(damage(SALES, is_between(SALES, first_date, last_date))).assess_health().anomalies
    spans = {
        (f"{anomaly.first_date:%m-%d}", f"{anomaly.last_date:%m-%d}") for anomaly in anomalies if not anomaly.store
    }
    assert spans == {(first_date, last_date)}


def test_larger_quantities_at_the_same_prices_are_no_change_of_unit():
    quantities = np.where(is_between(SALES, "11-01"), 12, 1)
    sales = SALES.assign(amount=SALES.amount * quantities)
    assert "another unit" in str(get_list_error(sales))
    check_sales(sales.assign(quantity=quantities))


def test_a_season_of_expensive_products_is_no_change_of_unit():
    draws = np.random.default_rng(0).random(SALES.basket.max() + 1)[SALES.basket]
    is_expensive = draws < np.where(is_between(SALES, "11-01"), 0.95, 0.05)
    check_sales(SALES.assign(product=SALES["product"] + 100 * is_expensive, amount=SALES.amount * 10**is_expensive))


def test_a_tenth_of_the_lines_in_cents_is_detected():
    rows = is_between(SALES, "11-01", "11-30") & (SALES.basket % 10 == 0)
    assert "another unit" in str(get_list_error(convert_to_cents(SALES, rows).drop(columns="store")))


def test_a_missing_half_of_the_products_is_detected():
    sales = simulate_year(300, visits=40)
    sales = pd.concat([sales.assign(product=sales["product"] + 100 * index) for index in range(6)], ignore_index=True)
    sales = drop_rows(sales, is_between(sales, "09-01", "10-31") & (sales["product"] >= 300))
    assert "of the usual lines" in str(get_list_error(sales))


def test_renumbering_most_of_the_customers_is_detected():
    sales = simulate_year(4000)
    sales = renumber_ids(sales, is_between(sales, "11-01") & (sales.store != "S0"))
    assert re.search("From 2023-11-01 on, .* never seen before", str(get_list_error(sales)))


def test_sales_without_a_suspected_anomaly_are_not_read_again():
    ledger = ledger_from_frame(SALES.drop(columns="store"))
    health = assess_sales(ledger.store_days, ledger.card_days, None, lambda: pytest.fail("The lines were read."))
    assert health.anomalies == []


def test_trial_orders_are_no_baseline_for_the_first_week_of_trade():
    sales = SIMULATED_SHOPS["Young"](0)
    check_sales(sales[sales.date <= "2021-05-06"], length="14 days")
