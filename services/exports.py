"""Keeps the scores and the results in the database destinations up to date, and erases customers from them."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from tillwise.config.destinations import DatabaseDestination
from tillwise.config.settings import Settings
from tillwise.destinations import tables
from tillwise.runtime.errors import TransientError, UserError
from tillwise.runtime.secrets import export_secrets
from tillwise.services.campaign_lifecycle import read_measurement
from tillwise.services.current_settings import load_current_settings
from tillwise.sources.connections.databases import Database
from tillwise.sources.connections.retries import call_with_retries
from tillwise.storage.campaign_repository import read_campaign
from tillwise.storage.erasure.register import ErasureRegister

SCORES_FILE = "scores.parquet"


def export_scores(settings: Settings, run_directory: Path) -> None:
    """Replace the rows of `tillwise_scores` in each database destination with the scores of a published run."""
    scores = pq.read_table(run_directory / SCORES_FILE)
    _update_databases(settings, partial(tables.replace_rows, table_name=tables.SCORES_TABLE, rows=scores))


def export_results(campaign_directory: Path) -> None:
    """Replace a campaign's row of `tillwise_results` in each database destination with its stored measurement."""
    campaign = read_campaign(campaign_directory)
    summary = read_measurement(campaign_directory, campaign)
    if summary is None:
        return
    [result] = summary.campaigns
    row = {
        "campaign": campaign.name,
        "start_date": result.start,
        "end_date": result.end,
        "contacted": result.contacted,
        "control": result.control,
        "cost": result.cost,
        "discounts": result.discounts,
        **summary.model_dump(include={"lift", "lift_low", "lift_high", "profit", "profit_low", "profit_high"}),
        "verdict": result.verdict.value,
    }
    rows = pa.Table.from_pylist([row]).append_column("promised", pa.array([result.promised], pa.float64()))
    update = partial(tables.replace_rows, table_name=tables.RESULTS_TABLE, rows=rows, key_columns=["campaign"])
    _update_databases(load_current_settings(campaign_directory, campaign), update)


def erase_from_databases(settings: Settings, register: ErasureRegister) -> None:
    """Delete the rows of the erased customers from each database destination."""
    _update_databases(settings, partial(tables.delete_customers, match_ids=register.match_ids))


def _update_databases(settings: Settings, update: Callable[[Database], None]) -> None:
    """Call `update` in one transaction for each database. A failure in one does not keep the others from it."""

    def run_transaction(name: str, destination: DatabaseDestination) -> None:
        export_secrets(settings.secrets)
        with tables.open_transaction(name, destination) as database:
            update(database)

    errors = []
    for name, destination in settings.database_destinations.items():
        try:
            call_with_retries(partial(run_transaction, name, destination))
        except (UserError, TransientError) as error:
            errors.append(error)
    if errors:
        raise errors[0]
