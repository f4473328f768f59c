import pytest

from tillwise.config.settings import load_settings
from tillwise.runtime.errors import UserError

SETTINGS = """[transactions]
path = "sales.csv"
[transactions.columns]
customer = "card"
[campaign]
uplift_bad = 0.01
uplift_good = 0.05
cost_per_contact = 250
margin = 0.3
"""


def write_and_load_settings(directory, text, **options):
    (directory / "tillwise.toml").write_bytes(text.encode())
    return load_settings(directory / "tillwise.toml", **options)


def test_paths_are_taken_from_the_settings_directory_however_the_file_was_saved(tmp_path):
    settings = write_and_load_settings(tmp_path, "\ufeff" + SETTINGS.replace("\n", "  \r\n"))
    assert settings.transactions.path == tmp_path / "sales.csv"
    assert settings.campaign.margin == 0.3


@pytest.mark.parametrize(
    ("valid_text", "invalid_text", "expected_advice"),
    [
        ("margin", "Margin", 'Did you mean "margin"'),
        ("0.3", "30", "30% is 0.3"),
        ("0.3", "30%", "30% is 0.3"),
        ("0.3", '"30%"', "30% is 0.3"),
        ("0.3", "0,3", "decimal point"),
        ("0.3", "true", "margin"),
        ('"sales.csv"', "sales.csv", "in quotes"),
        ('"sales.csv"', "“sales.csv”", "plain quotes"),
        ('"sales.csv"', r'"C:\Users\sales.csv"', "forward slashes"),
        ('path = "sales.csv"', "", "set path, or both database and query"),
        ('.csv"', '.csv"\ndate_format = "DD/MM/YYYY"', "strftime"),
        ('.csv"', '.csv"\ntimezone = "Asia/Tokio"', 'Did you mean "Asia/Tokyo"'),
        ('.csv"', '.csv"\nencoding = "ansi-x"', "not an encoding"),
        ('"card"', '"card"\nunit_price = "price"', "unit_price needs quantity"),
    ],
)
def test_a_mistake_is_named_with_its_fix(tmp_path, valid_text, invalid_text, expected_advice):
    with pytest.raises(UserError, match=expected_advice):
        write_and_load_settings(tmp_path, SETTINGS.replace(valid_text, invalid_text))


@pytest.mark.parametrize("address", ["postgresql://kim:s3cret@db/shop", "postgresql://db/shop?password=s3cret"])
def test_a_password_in_the_settings_is_refused_and_not_repeated(tmp_path, address):
    with pytest.raises(UserError, match="PGPASSWORD") as refusal:
        write_and_load_settings(
            tmp_path, SETTINGS.replace('path = "sales.csv"', f'database = "{address}"\nquery = "SELECT 1"')
        )
    assert "s3cret" not in str(refusal.value)


def test_money_that_is_still_marked_is_named_unless_no_campaign_is_planned(tmp_path):
    unanswered_settings = SETTINGS.replace("250", '"?"').replace("0.3", '"?"')
    with pytest.raises(UserError, match=r"campaign\.cost_per_contact, campaign\.margin"):
        write_and_load_settings(tmp_path, unanswered_settings)
    assert write_and_load_settings(tmp_path, unanswered_settings, for_campaign=False).campaign is None
