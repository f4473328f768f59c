"""Defines the task that reads the other campaigns' dates and members."""

from datetime import date
from pathlib import Path

from prefect import task

from tillwise.config.settings import Settings
from tillwise.schemas.campaign_calendar import CampaignCalendar
from tillwise.schemas.ledger_records import Customer
from tillwise.schemas.periods import Period
from tillwise.schemas.references import Ref
from tillwise.services.calendar_constraints import build_calendar
from tillwise.tasks.options import UNCACHED_TASK, with_task_context


@task(task_run_name="Read the calendar of campaigns", **UNCACHED_TASK)
@with_task_context
def read_calendar(
    settings: Settings, settings_file: Path, period: Period, customers: Ref[Customer], last_sale: date
) -> CampaignCalendar:
    return build_calendar(settings, settings_file, period, customers, last_sale)
