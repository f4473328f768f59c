"""The coupon allocation against brute force, its limits, and the counts of redemptions."""

from datetime import date
from itertools import product

import numpy as np
import pandas as pd
import pytest
from choice_lists import simulate_repeat_sales
from hypothesis import given
from hypothesis import strategies as st

from tillwise.analysis.offers.coupon_allocation import (
    assign_coupons,
    solve_assignment,
    summarize_allocation,
)
from tillwise.config.coupons import CouponTerms
from tillwise.library import UserError, allocate_coupons, report_coupons

PERCENT_BY_PAIR = st.dictionaries(
    st.tuples(st.integers(0, 3), st.integers(0, 2)), st.integers(1, 99), min_size=1, max_size=9
)
COUPONS = pd.DataFrame(
    {"coupon": ["A", "B"], "aim": "reward", "value": [10.0, 2.0], "stock": [2, 99], "given_elsewhere": 0}
).assign(supplier_share=0.0, skipped_lines=0)


@given(PERCENT_BY_PAIR, st.lists(st.integers(0, 3), min_size=3, max_size=3), st.integers(1, 2), st.integers(1, 3))
def test_the_assignment_is_the_best_feasible_one(percent_by_pair, stock, per_customer, goods_count):
    customers, coupons = np.array(list(percent_by_pair)).T
    probabilities = np.array(list(percent_by_pair.values())) / 100
    goods = coupons % goods_count

    def is_feasible(mask):
        is_within_stock = (np.bincount(coupons[mask], minlength=3) <= stock).all()
        has_distinct_goods = len(set(zip(customers[mask], goods[mask], strict=True))) == mask.sum()
        return (
            is_within_stock and has_distinct_goods and np.bincount(customers[mask], minlength=4).max() <= per_customer
        )

    masks = map(np.array, product([False, True], repeat=len(probabilities)))
    expected_total = max(probabilities[mask].sum() for mask in masks if is_feasible(mask))
    is_selected = solve_assignment(customers, coupons, goods, probabilities, np.array(stock), per_customer)
    assert is_feasible(is_selected)
    assert probabilities[is_selected].sum() == pytest.approx(expected_total)


def test_a_solver_failure_raises_an_error_that_names_the_status():
    overflowing_probabilities = np.array([4e12, 1e12])
    with pytest.raises(RuntimeError, match="BAD_COST_RANGE"):
        solve_assignment(
            np.array([0, 1]), np.array([0, 0]), np.array([0, 0]), overflowing_probabilities, np.array([1]), 1
        )


def allocate_to_customers(contacted_ids, control_ids="", budget=None, coupons=COUPONS, main_products=(0, 1), **columns):
    """Allocate two coupons each. Everybody would use A with a probability of 0.5 or just under, and B with 0.25."""
    recipients = pd.DataFrame({"customer": list(contacted_ids + control_ids), **columns})
    recipients["contacted"] = recipients.index < len(contacted_ids)
    rows = []
    for index, customer in enumerate(recipients.customer):
        rows.append((customer, 0, 0.5 - index / 1e4, 1))
        rows.append((customer, 1, 0.25, 2))
    probabilities = pd.DataFrame(rows, columns=["customer", "coupon", "probability", "preference_rank"])
    probabilities["main_product"] = np.array(main_products)[probabilities.coupon]
    return assign_coupons(probabilities, recipients, coupons, CouponTerms(per_customer=2), budget)


def join_codes(allocation):
    return allocation.assignments.groupby("customer").coupon.sum().to_dict()


def test_the_control_group_gets_a_proportional_share_and_uses_no_stock():
    allocation = allocate_to_customers("abcd", control_ids="xy")
    assert join_codes(allocation) == {"a": "AB", "b": "AB", "c": "B", "d": "B", "x": "AB", "y": "B"}
    assert allocation.by_coupon.given.tolist() == [2, 4]
    assert allocation.by_coupon.expected_cost.tolist() == pytest.approx([10, 2], abs=0.01)
    assert allocation.by_customer.coupon_cost.tolist() == pytest.approx([5.5, 5.5, 0.5, 0.5, 5.5, 0.5], abs=0.01)


def test_coupons_issued_by_other_campaigns_are_not_allocated():
    allocation = allocate_to_customers("abcd", coupons=COUPONS.assign(given_elsewhere=[1, 150]))
    assert join_codes(allocation) == {"a": "A"}


def test_above_the_budget_second_coupons_are_withdrawn_from_the_end_of_the_list():
    allocation = allocate_to_customers("abcd", budget=11.6)
    assert join_codes(allocation) == {"a": "AB", "b": "A", "c": "B", "d": "B"}
    assert allocation.withdrawn_count == 1


def test_coupons_never_cost_more_than_the_contact_earns_and_their_stock_goes_to_others():
    assert join_codes(allocate_to_customers("abcd", max_cost=[1, 5.2, 9, -1])) == {"a": "B", "b": "A", "c": "AB"}


