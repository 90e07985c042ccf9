"""How the usage of LocalQueues fades, in the queues that order by it."""

from integrations.cluster.quantity import add_into
from integrations.kueue.model.ledger import Holder, Ledger
from integrations.kueue.model.local_usage import LocalQueueKey, after_holding, local_queue_of, sampling_seconds
from integrations.kueue.model.quota import Node, Usage


class Decay:
    """Keeps a ledger's standings up with the clock. Kueue samples on a timer, and this at the first event after."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._interval = sampling_seconds(ledger.state)
        self._held: dict[LocalQueueKey, Usage] = {}
        self._counted_until: dict[LocalQueueKey, int] = {}
        self._sampled_at: dict[Node, int] = {}  # by root
        self.applies = bool(ledger.standings)

    def advance(self, root: Node, now: int) -> None:
        """Takes a sample of every LocalQueue in a tree, if one is due."""
        if root in self._sampled_at and now - self._sampled_at[root] < self._interval:
            return
        self._sampled_at[root] = now
        for queue in root.queues():
            for key in self._ledger.standings.get(queue.name, ()):
                self._count(queue.name, key, now)

    def note(self, holder: Holder, sign: int, now: int) -> None:
        """Notes that a job has taken its quota, or with a sign of -1 given it back."""
        key = local_queue_of(holder.workload)
        if key in self._ledger.standings.get(holder.node.name, ()):
            self._count(holder.node.name, key, now)
            add_into(self._held.setdefault(key, {}), holder.usage, sign)

    def go_on_from(self, earlier: "Decay") -> None:
        """Takes over the usage of the LocalQueues that an earlier set-up had too."""
        usage = {key: each for standings in earlier._ledger.standings.values() for key, each in standings.items()}
        for standings in self._ledger.standings.values():
            for key in standings.keys() & usage.keys():
                standings[key] = standings[key]._replace(usage=usage[key].usage)

    def _count(self, queue_name: str, key: LocalQueueKey, now: int) -> None:
        ledger = self._ledger
        standings = ledger.standings[queue_name]
        seconds = now - self._counted_until.get(key, now)
        standings[key] = after_holding(ledger.state, standings[key], self._held.get(key, {}), seconds)
        self._counted_until[key] = now
        ledger.lineups.pop(ledger.forest.queues[queue_name], None)  # its victims go by usage too
