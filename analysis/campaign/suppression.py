"""Determines the customers whom other campaigns exclude from the next one.

A campaign suppresses both of its groups on its own channel while the dates overlap. On other channels its control group
counts as contacted until it ends, so that both groups are treated alike and the campaign stays measurable.
"""

from collections.abc import Callable, Sequence
from datetime import timedelta

import numpy as np
import pandas as pd

from tillwise.analysis.campaign.members import get_propensities
from tillwise.config.campaign_settings import ContactCap
from tillwise.schemas.campaign_calendar import CONTACT_CAP
from tillwise.schemas.campaign_records import Campaign
from tillwise.schemas.periods import Period

COLUMNS = ["customer", "channel", "by"]


def compute_suppressions(
    campaigns: Sequence[Campaign],
    read_members: Callable[[Campaign], pd.DataFrame],
    period: Period,
    *,
    rest_days: int,
    contact_cap: ContactCap | None,
) -> pd.DataFrame:
    """Build the suppression table of a campaign that runs in `period`.

    Args:
        campaigns: The other campaigns, oldest first.
        read_members: Returns a campaign's `Member` table. It is called only for campaigns close enough to `period`.
        period: The days of the new campaign.
        rest_days: The minimum gap between two campaigns that contact one customer on one channel.
        contact_cap: The limit on campaign starts per customer, over all channels.

    Returns:
        The columns `customer`, `channel` (null: every channel) and `by` (a campaign's name, or `CONTACT_CAP`).
    """
    rest = timedelta(days=rest_days)
    suppressions = []
    counted_customers = []
    for campaign in campaigns:
        overlaps = campaign.start - rest <= period.last and period.start <= campaign.end + rest
        counts_toward_cap = contact_cap is not None and abs((campaign.start - period.start).days) < contact_cap.days
        if not overlaps and not counts_toward_cap:
            continue
        members = read_members(campaign)
        is_exposed = _find_exposures(campaign, members, has_ended=campaign.end < period.start)
        if counts_toward_cap:
            counted_customers.append(members.customer[is_exposed.any(axis=1)])
        if overlaps:
            for index, action in enumerate(campaign.actions.values()):
                customers = members.customer[is_exposed[:, index]]
                suppressions.append(
                    pd.DataFrame({"customer": customers, "channel": action.channel, "by": campaign.name})
                )

    if contact_cap is not None and counted_customers:
        contact_counts = pd.concat(counted_customers).value_counts()
        capped_customers = contact_counts.index[contact_counts >= contact_cap.contacts].sort_values()
        suppressions.append(pd.DataFrame({"customer": capped_customers, "by": CONTACT_CAP}))
    table = pd.concat(suppressions, ignore_index=True) if suppressions else pd.DataFrame()
    return table.reindex(columns=COLUMNS).astype("str")


def _find_exposures(campaign: Campaign, members: pd.DataFrame, *, has_ended: bool) -> np.ndarray:
    """Return the actions that count as sent to each member, shape (member_count, action_count).

    Until the campaign ends, those are all that the member could have drawn, so that suppression is independent of the
    draw. Afterwards only a real contact counts.
    """
    is_recorded_action = np.column_stack([members.action == name for name in campaign.actions])
    if has_ended:
        return np.asarray(is_recorded_action & members.contacted.to_numpy()[:, None])
    return np.asarray(is_recorded_action | (get_propensities(members, campaign.actions) > 0))
