"""Reads users' files and databases into typed tables."""
