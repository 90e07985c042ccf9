"""The shape of each record that is stored encoded, where Django's migrations cannot see it.

After changing one, run `python -m tests.deploy.stored_shapes` to write stored_shapes.json again. It refuses a change
that old rows would not survive, unless there is a new migration.
"""

import json
import os
import sys
from hashlib import sha256
from pathlib import Path

import django
import msgspec
from django.db.migrations.loader import MigrationLoader
from msgspec import inspect

RECORDED = Path(__file__).with_suffix(".json")
REQUIRED = "required"


def stored_types():
    """By model and column. The snapshot is a cache that SCHEMA sets aside, and runs do not outlast a release."""
    from dashboard.records.concerns import Concern, Extent
    from dashboard.records.estimates import Obstacle
    from dashboard.records.job_history import JobHistory
    from dashboard.records.levels import Alteration, Levels
    from dashboard.records.plans import Advice, AdviceQuestion, PlanQuestion, PlanResult
    from dashboard.records.spans import Span
    from dashboard.records.tally import Detail
    from dashboard.records.worsening import Worsening
    from integrations import report
    from integrations.kueue.api import PodSet
    from integrations.timeline.comparing import Standing
    from integrations.timeline.nodes import NodeStandings
    from integrations.timeline.records import SetupChange
    from integrations.usage.pods import GpuPod
    from integrations.usage.present import PresentUse
    from integrations.usage.series import Series

    return {
        "Acknowledgement.extent": Extent,
        "Acknowledgement.worse": Worsening,
        "Baseline.data": dict[str, Standing],
        "Baseline.data, of nodes": NodeStandings,
        "Cluster.failures": list[report.SourceHealth],
        "Cluster.summary": report.Summary,
        "Concern.data": Concern,
        "CoveredObject.data": report.CoveredObject,
        "Entrance.data": report.Entrance,
        "Estimating.obstacles": dict[str, Obstacle],
        "Finding.data": report.Finding,
        "Flavor.data": report.Flavor,
        "History.levels": Levels,
        "HolderPod.data": GpuPod,
        "Interval.data": Span,
        "Job.data": report.Job,
        "JobShape.data": tuple[PodSet, ...],
        "JobUse.data": PresentUse,
        "KeptAnswer.question": PlanQuestion,
        "KeptAnswer.question, of advice": AdviceQuestion,
        "KeptAnswer.result": PlanResult,
        "KeptAnswer.result, of advice": Advice,
        "Member.data": report.Member,
        "Namespace.data": report.NamespaceCoverage,
        "PastJob.data": JobHistory,
        "Node.data": report.Node,
        "Placement.data": report.Placement,
        "Queue.data": report.Queue,
        "QueueChange.data": Alteration,
        "StartRequest.ref": report.Ref,
        "TimelineEntry.data": SetupChange,
        "Total.detail": Detail,
        "UseDay.data": Series,
        "UseProgress.remarks": list[report.Check],
    }


def shape_of(record_type):
    """Each path in the encoded record, with its type. The names of classes are no part of it."""
    return dict(_paths("", inspect.type_info(record_type), ()))


def _paths(path, info, enclosing):
    if isinstance(info, inspect.UnionType):
        for member in info.types:
            yield from _paths(path, member, enclosing)
    elif isinstance(info, inspect.LiteralType):
        for value in info.values:
            yield f"{path} may be {value!r}", "choice"
    elif isinstance(info, inspect.StructType | inspect.NamedTupleType | inspect.DataclassType):
        if info.cls not in enclosing:
            yield from _fields(path, info, (*enclosing, info.cls))
    elif isinstance(info, inspect.TupleType):
        for index, item in enumerate(info.item_types):
            yield f"{path}[{index}]", REQUIRED
            yield from _paths(f"{path}[{index}]", item, enclosing)
    elif isinstance(info, inspect.CollectionType):
        yield from _paths(f"{path}[]", info.item_type, enclosing)
    elif isinstance(info, inspect.DictType):
        yield from _paths(f"{path}{{key}}", info.key_type, enclosing)
        yield from _paths(f"{path}{{}}", info.value_type, enclosing)
    else:
        yield f"{path} may be {type(info).__name__.removesuffix('Type').lower()}", "choice"


def _fields(path, info, enclosing):
    is_array = isinstance(info, inspect.NamedTupleType) or getattr(info, "array_like", False)
    for index, field in enumerate(info.fields):
        place = f"{path}[{index} {field.name}]" if is_array else f"{path}.{field.encode_name}"
        yield place, _default_of(field)
        yield from _paths(place, field.type, enclosing)


def _default_of(field):
    """A value that equals its default is not stored, so a new default would change what old rows mean."""
    if field.required:
        return REQUIRED
    default = field.default_factory() if field.default is msgspec.NODEFAULT else field.default
    return f"default {msgspec.json.encode(default).decode()}"


def breaks(before, after):
    """The paths at which a row that was stored in one shape would fail to open, or lose something, in another."""
    changed = [path for path, kind in before.items() if after.get(path) != kind]
    added = {path for path in after if path not in before}
    required = [path for path in added if after[path] == REQUIRED and not _is_within(path, added)]
    return sorted(changed + required)


def _is_within(path, others):
    return any(path.startswith((f"{other}.", f"{other}[", f"{other}{{")) for other in others)


def _digest_of(shape):
    return sha256(json.dumps(shape, sort_keys=True).encode()).hexdigest()[:16]


def current():
    from dashboard.sync.snapshots import SCHEMA
    from integrations.observe import RESOURCES

    [(_, migration)] = MigrationLoader(None).graph.leaf_nodes("dashboard")
    digests = {resource.key: _digest_of(shape_of(resource.record)) for resource in RESOURCES}
    return {
        "migration": migration,
        "snapshot": {"schema": SCHEMA, "digests": digests},
        "records": {column: shape_of(record_type) for column, record_type in stored_types().items()},
    }


def refusals(before, after):
    """Why the recorded shapes cannot simply be replaced."""
    reasons = []
    if after["migration"] == before["migration"]:
        for column, shape in before["records"].items():
            for path in breaks(shape, after["records"].get(column, {})):
                reasons.append(f"{column}: old rows need a migration for {path}")
    if after["snapshot"]["schema"] == before["snapshot"]["schema"]:
        for kind, digest in after["snapshot"]["digests"].items():
            if before["snapshot"]["digests"].get(kind, digest) != digest:
                reasons.append(f"The record of {kind} has changed: raise SCHEMA in dashboard/sync/snapshots.py")
    return reasons


def recorded():
    return json.loads(RECORDED.read_text())


def main():
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    shapes = current()
    if reasons := refusals(recorded(), shapes):
        sys.exit("\n".join(reasons))
    RECORDED.write_text(json.dumps(shapes, indent=1) + "\n")


if __name__ == "__main__":
    main()
