import sqlite3
from contextlib import closing

import pandas as pd
import pytest
from click.testing import CliRunner
from delivery_projects import CONTACT_IDS, EMAILS, PHONE_NUMBERS, create_delivery_project
from running import replace_in_file

from tillwise.cli.deliver import deliver
from tillwise.cli.forget import forget
from tillwise.config.destinations import FileDestination
from tillwise.config.settings import load_settings
from tillwise.destinations import files
from tillwise.runtime.errors import TransientError, UserError
from tillwise.services.campaign_lifecycle import withdraw_campaign
from tillwise.services.delivery_contacts import select_contacts
from tillwise.services.output_directory import open_output_directory
from tillwise.services.recipients import serves_channel
from tillwise.storage.campaign_repository import read_campaign


@pytest.fixture
def project(tmp_path):
    return create_delivery_project(tmp_path)


def read_csv(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def query_warehouse(project, query):
    with closing(sqlite3.connect(project.directory / "warehouse.db")) as connection:
        return sorted(connection.execute(query))


@pytest.mark.slow
def test_the_mailing_arrives_unchanged_and_only_once(project, remote):
    project.add_destination(type="file", url=f"{remote.url}/outbox/")
    receipt = project.deliver()
    [path] = (remote.path / "outbox").iterdir()
    assert path.name == "july.csv"
    assert path.read_bytes() == (project.campaign_directory / "mailing.csv").read_bytes()
    path.unlink()  # as a mail house does when it collects a file
    assert project.deliver() == receipt
    assert not path.exists()


def test_a_later_opt_out_is_withheld_and_is_no_bounce(project):
    project.add_destination(type="file", url="outbox")
    project.append_text("opt-outs.csv", "0002")
    replace_in_file(project.settings_file, 'do_not_contact = "opt-outs.csv"', "")  # the run's file still applies
    receipt = project.deliver()
    assert read_csv(project.directory / "outbox/july.csv").customer.tolist() == ["0001", *CONTACT_IDS[2:]]
    assert (receipt.sent, receipt.opted_out, receipt.failed) == (10, 1, 0)
    assert project.list_bounced_ids() == []


def test_a_destination_gets_only_its_channel(project):
    project.add_destination(type="file", url="outbox", channel="Post")
    project.deliver()
    assert read_csv(project.directory / "outbox/july-post.csv").customer.tolist() == ["0011"]


@pytest.mark.parametrize(
    ("file_format", "addresses"),
    [
        ("klaviyo", {"Email": [*EMAILS, "", ""], "Phone Number": [""] * 8 + PHONE_NUMBERS}),
        ("mailchimp", {"Email Address": EMAILS}),
        ("brevo", {"EMAIL": [*EMAILS, "", ""], "SMS": [""] * 8 + PHONE_NUMBERS}),
    ],
)
def test_a_file_has_the_headers_that_a_mailing_tool_imports(project, file_format, addresses):
    project.add_destination(type="file", url="outbox", format=file_format)
    project.deliver()
    table = read_csv(project.directory / "outbox/july.csv")
    assert list(table.columns) == [*addresses, "customer", "campaign", "action", "offer_1", "Name"]
    assert table[list(addresses)].to_dict("list") == addresses


def test_invalid_addresses_bounce_and_a_shared_one_is_sent_once_or_not_at_all(project):
    project.add_destination(type="file", url="outbox", format="mailchimp")
    for old, new in (("C1@Shop.example", "n/a"), ("C3@", "c2@"), ("C5@", "c4@")):
        replace_in_file(project.directory / "customers.csv", old, new)
    project.append_text("opt-outs.csv", "0005")
    receipt = project.deliver()
    assert read_csv(project.directory / "outbox/july.csv").customer.tolist() == ["0002", "0006", "0007", "0008"]
    assert (receipt.sent, receipt.opted_out, receipt.failed, receipt.duplicates) == (4, 2, 1, 1)
    assert project.list_bounced_ids() == ["0001"]


def test_national_phone_numbers_need_a_country_and_do_not_bounce(project):
    project.add_destination(type="file", url="outbox", format="brevo")
    replace_in_file(project.settings_file, 'country = "GB"', "")
    with pytest.raises(UserError, match="set country"):
        project.deliver()
    assert project.list_bounced_ids() == []


def test_national_phone_numbers_are_read_in_a_subdivision(project):
    project.add_destination(type="file", url="outbox", format="brevo", channel="sms")
    replace_in_file(project.settings_file, 'country = "GB"', 'country = "GB-ENG"')
    project.deliver()
    assert read_csv(project.directory / "outbox/july-sms.csv").SMS.tolist() == PHONE_NUMBERS


def test_a_truncated_customer_table_causes_no_bounces(project):
    project.add_destination(type="file", url="outbox", format="mailchimp")
    path = project.directory / "customers.csv"
    read_csv(path).head(2).to_csv(path, index=False)
    with pytest.raises(UserError, match="6 of the 8 contacts"):
        project.deliver()
    assert project.list_bounced_ids() == []


@pytest.mark.parametrize(
    ("channel", "destination_channel", "expected"),
    [("main", None, True), ("newsletter", None, True), ("flyer", None, False), ("weekly", "weekly", True)],
)
def test_a_mailing_tool_gets_an_unknown_channel_only_by_name(channel, destination_channel, expected):
    destination = FileDestination(type="file", url="outbox", format="mailchimp", channel=destination_channel)
    assert serves_channel(destination, channel) is expected


def test_a_channel_without_contacts_gets_no_file(project):
    project.add_destination(type="file", url="outbox", format="brevo", channel="sms")
    campaign = read_campaign(project.campaign_directory)
    actions = campaign.actions | {"sms": campaign.actions["post"]}
    settings = load_settings(project.settings_file)
    with open_output_directory(settings, settings.out):
        contacts = select_contacts(
            project.campaign_directory, campaign.model_copy(update={"actions": actions}), settings, "test"
        )
    assert contacts.mailing.empty


def test_a_control_that_was_added_to_the_mailing_is_never_sent(project):
    project.add_destination(type="file", url="outbox")
    replace_in_file(project.campaign_directory / "mailing.csv", "0001,", "0012,")
    with pytest.raises(UserError, match="no longer lists exactly"):
        project.deliver()
    assert not (project.directory / "outbox").exists()


def test_another_senders_file_is_never_replaced_and_the_campaign_can_still_be_withdrawn(project):
    project.add_destination(type="file", url=".")
    project.append_text("july.csv", "unrelated")
    with pytest.raises(UserError, match="is not from this delivery"):
        project.deliver()
    assert (project.directory / "july.csv").read_text() == "unrelated\n"
    withdraw_campaign(project.campaign_directory, actor="analyst")
    with pytest.raises(UserError, match="withdrawn"):
        project.deliver()


def test_a_campaign_that_is_over_is_not_sent(project):
    project.add_destination(type="file", url="outbox")
    project.append_text("sales.csv", "0001,2024-07-31,5")
    with pytest.raises(UserError, match="ended on 2024-07-31"):
        project.deliver()


def test_an_interrupted_upload_resumes_and_rules_out_a_withdrawal(project, monkeypatch):
    def upload_and_fail(*arguments):
        upload_file(*arguments)
        raise TransientError("The response was lost.")

    upload_file = files.upload_file
    project.add_destination(type="file", url="outbox")
    with monkeypatch.context() as patch:
        patch.setattr(files, "upload_file", upload_and_fail)
        with pytest.raises(TransientError):
            project.deliver()
    with pytest.raises(UserError):
        withdraw_campaign(project.campaign_directory, actor="analyst")
    assert project.deliver().sent == 11
    assert [path.name for path in (project.directory / "outbox").iterdir()] == ["july.csv"]


def test_the_command_serves_the_other_destinations_when_one_fails(project):
    project.add_destination("broken", type="database", url="sqlite:///absent/warehouse.db")
    project.add_destination("warehouse", type="database", url="sqlite:///warehouse.db")
    for _ in range(2):
        result = CliRunner().invoke(deliver, [str(project.campaign_directory)])
        assert result.exit_code == 2
        assert result.stdout == "warehouse: 11 contacts in tillwise_mailings.\n"
        assert result.stderr.startswith("broken: ")
    rows = query_warehouse(project, "SELECT customer, campaign, offer_1 FROM tillwise_mailings")
    assert rows == [(customer_id, "july", "NA") for customer_id in CONTACT_IDS]


def test_forget_erases_from_a_database_and_names_the_other_destinations(project):
    project.add_destination("warehouse", type="database", url="sqlite:///warehouse.db")
    project.add_destination("mail-house", type="file", url="outbox")
    project.deliver("warehouse")
    result = CliRunner().invoke(forget, [str(project.settings_file), "0001", "--yes"], catch_exceptions=False)
    assert query_warehouse(project, "SELECT customer FROM tillwise_mailings") == list(zip(CONTACT_IDS[1:]))
    assert "Erase it there too:\n  mail-house (file)" in result.stdout
    assert project.deliver("mail-house").sent == 10


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"type": "ftp"}, 'destinations.test: set type to "file"'),
        ({"type": "file"}, r"url is missing\. Set it under \[destinations\.test\]"),
        ({"type": "file", "url": "outbox", "channel": "emial"}, 'no action has the channel "emial"'),
        ({"type": "database", "url": "postgresql://a:horse@127.0.0.1/b"}, "PGPASSWORD"),
        ({"type": "klaviyo", "api_url": "http://proxy.example"}, "destinations.test.api_url"),
    ],
)
def test_an_invalid_destination_is_named(project, settings, message):
    project.add_destination(**settings)
    with pytest.raises(UserError, match=message):
        project.deliver()
