"""Locates the external programs that some tests start."""

import os
import shutil

import pytest

# Debian installs servers outside an ordinary user's PATH.
SERVER_DIRECTORIES = ["/usr/sbin"]


def require_program(name, *directories):
    """Return the path of the program `name`, from PATH or `directories`.

    A missing program skips the test, but fails it in CI, where `.ci/run` must have installed it.
    """
    search_path = os.pathsep.join([os.environ["PATH"], *map(str, directories), *SERVER_DIRECTORIES])
    path = shutil.which(name, path=search_path)
    if path is not None:
        return path
    if os.environ.get("CI") == "true":
        pytest.fail(f"{name} is not installed")
    pytest.skip(f"{name} is not installed")
