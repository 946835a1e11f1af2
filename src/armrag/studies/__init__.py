"""Measure, train, and reproduce the papers."""
