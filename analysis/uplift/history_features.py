"""Computes customers' features at the start of each past campaign and of the coming one, one bucket at a time."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from tillwise.analysis.ages import compute_ages
from tillwise.analysis.uplift.carryover import FOLLOW_UP_DAYS
from tillwise.analysis.uplift.margin_outcomes import adjust_outcomes_for_margin
from tillwise.analysis.uplift.visit_matrix import LONG_TERM_HALF_LIFE, RECENT_HALF_LIFE, Snapshots, VisitMatrix
from tillwise.schemas.periods import to_day
from tillwise.schemas.uplift_records import LearningPlan

MAX_CATEGORY_COUNT = 128
CATEGORY_MASK_PREFIX = "categories_"  # followed by the index of a 64-bit word, names a column
BITS_PER_WORD = 64
VISITS_PER_REGULAR_PURCHASE = 20  # a customer buys a category regularly if they have one line per this many visits
MIN_TIME_SCALE_DAYS = 14  # the time scale of the half-lives is the campaign's length, but at least this
PRIOR_VISIT_COUNT = 0.5  # pseudo-visits in as many time scales, which stabilise a new customer's rate
BLOCK_ROW_COUNT = 4096
EPSILON = 1e-9


def select_largest_categories(names: Sequence[str], line_counts: np.ndarray) -> dict[int, str]:
    """Return the names of the categories that the model may use, by code. Both arguments are indexed by code."""
    codes = np.argsort(-line_counts, kind="stable")[:MAX_CATEGORY_COUNT]
    return {int(code): names[code] for code in codes}


def compute_bucket_features(
    plan: LearningPlan,
    members: pd.DataFrame,
    visits: pd.DataFrame,
    *,
    lines: pd.DataFrame | None = None,
    demographics: pd.DataFrame | None = None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Compute the features of one bucket's customers.

    A member without a purchase before the campaign's start is dropped. Such members are in the ledger only if they
    bought later, which would bias the comparison.

    Args:
        plan: The campaigns and the categories.
        members: A `SampledMember` table, which may include other buckets' customers.
        visits: The bucket's `Visit` or `GoalVisit` table, sorted by customer and day.
        lines: Its sales lines, with `customer`, `day` and `category`.
        demographics: The whole `Customer` table, with `gender`, `age` and `birth_day`.

    Returns:
        The `TrainingExample` table, and the `UpliftFeatures` table as of `plan.as_of`.
    """
    codes = visits.customer.to_numpy()
    customers = codes[np.flatnonzero(np.diff(codes, prepend=-1))]
    all_visits = VisitMatrix(visits, customers)
    goal_visits = None
    if "goal_spend" in visits:
        goal_rows = visits[visits.goal_spend != 0]
        goal_rows = goal_rows.assign(spend=goal_rows.goal_spend, purchases=goal_rows.goal_spend > 0)
        goal_visits = VisitMatrix(goal_rows, customers)
    members, snapshots = _list_snapshots(plan, members, customers, all_visits.first_days)
    snapshot_customers = customers[snapshots.customer_index]

    columns = _compute_visit_features(plan, snapshots, all_visits, goal_visits)
    if demographics is not None:
        age = pd.Series(compute_ages(demographics, to_day(plan.as_of)))
        for name, values in (("age", age), ("gender", demographics.gender)):
            if values.notna().any():
                columns[name] = values.to_numpy(np.float32)[snapshot_customers]
    if lines is not None and plan.categories:
        masks = _compute_category_masks(plan, lines, customers, snapshots, columns["visit_count"])
        for word_index, words in enumerate(masks.T):
            columns[f"{CATEGORY_MASK_PREFIX}{word_index}"] = words

    table = pd.DataFrame({"customer": snapshot_customers, **columns})
    examples = table[: len(members)].assign(**{name: values.array for name, values in members.items()})
    if plan.margin is not None:
        time_scale_days = max(plan.horizon_days, MIN_TIME_SCALE_DAYS)
        examples = adjust_outcomes_for_margin(
            examples, visits, customers, snapshots, shop_margin=plan.margin, time_scale_days=time_scale_days
        )
    current = table[len(members) :].drop(columns=["outcome_visits", "outcome_spend", "follow_up_spend"])
    return examples, current.reset_index(drop=True)


def unpack_category_flag(table: pd.DataFrame, category_index: int) -> np.ndarray:
    """Return 1 for the regular buyers of the category at this index of `LearningPlan.categories`, and otherwise 0."""
    word_index, bit = divmod(category_index, BITS_PER_WORD)
    words = table[f"{CATEGORY_MASK_PREFIX}{word_index}"].to_numpy()
    return ((words >> np.uint64(bit)) & np.uint64(1)).astype(np.float32)


def _list_snapshots(
    plan: LearningPlan, members: pd.DataFrame, customers: np.ndarray, first_days: np.ndarray
) -> tuple[pd.DataFrame, Snapshots]:
    """Return the bucket's usable members, and their snapshots followed by every customer's at `plan.as_of`."""
    start_days = np.array([*(to_day(campaign.start) for campaign in plan.campaigns), to_day(plan.as_of)])
    end_days = np.array([*(to_day(campaign.end) + 1 for campaign in plan.campaigns), to_day(plan.as_of)])
    member_indices = _get_code_indices(members.customer.to_numpy(), customers)
    is_in_bucket = member_indices >= 0
    members = members[is_in_bucket]
    campaign_index = np.append(members.campaign.to_numpy(), np.full(len(customers), len(plan.campaigns)))
    customer_index = np.append(member_indices[is_in_bucket], np.arange(len(customers)))
    has_history = first_days[customer_index] < start_days[campaign_index]
    snapshots = Snapshots(customer_index[has_history], campaign_index[has_history], start_days, end_days)
    return members[has_history[: len(members)]], snapshots


