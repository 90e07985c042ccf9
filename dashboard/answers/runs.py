"""Runs as a viewer meets them: asking, opening one within their scope, and how it stands in words."""

import time
from datetime import timedelta
from typing import Any, NamedTuple
from uuid import UUID

from django.conf import settings
from django.utils import timezone

from dashboard.answers.errors import NotFoundError, NotReadError, TooMuchAtOnceError
from dashboard.answers.freshness import NOT_READ_YET, freshness
from dashboard.answers.rows import JsonRow
from dashboard.answers.run_kinds import KINDS
from dashboard.config.queues import RUNS
from dashboard.models import Cluster, Run, RunState
from dashboard.records.scope import Scope
from dashboard.runs.asking import shared_run, start_run, unfinished_count
from dashboard.runs.kinds import Kind, QuestionT, ResultT
from dashboard.sync.heartbeats import has_worker, served_queues
from dashboard.wording import runs as words
from integrations.units import timestamp

MAX_UNFINISHED = 10  # for each viewer
WORKER_EXPECTED_WITHIN = timedelta(seconds=10)  # one may be starting
LOOK_SECONDS = 0.1


class Standing(NamedTuple):
    """How a run that has no result stands."""

    state: RunState
    text: str
    steps_done: int
    step_count: int
    lacks_worker: bool


class WorkerRow(NamedTuple):
    """Whether one queue of background work has a worker."""

    queue: str
    is_served: bool
    text: str


def ask(kind: Kind[QuestionT, ResultT], question: QuestionT, scope: Scope, cluster: Cluster, viewer: str) -> Run:
    """The run that answers the question: one that is there already, or a new one."""
    if not kind.may_ask(scope):
        raise NotFoundError("You may not ask this.")
    if not cluster.polled_at:
        raise NotReadError(NOT_READ_YET)
    if run := shared_run(kind, question, cluster):
        return run
    if unfinished_count(viewer) >= MAX_UNFINISHED:
        raise TooMuchAtOnceError(f"You have {MAX_UNFINISHED} runs that have not ended. Wait for one, or cancel one.")
    return start_run(kind, question, cluster, viewer)


def find_run(kind: Kind[Any, Any], run_id: UUID, scope: Scope, cluster: Cluster) -> Run:
    """Whoever may ask a question may open its run. Their scope is checked anew each time."""
    run = Run.objects.kept().filter(pk=run_id, kind=kind.name, cluster_id=cluster.pk).first()
    if run is None or not kind.may_ask(scope):
        raise NotFoundError("There is no such run. Each is kept for an hour.")
    return run


def wait_for(run: Run, seconds: float) -> None:
    """Brings the run up to date when it ends, when the time is up, or when it is plain that no worker will come."""
    give_up_at = time.monotonic() + seconds
    while run.is_unfinished and time.monotonic() < give_up_at and not _lacks_worker(run):
        time.sleep(LOOK_SECONDS)
        run.refresh_from_db(fields=["state", "attempts", "seen_at"])
    run.refresh_from_db()


def standing_of(run: Run) -> Standing:
    kind = KINDS[run.kind]
    steps_left = kind.steps_left(run)
    step_count = len(kind.steps) + 1
    return Standing(
        state=run.standing,
        text=_standing_words(run, steps_left),
        steps_done=step_count - len(steps_left) if run.standing != RunState.WAITING else 0,
        step_count=step_count,
        lacks_worker=_lacks_worker(run),
    )


def _standing_words(run: Run, steps_left: tuple[str, ...]) -> str:
    match run.standing:
        case RunState.WAITING if _lacks_worker(run):
            return words.no_worker(RUNS, on_celery=settings.OPTIONS["no_poller"])
        case RunState.WAITING:
            return words.WAITING_AGAIN if run.attempts else words.WAITING
        case RunState.RUNNING:
            return words.running(steps_left[0])
        case RunState.OUT_OF_TIME:
            return words.out_of_time(settings.RUN_SECONDS, steps_left)
        case RunState.CANCELLED:
            return words.CANCELLED
        case RunState.FAILED:
            return run.error or (words.WORKER_DIED if run.attempts else words.NEVER_TAKEN)
        case _:
            return run.error


def _lacks_worker(run: Run) -> bool:
    has_waited = run.standing == RunState.WAITING and timezone.now() - run.asked_at > WORKER_EXPECTED_WITHIN
    return has_waited and not has_worker(RUNS)


def background_workers() -> list[WorkerRow]:
    on_celery = settings.OPTIONS["no_poller"]
    return [
        WorkerRow(queue, is_served, words.worker_state(queue, is_served=is_served, on_celery=on_celery))
        for queue, is_served in served_queues().items()
    ]


def freshness_of(run: Run, cluster: Cluster) -> JsonRow:
    """How old a run's result is. What was in doubt when it began stays so, and so is what is in doubt now."""
    present = freshness([cluster])
    return {
        "readAt": timestamp(run.read_at) if run.read_at else present["readAt"],
        "stale": [cluster.name] if run.was_stale else present["stale"],
        "unread": list(dict.fromkeys([*run.unread, *present["unread"]])),
    }
