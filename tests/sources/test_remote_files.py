import gzip
import socket

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from s3fs import S3FileSystem
from sales_files import COLUMNS, HEADER, decode_ledger, make_parquet, make_settings, make_workbook, write_files
from servers import PASSWORD

from tillwise.runtime.errors import TransientError, UserError
from tillwise.services.ingest.build_ledger import update_ledger
from tillwise.services.output_directory import open_output_directory
from tillwise.sources.formats.input_files import find_inputs
from tillwise.sources.formats.table_readers import read_previews

pytestmark = pytest.mark.slow

FIRST_SALE = ("a", "2018-03-01", 1.5)
SECOND_SALE = ("b", "2018-03-02", 2.5)
THIRD_SALE = ("c", "2018-03-03", 3.5)


def build_csv(*sales):
    return HEADER + "".join(",".join(map(str, sale)) + "\n" for sale in sales)


def build_table(*sales):
    return pa.table(dict(zip(("card", "date", "net"), zip(*sales, strict=True), strict=True)))


@pytest.fixture
def read_lines(tmp_path):
    def read_ledger_lines(path, **other_settings):
        settings = make_settings(tmp_path, path=path, other_settings=other_settings)
        with open_output_directory(settings, settings.out):
            return decode_ledger(update_ledger(settings)).lines

    return read_ledger_lines


@pytest.fixture
def fetched_keys(monkeypatch):
    """The key of each object that is requested from S3."""
    keys = []
    call_s3 = S3FileSystem._call_s3

    async def record_request(file_system, method, *arguments, **parameters):
        if method == "get_object":
            keys.append(parameters["Key"])
        return await call_s3(file_system, method, *arguments, **parameters)

    monkeypatch.setattr(S3FileSystem, "_call_s3", record_request)
    return keys


def test_a_remote_directory_is_read_like_a_local_one(read_lines, remote):
    files = {
        "1 März.csv": gzip.compress(build_csv(FIRST_SALE).encode()),  # the content decides, and not the name
        "2.xlsx": make_workbook(Sales=[HEADER.strip().split(","), list(SECOND_SALE)]),
        "date=2018-03-03/part.parquet": make_parquet(card=["c"], net=[3.5]),
        "notes.md": "Not a table",
        "~$2.xlsx": "A lock file",
    }
    write_files(remote.path / "sales", files)
    assert read_lines(f"{remote.url}/sales/") == [FIRST_SALE, SECOND_SALE, THIRD_SALE]
    assert read_lines(f"{remote.url}/sales/*.csv") == [FIRST_SALE]
    assert read_lines([f"{remote.url}/sales/2.xlsx"]) == [SECOND_SALE]


def test_the_opt_outs_may_be_remote_too(read_lines, s3):
    write_files(s3.path, {"sales.csv": build_csv(FIRST_SALE, SECOND_SALE), "opt-outs.csv": "card\nb\n"})
    lines = read_lines(f"{s3.url}/sales.csv", exclude={"do_not_contact": f"{s3.url}/opt-outs.csv"})
    assert [customer for customer, _, _ in lines] == ["", "a"]


def test_only_new_and_changed_objects_are_fetched(read_lines, s3, fetched_keys):
    def write_day(day, prefix="a"):
        sales = [(f"{prefix}{number}", f"2018-03-{day:02}", number + 0.5) for number in range(20)]
        write_files(s3.path, {f"{day:02}.csv": build_csv(*sales)})
        return sales

    sales_by_day = {day: write_day(day) for day in range(1, 12)}
    assert len(read_lines(s3.url)) == 220
    assert len(fetched_keys) == 11

    fetched_keys.clear()
    assert len(read_lines(s3.url)) == 220
    assert fetched_keys == []

    sales_by_day |= {10: write_day(10, prefix="b"), 11: [], 12: write_day(12)}
    (s3.path / "11.csv").unlink()
    assert read_lines(s3.url) == sorted(sale for sales in sales_by_day.values() for sale in sales)
    assert sorted(fetched_keys) == ["10.csv", "12.csv"]


