"""Defines the settings of the periods, the profiles and the scorers of Mizuno et al."""

import re
from datetime import date
from typing import Annotated, Literal

from pydantic import Field, field_validator

from tillwise.config.base import SettingsTable

ScorerName = Literal["lrm", "svm", "tree", "neural_network", "discriminant", "kernel_svm", "boosted_trees"]
Percent = Annotated[float, Field(gt=0, lt=100)]
LENGTH_PATTERN = re.compile(r"\s*([1-9]\d{0,3})\s*(day|week|month)s?\s*", re.IGNORECASE)


def parse_length(length: str) -> tuple[int, str]:
    """Parse "10 weeks" as (10, "weeks")."""
    match = LENGTH_PATTERN.fullmatch(length)
    if match is None:
        raise ValueError('write a whole number and a unit, such as "3 months", "10 weeks" or "24 days"')
    return int(match[1]), f"{match[2].lower()}s"


class PeriodSettings(SettingsTable):
    length: str
    start: date | None = None  # without it, Period IV ends with the last day of sales

    @field_validator("length")
    @classmethod
    def _validate_length(cls, length: str) -> str:
        parse_length(length)
        return length


class ProfileSettings(SettingsTable):
    components: Literal["pruned", "paper"] = "pruned"
    max_correlation: float = Field(0.76, gt=0, le=1)
    focus_categories: tuple[str, ...] | None = Field(None, max_length=6)
    recent_days: int | None = Field(None, ge=0)  # the paper's 5
    frequent_purchases: int | None = Field(None, ge=1)  # the paper's 7


class StudySettings(SettingsTable):
    """The paper's sensitivity study. The campaign's own `top_percent` and `policy` are always added."""

    scorers: tuple[ScorerName, ...] = Field(("lrm", "svm"), min_length=1)
    top_percents: tuple[Percent, ...] = (5, 10, 15, 20)
