"""Tests the decision as the page, the terminal and the Prefect artifacts present it, on pipeline runs."""

import re

import pandas as pd
import pytest
from report_helpers import (
    CAMPAIGN_NAME,
    ESTIMATE_TOLERANCE,
    find_chart,
    parse_first_number,
    render_text,
    replace_campaign,
    replace_ledger,
    replace_results,
    rerun_with_settings,
)

from tillwise.analysis.drift import find_notable_drift
from tillwise.config.settings import Settings
from tillwise.report.artifacts import build_artifacts
from tillwise.report.run_page import build_run_page
from tillwise.report.terminal import format_run_summary
from tillwise.schemas.ledger_notes import SuspectCardsNote
from tillwise.schemas.ledger_records import ExclusionSummary
from tillwise.schemas.summary import CurveDrift, DriftReport
from tillwise.services.measure import measure_campaigns

pytestmark = pytest.mark.slow

APPENDIX_TAG = '<details id="appendix">'
SETTINGS_KEYS = {
    name for table in Settings.model_json_schema()["$defs"].values() for name in table.get("properties", ())
}


@pytest.fixture(scope="module")
def lrm_run(run):
    return rerun_with_settings(run, {"[campaign]": '[campaign]\npolicy = "lrm"\nmax_contacts = 50\nspend_level = 1.1'})


@pytest.fixture(scope="module")
def unprofitable_run(run):
    return rerun_with_settings(run, {"cost_per_contact = 250": "cost_per_contact = 1e6"})


def render_terminal_output(run):
    return "\n".join(format_run_summary(run.results))


def render_artifacts(run):
    return {artifact.key: artifact.markdown for artifact in build_artifacts(run.results)}


def add_drift_notes(run):
    rates = {"since": "the period before", "alpha_before": 2, "alpha": 9, "beta_before": 1, "beta": 1}
    curves = tuple(CurveDrift(scorer=name, **rates) for name in ("lrm", "svm"))
    notes = find_notable_drift({"spend": 0.9}, curves, customer_count=10_000, top_percent=10)
    return replace_results(run, watch=DriftReport(notes=("There are no sales on 2003-01-01.", *notes)))


def test_header_figures_match_the_target_table(run):
    targets = run.read_table("targets.parquet")
    header = build_run_page(run).header
    cost, profit, measured_share, loss = header.figures
    assert cost.value == loss.value == f"¥{250 * len(targets):,}"
    assert f"¥{250 * targets.explore.sum():,} goes on testing" in cost.text
    break_even_percent = 100 * 250 / targets.expected_spend.mean()
    assert parse_first_number(header.scale.break_even_label) == pytest.approx(break_even_percent, abs=0.05)
    rounded_profit = float(f"{targets.expected_gain.sum():.2g}")
    assert profit.value == f"¥{rounded_profit:,.0f}"
    assert re.fullmatch("19 times in 20, between a loss of ¥.* and a profit of ¥.*", profit.text)
    assert profit.is_assumed
    assert measured_share.value == "0%"
    assert "Simulated drugstore" in render_text(run, "</header>")


@pytest.mark.parametrize("fixture_name", ["run_with_coupons", "run_with_history", "lrm_run", "unprofitable_run"])
def test_manager_sections_contain_no_paper_terms_or_settings_keys(request, fixture_name):
    run = add_drift_notes(request.getfixturevalue(fixture_name))
    run = replace_ledger(run, notes=(SuspectCardsNote(card_count=1, line_count=9, is_excluded=False),))
    observation = "lists 1 card, with 9 lines. Each may be a till's, a house card or a placeholder."
    advice = "They count as customers until they are named in cards under [exclude]."
    text = re.sub("For the analyst: how.*?run it again", "", render_text(run, APPENDIX_TAG))
    assert re.findall(r"(?i)\b(?:good|bad|period [iv]+|scorers?|settings?|svm|logistic)\b|[α-ω]|z\*|\[", text) == []
    assert set(re.findall(r"\w+_\w+", text)) & SETTINGS_KEYS == set()
    assert observation in text
    assert f"{observation} {advice}" in render_text(run)


def test_list_is_compared_with_top_spenders_on_the_last_period(run):
    policies = run.read_table("campaign/policies.parquet").set_index("policy").profit
    assert find_chart(run, "top_spenders").figure["data"][0]["x"] == pytest.approx(
        policies[["auto", "last_spend"]].tolist()
    )
    assert build_run_page(run).header.points["Beside the top spenders"] in render_terminal_output(run)


def test_every_output_states_the_cost_of_exploration(run):
    sentence = f"¥{run.results.campaign.exploration.cost:,.0f} goes on"
    assert sentence in render_text(run, "</header>")
    assert sentence in render_terminal_output(run)
    assert sentence in render_artifacts(run)["summary"]


def test_every_output_states_track_record_responders_and_suppressions(run_with_history):
    campaign = run_with_history.results.campaign
    measurement = measure_campaigns([run_with_history.results.settings.campaigns / CAMPAIGN_NAME])
    assert measurement.verdict == "paid"
    assert campaign.holds[0].by == "august"
    assert 0 < campaign.measured_share < 1
    outputs = (
        render_text(run_with_history, "</header>"),
        render_terminal_output(run_with_history),
        render_artifacts(run_with_history)["summary"],
    )
    for text in outputs:
        record = text.partition("One campaign was measured: paid. It earned about")[2]
        assert parse_first_number(record) == pytest.approx(measurement.profit, rel=ESTIMATE_TOLERANCE)
        assert f"{campaign.measured_share:.0%}" in text
        assert re.search("respond best to postcard|more each .* after postcard", text)
        assert re.search('the campaign "august" holds them. A start from (2003-09-01|1 Sep 2003)', text)
        assert "Sent to last period's top spenders instead" in text
    contact_counts = run_with_history.read_table("targets.parquet").action.value_counts()
    rows = [(row[0], parse_first_number(row[1]), row[-1]) for row in build_run_page(run_with_history).header.table.rows]
    assert rows == [("postcard", contact_counts.postcard, "1 campaign"), ("email", contact_counts.email, "assumed")]
    assert len(format_run_summary(run_with_history.results)) <= 30


