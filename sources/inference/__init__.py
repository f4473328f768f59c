"""Infers, for `tillwise init`, the settings of files that have none yet."""
