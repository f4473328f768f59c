import numpy as np
import pandas as pd
import pytest
from observed import draw_groups, select_top_half, simulate_weekly_sales

from tillwise.library import (
    Period,
    UserError,
    forecast_value,
    ledger_from_frame,
    measure_campaign,
    profile_customers,
    score_customers,
)

TERMS = {"start": "2024-03-01", "end": "2024-03-28", "margin": 0.5, "cost_per_contact": {"card": 2, "mail": 0.5}}
NO_VERDICT = "no verdict: not shown to be random"


@pytest.fixture(scope="module")
def groups():
    return draw_groups(["card", "mail", "control"])


@pytest.fixture(scope="module")
def sales(groups):
    """A card adds 2.50 to each of the campaign's four weekly visits, and a mail adds nothing."""
    sales = simulate_weekly_sales()
    has_card = sales.customer.isin(groups.customer[groups.group == "card"])
    sales.loc[has_card & sales.date.between(TERMS["start"], TERMS["end"]), "amount"] += 2.5
    return sales


@pytest.fixture(scope="module")
def ledger(sales):
    return ledger_from_frame(sales)


@pytest.fixture(scope="module")
def rescaled_ledger(sales):
    """March is in cents."""
    return ledger_from_frame(sales.assign(amount=sales.amount.mask(sales.date.dt.month == 3, sales.amount * 100)))


def test_each_action_gets_its_own_lift_and_profit(sales, groups):
    summary = measure_campaign(sales, groups, **TERMS)
    sizes = groups.group.value_counts()
    results = {group.name: group for group in summary.groups}
    assert (results["card"].lift.value, results["mail"].lift.value) == pytest.approx((10, 0), abs=0.5)
    assert results["card"].profit.low < sizes["card"] * (0.5 * 10 - 2) < results["card"].profit.high
    assert summary.cost == 2 * sizes["card"] + 0.5 * sizes["mail"]
    assert (summary.verdict, summary.decision) == ("paid", "change")
    assert summary.advice[0].startswith("It paid, but not for mail.")
    assert summary.comparisons[0].low < (0.5 * 0 - 0.5) - (0.5 * 10 - 2) < summary.comparisons[0].high


def test_spend_that_was_pulled_forward_is_not_called_paid(sales, groups):
    has_card = sales.customer.isin(groups.customer[groups.group == "card"])
    is_later = has_card & sales.date.between("2024-03-29", "2024-04-25")
    summary = measure_campaign(
        sales.assign(amount=sales.amount - 2.5 * is_later), groups[groups.group != "mail"], **TERMS
    )
    assert (summary.lift, summary.carryover.value) == pytest.approx((10, -10), abs=1)
    assert (summary.verdict, summary.provisional) == ("did not pay", False)


def test_groups_that_were_drawn_with_unequal_propensities_need_them(sales, ledger):
    usual_spend = sales[sales.date < TERMS["start"]].groupby("customer").amount.mean()
    propensity = 0.1 + 0.8 * usual_spend.rank(pct=True)
    is_contacted = np.random.default_rng(5).random(len(propensity)) < propensity
    drawn = pd.DataFrame({"group": np.where(is_contacted, "mail", "control"), "propensity": propensity}).reset_index()
    assert measure_campaign(ledger, drawn.drop(columns="propensity"), **TERMS).verdict == NO_VERDICT
    summary = measure_campaign(ledger, drawn, **TERMS)
    assert summary.random
    assert summary.lift_low < 0 < summary.lift_high
    with pytest.raises(UserError, match="not a probability"):
        measure_campaign(ledger, drawn.assign(propensity=propensity * 100), **TERMS)


@pytest.mark.parametrize(
    ("start", "message"), [("2024-03-01", "was not a random test"), ("2024-01-01", "Only 0 of its 600 members")]
)
def test_selected_groups_get_no_verdict_with_or_without_earlier_sales(sales, ledger, start, message):
    summary = measure_campaign(ledger, select_top_half(sales, "card"), **TERMS | {"start": start})
    assert (summary.verdict, summary.campaigns[0].verdict, summary.random) == (NO_VERDICT, NO_VERDICT, False)
    assert summary.decision == "test with more held out"
    assert message in summary.notes[0]


