import re
import sys

import numba
import pytest

from tillwise.analysis import kernels  # noqa: F401  (registers the listener)
from tillwise.cli.progress import show_progress
from tillwise.runtime.progress import progress_logger, report_compilation, report_stage, report_task


def run_stages(**options):
    with show_progress(**options):
        with report_stage("Read the sales"):
            report_task("Parse [bold]a.csv")
            progress_logger.warning("Trying again in 1 s.")
        with pytest.raises(ValueError, match="failed"), report_stage("Choose"):
            raise ValueError("failed")


@pytest.mark.parametrize(("verbose", "task_lines"), [(False, []), (True, ["Parse [bold]a.csv"])])
def test_a_log_has_a_line_for_each_stage_and_warning(capsys, verbose, task_lines):
    run_stages(verbose=verbose)
    lines = re.sub(r"\d+\.\d", "N", capsys.readouterr().err).splitlines()
    assert lines == [*task_lines, "Trying again in 1 s.", "Read the sales: done in N s", "Choose: stopped after N s"]


def test_a_terminal_shows_the_stages_as_rows_and_keeps_the_warnings(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    run_stages()
    output = capsys.readouterr().err
    assert "Trying again in 1 s.\n" in output
    assert re.search(r"Read the sales .*0:00:\d\d", output)
    assert "done in" not in output


def test_compilation_is_announced_once(capsys):
    report_compilation.cache_clear()
    with show_progress():
        increment = numba.njit(lambda number: number + 1)
        assert (increment(1), increment(1.5)) == (2, 2.5)
    assert capsys.readouterr().err.count("Compiling numerical code") == 1
