"""Each queue's pending Workloads, in the order that it tries them."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from integrations.kueue import api
from integrations.kueue.api import ClusterQueue, Workload
from integrations.kueue.labels import REPLACED_SLICE
from integrations.kueue.model.ledger import Ledger
from integrations.kueue.model.line import PREEMPTOR, Entry
from integrations.kueue.model.local_usage import LocalQueueKey, Standing
from integrations.kueue.model.requests import Requests
from integrations.kueue.sources.visibility import ORDERS
from integrations.kueue.waiting.unqueued import is_plain


class OrderInputs(NamedTuple):
    """All that the order of one queue follows from, beside Kueue's settings."""

    pending: list[Workload]
    positions: tuple[str, ...]  # keys, as Kueue's visibility API lists them
    standings: dict[LocalQueueKey, Standing]  # empty unless it orders by usage
    trusts_positions: bool  # over its own figures for usage, since Kueue knows some that it does not publish
    preemptors: set[str]  # the UIDs of those that stay first while their victims leave


class SortedLine(NamedTuple):
    """A queue's pending Workloads in order, and what that order followed from."""

    inputs: OrderInputs
    workloads: list[Workload]
    alike: dict[Requests, list[list[Entry]]]  # the same in groups, once asked for, by the shapes that were last used


@dataclass(frozen=True)
class KnownLines:
    """The lines of one state, and what they were gathered from. Those of a similar state can start from them."""

    workloads: dict[str, Workload] = field(default_factory=dict)
    local_queue_targets: dict[tuple[str, str], str] = field(default_factory=dict)
    pending: dict[str, list[Workload]] = field(default_factory=dict)
    sorted: dict[str, SortedLine] = field(default_factory=dict)


class Lines:
    """Each ClusterQueue's line, which is its pending Workloads in the order in which Kueue tries them."""

    def __init__(self, ledger: Ledger, like: "Lines | None" = None) -> None:
        """Reuses the lines of `like`, which has the same settings, but for the queues in which it differs."""
        self._ledger = ledger
        self._state = ledger.state
        self._like = like
        self._earlier = KnownLines()
        self._sorted: dict[str, SortedLine] = like._sorted if like else {}

    def start_from(self, earlier: KnownLines) -> None:
        self._earlier = earlier
        self._sorted |= {name: line for name, line in earlier.sorted.items() if name in self.pending}

    @cached_property
    def known(self) -> KnownLines:
        """The lines of this state, in the form that a later or similar state can start from."""
        earlier = self._like.known if self._like else self._earlier
        if earlier.local_queue_targets != self._state.local_queue_targets:
            earlier = KnownLines()
        return KnownLines(
            workloads=self._state.snapshot.source(api.WORKLOADS).items,
            local_queue_targets=self._state.local_queue_targets,
            pending=self._gather(earlier),
            sorted=self._sorted,
        )

    @cached_property
    def pending(self) -> dict[str, list[Workload]]:
        """The pending Workloads of each ClusterQueue that has any, in no particular order."""
        return self.known.pending

    def _gather(self, earlier: KnownLines) -> dict[str, list[Workload]]:
        """Groups the pending Workloads by ClusterQueue, reusing each earlier list in which nothing changed."""
        snapshot = self._state.snapshot
        queue_name_of = self._state.queue_name_of
        changed = snapshot.changed_since(api.WORKLOADS.key, earlier.workloads)
        added = _with_keys(snapshot.source(api.WORKLOADS).items, changed)
        untouched = dict(earlier.pending)
        regathered = defaultdict[str, list[Workload]](list)
        if untouched:
            removed = _with_keys(earlier.workloads, changed)
            for name in untouched.keys() & map(queue_name_of, (*added, *removed)):
                regathered[name] = [
                    workload for workload in untouched.pop(name) if workload.metadata.key not in changed
                ]
        for workload in added:
            if workload.pending:
                regathered[queue_name_of(workload)].append(workload)
        return untouched | {name: line for name, line in regathered.items() if line}

    def in_order(self, queue: ClusterQueue, preemptors: Collection[str]) -> list[Workload]:
        """A queue's pending Workloads, first to last. It is the same list for as long as the order holds."""
        name = queue.metadata.name
        pending = self.pending.get(name, [])
        order = self._state.snapshot.get(ORDERS, name)
        standings = self._ledger.standings.get(name, {})
        staying_first: set[str] = set()
        if preemptors and not queue.spec.strict:
            staying_first = {workload.metadata.uid for workload in pending if workload.metadata.uid in preemptors}
        inputs = OrderInputs(
            pending=pending,
            positions=order.workloads if order else (),
            standings=standings,
            trusts_positions=bool(standings) and not self._state.install.assume_running,
            preemptors=staying_first,
        )
        if name not in self._sorted or self._sorted[name].inputs != inputs:
            self._sorted[name] = SortedLine(inputs, self._sort(inputs), {})
        return self._sorted[name].workloads

    def alike(self, queue: ClusterQueue, preemptors: Collection[str]) -> list[list[Entry]]:
        """A queue's line in groups, each of Workloads that only their places tell apart. Do not change the lists."""
        self.in_order(queue, preemptors)
        line = self._sorted[queue.metadata.name]
        requests = self._ledger.requests
        if requests not in line.alike:
            line.alike.clear()
            line.alike[requests] = self._grouped(line)
        return line.alike[requests]

    def _grouped(self, line: SortedLine) -> list[list[Entry]]:
        ledger = self._ledger
        groups: defaultdict[object, list[Entry]] = defaultdict(list)
        for serial, workload in enumerate(line.workloads):
            meta = workload.metadata
            priority = ledger.priority(workload)
            rank = PREEMPTOR if meta.uid in line.inputs.preemptors else -priority
            is_like_others = (
                is_plain(workload) and not workload.status.admission and REPLACED_SLICE not in meta.annotations
            )
            kind = (meta.namespace, workload.spec.queue_name, ledger.requests.shape(workload), priority)
            groups[kind if is_like_others else serial].append(Entry(rank, ledger.queued_at(workload), serial, workload))
        return [sorted(entries) for entries in groups.values()]

    def _sort(self, inputs: OrderInputs) -> list[Workload]:
        """Sorts by LocalQueue usage where that counts, then by priority and age. Kueue's positions settle ties."""
        ledger = self._ledger
        standings = inputs.standings
        positions = {key: position for position, key in enumerate(inputs.positions)}

        def place(workload: Workload) -> tuple[int, float, bool, int, datetime, int, str]:
            uid = workload.metadata.uid
            position = positions.get(workload.metadata.key, len(positions))
            standing = standings.get((workload.metadata.namespace, workload.spec.queue_name)) if standings else None
            return (
                position if inputs.trusts_positions else 0,
                standing.score if standing else 0,
                uid not in inputs.preemptors,
                -ledger.priority(workload),
                ledger.queued_at(workload),
                position,
                uid,
            )

        return sorted(inputs.pending, key=place)


def _with_keys(workloads: dict[str, Workload], keys: Collection[str]) -> list[Workload]:
    return [workloads[key] for key in keys if key in workloads]
