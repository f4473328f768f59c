"""`forget`: what it covers, and how it behaves when it fails or overlaps with another command."""

import errno
import json
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import pytest
from click.testing import CliRunner
from flow_runner import run_pipeline
from project_fixtures import append_settings, copy_project_with_run
from running import COMMAND, replace_in_file
from sales_files import write_files
from stored_projects import copy_stored_project, erase_ids, find_files_with_id, read_all_files, read_customer_ids

from tillwise.cli.explain import explain
from tillwise.cli.forget import forget
from tillwise.config.settings import load_settings
from tillwise.runtime.errors.storage_errors import CampaignsLockTimeoutError, OutputDirectoryInUseError
from tillwise.services.erasure import clearing
from tillwise.services.erasure.erase import erase_customers
from tillwise.services.erasure.project import find_project
from tillwise.services.erasure.request import prepare_request
from tillwise.services.explain import explain_customer
from tillwise.services.import_campaign import import_campaign
from tillwise.services.ingest.build_ledger import update_ledger
from tillwise.services.launch import launch_campaign
from tillwise.services.measure import measure_campaigns
from tillwise.services.output_directory import open_output_directory
from tillwise.services.simulate_campaigns import simulate_campaigns
from tillwise.storage import campaign_repository, cleanup, directories, locks, store

DRAFT = "tillwise-out/runs/0002_2027-01-10"
UNFINISHED = "The erasure is unfinished"
TIMEOUT_SECONDS = 120


@pytest.fixture(autouse=True)
def untuned_process(monkeypatch):
    for command in ("explain", "forget"):
        monkeypatch.setattr(f"tillwise.cli.{command}.tune_process", lambda: None)


@pytest.fixture
def project_directory(tmp_path):
    """A project with a draft and two campaigns, which needs no run."""
    return copy_stored_project(2, tmp_path / "shop")


@pytest.fixture
def settings_file(project_directory):
    return project_directory / "tillwise.toml"


@pytest.fixture
def customer_id(project_directory):
    """A customer who was mailed in May, and is on the draft's list."""
    mailed_ids = read_customer_ids(project_directory / "campaigns/may/mailing.csv")
    return min(set(mailed_ids) & set(read_customer_ids(project_directory / DRAFT / "targets.csv")))


def build_ledger(settings_file, output_directory):
    settings = load_settings(settings_file)
    with open_output_directory(settings, output_directory):
        update_ledger(settings)


def write_groups(path, customer_ids):
    rows = [
        f"{customer_id},{'contact' if index % 3 else 'control'}\n" for index, customer_id in enumerate(customer_ids)
    ]
    path.write_text("customer,group\n" + "".join(rows))


@pytest.mark.slow
def test_an_erased_id_remains_only_in_the_users_files_and_never_comes_back(tmp_path):
    shop, run_directory = copy_project_with_run(tmp_path)
    settings_file = shop / "tillwise.toml"
    campaign = launch_campaign(run_directory, "summer", end=date(2003, 7, 20))
    contacted_id = read_customer_ids(campaign / "mailing.csv")[0]
    control_id = read_customer_ids(campaign / "control.csv")[0]
    replace_in_file(settings_file, "[exclude]", f'[health]\nreal_customers = ["{contacted_id}"]\n[exclude]')
    (shop / "opt-outs.csv").write_text(f"name,card\nKim,00{control_id}\n")
    (shop / "tillwise-out/tillwise-error.log").write_text(contacted_id)
    (campaign / "my notes.txt").write_text(f"rang {contacted_id} twice\n")
    simulate_campaigns([campaign], 0.3)
    draft = run_pipeline(settings_file).run_dir
    before = measure_campaigns([campaign])
    user_files = {
        name: (shop / name).read_bytes()
        for name in find_files_with_id(shop, contacted_id)
        if name.startswith(("sales/", "customers", "tillwise.toml")) or "notes" in name
    }

    result = CliRunner().invoke(forget, [str(settings_file), contacted_id, control_id, "--yes"], catch_exceptions=False)
    assert find_files_with_id(shop, contacted_id) == list(user_files)
    assert all(str(shop / name) in result.output for name in [*user_files, "opt-outs.csv"])
    assert user_files == {name: (shop / name).read_bytes() for name in user_files}
    after = measure_campaigns([campaign])
    assert (after.contacted, after.control) == (before.contacted - 1, before.control - 1)

    write_groups(shop / "old.csv", range(2000000001, 2000000901))
    assert f"{contacted_id}," in (shop / "old.csv").read_text()
    import_campaign(settings_file, shop / "old.csv", "old", date(2003, 1, 1), date(2003, 1, 31))
    append_settings(settings_file, '[audience]\ncards = "old.csv"')
    run_pipeline(settings_file, out="elsewhere")
    assert launch_campaign(draft, "autumn", start=date(2003, 9, 1)).is_dir()
    assert find_files_with_id(shop, contacted_id) == sorted([*user_files, "old.csv"])
    for name in ("tillwise-out", "elsewhere", "campaigns"):
        assert find_files_with_id(shop / name, control_id) == []
    assert explain_customer(find_project(settings_file), contacted_id).erased


