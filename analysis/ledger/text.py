"""Vectorised operations on text columns. Most evaluate each distinct value once, and broadcast the result."""

import unicodedata
from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tillwise.schemas.ledger_records import NO_CODE

type TextColumn = pd.Series | pa.Array | pa.ChunkedArray

BYTE_ORDER_MARK = "\ufeff"
REPLACEMENT_CHARACTER = "\ufffd"
MAX_BYTES_PER_CHARACTER = 3  # binary values that decode to fewer characters than this implies are not text


def normalize_text(text: str) -> str:
    """Normalise letter case, character width, whitespace and the encoding of accents."""
    normalized = unicodedata.normalize("NFKC", text).replace(BYTE_ORDER_MARK, "")
    return " ".join(normalized.casefold().split())


def normalize_column(column: pa.Array) -> pa.Array:
    """Normalise the letter case, character width, whitespace and accents of each value."""
    values, inverse = factorize_column(column)
    return pa.array([normalize_text(value) for value in values.to_pylist()], pa.string()).take(inverse)


def convert_to_text(column: pa.Array) -> pa.Array:
    """Convert a column of any type to strings, with "" for null.

    Whole numbers have no ".0". Floats beyond the range of exact integers are written in scientific notation.
    """
    if column.type == pa.string() and not column.null_count:
        return column
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if isinstance(column.type, pa.BaseExtensionType):
        column = _format_values(column, str)
    elif pa.types.is_floating(column.type):
        column = _format_floats(column)
    elif pa.types.is_decimal(column.type):
        column = _format_values(column, "{:f}".format)
        column = pc.replace_substring_regex(column, r"\.0*$|(\.\d*?[1-9])0+$", r"\1")  # trailing zeros
    elif _is_binary(column.type):
        column = _format_values(column, _format_bytes)
    column = column.cast(pa.string())
    return column.fill_null("") if column.null_count else column


def to_string_array(texts: TextColumn) -> pa.Array:
    """Convert a column of text to one contiguous Arrow string array."""
    array = texts if isinstance(texts, pa.Array | pa.ChunkedArray) else pa.array(texts)
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    return array.cast(pa.string())


def factorize_column(column: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """Return a column's distinct values as text, and each row's int32 index into them."""
    if isinstance(column.type, pa.BaseExtensionType) or pa.types.is_null(column.type):
        column = convert_to_text(column)
    encoded = column if pa.types.is_dictionary(column.type) else column.dictionary_encode()
    values = convert_to_text(encoded.dictionary)
    inverse = encoded.indices.cast(pa.int32())
    if inverse.null_count:
        inverse = inverse.fill_null(len(values))
        values = pa.concat_arrays([values, pa.array([""])])
    return values, inverse.to_numpy()


def clean_and_encode(column: pa.Array, clean: Callable[[pa.Array], pa.Array]) -> pa.DictionaryArray:
    """Dictionary-encode a column after applying `clean`. Values that become equal share one entry."""
    values, inverse = factorize_column(column)
    clean_values = clean(values)
    if column.null_count or not pa.types.is_dictionary(column.type) or not clean_values.equals(values):
        clean_values, merged_indices = factorize_column(clean_values)
        inverse = merged_indices[inverse]
    return pa.DictionaryArray.from_arrays(inverse, clean_values, safe=False)


def map_distinct_values(column: pa.Array, function: Callable[[pa.Array], pa.Array | np.ndarray]) -> np.ndarray:
    """Apply a vectorised `function` to a column's distinct texts, and return its result for each row."""
    values, inverse = factorize_column(column)
    results = np.asarray(function(values))
    return results[inverse] if results.any() else np.zeros(len(inverse), results.dtype)


def is_blank(texts: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Return whether each text is empty."""
    if isinstance(texts, pa.ChunkedArray):
        texts = texts.combine_chunks()
    if not pa.types.is_dictionary(texts.type):
        return np.diff(_get_offsets(texts)) == 0
    is_blank_value = is_blank(texts.dictionary)
    return is_blank_value[texts.indices.to_numpy()] if is_blank_value.any() else np.zeros(len(texts), bool)


def get_bytes(texts: pa.Array) -> np.ndarray:
    """Return a uint8 view of the concatenated values, for a fast test of whether a character occurs at all."""
    offsets = _get_offsets(texts)
    data_buffer = texts.buffers()[2]
    return np.frombuffer(data_buffer or b"", np.uint8)[offsets[0] : offsets[-1]]


def is_in_normalized(texts: pa.Array, candidates: Iterable[str]) -> np.ndarray:
    """Return whether each text is one of `candidates`, ignoring letter case, width and whitespace."""
    return np.asarray(pc.is_in(normalize_column(texts), pa.array(map(normalize_text, candidates), pa.string())))


def is_in(texts: TextColumn, candidates: TextColumn) -> np.ndarray:
    """Return whether each text is one of `candidates`. `Series.isin` would iterate over them in Python."""
    return np.asarray(pc.is_in(to_string_array(texts), to_string_array(candidates)))


def get_indices(texts: TextColumn, candidates: TextColumn) -> np.ndarray:
    """Return the int32 index of each text's first occurrence in `candidates`, or −1."""
    return pc.index_in(to_string_array(texts), to_string_array(candidates)).fill_null(NO_CODE).to_numpy()


def hash_texts(texts: pa.Array) -> np.ndarray:
    """Hash each text to a uint64 that is the same in every process."""
    return pd.util.hash_array(texts.to_numpy(zero_copy_only=False), categorize=False)


def _format_values(column: pa.Array, format_value: Callable[..., str]) -> pa.Array:
    return pa.array([None if value is None else format_value(value) for value in column.to_pylist()], pa.string())


def _format_floats(column: pa.Array) -> pa.Array:
    numbers = column.to_numpy(zero_copy_only=False)
    max_exact_integer = 2.0 ** (np.finfo(numbers.dtype).nmant + 1)
    is_integer = (numbers == np.round(numbers)) & (np.abs(numbers) <= max_exact_integer)
    integers = pa.array(np.where(is_integer, numbers, 0).astype(np.int64))
    texts = pc.if_else(is_integer, integers.cast(pa.string()), None)
    is_inexact = np.isfinite(numbers) & (np.abs(numbers) > max_exact_integer)
    scientific = pa.array([f"{number:.14E}" for number in numbers[is_inexact]], pa.string())
    texts = pc.replace_with_mask(texts, is_inexact, scientific)
    return pc.coalesce(texts, pa.array(numbers, from_pandas=True).cast(pa.string()))


def _is_binary(data_type: pa.DataType) -> bool:
    return data_type in (pa.binary(), pa.large_binary(), pa.binary_view()) or pa.types.is_fixed_size_binary(data_type)


def _format_bytes(value: bytes) -> str:
    """Decode bytes that hold text, and write any others in hexadecimal."""
    text = value.rstrip(b"\0").decode(errors="replace")
    is_valid = text.isprintable() and REPLACEMENT_CHARACTER not in text
    return text if is_valid and len(text) > len(value) / MAX_BYTES_PER_CHARACTER else value.hex()


def _get_offsets(texts: pa.Array) -> np.ndarray:
    """Return the byte offset of each value's start and of the last value's end, shape (len(texts) + 1,)."""
    if not len(texts):
        return np.zeros(1, np.int32)
    dtype = np.int64 if pa.types.is_large_string(texts.type) else np.int32
    return np.frombuffer(texts.buffers()[1], dtype)[texts.offset : texts.offset + len(texts) + 1]
