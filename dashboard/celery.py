"""The Celery app: `celery -A dashboard.celery worker`, and `... beat`.

Models cannot be imported before Django is set up, so each task imports its own work.
"""

import logging.config
import os
import ssl
import sys
from functools import partial
from pathlib import Path
from typing import Any

from celery import Celery, bootsteps, signals
from celery.worker import state
from django.conf import settings

from dashboard.config.failures import attempt
from dashboard.config.queues import CHORES, POLLS, RUNS
from integrations.cluster.errors import QueuesightError

PULSE_SECONDS = 1
RUN_TASK_EXPIRES_SECONDS = 30

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "dashboard.settings")
try:
    _broker = settings.CELERY_BROKER_URL
except QueuesightError as error:
    sys.exit(f"queuesight: {error}")

app = Celery("queuesight")
app.config_from_object("django.conf:settings", namespace="CELERY")


def _can_use(broker: str) -> bool:
    """Whether this is the URL of a broker that Celery knows."""
    # Celery takes any bare word for the host of an AMQP server, and would try to reach it for ever.
    try:
        return "://" in broker and bool(app.connection(broker).transport)
    except (ImportError, KeyError, ValueError):
        return False


def _check_private_ca() -> None:
    """Exits if REDIS_URL names an unusable CA file. The settings do not check it, since the web needs no Redis."""
    tls = app.connection().ssl
    if isinstance(tls, dict) and "ssl_ca_certs" in tls:
        try:
            ssl.create_default_context(cafile=tls["ssl_ca_certs"])
        except OSError as error:
            sys.exit(f"queuesight: REDIS_URL must name a file of PEM certificates in ssl_ca_certs: {error.strerror}.")


if not _can_use(_broker):
    sys.exit("queuesight: REDIS_URL must look like redis://host:6379/0.")
_check_private_ca()


@signals.setup_logging.connect
def _log_as_the_rest_does(loglevel: int, **_: object) -> None:
    logging.config.dictConfig(settings.LOGGING)
    logging.getLogger("celery").setLevel(loglevel)


@app.task(name="dashboard.round")
def start_round() -> None:
    """Make every cluster due, and ask for a turn for each that waits."""
    from dashboard.sync.turns import open_round, waiting_turns

    def ask_for_turns() -> None:
        open_round()
        for _ in range(waiting_turns().count()):
            _ask_for_turn()

    attempt(ask_for_turns)


@app.task(name="dashboard.turn")
def take_turn() -> None:
    """Poll whichever cluster has waited longest. The task names none, so no cluster loses its place if it expires."""
    from dashboard.sync.poller import configured_poller
    from dashboard.sync.turns import next_turn, waiting_turns

    def poll_stalest() -> None:
        with next_turn() as name:
            if name is None:
                return
            configured_poller(name).poll()
        if waiting_turns().filter(name=name).exists():  # a round came during the poll, and asked for no turn for it
            _ask_for_turn()

    attempt(poll_stalest)


def _ask_for_turn() -> None:
    take_turn.apply_async(expires=settings.POLL_SECONDS)  # by then the next round asks again


@app.task(name="dashboard.chores", queue=CHORES)
def start_chores() -> None:
    """Ask for each chore. None expires, so none is left out. Nor do they pile up: the next call is behind them."""
    from dashboard.sync.heartbeats import note_worker

    attempt(partial(note_worker, CHORES))
    upkeep = send_notices, collect_use, roll_up_history, renew_estimates
    asking_for_runs = ask_for_successors, ask_for_advice, ask_for_action_plans
    for chore in (*upkeep, *asking_for_runs):
        chore.delay()


@app.task(name="dashboard.notices", queue=CHORES)
def send_notices() -> None:
    from dashboard.notify.delivery import notify

    attempt(notify)


@app.task(name="dashboard.use", queue=CHORES)
def collect_use() -> None:
    from dashboard.sync.collector import collect_all

    attempt(collect_all)


@app.task(name="dashboard.successors", queue=CHORES)
def ask_for_successors() -> None:
    from dashboard.answers.usage import renew_successors

    attempt(renew_successors)


@app.task(name="dashboard.triage", queue=CHORES)
def ask_for_action_plans() -> None:
    from dashboard.answers.triage import renew_plans

    attempt(renew_plans)


@app.task(name="dashboard.roll-ups", queue=CHORES)
def roll_up_history() -> None:
    from dashboard.history.upkeep import roll_up_all

    attempt(roll_up_all)


@app.task(name="dashboard.estimates", queue=CHORES)
def renew_estimates() -> None:
    from dashboard.waits.chore import estimate_all

    attempt(estimate_all)


@app.task(name="dashboard.advice", queue=CHORES)
def ask_for_advice() -> None:
    from dashboard.answers.plans import renew_advice

    attempt(renew_advice)


@app.task(name="dashboard.run", queue=RUNS)
def take_run() -> None:
    """Do the run whose turn it is, if any waits."""
    from dashboard.answers.run_kinds import KINDS
    from dashboard.runs.worker import work_on_next

    attempt(partial(work_on_next, KINDS))


class _Pulse(bootsteps.StartStopStep):
    """What a worker does by itself while it is connected to the broker. It runs in the worker's main loop."""

    requires = ("celery.worker.consumer.tasks:Tasks",)
    _timer: Any = None

    def start(self, parent: Any) -> None:
        if POLLS in app.amqp.queues.consume_from:
            start_round.apply_async(expires=settings.POLL_SECONDS)  # beat's first is a whole interval away
        if CHORES in app.amqp.queues.consume_from:
            start_chores.delay()  # or until then Health would say that no worker does them
        self._timer = parent.timer.call_repeatedly(PULSE_SECONDS, self._beat, (parent,))

    def stop(self, parent: Any) -> None:
        if self._timer:
            self._timer.cancel()

    def _beat(self, consumer: Any) -> None:
        if settings.ALIVE_FILE:
            Path(settings.ALIVE_FILE).touch()
        # A free worker asks for runs itself. So the web needs no broker, and nothing piles up when there is no worker.
        is_free = len(state.reserved_requests) < consumer.pool.num_processes
        if is_free and RUNS in app.amqp.queues.consume_from:
            take_run.apply_async(expires=RUN_TASK_EXPIRES_SECONDS)


app.steps["consumer"].add(_Pulse)
