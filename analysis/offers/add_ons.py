"""Detects checkout add-ons, such as parcel protection or gift wrapping, by how they sell.

Nobody visits a shop for an add-on. So it is often the second product of a visit and almost never the only one, whereas
goods that are common in visits of two products are also common in visits of one.
"""

import numpy as np
import pandas as pd

from tillwise.analysis.choice.purchases import PurchaseLog

MIN_VISIT_SHARE = 0.01
MAX_SPEND_SHARE = 0.25  # of the spend of the visits that include it
MIN_EXPECTED_SOLE_VISITS = 10
MAX_SOLE_VISIT_RATIO = 0.1  # actual to expected
UBIQUITOUS_VISIT_SHARE = 0.5  # such an add-on leaves the shop few visits of one product to compare with


def detect_add_ons(log: PurchaseLog) -> np.ndarray:
    """Return a mask of the add-ons, shape (product_count,). A visit is one customer's purchases on one day."""
    visits, distinct_visits = pd.factorize(log.buyer.astype(np.int64) << 32 | log.day.astype(np.uint32))
    visit_sizes = np.bincount(visits)[visits]
    visit_spend = np.bincount(visits, log.spend)[visits]

    def sum_by_product(values: np.ndarray | None) -> np.ndarray:
        return np.bincount(log.product, values, log.shape[1])

    visit_counts = sum_by_product(None)
    visit_shares = visit_counts / max(len(distinct_visits), 1)
    sole_counts = sum_by_product(visit_sizes == 1)
    pair_counts = sum_by_product(visit_sizes == 2)
    sole_visits_per_pair = min(sole_counts.sum() / max(pair_counts.sum(), 1), 1)
    expected_sole_counts = pair_counts * np.where(visit_shares >= UBIQUITOUS_VISIT_SHARE, 1, sole_visits_per_pair)

    is_cheap = sum_by_product(log.spend) <= MAX_SPEND_SHARE * sum_by_product(visit_spend)
    has_evidence = (visit_shares >= MIN_VISIT_SHARE) & (expected_sole_counts >= MIN_EXPECTED_SOLE_VISITS)
    return is_cheap & has_evidence & (sole_counts <= MAX_SOLE_VISIT_RATIO * expected_sole_counts)
