"""One pandera model for each table, and one pydantic model for each record."""
