"""Buyers and products as points in one small space, after Kosters et al."""
