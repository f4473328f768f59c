"""Tests intention to treat: an exclusion after the assignment leaves a past campaign's analysis unchanged."""

from datetime import date

import pandas as pd
import pytest
from observed import draw_groups, simulate_weekly_sales

from tillwise.config.settings import load_settings
from tillwise.schemas.uplift_records import UpliftModel
from tillwise.services.campaign_evidence import collect_evidence, measure_stored_campaigns
from tillwise.services.import_campaign import import_campaign
from tillwise.services.ingest.build_ledger import update_ledger
from tillwise.storage import store
from tillwise.storage.cleanup import acquire_store
from tillwise.storage.ledger.buckets import read_visits

SETTINGS = """
transactions = { path = "sales.csv", columns = { customer = "customer", date = "date", amount = "amount" } }
customers = { path = "customers.csv", columns = { customer = "customer", age = "age" } }
periods = { length = "4 weeks" }
campaign = { uplift_bad = 0.05, uplift_good = 0.05, cost_per_contact = 1, margin = 0.3 }
"""
NON_MEMBER_ID = 599


def analyze_campaign(settings_file):
    """Return the run's customers, the campaign's result, and each training row's age and total spend."""
    settings = load_settings(settings_file)
    with acquire_store(settings.out, None):
        ledger = update_ledger(settings)
        evidence = collect_evidence(settings, ledger, cutoff=date(2024, 5, 1))
        [record] = measure_stored_campaigns(
            evidence.recent_campaigns, ledger, UpliftModel(assumed={}), evidence.actions
        )
        customers = store.read_frame(evidence.ledger.customers)
        spend = pd.concat(map(read_visits, evidence.ledger.buckets)).groupby("customer").spend.sum()
        rows = store.read_frame(evidence.members)[["customer", "action"]].set_index("customer")
        training_rows = rows.join(customers[["customer", "age"]].assign(spend=spend)).reset_index(drop=True)
        return set(store.read_frame(ledger.customers).customer), set(customers.customer), record.result, training_rows


@pytest.mark.parametrize("exclusion", ['do_not_contact = "opt-outs.csv"', "cards = {ids}"])
def test_a_later_exclusion_changes_neither_the_result_nor_the_training_rows(tmp_path, exclusion):
    simulate_weekly_sales().to_csv(tmp_path / "sales.csv", index=False)
    groups = draw_groups()
    groups.assign(age=20 + groups.customer % 50).to_csv(tmp_path / "customers.csv", index=False)
    groups[groups.customer != NON_MEMBER_ID].to_csv(tmp_path / "groups.csv", index=False)
    settings_file = tmp_path / "tillwise.toml"
    settings_file.write_text(SETTINGS)
    import_campaign(settings_file, tmp_path / "groups.csv", "march", date(2024, 3, 1), date(2024, 3, 28))
    all_ids, _, expected_result, expected_rows = analyze_campaign(settings_file)

    excluded_ids = [*map(str, groups.customer[groups.group == "contact"][10:60]), str(NON_MEMBER_ID)]
    (tmp_path / "opt-outs.csv").write_text("\n".join(["customer", *excluded_ids]))
    settings_file.write_text(f"{SETTINGS}\n[exclude]\n{exclusion.format(ids=excluded_ids)}")
    run_ids, training_ids, result, rows = analyze_campaign(settings_file)

    assert run_ids == all_ids - set(excluded_ids)
    assert training_ids == all_ids - {str(NON_MEMBER_ID)}
    assert result == expected_result
    pd.testing.assert_frame_equal(rows, expected_rows)
