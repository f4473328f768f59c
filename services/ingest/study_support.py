"""Applies the threshold study's own conditions to a ledger, so that `check` agrees with a run."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise

import pandas as pd

from tillwise.analysis.profiles.customer_sums import sum_customers
from tillwise.analysis.profiles.labels import NextPeriodLabels
from tillwise.config.campaign_settings import CampaignSettings
from tillwise.runtime.errors.threshold_study_errors import (
    ConstantProfilesError,
    NoActiveCustomersError,
    SingleClassError,
)
from tillwise.schemas.periods import Period
from tillwise.schemas.stored_ledger import Ledger
from tillwise.storage.ledger.buckets import read_visits

DEFAULT_TOP_PERCENT: float = CampaignSettings.model_fields["top_percent"].default
CANDIDATE_TOP_PERCENTS = (DEFAULT_TOP_PERCENT, 20, 30, 40, 50)
SUM_COLUMNS = ["customer", "spend", "purchases", "days_since_last_purchase"]


def sum_period_customers(ledger: Ledger, periods: Sequence[Period]) -> list[pd.DataFrame]:
    """Return the `SUM_COLUMNS` of each period's active customers, as their profiles would have them."""
    bucket_tables = []
    for bucket in ledger.buckets:
        tables, _ = sum_customers(read_visits(bucket, ["purchases", "spend"]), None, periods, None, None)
        bucket_tables.append([table[SUM_COLUMNS] for table in tables])
    return [pd.concat(tables, ignore_index=True) for tables in zip(*bucket_tables, strict=True)]


def resolve_top_percent(sums: Sequence[pd.DataFrame], periods: Sequence[Period], top_percent: float | None) -> float:
    """Return `top_percent` if the study can learn at it, or for None the smallest usual value at which it can.

    Args:
        sums: The result of `sum_period_customers`.
        periods: Periods I to IV.
        top_percent: The campaign's setting, if there is a campaign.

    Raises:
        UserError: The error with which the study would stop.
    """
    for table, period in zip(sums, periods, strict=True):
        if table.empty:
            raise NoActiveCustomersError(str(period))
    if len(sums[0].drop(columns="customer").drop_duplicates()) == 1:
        raise ConstantProfilesError(len(sums[0]))
    labels = [NextPeriodLabels.from_profiles(earlier, later) for earlier, later in pairwise(sums)]

    def validate_top_percent(candidate: float) -> float:
        for period_labels, (earlier, later) in zip(labels, pairwise(periods), strict=True):
            period_labels.select_top_percents([candidate], earlier, later)
        return candidate

    if top_percent is not None:
        return validate_top_percent(top_percent)
    for candidate in CANDIDATE_TOP_PERCENTS:
        with suppress(SingleClassError):
            return validate_top_percent(candidate)
    return validate_top_percent(DEFAULT_TOP_PERCENT)
