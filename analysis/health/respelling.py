"""Finds customer ids that are written in a new way, which would split one customer into two."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tillwise.analysis.ledger.exclusions import normalize_ids
from tillwise.analysis.ledger.text import to_string_array
from tillwise.schemas.ledger_records import NO_CODE

# Fewer matches among a campaign's members may be the ids of other people.
MIN_RESPELLED_SHARE = 0.01
MIN_RESPELLED_COUNT = 2


def find_respelled_members(member_ids: pa.Array, activity: pd.DataFrame) -> pd.DataFrame:
    """Find the members of a campaign whom the sales spell in another way.

    Two spellings whose days of use overlap are two customers.

    Args:
        member_ids: The distinct ids in the campaign.
        activity: The ledger's `CardActivity`: at least `customer`, `first_day` and `last_day`.

    Returns:
        The `member` id, the other `customer` id and its `first_day`. Empty if the matches are too few.
    """
    ids = to_string_array(activity.customer)
    normalized_ids = normalize_ids(ids)
    member_rows = pc.index_in(member_ids, ids).fill_null(NO_CODE)
    members = pa.table({"member": member_ids, "normalized_id": normalize_ids(member_ids), "row": member_rows})
    is_member = np.zeros(len(ids) + 1, bool)  # the last element receives NONE
    is_member[member_rows.to_numpy()] = True
    is_variant = ~is_member[:-1] & np.asarray(pc.is_in(normalized_ids, members["normalized_id"]))
    variant_ids = normalized_ids.filter(is_variant)
    variants = activity[is_variant].assign(normalized_id=variant_ids.to_pandas().array)
    members = members.filter(pc.is_in(members["normalized_id"], variant_ids))
    pairs = members.to_pandas().merge(variants, on="normalized_id")
    member_last_days = np.append(activity.last_day.to_numpy(), NO_CODE)[pairs.row]
    respelled = pairs.loc[pairs.first_day > member_last_days, ["member", "customer", "first_day"]]
    min_count = min(max(MIN_RESPELLED_COUNT, MIN_RESPELLED_SHARE * len(member_ids)), len(member_ids))
    return respelled if len(respelled) >= min_count else respelled.head(0)
