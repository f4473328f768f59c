"""`tillwise simulate`: create simulated data with a known ground truth."""

import os
import shlex
from collections.abc import Callable, Sequence
from datetime import date, datetime
from pathlib import Path

import click

from tillwise.cli.options import ISO_DATE
from tillwise.cli.simulate_planted import option_model, product_model, recovery
from tillwise.config.simulation import (
    EVERYBODY,
    FIRST_DAY,
    LAST_YEAR,
    PAPER_CUSTOMERS,
    PAPER_LAST_DAY,
    PULL_FORWARD_DAYS,
    RESPONDERS,
)
lazy from tillwise.schemas.simulation import PlantedEffect
lazy from tillwise.services.simulate_campaigns import continue_simulation, simulate_campaigns
lazy from tillwise.sources.examples import write_drugstore


class SimulateGroup(click.Group):
    """Runs `drugstore` when no sub-command is given."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not args or (args[0].startswith("-") and args[0] not in ctx.help_option_names):
            args = ["drugstore", *args]
        return super().parse_args(ctx, args)


@click.group(cls=SimulateGroup, commands=[product_model, option_model, recovery])
def simulate() -> None:
    """Create simulated data: the drugstore (the default), a campaign or more days in it, or a planted choice model."""


@simulate.command()
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), default="drugstore", show_default=True)
@click.option(
    "--customers",
    type=click.IntRange(10, 5_000_000),
    default=PAPER_CUSTOMERS,
    show_default=True,
    help="About how many buy in the first year.",
)
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True)
@click.option(
    "--last-day",
    type=ISO_DATE,
    metavar="DATE",
    default=str(PAPER_LAST_DAY),
    show_default=True,
    help=f"The sales start on {FIRST_DAY}.",
)
@click.option("--daily", is_flag=True, help="One file of sales for each day, rather than each month.")
@click.option("--branches", type=click.IntRange(0, 1000), default=0, help="Spread the sales over this many stores.")
@click.option("--brands", is_flag=True, help="Give each product its brand.")
def drugstore(
    out: Path, customers: int, seed: int, last_day: datetime, daily: bool, branches: int, brands: bool
) -> None:
    """Write a simulated Japanese drugstore, with settings."""
    if last_day.date() < FIRST_DAY or last_day.year > LAST_YEAR:
        raise click.BadParameter(f"give a day from {FIRST_DAY} to the end of {LAST_YEAR}.", param_hint="--last-day")
    settings = write_drugstore(
        out, customers=customers, seed=seed, last_day=last_day.date(), daily=daily, branches=branches, brands=brands
    )
    click.echo(f"{out} holds a simulated drugstore of about {customers:,} customers, {FIRST_DAY} to {last_day.date()}.")
    click.echo(f"Next: tillwise run {shlex.quote(str(settings))}")


def _create_action_parser[T](parse_value: Callable[[str], T]) -> Callable[..., dict[str | None, T]]:
    """Return a callback for an option whose values are VALUE or ACTION=VALUE. The key None is for all other actions."""

    def parse_values(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> dict[str | None, T]:
        values = {}
        for text in texts:
            action, _, value = text.rpartition("=")
            values[action or None] = parse_value(value)
        return values

    return parse_values


@simulate.command()
@click.argument("campaigns", nargs=-1, required=True, type=click.Path(path_type=Path), metavar="CAMPAIGN_DIR...")
@click.option(
    "--uplift",
    multiple=True,
    required=True,
    metavar="[ACTION=]FRACTION",
    callback=_create_action_parser(click.FLOAT),
    help="The true uplift: 0.05 is 5% more spend. Repeat it to give an action its own.",
)
@click.option(
    "--responders",
    multiple=True,
    metavar="[ACTION=]KIND",
    callback=_create_action_parser(str),
    help=f"Who has that uplift: {', '.join(RESPONDERS)}, or a category for its buyers.  [default: {EVERYBODY}]",
)
@click.option(
    "--pull-forward",
    type=float,
    default=0,
    metavar="FRACTION",
    help=f"The share of every contact's visits in the next {PULL_FORWARD_DAYS} days that come early instead.",
)
@click.option("--until", type=ISO_DATE, metavar="DATE", help="The last day to add.  [default: the campaigns' last]")
def campaign(
    campaigns: tuple[Path, ...],
    uplift: dict[str | None, float],
    responders: dict[str | None, str],
    pull_forward: float,
    until: datetime | None,
) -> None:
    """Add sales to a simulated drugstore, with the effect of campaigns that were launched in it.

    A campaign that has not ended by the last added day keeps its effect when later days are added.
    """
    last_day = until.date() if until else None
    _print_true_effects(*simulate_campaigns(campaigns, uplift, responders, last_day, pull_forward))


@simulate.command("continue")
@click.argument("shop", type=click.Path(path_type=Path), metavar="SHOP_DIR")
@click.option("--until", type=ISO_DATE, metavar="DATE", required=True, help="The last day to add.")
def continue_shop(shop: Path, until: datetime) -> None:
    """Add more days of sales to a simulated drugstore. Running campaigns keep their effect."""
    _print_true_effects(until.date(), continue_simulation(shop, until.date()))


def _print_true_effects(last_day: date, effects: Sequence[PlantedEffect]) -> None:
    click.echo(f"The simulated sales now run to {last_day}.")
    finished_campaigns = []
    for effect in effects:
        lift = f"¥{effect.caused / effect.contacts:,.0f} per customer contacted"
        remaining_days = (effect.last_day - last_day).days
        if remaining_days > 0:
            lift += f" so far, with {remaining_days} days to go"
        else:
            finished_campaigns.append(os.path.relpath(effect.campaign))
        quantity = "the spend that was only pulled forward" if effect.pull_forward else "the true lift"
        click.echo(f"{effect.campaign.name}, {effect.action}: {quantity} is {lift}.")
    if finished_campaigns:
        click.echo(f"Next: tillwise measure {shlex.join(dict.fromkeys(finished_campaigns))}")
