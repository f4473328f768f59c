import os

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tillwise.schemas.base import Schema
from tillwise.schemas.ledger_records import Category, Line
from tillwise.storage import store

pytestmark = pytest.mark.usefixtures("opened_store")


class Weight(Schema):
    grams: np.float64


def test_a_table_is_read_back_unchanged():
    table = pd.DataFrame({"category": ["007", "NA", "商品"]})
    pd.testing.assert_frame_equal(store.read_frame(store.write_table(table, Category)), table)


def test_an_invalid_table_leaves_no_file_and_its_error_quotes_no_value():
    with pytest.raises(ValueError, match="customer failed") as raised:
        store.write_table(pd.DataFrame({"customer": np.array([-4711], np.int32)}), Line)
    assert "4711" not in str(raised.value)
    assert not list(store.get_cache_directory().glob("*/*"))


@pytest.mark.parametrize(
    ("schema", "valid_columns", "invalid_columns"),
    [
        (Weight, {"grams": [1.0]}, {"grams": [np.nan]}),
        (Weight, {"grams": [1.0]}, {"grams": [1]}),
        (Category, {"category": ["a"]}, {"category": ["a", "a"]}),
        (Line, {"customer": np.int32([1])}, {"customer": np.int32([-2])}),
    ],
)
def test_an_invalid_table_is_refused_after_a_valid_one_of_its_schema(schema, valid_columns, invalid_columns):
    store.write_table(pa.table(valid_columns), schema)
    with pytest.raises(ValueError, match="violates its schema"):
        store.write_table(pa.table(invalid_columns), schema)


def test_a_new_process_detects_corruption_that_kept_the_size_and_the_time(monkeypatch):
    ref = store.write_file(lambda path: path.write_text("2002"))
    path = store.get_path(ref)
    status = path.stat()
    path.write_text("2003")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    monkeypatch.setattr(store, "_verified_files", {})
    assert not store.is_intact(ref)
    with pytest.raises(OSError, match="Run again"):
        store.get_path(ref)
    assert not path.exists()


def test_writing_a_damaged_file_again_repairs_it():
    ref = store.write_file(lambda path: path.write_text("2002"))
    store.get_path(ref).write_text("")
    store.write_file(lambda path: path.write_text("2002"))
    assert store.get_path(ref).read_text() == "2002"
