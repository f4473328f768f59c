"""Collects what a project holds on one customer, and why they were contacted. It changes nothing."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tillwise.config.campaign_settings import CONTROL
from tillwise.config.operations import WORKER_THREAD_COUNT
from tillwise.runtime.errors.erasure_errors import InexactIdError
from tillwise.schemas.campaign_records import Campaign
from tillwise.schemas.explanation import CachedSales, CampaignMembership, DraftList, Explanation, RunMembership
from tillwise.schemas.ledger_records import MONEY_UNIT, NO_CODE
from tillwise.schemas.periods import to_date
from tillwise.schemas.stored_ledger import Ledger
from tillwise.services.erasure.customer_search import (
    ID_COLUMN_NAMES,
    build_unknown_customer_error,
    find_customer_table,
    find_similar_ids,
    iterate_ledgers,
    read_stored_ids,
)
from tillwise.services.erasure.project import Project
from tillwise.sources.cells.ids import clean_ids
from tillwise.storage import campaign_repository, store
from tillwise.storage.erasure.register import read_register
from tillwise.storage.migrations import migrate_id_case, migrate_list_row, migrate_member_row
from tillwise.storage.outputs import ID_COLUMNS
from tillwise.storage.spreadsheet import unescape_cells

MAX_OFFER_COUNT = 9
REDUNDANT_FILES = {f"{draft_list}.csv" for draft_list in DraftList}  # their Parquet files have the same rows

type Row = dict[str, Any]


def explain_customer(project: Project, customer_id: str) -> Explanation:
    """Look up the customer with exactly this id.

    Raises:
        InexactIdError: Only customers with a similar id exist, such as `007` for `7`.
        UnknownCustomerError: Neither the id nor a similar one is stored.
    """
    [customer_id] = clean_ids(pa.array([customer_id], pa.string())).to_pylist()
    if read_register(*project.directories).match_ids([customer_id]).any():
        return Explanation(customer=customer_id, erased=True)
    campaign_memberships = _find_campaign_memberships(project, customer_id)
    with ThreadPoolExecutor(WORKER_THREAD_COUNT) as pool:
        find_membership = partial(_find_run_membership, customer_id=customer_id)
        run_memberships = list(filter(None, pool.map(find_membership, project.list_run_directories())))
    sales = _find_cached_sales(project, customer_id)
    if not (campaign_memberships or run_memberships or sales):
        known_ids = read_stored_ids(project)
        similar_ids = find_similar_ids([customer_id], known_ids)
        if similar_ids[customer_id]:
            raise InexactIdError(similar_ids)
        raise build_unknown_customer_error([customer_id], known_ids)
    return Explanation(
        customer=customer_id,
        campaigns=campaign_memberships,
        runs=run_memberships,
        sales=sales,
        tables=_read_run_rows(run_memberships[0].run, customer_id) if run_memberships else {},
    )


def _find_campaign_memberships(project: Project, customer_id: str) -> list[CampaignMembership]:
    memberships = []
    for campaigns_directory in project.campaigns_directories:
        for directory, campaign in campaign_repository.list_campaigns(campaigns_directory, include_withdrawn=True):
            member = _read_first_row(directory / campaign_repository.GROUPS_FILE, customer_id)
            if member:
                memberships.append(_build_campaign_membership(directory, campaign, member, customer_id))
    return sorted(memberships, key=lambda membership: membership.start)


def _build_campaign_membership(
    directory: Path, campaign: Campaign, member: Row, customer_id: str
) -> CampaignMembership:
    def read_draft_reason() -> str | None:
        membership = _find_run_membership(campaign.run_dir, customer_id) if campaign.run_dir else None
        return membership.reason if membership else None

    member = migrate_member_row(member, read_draft_reason)
    mailing_row: Row = {}
    coupon_rows: list[Row] = []
    if member["contacted"]:
        mailing_row = _read_first_row(directory / campaign_repository.MAILING_FILE, customer_id) or member
        coupon_rows = _read_rows(directory / campaign_repository.COUPON_FILES[0], customer_id)
    offers = [
        mailing_row.get(f"offer_{rank}_name") or mailing_row.get(f"offer_{rank}")
        for rank in range(1, MAX_OFFER_COUNT + 1)
    ]
    return CampaignMembership(
        name=campaign.name,
        start=campaign.start,
        end=campaign.end,
        contacted=member["contacted"],
        action=member["action"] if member["contacted"] else CONTROL,
        reason=member["reason"],
        withdrawn=campaign.is_withdrawn,
        drawn_at_random=member["explore"],
        propensity=member.get("chance"),
        bounced=bool(_read_rows(directory / campaign_repository.BOUNCES_FILE, customer_id)),
        offers=tuple(filter(None, offers)),
        coupons=tuple(row["coupon"] for row in coupon_rows),
    )


def _find_run_membership(run_directory: Path, customer_id: str) -> RunMembership | None:
    for draft_list in DraftList:
        row = _read_first_row(run_directory / f"{draft_list}.parquet", customer_id, ["action", "reason"])
        if row:
            row = migrate_list_row(row)
            return RunMembership(run=run_directory, listed=draft_list, action=row["action"], reason=row.get("reason"))
    customer_table = find_customer_table(run_directory)
    if customer_table and _read_rows(customer_table, customer_id, columns=[]):
        return RunMembership(run=run_directory)
    return None


def _read_run_rows(run_directory: Path, customer_id: str) -> dict[str, list[Row]]:
    """Return the customer's rows in each of a run's tables that has any."""
    tables = {name: _read_rows(run_directory / name, customer_id) for name in ID_COLUMNS if name not in REDUNDANT_FILES}
    return {name: rows for name, rows in tables.items() if rows}


def _find_cached_sales(project: Project, customer_id: str) -> CachedSales | None:
    with closing(iterate_ledgers(project)) as ledgers:
        for ledger in ledgers:
            activity = _read_first_row(store.get_path(ledger.cards), customer_id)
            if activity:
                customer = _read_first_row(store.get_path(ledger.customers), customer_id)
                return CachedSales(
                    lines=activity["lines"],
                    days=activity["days"],
                    purchases=activity["purchases"],
                    spend=activity["spend"] / MONEY_UNIT,
                    first_day=to_date(activity["first_day"]) if activity["first_day"] else None,
                    last_day=to_date(activity["last_day"]) if activity["last_day"] else None,
                    left_out=customer is None,
                    details=_decode_details(customer, ledger) if customer else {},
                )
    return None


def _decode_details(customer: Row, ledger: Ledger) -> Row:
    """Convert the codes in a row of the ledger's `Customer` table to readable values."""
    details = {name: value for name, value in customer.items() if name != "customer"}
    if "gender" in details:
        details["gender"] = "female" if details["gender"] else "male"
    if "birth_day" in details:
        details["born"] = to_date(details.pop("birth_day"))
    store_code = details.pop("store", NO_CODE)
    if store_code != NO_CODE and ledger.stores:
        details["store"] = store.read_frame(ledger.stores).store[store_code]
    return details


