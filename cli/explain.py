"""`tillwise explain`: shows what is held on one customer, and why they were contacted."""

from pathlib import Path

import click

from tillwise.runtime.process import tune_process
lazy from tillwise.report.explanation_text import render_explanation
lazy from tillwise.services.erasure.project import find_project
lazy from tillwise.services.explain import explain_customer


@click.command()
@click.argument("settings_file", metavar="CONFIG", type=click.Path(path_type=Path))
@click.argument("customer_id", metavar="CARD")
@click.option(
    "--out",
    "output_directories",
    multiple=True,
    type=click.Path(path_type=Path),
    help="Another output directory to search.",
)
@click.option("--json", "as_json", is_flag=True, help="Print all of it as JSON, with every figure.")
def explain(settings_file: Path, customer_id: str, output_directories: tuple[Path, ...], as_json: bool) -> None:
    """Show what the runs, campaigns and cache of CONFIG hold on CARD, and why it was contacted.

    Put -- before a CARD that starts with a hyphen.
    """
    tune_process()
    explanation = explain_customer(find_project(settings_file, output_directories), customer_id)
    click.echo(explanation.model_dump_json(indent=2) if as_json else render_explanation(explanation))
