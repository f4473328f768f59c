import pandas as pd
import pytest

from tillwise.storage.csv_edits import CsvEdit, find_edit
from tillwise.storage.spreadsheet import write_csv

ORIGINAL = pd.DataFrame(
    {
        "customer": ["007", "2000200030004001", "-NxQ3"],
        "rank": [1, 2, 3],
        "score": [1130.48710149, -0.00004, 12.0],
        "explore": [False, False, True],
        "store": ["3-4", "S1", None],
        "offer_1_name": ["Crème", "緑茶", "Tea; green"],
    }
)
HEADER = "customer,rank,score,explore,store,offer_1_name"
ROWS = [
    "007,1,1130.487101,False,3-4,Crème",
    "2000200030004001,2,-4e-05,False,S1,緑茶",
    "'-NxQ3,3,12.0,True,,Tea; green",
]
TEXT = "\n".join([HEADER, *ROWS])
GERMAN_EXCEL_TEXT = """customer;rank;score;explore;store;offer_1_name;
7;1;1130,4871;FALSCH;03. Apr;Crème;
2,0002E+15;2;-4,00E-05;FALSCH;S1;??;
'-NxQ3;3;12;WAHR;;"Tea; green";
;;;;;;
"""


def find_edit_in_bytes(tmp_path, content, original=ORIGINAL):
    (tmp_path / "targets.csv").write_bytes(content)
    return find_edit(tmp_path / "targets.csv", original)


def test_file_as_written_has_no_edit(tmp_path):
    write_csv(ORIGINAL.round(4), tmp_path / "targets.csv")
    assert find_edit(tmp_path / "targets.csv", ORIGINAL) is None


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(TEXT.encode(), id="without byte-order mark"),
        pytest.param(GERMAN_EXCEL_TEXT.encode("cp1252"), id="German Excel"),
        pytest.param(TEXT.encode("cp932", errors="replace"), id="Japanese Excel"),
        pytest.param(TEXT.replace(",", "\t").encode("utf-16"), id="Unicode text"),
        pytest.param(TEXT.replace("4001", "4000").replace("'", "").encode(), id="15 digits"),
        pytest.param("\n".join([HEADER, *reversed(ROWS)]).encode(), id="sorted"),
    ],
)
def test_saving_in_a_spreadsheet_is_not_an_edit(tmp_path, content):
    assert find_edit_in_bytes(tmp_path, content) is None


@pytest.mark.parametrize(
    ("old", "new", "expected_column"),
    [
        ("007", "008", "customer"),
        ("4001", "4002", "customer"),
        ("1130.487101", "1131.5", "score"),
        ("True", "False", "explore"),
        ("3-4", "3-5", "store"),
        ("緑茶", "紅茶", "offer_1_name"),
        ("Crème", "", "offer_1_name"),
        (ROWS[0], "", None),
        (ROWS[0], f"{ROWS[0]}\n{ROWS[0]}", None),
        (ROWS[0], f"{ROWS[0]},do not send", None),
        (TEXT, "", None),
    ],
)
def test_edit_is_found(tmp_path, old, new, expected_column):
    assert find_edit_in_bytes(tmp_path, TEXT.replace(old, new).encode()) == CsvEdit(expected_column)


def test_ids_without_a_rank_may_be_sorted_but_not_replaced(tmp_path):
    control = pd.DataFrame({"customer": ["10", "009", "b", "a"]})
    assert find_edit_in_bytes(tmp_path, b"customer\n9\n10\na\nb\n", control) is None
    assert find_edit_in_bytes(tmp_path, b"customer\n9\n11\na\nb\n", control) == CsvEdit("customer")
