"""A way in for a cold start: draft pairs, run them, and queue them for a person to approve."""
