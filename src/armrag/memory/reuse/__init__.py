"""Answer a question from the verified solutions alone, by filling one of their templates."""
