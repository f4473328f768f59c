"""Stores erased customer ids as keyed hashes, so that they can be recognised without being stored in clear text.

The register in a campaigns directory lists the ids that must be erased. The one in an output directory is written
last, and lists the ids that have been erased from that directory.
"""

import hashlib
import json
import secrets
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pydantic import Field

from tillwise.analysis.ledger.exclusions import normalize_ids
from tillwise.analysis.ledger.text import factorize_column, is_blank
from tillwise.config.version import FORMAT_VERSION
from tillwise.runtime.errors import UserError
from tillwise.runtime.errors.erasure_errors import DamagedRegisterError, RegisterHashChangedError
from tillwise.schemas.base import Record
from tillwise.sources.cells.ids import clean_ids
from tillwise.storage.atomic import write_atomically
from tillwise.storage.migrations import migrate_register

REGISTER_FILE = "erased.json"
KEY_BYTES = 8  # pandas takes the key as 16 characters

# Every register stores a digest of these ids' hashes. They cover each normalisation rule. Never change them.
FINGERPRINT_KEY = "886b69e8448ede92"
FINGERPRINT_LENGTH = 16
FINGERPRINT_IDS = (
    "2000000025",
    "008",
    "Kim@Example.com",
    "-NxQ3",
    "ab;-cd99",
    "+81 90-1234",
    "会員Ａ7",
    '="007"',
    "17850.0",
    "123E4567-e89b-12d3-a456-426614174000",
)

type Ids = pa.Array | pa.ChunkedArray | pd.Series | Sequence[str]


class KeyedHashes(Record):
    """The SipHash values of erased ids under one key, each tuple in ascending order.

    Attributes:
        exact: Each matches one id.
        loose: Each matches every id with the same loose normalisation, such as `8` and `008`.
        spared: Pairs of an erased id's exact hash and that of another customer's similar id.
    """

    exact: tuple[int, ...] = ()
    loose: tuple[int, ...] = ()
    spared: tuple[tuple[int, int], ...] = ()

    def __or__(self, other: KeyedHashes) -> KeyedHashes:
        return KeyedHashes(
            exact=tuple(sorted({*self.exact, *other.exact})),
            loose=tuple(sorted({*self.loose, *other.loose})),
            spared=tuple(sorted({*self.spared, *other.spared})),
        )


class ErasureRegister(Record):
    """A set of erased customer ids, held as hashes. `|` gives the union.

    Attributes:
        hashes: The hashes by their random key. A union of independent registers has several keys.
    """

    hashes: dict[str, KeyedHashes] = Field(default_factory=dict)

    def __bool__(self) -> bool:
        return any(hashes.exact or hashes.loose for hashes in self.hashes.values())

    def __or__(self, other: ErasureRegister) -> ErasureRegister:
        empty = KeyedHashes()
        keys = sorted(self.hashes | other.hashes)
        return ErasureRegister(hashes={key: self.hashes.get(key, empty) | other.hashes.get(key, empty) for key in keys})

    def add_ids(
        self, customer_ids: Sequence[str], spared_ids: Mapping[str, Sequence[str]] | None = None
    ) -> ErasureRegister:
        """Return a register that also matches exactly `customer_ids`.

        Args:
            customer_ids: The ids to add.
            spared_ids: Maps some of them to the similar ids of other customers, who are not erased.
        """
        additions = {}
        for key in self._get_keys():
            spared_pairs = []
            for customer_id, similar_ids in (spared_ids or {}).items():
                erased_hash, *similar_hashes = _hash_exactly([customer_id, *similar_ids], key).tolist()
                spared_pairs += [(erased_hash, similar_hash) for similar_hash in similar_hashes]
            additions[key] = KeyedHashes(exact=_hash_exactly(customer_ids, key).tolist(), spared=tuple(spared_pairs))
        return self | ErasureRegister(hashes=additions)

    def add_loose_ids(self, customer_ids: Sequence[str]) -> ErasureRegister:
        """Return a register that also matches every id that is similar to one of `customer_ids`."""
        key = self._get_keys()[0]
        return self | ErasureRegister(hashes={key: KeyedHashes(loose=_hash_loosely(customer_ids, key).tolist())})

    def match_ids(self, ids: Ids) -> np.ndarray:
        """Return a Boolean mask of the `ids` that are erased."""
        if not self or not len(ids):
            return np.zeros(len(ids), bool)
        column = ids if isinstance(ids, pa.Array | pa.ChunkedArray) else pa.array(ids)
        if isinstance(column, pa.ChunkedArray):
            column = column.combine_chunks()
        values, indices = factorize_column(column)
        is_erased = np.zeros(len(values), bool)
        for key, hashes in self.hashes.items():
            if hashes.exact:
                is_erased |= np.isin(_hash_exactly(values, key), np.array(hashes.exact, np.uint64))
            if hashes.loose:
                is_erased |= np.isin(_hash_loosely(values, key), np.array(hashes.loose, np.uint64))
        return (is_erased & ~is_blank(values))[indices]

    def match_shared_opt_outs(self, ids: Sequence[str]) -> np.ndarray:
        """Return a Boolean mask of the erased `ids` that must stay in a list of opt-outs.

        Opt-outs match loosely, so the opt-out `8` also suppresses the customer `008`, until both are erased.
        """
        is_shared = np.zeros(len(ids), bool)
        for key, hashes in self.hashes.items():
            erased_hashes = set(hashes.exact)
            shared_hashes = [erased for erased, similar in hashes.spared if similar not in erased_hashes]
            if shared_hashes:
                is_shared |= np.isin(_hash_exactly(ids, key), np.array(shared_hashes, np.uint64))
        return is_shared

    def _get_keys(self) -> list[str]:
        """Return the register's keys, or a new random one if it has none."""
        return list(self.hashes) or [secrets.token_hex(KEY_BYTES)]


