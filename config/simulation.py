"""Defines the simulator's defaults, which are the size and date range of the drugstore data of Mizuno et al."""

from datetime import date

FIRST_DAY = date(2002, 7, 1)
PAPER_LAST_DAY = date(2003, 6, 30)
PAPER_CUSTOMERS = 64_453
LAST_YEAR = 2050

PULL_FORWARD_DAYS = 28  # the days after a simulated campaign from which it can pull visits forward
EVERYBODY = "everybody"
RESPONDERS = (EVERYBODY, "regulars", "occasional", "lapsed", "newcomers", "young", "large-baskets")
