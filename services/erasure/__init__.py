"""Erases customers from every directory that a project has written to."""
