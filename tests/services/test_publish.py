from pathlib import Path

import pytest

from tillwise.schemas.summary import RunSummary
from tillwise.services.publish import publish_run_directory
from tillwise.storage import store
from tillwise.storage.run_repository import resolve_run_directory

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("opened_store")]


def store_text(text):
    return store.write_file(lambda path: path.write_text(text))


def publish_targets(output_directory, summary_fields, targets):
    """Publish a run whose only file is the stored file `targets`, and return its directory."""

    def build_summary(run_directory):
        return RunSummary.model_validate(summary_fields | {"run_dir": run_directory})

    return publish_run_directory(output_directory, {"targets.csv": targets}, build_summary).run_dir


def test_editing_one_run_does_not_change_another(first_run, tmp_path):
    first_directory = publish_targets(tmp_path, first_run, store_text("7"))
    second_directory = publish_targets(tmp_path, first_run, store_text("7"))
    (first_directory / "targets.csv").write_text("8")
    assert (second_directory / "targets.csv").read_text() == "7"


def test_file_damaged_during_the_run_publishes_nothing(first_run, tmp_path):
    targets = store_text("7")
    store.get_path(targets).write_text("8")
    with pytest.raises(OSError, match="damaged"):
        publish_targets(tmp_path, first_run, targets)
    assert not list(tmp_path.glob("runs/*/"))


def test_user_file_named_latest_is_kept(first_run, tmp_path):
    (tmp_path / "latest").write_text("my notes")
    run_directory = publish_targets(tmp_path, first_run, store_text("7"))
    assert (tmp_path / "latest").read_text() == "my notes"
    assert (tmp_path / "latest.txt").read_text().strip() == str(run_directory)


def test_latest_resolves_without_symbolic_links(first_run, tmp_path, monkeypatch):
    def deny_link(*_, **__):
        raise OSError("A required privilege is not held by the client")

    monkeypatch.setattr(Path, "symlink_to", deny_link)
    publish_targets(tmp_path, first_run, store_text("7"))
    run_directory = publish_targets(tmp_path, first_run, store_text("8"))
    assert not (tmp_path / "latest").exists()
    assert resolve_run_directory(tmp_path / "latest") == run_directory