def _read_first_row(path: Path, customer_id: str, columns: Sequence[str] | None = None) -> Row | None:
    rows = _read_rows(path, customer_id, columns)
    return rows[0] if rows else None


def _read_rows(path: Path, customer_id: str, columns: Sequence[str] | None = None) -> list[Row]:
    """Return one customer's rows of a Parquet or CSV file, without their null cells. A missing file has none."""
    if not path.exists():
        return []
    if path.suffix == ".csv":
        rows = _read_csv_rows(path, customer_id)
    else:
        rows = _read_parquet_rows(path, customer_id, columns)
    return [{name: value for name, value in row.items() if pd.notna(value)} for row in rows]


def _read_csv_rows(path: Path, customer_id: str) -> list[Row]:
    frame = pd.read_csv(path, dtype="str", keep_default_na=False, na_values="", encoding_errors="replace")
    if "customer" not in frame:
        return []
    table = pa.table(frame)
    rows = table.filter(_match_id(table["customer"], customer_id))
    if not len(rows):  # the id may have been escaped against spreadsheet formulas
        rows = table.filter(_match_id(pa.array(unescape_cells(frame.customer)), customer_id))
    return rows.to_pylist()


def _read_parquet_rows(path: Path, customer_id: str, columns: Sequence[str] | None) -> list[Row]:
    with pq.ParquetFile(path) as file:
        is_match = _match_id(file.read(ID_COLUMN_NAMES, use_threads=False)[0], customer_id)
        if not pc.any(is_match).as_py():
            return []
        table = file.read(None if columns is None else [*ID_COLUMN_NAMES, *columns])
    return table.filter(is_match).to_pylist()


def _match_id(stored_ids: pa.ChunkedArray, customer_id: str) -> pa.ChunkedArray:
    return pc.equal(migrate_id_case(stored_ids, customer_id), customer_id)
