"""Tests a series of campaigns in a simulated drugstore: audiences, goals, channels, and training on the results."""

import re
import tomllib
from datetime import date, timedelta
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from flow_runner import run_pipeline
from project_fixtures import append_settings, copy_project_with_run, read_customer_ids
from running import replace_in_file

from tillwise.config.settings import load_settings
from tillwise.runtime.errors import UserError
from tillwise.services.import_campaign import import_campaign
from tillwise.services.launch import launch_campaign
from tillwise.services.measure import list_track_records, measure_campaigns
from tillwise.services.measure_holdout import measure_holdout
from tillwise.services.simulate_campaigns import continue_simulation, simulate_campaigns
from tillwise.sources.examples import write_drugstore
from tillwise.storage.campaign_repository import list_campaigns, read_groups

pytestmark = pytest.mark.slow

RECIPES = (Path(__file__).parents[2] / "docs" / "recipes.md").read_text(encoding="utf-8")
LATEST_RUN = "tillwise-out/latest"
LAST_SALE_DATE = date(2003, 6, 30)
SERIES_WEEK_COUNT = 12
SHARED_SETTINGS = """control_share = 0.3
explore_share = 0.05
holdout_share = 0.1
lead_days = 3
contact_cap = { contacts = 4, days = 28 }"""
# For each series of campaigns: its interval in weeks, and its additional settings.
CAMPAIGN_SERIES = {
    "postcard": (4, '[actions.postcard]\ncost_per_contact = 60\nchannel = "post"'),
    "win-back": (4, '[actions.gift]\ncost_per_contact = 1\nchannel = "post"\n[audience]\nstages = ["slipping"]'),
    "email": (1, '[actions.email]\ncost_per_contact = 1\nchannel = "email"'),
}


@pytest.fixture
def project(tmp_path):
    directory, _ = copy_project_with_run(tmp_path)
    return directory


@pytest.fixture
def settings_file(project):
    return project / "tillwise.toml"


def read_table(run, name):
    return pd.read_parquet(run.run_dir / f"{name}.parquet").set_index("customer")


def read_member_ids(run):
    return {*read_table(run, "targets").index, *read_table(run, "control").index}


def read_sales(project):
    sales = pd.concat(pd.read_csv(path, dtype={"card": str}) for path in project.glob("sales/*"))
    return sales.merge(pd.read_csv(project / "products.csv"))


def run_recipe(settings_file, heading):
    """Append the first TOML example under `heading` in `docs/recipes.md` to the settings, and run the pipeline."""
    example = re.search(rf"## {heading}\n.*?```toml\n(.*?)```", RECIPES, re.DOTALL)[1]
    assert "campaign" not in tomllib.loads(example)
    append_settings(settings_file, example)
    return run_pipeline(settings_file)


def run_campaign_series(project):
    """Run, launch and simulate each of `CAMPAIGN_SERIES` at its interval."""
    base_settings = write_drugstore(project, customers=700).read_text()
    for name, (interval_weeks, additional_settings) in CAMPAIGN_SERIES.items():
        study_table = '[study]\nscorers = ["lrm"]\ntop_percents = [10]'
        campaign_table = f'[campaign]\nlength = "{interval_weeks} weeks"\n{SHARED_SETTINGS}'
        settings = base_settings.replace("[campaign]", f"{study_table}\n{campaign_table}")
        (project / f"{name}.toml").write_text(f"{settings}\n{additional_settings}")
    for week in range(SERIES_WEEK_COUNT):
        directories = []
        for name, (interval_weeks, _) in CAMPAIGN_SERIES.items():
            if week % interval_weeks:
                continue
            run = run_pipeline(project / f"{name}.toml")
            if run.campaign.contacts:
                directories.append(launch_campaign(run.run_dir, f"{name} {week}"))
        week_end = LAST_SALE_DATE + timedelta(weeks=week + 1)
        if directories:
            simulate_campaigns(directories, 0.3, until=week_end)
        else:
            continue_simulation(project, week_end)


def get_channels(campaign):
    return {action.channel for action in campaign.actions.values()}


@pytest.mark.parametrize(("heading", "stages"), [("A win-back", {"slipping", "lapsed"}), ("A welcome", {"new"})])
def test_an_audience_of_stages_restricts_the_list_and_changes_no_forecast(project, settings_file, heading, stages):
    original_scores = pd.read_parquet(project / LATEST_RUN / "scores.parquet")
    run = run_recipe(settings_file, heading)
    scores = read_table(run, "scores")
    assert set(scores.stage[list(read_member_ids(run))]) == stages
    assert scores.expected_spend.tolist() == original_scores.expected_spend.tolist()


