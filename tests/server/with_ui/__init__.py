"""The tests that share one server with the UI, and one `tillwise serve`. Both stop when the package ends."""
