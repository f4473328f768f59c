"""Which customer an id selects in `explain` and `forget`, and what `explain` reports."""

import json
import re
import shutil

import pandas as pd
import pytest
from click.testing import CliRunner
from flow_runner import run_pipeline
from running import replace_in_file
from stored_projects import SAMPLE_SALES, STORED_PROJECTS, erase_ids, read_all_files, read_customer_ids

from tillwise.cli.explain import explain
from tillwise.cli.forget import forget
from tillwise.config.settings import load_settings
from tillwise.runtime.errors.erasure_errors import InexactIdError
from tillwise.services.erasure.project import find_project
from tillwise.services.explain import explain_customer
from tillwise.services.ingest.build_ledger import update_ledger
from tillwise.services.launch import launch_campaign
from tillwise.storage import store

pytestmark = pytest.mark.slow

SPECIAL_IDS = ["8", "008", "007", "-NxQ3", "ab;-cd99"]
LATEST = "tillwise-out/latest"


@pytest.fixture(scope="module")
def original_directory(tmp_path_factory):
    """The simulated sample with `SPECIAL_IDS` for its best customers, after one run."""
    directory = tmp_path_factory.mktemp("special-ids")
    sales = pd.read_csv(SAMPLE_SALES, dtype={"card": str})
    best_ids = sales.groupby("card").amount.sum().nlargest(len(SPECIAL_IDS)).index
    sales["card"] = sales.card.replace(dict(zip(best_ids, SPECIAL_IDS, strict=True)))
    sales.to_csv(directory / "sales.csv", index=False)
    shutil.copy(STORED_PROJECTS / "format1" / "tillwise.toml", directory)
    run_pipeline(directory / "tillwise.toml", only=None)
    return directory


@pytest.fixture
def settings_file(original_directory, tmp_path, monkeypatch):
    for command in ("explain", "forget"):
        monkeypatch.setattr(f"tillwise.cli.{command}.tune_process", lambda: None)
    return shutil.copytree(original_directory, tmp_path / "shop", symlinks=True) / "tillwise.toml"


def read_scored_ids(settings_file):
    return set(read_customer_ids(settings_file.parent / LATEST / "scores.parquet"))


def read_list_text(settings_file):
    paths = [settings_file.parent / LATEST / name for name in ("targets.csv", "control.csv")]
    return "".join(path.read_text(encoding="utf-8") for path in paths)


def read_eligible_ids(settings_file):
    """Return the customers that a later run could select."""
    settings = load_settings(settings_file)
    with store.open_store(settings.out / "cache"):
        return set(store.read_frame(update_ledger(settings).customers).customer)


def invoke_forget(settings_file, *arguments, answers=None):
    return CliRunner().invoke(forget, [str(settings_file), *arguments], input=answers)


@pytest.mark.parametrize(("erased_id", "spared_id"), [("8", "008"), ("008", "8")])
def test_an_exact_match_is_erased_and_a_similar_customer_is_spared(settings_file, erased_id, spared_id):
    for _ in range(2):  # a repeat must not move on to the customer who remains
        result = invoke_forget(settings_file, erased_id, "--yes", "--accept-similar")
        assert f"are not erased:\n  {spared_id}\n" in result.output
    assert read_scored_ids(settings_file) & {"8", "008"} == {spared_id}
    assert read_eligible_ids(settings_file) & {"8", "008"} == {spared_id}
    assert re.search(rf"^{spared_id}(,|$)", read_list_text(settings_file), re.MULTILINE)
    assert explain_customer(find_project(settings_file), erased_id).erased
    assert explain_customer(find_project(settings_file), spared_id).sales.lines


def test_a_new_customer_with_a_similar_id_is_not_dropped(settings_file):
    erase_ids(settings_file, "007")
    sales_file = settings_file.with_name("sales.csv")
    sales = pd.read_csv(sales_file, dtype=str)
    sales.replace({"card": {"-NxQ3": "7"}}).to_csv(sales_file, index=False)
    assert read_eligible_ids(settings_file) & {"7", "007"} == {"7"}


