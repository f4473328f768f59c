"""Samples the customers on whom the forecast is trained, which bounds time and memory.

Each customer is sampled independently by a hash, so the sample does not depend on the bucketing. A goal's buyers may be
few, so they have a separate inclusion probability.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from tillwise.analysis.forecast.customer_sales import CustomerSales
from tillwise.analysis.ledger.aggregation import flag_run_starts
from tillwise.schemas.forecast_records import CustomerCounts, SamplingPlan

TARGET_SAMPLE_VISITS = 300_000
SAMPLE_SIZE_BOUNDS = (20_000, 150_000)  # in customers
RANDOM_STREAM = 5  # separates this stream from the others that derive from the seed
HASH_BITS = 64
MANTISSA_BITS = 53


def count_customers(sales: CustomerSales, until: int) -> CustomerCounts:
    """Count one bucket's customers and visits before the day `until`."""
    visits = sales.select_before(until).visits
    customer = visits.customer.to_numpy()
    goal_buyers = _get_goal_buyers(visits)
    return CustomerCounts(
        customer_count=int(flag_run_starts(customer).sum()),
        visit_count=len(visits),
        goal_buyer_count=len(goal_buyers),
        goal_buyer_visit_count=int(np.isin(customer, goal_buyers).sum()),
        first_day=int(visits.day.to_numpy().min(initial=until)),
    )


def plan_sampling(bucket_counts: Sequence[CustomerCounts], until: int, seed: int) -> SamplingPlan:
    """Combine the buckets' counts into the plan from which each bucket is sampled."""
    shop_counts = CustomerCounts(
        customer_count=sum(counts.customer_count for counts in bucket_counts),
        visit_count=sum(counts.visit_count for counts in bucket_counts),
        goal_buyer_count=sum(counts.goal_buyer_count for counts in bucket_counts),
        goal_buyer_visit_count=sum(counts.goal_buyer_visit_count for counts in bucket_counts),
        first_day=min(counts.first_day for counts in bucket_counts),
    )
    return SamplingPlan(counts=shop_counts, until=until, seed=seed)


def draw_sample(plan: SamplingPlan, sales: CustomerSales) -> CustomerSales:
    """Return the sampled customers' sales before `plan.until`."""
    sales = sales.select_before(plan.until)
    customers = _get_customers(sales.visits)
    is_sampled = _hash_to_uniform(customers, plan.seed) < compute_inclusion_probabilities(plan, sales)
    return sales.select_customers(customers[is_sampled])


def compute_inclusion_probabilities(plan: SamplingPlan, sales: CustomerSales) -> np.ndarray:
    """Return each customer's probability of being sampled, shape (customer_count,)."""
    counts = plan.counts
    is_goal_buyer = np.isin(_get_customers(sales.visits), _get_goal_buyers(sales.visits))
    base_rate = _compute_sampling_rate(counts.customer_count, counts.visit_count)
    goal_buyer_rate = _compute_sampling_rate(counts.goal_buyer_count, counts.goal_buyer_visit_count)
    return np.maximum(base_rate, is_goal_buyer * goal_buyer_rate)


def select_uniform_visits(plan: SamplingPlan, sample: CustomerSales) -> pd.DataFrame:
    """Return the visits of the customers who would also have been sampled without a goal."""
    customers = _get_customers(sample.visits)
    base_rate = _compute_sampling_rate(plan.counts.customer_count, plan.counts.visit_count)
    is_sampled = _hash_to_uniform(customers, plan.seed) < base_rate
    return CustomerSales(sample.visits).select_customers(customers[is_sampled]).visits


def _hash_to_uniform(customers: np.ndarray, seed: int) -> np.ndarray:
    """Return a number in [0, 1) per customer, which depends only on the customer's code and `seed`."""
    salt = np.random.default_rng([RANDOM_STREAM, seed]).integers(2**63, dtype=np.uint64)
    hashes = pd.util.hash_array(customers.astype(np.uint64) ^ salt)
    return (hashes >> (HASH_BITS - MANTISSA_BITS)) / 2**MANTISSA_BITS


def _compute_sampling_rate(customer_count: int, visit_count: int) -> float:
    """Return the share of customers to sample. The sample is larger if customers have few visits."""
    sample_size = np.clip(customer_count * TARGET_SAMPLE_VISITS / max(visit_count, 1), *SAMPLE_SIZE_BOUNDS)
    return float(sample_size / max(customer_count, sample_size))


def _get_customers(visits: pd.DataFrame) -> np.ndarray:
    customer = visits.customer.to_numpy()
    return customer[flag_run_starts(customer)]


def _get_goal_buyers(visits: pd.DataFrame) -> np.ndarray:
    goal_visits = visits[visits.goal_spend > 0] if "goal_spend" in visits else visits[:0]
    return _get_customers(goal_visits)
