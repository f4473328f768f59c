"""Builds the page of the customer base, from the newest run that has valued it."""

from tillwise.report.blocks import Page, PageHeader
from tillwise.report.customer_base_section import build_customer_base_section
from tillwise.report.formatting import format_date
from tillwise.report.run_data import RunData
from tillwise.web.state import Project


def build_customers_page(project: Project) -> Page:
    """Build the content: the report's section on the customer base, under a header that dates it."""
    for directory, run in project.iterate_runs():
        section = build_customer_base_section(RunData.from_directory(directory))
        if section is not None and run.ledger.last_day is not None:
            subject = f"Sales to {format_date(run.ledger.last_day)}"
            return Page(PageHeader(subject, section.title, section.text), [section], project.title)
    header = PageHeader(project.title, "Customer base", "No run has valued the customer base yet.")
    return Page(header, [], shop=None)
