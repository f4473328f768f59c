"""The erasure register: its hashes, its formats, and what it matches."""

import json

import pandas as pd
import pytest

from tillwise.runtime.errors import UserError
from tillwise.runtime.errors.erasure_errors import DamagedRegisterError, RegisterHashChangedError
from tillwise.storage.erasure import register as register_module
from tillwise.storage.erasure.register import ErasureRegister, KeyedHashes, add_to_register, read_register

KEY = "886b69e8448ede92"
RELEASE_0_2_0_HASHES = {
    "2000000025": 403579772800537983,
    "008": 337989889662417188,
    "Kim@Example.com": 702426634439803054,
    "-NxQ3": 17538368560393670741,
    "ab;-cd99": 7862391678321400526,
    "+81 90-1234": 14127596116724385275,
    "会員Ａ7": 10933905674581259405,
    '="007"': 16517806430834844406,
    "17850.0": 620988491616352279,
    "123E4567-e89b-12d3-a456-426614174000": 15436126566778582281,
}


def write_format_2_register(directory, customer_id):
    (directory / "erased.json").write_text(json.dumps({"hashes": {KEY: [RELEASE_0_2_0_HASHES[customer_id]]}}))


@pytest.mark.parametrize("customer_id", RELEASE_0_2_0_HASHES)
def test_a_hash_from_release_0_2_0_matches_its_id_and_no_other(tmp_path, customer_id):
    write_format_2_register(tmp_path, customer_id)
    all_ids = list(RELEASE_0_2_0_HASHES)
    assert read_register(tmp_path).match_ids(all_ids).tolist() == [other_id == customer_id for other_id in all_ids]


def test_exact_hashes_keep_their_values():
    """These ids are their own loose normalisation, so release 0.2.0 gave them the same hashes."""
    register = ErasureRegister(hashes={KEY: KeyedHashes()}).add_ids(["2000000025", "8", "ab;-cd99"])
    assert register.hashes[KEY].exact == (337989889662417188, 403579772800537983, 7862391678321400526)


def test_old_entries_stay_loose_and_new_ones_are_exact(tmp_path):
    write_format_2_register(tmp_path, "008")
    add_to_register([tmp_path], read_register(tmp_path).add_ids(["007"]))
    assert read_register(tmp_path).match_ids(["8", "008", "7", "007", ""]).tolist() == [True, True, False, True, False]


@pytest.mark.parametrize("format_version", [2, 3])
@pytest.mark.parametrize("changed_part", ["hash function", "normalisation"])
def test_a_changed_hash_is_detected(tmp_path, monkeypatch, format_version, changed_part):
    if format_version == 2:
        write_format_2_register(tmp_path, "008")
    else:
        add_to_register([tmp_path], ErasureRegister().add_ids(["008"]))
    hash_array = pd.util.hash_array
    if changed_part == "hash function":
        monkeypatch.setattr(pd.util, "hash_array", lambda *args, **kwargs: ~hash_array(*args, **kwargs))
    else:
        monkeypatch.setattr(register_module, "_clean_ids", register_module.pa.array)
    with pytest.raises(RegisterHashChangedError, match="erased cards would come back"):
        read_register(tmp_path)


@pytest.mark.parametrize("content", ["", "{", "{}", "[]", "7", '{"hashes": []}', '{"hashes": {"key": ["x"]}}'])
def test_a_damaged_register_is_refused(tmp_path, content):
    (tmp_path / "erased.json").write_text(content)
    with pytest.raises(DamagedRegisterError):
        read_register(tmp_path)


def test_a_register_of_a_later_format_is_refused(tmp_path):
    (tmp_path / "erased.json").write_text('{"format_version": 99}')
    with pytest.raises(UserError, match="newer Tillwise"):
        read_register(tmp_path)


def test_an_opt_out_is_shared_until_the_similar_customer_is_erased_too():
    register = ErasureRegister().add_ids(["8", "9"], {"8": ["008"]})
    assert register.match_shared_opt_outs(["8", "9"]).tolist() == [True, False]
    assert register.add_ids(["008"]).match_shared_opt_outs(["8", "9"]).tolist() == [False, False]
