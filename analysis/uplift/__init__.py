"""Estimates from randomised campaigns how much each action adds to each customer's spend."""
