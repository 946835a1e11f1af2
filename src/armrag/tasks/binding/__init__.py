"""A task's part in reuse: read a solution as a tree, and write that tree with other values."""
