"""Restores the members of past campaigns whom the ledger has excluded since, for analysis by intention to treat.

An opt-out, a withdrawn consent or a flag as a shared card can be a consequence of the contact. Dropping those members
would bias the comparison, so their sales still count in the campaigns that they were assigned to, and in nothing else.
"""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa

from tillwise.analysis.ledger.text import is_in
from tillwise.schemas.ledger_records import NO_CODE, Customer
from tillwise.schemas.partitions import Code
from tillwise.schemas.stored_ledger import Ledger
from tillwise.storage import store


def restore_members(ledger: Ledger, member_tables: Iterable[pd.DataFrame]) -> Ledger:
    """Return a view of `ledger` in which the excluded cards that are in a `Member` table are customers again.

    The other customers keep their codes, and the restored ones follow, from `ledger.summary.customers` on. The view is
    for past campaigns only: no profile, forecast or list may be computed from it.
    """
    if ledger.excluded_customers is None or ledger.all_card_codes is None:
        return ledger
    excluded = store.read_frame(ledger.excluded_customers)
    is_member = np.zeros(len(excluded), bool)
    for members in member_tables:
        is_member |= is_in(excluded.customer, members.customer)
    if not is_member.any():
        return ledger

    customers = store.read_frame(ledger.customers)
    restored_codes = np.where(is_member, len(customers) + is_member.cumsum() - 1, NO_CODE)
    new_codes = np.append(np.arange(len(customers)), restored_codes).astype(np.int32)
    with store.open_table_writer(Code) as writer:
        for codes in store.read_batches(ledger.all_card_codes):
            writer.append(pa.table({"customer": new_codes[codes["customer"].to_numpy()]}), single_row_group=True)
        card_codes = writer.finish()
    updates = {
        "buckets": tuple(bucket.model_copy(update={"card_codes": card_codes}) for bucket in ledger.buckets),
        "customers": store.write_table(pd.concat([customers, excluded[is_member]], ignore_index=True), Customer),
        "excluded_customers": None,
        "all_card_codes": None,
    }
    return ledger.model_copy(update=updates)
