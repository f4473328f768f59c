import tempfile
from pathlib import Path
from unittest.mock import patch

import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from tillwise.config.destinations import FileFormat
from tillwise.destinations.import_formats import MAX_FILE_BYTES, split_table
from tillwise.storage.spreadsheet import write_exact_csv


@given(st.lists(st.text('a山",', max_size=12), min_size=1, max_size=60))
def test_no_part_exceeds_the_limit_and_no_row_is_lost(names):
    table = pd.DataFrame({"customer": map(str, range(len(names))), "name": names}, dtype="str")
    with patch.dict(MAX_FILE_BYTES, {FileFormat.KLAVIYO: 200}), tempfile.TemporaryDirectory() as directory:
        parts = split_table(table, FileFormat.KLAVIYO)
        path = Path(directory) / "part.csv"
        for part in parts:
            write_exact_csv(part, path)
            assert path.stat().st_size <= 200
    pd.testing.assert_frame_equal(pd.concat(parts), table)
