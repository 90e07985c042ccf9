"""Each queue's pending Workloads, in the order that it tries them."""

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime
from functools import cached_property

from integrations.kueue import api
from integrations.kueue.api import ClusterQueue, Workload
from integrations.kueue.model.ledger import Ledger
from integrations.kueue.visibility import ORDERS

SortedLines = dict[str, tuple[object, list[Workload]]]  # by queue: what its order follows from, and the order


class Lines:
    def __init__(self, ledger: Ledger, like: "Lines | None" = None) -> None:
        """`like` has the same settings. Only the queues in which it differs are gathered and sorted again."""
        self._ledger, self._state, self._like = ledger, ledger.state, like
        self.sorted: SortedLines = like.sorted if like else {}

    @cached_property
    def pending(self) -> dict[str, list[Workload]]:
        like, snapshot = self._like, self._state.snapshot
        new, by_queue = snapshot.items(api.WORKLOADS), defaultdict[str, list[Workload]](list)
        kept: dict[str, list[Workload]] = {}
        if like and like._state.snapshot.source(api.LOCAL_QUEUES) is snapshot.source(api.LOCAL_QUEUES):
            before, now = (each.source(api.WORKLOADS).items for each in (like._state.snapshot, snapshot))
            new = [] if before is now else [each for key, each in now.items() if before.get(key) is not each]
            gone = [] if before is now else [each for key, each in before.items() if now.get(key) is not each]
            kept = dict(like.pending)
            for name in kept.keys() & map(self._state.queue_name_of, (*new, *gone)):
                by_queue[name] = [each for each in kept.pop(name) if now.get(each.metadata.key) is each]
        name_of = self._state.queue_name_of
        for workload in new:
            if workload.pending:
                by_queue[name_of(workload)].append(workload)
        return kept | {name: line for name, line in by_queue.items() if line}

    def in_order(self, queue: ClusterQueue, preemptors: Collection[str]) -> list[Workload]:
        """The same list for as long as the order holds. Kueue's own positions settle ties and usage-based order."""
        name, ledger, by_usage = queue.metadata.name, self._ledger, queue.spec.orders_by_usage
        order, pending = self._state.snapshot.get(ORDERS, name), self.pending.get(name, [])
        listed, sticky = order.workloads if order else (), () if queue.spec.strict else preemptors
        inputs = pending, listed, by_usage, [each for each in pending if each.metadata.uid in sticky] if sticky else []
        if name in self.sorted and self.sorted[name][0] == inputs:
            return self.sorted[name][1]
        positions = {key: position for position, key in enumerate(listed)}

        def place(each: Workload) -> tuple[int, bool, int, datetime, int, str]:
            uid, position = each.metadata.uid, positions.get(each.metadata.key, len(positions))
            first = position if by_usage else 0
            return first, uid not in sticky, -ledger.priority(each), ledger.queued_at(each), position, uid

        self.sorted[name] = inputs, sorted(pending, key=place)
        return self.sorted[name][1]
