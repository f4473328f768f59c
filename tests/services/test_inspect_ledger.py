"""Inspects the sales for `check` and `init`."""

from sales_files import HEADER, make_settings, make_valid_lines, write_files

from tillwise.services.ingest.inspect_ledger import inspect_project, inspect_sales

SALES = HEADER + make_valid_lines(200)
INVALID_LINE = "kim,never,1\n"


def list_project_files(directory):
    return [path for path in (directory / "campaigns").rglob("*") if path.is_file()]


def test_the_saved_files_are_those_of_the_latest_check(tmp_path):
    write_files(tmp_path, {"sales/a.csv": SALES + INVALID_LINE})
    _, saved_paths = inspect_project(make_settings(tmp_path), tmp_path / "trial", by_period=False)
    assert saved_paths == [tmp_path / "trial" / "check" / "set-aside.csv"]
    assert "kim" in saved_paths[0].read_text(encoding="utf-8")

    write_files(tmp_path, {"sales/a.csv": SALES})
    inspect_project(make_settings(tmp_path), tmp_path / "trial", by_period=False)
    assert not saved_paths[0].exists()


def test_the_project_records_the_directory_of_a_check_but_not_a_temporary_one(tmp_path):
    write_files(tmp_path, {"sales/a.csv": SALES})
    inspect_sales(make_settings(tmp_path), tmp_path / "scratch")
    inspect_project(make_settings(tmp_path), tmp_path / "trial", by_period=False)
    records = "".join(path.read_text(encoding="utf-8") for path in list_project_files(tmp_path))
    assert "trial" in records
    assert "scratch" not in records
