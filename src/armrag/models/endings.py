"""Whether a hosted model ended its reply itself."""

_NATURAL = frozenset({"stop", "stop_sequence", "end_turn", "eos", "eos_token", "complete"})


def is_cut_off(reason: object, written: object = None, cap: object = None) -> bool:
    """Servers keep adding reasons to stop a reply, so only the known natural ones count.

    Where a server gives no reason at all, a reply that used its whole cap was cut.
    """
    if reason:
        return str(reason).lower() not in _NATURAL
    return isinstance(written, int) and isinstance(cap, int) and 0 < cap <= written