@pytest.mark.parametrize("cost_per_contact", [TERMS["cost_per_contact"], 1])
def test_group_labels_are_read_in_any_letter_case(ledger, groups, cost_per_contact):
    terms = TERMS | {"cost_per_contact": cost_per_contact}
    mixed_case = groups.assign(group=groups.group.mask(groups.index % 3 == 0, groups.group.str.title() + " "))
    assert measure_campaign(ledger, mixed_case, **terms) == measure_campaign(ledger, groups, **terms)


def test_repeated_rows_and_ids_of_mixed_types_count_once(ledger, groups):
    repeated = pd.concat([groups, groups.head(50).astype({"customer": str})])
    assert measure_campaign(ledger, repeated, **TERMS) == measure_campaign(ledger, groups, **TERMS)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("group", "", '"group" is empty'),
        ("group", " ", '"group" is empty'),
        ("group", None, '"group" is empty'),
        ("customer", np.nan, '"customer" is empty'),
        ("customer", "1 ", "is in two groups"),
        ("customer", "2.00002E+12", "were rounded"),
    ],
)
def test_invalid_group_cells_are_rejected(ledger, groups, column, value, message):
    invalid = groups.astype(object)
    invalid.loc[::9, column] = value
    with pytest.raises(UserError, match=message):
        measure_campaign(ledger, invalid, **TERMS | {"cost_per_contact": 1})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"cost_per_contact": {"card": 2}}, "nor an action with a cost"),
        ({"cost_per_contact": -1}, "cost_per_contact"),
        ({"margin": 30}, "margin"),
        ({"start": "2025-01-01", "end": "2025-01-31"}, "2024-04-30"),
        ({"start": "2024-04-01"}, "cannot run from"),
        ({"start": "03/01/2024"}, "start must be a date"),
        ({"accepted_days": ["soon"]}, "accepted_days"),
    ],
)
def test_invalid_arguments_are_rejected(ledger, groups, change, message):
    with pytest.raises(UserError, match=message):
        measure_campaign(ledger, groups, **TERMS | change)


def test_a_month_in_another_unit_is_rejected_unless_its_days_are_accepted(rescaled_ledger, groups):
    with pytest.raises(UserError, match="cannot be measured"):
        measure_campaign(rescaled_ledger, groups, **TERMS)
    summary = measure_campaign(rescaled_ledger, groups, **TERMS, accepted_days=["2024-03-01 to 2024-03-31"])
    assert summary.lift == pytest.approx(100 * 10 / 2, rel=0.2)


@pytest.mark.parametrize(
    "call",
    [
        lambda ledger: score_customers(ledger, length="4 weeks"),
        lambda ledger: profile_customers(ledger, length="4 weeks"),
        lambda ledger: forecast_value(ledger, Period(name="V", start="2024-05-01", end="2024-05-29")),
    ],
    ids=["score_customers", "profile_customers", "forecast_value"],
)
def test_the_other_calls_run_the_health_check_and_the_id_check(sales, rescaled_ledger, call):
    with pytest.raises(UserError, match="because it would be wrong"):
        call(rescaled_ledger)
    with pytest.raises(UserError, match="buying only once"):
        call(ledger_from_frame(sales.assign(customer=sales.index)))


def test_customers_who_opted_out_stay_in_their_groups(sales, ledger, groups):
    with_consent = sales.assign(consent=np.where(sales.customer < 100, "no", "yes"))
    assert measure_campaign(with_consent, groups, **TERMS) == measure_campaign(ledger, groups, **TERMS)
    with pytest.raises(UserError, match="omits customers who opted out"):
        measure_campaign(ledger_from_frame(with_consent), groups, **TERMS)
