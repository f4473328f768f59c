import os
import re
import sqlite3
from contextlib import closing

import pandas as pd
import pytest
from flow_runner import run_in_flow, run_pipeline
from klaviyo_stand_in import serve_klaviyo
from prefect.blocks.system import Secret
from project_fixtures import append_settings, copy_project_with_run, read_customer_ids

from tillwise.runtime import secrets
from tillwise.runtime.errors import UserError


def read_member_ids(run_directory):
    return {*read_customer_ids(run_directory / "targets.csv"), *read_customer_ids(run_directory / "control.csv")}


def test_a_run_reads_klaviyos_unsubscribes_with_a_secret_block_and_exports_its_scores(
    tmp_path, opened_store, monkeypatch
):
    project, latest = copy_project_with_run(tmp_path)
    customer_ids = pd.read_parquet(latest / "scores.parquet").customer
    pd.DataFrame({"id": customer_ids, "Email": customer_ids + "@shop.example"}).to_csv(project / "emails.csv")
    unsubscribed_ids = sorted(read_member_ids(latest))[:5]
    monkeypatch.setattr(secrets, "_exported_blocks", {})
    monkeypatch.delenv("KLAVIYO_API_KEY")
    with serve_klaviyo() as account:
        for customer_id in unsubscribed_ids:
            account.unsubscribe(f"{customer_id}@shop.example")
        settings_text = (project / "tillwise.toml").read_text()
        (project / "tillwise.toml").write_text(re.sub(r"(?s)\[customers\].*?\n\n(?!\[customers)", "", settings_text))
        append_settings(
            project / "tillwise.toml",
            f"""
            [customers]
            path = "emails.csv"
            columns = {{ customer = "id" }}
            [mailing]
            columns = ["Email"]
            [destinations]
            newsletter = {{ type = "klaviyo", api_url = "{account.url}" }}
            warehouse = {{ type = "database", url = "sqlite:///warehouse.db" }}
            [secrets]
            KLAVIYO_API_KEY = "klaviyo-key"
            """,
        )
        with pytest.raises(UserError, match='no Secret block "klaviyo-key"'):
            run_pipeline(project / "tillwise.toml")
        run_in_flow(Secret(value="dummy").save, "klaviyo-key", overwrite=True)
        run_pipeline(project / "tillwise.toml")

    assert os.environ["KLAVIYO_API_KEY"] == "dummy"
    assert read_member_ids(latest).isdisjoint(unsubscribed_ids)
    assert not any(b"dummy" in path.read_bytes() for path in (latest / "summary.json", latest / "report.html"))
    with closing(sqlite3.connect(project / "warehouse.db")) as connection:
        exported = pd.read_sql("SELECT customer, expected_spend FROM tillwise_scores", connection)
    pd.testing.assert_frame_equal(exported, pd.read_parquet(latest / "scores.parquet", columns=list(exported)))
