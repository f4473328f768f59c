"""Stores the erasure register, and removes erased customer ids from tables and files."""
