"""Builds the ledger from the sales files, and checks it."""