def _compute_visit_features(
    plan: LearningPlan, snapshots: Snapshots, all_visits: VisitMatrix, goal_visits: VisitMatrix | None
) -> dict[str, np.ndarray]:
    time_scale_days = max(plan.horizon_days, MIN_TIME_SCALE_DAYS)
    sums = all_visits.compute_sums(snapshots, time_scale_days)
    goal_sums = sums if goal_visits is None else goal_visits.compute_sums(snapshots, time_scale_days)
    start_days = snapshots.start_days[snapshots.campaign_index]
    tenure = (start_days - all_visits.first_days[snapshots.customer_index]).astype(np.float32)

    def compute_exposure(day_count: np.ndarray, half_life: int) -> np.ndarray:
        """Integrate the exponential weight over `day_count` days, in units of `plan.horizon_days`."""
        half_life_days = half_life * time_scale_days
        max_exposure = half_life_days / np.log(2) / plan.horizon_days
        return (max_exposure * (1 - 0.5 ** (day_count / half_life_days))).astype(np.float32)

    history_days = (snapshots.start_days - to_day(plan.first_day)).clip(min=1)
    recent_exposure = compute_exposure(history_days, RECENT_HALF_LIFE)[snapshots.campaign_index]
    prior_days = PRIOR_VISIT_COUNT * time_scale_days
    long_term_exposure = compute_exposure(tenure, LONG_TERM_HALF_LIFE) + prior_days / plan.horizon_days
    # The first visit starts the exposure, so it is not counted as an event.
    first_visit_weight = np.exp2(-tenure / (LONG_TERM_HALF_LIFE * time_scale_days))
    repeat_visits = (sums.long_term_visits - first_visit_weight).clip(min=0)
    interval_count = sums.visit_count - 1 + PRIOR_VISIT_COUNT
    has_follow_up = snapshots.end_days + FOLLOW_UP_DAYS <= to_day(plan.as_of)
    columns = {
        "recency": sums.recency,
        "tenure": tenure,
        "recency_ratio": sums.recency * interval_count / (tenure - sums.recency + prior_days),
        "visit_count": sums.visit_count,
        "long_term_visit_rate": (repeat_visits + PRIOR_VISIT_COUNT) / long_term_exposure,
        "recent_visit_rate": sums.recent_visits / recent_exposure,
        "recent_spend_rate": goal_sums.recent_spend.clip(min=0) / recent_exposure,
        "ticket": goal_sums.long_term_spend.clip(min=0) / goal_sums.long_term_visits.clip(min=EPSILON),
        "ticket_visit_count": goal_sums.long_term_visits,
        "outcome_visits": goal_sums.outcome_visits,
        "outcome_spend": goal_sums.outcome_spend,
        "follow_up_spend": np.where(has_follow_up[snapshots.campaign_index], goal_sums.follow_up_spend, np.nan),
    }
    if goal_visits is not None:
        columns["goal_recency"] = goal_sums.recency
        columns["goal_visit_rate"] = goal_sums.recent_visits / recent_exposure
    return columns


def _compute_category_masks(
    plan: LearningPlan, lines: pd.DataFrame, customers: np.ndarray, snapshots: Snapshots, visit_counts: np.ndarray
) -> np.ndarray:
    """Return a bit mask of the regularly bought categories, as uint64 of shape (snapshot_count, word_count)."""
    category_index = _get_code_indices(lines.category.to_numpy(), np.array(list(plan.categories)))
    customer_index = _get_code_indices(lines.customer.to_numpy(), customers)
    days = lines.day.to_numpy()
    start_days = snapshots.start_days
    campaign_order = np.argsort(start_days)

    # The campaigns are processed in order of their start. A line is counted once, in the first step after its day.
    first_day = days.min(initial=start_days.min())
    calendar = np.arange(first_day, days.max(initial=first_day) + 1)
    step_by_day = np.searchsorted(start_days[campaign_order], calendar, "right").astype(np.uint16)
    is_counted = (category_index >= 0) & (customer_index >= 0)
    steps = np.where(is_counted, step_by_day[days - first_day], np.uint16(len(start_days)))
    flat_indices = (customer_index * MAX_CATEGORY_COUNT + category_index)[np.argsort(steps, kind="stable")]
    step_offsets = np.append(0, np.bincount(steps, minlength=len(start_days)).cumsum())

    line_counts = np.zeros((len(customers), MAX_CATEGORY_COUNT), np.uint16)
    masks = np.zeros((len(visit_counts), MAX_CATEGORY_COUNT // 8), np.uint8)
    min_line_counts = np.ceil(visit_counts / VISITS_PER_REGULAR_PURCHASE).astype(np.uint16)
    for campaign, (start, stop) in zip(campaign_order, pairwise(step_offsets), strict=False):
        np.add.at(line_counts.reshape(-1), flat_indices[start:stop], np.uint16(1))
        rows = np.flatnonzero(snapshots.campaign_index == campaign)
        for block in np.array_split(rows, len(rows) // BLOCK_ROW_COUNT + 1):
            is_regular = line_counts.take(snapshots.customer_index[block], axis=0) >= min_line_counts[block, None]
            masks[block] = np.packbits(is_regular, axis=1, bitorder="little")
    return masks.view("<u8")


def _get_code_indices(codes: np.ndarray, valid_codes: np.ndarray) -> np.ndarray:
    """Return the index of each of `codes` in `valid_codes`, or −1 if it is absent. A code may itself be −1."""
    lookup = np.full(max(codes.max(initial=0), valid_codes.max(initial=0)) + 2, -1, np.int32)
    lookup[valid_codes] = np.arange(len(valid_codes))
    return lookup[codes]
