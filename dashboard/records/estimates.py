"""What can be said of when a waiting job will start."""

from typing import Literal

import msgspec

METHOD = 2  # by which estimates are made. How those of another fared says nothing about these
LEAST_RUNS = 10  # that have ended in a queue, for any estimate in it

# Why a job has no range.
Doubt = Literal[
    "too-few-runs",
    "too-large",  # its cohort tree takes too long to play
    "too-deep",  # so many like it are ahead of it that it was left out
    "too-far",  # more jobs come or start before it than a play has room for
    "no-end",  # it does not start within the horizon
    "after-preemption",  # it starts once victims have stopped, which in the plays takes no time
    "starts-at-once",  # in the plays, though not in the cluster
]


class Outlook(msgspec.Struct, frozen=True):
    """A range of seconds that should hold four times in five. With a doubt, only `shortest` is known, if that."""

    shortest: int = 0
    longest: int | None = None
    doubt: Doubt | None = None
    unmodelled: tuple[str, ...] = ()  # the simulator's codes for what it left out


class Obstacle(msgspec.Struct, frozen=True):
    """Why a queue's waiting jobs, or some of them, got no estimate when they were last due."""

    at: int
    doubt: Doubt