def test_an_erased_customers_opt_out_still_suppresses_the_similar_customer(settings_file):
    settings_file.with_name("opt-outs.csv").write_text("card\n8\n")
    replace_in_file(settings_file, "[exclude]", '[exclude]\ndo_not_contact = "opt-outs.csv"')
    assert read_eligible_ids(settings_file).isdisjoint({"8", "008"})
    erase_ids(settings_file, "8")
    assert read_eligible_ids(settings_file).isdisjoint({"8", "008"})


@pytest.mark.parametrize(
    ("arguments", "answers"),
    [(["7", "--yes"], None), (["7"], "n\n"), (["08", "--yes", "--accept-similar"], None)],
    ids=["--yes alone", "declined", "two candidates"],
)
def test_a_different_id_is_not_erased_without_confirmation(settings_file, arguments, answers):
    expected_files = read_all_files(settings_file.parent)
    result = invoke_forget(settings_file, *arguments, answers=answers)
    assert isinstance(result.exception, SystemExit if answers else InexactIdError)
    assert read_all_files(settings_file.parent) == expected_files


@pytest.mark.parametrize(("arguments", "answers"), [(["7", "--yes", "--accept-similar"], None), (["7"], "y\ny\n")])
def test_a_different_id_is_erased_once_it_is_confirmed(settings_file, arguments, answers):
    result = invoke_forget(settings_file, *arguments, answers=answers)
    assert '"7" matches "007"' in result.output
    assert "007" not in read_scored_ids(settings_file) | read_eligible_ids(settings_file)


def test_explain_shows_only_an_exact_match(settings_file):
    project = find_project(settings_file)
    sales = pd.read_csv(settings_file.with_name("sales.csv"), dtype={"card": str})
    for customer_id in ("8", "008"):
        assert explain_customer(project, customer_id).sales.spend == sales.amount[sales.card == customer_id].sum()
    with pytest.raises(InexactIdError) as raised:
        explain_customer(project, "7")
    assert raised.value.examples == ('"7" is not found, only "007".',)


@pytest.mark.parametrize(("customer_id", "escaped_id"), [("-NxQ3", "'-NxQ3"), ("ab;-cd99", "ab;'-cd99")])
def test_an_id_that_a_list_has_escaped_is_erased(settings_file, customer_id, escaped_id):
    assert escaped_id in read_list_text(settings_file)
    assert invoke_forget(settings_file, "--yes", "--", customer_id).exit_code == 0
    assert customer_id[-4:] not in read_list_text(settings_file)


def test_an_id_whose_zeros_a_spreadsheet_has_dropped_from_a_list_is_erased(settings_file):
    path = settings_file.parent / LATEST / "targets.csv"
    path.write_text("customer,reason\n7,best\n8,second\n")
    erase_ids(settings_file, "007")
    assert path.read_text() == "customer,reason\n8,second\n"


def test_explain_reports_the_sales_and_keeps_the_reason_after_the_runs_are_deleted(settings_file):
    shop = settings_file.parent
    erase_ids(settings_file, "-NxQ3", "ab;-cd99")
    campaign = launch_campaign(shop / LATEST, "summer")
    contacted_id = read_customer_ids(campaign / "mailing.csv")[-1]
    control_id = read_customer_ids(campaign / "control.csv")[-1]
    target = pd.read_parquet(shop / LATEST / "targets.parquet").set_index("customer").loc[contacted_id]
    sales = pd.read_csv(shop / "sales.csv", dtype={"card": str}).query("card == @contacted_id")
    read_eligible_ids(settings_file)  # rebuilds the cached ledger

    explanation = explain_customer(find_project(settings_file), contacted_id)
    assert str(explanation.sales.last_day) == sales.sold_at.max()[:10]
    assert {"scores.parquet", "profiles.parquet", "choice/recommendations.parquet"} <= set(explanation.tables)
    assert target.reason in CliRunner().invoke(explain, [str(settings_file), contacted_id]).output

    shutil.rmtree(shop / "tillwise-out")
    [contacted], [control] = (
        json.loads(CliRunner().invoke(explain, [str(settings_file), customer_id, "--json"]).output)["campaigns"]
        for customer_id in (contacted_id, control_id)
    )
    assert (contacted["name"], contacted["action"], contacted["reason"]) == ("summer", "contact", target.reason)
    assert contacted["offers"][0] == target.offer_1_name
    assert (control["name"], control["action"], control["offers"]) == ("summer", "control", [])
