"""Allocates coupons to the customers of a list, as a minimum-cost flow solved by OR-Tools."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
lazy from ortools.graph.python.min_cost_flow import SimpleMinCostFlow

from tillwise.analysis.campaign.gains import Gains
from tillwise.analysis.ledger.text import get_indices
from tillwise.analysis.offers.redemptions import estimate_reimbursement
from tillwise.config.coupons import CouponTerms
from tillwise.schemas.ledger_records import NO_CODE
from tillwise.schemas.offers import CandidateKind, CouponSummary, HitRates

COST_SCALE = 1_000_000  # the solver takes integer costs
FUNDING_PREFERENCE = 0.01  # a fully funded coupon wins against one that is up to this fraction likelier


@dataclass(frozen=True)
class CouponAllocation:
    """The coupons of a list's customers."""

    assignments: pd.DataFrame  # CouponAssignment
    by_customer: pd.DataFrame  # CustomerCoupons
    by_coupon: pd.DataFrame  # CouponUse
    withdrawn_count: int  # coupons taken from contacted customers to stay within the budget


def compute_available_stock(coupons: pd.DataFrame) -> np.ndarray:
    """Return the stock that overlapping campaigns have left, for each row of a `Coupon` table."""
    return (coupons.stock - coupons.given_elsewhere).clip(lower=0).to_numpy()


def solve_assignment(
    customers: np.ndarray,
    coupons: np.ndarray,
    goods: np.ndarray,
    probabilities: np.ndarray,
    stock: np.ndarray,
    per_customer: int,
) -> np.ndarray:
    """Select the (customer, coupon) pairs with the highest total probability within the limits.

    Args:
        customers: Customer indices, shape (pair_count,).
        coupons: Indices into `stock`, shape (pair_count,).
        goods: Non-negative codes, shape (pair_count,). A customer gets at most one pair with each.
        probabilities: Shape (pair_count,).
        stock: The maximum number of customers for each coupon.
        per_customer: The maximum number of coupons for each customer.

    Returns:
        A mask of the selected pairs.

    Raises:
        RuntimeError: The solver's status is not OPTIMAL.
    """
    if not len(customers):
        return np.zeros(0, bool)
    # The nodes are the customers, the coupons and the sink. A customer's arc to the sink is an unused slot. A
    # customer's pairs with the same goods start at a further node, which the customer supplies with one unit.
    customer_count = int(customers.max()) + 1
    sink = customer_count + len(stock)
    goods_keys = pd.Index(customers.astype(np.int64) << 32 | goods)
    is_shared = goods_keys.duplicated(keep=False)
    shared_codes, shared_keys = pd.factorize(goods_keys[is_shared].to_numpy())
    goods_nodes = sink + 1 + np.arange(len(shared_keys))
    tails = customers.astype(np.int64)
    tails[is_shared] = goods_nodes[shared_codes]

    solver = SimpleMinCostFlow()
    costs = -np.maximum(np.rint(COST_SCALE * probabilities), 1).astype(np.int64)
    pair_arcs = solver.add_arcs_with_capacity_and_unit_cost(tails, customer_count + coupons, np.ones_like(costs), costs)
    solver.add_arcs_with_capacity_and_unit_cost(
        shared_keys >> 32, goods_nodes, np.ones_like(goods_nodes), np.zeros_like(goods_nodes)
    )
    supplies = np.full(customer_count, per_customer)
    sink_capacities = np.append(supplies, stock.clip(max=customer_count))
    solver.add_arcs_with_capacity_and_unit_cost(
        np.arange(sink), np.full(sink, sink), sink_capacities, np.zeros_like(sink_capacities)
    )
    solver.set_nodes_supplies(np.arange(customer_count), supplies)
    solver.set_node_supply(sink, -customer_count * per_customer)
    status = solver.solve()
    if status != solver.OPTIMAL:
        raise RuntimeError(f"The minimum-cost flow solver returned the status {status}, not OPTIMAL.")
    return solver.flows(pair_arcs) > 0


def assign_coupons(
    probabilities: pd.DataFrame,
    recipients: pd.DataFrame,
    coupons: pd.DataFrame,
    terms: CouponTerms,
    budget: float | None,
) -> CouponAllocation:
    """Allocate coupons for the most expected redemptions within the stock, and never two for the same main product.

    Every cost is the shop's own: the supplier's share is left out.
    The control group is treated alike, from a separate stock and budget in proportion to its size.

    Args:
        probabilities: The `CouponProbability` table. Rows of other customers are ignored.
        recipients: Has `customer` and `contacted`, in the order of the list. An optional `max_cost` limits the expected
            cost of each customer's coupons.
        coupons: The `Coupon` table.
        budget: A limit on the total expected cost. Above it, every customer's last coupon is withdrawn before anybody's
            last but one, from the end of the list upwards. One that costs the shop nothing stays.
    """
    pairs = _build_pairs(probabilities, recipients, coupons, terms.redemption_rate)
    available_stock = compute_available_stock(coupons)
    selections = []
    withdrawn_count = 0
    for is_contacted in (True, False):
        relative_size = (recipients.contacted == is_contacted).sum() / max(recipients.contacted.sum(), 1)
        group_stock = np.rint(relative_size * available_stock).astype(np.int64)
        selection = _select_pairs(pairs[pairs.contacted == is_contacted], group_stock, terms.per_customer)
        if budget is not None:
            is_within_budget = _is_affordable(selection, selection.expected_cost.cumsum(), relative_size * budget)
            selection = selection[is_within_budget]
            if is_contacted:
                withdrawn_count = int((~is_within_budget).sum())
        selections.append(selection)

    selected = pd.concat(selections).sort_values(["list_index", "rank"], ignore_index=True)
    selected["rank"] = selected.groupby("list_index").cumcount() + 1
    assignments = selected.assign(coupon=coupons.coupon.array.take(selected.coupon.to_numpy()))
    assignments = assignments.rename(columns={"probability": "chance"})
    return CouponAllocation(
        assignments=assignments[["customer", "rank", "coupon", "chance", "expected_cost", "contacted"]],
        by_customer=_build_customer_table(assignments, recipients.customer, terms.per_customer),
        by_coupon=_build_coupon_table(selected[selected.contacted], coupons),
        withdrawn_count=withdrawn_count,
    )


