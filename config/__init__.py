"""The typed settings and the ready-made settings files."""
