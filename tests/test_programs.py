import sys
from pathlib import Path

import pytest
from programs import require_program


def test_a_program_is_found_in_an_extra_directory(monkeypatch):
    monkeypatch.setenv("PATH", "")
    python = Path(sys.executable)
    assert require_program(python.name, python.parent) == str(python)


@pytest.mark.parametrize(("ci_value", "outcome"), [("true", pytest.fail.Exception), ("", pytest.skip.Exception)])
def test_a_missing_program_fails_in_ci_and_skips_elsewhere(monkeypatch, ci_value, outcome):
    monkeypatch.setenv("CI", ci_value)
    with pytest.raises(outcome, match="no-such-program is not installed"):
        require_program("no-such-program")
