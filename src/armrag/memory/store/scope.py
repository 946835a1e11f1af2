"""What a search may return."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from armrag.core.records import Kind


@dataclass(frozen=True)
class Scope:
    """Narrows the active entries that a store's owner may be shown."""

    kind: Kind | None = None
    where: Mapping[str, object] = field(default_factory=dict)
    hidden: frozenset[str] = frozenset()
    """Problems to leave out."""
    instructions: str | None = None
    """Their digest. Entries that were taught under other instructions are left out."""
