"""Builds the content of the site's pages from the report's blocks."""
