"""Reads file formats and databases into batches of cells."""
