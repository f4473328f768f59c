"""Simulated data: a drugstore, campaigns with a known uplift, and planted sales lists."""
