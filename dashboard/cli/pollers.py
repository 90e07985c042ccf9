"""The children of `serve`: a poller for each cluster, one for runs and one for Prometheus. None holds up another."""

import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime

import django
from django.conf import settings
from django.db import close_old_connections

from dashboard.config.failures import attempt
from dashboard.config.processes import exit_with
from dashboard.config.prometheus import measures_use

RESTART_SECONDS = 2
PLAN_LOOK_SECONDS = 3  # whether an action plan is due, so that the first follows the first poll closely

logger = logging.getLogger("dashboard.cli.pollers")


def supervise() -> None:
    """Keeps the children running for as long as this process lives."""
    for cluster in settings.CLUSTERS:
        arguments = [__name__, str(os.getpid()), cluster, settings.STARTED_AT.isoformat()]
        threading.Thread(target=_keep_running, args=("poller", arguments, cluster), daemon=True).start()
    runner = ["dashboard.cli.runner", str(os.getpid())]
    threading.Thread(target=_keep_running, args=("process for runs", runner), daemon=True).start()
    if any(map(measures_use, settings.CLUSTERS.values())):
        collector = ["dashboard.cli.collector", str(os.getpid())]
        threading.Thread(target=_keep_running, args=("reader of Prometheus", collector), daemon=True).start()


def _keep_running(name: str, module_and_arguments: list[str], cluster: str = "") -> None:
    # -P keeps a `dashboard` folder in the working directory from being imported in place of this one.
    command = [sys.executable, "-P", "-m", *module_and_arguments]
    while True:
        # Not subprocess: a web worker forked at the same moment would inherit its pipe, and leave it waiting.
        with suppress(ChildProcessError):  # gunicorn reaps children too
            os.waitpid(os.posix_spawn(sys.executable, command, os.environ), 0)
        time.sleep(RESTART_SECONDS)  # if this process is stopping too, it has gone by then
        logger.warning(
            "The %s stopped, and is being started again.", name, extra={"cluster": cluster} if cluster else {}
        )


def become_child_of(parent: int) -> None:
    """Sets this process up as one of the server's, which ends when the server does."""
    os.closerange(3, 256)  # the listening socket
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent
    threading.Thread(target=exit_with, args=(parent,), daemon=True).start()
    django.setup()


def main(parent: int, cluster: str, started_at: datetime) -> None:
    """Runs one cluster's poller process, until the server that started it ends."""
    become_child_of(parent)
    settings.STARTED_AT = started_at  # a poller that is started again is still the same server's
    from dashboard.answers.plans import renew_advice
    from dashboard.answers.triage import renew_plans
    from dashboard.answers.usage import renew_successors
    from dashboard.history.upkeep import roll_up_all
    from dashboard.notify.delivery import notify
    from dashboard.sync.poller import configured_poller
    from dashboard.waits.chore import estimate_all

    is_first_cluster = cluster == next(iter(settings.CLUSTERS))
    if is_first_cluster:  # its poller does this work for all of them
        for work in (roll_up_all, estimate_all, notify, renew_successors, renew_advice):
            threading.Thread(target=repeat, args=(work,), daemon=True).start()
        threading.Thread(target=repeat, args=(renew_plans, PLAN_LOOK_SECONDS), daemon=True).start()
    has_polled = False

    def poll() -> None:
        nonlocal has_polled
        seize = not has_polled  # any lease at start is most likely that of a killed predecessor
        poller = configured_poller(cluster)
        has_polled = True
        poller.poll(seize=seize)

    repeat(poll)


def repeat(work: Callable[[], object], seconds: float = 0) -> None:
    """Does the work once in so many seconds, or else in each poll interval, for ever, whether or not it fails."""
    while True:
        due = time.monotonic() + (seconds or settings.POLL_SECONDS)
        attempt(work)
        close_old_connections()
        time.sleep(max(0.1, due - time.monotonic()))


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2], datetime.fromisoformat(sys.argv[3]))
