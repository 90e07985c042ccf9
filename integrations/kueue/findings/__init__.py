"""Set-ups that are broken, or that work but not as their admin meant."""

from collections.abc import Sequence

MAX_EVIDENCE = 20


def evidence(lines: Sequence[str]) -> tuple[str, ...]:
    return (
        (*lines[:MAX_EVIDENCE], f"and {len(lines) - MAX_EVIDENCE} more") if len(lines) > MAX_EVIDENCE else tuple(lines)
    )
