"""Lets whoever started a long piece of work follow it, pause it or stop it. With no supervisor, it all does nothing."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class TimeIsUp(Exception):
    """The supervisor allows no more time. Whoever catches this must say what was not worked out."""


class Supervisor:
    """Is told how the work in one thread goes."""

    def step_begins(self, step: str) -> None:
        """`step` is a code, which the dashboard words."""

    def at_checkpoint(self) -> None:
        """May block, to let other work go first, or raise TimeIsUp."""


_supervisor: ContextVar[Supervisor | None] = ContextVar("supervisor", default=None)


@contextmanager
def supervised_by(supervisor: Supervisor) -> Iterator[None]:
    token = _supervisor.set(supervisor)
    try:
        yield
    finally:
        _supervisor.reset(token)


def begin_step(step: str) -> None:
    if supervisor := _supervisor.get():
        supervisor.step_begins(step)


def checkpoint() -> None:
    """Marks a place at which the work can be paused or stopped. A long loop calls it in each turn."""
    if supervisor := _supervisor.get():
        supervisor.at_checkpoint()
