"""Solves linear programmes with SciPy's HiGHS solver, and checks the solver's status."""

from dataclasses import dataclass

import numpy as np
lazy from scipy import sparse
lazy from scipy.optimize import linprog

from tillwise.runtime.errors.campaign_errors import SolverError

SOLVER_OPTIONS = {"presolve": False, "dual_feasibility_tolerance": 1e-9}


@dataclass(frozen=True)
class AssignmentSolution:
    """The optimum of an assignment programme."""

    quantities: np.ndarray  # shape (variable_count,)
    prices: np.ndarray  # the dual value of each limit, shape (limit_count,)
    total_gain: float


def solve_assignment(
    gains: np.ndarray, usage: np.ndarray, limits: np.ndarray, groups: np.ndarray, group_sizes: np.ndarray
) -> AssignmentSolution:
    """Maximize `gains @ x` for `x >= 0`, subject to `usage @ x <= limits` and to the size of each group.

    Args:
        gains: Gain per unit of each variable, shape (variable_count,).
        usage: Use of each limit per unit of each variable, shape (limit_count, variable_count).
        limits: Finite upper bounds, shape (limit_count,).
        groups: Group index of each variable, shape (variable_count,).
        group_sizes: Upper bound on the sum of each group's variables, shape (group_count,).

    Raises:
        SolverError: The solver stopped without an optimal solution.
    """
    variable_count = len(gains)
    membership = sparse.coo_array(
        (np.ones(variable_count), (groups, np.arange(variable_count))), shape=(len(group_sizes), variable_count)
    )
    result = linprog(
        -gains,
        A_ub=sparse.vstack([sparse.coo_array(usage), membership]),
        b_ub=np.append(limits, group_sizes),
        method="highs-ds",
        options=SOLVER_OPTIONS,
    )
    if not result.success:
        raise SolverError(result.status, result.message)
    prices = -result.ineqlin.marginals[: len(limits)]
    return AssignmentSolution(result.x, prices.clip(min=0), -result.fun)