def test_no_copy_of_a_remote_file_outlives_the_command(read_lines, s3, tmp_path):
    write_files(s3.path, {"sales.csv": "card,date,net,remark\na,2018-03-01,1.5,unused-cell\n"})
    assert read_lines(s3.url) == [FIRST_SALE]
    assert not any(b"unused-cell" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_an_object_that_changes_after_the_listing_is_not_read(s3, tmp_path):
    write_files(s3.path, {"sales.csv": build_csv(FIRST_SALE)})
    settings = make_settings(tmp_path, path=s3.url)
    with open_output_directory(settings, settings.out):
        [file] = find_inputs(settings.transactions.path)
    write_files(s3.path, {"sales.csv": build_csv(SECOND_SALE)})
    with open_output_directory(settings, settings.out), pytest.raises(TransientError, match="changed while"):
        read_previews(file)


def test_a_missing_remote_file_is_named(read_lines, remote):
    with pytest.raises(UserError, match=r"/absent\.csv: there is no such file"):
        read_lines(f"{remote.url}/absent.csv")


def test_wrong_credentials_are_named_and_never_shown(read_lines, remote, monkeypatch):
    write_files(remote.path, {"sales.csv": build_csv(FIRST_SALE)})
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong-horse")
    monkeypatch.setenv("SFTP_PASSWORD", "wrong-horse")
    with pytest.raises(UserError, match=r"access is denied.*(AWS_SECRET_ACCESS_KEY|SFTP_PASSWORD)") as raised:
        read_lines(f"{remote.url}/sales.csv")
    assert "horse" not in str(raised.value)


def test_an_unknown_sftp_host_key_is_rejected(read_lines, sftp, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("USERPROFILE", str(tmp_path))
    with pytest.raises(UserError, match=r"Host key is not trusted.*known_hosts"):
        read_lines(sftp.url)


@pytest.mark.usefixtures("no_retry_delay", "sftp")
def test_a_silent_server_times_out_and_is_retried(read_lines, monkeypatch):
    monkeypatch.setattr("tillwise.sources.connections.file_systems.TIMEOUT_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        with pytest.raises(TransientError, match="cannot be reached"):
            read_lines(f"sftp://shop@127.0.0.1:{listener.getsockname()[1]}/sales")
        listener.setblocking(False)
        for _ in range(3):
            listener.accept()[0].close()


@pytest.mark.usefixtures("no_retry_delay")
def test_a_refused_s3_connection_is_transient(read_lines, s3, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # bound, but not listening
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(TransientError, match="cannot be reached"):
            read_lines(s3.url)


def test_a_missing_extra_is_named_with_its_install_command(read_lines, monkeypatch):
    monkeypatch.setattr("tillwise.sources.connections.file_systems.find_spec", lambda name: None)
    with pytest.raises(UserError, match=r'pip install "tillwise\[gcs\]"'):
        read_lines("gs://shop/sales/")


@pytest.mark.parametrize("url", [f"sftp://shop:{PASSWORD}@127.0.0.1/sales", f"az://shop/sales.csv?sv=1&sig={PASSWORD}"])
def test_a_credential_in_a_url_is_refused_and_never_shown(tmp_path, url):
    with pytest.raises(UserError, match=r"transactions\.path: take the password or token out") as raised:
        make_settings(tmp_path, path=url)
    assert PASSWORD not in str(raised.value)


@pytest.mark.parametrize("is_remote", [False, True])
@pytest.mark.parametrize("partition_by", [None, "date"])
def test_a_delta_table_is_read_without_its_superseded_files(read_lines, s3, is_remote, partition_by):
    write_deltalake(s3.path / "t", build_table(THIRD_SALE), partition_by=partition_by)
    write_deltalake(s3.path / "t", build_table(FIRST_SALE, SECOND_SALE), mode="overwrite")
    assert read_lines(f"{s3.url if is_remote else s3.path}/t") == [FIRST_SALE, SECOND_SALE]


def test_a_delta_tables_deleted_rows_and_added_columns_are_respected(read_lines, tmp_path):
    configuration = {"delta.enableDeletionVectors": "true"}
    write_deltalake(tmp_path / "t", build_table(FIRST_SALE).drop_columns("card"), configuration=configuration)
    write_deltalake(tmp_path / "t", build_table(SECOND_SALE, THIRD_SALE), mode="append", schema_mode="merge")
    assert read_lines("t") == [("", "2018-03-01", 1.5), SECOND_SALE, THIRD_SALE]
    DeltaTable(tmp_path / "t").delete("card = 'b'")
    assert read_lines("t") == [("", "2018-03-01", 1.5), THIRD_SALE]


@pytest.mark.parametrize("suffix", ["", "/t/*.parquet"])
def test_a_delta_tables_files_are_never_read_without_its_log(read_lines, s3, suffix):
    write_deltalake(s3.path / "t", build_table(FIRST_SALE))
    for location in (s3.url, s3.path):
        with pytest.raises(UserError, match="is a Delta Lake table"):
            read_lines(f"{location}{suffix}")


def test_an_order_that_spans_two_files_of_a_delta_table_keeps_all_its_lines(tmp_path, opened_store):
    for amount in (1.5, 2.5):
        table = build_table(("a", "2018-03-01", amount)).append_column("order", [["A1"]])
        write_deltalake(tmp_path / "t", table, mode="append")
    settings = make_settings(tmp_path, COLUMNS | {"basket": "order"}, path="t", whole_orders=True)
    assert sorted(line[-1] for line in decode_ledger(update_ledger(settings)).lines) == [1.5, 2.5]
