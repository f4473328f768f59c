"""Simulates a year of sales as a frame, and the ways in which an export is damaged.

Each damage function takes the sales and a boolean mask of the rows to damage.
"""

from functools import cache

import numpy as np
import pandas as pd

FIRST_DATE = pd.Timestamp("2023-01-01")
YEAR_DAYS = 365
WEEKDAY_FACTORS = (1.4, 0.8, 0.8, 0.9, 0.9, 1.0, 1.2)  # from Sunday
RATE_SHAPE = 0.9  # of the gamma distribution of the customers' visit rates
PRODUCT_COUNT = 60


def simulate_year(customers=1000, seed=0, visits=12):
    """Return the sales of 2023 at stores S0 to S3. Each customer uses one store, `visits` times on average."""
    return _simulate_year(customers, seed, visits).copy()


@cache
def _simulate_year(customer_count, seed, mean_visits):
    random = np.random.default_rng(seed)
    rates = random.gamma(RATE_SHAPE, mean_visits / RATE_SHAPE / YEAR_DAYS, (customer_count, 1))
    probabilities = rates * np.resize(WEEKDAY_FACTORS, YEAR_DAYS)
    customers, days = np.nonzero(random.random((customer_count, YEAR_DAYS)) < probabilities)
    baskets = np.repeat(np.arange(len(days)), 1 + random.poisson(1, len(days)))
    products = random.integers(0, PRODUCT_COUNT, len(baskets))
    prices = random.lognormal(2, 0.7, PRODUCT_COUNT)
    return pd.DataFrame(
        {
            "customer": pd.Series(1000 + customers[baskets]).astype("str"),
            "date": FIRST_DATE + pd.to_timedelta(days[baskets], "D"),
            "basket": baskets,
            "product": products,
            "category": products % 6,
            "store": pd.Series(customers[baskets] % 4).map("S{}".format),
            "amount": (prices[products] * random.lognormal(0, 0.2, len(baskets))).round(2),
        }
    )


def is_between(sales, first_date, last_date="12-31"):
    """Return the mask of the rows between two dates of 2023, inclusive, written as MM-DD."""
    return sales.date.between(f"2023-{first_date}", f"2023-{last_date}")


def summarize_activity(sales):
    """Return each customer's `first_day` and `last_day`, as the ledger's `CardActivity` has them."""
    days = sales.assign(day=(sales.date - pd.Timestamp(0)).dt.days)
    return days.groupby("customer", as_index=False).day.agg(first_day="min", last_day="max")


def drop_rows(sales, rows):
    return sales[~rows]


def drop_two_stores(sales, rows):
    return sales[~(rows & sales.store.isin(["S0", "S1"]))]


def blank_ids(sales, rows):
    return sales.assign(customer=sales.customer.mask(rows, ""))


def add_leading_zeros(sales, rows):
    return sales.assign(customer=sales.customer.mask(rows, "000" + sales.customer))


def renumber_ids(sales, rows):
    return sales.assign(customer=sales.customer.mask(rows, "K" + sales.customer))


def convert_to_cents(sales, rows):
    return sales.assign(amount=sales.amount.mask(rows, sales.amount * 100))


def duplicate_rows(sales, rows):
    return pd.concat([sales, sales[rows]])


def replace_with_returns(sales, rows):
    """Replace the sales with three returns a day."""
    returns = sales[rows].groupby("date").head(3)
    return pd.concat([sales[~rows], returns.assign(amount=-returns.amount)])
