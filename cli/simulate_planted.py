"""`tillwise simulate product-model`, `option-model` and `recovery`: choice spaces whose true coordinates are known."""

import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
lazy import pandas as pd

from tillwise.config.choice_settings import MAX_DIMENSIONS
from tillwise.runtime.errors import UserError
lazy from tillwise.analysis.choice import procrustes
lazy from tillwise.analysis.simulation.planted import PlantedSales, plant_option_model, plant_product_model
lazy from tillwise.config.settings import load_settings
lazy from tillwise.sources.examples import stage_files, validate_files_absent

TRUE_COORDINATE_FILES = {"buyer": "true-buyers.csv", "product": "true-products.csv"}
SETTINGS_TEMPLATE = """\
# A simulated sales list, planted in {dimensions} dimensions. Its true coordinates lie beside this file.

shop = "Simulated sales list"

[transactions]
path = "sales.csv"

[transactions.columns]
{columns}

[choice]
{model}
distance = "{distance}"
objective = "fit"
dimensions = "auto"
min_products = 1
min_buyers = 1
"""


def _add_shared_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--seed", type=click.IntRange(0), default=0),
        click.option("--distance", type=click.Choice(["euclidean", "manhattan"]), default="euclidean"),
        click.option("--customers", type=click.IntRange(2, 1_000_000), default=500),
        click.option("--dimensions", type=click.IntRange(1, MAX_DIMENSIONS), default=2),
        click.option("--out", type=click.Path(file_okay=False, path_type=Path), default="planted"),
    ):
        command = option(command)
    return command


@click.command("product-model", context_settings={"show_default": True})
@_add_shared_options
@click.option("--products", type=click.IntRange(2, 1_000_000), default=3000)
@click.option("--bought", type=(int, int), default=(200, 270), metavar="MIN MAX", help="Products per customer.")
def product_model(out: Path, **parameters: Any) -> None:
    """Plant a list in which each customer buys every product within their radius."""
    _write_planted_sales(
        out, plant_product_model(**parameters), 'model = "product"\nradius = "fitted"', parameters["distance"]
    )


@click.command("option-model", context_settings={"show_default": True})
@_add_shared_options
@click.option("--categories", type=click.IntRange(1, 10_000), default=40)
@click.option("--options", type=click.IntRange(2, 1000), default=6, help="Products in each category.")
@click.option("--nothing", is_flag=True, help="Buying nothing is a further option in each category.")
def option_model(out: Path, **parameters: Any) -> None:
    """Plant a list in which each customer takes the nearest option in each category."""
    model = f'model = "option"\nnothing_option = {str(parameters["nothing"]).lower()}'
    _write_planted_sales(out, plant_option_model(**parameters), model, parameters["distance"])


@click.command()
@click.argument("directory", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--run", "run_directory", type=click.Path(path_type=Path), help="A run's directory. The default is the latest."
)
def recovery(directory: Path, run_directory: Path | None) -> None:
    """Say how well a run recovered the coordinates planted in DIRECTORY, after Procrustes alignment."""
    if not all((directory / name).is_file() for name in TRUE_COORDINATE_FILES.values()):
        raise UserError(f"{directory} holds no planted list. `tillwise simulate product-model` makes one.")
    choice_directory = (run_directory or load_settings(directory / "tillwise.toml").out / "latest") / "choice"
    if not choice_directory.is_dir():
        raise UserError(f"{choice_directory.parent} holds no choice space. First: {_format_run_command(directory)}")
    for kind, name in TRUE_COORDINATE_FILES.items():
        true_points = pd.read_csv(directory / name, index_col=kind)
        fitted_points = pd.read_parquet(choice_directory / f"{kind}s.parquet").set_index(kind)
        result = procrustes.recovery(true_points, fitted_points)
        click.echo(
            f"{len(result.aligned):,} {kind}s: {result.explained:.1%} of the true points' variance was recovered. "
            f"The typical miss is {result.median_error:.3f}, in a cube of side 1."
        )


def _write_planted_sales(directory: Path, planted: PlantedSales, model: str, distance: str) -> None:
    columns = "\n".join(f'{name} = "{name}"' for name in planted.sales)
    dimensions = planted.buyers.shape[1]
    validate_files_absent(directory, ["sales.csv", "tillwise.toml", *TRUE_COORDINATE_FILES.values()])
    with stage_files(directory) as staging_directory:
        planted.sales.to_csv(staging_directory / "sales.csv", index=False)
        planted.buyers.to_csv(staging_directory / TRUE_COORDINATE_FILES["buyer"], index_label="buyer")
        planted.products.to_csv(staging_directory / TRUE_COORDINATE_FILES["product"], index_label="product")
        settings = SETTINGS_TEMPLATE.format(dimensions=dimensions, columns=columns, model=model, distance=distance)
        (staging_directory / "tillwise.toml").write_text(settings, encoding="utf-8")
    click.echo(f"{directory} holds {len(planted.sales):,} simulated sales, planted in {dimensions} dimensions.")
    click.echo(f"Next: {_format_run_command(directory)}")
    click.echo(f"Then: tillwise simulate recovery {shlex.quote(str(directory))}")


def _format_run_command(directory: Path) -> str:
    return f"tillwise run {shlex.quote(str(directory / 'tillwise.toml'))} --only choice"
