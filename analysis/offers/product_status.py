"""Derives from the sales whether each product is still sold, an add-on or often bought again, and its price."""

import numpy as np
import pandas as pd

from tillwise.analysis.choice.purchases import PurchaseLog
from tillwise.analysis.offers.add_ons import detect_add_ons
from tillwise.analysis.offers.demand_forecast import DemandForecaster
from tillwise.analysis.offers.demand_sums import sum_demand
from tillwise.analysis.offers.product_features import ProductFeatures

MIN_REPEAT_RATE = 0.6  # repeat purchases per buyer


def assess_products(
    variant_log: PurchaseLog, parent_log: PurchaseLog, parents: np.ndarray, product_features: ProductFeatures
) -> pd.DataFrame:
    """Return the `ProductStatus` table. A variant has its own price, and can be sold out while its parent sells.

    Args:
        variant_log: The purchases of a sample of customers.
        parent_log: The same purchases, attributed to the parents.
        parents: Each product's parent code.
        product_features: Of the parents, from all customers.
    """
    demand = product_features.demand
    is_selling = demand["is_selling"][parents]
    log_prices = demand["log_price"][parents]
    has_siblings = np.bincount(parents)[parents] > 1
    if has_siblings.any():
        sums = sum_demand(variant_log, product_features.as_of_day)
        variant_demand = DemandForecaster(sums, demand["category"], horizon_weeks=1).forecast_demand(0)
        is_selling &= ~has_siblings | variant_demand.is_selling.to_numpy()
        has_price = has_siblings & (variant_demand.buyer_count > 0)
        log_prices = np.where(has_price, variant_demand.log_price, log_prices)
    return pd.DataFrame(
        {
            "is_selling": is_selling,
            "is_add_on": detect_add_ons(parent_log)[parents],
            "is_often_repeated": demand["log_repeat_rate"][parents] >= np.log(MIN_REPEAT_RATE),
            "log_price": log_prices,
        }
    )