def test_two_coupons_for_the_same_goods_go_to_different_customers():
    allocation = allocate_to_customers("abcd", coupons=COUPONS.assign(stock=2), main_products=(7, 7))
    assert join_codes(allocation) == {"a": "A", "b": "A", "c": "B", "d": "B"}


def test_only_the_shops_share_of_a_coupon_counts_as_cost():
    allocation = allocate_to_customers("ab", coupons=COUPONS.assign(supplier_share=[0.8, 0]), budget=3)
    assert join_codes(allocation) == {"a": "AB", "b": "AB"}
    summary = summarize_allocation(allocation, {})
    assert summary.expected_cost == pytest.approx(3, abs=0.01)
    assert summary.expected_reimbursement == pytest.approx(8, abs=0.01)


@pytest.mark.parametrize("limit", [{"budget": 0}, {"max_cost": -1}])
def test_a_fully_funded_coupon_needs_neither_budget_nor_gain(limit):
    allocation = allocate_to_customers("abc", coupons=COUPONS.assign(supplier_share=[0, 1]), **limit)
    assert allocation.by_customer.coupon_1.tolist() == ["B", "B", "B"]
    assert allocation.by_customer.coupon_cost.sum() == 0


@pytest.fixture(scope="module")
def sales():
    return simulate_repeat_sales(days=140)


def test_rewards_go_to_buyers_and_trials_to_likely_others(sales):
    coupons = pd.DataFrame(
        [("R", "p121", "reward", 1, 30), ("T", "p002", "Trial", 2, 10), ("T", "p006", None, None, None)],
        columns=["coupon", "product", "aim", "value", "stock"],
    )
    holders = allocate_coupons(sales, coupons, sales.customer, days=28).groupby("coupon").customer.agg(list)
    assert [int(customer[1:]) % 6 for customer in holders["R"]] == [1] * 30
    assert not set(holders["T"]) & set(sales.customer[sales["product"].isin(["p002", "p006"])])
    assert [int(customer[1:]) % 4 for customer in holders["T"]] == [2] * 10


def test_overlapping_coupons_are_one_per_customer_and_unsold_products_are_skipped(sales):
    coupons = pd.DataFrame(
        [("A", "p121", None, None), ("B", None, "staples", "100%"), ("C", "p999", None, None)],
        columns=["coupon", "product", "category", "supplier_share"],
    ).assign(value=1, stock=999)
    products = pd.DataFrame({"product": ["p121", "p999"]})
    assignments = allocate_coupons(sales, coupons, sales.customer, days=28, products=products)
    assert assignments.coupon.tolist() == ["B"] * 300  # for buyers of p121, the funded one of the two
    assert assignments.attrs["skipped_lines"] == 1


@pytest.mark.parametrize(
    ("dropped_columns", "arguments", "message"),
    [
        (["date"], {}, 'sales has no column "date"'),
        (["product"], {}, 'sales has no column "product"'),
        ([], {"per_customer": 0}, "per_customer = 0 is invalid"),
        ([], {"days": 0}, "days must be at least 1"),
        ([], {"budget": -1}, "budget must be at least 0"),
    ],
)
def test_an_invalid_argument_raises_a_user_error(sales, dropped_columns, arguments, message):
    coupons = COUPONS.assign(product="p121")
    with pytest.raises(UserError, match=message):
        allocate_coupons(sales.drop(columns=dropped_columns), coupons, ["c001"], **{"days": 28} | arguments)


def test_each_coupons_redemptions_are_split_between_its_holders_and_others():
    assignments = pd.DataFrame(
        [("007", "A", 0.5, True), ("8", "A", 0.25, True), ("9", "A", 0.5, False), ("8", "B", 0.1, True)],
        columns=["customer", "coupon", "chance", "contacted"],
    )
    redemptions = pd.DataFrame(
        [("7", "A", 1), ("007", "a", 9), ("9", "A", 2), ("", "A", 2), ("8", "A", 20), ("8", "other", 3)],
        columns=["customer", "coupon", "day"],
    )
    redemptions["date"] = [pd.Timestamp(2024, 3, day, 18) for day in redemptions.day]
    results = report_coupons(redemptions, assignments, COUPONS, date(2024, 3, 1), date(2024, 3, 9))
    columns = ["given", "expected_uses", "redeemers", "redemptions", "by_others", "cost"]
    assert results[columns].to_numpy().tolist() == [[2, 0.75, 1, 2, 2, 20], [1, 0.1, 0, 0, 0, 0]]
    funded = report_coupons(redemptions, assignments, COUPONS.assign(supplier_share=0.75), end=date(2024, 3, 9))
    assert funded[["cost", "reimbursed"]].to_numpy().tolist() == [[5, 15], [0, 0]]
