"""The name under which history files a wait that is not for one flavor. It keeps which flavors the job could use.

Such a name is `any|a100|h100|`, or `any|` if the job could use none. No real flavor can have a bar in its name.
A bare `any` does not say which they were.
"""

from collections.abc import Iterable

ANY_FLAVOR = "any"
NO_FLAVOR = "any|"  # and the start of every name that says which
_LONGEST_NAME = 400  # it is part of a span's key, which has to fit an index


def any_of(flavors: Iterable[str]) -> str:
    """The name for demand that any of these flavors could have met."""
    name = NO_FLAVOR + "".join(f"{flavor}|" for flavor in sorted(set(flavors)))
    return name if len(name) <= _LONGEST_NAME else ANY_FLAVOR


def is_any(name: str) -> bool:
    """Whether a name stands for no single flavor."""
    return name == ANY_FLAVOR or name.startswith(NO_FLAVOR)


def flavors_in(name: str) -> list[str]:
    """The flavors that a name made by `any_of` stands for. Any other name has none."""
    return name.split("|")[1:-1]


def mark_of(flavor: str) -> str:
    """The text that a name made by `any_of` contains if, and only if, it stands for this flavor."""
    return f"|{flavor}|"
