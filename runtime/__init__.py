"""Errors and process set-up, which every other package may import."""
