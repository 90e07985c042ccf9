"""The report's cohorts, ClusterQueues and LocalQueues."""

from bisect import bisect_left
from typing import NamedTuple

from msgspec.structs import replace

from integrations.kueue import api
from integrations.kueue.api import ClusterQueue, LocalQueue
from integrations.kueue.model.ledger import Ledger
from integrations.kueue.model.local_usage import LocalQueueKey, Standing
from integrations.kueue.model.quota import Key, Node
from integrations.kueue.model.shares import share
from integrations.kueue.multikueue.dispatching import MultiKueue
from integrations.kueue.reporting.policies import policies_of
from integrations.kueue.sources.visibility import ORDERS
from integrations.kueue.waiting.caveats import unknown_queue_fields
from integrations.kueue.waiting.queue_checks import namespace_refusal
from integrations.report import Entrance, Policy, Queue, Quota

_SHARE_CEILING = 1e9  # stands for the unbounded share of a borrower with weight zero


class _Totals(NamedTuple):
    """Of one flavor and resource, in a queue, or in a cohort and all below it."""

    nominal: int
    used: int  # a cohort's own `usage` leaves out what its queues use of kept quota
    withheld: int  # the idle quota that lending limits keep out of the pool


class _Sums:
    """Adds up each part of a tree once."""

    def __init__(self) -> None:
        self._totals: dict[tuple[Node, Key], _Totals] = {}

    def within(self, node: Node, key: Key) -> _Totals:
        if (node, key) not in self._totals:
            nominal = node.nominal.get(key, 0)
            used = 0 if node.is_cohort else node.usage.get(key, 0)
            withheld = node.unused_kept(key) if node.parent else 0
            for child in node.children:
                below = self.within(child, key)
                nominal += below.nominal
                used += below.used
                withheld += below.withheld
            self._totals[node, key] = _Totals(nominal, used, withheld)
        return self._totals[node, key]


def queue_rows(ledger: Ledger) -> list[Queue]:
    """A row for each cohort, then for each ClusterQueue."""
    sums = _Sums()
    rows = []
    for name, cohort in ledger.forest.cohorts.items():
        problem = "cycle" if name in ledger.forest.rootless else ""
        rows.append(replace(_node_row(ledger, cohort, sums), problem=problem))
    for _, queue in sorted(ledger.state.snapshot.source(api.CLUSTER_QUEUES).items.items()):
        rows.append(queue_row(ledger, queue, sums))
    return rows


def queue_row(ledger: Ledger, queue: ClusterQueue, sums: _Sums | None = None) -> Queue:
    name = queue.metadata.name
    multikueue = MultiKueue(ledger.state)
    row = replace(
        _node_row(ledger, ledger.forest.queues[name], sums or _Sums()),
        parent=queue.spec.parent_cohort,
        policies=(*policies_of(ledger.settings, queue.spec), *_not_understood(ledger, queue)),
        delegates=multikueue.delegates(queue),
        workers=multikueue.workers_of(queue),
        order=_order(ledger, name),
    )
    fault = ledger.faults.get(name)
    if fault is None:
        return row
    problem = "stopped" if queue.spec.stopped else fault.variant
    return replace(row, problem=problem, problem_name=fault.facts.get("name", ""))


def entrance_rows(ledger: Ledger) -> list[Entrance]:
    """A row for each LocalQueue."""
    ranked: dict[LocalQueueKey, Entrance] = {}
    for name, standings in ledger.standings.items():
        ranked |= _ranked_entrances(name, standings)
    rows = []
    for queues in ledger.state.local_queues_by_namespace.values():
        for queue in queues:
            key = (queue.metadata.namespace, queue.metadata.name)
            row = ranked.get(key) or Entrance(*key, queue.spec.cluster_queue)
            rows.append(replace(row, unknown_fields=queue.spec.unknown_fields, closed_by=_closed_by(ledger, queue)))
    return rows


