"""A DuckDB file. Only a child process imports DuckDB, or opens the file."""
