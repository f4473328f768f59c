"""Measures stored campaigns against later sales. No Prefect server is needed."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from tillwise.analysis.measurement.results import ObservedCampaign, compute_measurement_summary
from tillwise.analysis.offers.redemptions import report_coupons
from tillwise.config.settings import Settings, load_settings
from tillwise.runtime.errors import UserError
from tillwise.runtime.secrets import export_secrets
from tillwise.schemas.campaign_records import Campaign, Redeemed
from tillwise.schemas.measurement import MeasurementSummary, TrackRecord
from tillwise.schemas.offers import CouponResult
from tillwise.schemas.parsing import ParseFormat
from tillwise.schemas.stored_ledger import Ledger
from tillwise.services.campaign_lifecycle import validate_not_withdrawn
from tillwise.services.campaign_outcomes import (
    build_track_record,
    fill_stages_and_stores,
    load_campaign,
    observe_campaigns,
    validate_measurable,
)
from tillwise.services.ingest.build_ledger import update_ledger
from tillwise.services.next_run import apply_next_model, estimate_posteriors, replace_sales_path
from tillwise.sources.offer_files import read_redemptions
from tillwise.storage.atomic import write_atomically
from tillwise.storage.campaign_repository import (
    list_campaigns,
    read_campaign,
    read_coupons,
    read_settings,
    write_redeemed,
)
from tillwise.storage.cleanup import acquire_store
lazy from tillwise.report.measurement_page import render_measurement_page

# These settings describe the current sales files, so they come from the settings file and not from the campaign.
SOURCE_SETTINGS = ("transactions", "products", "customers", "calendar", "health", "share_with")


def measure_campaigns(
    directories: Sequence[Path],
    *,
    sales: Path | None = None,
    discounts: Sequence[float] = (),
    redemptions: Path | None = None,
    net: bool | None = None,
) -> MeasurementSummary:
    """Measure and pool campaigns. The discount arguments are stored with each finished campaign.

    Args:
        directories: The campaigns' directories.
        sales: A file, directory or glob to read instead of the configured sales.
        discounts: The total redeemed in each campaign, in currency units.
        redemptions: A file of redeemed coupons.
        net: Whether the sales amounts are net of discounts and coupons.

    Raises:
        UserError: A campaign cannot be measured on these sales, or the campaigns cannot be pooled.
    """
    if discounts and len(discounts) != len(directories):
        raise UserError("Give --discounts once for each campaign, in the same order.")
    if not all(0 <= total < math.inf for total in discounts):
        raise UserError("Give --discounts as a sum of money, 0 or more.")
    campaigns = [(directory, read_campaign(directory)) for directory in directories]
    for _, campaign in campaigns:
        validate_not_withdrawn(campaign)
    all_settings = [load_measurement_settings(directory, campaign, sales) for directory, campaign in campaigns]
    currency = _get_common_currency(all_settings)
    coupons = _measure_coupons(campaigns, redemptions) if redemptions else []

    observed_campaigns = []
    for index, (directory, campaign) in enumerate(campaigns):
        observed = _observe_campaign(directory, campaign, all_settings[index])
        campaign_coupons = [coupon for coupon in coupons if coupon.campaign == campaign.name]
        reported = Redeemed(
            discounts=discounts[index] if discounts else None,
            coupons=sum(coupon.cost for coupon in campaign_coupons) if campaign_coupons else None,
            reimbursed=sum(coupon.reimbursed for coupon in campaign_coupons) if campaign_coupons else None,
            net=net,
        )
        redeemed = observed.redeemed.model_copy(update=reported.model_dump(exclude_none=True))
        if redeemed != observed.redeemed and observed.until is None:  # a running campaign's totals are incomplete
            write_redeemed(directory, redeemed, all_settings[index].share_with)
        observed_campaigns.append(replace(observed, redeemed=redeemed))
    observed_campaigns = apply_next_model(observed_campaigns, directories, sales)
    summary = compute_measurement_summary(observed_campaigns, currency)
    shop_names = sorted({settings.shop for settings in all_settings if settings.shop})
    return summary.model_copy(update={"shop": ", ".join(shop_names) or None, "coupons": tuple(coupons)})


def list_track_records(settings: Settings) -> list[TrackRecord]:
    """Return the state and result of every campaign in the campaigns directory, oldest first."""
    campaigns = list_campaigns(settings.campaigns, include_withdrawn=True)
    if not campaigns:
        return []
    with open_unfiltered_ledger(settings) as ledger:
        loaded = [load_campaign(directory, campaign, ledger, settings) for directory, campaign in campaigns]
        measurable = [covered.campaign for covered in loaded if covered.is_complete and covered.campaign.has_control]
        posteriors = estimate_posteriors(settings, measurable) if measurable else {}
        return build_track_record(loaded, ledger, posteriors)


def write_measurement_page(campaign_directory: Path, summary: MeasurementSummary) -> Path:
    """Write the HTML page of `summary` to the campaign's output directory, and return its path."""
    title = summary.campaigns[0].name
    if len(summary.campaigns) > 1:
        title += f" and {len(summary.campaigns) - 1} more"
    settings, _ = read_settings(campaign_directory, read_campaign(campaign_directory))
    path = settings.out / "measurements" / f"{title}.html"
    path.parent.mkdir(parents=True, exist_ok=True)
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(render_measurement_page(summary), encoding="utf-8")
    return path


