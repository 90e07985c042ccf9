"""Amounts and durations in the words that people use."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import lru_cache

from integrations.cluster.quantity import Amounts, is_bytes

_SIZES = ("bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB")
_NOUNS = {"cpu": "CPU", "pods": "pod", "nvidia.com/gpu": "GPU", "amd.com/gpu": "AMD GPU", "google.com/tpu": "TPU"}


def is_device(resource: str) -> bool:
    """Whether a resource is a GPU or another extended resource, which is what a queue is usually about."""
    return "/" in resource


def device_count(amounts: Amounts) -> int:
    """How many accelerators there are in these amounts, of all kinds together."""
    return sum(amount for resource, amount in amounts.items() if is_device(resource))


@lru_cache(maxsize=4096)
def by_importance(resource: str) -> tuple[bool, bool, bool, str]:
    """A sort key that puts devices first, then CPU, then memory, and then the rest by name."""
    return not is_device(resource), resource != "cpu", resource != "memory", resource


def unit_of(resource: str) -> tuple[str, int]:
    """The name of the unit in which a resource is counted and priced, and the amount that makes one such unit."""
    if resource == "cpu":
        return "cores", 1000
    if is_bytes(resource):
        return "GiB", 2**30
    return "units", 1


def _decimal(value: float, places: int) -> str:
    return f"{value:,.{places}f}".rstrip("0").rstrip(".")


@lru_cache(maxsize=4096)
def figure(resource: str, amount: int) -> str:
    """Words an amount without its noun: 2, 0.25 or 1.5 GiB."""
    if resource == "cpu":
        return _decimal(amount / 1000, 3)
    if is_bytes(resource) and amount:
        power = min((abs(amount).bit_length() - 1) // 10, len(_SIZES) - 1)
        return f"{_decimal(amount / 1024**power, 2)} {_SIZES[power]}"
    return f"{amount:,}"


def noun(resource: str) -> str:
    """Names a resource in the plural, such as GPUs. One that has no common name keeps its own."""
    return f"{_NOUNS[resource]}s" if resource in _NOUNS else resource


@lru_cache(maxsize=4096)
def words(resource: str, amount: int) -> str:
    """Words an amount with its noun: 4 GPUs, 1 CPU, or 1.5 GiB of memory."""
    number = figure(resource, amount)
    if resource in _NOUNS:
        return f"{number} {_NOUNS[resource] if number == '1' else noun(resource)}"
    return f"{number} of {resource}" if is_bytes(resource) else f"{number} {resource}"


def amounts_words(amounts: Mapping[str, int], most: int | None = None) -> str:
    """Words the amounts that are not zero, or the `most` important of them: 4 GPUs, 8 CPUs."""
    resources = [resource for resource in sorted(amounts, key=by_importance) if amounts[resource]]
    return ", ".join(words(resource, amounts[resource]) for resource in resources[:most])


def percent(share: float) -> str:
    """Words a share from 0 to 1: 42%."""
    return f"{share:.0%}"


def counted(count: int, singular: str, plural: str = "") -> str:
    """Words a count with its noun: 1 job, or 1,200 jobs."""
    if count == 1:
        return f"{count:,} {singular}"
    return f"{count:,} {plural or singular + 's'}"


def listing(names: Sequence[str], most: int = 3, conjunction: str = "and") -> str:
    """Joins names as "a, b and c". Where two or more are beyond `most`, they are counted: "a, b, c and 2 more"."""
    if not names:
        return ""
    if len(names) > most + 1:
        names = [*names[:most], f"{len(names) - most} more"]
    start = ", ".join(names[:-1])
    last = names[-1]
    if start and last:
        return f"{start} {conjunction} {last}"
    return start or last


def duration(seconds: float) -> str:
    """Words a length of time: 45 s, 12 min, 3 h 20 min or 2 d 4 h."""
    minutes, rest = divmod(max(0, int(seconds)), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days} d {hours} h" if hours and days < 10 else f"{days} d"
    if hours:
        return f"{hours} h {minutes} min" if minutes else f"{hours} h"
    return f"{minutes} min" if minutes else f"{rest} s"


def timestamp(time: datetime) -> str:
    """Writes a time, which must be in UTC, as Kubernetes does."""
    return time.strftime("%Y-%m-%dT%H:%M:%SZ")
