"""Copies of the projects that earlier releases wrote, and a search of a directory for a customer id."""

import re
import shutil
from pathlib import Path

import pandas as pd
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tillwise.services.erasure.erase import erase_customers
from tillwise.services.erasure.project import find_project
from tillwise.services.erasure.request import prepare_request

SAMPLE_SALES = Path(__file__).parents[1] / "data" / "sample" / "sales.csv"
STORED_PROJECTS = Path(__file__).parent / "storage"


def copy_stored_project(format_version, directory):
    """Copy `tests/storage/formatN` and the simulated sample that it was made from, and return `directory`."""
    shutil.copytree(STORED_PROJECTS / f"format{format_version}", directory)
    shutil.copy(SAMPLE_SALES, directory)
    return directory.resolve()


def read_customer_ids(path):
    table = pd.read_csv(path, dtype=str) if path.suffix == ".csv" else pd.read_parquet(path)
    return table.customer.tolist()


def erase_ids(settings_file, *customer_ids):
    request = prepare_request(find_project(settings_file), customer_ids)
    erase_customers(request)
    return request


def read_all_files(directory):
    """Return the content of every file that has any. Lock files are empty."""
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file() and path.stat().st_size}


def find_files_with_id(directory, customer_id):
    """List the files that hold the id, with or without leading zeros, in their bytes or in a Parquet column."""
    pattern = rf"(^|[^\da-z])0*{customer_id}($|[^\da-z])"
    matching_paths = []
    for path, content in read_all_files(directory).items():
        is_in_bytes = customer_id.encode() in content and re.search(pattern.encode(), content)
        if is_in_bytes or (content.startswith(b"PAR1") and _has_matching_string(path, pattern)):
            matching_paths.append(path.relative_to(directory).as_posix())
    return sorted(matching_paths)


def _has_matching_string(path, pattern):
    for column in pq.read_table(path).columns:
        for chunk in column.chunks:
            values = getattr(chunk, "dictionary", chunk)
            if "string" in str(values.type) and pc.any(pc.match_substring_regex(values, pattern)).as_py():
                return True
    return False
