"""Keep entries, and find them."""
