"""Tables 4.1 and 4.2 of Mizuno et al., and what z* gains over the default cut, beside the paper's own figures."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from benchmarks.harness import TILLWISE, print_table, time_command
from tillwise.sources.examples import write_complete_journey, write_drugstore

TOP_PERCENTS = (5, 10, 15, 20)
PAPER_RATES = {
    "lrm": ((34.67, 1.89), (20.05, 1.23), (12.46, 1.14), (8.20, 0.84)),
    "svm": ((23.02, 4.38), (23.72, 5.30), (19.22, 5.46), (25.91, 6.90)),
}
PAPER_THETAS = {
    "III": ((6982.9, 40758.5), (6066.4, 32121.1), (5366.6, 27402.0), (4787.5, 24207.8)),
    "IV": ((6711.1, 40318.5), (5817.4, 31554.8), (5140.7, 26811.3), (4584.5, 23617.7)),
}
PAPER_GAINS = {"lrm": "1.5–2.8", "svm": "1.2–7.5"}


def run_study(settings: Path) -> dict[str, pd.DataFrame]:
    timing = time_command([*TILLWISE, "run", settings, "--only", "targeting", "--json"])
    run = Path(json.loads(timing.output)["run_dir"])
    cases = pd.read_parquet(run / "backtest.parquet").query("scenario != 'campaign'")
    delta_v = cases.pivot(index=["scorer", "top_percent", "scenario"], columns="rule", values="delta_v")
    return {
        "rates": pd.read_parquet(run / "thresholds.parquet").groupby(["scorer", "top_percent"]).first(),
        "thetas": pd.read_parquet(run / "study/revenues.parquet").set_index(["period", "top_percent"]),
        "gains": (delta_v.z_star / delta_v.default)[delta_v.default > 0],
    }


def print_comparison(
    paper: dict, tables_by_source: dict[str, pd.DataFrame], title: str, columns: list[str], number_format: str
) -> None:
    def format_pair(values: tuple[float, float]) -> str:
        return " / ".join(format(value, number_format) for value in values)

    print_table(
        [
            {title: key.upper(), "π": f"{top_percent}%", "Paper": format_pair(values)}
            | {name: format_pair(table.loc[(key, top_percent), columns]) for name, table in tables_by_source.items()}
            for key, rows in paper.items()
            for top_percent, values in zip(TOP_PERCENTS, rows, strict=True)
        ]
    )


def main() -> None:
    with TemporaryDirectory() as directory:
        studies = {
            "Simulated drugstore": run_study(write_drugstore(Path(directory, "drugstore"))),
            "Complete Journey": run_study(write_complete_journey(Path(directory, "journey"))),
        }
    rates = {name: tables["rates"] for name, tables in studies.items()}
    thetas = {name: tables["thetas"] for name, tables in studies.items()}
    gains = {name: tables["gains"] for name, tables in studies.items()}
    print_comparison(PAPER_RATES, rates, "α / β", ["alpha", "beta"], ".2f")
    print_comparison(PAPER_THETAS, thetas, "θ_B / θ_G", ["theta_bad", "theta_good"], ",.0f")
    print_table(
        [
            {"ΔV at z* ÷ ΔV at the default": scorer.upper(), "Paper": paper}
            | {name: f"{gain[scorer].min():.1f}–{gain[scorer].max():.1f}" for name, gain in gains.items()}
            for scorer, paper in PAPER_GAINS.items()
        ]
    )


if __name__ == "__main__":
    main()
