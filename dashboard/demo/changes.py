"""Who changed the demo's quota, and its other past changes. Those lead to today's set-up, and bear on no wait."""

from collections.abc import Iterator

from msgspec.structs import replace

from dashboard.records.periods import DAY, HOUR
from integrations.activity import epoch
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
    NodeMove,
    SetupChange,
    Topic,
    Value,
)

QUOTA_MANAGER = "argocd-controller"
_SPARED = "kubernetes.io/metadata.name notin (kube-system, kueue-system)"
_PATCHED_NODES = ("cpu-05", "cpu-06")
_CORDONED_FOR = 50 * 60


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
        *_outages(report),
    ]


def _edit(at: int, topic: Topic, kind: str, name: str, field: str, before: Value, after: Value) -> SetupChange:
    return SetupChange(at, at, topic, kind, name, field, setting=topic, before=before, after=after, manager="helm")


def _patching(flavor: Flavor, at: int) -> list[SetupChange]:
    """Two of a flavor's nodes are cordoned for a quarter of an hour."""
    count = flavor.node_count or 1
    left = count - len(_PATCHED_NODES)
    return [
        replace(_moving(at, flavor, "cordoned", _PATCHED_NODES, count, left), manager="kured"),
        _moving(at + 15 * 60, flavor, "uncordoned", _PATCHED_NODES, left, count),
    ]


def _outages(report: Report) -> Iterator[SetupChange]:
    """How each node that is unavailable today came to be. The cordons came before any failure."""
    cordoned_at = epoch(report.at) - _CORDONED_FOR
    with_own_nodes = [flavor for flavor in report.flavors if flavor.labels]
    for flavor in with_own_nodes:
        nodes = [node for node in report.nodes if flavor.name in node.flavors]
        count = len(nodes)
        if cordoned := tuple(node.name for node in nodes if node.state == "cordoned"):
            cordoning = _moving(cordoned_at, flavor, "cordoned", cordoned, count, count - len(cordoned))
            yield replace(cordoning, manager="kubectl")
            count -= len(cordoned)
        for node in nodes:
            if node.unready_since:
                yield _moving(epoch(node.unready_since), flavor, "not-ready", (node.name,), count, count - 1)
                count -= 1


def _moving(at: int, flavor: Flavor, move: NodeMove, names: tuple[str, ...], before: int, after: int) -> SetupChange:
    """A change in how many of a flavor's nodes are available. They are all alike."""
    one_node = {resource: amount // (flavor.node_count or 1) for resource, amount in flavor.allocatable.items()}
    batch = NodeBatch(
        moves={move: MovedNodes(len(names), names)},
        until=at,
        fewest=min(before, after),
        most=max(before, after),
        flavors=(flavor.name,),
        amounts_before=add_into({}, one_node, before),
        amounts_after=add_into({}, one_node, after),
    )
    return replace(_edit(at, "nodes", NODE, flavor.name, "available", before, after), nodes=batch, manager="")
