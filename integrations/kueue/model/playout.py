"""Runs scheduling cycles on a ledger until nothing more happens."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cmp_to_key
from typing import Protocol

from integrations.kueue.model.ledger import Applicant, Holder, Ledger
from integrations.kueue.model.quota import Node, Usage
from integrations.kueue.model.scheduler import (
    Decision,
    all_victims,
    as_holder,
    decide,
    goes_first,
    holds_nothing,
    set_aside,
)

MAX_PREEMPTIONS_EACH = 5


@dataclass
class Playout:
    """By Workload UID. A victim is taken to leave at once, and not to come back."""

    admitted: dict[str, Decision] = field(default_factory=dict)
    victims: dict[str, list[Holder]] = field(default_factory=dict)

    @property
    def preempted(self) -> list[Holder]:
        return [victim for victims in self.victims.values() for victim in victims]


class Screen(Protocol):
    """Rules out, without a search, Workloads that would neither be admitted nor find victims."""

    def expect(self, line: Sequence[Applicant]) -> None: ...

    def usage_changed(self) -> None: ...

    def is_dormant(self, node: Node) -> bool: ...

    def may_start(self, applicant: Applicant) -> bool: ...


def play(ledger: Ledger, lines: Mapping[str, list[Applicant]], screen: Screen) -> Playout:
    """`lines` holds each queue's Workloads in order. The ledger is left as the cycles leave it."""
    trees: dict[Node, list[list[Applicant]]] = {}
    for line in filter(None, lines.values()):
        trees.setdefault(line[0].node.root, []).append(line)
        screen.expect(line)
    playout = Playout()
    for tree_lines in trees.values():
        _Tree(ledger, tree_lines, playout, screen).run()
    return playout


class _Tree:
    def __init__(self, ledger: Ledger, lines: list[list[Applicant]], playout: Playout, screen: Screen) -> None:
        self.ledger, self.playout, self.screen = ledger, playout, screen
        self.lines = {line[0].node: deque(line) for line in lines}
        self.parked: dict[Node, list[Applicant]] = {node: [] for node in self.lines}
        self.rounds: dict[str, int] = {}

    def run(self) -> None:
        self.screen.usage_changed()
        while not all(map(self.screen.is_dormant, self.lines)) and self._cycle():
            pass

    def _cycle(self) -> bool:
        firsts = [line[0] for line in self.lines.values() if line]
        decided = {first: decide(self.ledger, first) for first in firsts if self.screen.may_start(first)}
        if not any(head.succeeds for head in decided.values()):
            return any([self._park(first) for first in firsts])  # noqa: C419 (every head is parked)
        # Under fair sharing heads are compared in pairs, so even one that takes nothing can change the order.
        skips = not self.ledger.settings.fair_strategies
        idle = {first for first in firsts if skips and first not in decided and holds_nothing(self.ledger, first)}
        heads = [decided.get(first) or decide(self.ledger, first) for first in firsts if first not in idle]
        heads = [replace(head, victims=all_victims(self.ledger, head)) if head.victims else head for head in heads]
        heads.sort(key=cmp_to_key(lambda one, other: -1 if goes_first(self.ledger, one, other) else 1))
        kept: list[tuple[Node, Usage]] = []
        leaving: list[Holder] = []
        moved = any([self._park(first) for first in idle])  # noqa: C419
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
            moved |= self._preempt(head, leaving) if head.victims else self._park(head.applicant)
        for node, usage in kept:
            node.use_all(usage, -1)
        self._release(leaving)
        self.screen.usage_changed()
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

    def _park(self, head: Applicant) -> bool:
        """A BestEffortFIFO queue moves on to its next Workload."""
        if head.queue.spec.strict:
            return False
        self.parked[head.node].append(self.lines[head.node].popleft())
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
