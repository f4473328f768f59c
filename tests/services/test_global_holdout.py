from pathlib import Path

import pytest
from observed import build_campaign_record

from tillwise.runtime.errors import UserError
from tillwise.schemas.campaign_records import GlobalHoldout
from tillwise.services.calendar_constraints import resolve_holdout
from tillwise.storage.holdout import HOLDOUT_FILE, write_holdout

STORED_HOLDOUT = GlobalHoldout(shares={"post.toml": 0.2})


@pytest.mark.parametrize(
    ("file_name", "requested_share", "expected"),
    [
        ("email.toml", None, STORED_HOLDOUT),
        ("email.toml", 0.2, STORED_HOLDOUT),
        ("email.toml", 0.3, GlobalHoldout(shares={"post.toml": 0.2, "email.toml": 0.3})),
        ("post.toml", 0, GlobalHoldout(shares={"post.toml": 0})),
    ],
)
def test_any_file_keeps_or_raises_the_share_and_its_owner_lowers_it(tmp_path, file_name, requested_share, expected):
    write_holdout(tmp_path, STORED_HOLDOUT)
    assert resolve_holdout(tmp_path, [], requested_share, tmp_path.parent / file_name) == expected


def test_file_of_the_same_name_in_another_directory_cannot_lower_the_share(tmp_path):
    campaigns_directory = tmp_path / "shop" / "campaigns"
    campaigns_directory.mkdir(parents=True)
    holdout = resolve_holdout(campaigns_directory, [], 0.2, tmp_path / "shop" / "post" / "tillwise.toml")
    write_holdout(campaigns_directory, holdout)

    moved_project = (tmp_path / "shop").rename(tmp_path / "moved")
    with pytest.raises(UserError, match=r"that post/tillwise\.toml set"):
        resolve_holdout(moved_project / "campaigns", [], 0, moved_project / "email" / "tillwise.toml")
    assert resolve_holdout(moved_project / "campaigns", [], 0, moved_project / "post" / "tillwise.toml").share == 0


def test_a_file_that_raised_the_share_cannot_lower_it_below_that_of_another(tmp_path):
    write_holdout(tmp_path, STORED_HOLDOUT)
    email_settings = tmp_path.parent / "email.toml"
    write_holdout(tmp_path, resolve_holdout(tmp_path, [], 0.3, email_settings))
    assert resolve_holdout(tmp_path, [], 0, email_settings).share == 0.2


def test_another_file_cannot_lower_the_share(tmp_path):
    write_holdout(tmp_path, STORED_HOLDOUT)
    with pytest.raises(UserError, match=r"hold-out of 0\.2 that post\.toml set"):
        resolve_holdout(tmp_path, [], 0.1, Path("email.toml"))


@pytest.mark.parametrize("shares", [(0, 0.2), (0.2, 0), (0.2, 0.1)])
def test_directory_without_stored_state_has_the_largest_share_of_its_campaigns(tmp_path, shares):
    entries = [(tmp_path, build_campaign_record().model_copy(update={"holdout_share": share})) for share in shares]
    assert resolve_holdout(tmp_path, entries, None, Path("email.toml")).share == 0.2


def test_damaged_state_is_an_error(tmp_path):
    (tmp_path / HOLDOUT_FILE).write_text("?")
    with pytest.raises(UserError, match="is damaged"):
        resolve_holdout(tmp_path, [], None, Path("email.toml"))
