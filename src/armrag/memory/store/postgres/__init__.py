"""A memory in PostgreSQL, with pgvector."""