@pytest.mark.slow
def test_a_run_with_another_output_directory_is_covered(settings_file, customer_id, tmp_path):
    trial_directory = tmp_path / "far" / "trial"
    run_pipeline(settings_file, out=str(trial_directory))
    assert any(name.startswith("runs/") for name in find_files_with_id(trial_directory, customer_id))
    erase_ids(settings_file, customer_id)
    assert find_files_with_id(trial_directory, customer_id) == []


def test_recorded_output_directories_are_covered_after_the_project_has_moved(settings_file, customer_id, tmp_path):
    build_ledger(settings_file, settings_file.parent / "trials" / "inside")
    build_ledger(settings_file, tmp_path / "outside")
    assert find_files_with_id(tmp_path / "outside", customer_id)
    (tmp_path / "archive").mkdir()
    moved_directory = settings_file.parent.rename(tmp_path / "archive" / "shop")
    erase_ids(moved_directory / "tillwise.toml", customer_id)
    assert find_files_with_id(tmp_path, customer_id) == ["archive/shop/sales.csv"]


def test_an_output_directory_that_is_out_of_reach_is_named_and_cleared_at_its_next_use(
    settings_file, customer_id, tmp_path
):
    output_directory = tmp_path / "mount" / "out"
    build_ledger(settings_file, output_directory)
    (tmp_path / "mount").rename(tmp_path / "unmounted")
    result = CliRunner().invoke(forget, [str(settings_file), customer_id, "--yes"], catch_exceptions=False)
    assert f"run forget again with --out:\n  {output_directory}" in result.output
    (tmp_path / "unmounted").rename(tmp_path / "mount")
    assert find_files_with_id(output_directory, customer_id)
    build_ledger(settings_file, output_directory)
    assert find_files_with_id(output_directory, customer_id) == []


def test_a_copy_covers_all_its_own_directories_and_none_of_the_original(settings_file, customer_id, tmp_path):
    original = settings_file.parent
    build_ledger(settings_file, tmp_path / "outside")
    (original / "second.toml").write_text('out = "outputs/second"\n' + settings_file.read_text())
    build_ledger(original / "second.toml", original / "outputs/second")
    shutil.copytree(original / "tillwise-out", original / "unrecorded")
    copy = shutil.copytree(original, tmp_path / "copy")
    expected_files = read_all_files(original) | read_all_files(tmp_path / "outside")
    erase_ids(copy / "tillwise.toml", customer_id)
    assert read_all_files(original) | read_all_files(tmp_path / "outside") == expected_files
    assert find_files_with_id(copy, customer_id) == ["sales.csv"]


@pytest.mark.parametrize("copy_name", ["latest", "approved list", "runs/0002_2027-01-10 - Copy"])
def test_a_copy_of_a_run_in_the_output_directory_is_covered(project_directory, settings_file, customer_id, copy_name):
    run_copy = shutil.copytree(project_directory / DRAFT, project_directory / "tillwise-out" / copy_name)
    expected_ids = read_customer_ids(run_copy / "targets.csv")
    expected_ids.remove(customer_id)
    erase_ids(settings_file, customer_id)
    assert find_files_with_id(project_directory, customer_id) == ["sales.csv"]
    assert read_customer_ids(run_copy / "targets.csv") == expected_ids


def test_a_settings_file_that_shares_the_campaigns_is_covered(project_directory, settings_file, customer_id):
    (project_directory / "second.toml").write_text('out = "outputs/second"\n' + settings_file.read_text())
    write_files(project_directory, {"outputs/second/check/suspect-cards.csv": f"customer\n{customer_id}\n"})
    erase_ids(settings_file, customer_id)
    assert find_files_with_id(project_directory, customer_id) == ["sales.csv"]


@pytest.mark.parametrize("written_file_count", [1, 2, 3, 5])
def test_an_interrupted_erasure_keeps_campaigns_readable_and_a_repeat_finishes_it(
    project_directory, settings_file, customer_id, monkeypatch, written_file_count
):
    written_files = []
    replace_file = clearing._replace_file

    def replace_until_interrupted(path, content):
        if len(written_files) == written_file_count:
            raise KeyboardInterrupt
        written_files.append(path)
        replace_file(path, content)

    with monkeypatch.context() as patches:
        patches.setattr(clearing, "_replace_file", replace_until_interrupted)
        result = CliRunner().invoke(forget, [str(settings_file), customer_id, "--yes"])
    assert result.exit_code == 1
    assert UNFINISHED in result.stderr
    for directory, campaign in campaign_repository.list_campaigns(project_directory / "campaigns"):
        assert len(campaign_repository.read_groups(directory, campaign))

    erase_ids(settings_file, customer_id)
    assert find_files_with_id(project_directory, customer_id) == ["sales.csv"]
    expected_hashes = json.loads((project_directory / DRAFT / "summary.json").read_bytes())["files"]
    del expected_hashes["report.html"]  # the stored project lacks the page
    assert {name: store.hash_file(project_directory / DRAFT / name) for name in expected_hashes} == expected_hashes


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left on device"), MemoryError(), RuntimeError()])
def test_any_failure_says_that_the_erasure_is_unfinished(settings_file, customer_id, monkeypatch, error):
    def raise_error(*arguments):
        raise error

    monkeypatch.setattr(clearing, "_replace_file", raise_error)
    result = CliRunner().invoke(forget, [str(settings_file), customer_id, "--yes"])
    assert result.exception is error
    assert UNFINISHED in result.stderr
    assert "Erased" not in result.stdout


