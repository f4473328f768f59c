"""Converts batches of cells to sales and set-aside lines, and reconciles them."""
