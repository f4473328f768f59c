"""Defines `simulation.json`, the state from which a simulated drugstore's sales can be continued."""

from datetime import date
from pathlib import Path

from tillwise.schemas.base import Record


class PlantedEffect(Record):
    """The true effect of one action of one campaign: an uplift, or else spend that is pulled forward.

    Customer ids stay in the campaign's directory.
    """

    campaign: Path  # its directory, relative to the shop's
    action: str
    uplift: float
    responders: str
    pull_forward: float = 0
    contacts: int
    last_day: date
    caused: int = 0  # yen, so far


class Simulation(Record):
    customers: int
    seed: int
    daily: bool  # one file of sales for each day, rather than each month
    last_day: date
    branches: int = 0
    brands: bool = False
    planted: tuple[PlantedEffect, ...] = ()  # of every campaign that has been simulated
