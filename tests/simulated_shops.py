"""Simulates undamaged shops that are unlike a busy, steady retailer, for the health check's benchmark and tests.

Each function takes a seed and returns a frame of sales with Tillwise's column names.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

FIRST_DATE = pd.Timestamp("2021-01-01")
YEAR_DAYS = 365
PRODUCT_COUNT = 40


def simulate_annual_buyers(seed: int) -> pd.DataFrame:
    """Three years of customers who buy once a year. An autumn drive brings new ones, who spend less."""
    random = np.random.default_rng(seed)
    dates = pd.date_range(FIRST_DATE, periods=3 * YEAR_DAYS)
    weights = random.lognormal(0, 1, len(dates)) * np.where(dates.day_of_week < 5, 1, 0.1)
    weights *= np.where(dates.month == 12, 4, 1)
    drive_weights = weights * np.where(dates.month.isin([9, 10]), 15, 1)
    customers = np.arange(3000)
    frames = []
    for year in np.unique(dates.year):
        customers = customers[random.random(len(customers)) < 0.7]
        new_customers = 10_000 * year + np.arange(1500)
        for group, group_weights, scale in ((customers, weights, 25), (new_customers, drive_weights, 10)):
            probabilities = group_weights * (dates.year == year)
            purchase_dates = random.choice(dates, len(group), p=probabilities / probabilities.sum())
            amounts = 5 * np.ceil(scale * (1 + random.pareto(1.4, len(group))) / 5)
            frames.append(pd.DataFrame({"customer": group, "date": purchase_dates, "amount": amounts.clip(max=9000)}))
        customers = np.append(customers, new_customers)
    return pd.concat(frames, ignore_index=True)


def simulate_bursty_shop(seed: int) -> pd.DataFrame:
    """Two years in which each mailing multiplies the orders, with an effect that decays over a few days."""
    random = np.random.default_rng(seed)
    day_count = 2 * YEAR_DAYS
    mailings = (random.random(day_count) < 1 / 25) * random.lognormal(2, 0.8, day_count)
    bursts = np.convolve(mailings, np.exp(-np.arange(30) / 5))[:day_count]
    orders = _simulate_orders(random, 6 * (1 + bursts) * random.lognormal(0, 0.5, day_count), customer_count=4000)
    return orders.assign(amount=random.lognormal(3.5, 1, len(orders)).round(2)).drop(columns="basket")


def simulate_young_shop(seed: int) -> pd.DataFrame:
    """Four months of occasional trial orders of 1.00 by the staff, and then 14 months of growing trade."""
    random = np.random.default_rng(seed)
    trial_days = 120
    trials = _simulate_orders(random, np.full(trial_days, 0.15), customer_count=12)
    rates = np.append(np.zeros(trial_days), np.linspace(4, 14, 425))
    orders = _simulate_orders(random, rates, customer_count=1500)
    orders = orders.assign(customer=orders.customer + 100, amount=random.lognormal(4.3, 0.7, len(orders)).round(2))
    return pd.concat([trials.assign(amount=1.0), orders], ignore_index=True).drop(columns="basket")


def simulate_token_lines(seed: int) -> pd.DataFrame:
    """500 days, in which a line for insurance ends on day 300, and two identical lines for bags begin on day 420."""
    random = np.random.default_rng(seed)
    orders = _simulate_orders(random, np.full(500, 25), customer_count=2500)
    products = random.integers(0, PRODUCT_COUNT, len(orders))
    goods = orders.assign(product=products, amount=random.lognormal(4.3, 0.6, PRODUCT_COUNT).round(2)[products])
    days = (orders.date - FIRST_DATE).dt.days
    insurance = orders[days < 300].assign(product=PRODUCT_COUNT, amount=1.95)
    bags = orders[days >= 420].assign(product=PRODUCT_COUNT + 1, amount=0.1)
    return pd.concat([goods, insurance, bags, bags], ignore_index=True)


def simulate_wholesaler(seed: int) -> pd.DataFrame:
    """Two years of weekday orders, each of either a few pallets or of up to hundreds of small lines."""
    random = np.random.default_rng(seed)
    dates = pd.date_range(FIRST_DATE, periods=2 * YEAR_DAYS)
    orders = _simulate_orders(random, 7 * (dates.day_of_week < 5), customer_count=250)
    line_counts = np.ceil(random.lognormal(1.5, 1.4, len(orders))).clip(max=400).astype(int)
    order_quantities = random.lognormal(4, 1.2, len(orders)) / line_counts
    lines = orders.loc[orders.index.repeat(line_counts)].reset_index(drop=True)
    quantities = np.ceil(order_quantities[lines.basket] * random.lognormal(0, 0.5, len(lines)))
    prices = random.lognormal(1.5, 1, 2000).round(2)
    products = random.integers(0, len(prices), len(lines))
    return lines.assign(product=products, quantity=quantities, amount=(quantities * prices[products]).round(2))


SIMULATED_SHOPS: dict[str, Callable[[int], pd.DataFrame]] = {
    "Annual buyers": simulate_annual_buyers,
    "Bursty": simulate_bursty_shop,
    "Young": simulate_young_shop,
    "Token lines": simulate_token_lines,
    "Wholesale": simulate_wholesaler,
}


def _simulate_orders(random: np.random.Generator, daily_rates: np.ndarray, customer_count: int) -> pd.DataFrame:
    """Draw a Poisson number of orders for each day, from customers whose purchase rates differ."""
    days = np.repeat(np.arange(len(daily_rates)), random.poisson(daily_rates))
    probabilities = random.dirichlet(np.full(customer_count, 0.8))
    customers = random.choice(customer_count, len(days), p=probabilities)
    dates = FIRST_DATE + pd.to_timedelta(days, "D")
    return pd.DataFrame({"customer": 1000 + customers, "date": dates, "basket": np.arange(len(days))})
