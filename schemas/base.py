"""Defines the base classes of table schemas and records."""

from typing import Annotated, Any

import numpy as np
import pandas as pd
import pandera.pandas as pandera
import pyarrow as pa
from pydantic import BaseModel, ConfigDict

# pandera cannot resolve a `type` statement, so the column types are plain assignments.
Text = Annotated[pd.StringDtype, "pyarrow", np.nan]
"""pandas' own `str` type. Ids are text in every table that a user sees."""

Date = Annotated[pd.ArrowDtype, pa.date32()]


def column(**checks: Any) -> Any:
    """Return a pandera field whose error message stays short, however many rows fail."""
    return pandera.Field(n_failure_cases=3, **checks)


class Schema(pandera.DataFrameModel):
    """Requires exactly the declared columns and types. Nothing is coerced, since that silently turns 1.7 into 1."""

    class Config:
        strict = True
        coerce = False


class Record(BaseModel):
    """An immutable value that is serialized as JSON: a task's result, or a part of `summary.json`."""

    # Defaults are validated, so that a fresh record has the same cache key as one that was read back.
    model_config = ConfigDict(frozen=True, validate_default=True, defer_build=True)
