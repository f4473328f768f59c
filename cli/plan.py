"""Defines `tillwise plan`, which counts the campaigns that a decision needs."""

from pathlib import Path

import click

lazy from tillwise.report.decision_plan_text import render_decision_plan
lazy from tillwise.services.decision_plan import plan_campaigns


@click.command()
@click.argument("run_directory", type=click.Path(path_type=Path), metavar="RUN_DIR")
@click.option(
    "--uplift",
    type=float,
    metavar="FRACTION",
    help="The true effect on the contacts' spend: 0.05 is 5%. [default: what the run expects]",
)
@click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON, and nothing else.")
def plan(run_directory: Path, uplift: float | None, as_json: bool) -> None:
    """Say how many campaigns like this draft show whether it pays, and what a larger test would cost."""
    decision_plan = plan_campaigns(run_directory, uplift=uplift)
    click.echo(decision_plan.model_dump_json(indent=2) if as_json else "\n".join(render_decision_plan(decision_plan)))