class RegisterFile(Record):
    """The content of `erased.json`."""

    format_version: int
    hash_fingerprint: str
    hashes: dict[str, KeyedHashes]


def read_register(*directories: Path) -> ErasureRegister:
    """Return the union of the registers in those `directories` that have one.

    Raises:
        DamagedRegisterError: A register cannot be parsed.
        RegisterHashChangedError: A register was written with another hash function, and would match nobody.
    """
    register = ErasureRegister()
    for directory in directories:
        path = directory / REGISTER_FILE
        if path.exists():
            register |= _parse_register(path, path.read_bytes())
    return register


def add_to_register(directories: Iterable[Path], register: ErasureRegister) -> None:
    """Merge `register` into the register of each directory."""
    for directory in directories:
        content = RegisterFile(
            format_version=FORMAT_VERSION,
            hash_fingerprint=compute_hash_fingerprint(),
            hashes=(read_register(directory) | register).hashes,
        )
        with write_atomically(directory / REGISTER_FILE) as temporary_path:
            temporary_path.write_text(content.model_dump_json() + "\n", encoding="utf-8")


def compute_hash_fingerprint() -> str:
    """Return a digest that changes if pandas' hash function or the normalisation of ids does."""
    hashes = _hash_loosely(FINGERPRINT_IDS, FINGERPRINT_KEY).tolist()
    return hashlib.sha256(repr(hashes).encode()).hexdigest()[:FINGERPRINT_LENGTH]


@lru_cache(maxsize=8)
def _parse_register(path: Path, content: bytes) -> ErasureRegister:
    try:
        record = migrate_register(json.loads(content))
        if record["format_version"] > FORMAT_VERSION:
            raise UserError(f"{path} was written by a newer Tillwise. Upgrade this one.")
        register_file = RegisterFile.model_validate(record)
    except ValueError, KeyError, TypeError, AttributeError:
        raise DamagedRegisterError(path) from None
    if register_file.hash_fingerprint != compute_hash_fingerprint():
        raise RegisterHashChangedError(path, pd.__version__)
    return ErasureRegister(hashes=register_file.hashes)


def _hash_exactly(ids: pa.Array | Sequence[str], key: str) -> np.ndarray:
    return _hash_strings(_clean_ids(ids), key)


def _hash_loosely(ids: pa.Array | Sequence[str], key: str) -> np.ndarray:
    return _hash_strings(normalize_ids(_clean_ids(ids)), key)


def _clean_ids(ids: pa.Array | Sequence[str]) -> pa.Array:
    return clean_ids(ids if isinstance(ids, pa.Array) else pa.array(ids, pa.string()))


def _hash_strings(strings: pa.Array, key: str) -> np.ndarray:
    return pd.util.hash_array(strings.to_numpy(zero_copy_only=False), hash_key=key, categorize=False)
