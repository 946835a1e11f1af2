"""The peers that `make bench-setup` installs, and the fields that end a race against one."""

from importlib.metadata import distributions
from pathlib import Path
from statistics import median

FOLDER = Path(__file__).resolve().parents[1] / ".peers"


def program(path: str) -> Path:
    """One of theirs, which must be there."""
    if not (FOLDER / path).exists():
        raise SystemExit(f"{FOLDER / path} is not installed. Run: make bench-setup")
    return FOLDER / path


def version(package: str) -> str:
    """Of one in their own environment."""
    places = [*map(str, FOLDER.glob("lib/*/site-packages"))]
    return next(iter(distributions(name=package, path=places))).version


def verdict(peer: str, ratios: list[float]) -> dict[str, object]:
    """`ratios` are how many times faster we were in each repeat."""
    return {"ratios": ratios, "peer": peer, "ratio": median(ratios)}
