import pytest
from observed import build_observed_campaign

from tillwise.analysis.campaign.past_campaigns import apply_actual_discounts


@pytest.mark.parametrize(
    ("totals", "expected_discount", "note_count"), [((50, 70), 7, 1), ((70, 50), 5, 0), ((70, None), 7, 1)]
)
def test_the_latest_actual_discount_replaces_the_configured_one(totals, expected_discount, note_count):
    # The configured discount is 5, and each campaign contacted 10 customers.
    campaigns = [build_observed_campaign([1] * 10, [1], discounts=total, discount_per_contact=5) for total in totals]
    history = [(past.campaign, past.members, past.redeemed) for past in campaigns]
    actions, notes = apply_actual_discounts(campaigns[0].campaign.actions, history, None)
    assert actions["contact"].discount_per_contact == expected_discount
    assert len(notes) == note_count
