"""Python's cycle collector, kept out of the way of work that makes hundreds of thousands of objects."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collecting_afterwards() -> Iterator[None]:
    """Turn the cycle collector off for a block, and run it once at the end.

    Left alone, it would go through the whole snapshot many times, and find next to nothing.
    """
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
            gc.collect(1)  # what was made meanwhile; older objects are left to the collector's own schedule


def keeping_everything() -> None:
    """Turn the cycle collector off for good, in a command where nearly all that is made lives until it ends."""
    gc.disable()
    atexit.register(gc.freeze)  # or Python would go through it all once more as it exits
