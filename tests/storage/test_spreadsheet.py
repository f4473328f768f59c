import codecs

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tillwise.runtime.errors.launch_errors import FormulaError
from tillwise.storage.spreadsheet import unescape_cells, write_csv, write_exact_csv

PLAIN_VALUES = ["007", "山田, 太郎", 'a"b', "<script>|", "-12.50", "+4930123"]
FORMULA_LIKE_VALUES = ["=1+1", "+a", "-a", "@a", "\ta", " =a"]
HARMLESS_VALUES = [
    "-NxQ3",
    "ab;-cd99",
    "YWJj==",
    "@ann",
    "+81 90 1234 5678",
    "+81-90-1234-5678",
    "+1 (555) 123-4567 ext. 8",
    "+44(0)20 7946 0000;+44 7700 900000",
    "-50% Shampoo (500 ml)",
    "Flat 2\n- rear entrance",
]
EXECUTABLE_VALUES = [
    "=1+1",
    " ＝A1",
    "+SUM(1)",
    "-1+SUM (1)",
    "@SUM(1)",
    "-2+3+cmd|'x'!A0",
    "+Sheet2!A1",
    "Flat 2;=HYPERLINK(1)",
    "Flat 2\n+HYPERLINK(1)",
]


def read_csv(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def test_only_text_that_starts_a_formula_is_escaped(tmp_path):
    frame = pd.DataFrame({"customer": PLAIN_VALUES + FORMULA_LIKE_VALUES, "gain": -1.5})
    write_csv([frame[:3], frame[3:].astype({"customer": "category"})], tmp_path / "list.csv")

    written = read_csv(tmp_path / "list.csv")
    assert written.customer.tolist() == PLAIN_VALUES + [f"'{text}" for text in FORMULA_LIKE_VALUES]
    assert set(written.gain) == {"-1.5"}
    assert (tmp_path / "list.csv").read_bytes().startswith(codecs.BOM_UTF8 + b"customer")


def test_formulas_after_a_semicolon_or_a_tab_are_escaped(tmp_path):
    write_csv(pd.DataFrame({"name": ["a;=1+1", "a\t@b", "a; b"]}), tmp_path / "list.csv")
    assert read_csv(tmp_path / "list.csv").name.tolist() == ["a;'=1+1", "a\t'@b", "a; b"]


@given(st.lists(st.text('a1 ;\t"=+-@', max_size=6), min_size=1))
def test_unescaping_restores_values_without_apostrophes(tmp_path_factory, values):
    path = tmp_path_factory.getbasetemp() / "escaped.csv"
    write_csv(pd.DataFrame({"customer": values, "rank": 1}), path)
    assert unescape_cells(read_csv(path).customer).tolist() == values


def test_exact_file_keeps_ids_and_phone_numbers_unchanged(tmp_path):
    write_exact_csv(pd.DataFrame({"customer": HARMLESS_VALUES, "offer_1": None}), tmp_path / "mailing.csv")
    assert read_csv(tmp_path / "mailing.csv").customer.tolist() == HARMLESS_VALUES


@pytest.mark.parametrize("value", EXECUTABLE_VALUES)
def test_exact_file_rejects_an_executable_value(tmp_path, value):
    frame = pd.DataFrame({"customer": ["1", "2"], "Street": ["High Street", value]})
    with pytest.raises(FormulaError, match=r'"Street" of mailing\.csv') as error:
        write_exact_csv(frame, tmp_path / "mailing.csv")
    assert error.value.examples == ("2",)
    assert not (tmp_path / "mailing.csv").exists()
