"""A pytest plugin that marks as `slow` every test that needs a Prefect server, also through a helper or a fixture."""

import inspect
from pathlib import Path
from types import CodeType

import pytest

TESTS_DIRECTORY = Path(__file__).parent
SERVER_FIXTURES = {"server", "first_run"}
SERVER_MODULE = "flow_runner"


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    for item in items:
        if isinstance(item, pytest.Function) and needs_server(item):
            item.add_marker(pytest.mark.slow)


def needs_server(item):
    """Return whether the test, or one of its fixtures, starts a server."""
    if SERVER_FIXTURES.intersection(item.fixturenames):
        return True
    hypothesis_handle = getattr(item.function, "hypothesis", None)
    functions = [hypothesis_handle.inner_test if hypothesis_handle else item.function]
    for definitions in item._fixtureinfo.name2fixturedefs.values():
        functions.append(definitions[-1].func)
    visited = set()
    return any(calls_flow_runner(function, visited) for function in functions)


def calls_flow_runner(value, visited):
    """Return whether `value` is a function or class in the tests that refers to `flow_runner`, directly or not."""
    if id(value) in visited or not callable(value):
        return False
    visited.add(id(value))
    if inspect.isclass(value):
        return any(calls_flow_runner(member, visited) for member in vars(value).values())
    function = inspect.unwrap(value)
    if not inspect.isfunction(function) or TESTS_DIRECTORY not in Path(function.__code__.co_filename).parents:
        return False
    if function.__module__ == SERVER_MODULE:
        return True
    names = list_global_names(function.__code__)
    return any(calls_flow_runner(function.__globals__.get(name), visited) for name in names)


def list_global_names(code):
    """List the names that `code` and the functions nested in it refer to."""
    names = list(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            names.extend(list_global_names(constant))
    return names
