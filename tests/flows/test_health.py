"""Tests the health check and the guards in a run, and that the library computes the same profiles."""

import pandas as pd
import pytest
from click.testing import CliRunner
from flow_runner import run_pipeline
from simulated_sales import convert_to_cents, drop_rows, is_between, simulate_year

from tillwise.cli.check import check
from tillwise.library import profile_customers
from tillwise.runtime.errors import UserError

pytestmark = pytest.mark.slow

SALES = simulate_year(500)
SETTINGS = f"""country = "JP"
[transactions]
path = "sales.csv"
columns = {{ {", ".join(f'{name} = "{name}"' for name in SALES)} }}
[periods]
length = "12 weeks"
[study]
scorers = ["lrm"]
top_percents = [10]
[campaign]
uplift_bad = 0.01
uplift_good = 0.05
cost_per_contact = 1
margin = 1.0
"""


def write_shop(directory, sales, extra_settings="", name="tillwise.toml"):
    sales.to_csv(directory / "sales.csv", index=False)
    (directory / name).write_text(SETTINGS + extra_settings)
    return directory / name


def test_damage_stops_a_run_and_a_check_until_its_days_are_accepted(tmp_path, monkeypatch):
    monkeypatch.setattr("tillwise.cli.check.tune_process", lambda: None)
    sales = convert_to_cents(SALES, is_between(SALES, "11-01", "11-30"))
    with pytest.raises(UserError, match="from 2023-11-01 to 2023-11-30") as raised:
        run_pipeline(write_shop(tmp_path, sales))
    assert str(CliRunner().invoke(check, [str(tmp_path / "tillwise.toml")]).exception) == str(raised.value)
    settings_file = write_shop(tmp_path, sales, '[health]\naccepted_days = ["2023-11-01 to 2023-11-30"]')
    assert "no odd days" in CliRunner().invoke(check, [str(settings_file)]).output
    assert run_pipeline(settings_file).status == "done"


def test_an_unattended_run_needs_more_sales_than_the_last_run_of_its_settings_file(tmp_path):
    earlier_sales = SALES[SALES.date < "2023-12-10"].sort_values("date")
    run_pipeline(write_shop(tmp_path, earlier_sales[:-5]), unattended=True)
    assert run_pipeline(write_shop(tmp_path, earlier_sales), unattended=True).status == "done"  # the complete file
    assert run_pipeline(write_shop(tmp_path, earlier_sales, name="other.toml"), unattended=True).status == "done"
    late_return = earlier_sales.tail(1).assign(date=pd.Timestamp("2023-12-15"), amount=-1)
    with pytest.raises(UserError, match="already had them up to 2023-12-09"):
        run_pipeline(write_shop(tmp_path, pd.concat([earlier_sales, late_return])), unattended=True)
    with pytest.raises(UserError, match="no sales from 2023-12-12 to 2023-12-15"):
        run_pipeline(write_shop(tmp_path, drop_rows(SALES, is_between(SALES, "12-12", "12-15"))), unattended=True)


def test_the_library_profiles_as_a_run_does(tmp_path):
    sales = SALES[SALES.date >= "2023-02-12"]
    closed_days = [f"{day:%F}" for day in pd.date_range("2023-01-30", "2023-02-11")]
    run = run_pipeline(write_shop(tmp_path, sales, f"[calendar]\nclosed_days = [{', '.join(closed_days)}]"))
    profiles = profile_customers(sales, length="12 weeks", country="JP", closed_days=closed_days)
    assert profiles.periods == run.study.periods
    for period, rows in pd.read_parquet(run.run_dir / "profiles.parquet").groupby("period"):
        pd.testing.assert_frame_equal(profiles.unscaled[period], rows.set_index("customer").drop(columns="period"))
    pd.testing.assert_frame_equal(profiles.components, pd.read_parquet(run.run_dir / "study/components.parquet"))
