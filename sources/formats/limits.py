"""Defines the size limits of input files. Each is far above the size of real sales exports."""

MAX_LINE_BYTES = 1_000_000
MAX_COLUMN_COUNT = 2_000
MAX_TITLE_LINES = 200  # above the header
PREVIEW_ROW_COUNT = MAX_TITLE_LINES + 50  # enough to show a table's layout
MAX_ARCHIVE_BYTES = 500 * 10**9  # decompressed
MAX_WORKBOOK_BYTES = 2 * 10**9  # decompressed; a workbook is loaded whole
MAX_WORKBOOK_CELLS = 100_000_000
MAX_COMPRESSION_RATIO = 500  # sales compress about 5 to 50 times
COMPRESSION_CHECK_MIN_BYTES = 50 * 10**6  # the ratio applies above this size
