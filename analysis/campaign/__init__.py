"""Selects a campaign's targets, their actions and their control group, and estimates the profit."""