def test_a_damaged_table_is_named_and_leaves_the_erasure_unfinished(project_directory, settings_file, customer_id):
    damaged_path = project_directory / DRAFT / "profiles.parquet"
    damaged_path.write_bytes(b"not Parquet")
    result = CliRunner().invoke(forget, [str(settings_file), customer_id, "--yes"])
    assert str(result.exception).startswith(f"{damaged_path} is damaged")
    assert UNFINISHED in result.stderr


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no file-size limit")
def test_a_file_size_limit_says_that_the_erasure_is_unfinished(settings_file, customer_id):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096)); "
    command = [COMMAND[0], "-B", *COMMAND[1:-1], limit + COMMAND[-1], "forget", settings_file, customer_id, "--yes"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
    assert result.returncode == 1
    assert UNFINISHED in result.stderr
    assert "File too large" in result.stderr


def test_an_unknown_id_a_refusal_or_a_run_in_progress_changes_nothing(project_directory, settings_file, customer_id):
    expected_files = read_all_files(project_directory)
    unknown_id = f"{customer_id}x"
    for command, arguments in ((forget, [customer_id, unknown_id, "--yes"]), (explain, [unknown_id])):
        error = CliRunner().invoke(command, [str(settings_file), *arguments]).exception
        assert error.examples == (f'"{unknown_id}" is not found. The nearest is "{customer_id}".',)
    assert CliRunner().invoke(forget, [str(settings_file), customer_id], input="n\n").exit_code == 1
    with cleanup.acquire_store(project_directory / "tillwise-out"), pytest.raises(OutputDirectoryInUseError):
        erase_ids(settings_file, customer_id)
    assert read_all_files(project_directory) == expected_files


@pytest.fixture(params=["launch", "import"])
def add_campaign(request, project_directory, settings_file):
    """A function that adds a campaign with the draft's customers, by either command."""
    if request.param == "launch":
        return lambda: launch_campaign(project_directory / DRAFT, "new")
    groups_file = project_directory.parent / "groups.csv"
    write_groups(groups_file, read_customer_ids(project_directory / DRAFT / "targets.csv"))
    return lambda: import_campaign(settings_file, groups_file, "new", date(2003, 3, 1), date(2003, 3, 31))


def test_an_erasure_waits_for_a_campaign_that_is_being_added_and_covers_it(
    project_directory, settings_file, customer_id, add_campaign, monkeypatch
):
    request = prepare_request(find_project(settings_file), [customer_id])
    has_selected_members = threading.Event()
    may_write = threading.Event()
    lock_directory = directories.lock_directory

    def pause_before_writing(directory):
        has_selected_members.set()
        assert may_write.wait(TIMEOUT_SECONDS)
        return lock_directory(directory)

    monkeypatch.setattr(directories, "lock_directory", pause_before_writing)
    with ThreadPoolExecutor(2) as pool:
        addition = pool.submit(add_campaign)
        addition.add_done_callback(lambda _: has_selected_members.set())
        assert has_selected_members.wait(TIMEOUT_SECONDS)
        assert not addition.done(), addition.exception()
        erasure = pool.submit(erase_customers, request)
        try:
            with pytest.raises(TimeoutError):
                erasure.result(timeout=1)
        finally:
            may_write.set()
    assert addition.exception() is None
    assert project_directory / "campaigns/new/groups.parquet" in erasure.result()
    assert find_files_with_id(project_directory, customer_id) == ["sales.csv"]


def test_no_campaign_is_added_during_an_erasure(
    project_directory, settings_file, customer_id, add_campaign, monkeypatch
):
    monkeypatch.setattr(locks, "CAMPAIGNS_LOCK_TIMEOUT_SECONDS", 0.1)
    errors = []

    def try_to_add_campaign(*arguments):
        with ThreadPoolExecutor(1) as pool:
            errors.append(pool.submit(add_campaign).exception(TIMEOUT_SECONDS))

    monkeypatch.setattr(clearing, "_clear_cache", try_to_add_campaign)
    erase_ids(settings_file, customer_id)
    assert [type(error) for error in errors] == [CampaignsLockTimeoutError]
    assert not (project_directory / "campaigns/new").exists()