def assign_coupons_within_gains(
    probabilities: pd.DataFrame,
    members: pd.DataFrame,
    gains: Gains,
    coupons: pd.DataFrame,
    terms: CouponTerms,
    budget: float | None,
) -> CouponAllocation:
    """Call `assign_coupons` for a `Chosen` table, so that nobody's coupons cost more than their contact earns.

    Members who were drawn for exploration have no such limit.
    """
    rows = members.row.to_numpy()
    action_indices = pd.Index(list(gains.actions)).get_indexer(members.action)
    gains_before_coupons = gains.net[rows, action_indices]
    recipients = members.assign(max_cost=np.where(members.explore, np.inf, gains_before_coupons))
    return assign_coupons(probabilities, recipients, coupons, terms, budget)


def summarize_allocation(allocation: CouponAllocation, hit_rates: dict[CandidateKind, HitRates]) -> CouponSummary:
    """Return the totals over the contacted customers."""
    assignments = allocation.assignments
    return CouponSummary(
        **allocation.by_coupon[["given", "stock", "expected_uses", "expected_cost", "skipped_lines"]].sum(),
        expected_reimbursement=estimate_reimbursement(assignments, allocation.by_coupon),
        customers=assignments.customer[assignments.contacted].nunique(),
        withdrawn=allocation.withdrawn_count,
        hit_rates=hit_rates,
    )


def decode_coverage(coverage: pd.DataFrame, coupon_ids: pd.Series, product_ids: pd.Series) -> pd.DataFrame:
    """Convert a `CouponProduct` table of codes to a `CoveredProduct` table of ids."""
    return pd.DataFrame(
        {"coupon": coupon_ids.array.take(coverage.coupon), "product": product_ids.array.take(coverage["product"])}
    )


def _build_pairs(
    probabilities: pd.DataFrame, recipients: pd.DataFrame, coupons: pd.DataFrame, redemption_rate: float
) -> pd.DataFrame:
    """Return the recipients' affordable (customer, coupon) pairs, with the probability and cost of a redemption."""
    list_indices = get_indices(probabilities.customer, recipients.customer)
    pairs = probabilities.assign(list_index=list_indices)[list_indices != NO_CODE]
    pairs = pairs.sort_values(["list_index", "preference_rank"], ignore_index=True)
    pairs["probability"] = (pairs.probability * redemption_rate).clip(upper=1)
    pairs["supplier_share"] = coupons.supplier_share.to_numpy()[pairs.coupon]
    pairs["expected_cost"] = pairs.probability * coupons.value.to_numpy()[pairs.coupon] * (1 - pairs.supplier_share)
    pairs["contacted"] = recipients.contacted.to_numpy()[pairs.list_index]
    pairs["max_cost"] = recipients.max_cost.to_numpy()[pairs.list_index] if "max_cost" in recipients else np.inf
    return pairs[_is_affordable(pairs, pairs.expected_cost, pairs.max_cost)]


def _is_affordable(pairs: pd.DataFrame, total_costs: pd.Series, limit: pd.Series | float) -> pd.Series:
    return (total_costs <= limit) | (pairs.expected_cost == 0)


def _select_pairs(pairs: pd.DataFrame, stock: np.ndarray, per_customer: int) -> pd.DataFrame:
    """Return one group's selected pairs with their `rank` per customer, sorted by rank and then by list index."""
    weights = pairs.probability * (1 + FUNDING_PREFERENCE * pairs.supplier_share)
    is_selected = solve_assignment(
        pairs.list_index.to_numpy(),
        pairs.coupon.to_numpy(),
        pairs.main_product.to_numpy(),
        weights.to_numpy(),
        stock,
        per_customer,
    )
    selection = pairs[is_selected]
    cumulative_costs = selection.groupby("list_index").expected_cost.cumsum()
    selection = selection[_is_affordable(selection, cumulative_costs, selection.max_cost)]
    selection = selection.assign(rank=selection.groupby("list_index").cumcount() + 1)
    return selection.sort_values("rank", kind="stable")


def _build_customer_table(assignments: pd.DataFrame, customer_ids: pd.Series, per_customer: int) -> pd.DataFrame:
    table = pd.DataFrame({"customer": customer_ids.array})
    for rank in range(1, per_customer + 1):
        table[f"coupon_{rank}"] = assignments[assignments["rank"] == rank].set_index("list_index").coupon
    table["coupon_cost"] = np.bincount(assignments.list_index, assignments.expected_cost, len(table)).astype(float)
    return table


def _build_coupon_table(sent_pairs: pd.DataFrame, coupons: pd.DataFrame) -> pd.DataFrame:
    totals = sent_pairs.groupby("coupon").agg(
        given=("probability", "size"), expected_uses=("probability", "sum"), expected_cost=("expected_cost", "sum")
    )
    terms = coupons[["coupon", "aim", "value", "stock", "supplier_share", "given_elsewhere", "skipped_lines"]]
    return terms.join(totals.reindex(coupons.index, fill_value=0))
