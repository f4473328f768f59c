import json
from datetime import UTC, datetime, timedelta

import pytest
from click.testing import CliRunner

from tillwise.cli.main import tillwise

STUDY = {"top_percent": 10, "scorers": []}
RUNS = [("done", STUDY), ("done", STUDY), ("done", None), ("stopped", None), ("partial", STUDY)]


@pytest.fixture
def output_directory(tmp_path):
    """Five runs, ten days apart. The second has the last successful list, and the third is the last successful run."""
    for number, (status, study) in enumerate(RUNS, 1):
        summary = {
            "status": status,
            "published": str(datetime.now(UTC) - timedelta(days=10 * (len(RUNS) - number))),
            "ledger": {"last_day": "2003-06-30"},
            "study": study,
            "campaign": {"contacts": 1200 + number, "expected_profit": 5.0} if study else None,
            "failed": {"choice": "Disk full."} if status == "partial" else {},
            "stopped": "No new sales." if status == "stopped" else None,
        }
        run_directory = tmp_path / "runs" / f"000{number}_2003-07-01"
        run_directory.mkdir(parents=True)
        (run_directory / "summary.json").write_text(json.dumps(summary))
    (tmp_path / "runs" / "my notes").mkdir()
    (tmp_path / "latest").symlink_to("runs/0003_2003-07-01")
    return tmp_path


def invoke_command(output_directory, *arguments):
    return CliRunner().invoke(tillwise, [*arguments, "--out", str(output_directory)], catch_exceptions=False)


def list_run_numbers(output_directory):
    return sorted(int(path.name[:4]) for path in output_directory.glob("runs/0*"))


@pytest.mark.parametrize(
    ("options", "expected_numbers"),
    [
        ("--keep 1", [2, 3, 5]),
        ("--keep 5", [1, 2, 3, 4, 5]),
        ("--older-than 15", [2, 3, 4, 5]),
        ("--older-than 5 --keep 2", [2, 3, 4, 5]),
        ("--keep 1 --dry-run", [1, 2, 3, 4, 5]),
        ("--cache", [1, 2, 3, 4, 5]),
        ("", [1, 2, 3, 4, 5]),
    ],
)
def test_only_the_selected_runs_are_removed(output_directory, options, expected_numbers):
    assert invoke_command(output_directory, "prune", *options.split()).exit_code == (0 if options else 2)
    assert list_run_numbers(output_directory) == expected_numbers
    assert [path.name for path in output_directory.glob("runs/[!0]*")] == ["my notes"]


def test_the_last_list_of_each_settings_file_is_kept(output_directory):
    summary_file = output_directory / "runs" / "0001_2003-07-01" / "summary.json"
    summary = json.loads(summary_file.read_text()) | {"settings_file": "/shop/win-back.toml"}
    summary_file.write_text(json.dumps(summary))
    invoke_command(output_directory, "prune", "--keep", "1")
    assert list_run_numbers(output_directory) == [1, 2, 3, 5]


def test_runs_are_listed_newest_first_with_their_outcome(output_directory):
    (output_directory / "runs" / "0001_2003-07-01" / "summary.json").write_text("{")
    lines = invoke_command(output_directory, "runs").stdout.splitlines()[2:]
    expected_texts = ["choice failed", "No new sales.", "latest", "1,202", "unreadable"]
    for line, expected_text in zip(lines, expected_texts, strict=True):
        assert expected_text in line
    assert json.loads(invoke_command(output_directory, "runs", "--json").stdout)[0]["campaign"]["contacts"] == 1205
