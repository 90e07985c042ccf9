"""Turns a report into rows, and writes only those that changed."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from itertools import starmap
from typing import Any, Generic, TypeVar

import msgspec
from django.db import connection

from dashboard import models
from dashboard.models.bulk import batches, storable, write_rows
from dashboard.models.report import ReportRow
from dashboard.records.concerns import finding_key, hold_key
from dashboard.records.sweeps import sweep_of
from dashboard.sync.snapshots import digest_of
from dashboard.wording.findings import worded_finding
from integrations.quotas import main_quotas
from integrations.report import (
    SEVERITIES,
    CoveredObject,
    Entrance,
    Finding,
    Flavor,
    Job,
    Member,
    NamespaceCoverage,
    Node,
    Placement,
    Queue,
    Quota,
    Report,
)
from integrations.units import device_count

_ALL_BORROWED = 1e9  # the fullness of a queue that uses what it has no quota of

RecordT = TypeVar("RecordT")
Columns = dict[str, Any]
StoredRecords = dict[type[ReportRow], dict[str, Any]]  # the records in each table, by key


@dataclass
class Changes:
    """What must be written to make one table match a report."""

    cluster: models.Cluster
    model: type[ReportRow]
    records: dict[str, Any]  # all that the table holds once these are written, by key
    rows: list[Columns]  # those that are new or have changed
    gone: list[str]  # the keys of the rows to delete
    touched: list[Any] | None  # the records of both of those, if this process knew what was in the table

    def write(self) -> None:
        table = self.model._default_manager.filter(cluster=self.cluster)
        for batch in batches(self.gone):
            table.filter(key__in=batch).delete()
        if self.rows:
            rows = ((self.cluster.pk, *starmap(_for_database, row.items())) for row in self.rows)
            write_rows(self.model, ["cluster_id", *self.rows[0]], rows, unique=["cluster_id", "key"])


@dataclass(frozen=True)
class _Table(Generic[RecordT]):
    """How one kind of a report's records is stored."""

    model: type[ReportRow]
    key_of: Callable[[RecordT], str]
    columns_of: Callable[[RecordT], Columns]  # all of the model's own columns, in the same order for each record

    def changes(self, cluster: models.Cluster, records: Iterable[RecordT], stored: StoredRecords) -> Changes:
        """Compares the records with those in `stored`, or if it has none for this table, with the rows' digests."""
        is_known = self.model in stored
        previous = stored.get(self.model, {})
        digests = {} if is_known else self._load_digests(cluster)
        current, rebuilt_keys = self._by_key(records, previous)
        rows = []
        for key in rebuilt_keys:
            record = current[key]
            if previous.get(key) == record:
                continue
            data = msgspec.json.encode(record)
            digest = digest_of(data)
            if digests.get(key) != digest:
                rows.append({"key": key, "digest": digest, "data": data, **self.columns_of(record)})
        gone = [key for key in (previous if is_known else digests) if key not in current]
        touched = [current[row["key"]] for row in rows] + [previous[key] for key in gone] if is_known else None
        return Changes(cluster=cluster, model=self.model, records=current, rows=rows, gone=gone, touched=touched)

    def _load_digests(self, cluster: models.Cluster) -> dict[str, str]:
        return dict(self.model._default_manager.filter(cluster=cluster).values_list("key", "digest"))

    def _by_key(self, records: Iterable[RecordT], previous: dict[str, Any]) -> tuple[dict[str, RecordT], Iterable[str]]:
        """The records by key, and the keys of those that are not the very objects of the previous poll."""
        key_of = self.key_of
        current = {}
        rebuilt_keys: dict[str, None] = {}  # an ordered set
        for record in records:  # nearly all are the same objects, whose keys are known to be storable
            key = key_of(record)
            if previous.get(key) is not record:
                key = storable(key)
                rebuilt_keys[key] = None
            current[key] = record
        return current, rebuilt_keys


def changes_for(cluster: models.Cluster, report: Report, stored: StoredRecords | None = None) -> list[Changes]:
    """The changes to each table. `stored` is for a process that knows what they hold, having written them last."""
    stored = stored or {}
    return [
        _JOBS.changes(cluster, report.jobs, stored),
        _QUEUES.changes(cluster, report.queues, stored),
        _ENTRANCES.changes(cluster, report.entrances, stored),
        # A poll that was not stored may have removed some members, so no process knows what that table holds.
        _MEMBERS.changes(cluster, report.members, stored={}),
        _FLAVORS.changes(cluster, report.flavors, stored),
        _NODES.changes(cluster, report.nodes, stored),
        _NAMESPACES.changes(cluster, report.coverage, stored),
        _COVERED_OBJECTS.changes(cluster, report.objects, stored),
        _PLACEMENTS.changes(cluster, report.placements, stored),
        _FINDINGS.changes(cluster, report.findings, stored),
    ]


