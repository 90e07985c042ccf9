"""Tells which jobs have like names, as those of a sweep do."""

import re

VARIES = "*"

_SEPARATOR = re.compile(r"([-._])")
_NUMBER = r"\d+(?:p\d+)?(?:e\d*)?"  # 64, 0p001, and the first part of 1e-4
# Kubernetes makes the ends of generated names, and the hashes of templates, without vowels or 0, 1 and 3.
_GENERATED = re.compile(r"[bcdfghjklmnpqrstvwxz24-9]{5,}")
_HEXADECIMAL = re.compile(r"(?=.*\d)[0-9a-f]{5,}|[a-f]{7,}")
_RANDOM = re.compile(r"(?=.{6})[a-z]*\d+[a-z]+\d[a-z\d]*")  # digits and letters in turn
_SETTINGS = re.compile(rf"(?:[a-z]{{2,}}{_NUMBER})+")  # seed7, or lr3bs64
_VALUE = re.compile(rf"{_NUMBER}|true|false")
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_SEVERAL_IN_A_ROW = re.compile(r"\*(?:[-._]?\*)+")


def sweep_of(name: str) -> str:
    """A job's name, with `*` for each number, hash and generated part: `tune-lr-0-001-bs-64` gives `tune-lr-*-bs-*`.

    A name with no word in it says nothing of what is like it, and stays as it is.
    """
    first, *rest = _SEPARATOR.split(_UUID.sub(VARIES, name))
    parts = [_without_numbers(first), *map(_without_what_varies, rest)]
    pattern = _SEVERAL_IN_A_ROW.sub(VARIES, "".join(parts))
    return pattern if any(map(str.isalpha, pattern)) else name


def _without_what_varies(part: str) -> str:
    if _GENERATED.fullmatch(part) or _HEXADECIMAL.fullmatch(part):
        return VARIES
    if _RANDOM.fullmatch(part) and not _SETTINGS.fullmatch(part):
        return VARIES
    return _without_numbers(part)


def _without_numbers(part: str) -> str:
    if _VALUE.fullmatch(part):
        return VARIES
    return re.sub(r"\d+(?:p\d+|e\d*$)?", VARIES, part)
