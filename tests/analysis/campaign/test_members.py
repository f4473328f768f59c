import numpy as np
import pandas as pd
import pytest

from tillwise.analysis.campaign.members import (
    build_members_from_labels,
    get_propensities,
    restrict_members,
    validate_member_ids,
)
from tillwise.runtime.errors import UserError

LEDGER_IDS = pd.Series([f"{number:04}" for number in range(900, 1900)])


def build_members(customer_ids):
    return pd.DataFrame({"customer": customer_ids}, dtype="str")


def test_ids_that_lost_their_leading_zeros_are_rejected():
    with pytest.raises(UserError, match=r"groups\.csv: 100 of the cards are spelled otherwise") as error:
        validate_member_ids(build_members(LEDGER_IDS.str.lstrip("0")), LEDGER_IDS, "groups.csv")
    assert "900" not in str(error.value)


def test_members_without_purchases_are_accepted():
    validate_member_ids(build_members([*LEDGER_IDS, *map(str, range(5000, 5300))]), LEDGER_IDS, "groups.csv")


def test_the_propensities_of_an_import_are_the_shares_of_its_groups():
    labels = pd.Series(["control", "control", "letter", "gift", "gift"], pd.Index(list("abcde"), name="customer"))
    members = build_members_from_labels(labels, "Imported")
    assert get_propensities(members, ["letter", "gift", "unused"]).tolist() == [[0.2, 0.4, 0]] * 5


def test_separate_control_groups_give_one_propensity_per_stratum():
    members = pd.DataFrame(
        {
            "action": ["letter"] * 6 + ["gift"],
            "contacted": [True, True, True, False, True, False, True],
            "explore": [False] * 4 + [True] * 2 + [False],
        }
    )
    assert get_propensities(members, ["letter", "gift"]).tolist() == [[0.75, 0]] * 4 + [[0.5, 0]] * 2 + [[0, 1]]


def test_a_restriction_conditions_the_propensities_of_the_remaining_members():
    members = pd.DataFrame(
        {
            "action": ["email", "letter", "email", "email"],
            "contacted": [True, True, False, False],
            "chance": [0.5, 0.25, 0.25, 0.25],
            "propensity_email": 0.5,
            "propensity_letter": 0.25,
        }
    )
    kept = restrict_members(members, {"email": np.zeros(4, bool), "letter": np.array([True, True, True, False])})
    assert kept.index.tolist() == [1, 2]
    assert kept.action.tolist() == ["letter", "letter"]
    assert kept.chance.tolist() == [0.5, 0.5]
    assert get_propensities(kept, ["email", "letter"]).tolist() == [[0, 0.5]] * 2
