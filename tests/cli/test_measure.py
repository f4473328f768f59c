import json
import re
import shutil
from datetime import date

import pandas as pd
import pytest
from flow_runner import run_pipeline
from project_fixtures import append_settings, copy_project_with_run, read_customer_ids
from running import replace_in_file

from tillwise.runtime.errors import UserError
from tillwise.services.launch import launch_campaign
from tillwise.services.measure import measure_campaigns
from tillwise.services.simulate_campaigns import simulate_campaigns
from tillwise.sources.examples import write_drugstore

pytestmark = pytest.mark.slow


@pytest.fixture
def campaign_directory(tmp_path):
    """A finished campaign with a simulated effect."""
    directory = launch_campaign(copy_project_with_run(tmp_path)[1], "summer", date(2003, 7, 15), date(2003, 8, 31))
    simulate_campaigns([directory], 0.3)
    return directory


def test_launch_and_measure_recover_the_simulated_lift(tillwise, tmp_path):
    shop, run = copy_project_with_run(tmp_path)
    tillwise("launch", run, "--name", "summer", "--start", "2003-07-15")
    assert "sales end on 2003-06-30" in tillwise("measure", "campaigns/summer", cwd=shop, status=2).stderr

    output = tillwise("simulate", "campaign", "campaigns/summer", "--uplift", "0.5", cwd=shop).stdout
    true_lift = float(re.search(r"¥([\d,]+)", output)[1].replace(",", ""))
    summary = json.loads(tillwise("measure", "campaigns/summer", "--json", cwd=shop).stdout)
    assert summary["lift_low"] < true_lift < summary["lift_high"]
    assert summary["uplift"]["low"] < 0.5 < summary["uplift"]["high"]
    assert f"¥{summary['lift']:,.0f}" in (shop / "tillwise-out/measurements/summer.html").read_text(encoding="utf-8")
    assert summary["profit"] == pytest.approx(
        summary["contacted"] * (summary["lift"] + summary["carryover"]["value"] - 250)
    )
    assert summary["provisional"]
    assert tillwise("measure", "campaigns/summer", cwd=shop).stdout.startswith("Repeat. It paid")


def test_measure_and_the_next_run_share_one_posterior_in_which_early_purchases_are_no_profit(tmp_path):
    shop, run = copy_project_with_run(tmp_path)
    directory = launch_campaign(run, "july", date(2003, 7, 1), date(2003, 7, 28))
    simulate_campaigns([directory], 0, until=date(2003, 8, 31), pull_forward=0.8)
    # So large a shift looks like missing sales, until the user accepts those days.
    append_settings(shop / "tillwise.toml", '[health]\naccepted_days = ["2003-07-01 to 2003-08-31"]')
    summary = measure_campaigns([directory])
    assert summary.lift_low > 0 > summary.carryover.high
    assert not summary.provisional
    assert summary.verdict != "paid"
    assert summary.decision == "change"

    [record] = run_pipeline(shop / "tillwise.toml").campaign.track_record
    assert record.result.profit.model_dump() == pytest.approx(summary.profit_interval.model_dump())
    assert record.result.probability_paid == pytest.approx(summary.probability_paid)


def test_group_means_include_non_buyers_and_later_opt_outs(campaign_directory):
    shop = campaign_directory.parent.parent
    contacted = read_customer_ids(campaign_directory / "mailing.csv")
    control = read_customer_ids(campaign_directory / "control.csv")
    (shop / "opt-outs.csv").write_text("\n".join(contacted[:40]))
    sales = pd.concat(pd.read_csv(path, dtype={"card": str}) for path in (shop / "sales").iterdir())
    sales = sales.merge(pd.read_csv(shop / "products.csv"))
    is_sensitive = sales.category.str.contains("Contraceptives|Haemorrhoid|Incontinence|Pregnancy")
    members = pd.read_parquet(campaign_directory / "groups.parquet").set_index("customer")
    spend = sales[~is_sensitive & sales.sold_at.between("2003-07-15", "2003-09")].groupby("card").amount.sum()

    [result] = measure_campaigns([campaign_directory]).campaigns
    assert not set(contacted) <= set(spend.index)
    assert result.mean_contacted == pytest.approx(spend.reindex(contacted, fill_value=0).mean())
    # The list and the exploration have separate controls, which are weighted by their numbers of contacts.
    # Within each, a control weighs by its odds of a contact.
    controls = members.loc[control]
    odds = (1 - controls.chance) / controls.chance
    weighted_spend = odds * spend.reindex(control, fill_value=0)
    control_means = weighted_spend.groupby(controls.explore).sum() / odds.groupby(controls.explore).sum()
    assert result.mean_control == pytest.approx(control_means.reindex(members.explore[contacted]).mean())


def test_an_export_of_only_the_campaign_months_is_sufficient(campaign_directory, tmp_path):
    full_summary = measure_campaigns([campaign_directory])
    (tmp_path / "export").mkdir()
    for path in (campaign_directory.parent.parent / "sales").glob("2003-0[78]*"):
        shutil.move(path, tmp_path / "export")
    partial_summary = measure_campaigns([campaign_directory], sales=tmp_path / "export")

    assert partial_summary.plain_lift == full_summary.plain_lift
    assert partial_summary.lift_high - partial_summary.lift_low < 0.95 * (
        partial_summary.plain_lift.high - partial_summary.plain_lift.low
    )


