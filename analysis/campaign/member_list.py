"""Designs a campaign under a policy, draws its members, and states what its limits and its randomisation cost."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from tillwise.analysis.campaign.allocation import NO_ACTION, TOTAL_CAP
from tillwise.analysis.campaign.assignment_problem import AssignmentProblem
from tillwise.analysis.campaign.dependent_rounding import draw_actions, quantize_propensities
from tillwise.analysis.campaign.design import Design, DesignOptions, compute_design
from tillwise.analysis.campaign.gains import Gains
from tillwise.analysis.campaign.limits import build_limits, is_within_limits, replace_budget
from tillwise.analysis.campaign.members import PROPENSITY_PREFIX
from tillwise.analysis.campaign.propensity_rule import estimate_learning
from tillwise.analysis.campaign.randomizer import HashRandomizer, hash_key
from tillwise.config.campaign_settings import AUTO, CampaignSettings
from tillwise.schemas.campaign_summary import BindingLimit, LearningEconomics, LimitKind, PolicyName

ORDER_SALT = "order"  # a hash salt: changing it changes every draw
# What "auto" means under a policy with a hard threshold, which has no posterior to adapt to.
THRESHOLD_CONTROL_SHARE = 0.1
THRESHOLD_EXPLORE_SHARE = 0.05  # only if the back-test chose the policy: a requested one contacts nobody else


@dataclass(frozen=True)
class Ranking:
    """The scores of a policy other than `value`, which contacts those at or above `threshold`, the highest first."""

    scores: np.ndarray  # shape (customer_count,); NaN for a customer whom the policy can never select
    threshold: float


@dataclass(frozen=True)
class MemberList:
    """The outcome of a campaign's assignment."""

    members: pd.DataFrame  # the `SelectedMember` table
    limit: BindingLimit | None
    learning: LearningEconomics | None  # None if nothing is randomised


def build_member_list(
    gains: Gains,
    customer_ids: pd.Series,
    ranking: Ranking | None,
    campaign: CampaignSettings,
    randomization_key: Sequence[object],
    experiment_actions: Sequence[str] = (),
) -> MemberList:
    """Give each customer a probability of each action, and draw the treatment group and the control group.

    Args:
        gains: The expected gains.
        customer_ids: The id of each row of `gains`.
        ranking: The policy's scores, or None to maximise the expected gain.
        campaign: The limits, the control share and the exploration share.
        randomization_key: Seeds the draw, which does not depend on the order of the rows.
        experiment_actions: The actions of a split test.
    """
    rows = shuffle_eligible_rows(gains, customer_ids, randomization_key)
    problem = build_problem(gains, rows)
    options = build_design_options(gains, campaign, experiment_actions)
    options = replace(options, seed=hash_key(*randomization_key))
    if ranking is not None:
        options = _apply_ranking(options, problem, Ranking(ranking.scores[rows], ranking.threshold), campaign)
    limits = build_limits(gains.actions, campaign)
    design, binding_limit = _design_within_limits(problem, limits, options)

    members = _draw_members(gains, rows[design.member_rows], design, np.random.default_rng(options.seed))
    if ranking is not None:
        members["score"] = ranking.scores[members.row]
    members["customer"] = customer_ids.array.take(members.row.to_numpy())
    members = members.sort_values(["explore", "score"], ascending=[True, False], ignore_index=True)
    learning = None
    if not members.contacted.all():
        learning = _estimate_learning_economics(problem, limits, options, design)
    return MemberList(members, binding_limit, learning)


def shuffle_eligible_rows(gains: Gains, customer_ids: pd.Series, randomization_key: Sequence[object]) -> np.ndarray:
    """Return the rows of the eligible customers, sorted by a hash of their id and of `randomization_key`."""
    rows = np.flatnonzero(gains.eligible)
    draws = HashRandomizer(customer_ids.take(rows)).draw(ORDER_SALT, *randomization_key)
    return rows[draws.argsort()]


def build_problem(gains: Gains, rows: np.ndarray) -> AssignmentProblem:
    """Collect the assignment's inputs for these rows of `gains`."""
    is_allowed = gains.allowed[rows]
    return AssignmentProblem(
        gains=np.where(is_allowed, gains.net[rows], np.nan),
        assumed_gains=np.where(is_allowed, gains.assumed_net[rows], np.nan),
        information_values=gains.information_values[rows],
        costs=gains.action_costs,
        weights=np.ones(len(rows), int),
    )


