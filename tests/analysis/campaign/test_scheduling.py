from datetime import date

import pytest

from tillwise.analysis.campaign.scheduling import get_campaign_period
from tillwise.schemas.periods import Period

THIRD_QUARTER = Period(name="V", start=date(2024, 7, 1), end=date(2024, 10, 1))


@pytest.mark.parametrize(
    ("length", "expected_last_day"),
    [(None, date(2024, 9, 30)), ("2 weeks", date(2024, 7, 14)), ("1 month", date(2024, 7, 31))],
)
def test_campaign_lasts_for_its_length_or_the_whole_period(length, expected_last_day):
    period = get_campaign_period(THIRD_QUARTER, length)
    assert period.start == date(2024, 7, 1)
    assert period.last == expected_last_day
