"""The poller of `serve`, in a process of its own so that it never competes with pages for the interpreter."""

import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import django
from django.conf import settings
from django.db import Error, close_old_connections

RESTART_SECONDS = 2

logger = logging.getLogger("dashboard.sync.loop")


def supervise() -> None:
    """Keeps a poller running for as long as this process lives."""

    def run() -> None:
        while True:
            # -P keeps a `dashboard` folder in the working directory from being imported in place of this one.
            command = [sys.executable, "-P", "-m", __name__, str(os.getpid())]
            # Not subprocess: a web worker forked at the same moment would inherit its pipe, and leave it waiting.
            with suppress(ChildProcessError):  # gunicorn reaps children too
                os.waitpid(os.posix_spawn(sys.executable, command, os.environ), 0)
            logger.warning("The poller stopped, and will be started again.")
            time.sleep(RESTART_SECONDS)

    threading.Thread(target=run, daemon=True).start()


def _exit_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(0)  # a poll writes in one transaction, so stopping at any point loses nothing


def main(parent: int) -> None:
    os.closerange(3, 256)  # the listening socket
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    django.setup()
    from dashboard.history.upkeep import keep_up
    from dashboard.notify.delivery import notify
    from dashboard.sync.poller import configured_poller

    for work in (keep_up, notify):
        threading.Thread(target=_repeat, args=(work, settings.POLL_SECONDS), daemon=True).start()
    first = iter([True])  # any lease at start is most likely that of a killed predecessor
    _repeat(lambda: configured_poller().poll(seize=next(first, False)), settings.POLL_SECONDS)


def _repeat(work: Callable[[], object], seconds: float) -> None:
    while True:
        due = time.monotonic() + seconds
        try:
            work()
        except Error as error:
            logger.warning("The database failed: %s", error)
        except Exception:
            logger.exception("Work in the background failed, and will be tried again")
        close_old_connections()
        time.sleep(max(0.1, due - time.monotonic()))


if __name__ == "__main__":
    main(int(sys.argv[1]))
