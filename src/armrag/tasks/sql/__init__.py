"""The SQL verifier and its databases."""
