import math
import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from datetime import date

import pytest

from tillwise.runtime.errors import UserError
from tillwise.schemas.base import Record
from tillwise.schemas.references import Ref
from tillwise.storage import cache, store

computed_texts = []


class StoredText(Record):
    files: dict[str, tuple[Ref[bytes], ...]]
    mean: float
    day: date


@cache.memoize
def store_text(text: str) -> StoredText:
    computed_texts.append(text)
    if text == "invalid":
        raise UserError(text)
    ref = store.write_file(lambda path: path.write_text(text))
    return StoredText(files={"texts": (ref,)}, mean=math.nan, day=date(2002, 7, 1))


@cache.memoize
def count_characters(text: str) -> dict[str, int]:
    return {"files": len(text)}


def simulate_run(cache_directory, *texts):
    """Store and read back `texts` as a new process would, and return those that were not in the cache."""
    computed_texts.clear()
    store._verified_files.clear()
    with store.open_store(cache_directory):
        for text in texts:
            assert store.get_path(store_text(text).files["texts"][0]).read_text() == text
    return list(computed_texts)


def test_a_later_run_reuses_only_identical_calls(tmp_path):
    simulate_run(tmp_path, "a", "b", "c")
    assert simulate_run(tmp_path, "a", "b", "d", "e") == ["d", "e"]


def test_a_reused_result_keeps_its_types(opened_store):
    store_text("a")
    assert math.isnan(store_text("a").mean)
    assert store_text("a").day == date(2002, 7, 1)


def test_results_are_found_by_their_type(opened_store):
    count_characters("a")
    expected = store_text("a")
    assert [result.files for result in cache.iterate_results(store.get_cache_directory(), StoredText)] == [
        expected.files
    ]


@pytest.mark.parametrize("directory", ["files", "records"])
@pytest.mark.parametrize("damage", ["deleted", "emptied", "altered"])
def test_a_damaged_file_or_record_is_recomputed(tmp_path, directory, damage):
    simulate_run(tmp_path, "2002")
    [path] = (tmp_path / directory).iterdir()
    if damage == "deleted":
        path.unlink()
    elif damage == "emptied":
        path.write_bytes(b"")
    else:
        path.write_bytes(path.read_bytes().replace(b"2002", b"2003"))
    assert simulate_run(tmp_path, "2002") == ["2002"]


def test_another_library_version_reuses_nothing(tmp_path, monkeypatch):
    simulate_run(tmp_path, "a")
    monkeypatch.setattr(cache, "version", lambda name: "99.0")
    cache.compute_code_digest.cache_clear()
    try:
        assert simulate_run(tmp_path, "a") == ["a"]
    finally:
        cache.compute_code_digest.cache_clear()


@pytest.mark.parametrize(("package", "expected_digest_count"), [("analysis", 2), ("report", 2), ("cli", 1)])
def test_the_code_digest_covers_nested_modules_but_not_the_commands(
    tmp_path, monkeypatch, package, expected_digest_count
):
    module = tmp_path / package / "nested" / "module.py"
    module.parent.mkdir(parents=True)
    monkeypatch.setattr(cache, "__file__", str(tmp_path / "storage" / "cache.py"))
    digests = set()
    for code in ("THRESHOLD = 0.76", "THRESHOLD = 0.75"):
        module.write_text(code)
        digests.add(cache.compute_code_digest.__wrapped__())
    assert len(digests) == expected_digest_count


def test_a_failure_is_not_cached(tmp_path):
    for _ in range(2):
        with pytest.raises(UserError):
            simulate_run(tmp_path, "invalid")
        assert computed_texts == ["invalid"]


def test_threads_that_make_the_same_call_compute_it_once(opened_store):
    computed_texts.clear()
    thread_count = 4
    barrier = threading.Barrier(thread_count, timeout=30)

    def store_simultaneously():
        barrier.wait()
        store_text("a")

    with ThreadPoolExecutor(thread_count) as pool:
        futures = [pool.submit(copy_context().run, store_simultaneously) for _ in range(thread_count)]
    assert [future.exception() for future in futures] == [None] * thread_count
    assert computed_texts == ["a"]
