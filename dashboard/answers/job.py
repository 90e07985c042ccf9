"""Finds one stored job: by the address of its page, by its key, or by a name as `why` takes it."""

from dataclasses import dataclass
from functools import partial

from dashboard import models
from dashboard.access.grants import Rights
from dashboard.answers.ended_jobs import ended_runs, near_names
from dashboard.answers.errors import NotFoundError
from dashboard.answers.findings import findings_about
from dashboard.answers.freshness import freshness
from dashboard.answers.likely_wait import likely_wait
from dashboard.answers.listing import lines_for
from dashboard.answers.multikueue import in_other_clusters
from dashboard.answers.past_jobs import runs_of
from dashboard.answers.rows import JsonRow
from dashboard.answers.whatif import default_namespace, insight_of
from dashboard.answers.why import JobName, why_document
from dashboard.records.scope import Scope
from integrations.report import CoveredObject, Job, Ref
from integrations.units import timestamp

MAX_SIBLINGS = 50
MAX_WORKLOADS = 200


@dataclass(frozen=True)
class LiveJob:
    """One row of an object that is still in the cluster, with the object's other rows."""

    job: Job
    siblings: list[Job]  # all its rows under the same scheduler, such as one for each pod of a Deployment
    counterparts: list[Job]  # its row under another scheduler, if it has one


def job_by_key(scope: Scope, cluster: models.Cluster, key: str) -> models.Job | None:
    return models.Job.objects.visible_to(scope, cluster).filter(key=key.replace("\0", "")).first()


def find_live_job(scope: Scope, cluster: models.Cluster, ref: Ref, workload: str, scheduler: str) -> LiveJob | None:
    """An object's row for this Workload, or else under this scheduler, or else its first. None if it has gone."""
    rows = models.Job.objects.visible_to(scope, cluster).filter(namespace=ref.namespace, kind=ref.kind, name=ref.name)
    rows = rows.order_by("-state", "since", "key")
    siblings = [row.record for row in rows[:MAX_SIBLINGS]]
    if _has_gone(scope, cluster, ref, workload) or not siblings:
        return None
    candidates = siblings
    if len(siblings) == MAX_SIBLINGS:  # the Workload may be among those that were not read
        candidates = [row.record for row in rows.filter(names__contains=f" {workload}")[:MAX_SIBLINGS]]
    job = _choose(candidates, workload, siblings, scheduler)
    return LiveJob(
        job=job,
        siblings=[sibling for sibling in siblings if sibling.scheduler == job.scheduler],
        counterparts=[row.record for row in rows.filter(key=job.counterpart)] if job.counterpart else [],
    )


def _has_gone(scope: Scope, cluster: models.Cluster, ref: Ref, workload: str) -> bool:
    """Whether history says that this Workload is no longer in the cluster."""
    if not workload:
        return False
    run = runs_of(scope, cluster, ref).filter(workload=workload).first()
    return run is not None and run.gone_at is not None


def _choose(candidates: list[Job], workload: str, siblings: list[Job], scheduler: str) -> Job:
    """The candidate that has this Workload, or else the sibling under this scheduler, or else the first sibling."""
    for job in candidates:
        if job.workload == workload:
            return job
    for job in siblings:
        if job.scheduler == scheduler:
            return job
    return siblings[0]


def explain_job(scope: Scope, cluster: models.Cluster, rights: Rights, namespace: str, name: JobName) -> JsonRow:
    """Answers `why` from the stored report and history. `rights` decides what is told of copies in other clusters."""
    namespace = namespace or default_namespace(scope)
    age = freshness([cluster])
    candidates = _jobs_named(scope, cluster, namespace, name.name)
    objects = _objects_named(scope, cluster, namespace, {name.name, *(job.ref.name for job in candidates)})
    refs = [*(job.ref for job in candidates), *objects]
    jobs, ref = name.pick(candidates, [ref for ref in refs if name.matches(ref.kind, ref.name)])
    is_over = all(job.state == "finished" for job in jobs)
    ended = ended_runs(scope, cluster, namespace, name, ref) if is_over else []
    if ref is None and not ended:
        hint = near_names(scope, cluster, namespace, name.name) or "Check the name and the namespace."
        raise NotFoundError(
            f"You can see no job, pod or Workload of that name that is managed. {hint}{_why_it_may_exist(cluster)}"
        )
    document = why_document(
        jobs=jobs,
        covered=objects.get(ref) if ref else None,
        lines=lines_for(scope, cluster, jobs),
        scope=scope,
        now=cluster.as_of,
        insight_of=partial(insight_of, scope, cluster),
        findings=findings_about(scope, cluster, ref) if ref else (),
        likely_wait=partial(likely_wait, cluster),
        in_other_clusters=partial(in_other_clusters, scope, cluster, rights),
    )
    return document | {"ended": ended} | age


def _jobs_named(scope: Scope, cluster: models.Cluster, namespace: str, name: str) -> list[Job]:
    """The jobs of this name, or failing that those with a Workload or a pod whose name begins with it."""
    in_namespace = models.Job.objects.visible_to(scope, cluster).filter(namespace=namespace)
    rows = in_namespace.filter(name=name).order_by("-state", "since")[:MAX_WORKLOADS]
    if not rows:
        rows = in_namespace.filter(names__contains=f" {name}").order_by("names")[:MAX_WORKLOADS]
    return [row.record for row in rows]


def _objects_named(scope: Scope, cluster: models.Cluster, namespace: str, names: set[str]) -> dict[Ref, CoveredObject]:
    """The verdict on each object. Of two schedulers' verdicts the later by name wins, so "ignored" never does."""
    rows = models.CoveredObject.objects.visible_to(scope, cluster).filter(namespace=namespace, name__in=names)
    return {row.record.ref: row.record for row in rows.order_by("verdict")}


def _why_it_may_exist(cluster: models.Cluster) -> str:
    """A sentence to add where a job that was not found may exist all the same."""
    if cluster.has_old_rows and cluster.oldest_read_at:
        return f" It may be newer than what is known, which is from {timestamp(cluster.oldest_read_at)}."
    if cluster.about.unread:
        return " Part of the cluster could not be read, though."
    return ""
