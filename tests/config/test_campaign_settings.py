from pathlib import Path

import pytest
from pydantic import ValidationError

from tillwise.config.campaign_settings import Action
from tillwise.config.settings import Settings, validate_settings
from tillwise.runtime.errors import UserError

TERMS = {"uplift_bad": 0, "uplift_good": 0, "cost_per_contact": 1}
TRANSACTIONS = {"path": "sales.csv", "columns": {"customer": "card", "date": "day", "amount": "amount"}}


def build_settings(action_names, **tables):
    actions = {name: {} for name in action_names}
    return Settings(transactions=TRANSACTIONS, campaign=TERMS | {"margin": 1}, actions=actions, **tables)


@pytest.mark.parametrize(("channel", "expected"), [("Email", "email"), ("ＳＭＳ", "sms"), ("İleti", "ileti")])
def test_channel_is_normalised_to_a_valid_name(channel, expected):
    action = Action(**TERMS, channel=channel)
    assert action.channel == expected
    assert Action.model_validate(action.model_dump()) == action


def test_action_names_keep_their_spelling():
    assert list(build_settings(["Postcard", "email"]).actions) == ["Postcard", "email"]


def test_actions_that_differ_only_in_letter_case_are_rejected():
    with pytest.raises(ValidationError, match='"email" and "Email" differ only in letter case'):
        build_settings(["email", "Email"])


def test_an_experiment_names_its_actions_in_any_letter_case():
    settings = build_settings(["Small", "large", "other"], experiment={"actions": ["small", "LARGE"]})
    assert settings.experiment_actions == ("Small", "large")


@pytest.mark.parametrize(
    ("names", "message"),
    [(["small"], "two or more different"), (["small", "Small"], "two or more different"), (["small", "big"], '"big"')],
)
def test_an_experiment_needs_two_known_actions(names, message):
    with pytest.raises(ValidationError, match=message):
        build_settings(["small", "large"], experiment={"actions": names})


@pytest.mark.parametrize(("share", "message"), [("Auto", "'auto'"), (10, "30% is 0.3"), ("10%", "30% is 0.3")])
def test_an_invalid_control_share_gets_one_error(share, message):
    values = {"transactions": TRANSACTIONS, "campaign": TERMS | {"margin": 1, "control_share": share}}
    with pytest.raises(UserError, match=rf"^shop\.toml: campaign\.control_share: .*{message}$"):
        validate_settings(values, Path("shop.toml"))
