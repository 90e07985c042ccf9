"""Does a run's work in a forked process, which can be killed at any moment and takes its memory with it."""

import gc
import logging
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection, Pipe
from typing import NamedTuple, NoReturn

from dashboard.config.processes import exit_with
from dashboard.models import RunState
from integrations.cluster.errors import QueuesightError
from integrations.progress import Supervisor, TimeIsUp, supervised_by

GRACE_SECONDS = 5.0  # after the limit, for the work to stop by itself and hand over what it has
NICENESS = 10  # so that polls and pages get the processor first

logger = logging.getLogger(__name__)


class Ending(NamedTuple):
    state: RunState
    result: bytes | None = None
    error: str = ""


class Child:
    """The forked process, as its parent sees it."""

    def __init__(self, pid: int, pipe: Connection) -> None:
        self._pid = pid
        self._pipe = pipe
        self._is_reaped = False

    def news(self, wait_seconds: float) -> Ending | str | None:
        """How the work ended, or a step that has begun, or None if there is nothing new in that time."""
        if not self._pipe.poll(wait_seconds):
            return None
        try:
            news: Ending | str = self._pipe.recv()
        except (EOFError, OSError):
            if self._reap() == -signal.SIGALRM:
                return Ending(RunState.OUT_OF_TIME)
            return Ending(RunState.FAILED, error="Its process was killed, perhaps for lack of memory.")
        return news

    def kill(self) -> None:
        if not self._is_reaped:
            os.kill(self._pid, signal.SIGKILL)
            self._reap()

    def _reap(self) -> int:
        _, status = os.waitpid(self._pid, 0)
        self._is_reaped = True
        return os.waitstatus_to_exitcode(status)


@contextmanager
def forked(work: Callable[[], bytes], limit_seconds: float) -> Iterator[Child]:
    """Starts the work, and kills it when the block ends. It must not use the database, whose connection is ours."""
    parent = os.getpid()
    reading_end, writing_end = Pipe(duplex=False)
    pid = os.fork()
    if pid == 0:
        _be_the_child(work, limit_seconds, writing_end, parent)
    writing_end.close()
    child = Child(pid, reading_end)
    try:
        yield child
    finally:
        child.kill()
        reading_end.close()


class _Reporter(Supervisor):
    """Passes each step on to the parent, and asks the work to stop once it is past its limit."""

    def __init__(self, pipe: Connection, limit_seconds: float) -> None:
        self._pipe = pipe
        self._stop_at = time.monotonic() + limit_seconds

    def step_begins(self, step: str) -> None:
        self._pipe.send(step)

    def at_checkpoint(self) -> None:
        if time.monotonic() >= self._stop_at:
            raise TimeIsUp


def _be_the_child(work: Callable[[], bytes], limit_seconds: float, pipe: Connection, parent: int) -> NoReturn:
    try:
        # With no handler, the kernel ends the process, whatever it is doing and whether or not its parent is watching.
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.setitimer(signal.ITIMER_REAL, limit_seconds + GRACE_SECONDS)
        threading.Thread(target=exit_with, args=(parent,), daemon=True).start()
        os.nice(NICENESS)
        gc.freeze()  # or a collection would copy every page that is shared with the parent
        with supervised_by(_Reporter(pipe, limit_seconds)):
            pipe.send(_ending_of(work))
    finally:
        os._exit(0)  # with none of the parent's clean-up, which would close its connections


def _ending_of(work: Callable[[], bytes]) -> Ending:
    try:
        return Ending(RunState.DONE, work())
    except TimeIsUp:
        return Ending(RunState.OUT_OF_TIME)
    except QueuesightError as error:
        return Ending(RunState.REFUSED, error=str(error))
    except Exception as error:
        logger.exception("A run failed")
        return Ending(RunState.FAILED, error=f"It met a fault ({type(error).__name__}). The worker's log has more.")
