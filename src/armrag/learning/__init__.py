"""The one place that stores, credits and retires entries."""
