import socket

import pandas as pd
import pytest
from delivery_projects import CUSTOMER_IDS, EMAILS, PHONE_NUMBERS, create_delivery_project
from klaviyo_stand_in import serve_klaviyo
from running import replace_in_file

from tillwise.config.destinations import KlaviyoDestination
from tillwise.config.settings import load_settings
from tillwise.destinations import klaviyo
from tillwise.runtime.errors import TransientError, UserError
from tillwise.services.recipients import iterate_klaviyo_refusals
from tillwise.sources.bounce_files import AddressType

SUBMIT_JOB = ("POST", "/api/profile-bulk-import-jobs")

pytestmark = pytest.mark.usefixtures("no_retry_delay")


@pytest.fixture
def account(monkeypatch):
    monkeypatch.setattr(klaviyo, "POLL_INTERVAL_SECONDS", 0)
    with serve_klaviyo() as account:
        yield account


@pytest.fixture
def project(tmp_path, account):
    project = create_delivery_project(tmp_path)
    project.add_destination(type="klaviyo", api_url=account.url)
    return project


def test_the_contacts_join_one_list_and_lose_an_earlier_campaigns_offers(project, account):
    account.profiles[EMAILS[0]] = {"tillwise_offer_3": "old", "tillwise_coupon_9": "old", "tier": "gold"}
    assert project.deliver().sent == 10
    assert account.get_list_members() == {*EMAILS, *PHONE_NUMBERS}
    assert {key: value for key, value in account.profiles[EMAILS[0]].items() if value} == {
        "tier": "gold",
        "tillwise_campaign": "july",
        "tillwise_customer": "0001",
        "tillwise_action": "email",
        "tillwise_channel": "email",
        "tillwise_offer_1": "NA",
    }
    request_count = len(account.requests)
    project.deliver()
    assert len(account.requests) == request_count


def test_unsubscribes_on_every_page_are_withheld_and_rejected_rows_bounce(project, account):
    for address in (*EMAILS[:3], PHONE_NUMBERS[1], "stranger@shop.example"):
        account.unsubscribe(address)
    account.failing = set(EMAILS[3:6])
    account.malformed = {EMAILS[6]}
    receipt = project.deliver()
    assert account.get_list_members() == {EMAILS[7], PHONE_NUMBERS[0]}
    assert (receipt.sent, receipt.opted_out, receipt.failed) == (2, 4, 4)
    assert project.list_bounced_ids() == ["0004", "0005", "0006", "0007"]


def test_unsubscribes_are_matched_with_customers_on_their_own_channel(project, account):
    account.unsubscribe("c12@shop.example")
    account.unsubscribe(PHONE_NUMBERS[0])
    refusals = iterate_klaviyo_refusals(load_settings(project.settings_file), pd.Series(CUSTOMER_IDS))
    assert {channel: ids.tolist() for channel, ids in refusals} == {"email": ["0012"], "sms": ["0009"]}


def test_a_rate_limit_is_obeyed(project, account):
    account.statuses[SUBMIT_JOB] = [429]
    assert project.deliver().sent == 10
    assert account.requests.count(SUBMIT_JOB) == 2


def test_a_resumed_delivery_submits_only_the_missing_batches(project, account, monkeypatch):
    monkeypatch.setattr(klaviyo, "MAX_BATCH_PROFILES", 4)
    account.statuses[SUBMIT_JOB] = [None, 500, 500, 500]
    with pytest.raises(TransientError, match="HTTP 500"):
        project.deliver()
    submitted = {profile.get("email") for profile in account.jobs[0]["profiles"]}
    late_opt_out = next(address for address in EMAILS if address not in submitted)
    project.append_text("opt-outs.csv", CUSTOMER_IDS[EMAILS.index(late_opt_out)])
    project.deliver()
    assert account.get_list_members() == {*EMAILS, *PHONE_NUMBERS} - {late_opt_out}
    assert sum(len(job["profiles"]) for job in account.jobs) == 9


def test_a_cancelled_job_is_reported_and_submitted_again(project, account, monkeypatch):
    def cancel_job(seconds):
        account.jobs[0]["status"] = "cancelled"

    with monkeypatch.context() as patch:
        patch.setattr(klaviyo.time, "sleep", cancel_job)
        with pytest.raises(UserError, match="cancelled"):
            project.deliver()
    assert project.deliver().sent == len(account.get_list_members()) == 10


def test_a_large_list_is_split_within_klaviyos_limits(account):
    addresses = pd.DataFrame({AddressType.EMAIL: [f"c{number}@shop.example" for number in range(10_001)]})
    profiles = klaviyo.build_profiles(pd.DataFrame({"offer_1_name": "x" * 1000}, addresses.index), addresses)
    client = klaviyo.KlaviyoClient("test", KlaviyoDestination(type="klaviyo", api_url=account.url))
    assert client.import_profiles("large", profiles, None, lambda progress: None, lambda rejections: None) == 0
    assert len(account.get_list_members()) == 10_001


@pytest.mark.parametrize(("key", "message"), [("", "needs a private API key"), ("wrong-horse", "rejects the key")])
def test_a_missing_or_wrong_key_is_named_and_never_shown(project, monkeypatch, key, message):
    monkeypatch.setenv("KLAVIYO_API_KEY", key)
    with pytest.raises(UserError, match=f"{message}.*KLAVIYO_API_KEY") as raised:
        project.deliver()
    assert "horse" not in str(raised.value)


def test_a_silent_server_times_out(project, account, monkeypatch):
    monkeypatch.setattr(klaviyo, "REQUEST_TIMEOUT_SECONDS", 0.02)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        replace_in_file(project.settings_file, account.url, f"http://127.0.0.1:{listener.getsockname()[1]}")
        with pytest.raises(TransientError, match=r"cannot be reached: .*timed out"):
            project.deliver()


def test_an_import_that_fails_entirely_is_no_bounce_and_is_submitted_again(project, account):
    account.failing = {*EMAILS, *PHONE_NUMBERS}
    with pytest.raises(UserError, match="rejected all 10 profiles"):
        project.deliver()
    account.failing = set()
    assert project.deliver().sent == len(account.get_list_members()) == 10
    assert project.list_bounced_ids() == []
