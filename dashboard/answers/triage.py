"""The latest action plan of a cluster, and the chore that keeps it new. Pages only read, since a GET never writes."""

import time
from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from dashboard import models
from dashboard.answers.findings import matching_findings
from dashboard.answers.runs import standing_of
from dashboard.answers.triage_rows import SEARCH_SECONDS
from dashboard.answers.triage_work import TRIAGE, TriageQuestion
from dashboard.answers.waiting import waiting_jobs
from dashboard.concerns.acknowledged import acknowledged_now
from dashboard.config.failures import attempt
from dashboard.config.queues import RUNS
from dashboard.models.runs import NOBODY
from dashboard.records.concerns import finding_key
from dashboard.records.scope import EVERYTHING
from dashboard.runs.asking import shared_run, start_run
from dashboard.sync.heartbeats import has_worker
from dashboard.wording.triage import NOT_MADE_YET
from integrations.report import Finding, Ref
from integrations.triage import Action, Triage

PAUSE_PER_RUN = 9  # so that on a large cluster plans take a tenth of a worker's time
PATIENCE_SECONDS = 15
LOOK_SECONDS = 0.5
MOST_JOBS_ASKED = 20  # of one action, for their hold
LONGEST_PAUSE = timedelta(minutes=20)


class LatestPlan(NamedTuple):
    plan: Triage
    run: models.Run

    @property
    def as_of(self) -> datetime:
        """When the cluster that it is of was read."""
        return self.run.read_at or self.run.asked_at

    def action_that_starts(self, ref: Ref) -> Action | None:
        return next((each for each in self.plan.actions if ref in each.starts and ref not in each.lack_nodes), None)


def latest_plan(cluster: models.Cluster) -> LatestPlan | None:
    """The last that was finished, unless something has been acknowledged since. Word it for the viewer's scope."""
    run = _runs(cluster).filter(state=models.RunState.DONE).first()
    if run is None or not acknowledged_now(cluster).keys.issubset(TRIAGE.question_of(run).acknowledged):
        return None
    return LatestPlan(TRIAGE.result_of(run), run)


def awaited_plan(cluster: models.Cluster) -> LatestPlan | None:
    """The latest plan. If there is none yet, as just after a start, it waits a little for a worker to make one."""
    give_up_at = time.monotonic() + PATIENCE_SECONDS
    while (latest := latest_plan(cluster)) is None and time.monotonic() < give_up_at and has_worker(RUNS):
        time.sleep(LOOK_SECONDS)
    return latest


def why_no_plan(cluster: models.Cluster) -> str:
    run = _runs(cluster).defer("question", "result").first()
    if run is None or run.state in (models.RunState.DONE, models.RunState.CANCELLED):
        return NOT_MADE_YET
    return f"{NOT_MADE_YET} {standing_of(run).text}"


def concern_keys(cluster: models.Cluster, plan: Triage) -> list[str]:
    """For each action, the finding or hold that an admin would acknowledge instead of taking it, or ""."""
    holds = _holds_of(cluster, {ref for action in plan.actions for ref in _first_helped(action)})
    frees_quota = any(action.purpose == "free" for action in plan.actions)
    idle = _findings(cluster, "idle-holds-quota") if frees_quota else []
    keys: list[str] = []
    for action in plan.actions:
        if action.purpose == "free":
            found = {finding_key(finding) for finding in idle if set(finding.jobs).intersection(action.touches)}
        else:
            found = {holds[ref] for ref in _first_helped(action) if ref in holds}.difference(keys)
        keys.append(found.pop() if len(found) == 1 else "")
    return keys


def _first_helped(action: Action) -> tuple[Ref, ...]:
    return (*action.unblocks, *action.await_checks, *action.starts)[:MOST_JOBS_ASKED]


def _holds_of(cluster: models.Cluster, refs: set[Ref]) -> dict[Ref, str]:
    """The keys of the holds that these jobs are in."""
    jobs = waiting_jobs(EVERYTHING, cluster).filter(
        namespace__in={ref.namespace for ref in refs}, name__in={ref.name for ref in refs}
    )
    rows = jobs.exclude(hold="").values_list("hold", "namespace", "kind", "name")
    return {Ref(*ref): hold for hold, *ref in rows}


def has_backlog(cluster: models.Cluster) -> bool:
    return waiting_jobs(EVERYTHING, cluster).exists()


def renew_plans() -> None:
    """A chore: starts a run for each cluster that is due one."""
    for cluster in models.Cluster.objects.filter(name__in=list(settings.CLUSTERS)).defer("doubts"):
        if cluster.polled_at:
            attempt(partial(_renew, cluster))


def _renew(cluster: models.Cluster) -> None:
    last = _runs(cluster).defer("result").first()
    if last and last.is_unfinished:
        return
    acknowledged = acknowledged_now(cluster)
    keys = sorted(acknowledged.keys)
    if last and _is_resting(last) and TRIAGE.question_of(last).acknowledged == keys:
        return
    if not has_backlog(cluster):
        _delete(_runs(cluster))  # or the next job to wait would bring back an old plan
        return
    idle = (each for each in _findings(cluster, "idle-holds-quota") if not acknowledged.has_finding(each))
    question = TriageQuestion(
        acknowledged=keys,
        idle=sorted(ref for finding in idle for ref in finding.jobs),
        orphans=_findings(cluster, "orphan-holds-quota"),
        seconds=min(SEARCH_SECONDS, settings.RUN_SECONDS / 3),
    )
    if not shared_run(TRIAGE, question, cluster):
        shown = _runs(cluster).filter(state=models.RunState.DONE).values_list("pk", flat=True).first()
        _delete(_runs(cluster).exclude(pk=shown) if shown else _runs(cluster))
        start_run(TRIAGE, question, cluster, NOBODY)


def _findings(cluster: models.Cluster, code: str) -> list[Finding]:
    return [row.record for row in matching_findings(EVERYTHING, cluster, code=code)]


def _is_resting(last: models.Run) -> bool:
    """Whether too little time has passed since a run, for how long it took."""
    ended_at = last.seen_at or last.asked_at
    took = ended_at - (last.began_at or ended_at)
    pause = max(timedelta(seconds=settings.POLL_SECONDS), took * PAUSE_PER_RUN)
    return timezone.now() < ended_at + min(pause, LONGEST_PAUSE)


def _runs(cluster: models.Cluster) -> QuerySet[models.Run]:
    """The newest first."""
    return models.Run.objects.kept().filter(cluster_id=cluster.pk or 0, kind=TRIAGE.name).order_by("-asked_at")


def _delete(runs: QuerySet[models.Run]) -> None:
    """It writes only if there are any."""
    if runs.exists():
        runs.delete()
