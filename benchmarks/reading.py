"""Times how fast CSV files of the paper's size become typed columns, compared with `pyarrow.csv` alone."""

import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from benchmarks.harness import TILLWISE, measure_best_time, print_table, time_command
from benchmarks.shapes import Shape
from tillwise.config.settings import load_settings
from tillwise.config.sources import Transactions
from tillwise.schemas.parsing import DroppedRows, InputFile, SalesSource
from tillwise.sources.formats.input_files import find_inputs
from tillwise.sources.sales.format_detection import detect_file_format
from tillwise.sources.sales.joins import read_sales_batches
from tillwise.sources.sales.parser import SalesParser

REPETITION_COUNT = 5
SWAP_POINT_AND_COMMA = str.maketrans(".,", ",.")


def write_european_csv(source_path: Path, output_path: Path) -> None:
    """Rewrite a sales file with semicolons, dates such as 25.03.2021 and amounts such as 1.234,50."""
    sales = csv.read_csv(source_path)
    amounts = pd.Series(sales["amount"]).astype("category")
    amount_texts = amounts.cat.rename_categories(lambda amount: f"{amount / 4:,.2f}".translate(SWAP_POINT_AND_COMMA))
    columns = {name: sales[name] for name in sales.column_names}
    columns["date"] = pc.strftime(sales["date"], "%d.%m.%Y")
    columns["amount"] = pa.array(amount_texts).cast(pa.string())
    csv.write_csv(pa.table(columns), output_path, csv.WriteOptions(delimiter=";"))


def read_with_tillwise(files: Sequence[InputFile], settings: Transactions) -> None:
    source = SalesSource(settings=settings)
    parse_format = detect_file_format(files, source).resolve_format()
    for file in files:
        parser = SalesParser(file.name, settings, parse_format, DroppedRows())
        for batch in read_sales_batches(source, file):
            parser.parse(batch)


def read_with_pyarrow(files: Sequence[InputFile], delimiter: str) -> None:
    for file in files:
        csv.read_csv(file.path, parse_options=csv.ParseOptions(delimiter=delimiter))


def main() -> None:
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        settings = load_settings(Shape().write(directory)).transactions
        clean_path = next((directory / "sales").iterdir())
        european_path = directory / "european.csv"
        write_european_csv(clean_path, european_path)
        daily_directory = Shape(day_count=1_000, has_daily_files=True).write(directory / "daily").parent / "sales"
        cases = [
            ("Clean", clean_path, ","),
            ("Decimal commas, day-first dates", european_path, ";"),
            ("1,000 daily files", daily_directory, ","),
        ]
        rows = []
        for title, path, delimiter in cases:
            files = find_inputs(path)
            pyarrow_seconds = measure_best_time(partial(read_with_pyarrow, files, delimiter), REPETITION_COUNT)
            tillwise_seconds = measure_best_time(partial(read_with_tillwise, files, settings), REPETITION_COUNT)
            row = {
                "File": title,
                "pyarrow.csv": f"{pyarrow_seconds:.2f} s",
                "Tillwise": f"{tillwise_seconds:.2f} s",
                "Ratio": f"{tillwise_seconds / pyarrow_seconds:.1f}",
                "tillwise init": time_command([*TILLWISE, "init", path, "--force"], cwd=directory),
            }
            rows.append(row)
        print_table(rows)


if __name__ == "__main__":
    main()
