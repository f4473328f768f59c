"""Computes each action's expected gain for each customer, and which actions each customer may receive."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from tillwise.analysis.ledger.text import get_indices
from tillwise.config.campaign_settings import Action

HOLDOUT = "holdout_share"  # the value of `held_by` for the permanent holdout


@dataclass(frozen=True)
class Gains:
    """A view of a `Gain` table as arrays. Amounts are in currency units, over the campaign's days."""

    table: pd.DataFrame
    actions: Mapping[str, Action]

    @property
    def margins(self) -> np.ndarray:
        """Each customer's gross margin as a fraction of spend, shape (customer_count,)."""
        return self.table.margin.to_numpy()

    @property
    def spend(self) -> np.ndarray:
        """Expected spend without a contact, shape (customer_count,)."""
        return self.table.spend_bad.to_numpy() + self.table.spend_good.to_numpy()

    @cached_property
    def effects(self) -> np.ndarray:
        """Expected incremental spend, shape (customer_count, action_count)."""
        return self.table[[f"effect_{name}" for name in self.actions]].to_numpy()

    @property
    def information_values(self) -> np.ndarray:
        """The value of information that `propensity_rule` takes, shape (customer_count, action_count)."""
        spend_values = self.table[[f"information_{name}" for name in self.actions]].to_numpy()
        return self.margins[:, None].clip(min=0) * spend_values

    @cached_property
    def allowed(self) -> np.ndarray:
        """Whether the customer may receive the action, shape (customer_count, action_count)."""
        return self.table[[f"allowed_{name}" for name in self.actions]].to_numpy()

    @cached_property
    def eligible(self) -> np.ndarray:
        """Whether the customer may receive any action, shape (customer_count,)."""
        return np.asarray(self.allowed.any(axis=1))

    @property
    def action_costs(self) -> np.ndarray:
        """The cost of a contact without coupons, shape (action_count,)."""
        return np.array([action.cost for action in self.actions.values()])

    @cached_property
    def net(self) -> np.ndarray:
        """The expected profit of a contact without coupons, shape (customer_count, action_count)."""
        return self.margins[:, None] * self.effects - self.action_costs

    @property
    def assumed_net(self) -> np.ndarray:
        """Like `net`, but from the assumed uplifts alone."""
        return self.margins[:, None] * compute_assumed_effects(self.table, self.actions) - self.action_costs

    def get_action_indices(self, names: pd.Series) -> np.ndarray:
        """Return the column index of each action name."""
        return np.asarray(pd.Index(list(self.actions)).get_indexer(names))


def compute_assumed_effects(spend: pd.DataFrame, actions: Mapping[str, Action]) -> np.ndarray:
    """Apply the assumed uplifts to `spend_bad` and `spend_good`. The shape is (customer_count, action_count)."""
    spend_bad = spend.spend_bad.to_numpy()
    spend_good = spend.spend_good.to_numpy()
    effects = [action.uplift_bad * spend_bad + action.uplift_good * spend_good for action in actions.values()]
    return np.column_stack(effects)


def get_consent_mask(customers: pd.DataFrame, channel: str) -> np.ndarray:
    """Return each `Customer` row's consent to `channel`. A channel without a column needs consent to all the others."""
    consents = customers.filter(like="consent_")
    column = f"consent_{channel.casefold()}"
    if column in consents:
        consents = consents[[column]]
    return consents.all(axis=1).to_numpy()


def build_gain_table(
    spend: pd.DataFrame,
    effects: np.ndarray,
    customers: pd.DataFrame,
    suppressions: pd.DataFrame,
    actions: Mapping[str, Action],
) -> pd.DataFrame:
    """Build the `Gain` table, apart from its values of information.

    Args:
        spend: Has `customer`, `spend_bad`, `spend_good`, `margin` and `in_audience`.
        effects: Expected incremental spend, shape (customer_count, action_count).
        customers: The `Customer` table in the order of `spend`, with `in_holdout`.
        suppressions: Has `customer`, `channel` and `by`, oldest campaign first.
        actions: The actions, in the column order of `effects`.
    """
    is_in_holdout = customers.in_holdout.to_numpy()
    suppressed_by = pd.Series(HOLDOUT, spend.index, dtype="str").where(is_in_holdout)
    suppressed_rows = get_indices(suppressions.customer, customers.customer)
    columns: dict[str, np.ndarray] = {}
    for index, (name, action) in enumerate(actions.items()):
        is_on_channel = suppressions.channel.isna() | (suppressions.channel == action.channel)
        is_applicable = (suppressed_rows >= 0) & is_on_channel.to_numpy()
        is_allowed = spend.in_audience.to_numpy() & ~is_in_holdout
        is_allowed &= get_consent_mask(customers, action.channel)
        is_allowed[suppressed_rows[is_applicable]] = False
        # The latest campaign is reported, because its suppression ends last.
        latest_causes = suppressions.by[is_applicable].groupby(suppressed_rows[is_applicable]).last()
        suppressed_by = suppressed_by.fillna(latest_causes)
        columns[f"effect_{name}"] = effects[:, index]
        columns[f"allowed_{name}"] = is_allowed
    return spend.assign(held_by=suppressed_by, **columns)
