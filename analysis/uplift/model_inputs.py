"""Converts `UpliftFeatures` tables to the effect model's inputs. A ticket is the spend of one visit."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from tillwise.analysis.uplift.binning import Features
from tillwise.analysis.uplift.effect_prediction import EffectInputs
from tillwise.analysis.uplift.history_features import unpack_category_flag
from tillwise.schemas.uplift_records import ActionModel, AssumedUplifts, UpliftModel

CATEGORY_PREFIX = "category_"  # followed by an index into `LearningPlan.categories`, names a binary feature
MAX_TICKET_RATIO_PER_VISIT = 5.0  # in median tickets: one huge order says little about the next
TICKET_PRIOR_VISIT_COUNT = 1.0  # pseudo-visits of the median ticket
OVERDISPERSION = 0.1  # the nominal variance of a visit count is mean + this × mean²
VARIANCE_FLOOR = 0.05  # added to the variance of a visit count, as a share of the mean count


def compute_assumed_effect(uplifts: AssumedUplifts, spend_bad: np.ndarray, spend_good: np.ndarray) -> np.ndarray:
    """Return the incremental spend that `uplifts` imply, given the expected spend as a bad and a good customer."""
    return uplifts.bad * spend_bad + uplifts.good * spend_good


def estimate_ticket(table: pd.DataFrame, median_ticket: float) -> np.ndarray:
    """Estimate the spend of one more visit: the customer's mean, shrunk toward `median_ticket`.

    Args:
        table: An `UpliftFeatures` table.
        median_ticket: The median over customers, in currency units.

    Returns:
        Currency units, shape (row_count,).
    """
    visit_counts = table.ticket_visit_count.to_numpy(float)
    max_tickets = MAX_TICKET_RATIO_PER_VISIT * median_ticket * (1 + visit_counts)
    tickets = np.minimum(table.ticket.to_numpy(float), max_tickets)
    prior_spend = TICKET_PRIOR_VISIT_COUNT * median_ticket
    return (tickets * visit_counts + prior_spend) / (visit_counts + TICKET_PRIOR_VISIT_COUNT)


def compute_median_ticket(table: pd.DataFrame) -> float:
    """Return the median of the positive tickets in an `UpliftFeatures` table, or 1 if there is none."""
    tickets = table.ticket[table.ticket > 0]
    return float(tickets.median()) if len(tickets) else 1.0


def compute_nominal_variance(expected_visits: np.ndarray) -> np.ndarray:
    """Return the variance of a negative binomial visit count with a typical overdispersion."""
    return expected_visits * (1 + OVERDISPERSION * expected_visits)


def estimate_noise_std(ticket: np.ndarray, expected_spend: np.ndarray, dispersion: float) -> np.ndarray:
    """Return the standard deviation of each customer's spend that is due to their number of visits.

    Args:
        ticket: Positive, in currency units, shape (row_count,).
        expected_spend: In currency units, shape (row_count,).
        dispersion: As in `UpliftModel`.
    """
    expected_visits = expected_spend / ticket
    variance_floor = VARIANCE_FLOOR * (expected_visits.mean() or 1)
    return ticket * np.sqrt(dispersion * compute_nominal_variance(expected_visits) + variance_floor)


def get_visit_rate(table: pd.DataFrame) -> np.ndarray:
    """Return the recent rate of the visits that the outcome counts: the goal's, if there is a goal."""
    return table.get("goal_visit_rate", table.recent_visit_rate).to_numpy(float)


def get_category_index(feature: str) -> int | None:
    """Return a category feature's index into `LearningPlan.categories`, or None for any other feature."""
    return int(feature.removeprefix(CATEGORY_PREFIX)) if feature.startswith(CATEGORY_PREFIX) else None


def extract_features(table: pd.DataFrame, names: Iterable[str], median_ticket: float) -> dict[str, np.ndarray]:
    """Return the named features of an `UpliftFeatures` table, with the ticket shrunk and categories as 0 or 1."""
    features = {}
    for name in names:
        category_index = get_category_index(name)
        if category_index is not None:
            features[name] = unpack_category_flag(table, category_index)
        elif name == "ticket":
            features[name] = estimate_ticket(table, median_ticket).astype(np.float32)
        else:
            features[name] = table[name].to_numpy()
    return features


def build_effect_inputs(model: UpliftModel, action: str, customers: pd.DataFrame) -> EffectInputs:
    """Build the inputs of a learnt action. The two multipliers are the ticket and the expected spend.

    Args:
        model: The fitted model.
        action: A key of `model.action_models`.
        customers: An `UpliftFeatures` table, with the forecast's `spend_bad` and `spend_good` in currency units.
    """
    action_model = model.action_models[action]
    binned_names = [name for binning in action_model.posterior.binnings for name in binning.features]
    names = dict.fromkeys([*binned_names, *action_model.feature_ranges, "ticket"])
    spend_bad = customers.spend_bad.to_numpy()
    spend_good = customers.spend_good.to_numpy()
    tickets = model.ticket_level * estimate_ticket(customers, model.median_ticket)
    return EffectInputs(
        features=extract_features(customers, names, model.median_ticket),
        multipliers=np.array([tickets, spend_bad + spend_good]),
        assumed_effect=compute_assumed_effect(model.assumed[action], spend_bad, spend_good),
    )


def flag_untested(action_model: ActionModel, features: Features) -> np.ndarray:
    """Flag the rows with a feature outside its range among the action's past members, shape (row_count,)."""
    is_untested = np.zeros(len(features["ticket"]), bool)
    for name, (low, high) in action_model.feature_ranges.items():
        is_untested |= (features[name] < low) | (features[name] > high)
    return is_untested


def sample_customers(customers: pd.DataFrame, max_count: int) -> pd.DataFrame:
    """Return a systematic sample of at most `max_count` rows, which does not depend on the order of the rows."""
    step = len(customers) // max_count + 1
    return customers.take(np.argsort(customers.customer.to_numpy())[::step])
