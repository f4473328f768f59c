"""Restricts the candidates by stage, store, predicted next visit, or a file of customer ids."""

import numpy as np
import pandas as pd

from tillwise.analysis.ledger.text import normalize_text
from tillwise.config.campaign_settings import AudienceSettings
from tillwise.runtime.errors.campaign_errors import MissingAudienceStoreColumnError, UnknownAudienceStoreError


def compute_audience_mask(
    audience: AudienceSettings, customers: pd.DataFrame, store_names: pd.Series | None, start_day: int
) -> np.ndarray:
    """Return True for each customer who meets every condition of `audience`.

    Args:
        audience: The conditions.
        customers: Has `stage` and `next_visit`, and the `store` code and `in_file` if a condition needs them.
        store_names: The name of each store code, or None if the sales have no store column.
        start_day: The campaign's first day, as a day number.
    """
    is_included = np.ones(len(customers), bool)
    if audience.stages:
        is_included &= customers.stage.isin(audience.stages).to_numpy()
    if audience.stores:
        store_codes = _find_store_codes(audience.stores, store_names)
        is_included &= np.isin(customers.store, store_codes)
    if audience.cards:
        is_included &= customers.in_file.to_numpy()
    if audience.due_within_days is not None:
        is_included &= (customers.next_visit <= start_day + audience.due_within_days).to_numpy()
    return is_included


def _find_store_codes(requested_names: tuple[str, ...], store_names: pd.Series | None) -> np.ndarray:
    if store_names is None:
        raise MissingAudienceStoreColumnError
    normalized_names = store_names.map(normalize_text)
    for name in requested_names:
        if not (normalized_names == normalize_text(name)).any():
            raise UnknownAudienceStoreError(name, store_names)
    return np.flatnonzero(normalized_names.isin([normalize_text(name) for name in requested_names]))