def test_page_shows_campaign_dates_goal_audience_and_stores(run_with_history):
    targeted_run = replace_campaign(run_with_history, goal="<b>Tea</b>", audience="slipping or lapsed")
    assert "11 Aug to 10 Sep 2003 · Goal: spend on <b>Tea</b> · Audience: slipping or lapsed" in render_text(
        targeted_run
    )
    stores = run_with_history.read_table("targets.parquet").store.value_counts()
    assert {
        row[0]: parse_first_number(row[2]) for row in find_chart(run_with_history, "stores").table.rows
    } == stores.to_dict()
    assert re.search("august Running – .{0,30} 1 Aug to 31 Aug 2003", render_text(run_with_history))


def test_responder_effects_are_scaled_to_the_campaign_length(run_with_history):
    quarterly_effects = run_with_history.read_table("campaign/responders.parquet").effect.to_numpy()
    assert find_chart(run_with_history, "responders_postcard").figure["data"][0]["x"] == pytest.approx(
        quarterly_effects * 31 / 92, rel=1e-3
    )


def test_offer_counts_match_the_target_table(run_with_coupons):
    targets = run_with_coupons.read_table("targets.parquet")
    coupons = run_with_coupons.read_table("coupons.parquet")
    offer_counts = pd.concat(targets[f"offer_{rank}"] for rank in (1, 2, 3)).value_counts()
    text = render_text(run_with_coupons, APPENDIX_TAG)
    assert f"{offer_counts.sum():,} offers of {len(offer_counts):,} products" in text
    assert (
        sum(trace["x"][0] for trace in find_chart(run_with_coupons, "offered_products").figure["data"])
        == offer_counts.max()
    )
    coupon_row = find_chart(run_with_coupons, "coupon_stock").table.rows[0]
    assert coupon_row[:5] == ("<u>TEA", "reward", "¥50", "100", str(coupons.contacted.sum()))
    names = {chart.name for chart in build_run_page(run_with_coupons).charts}
    assert {"offered_categories", "hit_rate_new", "hit_rate_again"} <= names


def test_every_exclusion_type_is_listed(run):
    exclusions = dict.fromkeys(
        ("consent", "suspect_cards", "erased"), ExclusionSummary(listed=7, matched=7, lines=9, money=1)
    )
    text = render_text(replace_ledger(run, excluded=exclusions), APPENDIX_TAG)
    assert "Have not agreed to be contacted 7" in text
    assert text.count("counted as anonymous (7)") == 3


def test_list_with_an_expected_loss_is_not_recommended(run):
    losing_run = replace_campaign(run, expected_profit=-5e5)
    header = build_run_page(losing_run).header
    assert header.figures[1].label == "Expected loss"
    assert header.figures[1].value == "¥500,000"
    assert "would not pay" in header.headline
    assert "Contact" not in render_terminal_output(losing_run)


def test_loss_caused_by_exploration_is_attributed_to_the_test(run):
    exploration = run.results.campaign.exploration.model_copy(update={"expected_profit": -900.0})
    exploring_run = replace_campaign(run, expected_profit=-400.0, exploration=exploration)
    assert build_run_page(exploring_run).header.headline.endswith(", as a test")
    for text in (build_run_page(exploring_run).header.text, render_terminal_output(exploring_run)):
        assert re.search("without the test, the other .* should earn about ¥500", text)


def test_empty_list_states_its_reason(unprofitable_run):
    assert build_run_page(unprofitable_run).header.headline == "Send nothing"
    for text in (render_text(unprofitable_run, "</header>"), render_terminal_output(unprofitable_run)):
        assert "no customer is expected to earn back" in text


def test_list_of_only_exploration_contacts_is_called_a_test(run_with_history):
    exploration_run = replace_campaign(run_with_history, contacts=12, empty_reason="Nobody responds.")
    assert build_run_page(exploration_run).header.headline == "Send only a test, to 12 customers"
    assert "Send only a test, to 12 random customers" in render_terminal_output(exploration_run)


def test_scorer_list_shows_its_threshold_and_not_only_the_backtest_threshold(lrm_run):
    query = "scorer == 'lrm' and scenario == 'campaign' and top_percent == 10"
    list_threshold = lrm_run.read_table("study/coming_thresholds.parquet").query(query).z_star.item()
    backtest_threshold = lrm_run.read_table("thresholds.parquet").query(query).z_star.item()
    assert f"{list_threshold:.3f}" != f"{backtest_threshold:.3f}"
    artifacts = render_artifacts(lrm_run)
    for text in (render_text(lrm_run), render_terminal_output(lrm_run), artifacts["summary"], artifacts["thresholds"]):
        assert f"The list's own z* is {list_threshold:.3f}." in text.replace("&#42;", "*")


def test_terminal_reports_drift_only_for_the_scorer_that_selected_the_list(run, lrm_run):
    assert re.findall(r"The (\w+) .*drifted", render_terminal_output(add_drift_notes(run))) == []
    assert re.findall(r"The (\w+) .*drifted", render_terminal_output(add_drift_notes(lrm_run))) == ["profiles", "lrm"]
    assert "There are no sales on 2003-01-01." in render_terminal_output(add_drift_notes(run))
    assert render_text(add_drift_notes(run)).count("have drifted") == 3
