"""Outbound systems: files at any URL, database tables and Klaviyo."""
