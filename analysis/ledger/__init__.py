"""Computes the ledger's tables from parsed sales."""
