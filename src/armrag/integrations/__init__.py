"""Adapters for other tools. Each module imports its own library."""
