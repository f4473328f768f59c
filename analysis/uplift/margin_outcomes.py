"""Expresses campaign outcomes as spend at the member's usual margin, if the sales have costs.

The model predicts incremental spend, which the gains multiply by the customer's margin. A campaign may also move
purchases to goods of another margin. So the outcome gains the spend that would earn that change at the shop's margin:

    outcome = spend + (costed margin − usual margin × costed spend) ÷ shop's margin

The usual margin is the member's own before the campaign, so the added term is 0 on average if the mix is unchanged.
"""

import numpy as np
import pandas as pd

from tillwise.analysis.ledger.margins import COSTED_COLUMNS
from tillwise.analysis.uplift.visit_matrix import Snapshots, VisitMatrix

MIN_SHOP_MARGIN = 0.05  # bounds the noise that the division adds
OUTCOME_COLUMNS = ("outcome_spend", "follow_up_spend")


def adjust_outcomes_for_margin(
    examples: pd.DataFrame,
    visits: pd.DataFrame,
    customers: np.ndarray,
    snapshots: Snapshots,
    *,
    shop_margin: float,
    time_scale_days: int,
) -> pd.DataFrame:
    """Return `examples` with adjusted outcomes, and with `discount` scaled by its effect on them.

    Args:
        examples: A `TrainingExample` table.
        visits: The bucket's `Visit` or `GoalVisit` table, with the `COSTED_COLUMNS`.
        customers: Its sorted customer codes.
        snapshots: Begins with one snapshot for each row of `examples`.
        shop_margin: The gross margin of all costed lines, as a fraction of their amount.
        time_scale_days: As for `VisitMatrix.compute_sums`.
    """
    prefix = "goal_" if "goal_spend" in visits else ""
    sums = {}
    for name in ("spend", *COSTED_COLUMNS):
        matrix = VisitMatrix(visits.assign(spend=visits[prefix + name]), customers)
        sums[name] = pd.DataFrame(matrix.compute_sums(snapshots, time_scale_days)._asdict())[: len(examples)]
    costed_spend = sums["costed_spend"]
    costed_margin = sums["costed_margin"]
    past_costed_spend = costed_spend.long_term_spend.where(costed_spend.long_term_spend > 0)
    usual_margin = (costed_margin.long_term_spend / past_costed_spend).clip(-1, 1).fillna(shop_margin)
    divisor = max(shop_margin, MIN_SHOP_MARGIN)

    columns = {}
    for name in OUTCOME_COLUMNS:
        margin_change = costed_margin[name] - usual_margin * costed_spend[name]
        columns[name] = examples[name] + (margin_change / divisor).to_numpy(np.float32)
    if "discount" in examples:  # a discount on a costed line is lost from the margin in full
        costed_share = (costed_spend.long_term_spend / sums["spend"].long_term_spend).clip(0, 1).fillna(1)
        columns["discount"] = examples.discount * (1 + costed_share * (1 - usual_margin) / divisor).to_numpy()
    return examples.assign(**columns)
