from datetime import date, timedelta

import pandas as pd
import pytest
from observed import build_campaign_record

from tillwise.analysis.campaign.suppression import compute_suppressions
from tillwise.config.campaign_settings import ContactCap
from tillwise.schemas.periods import Period

MEMBERS = pd.DataFrame({"customer": ["mailed", "control"], "contacted": [True, False], "action": "contact"})
JULY = build_campaign_record("july", date(2024, 7, 20), date(2024, 8, 15), channel="email")
AUGUST = build_campaign_record("august", date(2024, 8, 1), date(2024, 8, 31), channel="post")
BOTH_GROUPS = [("control", "post"), ("mailed", "post")]
TREATMENT_GROUP = [("mailed", "post")]


def list_suppressions(month_and_day, campaigns, rest_days=0, contact_cap=None):
    """Return the (customer, channel) pairs that are suppressed for a one-week campaign."""
    start = date.fromisoformat(f"2024-{month_and_day}")
    period = Period(name="V", start=start, end=start + timedelta(days=7))
    table = compute_suppressions(campaigns, lambda _: MEMBERS, period, rest_days=rest_days, contact_cap=contact_cap)
    return sorted(zip(table.customer, table.channel.fillna("any"), strict=True))


@pytest.mark.parametrize(
    ("start", "rest_days", "expected"),
    [
        ("07-25", 0, []),
        ("07-26", 0, BOTH_GROUPS),
        ("08-31", 0, BOTH_GROUPS),
        ("09-01", 0, []),
        ("09-01", 10, TREATMENT_GROUP),
        ("09-10", 10, TREATMENT_GROUP),
        ("09-11", 10, []),
        ("07-16", 10, BOTH_GROUPS),
    ],
)
def test_overlap_suppresses_both_groups_and_rest_days_only_the_contacted(start, rest_days, expected):
    assert list_suppressions(start, [AUGUST], rest_days=rest_days) == expected


@pytest.mark.parametrize(
    ("start", "expected"), [("08-10", ["control", "mailed"]), ("09-17", ["mailed"]), ("09-18", [])]
)
def test_contact_cap_counts_a_control_only_while_their_campaign_runs(start, expected):
    suppressions = list_suppressions(start, [JULY, AUGUST], contact_cap=ContactCap(contacts=2, days=60))
    assert [customer for customer, channel in suppressions if channel == "any"] == expected


def test_a_running_campaign_suppresses_only_the_channels_that_a_member_could_have_drawn():
    campaign = AUGUST.model_copy(
        update={"actions": {"post": AUGUST.actions["contact"], "email": JULY.actions["contact"]}}
    )
    members = pd.DataFrame(
        {
            "customer": ["either", "email_only"],
            "contacted": [True, False],
            "action": ["post", "email"],
            "propensity_post": [0.4, 0],
            "propensity_email": [0.4, 0.1],
        }
    )
    period = Period(name="V", start=AUGUST.start, end=AUGUST.end)
    table = compute_suppressions([campaign], lambda _: members, period, rest_days=0, contact_cap=None)
    assert table.groupby("customer").channel.agg(set).to_dict() == {
        "either": {"post", "email"},
        "email_only": {"email"},
    }
