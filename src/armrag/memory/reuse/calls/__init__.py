"""Reuse for tool calls and JSON, whose values may be any words of a question."""