def member_key(member: Member) -> str:
    return digest_of(msgspec.json.encode(member))


def _for_database(column: str, value: Any) -> Any:
    if isinstance(value, datetime):
        return connection.ops.adapt_datetimefield_value(value)
    if column == "names":  # it is in no index, so it may be of any length
        return storable(value, longest=None)
    return storable(value)


def _job_columns(job: Job) -> Columns:
    return {
        "namespace": job.ref.namespace,
        "kind": job.ref.kind,
        "name": job.ref.name,
        "state": job.state,
        "queue": job.queue,
        "cause": job.cause,
        "action": job.action,
        "priority": job.priority,
        "since": job.since,
        "created": job.created,
        "devices": device_count(job.requests),
        "holds_quota": bool(job.holds),
        "submitter": job.submitter.lower(),
        "millicores": job.requests.get("cpu", 0),
        "names": " ".join((str(job.ref), job.workload or "", *(pod.name for pod in job.pods))),
        "repeats": job.repeats,
        "origin": job.origin,
        "hold": hold_key(job),
        **_sweep_columns(job),
    }


def _sweep_columns(job: Job) -> Columns:
    if job.state != "waiting":
        return {"sweep": "", "fold": ""}
    sweep = sweep_of(job.ref.name)
    alike = msgspec.json.encode([sweep, job.ref.namespace, job.queue, job.cause, job.action])
    return {"sweep": sweep, "fold": digest_of(alike)[:16]}


def _queue_columns(queue: Queue) -> Columns:
    fullness = max(map(_fullness, main_quotas(queue.quotas)), default=0.0)
    return {"name": queue.name, "is_group": queue.is_group, "parent": queue.parent, "fullness": fullness}


def _fullness(quota: Quota) -> float:
    if quota.limit:
        return quota.used / quota.limit
    return _ALL_BORROWED if quota.used else 0.0


def _namespace_columns(coverage: NamespaceCoverage) -> Columns:
    return {"namespace": coverage.namespace, "pattern": digest_of(msgspec.json.encode(coverage.cells))}


def _covered_object_columns(covered: CoveredObject) -> Columns:
    return {"namespace": covered.ref.namespace, "name": covered.ref.name, "verdict": covered.judgement.verdict}


def _placement_columns(placement: Placement) -> Columns:
    return {
        "namespace": placement.namespace,
        "queue": placement.queue,
        "via": placement.via,
        "rule": placement.rule or 0,
        "surprising": placement.ignored or placement.via in ("rejected", "unknown"),
    }


def _finding_columns(finding: Finding) -> Columns:
    return {"namespace": finding.namespace, "rank": SEVERITIES.index(finding.severity), "concern": finding_key(finding)}


_JOBS: _Table[Job] = _Table(
    model=models.Job,
    key_of=lambda job: job.key or str(job.ref),
    columns_of=_job_columns,
)
_QUEUES: _Table[Queue] = _Table(
    model=models.Queue,
    key_of=lambda queue: f"group/{queue.name}" if queue.is_group else f"queue/{queue.name}",
    columns_of=_queue_columns,
)
_ENTRANCES: _Table[Entrance] = _Table(
    model=models.Entrance,
    key_of=lambda entrance: f"{entrance.namespace}/{entrance.name}",
    columns_of=lambda entrance: {"namespace": entrance.namespace, "queue": entrance.queue},
)
_MEMBERS: _Table[Member] = _Table(
    model=models.Member,
    key_of=member_key,
    columns_of=msgspec.structs.asdict,
)
_FLAVORS: _Table[Flavor] = _Table(
    model=models.Flavor,
    key_of=lambda flavor: flavor.name,
    columns_of=lambda _: {},
)
_NODES: _Table[Node] = _Table(
    model=models.Node,
    key_of=lambda node: node.name,
    columns_of=lambda _: {},
)
_NAMESPACES: _Table[NamespaceCoverage] = _Table(
    model=models.Namespace,
    key_of=lambda coverage: coverage.namespace,
    columns_of=_namespace_columns,
)
_COVERED_OBJECTS: _Table[CoveredObject] = _Table(
    model=models.CoveredObject,
    key_of=lambda covered: f"{covered.ref}/{covered.ref.kind}/{covered.scheduler}".removesuffix("/Kueue"),
    columns_of=_covered_object_columns,
)
_PLACEMENTS: _Table[Placement] = _Table(
    model=models.Placement,
    key_of=lambda placement: f"{placement.namespace}/{placement.name}",
    columns_of=_placement_columns,
)
_FINDINGS: _Table[Finding] = _Table(
    model=models.Finding,
    key_of=lambda finding: f"{finding.code}/{digest_of(worded_finding(finding).summary.encode())}",
    columns_of=_finding_columns,
)
