from datetime import date

import pytest
from launching import assert_launch_rejected

from tillwise.services.launch import launch_campaign
from tillwise.services.simulate_campaigns import continue_simulation
from tillwise.storage.campaign_repository import read_campaign


@pytest.mark.parametrize(
    ("start", "end", "expected"),
    [
        (None, None, (date(2003, 7, 1), date(2003, 9, 30))),
        (date(2003, 7, 11), None, (date(2003, 7, 11), date(2003, 10, 10))),
        (None, date(2003, 7, 31), (date(2003, 7, 1), date(2003, 7, 31))),
    ],
)
def test_dates_default_to_the_planned_start_and_length(latest, start, end, expected):
    campaign = read_campaign(launch_campaign(latest, "summer", start, end))
    assert (campaign.start, campaign.end) == expected


def test_invalid_dates_are_rejected(latest):
    for start in (date(2003, 6, 30), date.max):
        assert_launch_rejected(latest, "--start", start=start)
    for end in (date(2003, 6, 30), date.max):
        assert_launch_rejected(latest, "--end", end=end)


def test_planned_start_is_rejected_once_newer_sales_cover_it(project, latest):
    continue_simulation(project, date(2003, 7, 21))
    assert_launch_rejected(latest, "already run to 2003-07-21")
    [note] = read_campaign(launch_campaign(latest, "summer", date(2003, 7, 10))).notes
    assert "a day that the sales already cover" in note
