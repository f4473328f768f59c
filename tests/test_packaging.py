import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.mark.slow
def test_the_wheel_holds_every_source_file_under_tillwise_and_nothing_else(tmp_path):
    packages = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["root_packages"]
    source_directory = tmp_path / "source"
    for package in packages:
        directory_name = package.removeprefix("tillwise.")
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / directory_name, source_directory / directory_name, ignore=ignore)
    source_paths = [path for path in source_directory.rglob("*") if path.is_file()]
    expected_names = {f"tillwise/{path.relative_to(source_directory).as_posix()}" for path in source_paths}
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source_directory)

    command = [sys.executable, "-Pm", "build", "--wheel", "--no-isolation", source_directory]
    subprocess.run(command, check=True, capture_output=True)

    with zipfile.ZipFile(next(source_directory.glob("dist/*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info/" not in name} == expected_names


def test_the_setup_script_tells_an_older_python_how_to_get_the_right_one():
    code = "import runpy, sys; sys.version_info = (3, 14, 0); runpy.run_path(sys.argv[1], run_name='__main__')"
    finished = subprocess.run([sys.executable, "-Pc", code, ROOT / "scripts/dev.py"], capture_output=True, text=True)
    assert finished.returncode == 1
    (message,) = finished.stderr.splitlines()
    assert "needs Python 3.15" in message
    assert "python.org" in message
