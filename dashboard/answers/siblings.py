"""Tells a server's web processes of each other's work. Where cores are few, they compete as its threads do."""

import math
import mmap
import os
import time

SLOTS = 64  # a process takes one by its ID
BELIEVED_SECONDS = 5  # so that a process that was killed at work does not slow the others for ever


class Siblings:
    """One number from each process, in memory that is shared by those that are forked after this is made."""

    def __init__(self) -> None:
        self._numbers = _shared_floats()
        self._believed_until = _shared_floats()

    def tell(self, number: float) -> None:
        slot = os.getpid() % SLOTS
        self._numbers[slot] = number
        self._believed_until[slot] = time.monotonic() + BELIEVED_SECONDS

    def least(self) -> float:
        """The least number that any other process has lately told."""
        own_slot = os.getpid() % SLOTS
        now = time.monotonic()
        current = (slot for slot, until in enumerate(self._believed_until) if until > now and slot != own_slot)
        return min((self._numbers[slot] for slot in current), default=math.inf)


def _shared_floats() -> "memoryview[float]":
    return memoryview(mmap.mmap(-1, SLOTS * 8)).cast("d")
