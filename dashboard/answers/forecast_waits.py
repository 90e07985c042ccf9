"""The likely waits of jobs that are forecast to wait. Each is a background run, since it plays a whole cohort tree."""

import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from uuid import UUID

from dashboard.answers.errors import NotFoundError, TooMuchAtOnceError
from dashboard.answers.likely_wait import LikelyWaits, why_never_estimated
from dashboard.answers.rows import JsonRow, no_estimate
from dashboard.answers.run_kinds import LIKELY_WAIT
from dashboard.answers.runs import ask, find_run, wait_for
from dashboard.config.queues import RUNS
from dashboard.models import Cluster, Run, RunState
from dashboard.records.estimates import LEAST_RUNS, Outlook
from dashboard.records.scope import Scope
from dashboard.sync.heartbeats import has_worker
from dashboard.waits.new_jobs import NewJob
from dashboard.waits.situations import SERVING_KINDS, past_runs
from dashboard.wording import likely_waits as words
from integrations.kueue.whatif.forecast import MAX_REPLICAS
from integrations.whatif import Forecast

MAX_RUNS = 3  # for one request
PATIENCE_SECONDS = 20.0  # of the API, for all of them


class AskedWait(NamedTuple):
    """A forecast's likely wait as it stands. With a run, that is still to come."""

    row: JsonRow
    run: Run | None = None


def ask_for_waits(scope: Scope, cluster: Cluster, forecasts: Sequence[Forecast], viewer: str) -> list[AskedWait | None]:
    """For each forecast its likely wait, or None if it does not wait."""
    return list(_asked(scope, cluster, forecasts, viewer))


def _asked(scope: Scope, cluster: Cluster, forecasts: Sequence[Forecast], viewer: str) -> Iterator[AskedWait | None]:
    questions: set[NewJob] = set()
    for forecast in forecasts:
        if forecast.outcome != "waits":
            yield None
        elif reason := _why_not_asked(cluster, forecast):
            yield AskedWait(no_estimate(reason))
        elif len(questions | {_question(forecast)}) > MAX_RUNS:
            yield AskedWait(no_estimate(words.only_the_first(MAX_RUNS)))
        else:
            questions.add(_question(forecast))
            try:
                yield _as_it_stands(cluster, ask(LIKELY_WAIT, _question(forecast), scope, cluster, viewer))
            except TooMuchAtOnceError:
                yield AskedWait(no_estimate(words.TOO_MANY_RUNS))


def _why_not_asked(cluster: Cluster, forecast: Forecast) -> str:
    if reason := why_never_estimated(cluster, forecast.job):
        return reason
    if not forecast.shape or forecast.replicas > MAX_REPLICAS:
        return words.CANNOT_BE_PLAYED
    if past_runs(cluster, forecast.job.queue)[:LEAST_RUNS].count() < LEAST_RUNS:
        return words.outlook_words(Outlook(doubt="too-few-runs"))
    return "" if has_worker(RUNS) else words.NO_WORKER


def _question(forecast: Forecast) -> NewJob:
    job = forecast.job
    return NewJob(
        namespace=job.ref.namespace,
        local_queue=job.local_queue,
        queue=job.queue,
        priority=job.priority,
        shape=forecast.shape,
        replicas=max(1, forecast.replicas),
        serves=job.ref.kind in SERVING_KINDS,
        caveats=job.caveats,
    )


def _as_it_stands(cluster: Cluster, run: Run) -> AskedWait:
    if run.is_unfinished:
        return AskedWait(no_estimate(words.WORKING), run)
    if run.state != RunState.DONE:
        return AskedWait(no_estimate(words.NOT_WORKED_OUT))
    result = LIKELY_WAIT.result_of(run)
    caveats = LIKELY_WAIT.question_of(run).caveats
    return AskedWait(LikelyWaits(cluster).row(result.outlook, result.made_at, caveats))


def asked_wait(scope: Scope, cluster: Cluster, run_id: UUID) -> AskedWait:
    """A wait that was asked for earlier, by someone who may check jobs in its namespace."""
    run = find_run(LIKELY_WAIT, run_id, scope, cluster)
    if not scope.sees(LIKELY_WAIT.question_of(run).namespace):
        raise NotFoundError("There is no such run.")
    return _as_it_stands(cluster, run)


def awaited(cluster: Cluster, waits: Sequence[AskedWait | None]) -> list[JsonRow | None]:
    """The likely waits once their runs have ended, or there is no more patience."""
    give_up_at = time.monotonic() + PATIENCE_SECONDS
    rows = []
    for asked in waits:
        if asked is None or asked.run is None:
            rows.append(asked.row if asked else None)
            continue
        wait_for(asked.run, give_up_at - time.monotonic())
        ended = _as_it_stands(cluster, asked.run)
        rows.append(no_estimate(words.ASK_AGAIN) if ended.run else ended.row)
    return rows