def load_measurement_settings(directory: Path, campaign: Campaign, sales: Path | None = None) -> Settings:
    """Return the campaign's settings, with the current `SOURCE_SETTINGS`, and with `sales` as the path if given."""
    settings, settings_file = read_settings(directory, campaign)
    if settings_file.is_file():
        current_settings = load_settings(settings_file, for_campaign=False)
        settings = settings.model_copy(update={name: getattr(current_settings, name) for name in SOURCE_SETTINGS})
    return replace_sales_path(settings, sales)


@contextmanager
def open_unfiltered_ledger(settings: Settings, campaign: Campaign | None = None) -> Iterator[Ledger]:
    """Open a ledger that includes customers who opted out, since groups are compared as they were assigned.

    Args:
        campaign: Supplies the date format and decimal mark if the sales are ambiguous.
    """
    parse_format = ParseFormat(date_format=campaign.date_format, decimal=campaign.decimal) if campaign else None
    unfiltered_settings = settings.model_copy(update={"customers": None, "exclude": settings.exclude.inline_exclusions})
    export_secrets(settings.secrets)
    with acquire_store(settings.out, settings.share_with):
        ledger = update_ledger(unfiltered_settings, parse_format, ignore_refusals=True)
        if not ledger.summary.has_visits:
            raise UserError("Campaigns need each line's customer, date and amount: see [transactions.columns].")
        yield ledger


def _get_common_currency(all_settings: Sequence[Settings]) -> str | None:
    currencies = {settings.currency for settings in all_settings} - {None}
    if len(currencies) > 1:
        raise UserError(
            "These campaigns are in different currencies, so they cannot be pooled. Measure each by itself."
        )
    return next(iter(currencies), None)


def _measure_coupons(campaigns: Sequence[tuple[Path, Campaign]], redemptions_file: Path) -> list[CouponResult]:
    _, first_campaign = campaigns[0]
    redemptions = read_redemptions(redemptions_file, first_campaign.date_format)
    results = []
    for directory, campaign in campaigns:
        coupon_tables = read_coupons(directory)
        if coupon_tables:
            table = report_coupons(redemptions, *coupon_tables, start=campaign.start, end=campaign.end)
            results += [CouponResult(campaign=campaign.name, **row) for row in table.to_dict("records")]
    if not results:
        raise UserError("No campaign here gave out coupons from [coupons]. Give other discounts with --discounts.")
    if len(redemptions) and not any(result.redemptions for result in results):
        raise UserError(
            f"{redemptions_file.name}: no line has a customer and a coupon of the mailing, within the campaign's "
            "dates. Check that the file belongs to this campaign, and that its ids and codes match the mailing's. "
            "If no coupon was used, give the header alone."
        )
    return results


def _observe_campaign(directory: Path, campaign: Campaign, settings: Settings) -> ObservedCampaign:
    with open_unfiltered_ledger(settings, campaign) as ledger:
        covered = load_campaign(directory, campaign, ledger, settings)
        validate_measurable(covered)
        members = fill_stages_and_stores(covered.members, campaign.start, ledger)
        [observed] = observe_campaigns([replace(covered, members=members)], ledger)
        return observed
