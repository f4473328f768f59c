import time

from tillwise.schemas.references import Ref
from tillwise.storage import cleanup, store
from tillwise.storage.cache import memoize
from tillwise.storage.locks import LockRegistry

CLOCK_TICK_SECONDS = 0.02  # longer than the resolution of file times


@memoize
def store_text(text: str) -> Ref:
    return store.write_file(lambda path: path.write_text(text))


def simulate_run(output_directory, *texts):
    time.sleep(CLOCK_TICK_SECONDS)
    with cleanup.acquire_store(output_directory):
        cleanup.create_journal(output_directory / "cache")
        for text in texts:
            store_text(text)
    cleanup.evict_unused_entries(output_directory / "cache", retained_run_count=2)


def read_cached_texts(output_directory):
    return {path.read_text() for path in output_directory.glob("cache/files/*")}


def test_only_what_recent_runs_used_is_kept(tmp_path):
    for week in range(5):
        simulate_run(tmp_path, "old sales", f"list {week}")
    assert read_cached_texts(tmp_path) == {"old sales", "list 3", "list 4"}
    assert len(list(tmp_path.glob("cache/records/*"))) == 3


def test_nothing_is_evicted_during_a_run(tmp_path):
    with cleanup.acquire_store(tmp_path):
        store_text("in use")
        (tmp_path / "cache" / "partial" / ("0" * 32)).write_text("incomplete")
        assert cleanup.evict_unused_entries(tmp_path / "cache", retained_run_count=0) is None
    assert read_cached_texts(tmp_path) == {"in use"}
    cleanup.evict_unused_entries(tmp_path / "cache")
    assert read_cached_texts(tmp_path) == {"in use"}
    assert not list(tmp_path.glob("cache/partial/*"))


def test_a_holder_stays_registered_until_it_has_finished_with_the_directory(tmp_path):
    """A process that finds no holder may delete the directory."""
    registry = LockRegistry(tmp_path)
    observed_holders = []
    acquire = registry.mutex.acquire

    def observe_and_acquire(*arguments, **options):
        if not registry.mutex.is_locked:
            observed_holders.append(LockRegistry(tmp_path).list_holders())
        return acquire(*arguments, **options)

    with registry.hold_lock("run"):
        registry.mutex.acquire = observe_and_acquire
    assert observed_holders == [["run"]]
    assert LockRegistry(tmp_path).list_holders() == []
    assert LockRegistry(tmp_path).list_stale_entries() == []