def test_a_reminder_goes_to_customers_whose_next_visit_is_due(settings_file):
    run = run_recipe(settings_file, "A reminder")
    next_visits = read_table(run, "scores").next_visit[list(read_member_ids(run))]
    assert len(next_visits) > 30
    assert next_visits.max() <= date(2003, 7, 8)


def test_a_brand_goal_forecasts_brand_spend_and_selects_non_buyers_too(project, settings_file):
    replace_in_file(settings_file, "[campaign]", "[campaign]\nexplore_share = 0")
    run = run_recipe(settings_file, "A supplier's campaign")
    brand_sales = read_sales(project).query("brand == 'Aozora'")
    non_buyers = read_member_ids(run) - set(brand_sales.card)
    assert 0 < len(non_buyers) < run.campaign.contacts <= 2000
    assert read_table(run, "scores").expected_spend.sum() == pytest.approx(brand_sales.amount.sum() / 4, rel=0.3)

    directory = launch_campaign(run.run_dir, "brand")
    simulate_campaigns([directory], 0.5)
    measurement = measure_campaigns([directory])
    assert measurement.goal == "Aozora"
    assert measurement.shop_lift.value > 3 * measurement.lift > 0


def test_an_audience_can_combine_a_store_with_a_file_of_ids(project, settings_file):
    home_stores = read_sales(project).groupby("card").branch.agg(lambda branches: branches.mode()[0])
    audience_ids = home_stores.index[::2]
    (project / "cards.csv").write_text("Members of the club\n\nCard no\n" + "\n".join(audience_ids))
    append_settings(settings_file, '[audience]\nstores = ["s2"]\ncards = "cards.csv"')
    member_ids = read_member_ids(run_pipeline(settings_file))
    assert len(member_ids) > 20
    assert member_ids <= set(audience_ids)
    assert (home_stores[list(member_ids)] == "S2").mean() > 0.95


@pytest.mark.parametrize(
    ("invalid_settings", "expected_message"),
    [
        ('[audience]\nstages = ["lapsd"]', 'Did you mean "lapsed"'),
        ('[audience]\nstores = ["S22"]', 'The nearest is "S2"'),
        ('[audience]\nstages = ["lapsed"]\ndue_within_days = 0', "Nobody is in the audience"),
        ('[goal]\ncategories = ["Shampo"]', "Shampoo"),
    ],
)
def test_an_invalid_audience_or_goal_publishes_no_run(project, settings_file, invalid_settings, expected_message):
    append_settings(settings_file, invalid_settings)
    with pytest.raises(UserError, match=expected_message):
        run_pipeline(settings_file)
    assert len(list(project.glob("tillwise-out/runs/0*"))) == 1


def test_an_overlapping_campaign_suppresses_its_members_until_the_reported_date(project, settings_file):
    directory = launch_campaign(project / LATEST_RUN, "july", end=date(2003, 7, 9))
    member_ids = {*read_customer_ids(directory / "mailing.csv"), *read_customer_ids(directory / "control.csv")}
    overlapping_run = run_pipeline(settings_file)
    [suppression] = overlapping_run.campaign.holds
    assert not read_member_ids(overlapping_run) & member_ids
    assert suppression.by == "july"
    assert suppression.customers == len(member_ids)
    assert suppression.free_from == date(2003, 7, 10)

    replace_in_file(settings_file, "[campaign]", "[campaign]\nlead_days = 9")
    later_run = run_pipeline(settings_file)
    assert later_run.campaign.period.start == suppression.free_from
    assert len(read_member_ids(later_run) & member_ids) > 0.8 * len(member_ids)


