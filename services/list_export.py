"""Writes a campaign's two lists in their published formats."""

from functools import partial

from tillwise.analysis.campaign.members import list_propensity_columns
from tillwise.schemas.campaign_tables import ListRow
from tillwise.schemas.references import Ref
from tillwise.storage import store
from tillwise.storage.spreadsheet import write_csv

CSV_DECIMALS = {"score": 6, "expected_spend": 2, "expected_gain": 4, "coupon_cost": 4}


def write_list_files(targets: Ref[ListRow], control: Ref[ListRow], slates: Ref | None) -> dict[str, Ref]:
    """Add any offers to both lists. Return each as CSV, and as Parquet, which holds the ids without escaping."""
    if slates is not None:
        offers = store.read_frame(slates)
        targets = store.write_table(store.read_frame(targets).merge(offers, how="left"), ListRow)
        control = store.write_table(store.read_frame(control).merge(offers, how="left"), ListRow)
    target_table = store.read_frame(targets)
    target_rows = target_table.drop(columns=["chance", *list_propensity_columns(target_table)]).round(CSV_DECIMALS)
    control_rows = store.read_frame(control, ["customer"])
    return {
        "targets.csv": store.write_file(partial(write_csv, target_rows)),
        "control.csv": store.write_file(partial(write_csv, control_rows)),
        "targets.parquet": targets,
        "control.parquet": control,
    }
