import shutil
from datetime import date

import pandas as pd
from flow_runner import run_pipeline
from launching import assert_launch_rejected, assign_csv_columns, derive_settings, read_csv, read_member_ids
from project_fixtures import append_settings, read_customer_ids
from running import replace_in_file

from tillwise.analysis.campaign.randomizer import HashRandomizer
from tillwise.services.launch import launch_campaign
from tillwise.storage.campaign_repository import read_campaign


def add_email_addresses(project):
    """Give an address only to the customers whose id ends in 4 to 9, and copy it to the mailing."""
    assign_csv_columns(
        project / "customers.csv",
        Name="Ann",
        Email=lambda customers: (customers.card + "@example.org").where(customers.card.str[-1] >= "4"),
    )
    append_settings(project / "tillwise.toml", '[mailing]\ncolumns = ["Name", "Email"]')


def filter_reachable(customer_ids):
    return {customer_id for customer_id in customer_ids if customer_id[-1] >= "4"}


def test_opt_outs_since_the_run_leave_both_groups(project, settings_file, latest):
    targets = read_customer_ids(latest / "targets.csv")
    control = read_customer_ids(latest / "control.csv")
    (project / "opt-outs.csv").write_text(f"card\n00{targets[0]}\n{control[0]}\n")
    replace_in_file(settings_file, "[exclude]", f'[exclude]\ncards = ["{targets[1]}"]')
    directory = launch_campaign(latest, "summer")

    assert set(read_customer_ids(directory / "mailing.csv")) == set(targets[2:])
    assert read_member_ids(directory) == {*targets[2:], *control[1:]}


def test_consent_withdrawn_since_the_run_is_applied(project, latest):
    targets = read_customer_ids(latest / "targets.csv")
    is_refusing = read_csv(project / "customers.csv").card.isin(targets[:9])
    assign_csv_columns(project / "customers.csv", **{"Accepts Marketing": is_refusing.map({True: "no", False: "yes"})})
    assert set(read_customer_ids(launch_campaign(latest, "summer") / "mailing.csv")) == set(targets[9:])


def test_customers_without_an_address_leave_both_groups(project, latest):
    targets = read_customer_ids(latest / "targets.csv")
    selected = targets + read_customer_ids(latest / "control.csv")
    add_email_addresses(project)
    directory = launch_campaign(latest, "summer")

    assert set(read_customer_ids(directory / "mailing.csv")) == filter_reachable(targets)
    assert read_member_ids(directory) == filter_reachable(selected)
    assert read_campaign(directory).unreachable == len(selected) - len(filter_reachable(selected)) > 0


def test_run_spends_its_limit_only_on_customers_with_an_address(project, settings_file):
    add_email_addresses(project)
    replace_in_file(settings_file, "[campaign]", "[campaign]\nmax_contacts = 50\nexplore_share = 0")
    run = run_pipeline(settings_file)
    campaign = read_campaign(launch_campaign(run.run_dir, "summer"))

    assert [suppression.by for suppression in run.campaign.holds] == ["no_address"]
    assert campaign.contacted in (49, 50)  # the draw rounds the expected 49.7
    assert campaign.unreachable == 0
    assert "no address" in (run.run_dir / "report.html").read_text(encoding="utf-8")


def test_channel_names_in_another_letter_case_share_their_suppressions(settings_file):
    first_file = derive_settings(settings_file, "first.toml", '[actions.offer]\nchannel = "email"')
    second_file = derive_settings(settings_file, "second.toml", '[actions.news]\nchannel = "Email"')
    first_directory = launch_campaign(run_pipeline(first_file).run_dir, "first")
    second_run = run_pipeline(second_file)

    assert [suppression.by for suppression in second_run.campaign.holds] == ["first"]
    assert not set(read_customer_ids(second_run.run_dir / "targets.csv")) & read_member_ids(first_directory)


def test_global_holdout_does_not_depend_on_the_order_of_start_dates(project, settings_file, latest):
    launch_campaign(latest, "later start", date(2003, 7, 2))
    holdout_file = derive_settings(settings_file, "holdout.toml", '[actions.email]\nchannel = "email"')
    replace_in_file(holdout_file, "[campaign]", "[campaign]\nholdout_share = 0.2")
    holdout_directory = launch_campaign(run_pipeline(holdout_file).run_dir, "earlier start")
    shutil.move(holdout_directory, project)  # the state outlives the campaign that set it

    append_settings(settings_file, '[actions.text]\nchannel = "sms"')
    directory = launch_campaign(run_pipeline(settings_file).run_dir, "third")
    assert read_campaign(directory).holdout_share == 0.2
    assert not HashRandomizer(pd.Series(list(read_member_ids(directory)))).is_in_holdout(0.2).any()


def test_draft_from_before_the_global_holdout_is_rejected(project, latest):
    (project / "campaigns").mkdir(exist_ok=True)
    (project / "campaigns" / "holdout.json").write_text('{"shares": {"other.toml": 0.2}}')
    assert_launch_rejected(latest, "in the permanent hold-out")
