"""Draws one action or none for each member, with exact probabilities and with group sizes that are fixed in advance.

Independent draws could exceed a budget or a cap. Here the probabilities are integers over a power of two, and their
bits are rounded away from the lowest up (Doerr's bit-wise dependent rounding). At each bit, the odd entries are paired
within their row and within their column. The pairs form cycles, whose entries are alternately raised and lowered on one
coin toss. That keeps every row sum, every column sum and each entry's expectation.
"""

import numpy as np
lazy from scipy.sparse import csr_array
lazy from scipy.sparse.csgraph import connected_components

from tillwise.analysis.campaign.allocation import NO_ACTION

BIT_COUNT = 20
DENOMINATOR = 2**BIT_COUNT
ROUNDING_TOLERANCE = 1e-6  # of a numerator, so that three thirds sum to `DENOMINATOR`


def quantize_propensities(propensities: np.ndarray) -> np.ndarray:
    """Return the probabilities that `draw_actions` applies: multiples of 1 ÷ `DENOMINATOR`, whose sums are exact."""
    cumulative_numerators = np.floor(propensities.cumsum(axis=1) * DENOMINATOR + ROUNDING_TOLERANCE)
    return np.diff(cumulative_numerators, axis=1, prepend=0) / DENOMINATOR


def draw_actions(propensities: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Draw each member's action.

    The number of contacts with each action, and their total, differ from their expectations by less than 1. So do those
    among the first n members, for every n: sorting the members by a covariate stratifies the draw by it.

    Args:
        propensities: Shape (member_count, action_count). The remainder of a row is the probability of no contact.
        generator: Tosses the coins.

    Returns:
        An action index or `NO_ACTION` for each member.
    """
    action_numerators = (quantize_propensities(propensities) * DENOMINATOR).astype(np.int64)
    numerators = np.column_stack([DENOMINATOR - action_numerators.sum(axis=1), action_numerators])
    padding_row = -numerators.sum(axis=0) % DENOMINATOR  # makes every column sum a whole number of members
    numerators = np.vstack([numerators, padding_row])

    rows, columns = np.nonzero(numerators)
    values = numerators[rows, columns]
    columns = columns.astype(np.int8)  # for NumPy's radix sort
    for _ in range(BIT_COUNT):
        odd_entries = np.flatnonzero(values & 1)
        values[odd_entries] += _draw_balanced_signs(columns[odd_entries], generator)
        values >>= 1

    assignment = np.full(len(numerators), NO_ACTION)
    is_drawn = values > 0
    assignment[rows[is_drawn]] = columns[is_drawn] - 1
    return assignment[:-1]


def _draw_balanced_signs(columns: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Draw ±1 for matrix entries in row order, with a sum of 0 in each row and column. Each has an even count."""
    entry_count = len(columns)
    if not entry_count:
        return np.zeros(0, int)
    row_partners = np.arange(entry_count) ^ 1
    column_order = columns.argsort(kind="stable")
    column_partners = np.empty(entry_count, np.intp)
    column_partners[column_order] = column_order[row_partners]

    # Two steps along a cycle lead to an entry with the same sign, so each cycle has two components.
    edges = (np.ones(entry_count), column_partners[row_partners], np.arange(entry_count + 1))
    component_count, components = connected_components(csr_array(edges), connection="strong")
    priorities = generator.permutation(component_count)[components]
    return np.sign(priorities - priorities[row_partners])
