"""A job's account as a row of the API and of jobs.csv. The names are a contract: add, but never rename or remove."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec

from dashboard import models
from dashboard.answers.freshness import freshness
from dashboard.answers.job_accounts import Account, Accountant
from dashboard.answers.job_list import JobList
from dashboard.answers.rows import JsonRow
from dashboard.history.overlaps import is_yunikorns
from dashboard.history.shapes import load_shapes
from dashboard.models.bulk import batches
from dashboard.records.job_history import JobHistory
from dashboard.records.periods import HOUR, iso
from dashboard.records.scope import Scope
from dashboard.wording.endings import closing_message, ending_words
from dashboard.wording.flavors import flavor_names
from integrations.cluster.quantity import Amounts, to_quantity, to_units
from integrations.units import by_importance, unit_of

MAX_RESOURCE_COLUMNS = 200  # anyone who can submit a job can make up the name of a resource
_MULTIKUEUE_SIDES = {"delegated": "manager", "copy": "worker"}
_COLUMNS = (
    *("cluster", "namespace", "kind", "name", "workload", "team", "submitter", "queue", "cluster_queue", "flavors"),
    *("state", "outcome", "submitted", "started", "ended", "wait_seconds", "run_seconds", "preemptions"),
    *("gpu_hours", "cpu_hours", "reserved_hours", "measured_hours", "used_hours", "busy"),
    *("cost", "currency", "lacks_prices", "nodes", "scheduler", "multikueue"),
    *("read_at", "stale", "unread"),
    *("seconds", "priority", "pods"),
)


def job_rows(jobs: JobList, rows: Iterable[models.PastJob]) -> Iterator[JsonRow]:
    """The API's row for each of these jobs of the list."""
    for account in Accountant(jobs).accounts(rows):
        yield _job_row(account, jobs.scope)


def _job_row(account: Account, scope: Scope) -> JsonRow:
    job = account.job
    is_charged_here = job.role != "delegated"
    reserved = {resource: _hours(amount, resource) for resource, amount in account.reserved.items()}
    use = account.use
    return {
        "namespace": job.ref.namespace,
        "kind": job.ref.kind,
        "name": job.ref.name,
        "workload": job.workload,
        "team": job.team or None,
        "submitter": job.submitter or None,
        "localQueue": job.local_queue or None,
        "queue": job.queue or None,
        "flavors": list(flavor_names(job.holds)),
        "priority": job.priority,
        "requests": {resource: to_units(resource, amount) for resource, amount in job.requests.items()},
        "state": job.state,
        "outcome": job.result,
        "summary": ending_words(job, scope) if job.is_over else None,
        "message": closing_message(job, scope) or None,
        "submitted": iso(job.created),
        "started": None if job.started is None else iso(job.started),
        "ended": iso(job.ended) if job.is_over and job.ended is not None else None,
        "waitSeconds": account.waited,
        "runSeconds": account.ran,
        "preemptions": job.preemptions,
        "gpuHours": round(account.gpu_hours, 6) if is_charged_here else None,
        "reservedHours": reserved,
        "measuredHours": round(use.measured / HOUR, 6) if use.measured else None,
        "usedHours": round(use.used / HOUR, 6) if use.measured else None,
        "busy": None if use.busy is None else round(use.busy, 4),
        "cost": None if account.cost.amount is None else round(account.cost.amount, 6),
        "currency": account.cost.currency or None,
        "lacksPrices": account.cost.lacks_prices,
        "nodes": job.nodes if scope.is_admin else None,
        "scheduler": "YuniKorn" if is_yunikorns(job) else "Kueue",
        "multikueue": _MULTIKUEUE_SIDES.get(job.role),
    }


def _hours(amount_seconds: int, resource: str) -> float:
    _, unit = unit_of(resource)
    return round(amount_seconds / unit / HOUR, 6)


class _Requests(msgspec.Struct):
    """As much of a `JobHistory` as the header needs."""

    requests: Amounts = {}


