"""Simulates a Japanese drugstore chain, like the one of Mizuno et al.

It is calibrated to the paper's description of its data: 64,453 customers, 2,362,163 lines and ¥1.56 billion in a year,
the mean spends of table 4.2, and about 30% of a quarter's buyers making seven purchases or more. It is not calibrated
to anything that the pipeline estimates.

Each day and each year's cohort have their own random stream. So a longer date range leaves the earlier days unchanged,
a campaign only adds or moves visits, and memory grows with customers and not with lines.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from enum import IntEnum

import holidays
import numpy as np
import pandas as pd
import pyarrow as pa

from tillwise.analysis.simulation.product_catalog import (
    FEMALE_SHARE,
    TASTE_COUNT,
    ProductCatalog,
    compute_extra_quantity,
    encode_segments,
)
from tillwise.analysis.simulation.responders import Promotion, flag_responders
from tillwise.config.simulation import FIRST_DAY, PAPER_CUSTOMERS
from tillwise.schemas.periods import to_day

type Columns = dict[str, np.ndarray]

DAYS_PER_YEAR = 365
FIRST_CUSTOMER_ID = 2_000_000_001
ANONYMOUS = -1
NO_PROMOTION = -1

# Each pair is for regular and for transient customers. Each kind joins as fast as it churns, so the size is stable.
INITIAL_CUSTOMER_SHARES = np.array([0.535, 0.172])  # of the customers who buy in the first year
MEAN_LIFETIME_DAYS = np.array([7.0, 0.65]) * DAYS_PER_YEAR
MEDIAN_VISITS_PER_DAY = np.array([4.85, 1.5]) / 91

LOG_VISIT_RATE_SD = 0.69
LOG_BASKET_SIZE_SD = 0.5
MAX_Z_SCORE = 2.6  # truncates both of those
MEDIAN_EXTRA_LINES = 1.18
LOG_RATE_CYCLE_AMPLITUDE = 0.45  # a customer's visit rate rises and falls over months
TRAFFIC_BY_MONTH = (1.03, 1.04, 1.09, 0.99, 0.97, 0.96, 0.99, 0.96, 0.95, 0.96, 0.97, 1.1)
LOG_DAILY_TRAFFIC_SD = 0.06
MISSING_GENDER_SHARE = 0.01
MISSING_AGE_SHARE = 0.04

FAVOURITE_COUNT = 6
FAVOURITE_SHARE = 0.3  # of the lines
ANONYMOUS_SHARE = 0.03  # of the visits
RETURN_SHARE = 0.003  # of the lines
MAX_RETURN_DAYS = 14
OPENING_MINUTE = 9 * 60
CLOSING_MINUTE = 21 * 60
DISCOUNTED_SHARE = 0.1  # of the products on any day
DISCOUNT_RATE = 0.2
HOME_BRANCH_SHARE = 0.85  # of a customer's visits; the others go to any branch


class Stream(IntEnum):
    """Keys of the independent random streams. Changing a value changes the simulated data."""

    PRODUCTS = 0
    COHORT = 1
    SALES = 2
    PROMOTED_SALES = 3
    HOME_BRANCHES = 4
    BRANCH_VISITS = 5
    DISPLACED_VISITS = 6


class Drugstore:
    """A simulated shop whose first year starts on 1 July 2002.

    Args:
        customers: About how many customers buy in the first year.
        seed: Selects the shop.
        branches: If positive, the same sales also have a `branch` column with this many values.

    >>> shop = Drugstore(customers=500, seed=1)
    >>> day, lines = next(shop.simulate_sales(date(2002, 7, 1), date(2002, 7, 31)))
    >>> lines.column_names
    ['card', 'sold_at', 'receipt', 'product', 'quantity', 'amount', 'promoted', 'promotion']
    """

    def __init__(self, customers: int = PAPER_CUSTOMERS, seed: int = 0, branches: int = 0) -> None:
        self._customer_count = customers
        self._seed = seed
        self._branch_count = branches
        self._catalog = ProductCatalog(self._create_rng(Stream.PRODUCTS))
        self._prices = self._catalog.products.price.to_numpy()
        self._holidays = holidays.country_holidays("JP")
        self._cohorts: list[Columns] = []
        self._traits: Columns = {}

    def list_products(self, *, brands: bool = False) -> pd.DataFrame:
        """List each product's id, name, category and price, and its brand if `brands`."""
        return self._catalog.products if brands else self._catalog.products.drop(columns="brand")

    def list_customers(self, last_day: date) -> pd.DataFrame:
        """List the id, gender and age of all who joined by `last_day`. A few genders and ages are missing."""
        elapsed_days = (last_day - FIRST_DAY).days
        traits = self._get_traits(elapsed_days)
        genders = pd.Series(np.where(traits["is_female"], "F", "M"))
        ages = pd.Series(traits["age"], dtype="Int64")
        customers = pd.DataFrame(
            {
                "card": FIRST_CUSTOMER_ID + np.arange(len(ages)),
                "gender": genders.mask(traits["missingness_draw"] < MISSING_GENDER_SHARE),
                "age": ages.mask(traits["missingness_draw"] < MISSING_AGE_SHARE),
            }
        )
        return customers[traits["join_day"] <= elapsed_days]

    def simulate_sales(
        self, first_day: date, last_day: date, promotions: Sequence[Promotion] = ()
    ) -> Iterator[tuple[date, pa.Table]]:
        """Yield each day with its sales lines.

        Two columns hold the ground truth: `promoted` flags the lines that a promotion caused, and `promotion` is its
        index in `promotions`, or −1.
        """
        first_elapsed = (first_day - FIRST_DAY).days
        last_elapsed = (last_day - FIRST_DAY).days
        responders_by_promotion = [self._find_responders(promotion, last_day) for promotion in promotions]
        pending_returns: dict[int, list[Columns]] = defaultdict(list)
        for elapsed_days in range(max(0, first_elapsed - MAX_RETURN_DAYS), last_elapsed + 1):
            day = FIRST_DAY + timedelta(elapsed_days)
            rng = self._create_rng(Stream.SALES, elapsed_days)
            probabilities, probabilities_without_churn = self._draw_visit_probabilities(day, rng)
            visitors = np.flatnonzero(rng.random(len(probabilities)) < probabilities)
            purchases = self._draw_baskets(visitors, day, rng)
            absentees = self._draw_absentees(day, promotions, responders_by_promotion)
            for delay, returned_lines in _draw_returns(purchases, rng):
                pending_returns[elapsed_days + delay].append(_drop_customers(returned_lines, absentees))
            parts = [_drop_customers(purchases, absentees), *pending_returns.pop(elapsed_days, [])]

            rng = self._create_rng(Stream.PROMOTED_SALES, elapsed_days)
            for promotion_index, promotion in enumerate(promotions):
                if not promotion.first_day <= day <= promotion.last_day:
                    continue
                responders = responders_by_promotion[promotion_index]
                responders = responders[responders < len(probabilities)]
                baseline = probabilities_without_churn if promotion.is_win_back else probabilities
                early_visit_rates = promotion.early_visit_rate * (1 - ANONYMOUS_SHARE) * probabilities[responders]
                extra_visit_counts = rng.poisson(promotion.uplift * baseline[responders] + early_visit_rates)
                parts.append(self._draw_baskets(np.repeat(responders, extra_visit_counts), day, rng, promotion_index))
            if elapsed_days >= first_elapsed:
                yield day, _build_sales_table(parts, day)

    def compute_true_effect(self, promotion: Promotion) -> pd.Series:
        """Return the expected extra spend in yen that the promotion's uplift causes, indexed by its customer ids."""
        responders = self._find_responders(promotion, promotion.last_day)
        favourite_amounts = self._catalog.line_amounts[self._traits["favourites"][responders]].mean(axis=1)
        effects = np.zeros(len(responders))
        for day in pd.date_range(promotion.first_day, promotion.last_day).date:
            rng = self._create_rng(Stream.SALES, (day - FIRST_DAY).days)
            probabilities, probabilities_without_churn = self._draw_visit_probabilities(day, rng)
            baseline = probabilities_without_churn if promotion.is_win_back else probabilities
            other_amounts = self._catalog.compute_mean_line_amounts(day.month)[self._traits["segment"][responders]]
            line_amounts = FAVOURITE_SHARE * favourite_amounts + (1 - FAVOURITE_SHARE) * other_amounts
            line_amounts *= 1 - DISCOUNTED_SHARE * DISCOUNT_RATE
            has_joined = responders < len(baseline)
            effects[has_joined] += baseline[responders[has_joined]] * line_amounts[has_joined]
        effects *= promotion.uplift * (1 + self._traits["extra_lines"][responders])
        responder_ids = (FIRST_CUSTOMER_ID + responders).astype(str)
        return pd.Series(effects, responder_ids).reindex(promotion.customer_ids, fill_value=0.0)

    def _find_responders(self, promotion: Promotion, last_day: date) -> np.ndarray:
        """Return the indices of the contacted customers who respond."""
        traits = self._get_traits((last_day - FIRST_DAY).days)
        customer_ids = pd.to_numeric(pd.Series(promotion.customer_ids), errors="coerce").to_numpy(float)
        is_contacted = np.isin(np.arange(len(traits["age"])), customer_ids - FIRST_CUSTOMER_ID)
        return np.flatnonzero(is_contacted & flag_responders(promotion, traits, self._catalog.products.category))

    def _draw_absentees(
        self, day: date, promotions: Sequence[Promotion], responders_by_promotion: Sequence[np.ndarray]
    ) -> np.ndarray:
        """Return the indices of the customers whose visit on `day`, if any, an earlier promotion has pulled forward."""
        absentees = [np.empty(0, int)]
        for promotion, responders in zip(promotions, responders_by_promotion, strict=True):
            if promotion.displaces_visits_on(day):
                rng = self._create_rng(Stream.DISPLACED_VISITS, day.toordinal(), promotion.first_day.toordinal())
                draws = rng.random(responders.max(initial=0) + 1)
                absentees.append(responders[draws[responders] < promotion.pull_forward])
        return np.concatenate(absentees)

    def _create_rng(self, *key: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self._seed, spawn_key=key))

    def _get_traits(self, elapsed_days: int) -> Columns:
        """Return the traits of everybody who joins by the end of that day's year, in the order of their ids."""
        year_count = elapsed_days // DAYS_PER_YEAR + 1
        while len(self._cohorts) < year_count:
            self._cohorts.append(self._draw_cohort(len(self._cohorts)))
            self._traits = _concatenate_columns(self._cohorts)
        customer_count = sum(len(cohort["age"]) for cohort in self._cohorts[:year_count])
        return {name: values[:customer_count] for name, values in self._traits.items()}

    def _draw_cohort(self, year_index: int) -> Columns:
        """Draw that year's new customers. The first cohort begins with those who were already customers."""
        rng = self._create_rng(Stream.COHORT, year_index)
        active_counts = self._customer_count * INITIAL_CUSTOMER_SHARES
        existing_counts = active_counts if year_index == 0 else np.zeros(2)
        new_counts = active_counts * DAYS_PER_YEAR / MEAN_LIFETIME_DAYS
        existing_kinds = rng.permutation(np.repeat([0, 1], np.round(existing_counts).astype(int)))
        new_kinds = rng.permutation(np.repeat([0, 1], np.round(new_counts).astype(int)))
        kinds = np.concatenate([existing_kinds, new_kinds])
        count = len(kinds)
        new_join_days = year_index * DAYS_PER_YEAR + np.sort(rng.integers(DAYS_PER_YEAR, size=len(new_kinds)))
        join_days = np.concatenate([np.full(len(existing_kinds), -1), new_join_days])
        is_female = rng.random(count) < FEMALE_SHARE
        ages = (16 + 72 * rng.beta(2.2, 3.4, count)).astype(int)
        segments = encode_segments(is_female, ages, rng.integers(TASTE_COUNT, size=count))
        favourite_segments = np.repeat(segments[:, None], FAVOURITE_COUNT, axis=1)
        cycle_day_range = (DAYS_PER_YEAR / 2, 4 * DAYS_PER_YEAR)
        return {
            "join_day": join_days,
            "churn_day": join_days + rng.exponential(MEAN_LIFETIME_DAYS[kinds]),
            "is_female": is_female,
            "age": ages,
            "missingness_draw": rng.random(count),
            "segment": segments,
            "favourites": self._catalog.draw_products(favourite_segments, None, rng).astype(np.int16),
            "visit_rate": MEDIAN_VISITS_PER_DAY[kinds] * _draw_truncated_lognormal(LOG_VISIT_RATE_SD, count, rng),
            "extra_lines": MEDIAN_EXTRA_LINES * _draw_truncated_lognormal(LOG_BASKET_SIZE_SD, count, rng),
            "weekend_multiplier": rng.lognormal(np.where(ages < 60, 0.35, 0), 0.5),
            "cycle_frequency": (2 * np.pi / rng.uniform(*cycle_day_range, count)).astype(np.float32),
            "cycle_phase": rng.uniform(0, 2 * np.pi, count).astype(np.float32),
            # The skew makes the first branches the largest.
            "branch_quantile": self._create_rng(Stream.HOME_BRANCHES, year_index).beta(1, 1.4, count),
        }

    def _draw_visit_probabilities(self, day: date, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return each customer's probability of a visit, and what it would be without churn.

        An id is issued at the checkout, so a new customer always visits on the day that they join.
        """
        elapsed_days = (day - FIRST_DAY).days
        traits = self._get_traits(elapsed_days)
        is_day_off = day.weekday() >= 5 or day in self._holidays
        day_multiplier = traits["weekend_multiplier"] if is_day_off else 1
        weekday_factor = day_multiplier * 7 / (5 + 2 * traits["weekend_multiplier"])
        cycle = np.sin(traits["cycle_frequency"] * elapsed_days + traits["cycle_phase"])
        cycle_factor = np.exp(LOG_RATE_CYCLE_AMPLITUDE * cycle)
        traffic_factor = TRAFFIC_BY_MONTH[day.month - 1] * rng.lognormal(0, LOG_DAILY_TRAFFIC_SD)
        without_churn = np.minimum(traits["visit_rate"] * cycle_factor * weekday_factor * traffic_factor, 1)
        is_active = (traits["join_day"] <= elapsed_days) & (elapsed_days < traits["churn_day"])
        return np.where(traits["join_day"] == elapsed_days, 1, without_churn * is_active), without_churn

    def _draw_baskets(
        self, visitors: np.ndarray, day: date, rng: np.random.Generator, promotion_index: int = NO_PROMOTION
    ) -> Columns:
        """Draw the lines of one visit for each customer index in `visitors`."""
        traits = self._traits
        visit_count = len(visitors)
        visit_index = np.repeat(np.arange(visit_count), 1 + rng.poisson(traits["extra_lines"][visitors]))
        customer_index = visitors[visit_index]
        line_count = len(visit_index)

        favourite_index = rng.integers(FAVOURITE_COUNT, size=line_count)
        product_index = traits["favourites"][customer_index, favourite_index].astype(np.int64)
        is_other_product = rng.random(line_count) >= FAVOURITE_SHARE
        other_segments = traits["segment"][customer_index[is_other_product]]
        product_index[is_other_product] = self._catalog.draw_products(other_segments, day.month, rng)

        prices = self._prices[product_index]
        quantities = 1 + rng.poisson(compute_extra_quantity(prices))
        is_discounted = rng.random(len(self._prices)) < DISCOUNTED_SHARE
        discounted_prices = (prices * (1 - DISCOUNT_RATE) + 1e-6).astype(int)
        is_anonymous = (rng.random(visit_count) < ANONYMOUS_SHARE) & (promotion_index == NO_PROMOTION)
        lines = {
            "customer_index": np.where(is_anonymous[visit_index], ANONYMOUS, customer_index),
            "visit_index": visit_index,
            "minute": rng.integers(OPENING_MINUTE, CLOSING_MINUTE, size=visit_count)[visit_index],
            "product": self._catalog.products["product"].to_numpy()[product_index],
            "quantity": quantities,
            "amount": quantities * np.where(is_discounted[product_index], discounted_prices, prices),
            "promotion": np.full(line_count, promotion_index, np.int32),
        }
        if self._branch_count:
            branch_rng = self._create_rng(Stream.BRANCH_VISITS, (day - FIRST_DAY).days, promotion_index + 1)
            is_at_home_branch = branch_rng.random(visit_count) < HOME_BRANCH_SHARE
            other_quantiles = branch_rng.random(visit_count)
            quantiles = np.where(is_at_home_branch, traits["branch_quantile"][visitors], other_quantiles)
            lines["branch"] = (quantiles * self._branch_count).astype(int)[visit_index]
        return lines


def _draw_truncated_lognormal(log_sd: float, count: int, rng: np.random.Generator) -> np.ndarray:
    return np.exp(log_sd * rng.normal(size=count).clip(max=MAX_Z_SCORE))


def _draw_returns(purchases: Columns, rng: np.random.Generator) -> Iterator[tuple[int, Columns]]:
    """Yield a delay in days, and the negated lines that are returned after it."""
    returned_rows = np.flatnonzero(rng.random(len(purchases["amount"])) < RETURN_SHARE)
    delays = rng.integers(1, MAX_RETURN_DAYS + 1, len(returned_rows))
    for delay in np.unique(delays):
        lines = {name: values[returned_rows[delays == delay]] for name, values in purchases.items()}
        yield int(delay), lines | {"quantity": -lines["quantity"], "amount": -lines["amount"]}


def _drop_customers(lines: Columns, customer_indices: np.ndarray) -> Columns:
    if not len(customer_indices):
        return lines
    is_kept = ~np.isin(lines["customer_index"], customer_indices)
    return {name: values[is_kept] for name, values in lines.items()}


def _concatenate_columns(parts: Sequence[Columns]) -> Columns:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _build_sales_table(parts: Sequence[Columns], day: date) -> pa.Table:
    """Sort the day's lines by time, and give each visit its own receipt number."""
    lines = _concatenate_columns(parts)
    part_index = np.repeat(np.arange(len(parts)), [len(part["amount"]) for part in parts])
    visit_keys = (lines["minute"] * len(parts) + part_index) << 32 | lines["visit_index"]
    order = np.argsort(visit_keys, kind="stable")
    lines = {name: values[order] for name, values in lines.items()}
    receipt_numbers = np.cumsum(np.diff(visit_keys[order], prepend=-1) != 0)
    columns = {
        "card": pa.array(FIRST_CUSTOMER_ID + lines["customer_index"], mask=lines["customer_index"] == ANONYMOUS),
        "sold_at": pa.array((to_day(day) * 24 * 60 + lines["minute"]) * 60, pa.timestamp("s")),
        "receipt": to_day(day) * 10**6 + receipt_numbers,
    }
    if "branch" in lines:
        columns["branch"] = np.strings.add("S", (lines["branch"] + 1).astype(str))
    for name in ("product", "quantity", "amount"):
        columns[name] = lines[name]
    columns["promoted"] = lines["promotion"] != NO_PROMOTION
    columns["promotion"] = lines["promotion"]
    return pa.table(columns)
