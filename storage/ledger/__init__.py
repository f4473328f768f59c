"""Writes and reads the stored ledger's tables."""
