"""The tasks' retry and redaction behaviour, on a real server. The flow runs in a subprocess, to capture its logs."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from running import ApiClient

from tillwise.runtime.errors import UserError
from tillwise.server.environment import build_client_environment
from tillwise.tasks.context import redact_error

FLOW_SCRIPT = Path(__file__).with_name("failing_flow.py")


def test_only_a_transient_disk_error_is_retried_and_no_log_holds_an_id(server, tmp_path):
    (tmp_path / "shop.toml").write_text('[transactions]\npath = "sales.csv"\ncolumns = { customer = "card" }')
    env = os.environ | build_client_environment(server.name, server.api_url)
    process = subprocess.run([sys.executable, FLOW_SCRIPT, "shop.toml"], cwd=tmp_path, env=env, capture_output=True)
    run_id, states, attempts = json.loads(process.stdout)
    assert states == ["Completed", "Cached", "Failed", "Failed"]
    assert attempts == ["disk", "disk", "disk", "user", "bug"]
    logs = " ".join(log["message"] for log in ApiClient(server.api_url).list_records("logs", run_id))
    assert "KeyError at" in logs
    assert "card 4711" not in logs + process.stderr.decode()
    assert "card 4711" in (tmp_path / "tillwise-out" / "tillwise-error.log").read_text()


def test_a_redacted_error_quotes_neither_a_librarys_message_nor_the_users_rows():
    with pytest.raises(KeyError) as raised:
        {}["card 4711"]
    message = str(redact_error(raised.value))
    assert message.startswith("KeyError at test_options.py")
    assert "4711" not in message
    assert "4711" not in str(redact_error(UserError("Bad lines.", ["card 4711"])))
