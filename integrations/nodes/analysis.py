"""Adds nodes to the schedulers' merged report."""

from typing import NamedTuple

from msgspec.structs import replace

from integrations.caches.store import store_of
from integrations.clock import Clock
from integrations.cluster.objects import NODES, PODS
from integrations.nodes.rows import NodeRows
from integrations.nodes.unavailable import unavailable_findings, with_lost_pods, with_pool_availability
from integrations.report import SEVERITIES, Finding, Flavor, Job, Node, Report
from integrations.scheduler import ClusterKinds


class _Additions(NamedTuple):
    """The parts of a report that nodes add to or change."""

    nodes: list[Node]
    jobs: list[Job]
    flavors: list[Flavor]
    findings: list[Finding]


class _Kept(NamedTuple):
    """One poll's additions, with the very objects that they were worked out from."""

    inputs: tuple[object, ...]
    clock: Clock
    additions: _Additions


def with_nodes(report: Report, kinds: ClusterKinds) -> Report:
    """The report with its nodes, and with all that follows from those that are unavailable."""
    additions = _kept_or_new(report, kinds)
    findings = sorted([*report.findings, *additions.findings], key=lambda finding: SEVERITIES.index(finding.severity))
    return replace(report, nodes=additions.nodes, jobs=additions.jobs, flavors=additions.flavors, findings=findings)


def _kept_or_new(report: Report, kinds: ClusterKinds) -> _Additions:
    """A poll that finds nothing changed has the last one's lists, and so takes over its additions too."""
    snapshot = kinds.snapshot
    store = store_of(snapshot)
    inputs = (report.jobs, report.flavors, report.queues, snapshot.source(NODES).items, snapshot.source(PODS).items)
    kept: _Kept | None = store.get(__name__) if store else None
    if kept and kept.clock.holds_at(report.at) and all(a is b for a, b in zip(kept.inputs, inputs, strict=True)):
        return kept.additions
    clock = Clock(report.at)
    additions = _work_out(report, kinds, clock)
    if store is not None:
        store[__name__] = _Kept(inputs, clock, additions)
    return additions


def _work_out(report: Report, kinds: ClusterKinds, clock: Clock) -> _Additions:
    nodes = NodeRows(kinds, report.jobs, report.flavors, clock).all()
    jobs = with_lost_pods(report.jobs, nodes, kinds.snapshot)
    flavors = with_pool_availability(report.flavors, nodes)
    findings = list(unavailable_findings(replace(report, nodes=nodes, jobs=jobs, flavors=flavors)))
    return _Additions(nodes=nodes, jobs=jobs, flavors=flavors, findings=findings)
