"""Lists every file that a run may publish, with its schema and the column that holds customer ids."""

from dataclasses import dataclass

from tillwise.schemas import (
    campaign_tables,
    choice_tables,
    customer_base,
    ledger_records,
    offers,
    profile_tables,
    study_tables,
    uplift_records,
)
from tillwise.schemas.base import Schema
from tillwise.schemas.references import Ref


@dataclass(frozen=True)
class Output:
    """A published file.

    Attributes:
        schema: Its pandera model, or None if it is not a Parquet table.
        id_column: The column of customer ids, or None if it has none.
    """

    schema: type[Schema] | None = None
    id_column: str | None = None


OUTPUTS = {
    "report.html": Output(),
    "sales-by-day.parquet": Output(ledger_records.SalesByDay),
    "set-aside.csv": Output(id_column="customer"),
    "suspect-cards.csv": Output(id_column="customer"),
    "suspect-lines.csv": Output(id_column="customer"),
    # The threshold study
    "profiles.parquet": Output(profile_tables.PublishedProfile, id_column="customer"),
    "thresholds.parquet": Output(study_tables.Threshold),
    "backtest.parquet": Output(study_tables.Backtest),
    "study/cells.parquet": Output(study_tables.Cell),
    "study/coefficients.parquet": Output(study_tables.Coefficient),
    "study/coming_thresholds.parquet": Output(study_tables.Threshold),
    "study/components.parquet": Output(profile_tables.Component),
    "study/correlations.parquet": Output(profile_tables.Correlation),
    "study/curves.parquet": Output(study_tables.Outcome),
    "study/revenues.parquet": Output(study_tables.Revenue),
    # The target list
    "targets.csv": Output(id_column="customer"),
    "control.csv": Output(id_column="customer"),
    "targets.parquet": Output(campaign_tables.ListRow, id_column="customer"),
    "control.parquet": Output(campaign_tables.ListRow, id_column="customer"),
    "scores.parquet": Output(campaign_tables.CustomerScore, id_column="customer"),
    "campaign/responders.parquet": Output(uplift_records.Responders),
    "campaign/stores.parquet": Output(campaign_tables.StoreTotals),
    "campaign/calibration.parquet": Output(campaign_tables.Calibration),
    "campaign/drivers.parquet": Output(campaign_tables.Driver),
    "campaign/policies.parquet": Output(campaign_tables.PolicyResult),
    "campaign/segments.parquet": Output(campaign_tables.Segment),
    "campaign/sensitivity.parquet": Output(campaign_tables.Sensitivity),
    campaign_tables.SCENARIOS_FILE: Output(campaign_tables.Scenario),
    # The customer base
    customer_base.BUDGETS_FILE: Output(customer_base.AnnualBudget),
    customer_base.COHORTS_FILE: Output(customer_base.Cohort),
    customer_base.MIGRATION_FILE: Output(customer_base.StageMigration),
    customer_base.STAGES_FILE: Output(customer_base.StageValue),
    # The choice space
    "choice/buyers.parquet": Output(choice_tables.BuyerPoint, id_column="buyer"),
    "choice/recommendations.parquet": Output(choice_tables.Recommendation, id_column="customer"),
    "choice/buy_again.parquet": Output(offers.BuyAgain, id_column="customer"),
    "choice/clusters.parquet": Output(choice_tables.Cluster),
    "choice/cycles.parquet": Output(choice_tables.Cycle),
    "choice/dimensions.parquet": Output(choice_tables.DimensionTrial),
    "choice/line.parquet": Output(choice_tables.LinePair),
    "choice/neighbours.parquet": Output(choice_tables.Neighbour),
    "choice/nothing.parquet": Output(choice_tables.NothingPoint),
    "choice/products.parquet": Output(choice_tables.ProductPoint),
    # The offers
    "coupons.parquet": Output(offers.CouponAssignment, id_column="customer"),
    "offers/categories.parquet": Output(offers.OfferedCategory),
    "coupon-use.parquet": Output(offers.CouponUse),
    "coupon-products.parquet": Output(offers.CoveredProduct),
    "offers/products.parquet": Output(offers.OfferedProduct),
}
ID_COLUMNS = {name: output.id_column for name, output in OUTPUTS.items() if output.id_column}


def validate_output(name: str, ref: Ref) -> None:
    """Reject a file that is not in `OUTPUTS` or was not validated against its schema, since erasure would miss it.

    Raises:
        KeyError: `name` is not registered.
        ValueError: `ref` was written with another schema.
    """
    schema = OUTPUTS[name].schema
    expected_schema_name = schema.__name__ if schema else None
    if ref.schema != expected_schema_name:
        raise ValueError(f"{name} is registered as {expected_schema_name}, and was written as {ref.schema}.")
