"""YuniKorn has no flavors. Its amounts are filed under its own name, which is never shown as if it were one."""

from collections.abc import Iterable

from dashboard.wording.names import flavor_name
from integrations.report import Ask
from integrations.yunikorn.api import FLAVOR as YUNIKORN


def is_flavor(name: str) -> bool:
    return name not in ("", YUNIKORN)


def on_flavor(name: str) -> str:
    """Words to follow an amount, such as " on a100". They are empty under YuniKorn."""
    return f" on {flavor_name(name)}" if is_flavor(name) else ""


def flavor_label(name: str) -> str:
    """What heads a row about a flavor. Under YuniKorn it is a word, and no name."""
    return flavor_name(name) if is_flavor(name) else name


def flavor_names(asks: Iterable[Ask]) -> list[str]:
    return [ask.flavor for ask in asks if is_flavor(ask.flavor)]


def outside_note(name: str) -> str:
    """What the use outside queues is made of, where that is not plain."""
    return "other schedulers' pods" if name == YUNIKORN else ""
