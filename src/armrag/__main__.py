"""`python -m armrag`."""

from armrag.cli import run

run()