def build_design_options(gains: Gains, campaign: CampaignSettings, experiment_actions: Sequence[str]) -> DesignOptions:
    """Convert the settings to the options of the `value` policy."""
    return DesignOptions(
        control_share=None if campaign.control_share == AUTO else campaign.control_share,
        explore_share=None if campaign.explore_share == AUTO else campaign.explore_share,
        experiment_actions=tuple(map(list(gains.actions).index, experiment_actions)),
    )


def _apply_ranking(
    options: DesignOptions, problem: AssignmentProblem, ranking: Ranking, campaign: CampaignSettings
) -> DesignOptions:
    """Rank the rows at or above the threshold from 1 up, and fix the shares that would otherwise be adaptive."""
    rows = np.flatnonzero(ranking.scores >= ranking.threshold)
    # Complex numbers sort lexicographically, so the gain breaks ties between equal scores.
    sort_keys = ranking.scores[rows] + 1j * np.nanmax(problem.gains[rows], axis=1)
    ranks = np.zeros(len(ranking.scores))
    ranks[rows] = 1 + np.unique_inverse(sort_keys).inverse_indices
    default_explore_share = THRESHOLD_EXPLORE_SHARE if campaign.policy == PolicyName.AUTO else 0
    return replace(
        options,
        control_share=THRESHOLD_CONTROL_SHARE if options.control_share is None else options.control_share,
        explore_share=default_explore_share if options.explore_share is None else options.explore_share,
        ranks=ranks,
    )


def _design_within_limits(
    problem: AssignmentProblem, limits: np.ndarray, options: DesignOptions
) -> tuple[Design, BindingLimit | None]:
    """Apply the caps, and then the budget, only if the design exceeds them. So a limit with slack changes nothing."""
    unlimited = compute_design(problem, np.full(len(limits), np.inf), options)
    design = unlimited
    binding_kind = None
    for kind, step_limits in ((LimitKind.MAX_CONTACTS, replace_budget(limits, np.inf)), (LimitKind.BUDGET, limits)):
        expected_counts = quantize_propensities(design.propensities[design.member_rows]).sum(axis=0)
        if not is_within_limits(expected_counts, problem.costs, step_limits):
            design = compute_design(problem, step_limits, options)
            binding_kind = kind
    if binding_kind is None:
        return design, None
    return design, BindingLimit(
        setting=binding_kind,
        contacts_without=round(problem.compute_usage(unlimited.propensities)[TOTAL_CAP]),
        profit_given_up=problem.compute_profit(unlimited.propensities) - problem.compute_profit(design.propensities),
    )


def _draw_members(gains: Gains, rows: np.ndarray, design: Design, generator: np.random.Generator) -> pd.DataFrame:
    """Draw the members, whose `rows` in `gains` are in the order of `design.member_rows`."""
    propensities = design.propensities[design.member_rows]
    assignment = draw_actions(propensities, generator)
    is_contacted = assignment != NO_ACTION
    actions = np.where(is_contacted, assignment, propensities.argmax(axis=1))
    action_propensities = propensities[np.arange(len(rows)), actions]
    columns = {
        "row": rows,
        "action": pd.array(list(gains.actions), dtype="str").take(actions),
        "contacted": is_contacted,
        "chance": np.where(is_contacted, action_propensities, 1 - propensities.sum(axis=1)),
        "explore": design.is_explored[design.member_rows],
        "score": gains.net[rows, actions],
    }
    for index, name in enumerate(gains.actions):
        columns[PROPENSITY_PREFIX + name] = propensities[:, index]
    members = pd.DataFrame(columns)
    return members if is_contacted.any() else members[:0].copy()


def _estimate_learning_economics(
    problem: AssignmentProblem, limits: np.ndarray, options: DesignOptions, design: Design
) -> LearningEconomics:
    """Compare `design` with the policy's list that randomises nothing, within the same limits."""
    greedy = compute_design(problem, limits, replace(options, control_share=0, experiment_actions=()))
    forgone_profit = problem.compute_profit(greedy.propensities) - problem.compute_profit(design.propensities)
    estimate = estimate_learning(problem.gains, problem.information_values, design.propensities)
    return LearningEconomics(cost=max(forgone_profit, 0), value=estimate.value)
