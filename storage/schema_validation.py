"""Validates a table against its pandera schema before it is stored."""

import threading
from functools import cache

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandera.errors import SchemaError, SchemaErrors

from tillwise.schemas.base import Schema
from tillwise.schemas.sales import DICTIONARY

_PANDAS_TYPES = {arrow_type: pd.ArrowDtype(arrow_type) for arrow_type in (DICTIONARY, pa.date32())}
_valid_signatures: set[tuple[type[Schema], pa.Schema, tuple[bool, ...]]] = set()
_pandera_lock = threading.Lock()  # pandera builds its schemas and its registry on first use, which is not thread-safe


def validate_table(frame: pd.DataFrame | pa.Table, schema: type[Schema]) -> pa.Table:
    """Validate `frame` without coercion, and return it as an Arrow table without metadata.

    Raises:
        ValueError: It violates `schema`. The message names columns and checks, and no value.
    """
    table = frame if isinstance(frame, pa.Table) else pa.Table.from_pandas(frame, preserve_index=False, nthreads=1)
    if _has_value_checks(schema):
        _run_pandera(frame, schema)
    else:
        # The result depends only on the types and the nulls, so a thousand daily files cost one call of pandera.
        signature = (schema, table.schema.remove_metadata(), tuple(map(_has_missing_values, table.columns)))
        if signature not in _valid_signatures:
            _run_pandera(frame, schema)
            _valid_signatures.add(signature)
    return table.replace_schema_metadata(None)


def _run_pandera(frame: pd.DataFrame | pa.Table, schema: type[Schema]) -> None:
    if isinstance(frame, pa.Table):
        frame = frame.to_pandas(types_mapper=_PANDAS_TYPES.get, split_blocks=True)
    try:
        with _pandera_lock:
            schema.validate(frame, inplace=True)
    except (SchemaError, SchemaErrors) as error:
        # pandera's own message quotes the failing values, and a log must never hold a customer id.
        failures = error.schema_errors if isinstance(error, SchemaErrors) else [error]
        details = "; ".join(f"{failure.column_name or 'columns'} failed {failure.check}" for failure in failures)
        raise ValueError(f"The {schema.__name__} table violates its schema: {details}") from None


@cache
def _has_value_checks(schema: type[Schema]) -> bool:
    table_schema = schema.to_schema()
    return any(component.checks or component.unique for component in (table_schema, *table_schema.columns.values()))


def _has_missing_values(column: pa.ChunkedArray) -> bool:
    if column.null_count:
        return True
    return pa.types.is_floating(column.type) and bool(pc.any(pc.is_nan(column)).as_py())
