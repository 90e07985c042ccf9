"""Kubernetes quantities as integers.

Arithmetic on pod requests is done in nano-units, Kubernetes' own precision. Quota is counted in *amounts*:
millicores for cpu and whole units for everything else, rounded up as the schedulers do.
"""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import TypeVar

Quantity = str | int | float
Amounts = dict[str, int]

_Key = TypeVar("_Key")

NANO = 10**9
_INT64_MAX = 2**63 - 1
_BINARY = {f"{letter}i": 1024 ** (power + 1) for power, letter in enumerate("KMGTPE")}
_POWERS_OF_TEN = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_SYNTAX = re.compile(
    r"(?P<sign>[+-]?)(?P<number>\d{1,40}(?:\.\d{0,40})?|\.\d{1,40})"
    r"(?:(?P<binary>[KMGTPE]i)|[eE](?P<exponent>[+-]?\d{1,3})|(?P<decimal>[numkMGTPE]?))",
    re.ASCII,
)


@lru_cache(maxsize=8192)
def to_nanos(quantity: Quantity) -> int:
    """The value in nano-units, rounded away from zero and capped at int64 units, as in Go."""
    parts = _SYNTAX.fullmatch(str(quantity).strip())
    if not parts:
        raise ValueError(f"{str(quantity)[:40]!r} is not a quantity, such as 500m, 2 or 16Gi")
    whole, _, decimals = parts["number"].partition(".")
    power = int(parts["exponent"] or _POWERS_OF_TEN[parts["decimal"] or ""]) - len(decimals)
    nanos = int(whole + decimals) * _BINARY.get(parts["binary"], 1) * NANO
    size: int = min(nanos * 10**power if power >= 0 else -(-nanos // 10**-power), _INT64_MAX * NANO)
    return -size if parts["sign"] == "-" else size


def nanos_of(quantities: Mapping[str, Quantity]) -> dict[str, int]:
    return {resource: to_nanos(quantity) for resource, quantity in quantities.items()}


def nanos_to_amount(resource: str, nanos: int) -> int:
    """Round nano-units up, to millicores for cpu and to whole units for anything else."""
    return -(-nanos // (10**6 if resource == "cpu" else NANO))


@lru_cache(maxsize=8192)
def to_amount(resource: str, quantity: Quantity) -> int:
    return nanos_to_amount(resource, to_nanos(quantity))


def amounts_of(quantities: Mapping[str, Quantity]) -> Amounts:
    return {resource: to_amount(resource, quantity) for resource, quantity in quantities.items()}


def is_bytes(resource: str) -> bool:
    return resource in ("memory", "ephemeral-storage", "storage") or resource.startswith("hugepages-")


def to_quantity(resource: str, amount: int) -> str:
    """The amount as one would write it in a manifest, exactly."""
    if resource == "cpu":
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    if amount and is_bytes(resource):
        for suffix, size in reversed(_BINARY.items()):
            if amount % size == 0:
                return f"{amount // size}{suffix}"
    return str(amount)


def to_units(resource: str, amount: int) -> int | float:
    """Cores, bytes or units, as the JSON and CSV outputs give them."""
    if resource != "cpu":
        return amount
    return amount / 1000 if amount % 1000 else amount // 1000


def add_into(total: dict[_Key, int], more: Mapping[_Key, int], times: int = 1) -> dict[_Key, int]:
    """Add `more`, so many times, to `total` in place, and return `total`."""
    for key, amount in more.items():
        total[key] = total.get(key, 0) + amount * times
    return total
