"""Derives random numbers from hashes of customer ids, so that no customer's draw depends on the other customers."""

import hashlib

import numpy as np
import pandas as pd

from tillwise.runtime.errors.launch_errors import HoldoutHashError

HOLDOUT_KEY = "holdout"  # a hash salt: changing it would change the members of every global holdout
MANTISSA_BITS = 53  # of a float64
REFERENCE_ID = "2000000001"
REFERENCE_HOLDOUT_DRAW = 0.23394948948022765  # as release 0.2.0 computed it


class HashRandomizer:
    """Draws reproducible uniform numbers for a series of customer ids. Draws of different keys are independent."""

    def __init__(self, ids: pd.Series) -> None:
        self._hashes = pd.util.hash_array(ids.to_numpy(object), categorize=False)

    def draw(self, *key: object) -> np.ndarray:
        """Return a number in [0, 1) for each id, shape (customer_count,). The `repr` of `key` salts the hash."""
        salted_hashes = pd.util.hash_array(self._hashes ^ np.uint64(hash_key(*key)))
        return (salted_hashes >> np.uint64(64 - MANTISSA_BITS)) / 2**MANTISSA_BITS

    def is_in_holdout(self, share: float) -> np.ndarray:
        """Return the mask of the global holdout, shape (customer_count,). It depends only on the ids and on `share`.

        Raises:
            HoldoutHashError: `share` is positive, and pandas has changed its hash function.
        """
        if share > 0:
            _validate_hash_function()
        return self.draw(HOLDOUT_KEY) < share


def hash_key(*key: object) -> int:
    """Return a reproducible 64-bit hash of the `repr` of `key`."""
    digest = hashlib.sha256(repr(key).encode()).digest()
    return int.from_bytes(digest[:8], "little")


def _validate_hash_function() -> None:
    [reference_draw] = HashRandomizer(pd.Series([REFERENCE_ID])).draw(HOLDOUT_KEY)
    if reference_draw != REFERENCE_HOLDOUT_DRAW:
        raise HoldoutHashError(pd.__version__)