def test_a_high_measured_discount_shortens_the_next_list_until_the_setting_changes(project, settings_file):
    directory = launch_campaign(project / LATEST_RUN, "rich")
    simulate_campaigns([directory], 0.1)
    replace_in_file(settings_file, "[campaign]", "[campaign]\nexplore_share = 0")
    before_measurement = run_pipeline(settings_file).campaign
    measure_campaigns([directory], discounts=[900 * len(read_customer_ids(directory / "mailing.csv"))], net=False)
    after_measurement = run_pipeline(settings_file).campaign
    track_record = after_measurement.track_record[0]
    assert after_measurement.learnt_from == ("rich",)
    assert after_measurement.actions[0].terms.discount_per_contact == 900
    assert after_measurement.contacts < before_measurement.contacts / 2
    assert track_record.result.discounts == 900 * track_record.contacted

    replace_in_file(settings_file, "[campaign]", "[campaign]\ndiscount_per_contact = 10")
    assert run_pipeline(settings_file).campaign.actions[0].terms.discount_per_contact == 10


def test_an_imported_campaign_is_used_for_training_only_if_it_was_randomized(project, settings_file):
    spend = read_sales(project).query("sold_at < '2003-04'").groupby("card").amount.sum()
    groups_file = project / "groups.csv"
    imports = [
        ("fair", 4, np.random.default_rng(0).random(len(spend)) < 0.5),
        ("picked", 5, spend.to_numpy() > spend.median()),
    ]
    for name, month, is_contacted in imports:
        rows = pd.DataFrame({"Loyalty card": spend.index, "Arm": np.where(is_contacted, "Contact", "CONTROL")})
        rows.to_csv(groups_file, sep=";", index=False)
        import_campaign(settings_file, groups_file, name, date(2003, month, 1), date(2003, month, 30))
    summary = run_pipeline(settings_file).campaign
    assert summary.learnt_from == ("fair",)
    assert list(summary.not_learnt_from) == ["picked"]

    measurement = measure_campaigns([project / "campaigns/picked"])
    assert measurement.decision == "test with more held out"
    assert measurement.random is False
    assert {group.by for group in measurement.groups} == {"stage", "spend", "store"}
    records = list_track_records(load_settings(settings_file))
    states = [(record.name, record.state, record.result is not None) for record in records]
    assert states == [("fair", "finished", True), ("picked", "finished", False)]
    with pytest.raises(UserError, match="already there"):
        import_campaign(settings_file, groups_file, "again", date(2003, 5, 1), date(2003, 5, 30))


@pytest.mark.parametrize(
    ("rows", "expected_message"),
    [
        ("2000000001,contact\n2000000002,contol", 'line 3.*The nearest is "control"'),
        ("2000000001,contact\n2000000001,control", "two groups"),
        ("1,contact\n2,control", "not in the sales"),
    ],
)
def test_invalid_groups_are_not_imported(project, settings_file, rows, expected_message):
    groups_file = project / "groups.csv"
    groups_file.write_text(f"customer,group\n{rows}\n")
    with pytest.raises(UserError, match=expected_message):
        import_campaign(settings_file, groups_file, "old", date(2003, 5, 1), date(2003, 5, 30))
    assert not (project / "campaigns" / "old").exists()


def test_concurrent_series_of_campaigns_do_not_bias_each_others_control_groups(tmp_path):
    run_campaign_series(tmp_path)
    entries = list_campaigns(tmp_path / "campaigns")
    campaigns = [(campaign, read_groups(directory, campaign)) for directory, campaign in entries]
    assert {name for campaign, _ in campaigns for name in campaign.actions} == {"postcard", "gift", "email"}

    treatment_exposures = []
    control_exposures = []
    for (earlier, earlier_members), (later, later_members) in combinations(campaigns, 2):
        if later.start > earlier.end:
            continue
        if get_channels(earlier) == get_channels(later):
            assert not set(earlier_members.customer) & set(later_members.customer)
            continue
        targets = earlier_members[~earlier_members.explore]
        is_exposed = targets.customer.isin(later_members.customer[later_members.contacted])
        treatment_exposures.extend(is_exposed[targets.contacted])
        control_exposures.extend(is_exposed[~targets.contacted])
    assert np.mean(control_exposures) == pytest.approx(np.mean(treatment_exposures), abs=0.05)

    contacts = pd.concat(
        members.loc[members.contacted, ["customer"]].assign(day=campaign.start.toordinal())
        for campaign, members in campaigns
    )
    days_spanning_five_contacts = contacts.sort_values("day").groupby("customer").day.diff(4)
    assert not days_spanning_five_contacts.lt(28).any()

    holdout = measure_holdout([directory for directory, _ in entries])
    assert holdout.control == pytest.approx(0.1 * (holdout.control + holdout.contacted), rel=0.3)
    assert contacts.customer.nunique() <= holdout.contacted
