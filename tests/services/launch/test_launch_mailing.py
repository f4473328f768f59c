import json
import re

from flow_runner import run_pipeline
from launching import assert_launch_rejected, assign_csv_columns, read_csv, read_member_ids
from project_fixtures import append_settings, read_customer_ids

from tillwise.services.launch import launch_campaign


def test_mailing_is_sorted_by_id_and_discloses_no_ranking(project, latest):
    directory = launch_campaign(latest, "summer")
    mailing = read_csv(directory / "mailing.csv")

    assert directory == project / "campaigns" / "summer"
    assert (
        list(mailing.customer)
        == sorted(read_customer_ids(latest / "targets.csv"))
        != read_customer_ids(latest / "targets.csv")
    )
    assert {name.partition("_")[0] for name in mailing} == {"customer", "campaign", "action", "store", "offer"}
    assert read_customer_ids(directory / "control.csv") == sorted(read_customer_ids(latest / "control.csv"))


def test_offers_are_withheld_while_sensitive_categories_are_unset(settings_file, latest):
    settings_file.write_text(re.sub(r"\ncategories = \[[^]]*]", "", settings_file.read_text()))
    directory = launch_campaign(latest, "summer")
    assert list(read_csv(directory / "mailing.csv")) == ["customer", "campaign", "action", "store"]
    [note] = json.loads((directory / "campaign.json").read_text())["notes"]
    assert note.startswith("The mailing names no products")


def test_product_moved_to_an_excluded_category_is_not_offered(project, latest):
    slates = read_csv(latest / "targets.csv").set_index("customer").sort_index()
    product = slates.offer_1.mode()[0]
    assign_csv_columns(
        project / "products.csv",
        category=lambda products: products.category.mask(products["product"] == product, "Pregnancy tests"),
    )
    mailing = read_csv(launch_campaign(latest, "summer") / "mailing.csv").set_index("customer")

    assert not (mailing == product).any(axis=None)
    affected_ids = slates.index[slates.offer_1 == product]
    assert mailing.offer_1_name[affected_ids].equals(slates.offer_2_name[affected_ids])


def test_mailing_columns_are_copied_exactly_and_to_no_other_file(project, settings_file, latest):
    assign_csv_columns(project / "customers.csv", Street="Flat 2;-Quayside", Phone="+81 90 1234 5678")
    append_settings(settings_file, '[mailing]\ncolumns = ["Street", "Phone"]')
    mailing = read_csv(launch_campaign(latest, "summer") / "mailing.csv")

    assert set(mailing.campaign) == {"summer"}
    assert set(mailing.Street) == {"Flat 2;-Quayside"}
    assert set(mailing.Phone) == {"+81 90 1234 5678"}
    file_names = [path.name for path in project.rglob("*") if path.is_file() and b"Quayside" in path.read_bytes()]
    assert sorted(file_names) == ["customers.csv", "mailing.csv"]


def test_value_that_would_run_as_a_formula_is_rejected(project, settings_file, latest):
    assign_csv_columns(project / "customers.csv", Street="Flat 2;=HYPERLINK(1)")
    append_settings(settings_file, '[mailing]\ncolumns = ["Street"]')
    assert_launch_rejected(latest, r'"Street" of mailing\.csv would run as a spreadsheet formula')


def test_ids_with_a_minus_sign_reach_both_files_exactly(project, settings_file):
    for path in [*project.glob("sales/*"), project / "customers.csv"]:
        assign_csv_columns(path, card=lambda rows: "-Nx;-" + rows.card)
    directory = launch_campaign(run_pipeline(settings_file).run_dir, "summer")

    written_ids = {*read_customer_ids(directory / "mailing.csv"), *read_customer_ids(directory / "control.csv")}
    assert written_ids == read_member_ids(directory)
    assert written_ids <= set(read_csv(project / "customers.csv").card)
