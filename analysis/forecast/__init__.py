"""Forecasts each customer's spend, stage and next visit. `forecaster` is the entry point."""