def _closed_by(ledger: Ledger, local_queue: LocalQueue) -> str:
    """The cause for which no job of this LocalQueue's could start, whatever its ClusterQueue has free."""
    queue = ledger.state.snapshot.get(api.CLUSTER_QUEUES, local_queue.spec.cluster_queue)
    refusal = namespace_refusal(ledger.state, local_queue.metadata.namespace, queue) if queue else None
    if refusal and refusal.cause == "namespace-not-allowed":
        return refusal.cause
    return "local-queue-stopped" if local_queue.spec.stopped else ""


def _ranked_entrances(queue_name: str, standings: dict[LocalQueueKey, Standing]) -> dict[LocalQueueKey, Entrance]:
    """The rows of the LocalQueues of a queue that orders by usage. Those with equal scores share a rank."""
    scores = sorted(standing.score for standing in standings.values())
    return {
        key: Entrance(
            *key,
            queue_name,
            usage=standing.usage,
            weight=standing.weight,
            rank=bisect_left(scores, standing.score) + 1,
        )
        for key, standing in standings.items()
    }


def _not_understood(ledger: Ledger, queue: ClusterQueue) -> list[Policy]:
    """A policy that names the queue's settings that are not modelled, if it has any."""
    fields = unknown_queue_fields(ledger.state, queue, ledger.forest.queues[queue.metadata.name])
    return [Policy("unknown-fields", "some", {"names": fields})] if fields else []


def _order(ledger: Ledger, queue_name: str) -> tuple[str, ...]:
    """The UIDs of a queue's pending Workloads by position; "" where Kueue lists one that was not read."""
    snapshot = ledger.state.snapshot
    order = snapshot.get(ORDERS, queue_name)
    if order is None:
        return ()
    workloads = map(snapshot.source(api.WORKLOADS).items.get, order.workloads)
    return tuple([workload.metadata.uid if workload else "" for workload in workloads])


def _node_row(ledger: Ledger, node: Node, sums: _Sums) -> Queue:
    """The part of a row that cohorts and ClusterQueues have in common."""
    keys = node.quota if node.is_cohort else node.nominal
    has_share = bool(ledger.settings.fair_strategies) and node.parent is not None
    return Queue(
        name=node.name,
        is_group=node.is_cohort,
        parent=node.parent.name if node.parent else "",
        quotas=tuple(_quota(node, key, sums) for key in keys),
        share=round(min(share(node).weighted, _SHARE_CEILING), 1) if has_share else None,
        weight=node.weight,
    )


def _quota(node: Node, key: Key, sums: _Sums) -> Quota:
    """The figures for one flavor and resource in a queue or a cohort."""
    flavor, resource = key
    nominal, used, _ = sums.within(node, key)
    available = node.available(key)
    quota = Quota(
        flavor=flavor,
        resource=resource,
        nominal=nominal,
        used=used,
        available=available,
        potential=node.potential(key),
        lent=0 if node.is_cohort else max(0, nominal - used - available),
        borrowing_limit=node.borrowing_limit.get(key),
        lending_limit=node.lending_limit.get(key),
    )
    return quota if node.parent is None else _with_binding_limit(quota, node, key, sums.within(node.root, key).withheld)


def _with_binding_limit(quota: Quota, node: Node, key: Key, withheld_in_tree: int) -> Quota:
    """Note what keeps a member of a cohort from having more: a borrowing limit, others' lending limits, or the pool."""
    below_root = []  # the node, and each cohort above it that has limits
    root = node
    while root.limiter:
        below_root.append(root)
        root = root.limiter
    for member in below_root:
        room = member.room_under_limit(key)
        if member.parent and room is not None and room <= member.parent.balance(key):
            return replace(
                quota,
                binds="cohort-limit" if member.is_cohort else "borrowing-limit",
                binds_at=member.name,
                binding_amount=member.borrowing_limit[key],
            )
    withheld_by_others = withheld_in_tree - sum(member.unused_kept(key) for member in below_root)
    return replace(
        quota,
        binds="lending-limit" if withheld_by_others else "cohort",
        binds_at=root.name,
        binding_amount=withheld_by_others,
    )
