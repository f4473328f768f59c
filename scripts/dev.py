"""Set up .venv in this checkout if necessary, then run one job in it. Needs only Python 3.15.

python3 scripts/dev.py demo [ARG...]        the whole pipeline on the simulated drugstore
python3 scripts/dev.py test [ARG...]        every test and doctest; ARG goes to pytest
python3 scripts/dev.py quick [ARG...]       the tests that start no server, browser or database
python3 scripts/dev.py lint                 ruff, mypy and import-linter
python3 scripts/dev.py benchmark [ARG...]   time and memory, beside the peers
"""

import sys

# This check precedes the other imports, and the file avoids new syntax, so that an older Python reaches the message.
if sys.version_info < (3, 15):
    sys.exit(
        "Tillwise needs Python 3.15: install it from python.org or with `uv python install 3.15`, then rerun this."
    )

import hashlib
import os
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import tomllib

ROOT = Path(__file__).resolve().parent.parent
ENVIRONMENT = ROOT / ".venv"
PEER_ENVIRONMENT = ROOT / ".venv-peers"
PEER_PYTHON = "python3.14"
PEER_REQUIREMENTS = ROOT / "benchmarks" / "peer-requirements.txt"
PYPROJECT = ROOT / "pyproject.toml"
CONSTRAINTS = ROOT / "constraints.txt"
SCRIPTS_DIRECTORY_NAME = "Scripts" if os.name == "nt" else "bin"
PACKAGE_DIRECTORIES = tomllib.loads(PYPROJECT.read_text(encoding="utf-8"))["tool"]["setuptools"]["package-dir"]
INTERRUPTED_STATUS = 130


class Job(NamedTuple):
    """The extra that a job needs, and its commands. The last command receives the user's arguments."""

    extra: str
    commands: list[list[str]]


PYTEST = ["pytest", "--numprocesses=2", "--dist=loadfile"]
MYPY = ["mypy", *(f"--package={package}" for package in PACKAGE_DIRECTORIES)]
JOBS = {
    "demo": Job("example", [["tillwise", "demo"]]),
    "test": Job("dev", [PYTEST]),
    "quick": Job("dev", [[*PYTEST, "-m", "not slow"]]),
    "lint": Job("dev", [["ruff", "check"], ["ruff", "format", "--check"], MYPY, ["lint-imports", "--no-logo"]]),
    "benchmark": Job("benchmarks", [["python", "-m", "benchmarks"]]),
}


def run_command(environment: Path, program: str, *arguments: str) -> None:
    """Run a program of a virtual environment, and exit with its status if it fails."""
    status = subprocess.call([environment / SCRIPTS_DIRECTORY_NAME / program, *arguments], cwd=ROOT)
    if status:
        sys.exit(status)


def install_packages(environment: Path, python: str, *pip_arguments: str) -> None:
    """Install wheels only, so that a package without one fails at once and by name."""
    if not any((environment / SCRIPTS_DIRECTORY_NAME).glob("pip*")):
        subprocess.run([python, "-m", "venv", environment], check=True)
    run_command(environment, "python", "-m", "pip", "install", "--quiet", "--only-binary=:all:", *pip_arguments)


def compute_install_digest() -> str:
    """Hash the dependencies and the source file names, since a strict editable install links each file."""
    digest = hashlib.sha256(PYPROJECT.read_bytes() + CONSTRAINTS.read_bytes())
    for directory in PACKAGE_DIRECTORIES.values():
        for path in sorted((ROOT / directory).rglob("*.*")):
            if "__pycache__" not in path.parts:
                digest.update(bytes(path))
    return digest.hexdigest()


def remove_outdated_environment() -> None:
    """Remove a `.venv` that another minor version of Python created."""
    configuration = ENVIRONMENT / "pyvenv.cfg"
    version_line = f"version = {sys.version_info.major}.{sys.version_info.minor}."
    if configuration.exists() and version_line not in configuration.read_text(encoding="utf-8").replace("_info", ""):
        shutil.rmtree(ENVIRONMENT)


def install_project(extra: str) -> None:
    """Install the project into `.venv`, unless it is up to date."""
    remove_outdated_environment()
    digest = compute_install_digest()
    stamp = ENVIRONMENT / f"installed-{extra}"
    has_links = any(ROOT.glob("build/__editable__*"))
    if has_links and stamp.exists() and stamp.read_text() == digest:
        return
    print(f"Installing Tillwise into {ENVIRONMENT}. The first time takes a minute or two.", file=sys.stderr)
    editable = ["--editable", f".[{extra}]", "--config-settings", "editable_mode=strict"]
    install_packages(ENVIRONMENT, sys.executable, "--constraint", str(CONSTRAINTS), *editable)
    stamp.write_text(digest)


def install_peers() -> None:
    """Install the benchmarks' peers that have no wheels for Python 3.15 into an environment of their own."""
    python = shutil.which(PEER_PYTHON)
    if python is None:
        print(f"{PEER_PYTHON} is not on the PATH, so the benchmarks of implicit and econml will fail.", file=sys.stderr)
        return
    install_packages(PEER_ENVIRONMENT, python, "--requirement", str(PEER_REQUIREMENTS))


def main(job_name: str = "", *arguments: str) -> None:
    if job_name not in JOBS:
        sys.exit(__doc__)
    job = JOBS[job_name]
    install_project(job.extra)
    if job_name == "benchmark":
        install_peers()
    for command in job.commands[:-1]:
        run_command(ENVIRONMENT, *command)
    run_command(ENVIRONMENT, *job.commands[-1], *arguments)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED_STATUS)
