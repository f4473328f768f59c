"""Assembles a run's page: the sections for the manager, then an appendix with the papers' study."""

from tillwise.report.audience_section import build_audience_section
from tillwise.report.blocks import Page, Section
from tillwise.report.choice_space_section import build_choice_space_section
from tillwise.report.customer_base_section import build_customer_base_section
from tillwise.report.data_section import build_data_section
from tillwise.report.decision_header import build_decision_header
from tillwise.report.details_section import build_details_section
from tillwise.report.offers_section import build_offers_section
from tillwise.report.run_data import RunData
from tillwise.report.study_section import build_study_section
from tillwise.report.track_record import build_track_record_section
from tillwise.report.what_if_section import build_what_if_section
from tillwise.schemas.summary import Step


def build_run_page(run: RunData) -> Page:
    """Build the content of `report.html`."""
    results = run.results
    sections = _build_campaign_sections(run)
    appendix = [_build_study_appendix(run)]
    product_section = _build_product_section(run)
    if results.choice is not None and results.campaign is None:  # the product map is the run's only result
        sections.append(product_section)
    else:
        appendix.append(product_section)
    sections.append(build_data_section(run))
    appendix.append(build_details_section(run))
    return Page(build_decision_header(run), sections, results.settings.shop, appendix)


def _build_campaign_sections(run: RunData) -> list[Section]:
    study = run.results.study
    campaign = run.results.campaign
    if study is None or campaign is None:
        return []
    last_period = study.periods.studied[-1]
    sections = [build_track_record_section(run, campaign, last_period), build_audience_section(run, campaign)]
    offers_section = build_offers_section(run)
    if offers_section is not None:
        sections.append(offers_section)
    if campaign.candidates:
        sections.append(build_what_if_section(run, campaign))
    customer_base_section = build_customer_base_section(run)
    if customer_base_section is not None:
        sections.append(customer_base_section)
    return sections


def _build_study_appendix(run: RunData) -> Section:
    study = run.results.study
    campaign = run.results.campaign
    if study is None or campaign is None:
        return Section("study", "The study", run.describe_missing_step(Step.TARGETING))
    return build_study_section(run, study, campaign)


def _build_product_section(run: RunData) -> Section:
    choice = run.results.choice
    if choice is None:
        return Section("products", "The product map", run.describe_missing_step(Step.CHOICE))
    return build_choice_space_section(run, choice)
