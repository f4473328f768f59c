"""Parses cell values: ids, dates, money, statuses and consent."""
