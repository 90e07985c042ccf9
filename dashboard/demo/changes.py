"""Who changed the demo's quota, and its other past changes. Those lead to today's set-up, and bear on no wait."""

from msgspec.structs import replace

from dashboard.records.periods import DAY, HOUR
from integrations.cluster.quantity import add_into
from integrations.report import Flavor, Report
from integrations.timeline.namespaces import LABEL_PREFIX
from integrations.timeline.records import (
    CONFIGURATION,
    NAMESPACE,
    NODE,
    SCHEDULER,
    MovedNodes,
    NodeBatch,
    SetupChange,
    Topic,
    Value,
)

QUOTA_MANAGER = "argocd-controller"
_SPARED = "kubernetes.io/metadata.name notin (kube-system, kueue-system)"
_PATCHED_NODES = ("cpu-05", "cpu-06")


def other_changes(report: Report, start: int) -> list[SetupChange]:
    """The changes of the month that begins at `start`."""
    upgraded_at = start + 3 * DAY + 9 * HOUR + 12 * 60
    opted_out_at = start + 12 * DAY + 14 * HOUR + 5 * 60
    stopped_at = start + 22 * DAY + 17 * HOUR + 31 * 60
    selector = "managedJobsNamespaceSelector"
    with_opt_out = f"{_SPARED}, kueue notin (off)"
    opting_out = _edit(opted_out_at, "labels", NAMESPACE, "sandbox", f"{LABEL_PREFIX}kueue", None, "off")
    stopping = _edit(stopped_at, "policy", "LocalQueue", "interns/summer", "spec.stopPolicy", "None", "Hold")
    cpu = next(flavor for flavor in report.flavors if flavor.name == "cpu")
    return [
        _edit(upgraded_at, "release", SCHEDULER, "Kueue", "release", "v0.19.1", "v0.19.2"),
        _edit(upgraded_at, "configuration", CONFIGURATION, "Kueue", selector, _SPARED, with_opt_out),
        replace(opting_out, setting="label", manager="kubectl-label"),
        replace(stopping, setting="stop", manager="kubectl-patch", queue="interns"),
        *_patching(cpu, start + 19 * DAY + 6 * HOUR),
    ]


def _edit(at: int, topic: Topic, kind: str, name: str, field: str, before: Value, after: Value) -> SetupChange:
    return SetupChange(at, at, topic, kind, name, field, setting=topic, before=before, after=after, manager="helm")


def _patching(flavor: Flavor, at: int) -> list[SetupChange]:
    """Two of a flavor's nodes are cordoned for a quarter of an hour."""
    count = flavor.node_count or 1
    left = count - len(_PATCHED_NODES)
    whole = flavor.allocatable
    one_node = {resource: amount // count for resource, amount in whole.items()}
    rest = add_into(dict(whole), one_node, -len(_PATCHED_NODES))
    moved = MovedNodes(len(_PATCHED_NODES), _PATCHED_NODES)
    back_at = at + 15 * 60
    going = NodeBatch({"cordoned": moved}, at, left, count, (flavor.name,), whole, rest)
    coming = NodeBatch({"uncordoned": moved}, back_at, left, count, (flavor.name,), rest, whole)
    return [
        replace(_edit(at, "nodes", NODE, flavor.name, "available", count, left), nodes=going, manager="kured"),
        replace(_edit(back_at, "nodes", NODE, flavor.name, "available", left, count), nodes=coming, manager=""),
    ]
