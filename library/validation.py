"""Applies the commands' validation to the arguments of library calls."""

from collections.abc import Sequence
from datetime import date

import pandas as pd
from pydantic import BaseModel, ValidationError

from tillwise.config.calendar import CalendarSettings
from tillwise.config.health import HealthSettings
from tillwise.library.frame_ledger import LedgerFrames
from tillwise.runtime.errors import UserError
from tillwise.schemas.periods import Periods
from tillwise.services.ingest.check_health import SalesHealth
from tillwise.sources.sales.customer_id_check import describe_invalid_customer_ids


def parse_arguments[Model: BaseModel](model: type[Model], /, **arguments: object) -> Model:
    """Validate `arguments` as the settings table `model`.

    Raises:
        UserError: Names each invalid argument.
    """
    try:
        return model.model_validate(arguments)
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, fault['loc'][:1]))}: {fault['msg']}" for fault in error.errors())
        raise UserError("; ".join(faults)) from None


def check_sales_health(
    ledger: LedgerFrames, accepted_days: Sequence[str], closed_days: Sequence[date | str], country: str | None
) -> SalesHealth:
    """Run the health check, with the settings of the same names.

    Args:
        ledger: The sales to check.
        accepted_days: As `accepted_days` under [health].
        closed_days: The days on which the shop was closed.
        country: The code of the country whose public holidays apply, if any.
    """
    health_settings = parse_arguments(HealthSettings, accepted_days=accepted_days)
    calendar_settings = parse_arguments(CalendarSettings, closed_days=closed_days)
    return ledger.assess_health(health_settings.accepted_days, calendar_settings.closed_days, country)


def summarize_customer_activity(visits: pd.DataFrame, customer_ids: pd.Series) -> pd.DataFrame:
    """Return each customer's id, `first_day`, `last_day` and number of `days`, from a `Visit` table.

    Args:
        visits: One row per customer code and day.
        customer_ids: The id of each customer code.
    """
    activity = visits.groupby("customer").day.agg(first_day="min", last_day="max", days="size")
    return activity.assign(customer=customer_ids.array.take(activity.index)).reset_index(drop=True)


def validate_sales_for_periods(ledger: LedgerFrames, health: SalesHealth, periods: Periods) -> None:
    """Raise `UserError` if a run would refuse to make a list from these sales and periods."""
    activity = summarize_customer_activity(ledger.visits, ledger.customers.customer)
    line_count = int((ledger.lines.customer >= 0).sum())
    reason = describe_invalid_customer_ids(len(activity), int((activity.days > 1).sum()), line_count)
    if reason:
        raise UserError(f'The column "customer" {reason}. Pass one row for each sale, with a stable customer id.')
    health.validate_for_list(periods)