class JobTable:
    """The jobs of some clusters as the rows of jobs.csv, which is also a trace that `simulate` takes."""

    def __init__(self, lists: Sequence[JobList]) -> None:
        """Fixes which jobs there are, since the header has a column for each resource that any of them asks for."""
        self._lists = lists
        self._ids: list[list[int]] = []
        asked: Counter[str] = Counter()
        for jobs in lists:
            self._ids.append([])
            for pk, data in jobs.rows().values_list("pk", "data").iterator(2000):
                self._ids[-1].append(pk)
                asked.update(msgspec.json.decode(data, type=_Requests).requests.keys())
        commonest = [resource for resource, _ in asked.most_common(MAX_RESOURCE_COLUMNS) if resource not in _COLUMNS]
        self._resources = sorted(commonest, key=by_importance)
        self.columns = (*_COLUMNS, *self._resources)

    def rows(self) -> Iterator[list[Any]]:
        for jobs, ids in zip(self._lists, self._ids, strict=True):
            trace = _Trace(jobs)
            of_cluster = _cluster_cells(jobs.cluster)
            for account in Accountant(jobs).accounts(_stored_jobs(ids)):
                pods, per_pod = trace.pods_of(account.job)
                cells = _cells(_job_row(account, jobs.scope)) | of_cluster
                cells |= {"queue": trace.local_queue_of(account.job), "seconds": _whole_attempt(account.job)}
                cells["pods"] = pods
                yield [*map(cells.get, _COLUMNS), *(_quantity(resource, per_pod) for resource in self._resources)]


def _cluster_cells(cluster: models.Cluster) -> dict[str, str]:
    age = freshness([cluster])
    stale = "true" if age["stale"] else "false"
    return {"cluster": cluster.name, "read_at": age["readAt"], "stale": stale, "unread": "; ".join(age["unread"])}


def _stored_jobs(ids: list[int]) -> Iterator[models.PastJob]:
    """The rows in this order, without any that has been pruned since."""
    for batch in batches(ids):
        rows = models.PastJob.objects.only("key", "data").in_bulk(batch)
        yield from (rows[pk] for pk in batch if pk in rows)


def _cells(row: JsonRow) -> dict[str, Any]:
    """The API's row under the CSV's names, with each list flattened into one cell."""
    reserved = row["reservedHours"]
    return row | {
        "cluster_queue": row["queue"],
        "flavors": " ".join(row["flavors"]),
        "wait_seconds": row["waitSeconds"],
        "run_seconds": row["runSeconds"],
        "gpu_hours": _decimal(row["gpuHours"]),
        "cpu_hours": _decimal(None if row["gpuHours"] is None else reserved.get("cpu", 0)),
        "reserved_hours": " ".join(f"{resource}={_decimal(hours)}" for resource, hours in reserved.items()),
        "measured_hours": _decimal(row["measuredHours"]),
        "used_hours": _decimal(row["usedHours"]),
        "cost": _decimal(row["cost"]),
        "lacks_prices": "true" if row["lacksPrices"] else "false",
        "nodes": " ".join(row["nodes"] or ()),
    }


def _decimal(value: float | None) -> str | None:
    return None if value is None else f"{value:.6f}"


def _quantity(resource: str, amounts: Mapping[str, int]) -> str | None:
    return to_quantity(resource, amounts[resource]) if amounts.get(resource) else None


def _whole_attempt(job: JobHistory) -> int | None:
    """How long it ran until it finished or was deleted. An attempt that goes on, or was preempted, is not whole."""
    was_cut_short = job.result != "succeeded" and job.last_stop is not None and job.last_stop.event == "preempted"
    return job.ran_seconds if job.is_over and not was_cut_short else None


class _Trace:
    """What a trace needs of one cluster's jobs, beyond their own histories."""

    def __init__(self, jobs: JobList) -> None:
        shapes = load_shapes(jobs.cluster.pk)
        self._pods_by_shape = {key: sum(pod_set.count for pod_set in pod_sets) for key, pod_sets in shapes.items()}
        entrances = (row.record for row in models.Entrance.objects.visible_to(jobs.scope, jobs.cluster).order_by("key"))
        self._local_queues = {(entrance.namespace, entrance.queue): entrance.name for entrance in entrances}

    def local_queue_of(self, job: JobHistory) -> str:
        """Its LocalQueue. If that was not stored, one that leads to its queue, or else that queue's own name."""
        return job.local_queue or self._local_queues.get((job.ref.namespace, job.queue), job.queue)

    def pods_of(self, job: JobHistory) -> tuple[int, Amounts]:
        """How many pods it has, and what each asks for. It counts as one pod if its total does not divide evenly."""
        requests = {resource: amount for resource, amount in job.requests.items() if resource != "pods"}
        pods = self._pods_by_shape.get(job.shape) or job.pod_count
        if pods < 1 or any(amount % pods for amount in requests.values()):
            pods = 1
        return pods, {resource: amount // pods for resource, amount in requests.items()}
