"""The docs' examples run, their settings load, and their links lead somewhere."""

import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from pydantic import BaseModel

from tillwise.cli.main import COMMANDS
from tillwise.config.settings import Settings

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def extract_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def parametrize_pages(language):
    return pytest.mark.parametrize(
        "page", [page for page in PAGES if extract_code_blocks(page, language)], ids=lambda page: page.name
    )


@pytest.mark.slow
@parametrize_pages("python")
def test_the_python_examples_run_in_their_order(page, first_run, tmp_path):
    shutil.copytree(first_run["run_dir"], tmp_path / "tillwise-demo" / "latest")
    script = "\n".join(extract_code_blocks(page, "python"))
    finished = subprocess.run([sys.executable, "-Pc", script], cwd=tmp_path, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr


@pytest.mark.slow
@parametrize_pages("console")
def test_the_commands_run_in_their_order(page, tillwise, tmp_path):
    shutil.copytree(ROOT / "data" / "sample", tmp_path / "data" / "sample")
    commands = re.findall(
        r"^\$ tillwise (.*)", "".join(extract_code_blocks(page, "console")).replace("\\\n", " "), re.MULTILINE
    )
    assert commands
    for command in commands:
        arguments = shlex.split(command, comments=True)
        tillwise(*arguments, *(["--customers", 2000] if arguments[:2] == ["simulate", "--out"] else []), cwd=tmp_path)


@parametrize_pages("toml")
def test_the_settings_examples_load(page):
    for block in extract_code_blocks(page, "toml"):
        minimal_settings = {"transactions": {"path": "sales.csv", "columns": {"customer": "card"}}}
        minimal_settings["campaign"] = {"uplift_bad": 0.01, "uplift_good": 0.05, "cost_per_contact": 1, "margin": 0.3}
        assert Settings.model_validate(minimal_settings | tomllib.loads(block))


def list_setting_keys(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        fields = annotation.model_fields
        return set(fields).union(*(list_setting_keys(field.annotation) for field in fields.values()))
    return set().union(*map(list_setting_keys, getattr(annotation, "__args__", ())))


def test_every_setting_and_command_is_documented():
    settings = (ROOT / "docs" / "settings.md").read_text(encoding="utf-8")
    assert [key for key in list_setting_keys(Settings) if not re.search(rf"`\[?{key}\]?`", settings)] == []
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [name for name in COMMANDS if not re.search(rf"(tillwise |`){name}\b", readme)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
