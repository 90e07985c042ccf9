"""Hands a snapshot's backlog to the scheduler, and notes what it does."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from math import inf, nextafter

from integrations.kueue.api import ClusterQueue
from integrations.kueue.model.ledger import Applicant, Holder, Ledger
from integrations.kueue.model.line import Entry
from integrations.kueue.model.local_usage import LocalQueueKey, Standing, local_queue_of
from integrations.kueue.model.playout import Deadline, Playout
from integrations.kueue.model.quota import Node
from integrations.kueue.model.scheduler import Decision, is_retried_for_ever
from integrations.kueue.model.tree_scheduler import TreeScheduler
from integrations.kueue.waiting.queued import Queueing


def play(queueing: Queueing, queues: Iterable[Node], deadline: Deadline, so_far: Playout | None = None) -> Playout:
    """Runs the scheduler in these queues, which are whole trees, and gives what happens, added to `so_far` if given.

    The ledger is left as the scheduler leaves it.
    """
    playout = so_far or Playout()
    trees: defaultdict[Node, list[ClusterQueue]] = defaultdict(list)
    for node in queues:
        queue = queueing.state.cluster_queue(node.name)
        if queue and node.name in queueing.lines.pending and node.name not in queueing.ledger.faults:
            trees[node.root].append(queue)
    for tree in trees.values():
        _play_tree(queueing, tree, deadline, playout)
    return playout


def _play_tree(queueing: Queueing, queues: list[ClusterQueue], deadline: Deadline, playout: Playout) -> None:
    ledger = queueing.ledger
    for queue in queues:
        name = queue.metadata.name
        playout.never_parked.pop(name, None)
        if name in ledger.standings and name not in playout.standings:
            playout.standings[name] = _standings_in_line(queueing, queue)
    scheduler = TreeScheduler(ledger, queueing.fits, _Notes(ledger, playout, deadline), playout.standings, {})
    gone = playout.admitted.keys() | playout.withdrawn
    for queue in queues:
        for entries in _backlog(queueing, queue, gone):
            scheduler.submit_backlog(ledger.applicant(entries[0].workload, queue), entries)
    scheduler.retry()
    scheduler.run()
    for head in scheduler.heads():
        if not head.queue.spec.strict and is_retried_for_ever(ledger, head):
            playout.never_parked[head.node.name] = head


def _backlog(queueing: Queueing, queue: ClusterQueue, gone: set[str]) -> Iterator[list[Entry]]:
    """The Workloads that a queue tries, in groups of those that are alike."""
    for entries in queueing.lines.alike(queue, queueing.leaving_victims):
        left = [entry for entry in entries if entry.workload.metadata.uid not in gone] if gone else entries
        if left and queueing.is_tried(left[0].workload, queue):
            yield left


def _standings_in_line(queueing: Queueing, queue: ClusterQueue) -> dict[LocalQueueKey, Standing]:
    """A queue's standings, with each score raised as far as it takes to give the line's order.

    That order can come from Kueue, which knows of usage that it does not publish.
    """
    ledger = queueing.ledger
    standings = dict(ledger.standings[queue.metadata.name])
    unmet = set(standings)
    last = None
    for workload in queueing.lines.in_order(queue, queueing.leaving_victims):
        key = local_queue_of(workload)
        if key not in standings:
            continue
        place = standings[key].score, -ledger.priority(workload), ledger.queued_at(workload)
        if key in unmet and last and place < last:
            standings[key] = standings[key]._replace(score=nextafter(last[0], inf))
            place = standings[key].score, *place[1:]
        unmet.discard(key)
        last = max(last, place) if last else place
    return standings


class _Notes:
    """Writes what a scheduler does into a playout."""

    def __init__(self, ledger: Ledger, playout: Playout, deadline: Deadline) -> None:
        self._ledger = ledger
        self._playout = playout
        self._deadline = deadline

    def step(self) -> None:
        self._deadline.check()

    def admitted(self, decision: Decision, holder: Holder) -> None:
        if not holder.workload.reservation:
            self._playout.admitted[holder.workload.metadata.uid] = decision

    def preempted(self, victim: Holder, preemptor: Applicant) -> Applicant | None:
        self._playout.victims.setdefault(preemptor.workload.metadata.uid, []).append(victim)
        self._playout.admitted.pop(victim.workload.metadata.uid, None)
        return waiting_again(self._ledger, victim)

    def looped(self, preemptor: Applicant) -> None:
        """Its victims are noted already."""


def waiting_again(ledger: Ledger, victim: Holder) -> Applicant | None:
    """A victim as it is back in its queue. None if it does not return, as a lone pod does not, or is not tried."""
    state = ledger.state
    workload = victim.workload
    owner = state.ownership.owner_of(workload.metadata)
    if owner is None or owner.top.kind == "Pod":
        return None
    queue = state.cluster_queue(victim.node.name)
    local_queue = state.local_queue(workload.metadata.namespace, workload.spec.queue_name)
    if queue is None or victim.node.name in ledger.faults or local_queue is None or local_queue.spec.stopped:
        return None
    return ledger.applicant(workload, queue)
