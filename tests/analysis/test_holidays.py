from datetime import date
from pathlib import Path

import pytest
from sales_files import make_settings

from tillwise.analysis.holidays import flag_non_working_days
from tillwise.runtime.errors import UserError
from tillwise.schemas.periods import to_day


def test_a_make_up_working_day_is_no_off_day():
    # In 2024 China worked on Sunday 4 February, and was off from Saturday the 10th.
    days = range(to_day(date(2024, 2, 3)), to_day(date(2024, 2, 14)))
    assert "".join("x" if off else "." for off in flag_non_working_days(days, "CN")) == "x......xxxx"
    assert "".join("x" if off else "." for off in flag_non_working_days(days, None)) == "xx.....xx.."


def test_a_subdivision_adds_its_own_holidays():
    easter_monday = to_day(date(2024, 4, 1))
    assert flag_non_working_days([easter_monday], "GB").tolist() == [False]
    assert flag_non_working_days([easter_monday], validate_country("gb-eng")).tolist() == [True]
    with pytest.raises(UserError, match="GB-SCT"):
        validate_country("GB-XX")


def validate_country(code):
    return make_settings(Path(), other_settings={"country": code}).country
