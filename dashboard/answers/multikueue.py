"""The other side of a job that spans clusters: its copies on workers, or its manager.

Without a grant in the other cluster, a viewer gets the cause of their own job's copy in fixed words, and no more.
"""

from typing import Any

from django.conf import settings
from django.urls import reverse

from dashboard import models
from dashboard.access.grants import Rights
from dashboard.answers.likely_wait import likely_wait
from dashboard.answers.rows import JsonRow
from dashboard.links.addresses import in_cluster
from dashboard.links.jobs import job_url
from dashboard.multikueue.copies import OnStoredWorker, managers_of, namesakes, on_workers
from dashboard.records.scope import Scope
from dashboard.wording.causes import copy_waits_words, next_step, summary
from dashboard.wording.names import named, of_another_cluster
from dashboard.wording.workers import COPY_STATES, FAULTS
from integrations.activity import short_of
from integrations.causes import UNMET_QUOTA
from integrations.dispatch import Worker
from integrations.kueue.multikueue.copies import is_copy
from integrations.report import Job, Queue
from integrations.units import duration, listing, noun


def in_other_clusters(scope: Scope, cluster: models.Cluster, rights: Rights, job: Job, queue: Queue | None) -> JsonRow:
    """How a manager's job stands on each of its `workers`, and which `manager` sent a worker's copy."""
    return {
        "workers": [_worker_row(scope, cluster, rights, job, on_worker) for on_worker in _on_each_worker(job, queue)],
        "manager": _manager_row(cluster, rights, job) if job.origin else None,
    }


def _on_each_worker(job: Job, queue: Queue | None) -> list[OnStoredWorker]:
    """How a manager's job stands on each worker cluster. Empty for any other job."""
    if job.dispatch:
        return on_workers([job], [queue] if queue else []).get(job.key, [])
    if queue and job.state == "waiting":
        return [OnStoredWorker(worker, "not-offered") for worker in queue.workers]
    return []


def _worker_row(scope: Scope, manager: models.Cluster, rights: Rights, job: Job, on_worker: OnStoredWorker) -> JsonRow:
    """The API's row for a job on one worker. Only a viewer who may see its namespace there gets the details."""
    worker = on_worker.worker
    cluster = on_worker.cluster
    copy = on_worker.copy
    scope_there = rights.scope(cluster) if cluster else Scope()
    is_granted = scope_there.sees(job.ref.namespace)
    row: JsonRow = {
        "name": worker.name,
        "connected": None if worker.fault == "unknown" else worker.is_usable,
        "state": on_worker.state,
        "cause": None,
        "action": None,
        "nextStep": None,
        "cluster": None,
        "path": None,
    }
    if cluster and is_granted:
        row["cluster"] = cluster.name
        row["path"] = in_cluster(cluster.name, job_url(copy)) if copy else None
    if cluster and copy and copy.blockers:
        row["cause"] = copy.cause
        row["action"] = copy.action
        row["nextStep"] = next_step(copy.blockers[0], scope_there)
        if is_granted:
            state = _cause_in_full(copy, on_worker.queue, scope_there, cluster)
        else:
            state = _cause_in_brief(copy, on_worker.queue, scope_there)
    else:
        state = _state_words(on_worker)
    row["summary"] = _joined(_fault_words(scope, manager, worker), state, _staleness_words(on_worker))
    return row


def _joined(*sentences: str) -> str:
    return " ".join(filter(None, sentences))


def _fault_words(scope: Scope, manager: models.Cluster, worker: Worker) -> str:
    """Why the manager cannot use a worker. Kueue's own message is for admins."""
    text = FAULTS.get(worker.fault, "").format(names=named(worker.name))
    if worker.since:
        text = f"{text[:-1]}, and has been for {duration((manager.now - worker.since).total_seconds())}."
    if worker.message and scope.is_admin:
        return f"{text} Kueue says: “{worker.message}”."
    return text


def _state_words(on_worker: OnStoredWorker) -> str:
    """How a job stands on a worker where no copy of it is known to wait."""
    if not on_worker.worker.is_usable and on_worker.state in ("not-offered", "no-copy"):
        return ""  # the worker's fault says it all
    return COPY_STATES[on_worker.state].format(names=named(on_worker.worker.name))


def _staleness_words(on_worker: OnStoredWorker) -> str:
    cluster = on_worker.cluster
    if cluster and cluster.read_at and on_worker.state == "stale":
        return f"It was last read {duration((cluster.now - cluster.read_at).total_seconds())} ago."
    return ""


def _cause_in_full(copy: Job, queue: Queue | None, scope: Scope, cluster: models.Cluster) -> str:
    with of_another_cluster():
        text = summary(copy, queue, scope, cluster.now)
    if copy.action != "wait":
        return text
    estimate = likely_wait(cluster, copy)
    return _joined(text, estimate["summary"]) if estimate["longestSeconds"] else text


def _cause_in_brief(copy: Job, queue: Queue | None, scope: Scope) -> str:
    """Why a copy waits, without figures, for a viewer who may not see its namespace on that worker."""
    # A copy that awaits a preemption is short of quota too, but is about to get it.
    lacks_quota = copy.cause in UNMET_QUOTA and copy.cause != "awaiting-preemption"
    resources = short_of(copy, queue) if lacks_quota else ()
    if resources:
        return f"It asks for more {listing([noun(resource) for resource in resources])} than it can get there."
    return copy_waits_words(copy.cause, scope)


def _manager_row(worker: models.Cluster, rights: Rights, copy: Job) -> JsonRow:
    """Where a copy comes from. The manager is named only to someone who may see the job there."""
    for manager in managers_of(worker):
        if not rights.scope(manager).sees(copy.ref.namespace):
            continue
        job = namesakes(manager, [copy]).get((copy.ref.namespace, copy.workload))
        if job and is_copy(copy, job):
            sent_from = f"sent from the cluster {named(manager.name)}"
            return {
                "origin": copy.origin,
                "cluster": manager.name,
                "path": in_cluster(manager.name, job_url(job)),
                "summary": f"This is a copy, {sent_from}. Change or delete the job there.",
            }
    origin = named(copy.origin)
    text = f"This is a copy, sent by a MultiKueue manager whose origin is {origin}. Change or delete the job there."
    return {"origin": copy.origin, "cluster": None, "path": None, "summary": text}


def capacity_elsewhere(scope: Scope, cluster: models.Cluster, visible_clusters: list[models.Cluster]) -> dict[str, Any]:
    """Which of a cluster's capacity figures are kept in other clusters, and whether it keeps any of theirs."""
    about = cluster.about
    if not (about.dispatches or about.has_copies or len(settings.CLUSTERS) > 1):
        return {}
    visible_names = {visible.name for visible in visible_clusters}
    cluster_of_worker = {options["multikueue_name"]: name for name, options in settings.CLUSTERS.items()}
    charged_on = []
    uncharged = []
    for worker in about.workers if scope.sees_all_queues else ():
        if worker not in cluster_of_worker:
            uncharged.append(worker)
        elif cluster_of_worker[worker] in visible_names:
            charged_on.append((worker, in_cluster(cluster_of_worker[worker], reverse("capacity"))))
    return {
        "dispatches": about.dispatches,
        "charged_on": charged_on,
        "uncharged": uncharged,
        "receives": about.has_copies or bool(managers_of(cluster)),
    }
