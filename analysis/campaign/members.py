"""Builds and validates a campaign's `Member` table."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from tillwise.analysis.ledger.exclusions import match_ids_approximately
from tillwise.analysis.ledger.text import is_in, to_string_array
from tillwise.config.campaign_settings import CONTROL
from tillwise.runtime.errors.launch_errors import RespelledMembersError, UnknownMembersError
from tillwise.schemas.campaign_records import Member

MIN_KNOWN_SHARE = 0.5  # of the members
MAX_RESPELLED_SHARE = 0.005  # of the members
MIN_SHARED_ASSIGNMENT_SHARE = 0.95  # below 1, since a copy from a backup still has the members erased since
EXAMPLE_COUNT = 5
PROPENSITY_PREFIX = "propensity_"  # followed by an action's name


def build_member_table(frame: pd.DataFrame) -> pd.DataFrame:
    """Convert `frame` to a `Member` table: drop the other columns, and add defaults for the optional ones."""
    nulls = pd.Series(index=frame.index, dtype="str")
    defaults = {
        "explore": False,
        "expected_spend": np.nan,
        "expected_gain": np.nan,
        "stage": nulls,
        "store": nulls,
        "coupon_cost": 0.0,
    }
    members = frame.assign(**{name: default for name, default in defaults.items() if name not in frame})
    schema_columns = [name for name in Member.to_schema().columns if name in members]
    offer_columns = list(members.filter(regex=r"^offer_\d$"))
    return Member.validate(members[schema_columns + list_propensity_columns(members) + offer_columns])


def list_propensity_columns(members: pd.DataFrame) -> list[str]:
    """Return the names of the `propensity_<action>` columns."""
    return [name for name in members if name.startswith(PROPENSITY_PREFIX)]


def get_propensities(members: pd.DataFrame, action_names: Iterable[str]) -> np.ndarray:
    """Return each member's probability of each action. The remainder of a row is that of the control group.

    A campaign without recorded propensities, such as an imported one, randomised uniformly within each stratum, so they
    are the strata's observed shares. Pass the whole table, and select rows afterwards.

    Args:
        members: A `Member` table.
        action_names: As the campaign spells them. An action that it did not use has the probability 0.

    Returns:
        Shape (member_count, action_count).
    """
    names = list(action_names)
    if list_propensity_columns(members):
        columns = [PROPENSITY_PREFIX + name for name in names]
        return members.reindex(columns=columns, fill_value=0.0).to_numpy(float, copy=True)
    has_shared_control = members.action.isna().any()
    stratum_columns = [] if has_shared_control else ["action"]
    strata = members.reindex(columns=["explore", *stratum_columns], fill_value=False)
    stratum_indices = strata.groupby(list(strata)).ngroup().to_numpy()
    stratum_sizes = np.bincount(stratum_indices)
    propensities = np.zeros((len(members), len(names)))
    for index, name in enumerate(names):
        is_treated = (members.contacted & (members.action == name)).to_numpy()
        propensities[:, index] = (np.bincount(stratum_indices, is_treated) / stratum_sizes)[stratum_indices]
    return propensities


def restrict_members(members: pd.DataFrame, is_allowed_by_action: Mapping[str, np.ndarray]) -> pd.DataFrame:
    """Apply restrictions that arose after the draw, such as opt-outs, so that the propensities stay valid.

    A contact is removed if their action is forbidden, and a control if all their possible actions are. The other
    members' probabilities are conditioned on not having drawn a forbidden action.

    Args:
        members: Both groups of a draft.
        is_allowed_by_action: For every action of the draft, a mask of shape (member_count,).
    """
    names = pd.Index(list(is_allowed_by_action), dtype="str")
    is_allowed = np.column_stack(list(is_allowed_by_action.values()))
    is_action_allowed = is_allowed[np.arange(len(members)), names.get_indexer(members.action)]
    if not list_propensity_columns(members):  # each control belongs to one action
        return members[is_action_allowed]

    propensities = get_propensities(members, names)
    allowed_propensities = propensities * is_allowed
    is_kept = allowed_propensities.any(axis=1) & (is_action_allowed | ~members.contacted.to_numpy())
    retention_probabilities = 1 - (propensities - allowed_propensities)[is_kept].sum(axis=1)
    conditional_propensities = (allowed_propensities[is_kept] / retention_probabilities[:, None]).clip(max=1)
    kept = members[is_kept]
    likeliest_actions = names.take(conditional_propensities.argmax(axis=1)).array
    return kept.assign(
        action=kept.action.where(is_action_allowed[is_kept], likeliest_actions),
        chance=(kept.chance / retention_probabilities).clip(upper=1),
        **dict(zip(PROPENSITY_PREFIX + names, conditional_propensities.T, strict=True)),
    )


def build_members_from_labels(group: pd.Series, reason: str) -> pd.DataFrame:
    """Build a `Member` table from group labels. Each group's share of the members is its assignment probability.

    Args:
        group: "control" or an action's name, with an index named `customer`.
        reason: The value of the `reason` column.
    """
    is_contacted = group != CONTROL
    probability = group.map(group.value_counts(normalize=True))
    members = pd.DataFrame(
        {"contacted": is_contacted, "action": group.where(is_contacted), "chance": probability, "reason": reason}
    )
    return build_member_table(members.reset_index())


def validate_member_ids(members: pd.DataFrame, ledger_ids: pd.Series, source_name: str) -> None:
    """Validate the members' ids against the ids in the sales.

    Args:
        members: Has the column `customer`.
        ledger_ids: The ids of all customers in the sales.
        source_name: Names the members' source in an error message.

    Raises:
        UnknownMembersError: Fewer than `MIN_KNOWN_SHARE` of the members have sales.
        RespelledMembersError: Over `MAX_RESPELLED_SHARE` have sales under another format of their id.
    """
    is_in_ledger = is_in(members.customer, ledger_ids)
    if is_in_ledger.mean() < MIN_KNOWN_SHARE:
        raise UnknownMembersError(source_name)
    unknown_ids = members.customer[~is_in_ledger]
    non_member_ids = ledger_ids[~is_in(ledger_ids, members.customer)]
    respelled_ids = unknown_ids[match_ids_approximately(to_string_array(unknown_ids), to_string_array(non_member_ids))]
    if len(respelled_ids) > MAX_RESPELLED_SHARE * len(members):
        raise RespelledMembersError(source_name, len(respelled_ids), respelled_ids[:EXAMPLE_COUNT])


def is_same_assignment(members: pd.DataFrame, other_members: pd.DataFrame) -> bool:
    """Return whether two `Member` tables assign nearly the same customers to treatment and to control."""
    columns = ["customer", "contacted"]
    shared_count = len(members[columns].merge(other_members[columns]))
    return shared_count >= MIN_SHARED_ASSIGNMENT_SHARE * max(len(members), len(other_members))
