"""Every component, on a ledger small enough to compute manually."""

import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tillwise.analysis.profiles.population import compute_deciles
from tillwise.library import UserError, profile_customers

# January 2024 starts on a Monday, and the 8th is a holiday in Japan.
# Known customers spend 1,000: skin 500 and drinks 300 are A, soap 120 is B, pens 50 and toys 30 are C.
JANUARY = """customer,date,basket,category,quantity,amount,gender,age
ann,2024-01-01,1,skin,2,300,F,35-44
ann,2024-01-06,2,drinks,4,100,F,35-44
ann,2024-01-06,2,soap,3,140,F,35-44
ann,2024-01-10,3,soap,-1,-20,F,35-44
ann,2024-01-29,4,pens,5,50,F,35-44
ann,2024-01-29,5,toys,1,30,F,35-44
bob,2024-01-08,6,skin,1,200,M,1990-06-15
bob,2024-01-17,7,drinks,3,100,M,1990-06-15
cy,2024-01-31,8,drinks,1,100,,
,2024-01-31,9,toys,9,9000,,
"""
LATER = """bob,2024-02-10,10,skin,1,900,M,1990-06-15
dee,2024-02-11,11,skin,1,50,F,70
cy,2024-03-10,12,skin,1,5,,
cy,2024-04-30,13,skin,1,5,,
"""
EXPECTED = {  # ann, bob, cy
    "days_since_last_purchase": [2, 14, 0],
    "days_since_second_last_purchase": [2, 23, 31],
    "purchases": [4, 2, 1],
    "spend": [600, 300, 100],
    "rfm_rank": [2, 0, 1],  # R passes cy alone, F and M ann alone
    "spend_per_purchase": [150, 150, 100],
    "items_per_purchase": [3.5, 2, 1],
    "off_day_purchases": [2, 1, 0],
    "off_day_share": [0.5, 0.5, 0],
    "pattern_similarity": [(150 + 30 + 14.4 + 2.5 + 0.9) / 6, (100 + 30) / 3, 30],
    "top2_spend": [400, 300, 100],
    "top2_categories": [2, 2, 1],
    "a_categories": [2, 2, 1],
    "b_spend": [120, 0, 0],
    "b_items": [2, 0, 0],
    "b_categories": [1, 0, 0],
    "c_spend": [80, 0, 0],
    "c_categories": [2, 0, 0],
    "focus_decile_1": [0, 0.5, 1],
    "focus_decile_2": [0, 0, 0],
    "focus_decile_3": [0, 1, 1],
    "focus_decile_4": [0, 1, 1],
    "focus_decile_5": [0, 1, 1],
    "focus_decile_6": [np.nan] * 3,
    "gender": [1, 0, np.nan],
    "age": [39.5, 33, np.nan],
    "items": [14, 4, 1],
    "categories": [5, 2, 1],
    "top2_items": [6, 4, 1],
    "a_spend": [400, 300, 100],
    "a_items": [6, 4, 1],
    "c_items": [6, 0, 0],
    "working_day_purchases": [2, 1, 1],
    "spend_per_item": [600 / 14, 75, 100],
    "days_since_first_purchase": [30, 23, 0],
    "purchase_days": [3, 2, 1],
}


def build_profiles(**options):
    sales = pd.read_csv(io.StringIO(JANUARY + LATER), dtype={"age": str})
    return profile_customers(sales, length="1 month", **options)


def test_all_36_components_match_manual_arithmetic():
    expected = pd.DataFrame(EXPECTED, pd.Index(["ann", "bob", "cy"], name="customer"), dtype=float)
    pd.testing.assert_frame_equal(build_profiles(country="JP").unscaled["I"], expected)


def test_without_a_country_only_weekends_are_off():
    assert build_profiles().unscaled["I"].off_day_purchases.tolist() == [1, 0, 0]


def test_the_settings_fix_the_rfm_thresholds_and_the_categories_in_focus():
    first = build_profiles(recent_days=14, frequent_purchases=2, focus_categories=["Toys", "skin"]).unscaled["I"]
    assert first.rfm_rank.tolist() == [3, 2, 1]
    assert first[["focus_decile_1", "focus_decile_2"]].to_numpy().T.tolist() == [[0, 1, 1], [0, 0.5, 1]]


def test_scaling_and_the_median_come_from_period_i():
    profiles = build_profiles(components="paper")
    assert profiles.scaled("I").spend.tolist() == [1, 0.4, 0]
    assert profiles.scaled("II").spend.tolist() == [1.6, -0.1]
    assert profiles.scaled("I").age.tolist() == [1, 0, 0.5]
    assert profiles.scaled("I").focus_decile_2.tolist() == [0, 0, 0]


def test_everybody_profiled_is_a_training_row_whether_or_not_they_came_back():
    assert build_profiles().good_next("I").to_dict() == {"ann": False, "bob": True, "cy": False}
    with pytest.raises(UserError, match="known next period"):
        build_profiles().good_next("IV")


def test_equal_spend_gets_an_equal_decile():
    assert compute_deciles(np.array([1] * 13 + [5] * 3)).tolist() == [0.1] * 13 + [0] * 3


@given(st.lists(st.integers(-2, 8), max_size=40))
def test_a_decile_counts_the_buyers_who_spent_more(spend):
    buyers = [value for value in spend if value > 0]
    expected = [10 * sum(other > value for other in buyers) // len(buyers) / 10 if value > 0 else 1 for value in spend]
    assert compute_deciles(np.array(spend)).tolist() == expected


@pytest.mark.slow
def test_the_library_loads_no_prefect():
    subprocess.run(
        [sys.executable, "-Pc", "import sys, tillwise.library; sys.exit('prefect' in sys.modules)"], check=True
    )
