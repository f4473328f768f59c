"""Tests the formats of numbers, dates, paths and settings on the page."""

import tomllib
from datetime import date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tillwise.config.settings import Settings
from tillwise.report import formatting
from tillwise.report.details_section import format_redacted_settings
from tillwise.report.run_data import strip_directories
from tillwise.schemas.study_tables import ThresholdReason


@pytest.mark.parametrize(
    ("share", "expected"), [(0.1234, "12.3%"), (0, "0.0%"), (0.00002, "0.002%"), (-0.05, "−5.0%"), (float("nan"), "–")]
)
def test_small_share_is_not_rounded_to_zero(share, expected):
    assert formatting.format_fixed_percent(share) == expected


def test_date_range_names_each_year_once():
    assert formatting.format_date_range(date(2003, 7, 1), date(2003, 9, 30)) == "1 Jul to 30 Sep 2003"
    assert formatting.format_date_range(date(2002, 12, 1), date(2003, 2, 28)) == "1 Dec 2002 to 28 Feb 2003"


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("/home/ann/shop/sales.csv: no such file.", "sales.csv: no such file."),
        ("Full: '/home/ann/a.csv' and /srv/b.csv", "Full: 'a.csv' and b.csv"),
        ("/home/ann lee/My Shop/sales.csv: either day/month fits.", "sales.csv: either day/month fits."),
        (r"C:\Users\ann\sales.csv is empty.", "sales.csv is empty."),
        ('Set "%d/%m/%Y" for 03/04/2024, and/or see choice/products.parquet.', None),
    ],
)
def test_only_directories_are_stripped_from_a_message(message, expected):
    assert strip_directories(message) == (expected or message)


@given(header=st.text(st.characters(exclude_categories=("Cs", "Cc")), min_size=1).filter(str.strip))
def test_formatted_settings_parse_as_toml(header):
    source = {"path": "/data/sales.csv", "columns": {"customer": header}, "keep": {"Row type": "sale"}}
    settings = Settings(transactions=source, calendar={"closed_days": ["2024-12-25"]}, exclude={"cards": ["0"]})
    parsed = tomllib.loads(format_redacted_settings(settings))
    assert parsed["transactions"]["columns"] == {"customer": header}
    assert parsed["transactions"]["keep"] == {"Row type": ["sale"]}
    assert parsed["transactions"]["path"] == "sales.csv"
    assert parsed["calendar"] == {"closed_days": [date(2024, 12, 25)]}
    assert parsed["exclude"] == {}


@pytest.mark.parametrize("reason", ThresholdReason)
def test_threshold_reason_is_described_as_a_finding(reason):
    expected = reason.replace("Contact everybody:", "z* is 0 because").replace("Contact nobody:", "z* is 1 because")
    assert formatting.describe_threshold_reason(reason.value) == expected


def test_share_too_small_for_four_digits_is_given_as_a_bound():
    assert formatting.format_fixed_percent(1 / 2_400_000) == "under 0.0001%"
