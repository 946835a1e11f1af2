"""A memory in one SQLite file, with a FAISS index beside it."""
