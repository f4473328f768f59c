"""Connections to remote file systems and databases, for sources and destinations alike."""
