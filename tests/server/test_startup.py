"""The order of imports at start-up, and the calls that differ between platforms."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tillwise.cli.errors import exit_on_interrupt
from tillwise.cli.serve import format_print_command
from tillwise.runtime import process
from tillwise.server.launcher import get_detachment_options

IMPORT_CONCURRENTLY = """
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from tillwise.runtime.process import SCIKIT_LEARN_MODULES, SCIPY_MODULES, preload_modules

def import_after_preload(name):
    preload_modules(SCIPY_MODULES)
    preload_modules(SCIKIT_LEARN_MODULES)
    assert not sys.modules["sklearn.linear_model"].__spec__._initializing
    import_module(name)

with ThreadPoolExecutor(4) as executor:
    list(executor.map(import_after_preload, ["sklearn.cluster", "sklearn.svm", "sklearn.tree", "scipy.sparse.linalg"]))
"""


@pytest.mark.parametrize("module", ["tillwise.cli.running", "tillwise.cli.serve", "tillwise.server.process"])
def test_no_library_that_reads_the_environment_is_imported_before_it_is_set(module):
    code = f"import sys, {module}; print(sorted({{'prefect', 'numpy', 'pyarrow', 'uvicorn'}} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-Pc", code], text=True).strip() == "[]"


@pytest.mark.slow
def test_threads_wait_for_the_first_import_of_scikit_learn():
    subprocess.run([sys.executable, "-Pc", IMPORT_CONCURRENTLY], check=True)


def test_on_windows_the_server_gets_its_own_process_group_and_no_posix_option(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    monkeypatch.setattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0x00000200, raising=False)
    monkeypatch.setattr(subprocess, "CREATE_NO_WINDOW", 0x08000000, raising=False)
    assert get_detachment_options() == {"creationflags": 0x08000200}


def test_on_windows_the_allocator_is_left_unchanged(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    monkeypatch.setattr(process.ctypes, "CDLL", lambda name: pytest.fail("The C library was loaded."))
    process.configure_allocator()


@pytest.mark.parametrize(("platform", "expected"), [("win32", 'type "a b"'), ("linux", "cat 'a b'")])
def test_the_command_that_prints_the_password_suits_the_platform(monkeypatch, platform, expected):
    monkeypatch.setattr(sys, "platform", platform)
    assert format_print_command(Path("a b")) == expected


def test_ctrl_break_stops_a_command_where_that_signal_exists(monkeypatch):
    handlers = {}
    monkeypatch.setattr(signal, "SIGBREAK", 21, raising=False)
    monkeypatch.setattr(signal, "signal", handlers.__setitem__)
    with exit_on_interrupt():
        assert handlers == dict.fromkeys([signal.SIGINT, signal.SIGTERM, 21], signal.default_int_handler)
