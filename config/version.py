"""Defines the release's version, and the version of the stored formats."""

VERSION = "0.3.0"
FORMAT_VERSION = 3  # of run directories, campaign directories and the erasure register
