"""Runs the examples in the source's docstrings."""

import doctest
import re
import tomllib
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def list_modules_with_examples():
    """Name the modules as they are installed. `--doctest-modules` would import them again without `tillwise.`."""
    pyproject = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    names = []
    for directory in pyproject["tool"]["setuptools"]["package-dir"].values():
        for path in sorted((ROOT / directory).rglob("*.py")):
            if re.search(r"^\s*>>> ", path.read_text(encoding="utf-8"), re.MULTILINE):
                parts = path.relative_to(ROOT).with_suffix("").parts
                names.append(".".join(["tillwise", *parts]).removesuffix(".__init__"))
    return names


@pytest.mark.parametrize("module_name", list_modules_with_examples())
def test_docstring_examples_give_their_stated_output(module_name):
    results = doctest.testmod(import_module(module_name))
    assert results.attempted > 0
    assert results.failed == 0
