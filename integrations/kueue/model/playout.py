"""Runs scheduling cycles on a ledger until nothing more happens."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cmp_to_key

from integrations.kueue.model.ledger import Applicant, Holder, Ledger
from integrations.kueue.model.quota import Node, Usage
from integrations.kueue.model.scheduler import Decision, all_victims, as_holder, decide, goes_first, set_aside

MAX_PREEMPTIONS_EACH = 5


@dataclass
class Playout:
    """By Workload UID. A victim is taken to leave at once, and not to come back."""

    admitted: dict[str, Decision] = field(default_factory=dict)
    victims: dict[str, list[Holder]] = field(default_factory=dict)

    @property
    def preempted(self) -> list[Holder]:
        return [victim for victims in self.victims.values() for victim in victims]


def play(ledger: Ledger, lines: Mapping[str, list[Applicant]]) -> Playout:
    """`lines` holds each queue's Workloads in order. The ledger is left as the cycles leave it."""
    trees: dict[Node, list[list[Applicant]]] = {}
    for line in filter(None, lines.values()):
        trees.setdefault(line[0].node.root, []).append(line)
    playout = Playout()
    for tree_lines in trees.values():
        _Tree(ledger, tree_lines, playout).run()
    return playout


class _Tree:
    def __init__(self, ledger: Ledger, lines: list[list[Applicant]], playout: Playout) -> None:
        self.ledger, self.playout = ledger, playout
        self.lines = {line[0].node: deque(line) for line in lines}
        self.parked: dict[Node, list[Applicant]] = {node: [] for node in self.lines}
        self.rounds: dict[str, int] = {}

    def run(self) -> None:
        while self._cycle():
            pass

    def _cycle(self) -> bool:
        heads = [decide(self.ledger, line[0]) for line in self.lines.values() if line]
        if not any(head.succeeds for head in heads):
            return any([self._park(head) for head in heads])  # noqa: C419 (every head is parked)
        heads = [replace(head, victims=all_victims(self.ledger, head)) for head in heads]
        heads.sort(key=cmp_to_key(lambda one, other: -1 if goes_first(self.ledger, one, other) else 1))
        kept: list[tuple[Node, Usage]] = []
        leaving: list[Holder] = []
        moved = False
        for head in heads:
            if head.succeeds and not self._still_fits(head, leaving):
                continue
            if head.admitted:
                self.ledger.enter(as_holder(self.ledger, head))
                self.playout.admitted[self.lines[head.applicant.node].popleft().workload.metadata.uid] = head
                moved = True
                continue
            kept.append((head.applicant.node, set_aside(self.ledger, head)))
            head.applicant.node.use_all(kept[-1][1])
            moved |= self._preempt(head, leaving) if head.victims else self._park(head)
        for node, usage in kept:
            node.use_all(usage, -1)
        self._release(leaving)
        return moved

    def _still_fits(self, head: Decision, leaving: list[Holder]) -> bool:
        """Earlier heads of this cycle may have taken its quota, its victims or its nodes."""
        if any(victim in leaving for victim in head.victims):
            return False
        with self.ledger.without([*leaving, *head.victims] if head.victims else []):
            fits = all(amount <= head.applicant.node.available(key) for key, amount in head.assignment.usage.items())
        placed = (
            not head.assignment.placement
            or decide(self.ledger, head.applicant).assignment.placement == head.assignment.placement
        )
        return fits and placed

    def _preempt(self, head: Decision, leaving: list[Holder]) -> bool:
        uid = head.applicant.workload.metadata.uid
        self.rounds[uid] = self.rounds.get(uid, 0) + 1
        if self.rounds[uid] > MAX_PREEMPTIONS_EACH:
            self.lines[head.applicant.node].popleft()
            return True
        self.playout.victims.setdefault(uid, []).extend(head.victims)
        leaving += head.victims
        return True

    def _park(self, head: Decision) -> bool:
        """A BestEffortFIFO queue moves on to its next Workload."""
        if head.applicant.queue.spec.strict:
            return False
        self.parked[head.applicant.node].append(self.lines[head.applicant.node].popleft())
        return True

    def _release(self, leaving: list[Holder]) -> None:
        """Freed quota gives parked Workloads another try, after a preemptor that is still its queue's head."""
        for victim in leaving:
            self.ledger.leave(victim)
            self.playout.admitted.pop(victim.workload.metadata.uid, None)
        for node, parked in self.parked.items() if leaving else ():
            line = self.lines[node]
            sticky = [line.popleft()] if line and line[0].workload.metadata.uid in self.rounds else []
            self.lines[node], self.parked[node] = deque([*sticky, *parked, *line]), []
