"""The methods, as pure functions on frames and arrays."""
