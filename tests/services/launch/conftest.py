import pytest
from project_fixtures import copy_project_with_run


@pytest.fixture
def project(tmp_path):
    """The directory of a simulated shop that has one run."""
    return copy_project_with_run(tmp_path)[0]


@pytest.fixture
def settings_file(project):
    return project / "tillwise.toml"


@pytest.fixture
def latest(project):
    return project / "tillwise-out" / "latest"
