"""The expected hashes were computed with release 0.2.0. They must never be updated."""

import pandas as pd
import pytest

from tillwise.analysis.campaign.randomizer import HashRandomizer
from tillwise.runtime.errors.launch_errors import HoldoutHashError

GOLDEN_HOLDOUT_DRAWS = {
    "2000000001": 0.23394948948022765,
    "8": 0.06504626134632074,
    "008": 0.5514282606170388,
    "-NxQ3": 0.5251428037829837,
    "ann@example.org": 0.0018299839697639708,
    "山田": 0.7990064220075043,
}
GOLDEN_HOLDOUT_MEMBERS = [3, 8, 16, 21, 28, 36, 44, 47, 48, 62, 76, 77, 87, 92]  # of the ids 0 to 99, at 10%


def test_holdout_draws_match_the_golden_values():
    randomizer = HashRandomizer(pd.Series(list(GOLDEN_HOLDOUT_DRAWS), dtype="str"))
    assert randomizer.draw("holdout").tolist() == list(GOLDEN_HOLDOUT_DRAWS.values())


def test_holdout_members_match_the_golden_values():
    is_member = HashRandomizer(pd.Series(range(100), dtype="str")).is_in_holdout(0.1)
    assert is_member.nonzero()[0].tolist() == GOLDEN_HOLDOUT_MEMBERS


def test_draws_with_a_compound_key_match_the_golden_values():
    draws = HashRandomizer(pd.Series(["2000000001", "8"])).draw("control", 0, 12234, 1, [("contact", "main")])
    assert draws.tolist() == [0.6328707149227568, 0.6001754213378969]


def test_changed_hash_function_is_detected(monkeypatch):
    hash_array = pd.util.hash_array
    monkeypatch.setattr(pd.util, "hash_array", lambda values, **options: ~hash_array(values, **options))
    with pytest.raises(HoldoutHashError):
        HashRandomizer(pd.Series(["8"])).is_in_holdout(0.1)


def test_holdout_membership_is_independent_of_the_other_customers():
    ids = pd.Series(range(4000), dtype="str")
    is_member = HashRandomizer(ids).is_in_holdout(0.1)
    assert is_member.mean() == pytest.approx(0.1, abs=0.015)
    assert (HashRandomizer(ids[::-3]).is_in_holdout(0.1) == is_member[::-3]).all()
