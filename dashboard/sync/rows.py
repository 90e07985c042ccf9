"""Turns a report into rows, and writes only those that changed."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec

from dashboard import models
from dashboard.models.report import ReportRow
from dashboard.sync.snapshots import digest_of
from integrations import report
from integrations.units import is_device

T = TypeVar("T")
Columns = dict[str, Any]

BATCH = 500
_INT64_MAX = 2**63 - 1


@dataclass
class Changes:
    model: type[ReportRow]
    rows: list[Any]
    gone: list[int]

    def write(self) -> None:
        for start in range(0, len(self.gone), BATCH):
            self.model._default_manager.filter(pk__in=self.gone[start : start + BATCH]).delete()
        fields = [each.name for each in self.model._meta.concrete_fields if each.name not in ("id", "cluster", "key")]
        self.model._default_manager.bulk_create(
            self.rows, BATCH, update_conflicts=True, unique_fields=["cluster", "key"], update_fields=fields
        )


def _storable(value: Any) -> Any:
    if isinstance(value, str):
        return value.replace("\0", "")
    return max(-_INT64_MAX, min(value, _INT64_MAX)) if type(value) is int else value


def _changes(
    cluster: models.Cluster,
    model: type[ReportRow],
    records: Iterable[T],
    key: Callable[[T], str],
    columns: Callable[[T], Columns],
) -> Changes:
    existing = model._default_manager.filter(cluster=cluster).values_list("key", "pk", "digest")
    stored = {name: (pk, digest) for name, pk, digest in existing}
    rows = []
    for name, record in {_storable(key(record)): record for record in records}.items():
        data = msgspec.json.encode(record)
        digest = digest_of(data)
        if stored.pop(name, (0, ""))[1] != digest:
            values = {column: _storable(value) for column, value in columns(record).items()}
            rows.append(model(cluster=cluster, key=name, digest=digest, data=data, **values))
    return Changes(model, rows, [pk for pk, _ in stored.values()])


def _job_columns(job: report.Job) -> Columns:
    return {
        **msgspec.structs.asdict(job.ref),
        **{name: getattr(job, name) for name in ("state", "queue", "cause", "action", "priority", "since", "created")},
        "devices": sum(amount for resource, amount in job.requests.items() if is_device(resource)),
        "holds_quota": bool(job.holds),
        "submitter": job.submitter.lower(),
        "millicores": job.requests.get("cpu", 0),
        "names": " ".join((str(job.ref), job.workload or "", *(pod.name for pod in job.pods))),
    }


def changes_for(cluster: models.Cluster, found: report.Report) -> list[Changes]:
    return [
        _changes(cluster, models.Job, found.jobs, lambda job: job.key or str(job.ref), _job_columns),
        _changes(
            cluster,
            models.Queue,
            found.queues,
            lambda queue: f"{'group' if queue.is_group else 'queue'}/{queue.name}",
            lambda queue: {"name": queue.name, "is_group": queue.is_group},
        ),
        _changes(
            cluster,
            models.Entrance,
            found.entrances,
            lambda entrance: f"{entrance.namespace}/{entrance.name}",
            lambda entrance: {"namespace": entrance.namespace, "queue": entrance.queue},
        ),
        _changes(
            cluster,
            models.Member,
            found.members,
            lambda each: digest_of(msgspec.json.encode(each)),
            msgspec.structs.asdict,
        ),
        _changes(cluster, models.Flavor, found.flavors, lambda flavor: flavor.name, lambda _: {}),
        _changes(
            cluster,
            models.Namespace,
            found.coverage,
            lambda row: row.namespace,
            lambda row: {"namespace": row.namespace, "pattern": digest_of(msgspec.json.encode(row.cells))},
        ),
        _changes(
            cluster,
            models.CoveredObject,
            found.objects,
            lambda covered: f"{covered.ref}/{covered.ref.kind}",
            lambda covered: {
                "namespace": covered.ref.namespace,
                "name": covered.ref.name,
                "verdict": covered.judgement.verdict,
            },
        ),
        _changes(
            cluster,
            models.Finding,
            found.findings,
            lambda finding: f"{finding.code}/{digest_of(finding.summary.encode())}",
            lambda finding: {"namespace": finding.namespace, "rank": report.SEVERITIES.index(finding.severity)},
        ),
    ]
