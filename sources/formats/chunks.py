"""Reads a text file as UTF-8 chunks of whole lines, and detects other encodings."""

import io
from collections.abc import Generator
from functools import partial
from typing import IO, Any

lazy from charset_normalizer import from_bytes

from tillwise.runtime.errors import UserError
from tillwise.runtime.errors.parsing_errors import EncodingError
from tillwise.schemas.parsing import InputFile
from tillwise.sources.formats import limits
from tillwise.sources.formats.input_files import open_bytes, validate_unpacked_size
from tillwise.sources.vocabulary import count_known_headers

FIRST_CHUNK_BYTES = 1 << 19  # small, because many callers need only the first chunk
CHUNK_BYTES = 12 << 20
LINE_ENDING_SAMPLE_BYTES = 1000
UTF16_SAMPLE_BYTES = 20
UTF16_MIN_NUL_COUNT = 5
HEADER_SAMPLE_LENGTH = 2000
BYTE_ORDER_MARK = "\ufeff".encode()
DOS_END_OF_FILE = b"\x1a"
PREFERRED_ENCODINGS = ("utf_16", "cp1252", "cp932", "gb18030", "cp949", "cp1251", "cp1254", "cp1250")  # breaks ties


def read_chunks(file: InputFile, encoding: str | None) -> Generator[bytes]:
    """Yield the file's text as UTF-8. Every chunk but the last ends with a line feed."""
    with open_bytes(file) as stream:
        reader = _wrap_stream(stream, encoding)
        total_size = 0
        try:
            while True:
                is_first = total_size == 0
                text = reader.read(FIRST_CHUNK_BYTES if is_first else CHUNK_BYTES)
                text += reader.readline(limits.MAX_LINE_BYTES + 1)
                if not text:
                    break
                chunk = text.encode() if isinstance(text, str) else text
                _validate_line_lengths(chunk, file.name)
                chunk = _clean_chunk(chunk, is_first)
                total_size += len(chunk)
                if file.kind != "text":
                    validate_unpacked_size(file.name, total_size, file.size)
                if is_first:
                    chunk = chunk.removeprefix(BYTE_ORDER_MARK)
                yield chunk.removesuffix(DOS_END_OF_FILE)
        except UnicodeError:
            raise EncodingError(file.name, encoding) from None


def detect_encoding(file: InputFile) -> str | None:
    """Return the encoding of a text file that is not UTF-8, and None for any other file.

    Of charset-normalizer's candidates, the one that decodes the most known headers wins.
    """
    if not file.is_text or _is_utf8(file):
        return None
    sample = _read_non_ascii_sample(file)
    candidates = []
    for rank, match in enumerate(from_bytes(sample, threshold=1, steps=1, chunk_size=len(sample))):
        header_count = count_known_headers(str(match)[:HEADER_SAMPLE_LENGTH])
        for encoding in match.could_be_from_charset:
            preference = (*PREFERRED_ENCODINGS, encoding).index(encoding)
            candidates.append((-header_count, round(match.chaos, 1), preference, rank, encoding))
    if not candidates:
        raise UserError(f"{file.name}: the file is not text in a usual encoding. Save it again as UTF-8.")
    return min(candidates)[-1].replace("_", "-")


def _wrap_stream(stream: Any, encoding: str | None) -> IO[Any]:
    """Decode the stream only if its encoding or its line endings need converting, since bytes are faster."""
    sample = stream.peek(LINE_ENDING_SAMPLE_BYTES)[:LINE_ENDING_SAMPLE_BYTES]
    has_cr_line_endings = b"\r" in sample and b"\n" not in sample
    if encoding or has_cr_line_endings:
        return io.TextIOWrapper(stream, encoding or "utf-8")
    return stream


def _clean_chunk(chunk: bytes, is_first: bool) -> bytes:
    """Remove NUL padding. Raise `UnicodeError` if the chunk is not UTF-8."""
    if not chunk.isascii():
        chunk.decode()
    if b"\0" not in chunk:
        return chunk
    if is_first and chunk[:UTF16_SAMPLE_BYTES].count(b"\0") >= UTF16_MIN_NUL_COUNT:
        raise UnicodeError  # in UTF-16, every other byte of Latin text is NUL
    return chunk.replace(b"\0", b"")


def _is_utf8(file: InputFile) -> bool:
    try:
        for _ in read_chunks(file, None):
            pass
    except EncodingError:
        return False
    return True


def _read_non_ascii_sample(file: InputFile) -> bytes:
    with open_bytes(file) as stream:
        blocks = iter(partial(stream.read, FIRST_CHUNK_BYTES), b"")
        sample = next(block for block in blocks if b"\0" in block or not block.isascii())
    if b"\0" in sample:  # UTF-16 cannot be split at its line feeds
        return sample
    lines = [line for line in sample.splitlines(keepends=True) if not line.isascii()]
    if len(lines) > 1:
        lines.pop()  # the last line may end within a character
    return b"".join(lines[: limits.PREVIEW_ROW_COUNT])


def _validate_line_lengths(chunk: bytes, file_name: str) -> None:
    start = 0
    while len(chunk) - start > limits.MAX_LINE_BYTES:
        line_end = chunk.rfind(b"\n", start, start + limits.MAX_LINE_BYTES + 1)
        if line_end < 0:
            raise UserError(
                f"{file_name}: a line is longer than the limit of {limits.MAX_LINE_BYTES:,} bytes. Is it CSV?"
            )
        start = line_end + 1
