"""Measurement of a campaign against its control group."""
