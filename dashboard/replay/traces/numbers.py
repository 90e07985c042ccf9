"""Numbers and quantities as spreadsheets write them. Each function raises a ValueError that says what is wrong."""

import re
from decimal import Decimal

from dashboard.replay.traces.table import plain
from integrations.cluster.errors import one_line
from integrations.cluster.quantity import NANO, nanos_to_amount, to_nanos
from integrations.units import is_device

_NUMBER = re.compile(r"[+-]?(\d{1,30}(\.\d{0,30})?|\.\d{1,30})([eE][+-]?\d{1,2})?", re.ASCII)
_WITH_SUFFIX = re.compile(r"(.*\d) ?(?:((?i:[KMGTPE]i))[bB]?|([numkMGTPE]))")
_ONE_GROUP = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_GROUPED = re.compile(r"([+-]?[1-9]\d{0,2}([., '])\d{3}(?:\2\d{3})*)(?:(?!\2)[.,](\d+))?")


def shown(text: str) -> str:
    return repr(one_line(text, 40))


def number(cell: str, separator: str) -> Decimal:
    """`separator` is the file's. Where it is a semicolon, that is because a comma is the decimal mark."""
    text = plain(cell)
    if not text:
        raise ValueError("it is empty, and needs a number.")
    one_group = _ONE_GROUP.fullmatch(text)
    if one_group and one_group[1] != ("," if separator == ";" else "."):
        whole = text.replace(one_group[1], "")
        raise ValueError(f"{shown(text)} could be {whole} or a fraction. Save it without a thousands separator.")
    if not one_group and (grouped := _GROUPED.fullmatch(text)):
        text = f"{grouped[1].replace(grouped[2], '')}.{grouped[3] or 0}"
    text = text.replace(",", ".")
    if not _NUMBER.fullmatch(text):
        raise ValueError(f"{shown(cell)} is not a number.")
    return Decimal(text)


def within(cell: str, separator: str, least: int, most: int) -> Decimal:
    value = number(cell, separator)
    if not least <= value <= most:
        raise ValueError(f"{shown(cell)} must be from {least:,} to {most:,}.")
    return value


def whole_number(cell: str, separator: str, least: int, most: int) -> int:
    value = within(cell, separator, least, most)
    if value != int(value):
        raise ValueError(f"{shown(cell)} is not a whole number.")
    return int(value)


def amount(resource: str, cell: str, separator: str) -> int:
    """What one pod requests of a resource. An empty cell is none of it."""
    text = plain(cell)
    suffix = ""
    if parts := _WITH_SUFFIX.fullmatch(text):
        text = parts[1]
        suffix = parts[2].title() if parts[2] else parts[3]
    try:
        nanos = to_nanos(f"{number(text or '0', separator):f}{suffix}")
    except ValueError as error:
        if _ONE_GROUP.fullmatch(text):
            raise
        raise ValueError(f"{shown(cell)} is not a quantity, such as 500m, 2 or 16Gi.") from error
    if nanos < 0:
        raise ValueError(f"{shown(cell)} is negative.")
    if is_device(resource) and nanos % NANO:
        raise ValueError(f"{shown(cell)} is not a whole number, and a pod can ask only for whole devices.")
    return nanos_to_amount(resource, nanos)
