"""Converts what earlier releases stored to the current format, in memory. No other module handles an old format.

| Format | Release | Differences from the next format |
|---|---|---|
| 1 | 0.1.0 | One action and one draw; reasons only in the run; offers only in the mailing; ids in any letter case |
| 2 | 0.2.0 | The erasure register matches ids loosely, and has no hash fingerprint; ids keep an apostrophe |

Every function returns data of the current format unchanged. A key that a later format added needs no migration if
its record declares a default.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tillwise.analysis.ledger.text import to_string_array
from tillwise.config.campaign_settings import DEFAULT_ACTION, Terms
from tillwise.sources.cells.ids import clean_ids, remove_text_marks

FORMAT_1_REASON = "Worth a contact"
FORMAT_2_HASH_FINGERPRINT = "53a2362273656a55"  # computed with release 0.2.0


def migrate_campaign_record(record: dict[str, Any], read_groups: Callable[[], pd.DataFrame]) -> dict[str, Any]:
    """Add the action, the margin and the expected profit to a `campaign.json` of format 1.

    Args:
        record: The parsed file.
        read_groups: Reads the campaign's `groups.parquet`. It is called only for format 1.
    """
    if record["format_version"] != 1:
        return record
    campaign_settings = record["settings"]["campaign"]
    action = {key: value for key, value in campaign_settings.items() if key in Terms.model_fields}
    groups = read_groups()
    return record | {
        "actions": {DEFAULT_ACTION: action},
        "margin": campaign_settings["margin"],
        "stated_discounts": {DEFAULT_ACTION: campaign_settings["discount_per_contact"]},
        "promised": float(groups.expected_gain[groups.contacted].sum()),
    }


def migrate_groups(groups: pd.DataFrame) -> pd.DataFrame:
    """Add the action, the assignment probability and a reason to a campaign's or a draft's groups of format 1.

    E-mail addresses that differ only in letter case become one customer, who was contacted if any of them was.
    """
    if "action" in groups:
        return groups
    groups = _replace_ids(groups, clean_ids(to_string_array(groups.customer)))
    if "reason" not in groups:
        groups = groups.assign(reason=FORMAT_1_REASON)
    contacted_share = groups.contacted.mean()
    return groups.assign(action=DEFAULT_ACTION, chance=np.where(groups.contacted, contacted_share, 1 - contacted_share))


def migrate_text_marks(groups: pd.DataFrame) -> pd.DataFrame:
    """Remove the apostrophe from ids such as `'0123` in a campaign's groups of format 2, as the sales' reader does."""
    stored_ids = to_string_array(groups.customer)
    ids = remove_text_marks(stored_ids)
    return groups if ids.equals(stored_ids) else _replace_ids(groups, ids)


def migrate_offers(groups: pd.DataFrame, mailing_path: Path) -> pd.DataFrame:
    """Return the table with a campaign's `customer` and `offer_N` columns: in format 1 it is the mailing."""
    if "offer_1" in groups or not mailing_path.is_file():
        return groups
    return pd.read_csv(mailing_path, dtype="str", keep_default_na=False, na_values="")


def migrate_member_row(member: dict[str, Any], read_draft_reason: Callable[[], str | None]) -> dict[str, Any]:
    """Add the action and the reason to one row of a `groups.parquet` of format 1.

    Args:
        member: The row, without its null cells.
        read_draft_reason: Reads the customer's reason from the launched run, or returns None if that is gone.
    """
    if "reason" in member:
        return member
    reason = read_draft_reason() or f"Expected to spend {member['expected_spend']:,.0f}, which made a contact pay."
    return member | {"action": DEFAULT_ACTION, "explore": False, "reason": reason}


def migrate_list_row(row: dict[str, Any]) -> dict[str, Any]:
    """Add the action to one row of a `targets.parquet` or `control.parquet` of format 1."""
    return {"action": DEFAULT_ACTION} | row


def migrate_id_case(stored_ids: pa.ChunkedArray, customer_id: str) -> pa.ChunkedArray:
    """Prepare `stored_ids` for comparison with a cleaned id. Format 1 kept the letter case of e-mail addresses."""
    is_email_address = "@" in customer_id and customer_id == customer_id.lower()
    return pc.utf8_lower(stored_ids) if is_email_address else stored_ids


def migrate_scenarios(sensitivity: pd.DataFrame, budget: float | None) -> pd.DataFrame:
    """Build the scenarios of a run of format 1 or 2, which has them only at its own `budget`, and without costs."""
    scenarios = sensitivity.rename(columns={"best_contacts": "contacts", "best_profit": "profit"})
    return scenarios.assign(budget=np.nan if budget is None else budget, cost=np.nan, is_test=False)


def migrate_register(register: dict[str, Any]) -> dict[str, Any]:
    """Convert an `erased.json` of format 2. Its hashes are of loosely normalised ids, and keep that meaning."""
    if "format_version" in register:
        return register
    return {
        "format_version": 2,
        "hash_fingerprint": FORMAT_2_HASH_FINGERPRINT,
        "hashes": {key: {"loose": hashes} for key, hashes in register["hashes"].items()},
    }


def _replace_ids(groups: pd.DataFrame, ids: pa.Array) -> pd.DataFrame:
    """Members who now have the same id become one, who was contacted if any of them was."""
    groups = groups.assign(customer=ids.to_pandas().array)
    contacted_first = groups.sort_values("contacted", ascending=False, kind="stable")
    return contacted_first.drop_duplicates("customer").sort_index().reset_index(drop=True)
