"""Measures the coverage of `measure`'s 95% interval, and its width relative to a plain difference of means.

    python -m benchmarks.coverage [--shops 4] [--draws 250]

Each simulated drugstore runs for a year, and its top customers by spend are selected for the next quarter. The
simulator gives each customer's spend with and without a contact, so the true lift of any assignment is known.
"""

import argparse
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa

from benchmarks.harness import print_table
from tillwise.analysis.measurement.lift import estimate_lift
from tillwise.analysis.measurement.spend import HISTORY_COLUMNS, SpendMatrix
from tillwise.analysis.simulation.drugstore import Drugstore, Promotion
from tillwise.config.simulation import FIRST_DAY, PAPER_LAST_DAY
from tillwise.schemas.ledger_records import MONEY_UNIT
from tillwise.schemas.periods import to_day

START = date(2003, 7, 1)
END = date(2003, 9, 30)
QUARTERS_PER_YEAR = 4
UPLIFT = 0.05
CONTROL_SHARE = 0.1
ADAPTIVE_PROPENSITY_RANGE = (0.97, 0.02)  # from the first of the list to the last
DESIGNS = ("fixed", "adaptive")
LIST_SIZES = (300, 6000)


def simulate_customers(seed: int) -> pd.DataFrame:
    """Return the top customers in descending order, with their history, untreated `spend` and treatment `effect`."""
    shop = Drugstore(seed=seed)
    promotion = Promotion(shop.list_customers(PAPER_LAST_DAY).card.astype(str).tolist(), START, END, UPLIFT)
    lines = (
        pa.concat_tables(lines for _, lines in shop.simulate_sales(FIRST_DAY, END, [promotion])).drop_null().to_pandas()
    )
    lines["day"] = lines.sold_at.to_numpy().astype("datetime64[D]").astype(int)
    visits = lines[~lines.promoted].groupby(["card", "day"], as_index=False).amount.sum()
    visits = visits.assign(customer=visits.card, spend=visits.amount * MONEY_UNIT, purchases=visits.amount > 0)
    annual_spend = visits[visits.day < to_day(START)].groupby("card").amount.sum().nlargest(max(LIST_SIZES))
    effects = lines[lines.promoted].groupby("card").amount.sum().reindex(annual_spend.index, fill_value=0)
    customers = SpendMatrix(visits).sum_by_member(annual_spend.index.to_numpy(), to_day(START), to_day(END))
    return customers.assign(expected_spend=annual_spend.to_numpy() / QUARTERS_PER_YEAR, effect=effects.to_numpy())


def simulate_campaign(
    members: pd.DataFrame, design: str, has_effect: bool, rng: np.random.Generator
) -> dict[str, float]:
    """Draw one control group, and compare the estimated interval with the true lift."""
    propensity = None
    is_treated = pd.Series(rng.permutation(len(members)) >= CONTROL_SHARE * len(members))
    if design == "adaptive":
        propensity = pd.Series(np.linspace(*ADAPTIVE_PROPENSITY_RANGE, len(members)))
        is_treated = rng.random(len(members)) < propensity
    effects = members.effect.where(is_treated & has_effect, 0)
    true_lift = effects[is_treated].mean()
    spend = members.spend + effects
    adjusted = estimate_lift(
        spend, is_treated, members[["expected_spend", *HISTORY_COLUMNS]], propensity=propensity
    ).interval
    unadjusted = estimate_lift(spend, is_treated, propensity=propensity).interval
    return {
        "is_covered": adjusted.low <= true_lift <= adjusted.high,
        "half_width": adjusted.high - adjusted.value,
        "width_reduction": 1 - (adjusted.high - adjusted.low) / (unadjusted.high - unadjusted.low),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--shops", type=int, default=4)
    parser.add_argument("--draws", type=int, default=250, help="campaigns for each shop, list size and uplift")
    arguments = parser.parse_args()
    rng = np.random.default_rng(0)
    results = pd.DataFrame(
        {
            "design": design,
            "list_size": list_size,
            "uplift": uplift,
            **simulate_campaign(customers.head(list_size), design, uplift > 0, rng),
        }
        for customers in map(simulate_customers, range(arguments.shops))
        for design in DESIGNS
        for list_size in LIST_SIZES
        for uplift in (0, UPLIFT)
        for _ in range(arguments.draws)
    )
    print_table(
        [
            {
                "Assignment": design,
                "Chosen": f"{list_size:,}",
                "Uplift": f"{uplift:.0%}",
                "Campaigns": f"{len(rows):,}",
                "Interval holds the truth": f"{rows.is_covered.mean():.1%}",
                "Half-width": f"¥{rows.half_width.mean():,.0f}",
                "Narrower than without covariates by": f"{rows.width_reduction.mean():.0%}",
            }
            for (design, list_size, uplift), rows in results.groupby(["design", "list_size", "uplift"])
        ]
    )


if __name__ == "__main__":
    main()
