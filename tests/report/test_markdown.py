"""Tests the Markdown of the Prefect artifacts."""

import html

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from tillwise.report.markdown import format_table, format_value


@given(st.text("ab商 \n\\`*_[]()<>|&~#!;:/=-", min_size=1).filter(str.strip))
@example("<script>alert(1)</script> | ![x](y) **=1** &amp; __init__")
def test_markup_in_a_table_cell_is_rendered_as_text(text):
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    expected = html.escape(" ".join(text.split()))
    assert f"<td>{expected}</td>" in parser.render(format_table(["name"], [[text]]))


@pytest.mark.parametrize(
    ("value", "expected"),
    [(1234567, "1,234,567"), (1234.56, "1,235"), (0.12345, "0.123"), (float("nan"), ""), (True, "yes")],
)
def test_values_are_formatted_compactly(value, expected):
    assert format_value(value) == expected
