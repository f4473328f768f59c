"""Time the uplift model against econml's causal forest, and the cost of twelve past campaigns in a run.

The trials are simulated: ten features, a control group of 20%, and an effect that is a step in one feature plus a ramp
in another. The error is the RMSE of the estimated effect, in standard deviations of the true effect.
"""

import os
import shutil
import tempfile
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import TILLWISE, Timing, measure_best_time, print_table, time_command
from benchmarks.peers import fit_causal_forest
from tillwise.config.simulation import PAPER_LAST_DAY
from tillwise.library import ResponseModel
from tillwise.sources.examples import write_drugstore

CAMPAIGN_COUNT = 12
CAMPAIGN_DAYS = 21
MEMBER_COUNT = 20_000
TREATED_SHARE = 0.8
FIT_REPEAT_COUNT = 2
RUN_REPEAT_COUNT = 3
RUN_OPTIONS = {"`run --only targeting`": ("--only", "targeting"), "`run`": ()}


def compare_with_causal_forest(row_count: int) -> dict[str, object]:
    rng = np.random.default_rng(0)
    inputs = pd.DataFrame(rng.normal(size=(row_count, 10)))
    is_treated = rng.random(row_count) < TREATED_SHARE
    true_effect = 0.3 * (inputs[0] > 0.5) + 0.1 * inputs[1].clip(-1, 1)
    outcome = np.exp(0.5 * inputs[2]) + inputs[3] + is_treated * true_effect + rng.normal(size=row_count)

    def fit_and_predict() -> pd.Series:
        model = ResponseModel().fit(inputs, outcome, group=np.where(is_treated, "letter", "control"))
        return model.predict(inputs).letter

    def format_result(seconds: float, effect: pd.Series | np.ndarray) -> str:
        error = np.sqrt(np.mean((effect - true_effect) ** 2)) / true_effect.std()
        return f"{seconds:.2f} s, error {error:.2f}"

    forest = fit_causal_forest(inputs.to_numpy(), outcome.to_numpy(), is_treated, repeat_count=FIT_REPEAT_COUNT)
    seconds = measure_best_time(fit_and_predict, FIT_REPEAT_COUNT)
    return {
        "Rows": f"{row_count:,}",
        "Causal forest": format_result(forest.seconds, forest.effect),
        "Tillwise": format_result(seconds, fit_and_predict()),
        "Faster": f"{forest.seconds / seconds:.1f}×",
    }


def time_cold_run(settings_path: Path, options: tuple[str, ...]) -> Timing:
    """Return the fastest of several runs, each without an output directory."""
    timings = []
    for _ in range(RUN_REPEAT_COUNT):
        shutil.rmtree(settings_path.parent / "tillwise-out", ignore_errors=True)
        timings.append(time_command([*TILLWISE, "run", settings_path, *options]))
    return min(timings, key=lambda timing: timing.seconds)


def import_campaigns(settings_path: Path) -> None:
    rng = np.random.default_rng(0)
    customer_ids = pd.read_csv(settings_path.parent / "customers.csv", dtype=str).card
    groups_path = settings_path.parent / "groups.csv"
    for index in range(CAMPAIGN_COUNT):
        group = np.where(rng.random(MEMBER_COUNT) < TREATED_SHARE, "contact", "control")
        groups = pd.DataFrame({"customer": customer_ids.sample(MEMBER_COUNT, random_state=rng), "group": group})
        groups.to_csv(groups_path, index=False)
        end = PAPER_LAST_DAY - timedelta(index * CAMPAIGN_DAYS)
        start = end - timedelta(CAMPAIGN_DAYS - 1)
        options = ("--name", str(index), "--start", str(start), "--end", str(end))
        time_command([*TILLWISE, "import", settings_path, groups_path, *options])


def measure_campaign_overhead(directory: Path) -> list[dict[str, object]]:
    settings_path = write_drugstore(directory)
    baselines = {name: time_cold_run(settings_path, options) for name, options in RUN_OPTIONS.items()}
    import_campaigns(settings_path)
    rows: list[dict[str, object]] = []
    for name, options in RUN_OPTIONS.items():
        timing = time_cold_run(settings_path, options)
        rows.append(
            {
                "": name,
                "No campaigns": baselines[name],
                f"Twelve of {MEMBER_COUNT:,} members": timing,
                "Added": f"{timing.seconds / baselines[name].seconds - 1:.0%}",
            }
        )
    return rows


def main() -> None:
    print_table([compare_with_causal_forest(row_count) for row_count in (10_000, 64_000, 200_000)])
    with tempfile.TemporaryDirectory() as directory:
        os.environ["TILLWISE_HOME"] = f"{directory}/home"
        print_table(measure_campaign_overhead(Path(directory) / "drugstore"))


if __name__ == "__main__":
    main()
