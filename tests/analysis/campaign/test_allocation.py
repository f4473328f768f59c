from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from tillwise.analysis.campaign import linear_programme
from tillwise.analysis.campaign.allocation import NO_ACTION, allocate_actions
from tillwise.runtime.errors.campaign_errors import SolverError


def sum_assigned(values, assignment):
    rows = np.flatnonzero(assignment != NO_ACTION)
    return values[rows, assignment[rows]].sum()


def solve_exactly(gains, costs, *, budget, caps, max_contacts, is_integer=True):
    """Return the optimal total gain, from a programme with one variable per customer and action."""
    customer_count, action_count = gains.shape
    limits = [np.inf if limit is None else limit for limit in (budget, max_contacts, *caps)]
    usage = np.vstack([costs.ravel(), np.ones(gains.size), np.tile(np.eye(action_count), customer_count)])
    actions_per_customer = sparse.kron(sparse.eye(customer_count), np.ones((1, action_count)))
    result = milp(
        -np.nan_to_num(gains).ravel(),
        constraints=[LinearConstraint(usage, ub=limits), LinearConstraint(actions_per_customer, ub=1)],
        integrality=np.full(gains.size, int(is_integer)),
        bounds=Bounds(0, np.isfinite(gains).ravel().astype(float)),
        options={"mip_rel_gap": 0},
    )
    assert result.success
    return -result.fun


def generate_problem(seed, customer_count, action_count):
    """Generate correlated gains with ties, forbidden pairs and free actions, and a random subset of the limits."""
    generator = np.random.default_rng(seed)
    shape = (customer_count, action_count)
    cost_row_count = customer_count if seed % 3 == 0 else 1
    costs = np.broadcast_to(generator.integers(0, 40, (cost_row_count, action_count)) / 10, shape)
    gains = generator.lognormal(1, 0.7, (customer_count, 1)) * generator.uniform(0.5, 1.5, shape) - costs
    decimals = 6 if seed % 2 else 0
    gains = np.where(generator.random(shape) < 0.15, np.nan, gains.round(decimals))

    def draw_limit(maximum):
        return int(generator.integers(maximum + 1)) if generator.random() < 0.6 else None

    budget_tenths = draw_limit(10 * customer_count)
    limits = {
        "caps": [draw_limit(customer_count // 2) for _ in range(action_count)],
        "max_contacts": draw_limit(customer_count),
        "budget": None if budget_tenths is None else budget_tenths / 10,
    }
    return gains, costs, limits


def assert_within_limits(assignment, gains, costs, *, budget, caps, max_contacts):
    rows = np.flatnonzero(assignment != NO_ACTION)
    assert (gains[rows, assignment[rows]] > 0).all()
    total_cost = sum(Fraction(str(cost)) for cost in costs[rows, assignment[rows]])
    assert budget is None or total_cost <= Fraction(str(budget))
    assert max_contacts is None or len(rows) <= max_contacts
    for action, cap in enumerate(caps):
        assert cap is None or (assignment == action).sum() <= cap


@settings(max_examples=60, deadline=None, derandomize=True)
@given(seed=st.integers(0, 10**6), customer_count=st.integers(1, 25), action_count=st.integers(1, 4))
def test_the_assignment_is_feasible_and_is_optimal_unless_a_budget_binds(seed, customer_count, action_count):
    gains, costs, limits = generate_problem(seed, customer_count, action_count)
    assignment = allocate_actions(gains, costs, **limits, seed=seed)

    assert_within_limits(assignment, gains, costs, **limits)
    max_shortfall = 0 if limits["budget"] is None else np.nanmax(gains, initial=0)
    assert sum_assigned(gains, assignment) >= solve_exactly(gains, costs, **limits) - max_shortfall - 1e-3


@pytest.mark.parametrize("seed", range(6))
def test_a_large_assignment_is_close_to_the_bound_of_the_linear_relaxation(seed):
    gains, costs, limits = generate_problem(seed, 1500, 2 + seed)
    limits["budget"] = 400.0
    assignment = allocate_actions(gains, costs, **limits)

    assert_within_limits(assignment, gains, costs, **limits)
    assert sum_assigned(gains, assignment) >= 0.998 * solve_exactly(gains, costs, **limits, is_integer=False)


def test_one_action_goes_to_the_highest_gains_up_to_the_limit():
    gains = np.array([[3.0], [-1], [9], [np.nan], [0], [3 + 1e-12], [5]])
    assert np.flatnonzero(allocate_actions(gains) == 0).tolist() == [0, 2, 5, 6]
    assert np.flatnonzero(allocate_actions(gains, [0.1], budget=0.3) == 0).tolist() == [2, 5, 6]
    assert np.flatnonzero(allocate_actions(gains, [0], budget=0, caps=[2], max_contacts=3) == 0).tolist() == [2, 6]


@pytest.mark.parametrize(("budget", "expected_count"), [(0.3, 3), (0.2999999999, 2), (0, 0)])
def test_decimal_costs_fill_a_budget_exactly_and_never_exceed_it(budget, expected_count):
    assert (allocate_actions(np.ones((9, 2)), [0.1, 0.1], budget=budget) != NO_ACTION).sum() == expected_count


@pytest.mark.parametrize("action_count", [1, 2])
def test_ties_between_customers_are_broken_by_the_seed(action_count):
    gains = np.ones((2000, action_count))
    first = allocate_actions(gains, max_contacts=500, seed=1)
    other = allocate_actions(gains, max_contacts=500, seed=2)
    assert (allocate_actions(gains, max_contacts=500, seed=1) == first).all()
    assert (first[:1000] != NO_ACTION).sum() == pytest.approx(250, abs=40)
    assert ((first != NO_ACTION) & (other != NO_ACTION)).sum() == pytest.approx(125, abs=40)


@pytest.mark.parametrize("budget", [None, 1000])
def test_ties_between_actions_are_broken_at_random(budget):
    gains = np.linspace(1, 2, 2000).repeat(2).reshape(-1, 2)
    assignment = allocate_actions(gains, [1, 1], budget=budget)
    assert assignment[assignment != NO_ACTION].mean() == pytest.approx(0.5, abs=0.06)


def test_no_customers_give_an_empty_assignment():
    assert allocate_actions(np.empty((0, 2)), [1, 2], budget=5).tolist() == []


def test_a_solver_that_stops_early_raises_an_error_with_its_status(monkeypatch):
    monkeypatch.setitem(linear_programme.SOLVER_OPTIONS, "maxiter", 0)
    with pytest.raises(SolverError, match="status 1"):
        allocate_actions([[5, 9], [4, 5], [-1, 1]], [1, 3], budget=4)