def test_a_later_export_may_lack_an_excluded_category_and_change_its_encoding(campaign_directory, tmp_path):
    shop = campaign_directory.parent.parent
    sales = pd.concat(pd.read_csv(path, dtype=str) for path in (shop / "sales").glob("2003-0[78]*"))
    sales = sales.merge(pd.read_csv(shop / "products.csv", dtype=str))
    sales[~sales.category.str.contains("Pregnancy")].to_csv(tmp_path / "export.csv", index=False, encoding="utf-16")
    full_summary = measure_campaigns([campaign_directory])

    replace_in_file(shop / "tillwise.toml", 'path = "sales"', 'path = "sales"\nencoding = "utf-16"')
    replace_in_file(shop / "tillwise.toml", "[products]", '[products]\nencoding = "utf-8"')
    assert measure_campaigns([campaign_directory], sales=tmp_path / "export.csv").plain_lift == full_summary.plain_lift


def test_ambiguous_dates_are_parsed_with_the_format_of_the_run(tmp_path):
    config = write_drugstore(tmp_path / "shop", customers=1500, last_day=date(2003, 7, 12))
    files = sorted((config.parent / "sales").iterdir())
    for path in files:
        sales = pd.read_csv(path, dtype=str)
        sales.assign(sold_at=pd.to_datetime(sales.sold_at).dt.strftime("%m/%d/%Y")).to_csv(path, index=False)
    july = files[-1].rename(tmp_path / "july.csv")
    run_pipeline(config)
    directory = launch_campaign(config.parent / "tillwise-out/latest", "short", end=date(2003, 7, 12))

    partial_summary = measure_campaigns([directory], sales=july)
    shutil.copy(july, files[-1])
    assert partial_summary.plain_lift == measure_campaigns([directory]).plain_lift


def test_a_renamed_header_is_read_from_the_current_settings(campaign_directory):
    shop = campaign_directory.parent.parent
    expected = measure_campaigns([campaign_directory])
    for path in (shop / "sales").iterdir():
        path.write_text(path.read_text().replace("amount", "Net paid", 1))
    replace_in_file(shop / "tillwise.toml", 'amount = "amount"', 'amount = "Net paid"')
    assert measure_campaigns([campaign_directory]) == expected


def test_a_running_campaign_gets_an_interim_estimate(campaign_directory):
    for path in (campaign_directory.parent.parent / "sales").glob("2003-08*"):
        path.unlink()
    summary = measure_campaigns([campaign_directory])
    assert (summary.verdict, summary.decision) == ("still running", None)
    assert summary.campaigns[0].measured_until == date(2003, 7, 31)


def test_a_moved_project_and_later_settings_change_no_result(campaign_directory, tmp_path):
    expected = measure_campaigns([campaign_directory])
    moved_shop = campaign_directory.parent.parent.rename(tmp_path / "elsewhere")
    replace_in_file(moved_shop / "tillwise.toml", "cost_per_contact = 250", "cost_per_contact = 1")
    actual = measure_campaigns([moved_shop / "campaigns" / "summer"])
    assert (actual.lift, actual.profit, actual.cost) == (expected.lift, expected.profit, expected.cost)


def test_invalid_arguments_are_rejected(campaign_directory):
    with pytest.raises(UserError, match="is not a campaign"):
        measure_campaigns([campaign_directory.parent])
    with pytest.raises(UserError, match="once for each campaign"):
        measure_campaigns([campaign_directory], discounts=[1, 2])
    with pytest.raises(UserError, match="count those sales twice"):
        measure_campaigns([campaign_directory, campaign_directory])


def test_a_campaign_without_a_control_group_is_launched_but_not_measured(tillwise, tmp_path):
    shop, run = copy_project_with_run(tmp_path)
    (shop / "opt-outs.csv").write_text("\n".join(read_customer_ids(run / "control.csv")))
    assert "cannot be measured" in tillwise("launch", run, "--name", "all").stdout
    with pytest.raises(UserError, match="no control group"):
        measure_campaigns([shop / "campaigns" / "all"])


def test_measuring_needs_no_opt_out_file(campaign_directory):
    shop = campaign_directory.parent.parent
    expected = measure_campaigns([campaign_directory])
    record = json.loads((campaign_directory / "campaign.json").read_text())
    record["settings"]["exclude"]["do_not_contact"] = str(shop / "renamed since.csv")
    (campaign_directory / "campaign.json").write_text(json.dumps(record))
    assert measure_campaigns([campaign_directory]) == expected


def test_a_truncated_file_gives_a_one_line_error(tillwise, campaign_directory):
    newest_file = max((campaign_directory.parent.parent / "sales").iterdir())
    newest_file.write_bytes(newest_file.read_bytes()[:-20])
    (error_line,) = tillwise("measure", campaign_directory, status=2).stderr.splitlines()
    assert "cut short" in error_line
