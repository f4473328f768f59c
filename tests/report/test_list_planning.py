"""Tests the planner, the split test's wording and the comparison with the last list, on pipeline runs."""

import json
from math import ceil

import pandas as pd
import pytest
from click.testing import CliRunner
from report_helpers import replace_campaign

from tillwise.analysis.campaign.list_change import compare_lists
from tillwise.cli.plan import plan
from tillwise.library import UserError, plan_campaigns
from tillwise.report.decision_header import build_decision_header
from tillwise.report.list_change_text import describe_list_change
from tillwise.report.terminal import format_run_summary
from tillwise.services.last_list import compare_with_last_list


def render_first_screens(run):
    """Return the header's texts, and the terminal's."""
    header = build_decision_header(run)
    caption = header.table.caption if header.table else ""
    return " ".join([caption, *header.points.values()]), " ".join(format_run_summary(run.results))


def test_the_first_screen_counts_the_control_file_and_prices_learning(run):
    control_count = len(pd.read_csv(run.files["control.csv"]))
    campaign_count = plan_campaigns(run.results.run_dir).campaign_count
    for text in render_first_screens(run):
        assert f"{control_count:,} more are held out" in text
        assert "Learning gives up about ¥" in text
        assert f"takes about {campaign_count:,} campaigns" in text


def test_the_plan_counts_campaigns_by_the_distance_from_break_even(run):
    campaign = run.results.campaign
    distance = campaign.power.detectable_uplift / 2.9
    for uplift, outcome in ((distance, "pays"), (-distance, "does not pay")):
        arguments = [str(run.results.run_dir), f"--uplift={campaign.break_even_uplift + uplift}"]
        assert json.loads(CliRunner().invoke(plan, [*arguments, "--json"]).stdout)["campaign_count"] == ceil(2.9**2)
        assert f"showing that it {outcome} takes about 9 campaigns" in CliRunner().invoke(plan, arguments).stdout
    assert plan_campaigns(run.results.run_dir, uplift=campaign.break_even_uplift).campaign_count is None


@pytest.mark.parametrize("uplift", [5, float("nan")])
def test_the_plan_rejects_an_uplift_that_is_no_fraction(run, uplift):
    with pytest.raises(UserError, match=r"5% is 0\.05"):
        plan_campaigns(run.results.run_dir, uplift=uplift)


def test_only_the_actions_of_a_split_test_are_called_comparable(run_with_history):
    for text in render_first_screens(run_with_history):
        assert "these figures do not say which action is better" in text
    for text in render_first_screens(replace_campaign(run_with_history, experiment=("postcard", "email"))):
        assert "Split test: postcard and email go to like customers" in text


def test_a_list_is_compared_with_the_last_launched_one(run_with_history):
    results = run_with_history.results
    change = results.campaign.change
    mailing = pd.read_csv(results.settings.campaigns / "august" / "mailing.csv")
    assert change.campaign == "august"
    assert {contacts.action: contacts.before for contacts in change.contacts} == {"postcard": len(mailing), "email": 0}
    for text in render_first_screens(run_with_history):
        assert f'Since the campaign "august", postcard goes from {len(mailing):,} to' in text
    arguments = (results.settings.out, results.settings_file, results.settings.campaigns)
    assert compare_with_last_list(results.campaign, *arguments) == change  # although the run itself is now published


def test_a_cut_is_attributed_to_the_measured_uplift_and_not_to_a_budget_with_slack(run):
    before = run.results.campaign
    action = before.actions[0].model_copy(update={"contacts": 8, "mean_uplift": 0.002})
    after = before.model_copy(update={"actions": (action,), "learnt_from": ("july",), "budget": 1e9})
    counts, causes = describe_list_change(compare_lists(before, after, "july"), "JPY")
    assert counts == f'Since the campaign "july", the list goes from {before.contacts:,} to 8 contacts.'
    assert causes.startswith('Why: the results of "july" have changed who is expected to respond; the expected uplift')
    assert causes.endswith("to 0.2%.")
    assert before.change is None
