"""Defines `tillwise measure`, which estimates the lift and profit of campaigns."""

import os
from pathlib import Path

import click

from tillwise.runtime.actor import get_local_actor
from tillwise.runtime.process import tune_process
lazy from tillwise.report.measurement_text import format_measurement
lazy from tillwise.report.messages import dump_published_json
lazy from tillwise.services.campaign_lifecycle import record_measurement
lazy from tillwise.services.exports import export_results
lazy from tillwise.services.measure import measure_campaigns, write_measurement_page
lazy from tillwise.services.measure_holdout import measure_holdout


@click.command()
@click.argument("campaigns", nargs=-1, required=True, type=click.Path(path_type=Path), metavar="CAMPAIGN_DIR...")
@click.option("--sales", type=click.Path(path_type=Path), help="A file, directory or glob to read the sales from.")
@click.option(
    "--discounts",
    type=click.FloatRange(0),
    multiple=True,
    metavar="TOTAL",
    help="The discounts redeemed, once for each campaign. [default: discount_per_contact for each contact]",
)
@click.option(
    "--redemptions",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="The coupons that were used: customer, coupon and perhaps date. [default: their expected cost]",
)
@click.option("--net/--gross", default=None, help="The sales' amounts are after, or before, those discounts.")
@click.option("--holdout", is_flag=True, help="Measure the whole programme in these days, by its permanent hold-out.")
@click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON, and nothing else.")
def measure(
    campaigns: tuple[Path, ...],
    sales: Path | None,
    discounts: tuple[float, ...],
    redemptions: Path | None,
    net: bool | None,
    holdout: bool,
    as_json: bool,
) -> None:
    """Compare those contacted with the control group, and say what to do next. Several campaigns are pooled."""
    if holdout and (discounts or redemptions or net is not None):
        raise click.UsageError("Give a campaign's discounts when you measure it by itself: they are kept.")
    tune_process()
    if holdout:
        summary = measure_holdout(campaigns, sales)
    else:
        summary = measure_campaigns(campaigns, sales=sales, discounts=discounts, redemptions=redemptions, net=net)
    click.echo(dump_published_json(summary) if as_json else format_measurement(summary))
    page_path = write_measurement_page(campaigns[0], summary)
    click.echo(f"The page to forward is {page_path}", err=as_json)
    is_campaign_result = len(campaigns) == 1 and not holdout and sales is None
    if is_campaign_result and os.access(campaigns[0], os.W_OK):
        record_measurement(campaigns[0], summary, actor=get_local_actor())
        export_results(campaigns[0])
