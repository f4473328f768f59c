import sqlite3
from contextlib import closing

import pytest

from tillwise.server.home import get_prefect_home


@pytest.fixture
def second_home(first_run, tmp_path):
    """A Tillwise home with no running server. Its database is a copy in which every run ended 366 days ago."""
    home = tmp_path / "home"
    (home / "prefect").mkdir(parents=True)
    with (
        closing(sqlite3.connect(get_prefect_home() / "prefect.db")) as source,
        closing(sqlite3.connect(home / "prefect" / "prefect.db")) as copy,
        copy,
    ):
        source.backup(copy)
        copy.execute("UPDATE flow_run SET end_time = datetime('now', '-366 days')")
        copy.execute("DELETE FROM automation")
    return home
