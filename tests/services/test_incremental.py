"""An incrementally updated ledger equals one built from scratch, and recomputes only what changed."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from unittest.mock import Mock, patch

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sales_files import COLUMNS, DecodedLedger, decode_ledger, make_settings, write_files
from simulated_sales import simulate_year

from tillwise.analysis.ledger import bucket_codes, partitions
from tillwise.library import ledger_from_frame
from tillwise.services.ingest import parse_sales, partition_sales
from tillwise.services.ingest.build_ledger import update_ledger
from tillwise.storage import store
from tillwise.storage.erasure.register import add_to_register, read_register

ALL_COLUMNS = COLUMNS | {"basket": "receipt", "product": "item", "store": "shop", "consent": "ok"}
FILE_NUMBERS = st.integers(0, 3)
CUSTOMER_IDS = st.sampled_from(["a1", "b2", "c3", "d4", ""])
LINES = st.tuples(
    CUSTOMER_IDS,
    st.integers(0, 40),
    st.sampled_from([-5, 0, 10, 25]),
    st.sampled_from("pq"),
    st.sampled_from("NS"),
    st.sampled_from(["yes", "no", ""]),
)
CHANGES = st.one_of(
    st.tuples(st.just("write"), FILE_NUMBERS, st.lists(LINES, min_size=1, max_size=8)),
    st.tuples(st.just("remove"), FILE_NUMBERS, st.none()),
    st.tuples(st.just("erase"), CUSTOMER_IDS.filter(bool), st.none()),
)


class Update(NamedTuple):
    ledger: DecodedLedger
    work: tuple[int, int]  # the numbers of files parsed and of partitions built


def format_sales_file(file_number, lines):
    """Consecutive files have overlapping days, which cross the boundaries of blocks."""
    days = pd.date_range("2018-03-01", periods=200)[25 * file_number :]
    rows = [
        f"{customer},{days[day]:%F},{amount},{file_number}-{day},{product},{shop},{consent}\n"
        for customer, day, amount, product, shop, consent in lines
    ]
    return "card,date,net,receipt,item,shop,ok\n" + "".join(rows)


def update_and_decode(directory, output_name, columns=ALL_COLUMNS) -> DecodedLedger:
    with store.open_store(directory / output_name / "cache"):
        ledger = update_ledger(make_settings(directory, columns))
        decoded = decode_ledger(ledger)
        decoded.tables |= {
            name: store.read_frame(getattr(ledger, name)) for name in ("cards", "store_days", "card_days")
        }
        return decoded


def register_erasure(directory, customer_id):
    (directory / "campaigns").mkdir(exist_ok=True)
    add_to_register([directory / "campaigns"], read_register(directory / "campaigns").add_ids([customer_id]))


@pytest.mark.slow
@settings(max_examples=12, derandomize=True, deadline=None)
@given(st.lists(CHANGES, min_size=2, max_size=5))
def test_any_sequence_of_changes_gives_the_same_ledger_as_a_fresh_build(changes):
    with TemporaryDirectory() as name, patch.multiple(partitions, SMALL_LINES=4, LARGE_LINES=6):
        directory = Path(name)
        erased_ids = set()
        write_files(directory, {"sales/first.csv": format_sales_file(0, [("z9", 9, 7, "p", "N", "yes")])})
        for operation, target, lines in changes:
            if operation == "write":
                write_files(directory, {f"sales/{target}.csv": format_sales_file(target, lines)})
            elif operation == "remove":
                (directory / f"sales/{target}.csv").unlink(missing_ok=True)
            else:
                register_erasure(directory, target)
                erased_ids.add(target)
            incremental = update_and_decode(directory, "incremental")
        fresh = update_and_decode(directory, "fresh")
    assert incremental.lines == fresh.lines
    assert incremental.summary == fresh.summary
    for name, table in fresh.tables.items():
        pd.testing.assert_frame_equal(incremental.tables[name], table, check_exact=True)
    assert erased_ids.isdisjoint(incremental.tables["cards"].customer)


@pytest.fixture
def sales(tmp_path):
    """A year of sales, also written as monthly files. The customer "once" has a single line."""
    sales = simulate_year(150)
    sales.loc[sales.index[sales.date == "2023-06-15"][0], "customer"] = "once"
    months = sales.groupby(sales.date.dt.month)
    write_files(tmp_path, {f"sales/{month:02}.csv": rows.to_csv(index=False) for month, rows in months})
    return sales


@pytest.fixture
def updater(sales, tmp_path, monkeypatch):
    """A function that updates the ledger of `sales` in small partitions, and counts the work."""
    monkeypatch.setattr(partitions, "SMALL_LINES", 100)
    parser = Mock(wraps=parse_sales.SalesParser)
    builder = Mock(wraps=partition_sales.compute_partition)
    monkeypatch.setattr(parse_sales, "SalesParser", parser)
    monkeypatch.setattr(partition_sales, "compute_partition", builder)

    def update_and_count() -> Update:
        parser.reset_mock()
        builder.reset_mock()
        ledger = update_and_decode(tmp_path, "out", {name: name for name in sales})
        return Update(ledger, (len(parser.call_args_list), len(builder.call_args_list)))

    return update_and_count


def test_a_new_day_a_correction_and_an_erasure_each_recompute_only_their_file_and_partition(sales, updater, tmp_path):
    assert updater().work[0] == 12
    assert updater().work == (0, 0)

    write_files(tmp_path, {"sales/13.csv": sales.tail(3).assign(date="2024-01-01", customer="new").to_csv(index=False)})
    assert updater().work in [(1, 1), (1, 2)]  # the last partition may be split in two

    march = pd.read_csv(tmp_path / "sales/03.csv")
    march.loc[0, "amount"] += 1
    march.to_csv(tmp_path / "sales/03.csv", index=False)
    assert updater().work == (1, 1)

    register_erasure(tmp_path, "once")
    ledger, work = updater()
    assert work == (1, 1)
    assert ledger.summary.anonymous_lines == 1


def test_an_outlier_rebuilds_only_its_partition(sales, updater, tmp_path):
    updater()
    write_files(tmp_path, {"sales/outlier.csv": sales.head(1).assign(amount=49e6).to_csv(index=False)})
    ledger, work = updater()
    assert work == (1, 1)
    assert ledger.summary.rows.set_aside == {"implausible amount": 1}


def test_the_library_gives_the_same_ledger_as_a_run(sales, updater, tmp_path, monkeypatch):
    monkeypatch.setattr(bucket_codes, "LINES_PER_BUCKET", 1000)
    outlier = sales.head(1).assign(amount=49e6)
    write_files(tmp_path, {"sales/outlier.csv": outlier.to_csv(index=False)})
    stored = updater().ledger
    frames = ledger_from_frame(pd.concat([sales, outlier]))
    for name in ("customers", "products", "categories", "stores", "days", "visits", "store_days", "card_days"):
        pd.testing.assert_frame_equal(getattr(frames, name), stored.tables[name], check_exact=True)
    file_fields = {"inputs", "decimal", "date_format"}
    assert frames.summary.model_dump(exclude=file_fields) == stored.summary.model_dump(exclude=file_fields)
    assert len(stored.tables["suspect-lines.csv"]) == len(frames.suspect_lines) == 1


def test_a_copied_cache_is_reused(updater, tmp_path):
    updater()
    original = (tmp_path / "out").rename(tmp_path / "original")
    shutil.copytree(original, tmp_path / "out", copy_function=shutil.copy)
    assert updater().work == (0, 0)
