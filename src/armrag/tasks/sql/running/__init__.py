"""Run a query that cannot be trusted: read-only, within limits, and with no reference."""
