"""Jobs come in thousands of copies, so equal parts of their records are kept once."""

from functools import lru_cache
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")

MAX_KEPT = 20_000
MAX_TEXTS = 2048
MAX_KEPT_BYTES = 2048  # of one part, encoded

_encode = msgspec.msgpack.Encoder().encode


@lru_cache(maxsize=MAX_TEXTS)
def one_text(text: str) -> str:
    """An equal text that was seen lately, or else this one. sys.intern would keep it for ever, in Python 3.12."""
    return text


class Shared:
    """A pool that hands out one copy of equal values. They must be of one type, and never be changed afterwards."""

    def __init__(self) -> None:
        self._kept: dict[bytes, Any] = {}

    def one(self, value: T) -> T:
        """An equal value that was seen before, or else this one."""
        try:
            key = _encode(value)
        except (OverflowError, UnicodeEncodeError):  # a number or text that only a hand-written manifest can hold
            return value
        if len(key) > MAX_KEPT_BYTES:
            return value
        if len(self._kept) >= MAX_KEPT:
            self._kept.clear()
        kept: T = self._kept.setdefault(key, value)
        return kept
