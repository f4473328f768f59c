"""Tests how learning and the holdout comparison treat sales amounts that are gross or net of discounts."""

import json
from datetime import date

import pytest
from observed import draw_groups, simulate_weekly_sales

from tillwise.config.settings import load_settings
from tillwise.report.messages import render_note
from tillwise.schemas.campaign_records import Redeemed
from tillwise.services.campaign_evidence import collect_evidence
from tillwise.services.import_campaign import import_campaign
from tillwise.services.measure import open_unfiltered_ledger
from tillwise.services.measure_holdout import measure_holdout
from tillwise.storage.campaign_repository import write_redeemed

SETTINGS = """
transactions = { path = "sales.csv", columns = { customer = "customer", date = "date", amount = "amount" } }
periods = { length = "4 weeks" }
campaign = { uplift_bad = 0.05, uplift_good = 0.05, cost_per_contact = 1, margin = 0.3 }
actions = { contact = { discount_per_contact = 2 } }
"""
CUTOFF = date(2024, 5, 1)


@pytest.fixture
def campaign_directory(tmp_path):
    simulate_weekly_sales().to_csv(tmp_path / "sales.csv", index=False)
    draw_groups().to_csv(tmp_path / "groups.csv", index=False)
    (tmp_path / "tillwise.toml").write_text(SETTINGS)
    dates = (date(2024, 3, 1), date(2024, 3, 28))
    return import_campaign(tmp_path / "tillwise.toml", tmp_path / "groups.csv", "spring", *dates).directory


def test_a_run_asks_whether_amounts_are_net_until_the_campaign_has_the_answer(tmp_path, campaign_directory):
    settings = load_settings(tmp_path / "tillwise.toml")
    with open_unfiltered_ledger(settings) as ledger:
        [note] = collect_evidence(settings, ledger, CUTOFF).notes
        assert "amounts of spring are taken to be before discounts" in render_note(note)
        write_redeemed(campaign_directory, Redeemed(net=False), None)
        assert not collect_evidence(settings, ledger, CUTOFF).notes


def test_the_holdout_comparison_charges_the_discounts_of_net_amounts_once(campaign_directory):
    record_path = campaign_directory / "campaign.json"
    launch_fields = {"run_dir": "run", "holdout_share": 0.3}
    record_path.write_text(json.dumps(json.loads(record_path.read_text()) | launch_fields))
    profits = {}
    for is_net in (False, True):
        write_redeemed(campaign_directory, Redeemed(discounts=1000, net=is_net), None)
        profits[is_net] = measure_holdout([campaign_directory]).profit
    assert profits[True] - profits[False] == pytest.approx(0.3 * 1000)
