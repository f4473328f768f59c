"""Defines the notes of `launch` and of `measure --holdout`."""

from tillwise.schemas.notes import Note, Severity


class NoControlGroup(Note):
    code = "launch.no_control_group"
    severity = Severity.WARNING


class OffersWithheld(Note):
    """The mailing omits the offers, because the sensitive categories are not configured."""

    code = "launch.offers_withheld"


class StartCoveredBySales(Note):
    code = "launch.start_covered_by_sales"
    severity = Severity.WARNING


class LengthDiffersFromPlan(Note):
    code = "launch.length_differs_from_plan"
    planned_days: int


class HoldoutComparison(Note):
    """Describes what a measurement against the global holdout compares."""

    code = "holdout.comparison"
    campaign_count: int


class HoldoutInconclusive(Note):
    code = "holdout.inconclusive"
