"""Defines `[calendar]`: the days on which the shop is known to be closed."""

from datetime import date

from tillwise.config.base import SettingsTable


class CalendarSettings(SettingsTable):
    closed_days: tuple[date, ...] = ()
