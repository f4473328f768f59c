import pytest
from site_client import ACCOUNT_NAME, PASSWORD

from tillwise.runtime.errors import UserError
from tillwise.server import flow_runs
from tillwise.services.approval import launch_approved_draft
from tillwise.web.accounts import AccountStore


@pytest.fixture
def accounts(tmp_path):
    """A store with one account."""
    store = AccountStore(tmp_path / "accounts.json")
    store.add_account(ACCOUNT_NAME, PASSWORD)
    return store


@pytest.fixture
def launch_calls(monkeypatch):
    """Replace the launch flow by the service that it calls, and return the run directories that it receives."""
    run_directories = []

    def launch_without_server(settings_file, run_directory):
        run_directories.append(run_directory)
        try:
            launch_approved_draft(settings_file, run_directory)
        except UserError:
            return flow_runs.FlowRunOutcome(is_completed=False, message="The flow run failed.", url=None)
        return flow_runs.FlowRunOutcome(is_completed=True, message="Launched.", url=None)

    monkeypatch.setattr(flow_runs, "run_launch_flow", launch_without_server)
    return run_directories
