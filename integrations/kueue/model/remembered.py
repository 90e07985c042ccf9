"""Flavor assignments that are worked out once, and then found again by the answers that led to them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import msgspec

from integrations.kueue.api import ClusterQueueSpec
from integrations.kueue.model.assignment import Assigner, Assignment
from integrations.kueue.model.fungibility import GranularMode, Mode, avoids_borrowing
from integrations.kueue.model.ledger import Applicant, Ledger
from integrations.kueue.model.quota import Key
from integrations.kueue.setup.config import Settings

_Question = tuple[Key, int]  # what would it take to get so much of this?
_Result = tuple[Assignment, bool]  # and whether nodes are yet to be found for it


@dataclass(slots=True)
class _Step:
    """A point in the choice of flavors: the question that comes next, or else the result."""

    question: _Question | None = None
    following: dict[GranularMode, "_Step"] = field(default_factory=dict)  # by the answer
    result: _Result | None = None


class Memory:
    """What is known of one layout of flavors. It is good for ledgers that have the same flavors and settings."""

    def __init__(self, settings: Settings, spec: ClusterQueueSpec) -> None:
        self.first_steps: dict[tuple[object, ...], _Step] = {}
        fungibility = spec.flavor_fungibility
        self.prefers_any_fit = not (fungibility.stops_to_preempt or avoids_borrowing(settings, fungibility))


Memories = dict[bytes, Memory]


def memory_for(memories: Memories, settings: Settings, spec: ClusterQueueSpec) -> Memory:
    """The memory that all queues share which differ only in their quotas and policies of preemption."""
    groups = [(group.covered_resources, [flavor.name for flavor in group.flavors]) for group in spec.resource_groups]
    layout = msgspec.msgpack.encode((groups, spec.flavor_fungibility, spec.checks))
    if layout not in memories:
        memories[layout] = Memory(settings, spec)
    return memories[layout]


class RememberingAssigner(Assigner):
    """Which flavors a shape gets in a queue depends on usage only through the answers to a few questions about quota.

    It chooses as a plain Assigner would, but may leave out trials that lose. Its assignments are shared.
    """

    def __init__(self, ledger: Ledger, applicant: Applicant, memory: Memory) -> None:
        super().__init__(ledger, applicant)
        self._memory = memory
        self._asked: list[tuple[_Question, GranularMode]] = []

    def assign(self, counts: Sequence[int], starts: Sequence[int] = ()) -> Assignment:
        # Where a flavor that fits beats any other, there is no need to seek victims on the others.
        self.preempting = not self._memory.prefers_any_fit
        assignment, wants_nodes = self._find(counts, starts)
        if not self.preempting:
            self.preempting = True
            if assignment.mode is not Mode.FIT:
                assignment, wants_nodes = self._find(counts, starts)
        if wants_nodes:
            assignment = replace(assignment, short=set(assignment.short))
            self._check_topology(assignment)
        return assignment

    def _find(self, counts: Sequence[int], starts: Sequence[int]) -> _Result:
        about = self.applicant.shape, starts, *counts
        step = self._memory.first_steps.get(about)
        while step and step.question:
            step = step.following.get(Assigner._fit_quota(self, *step.question))
        if step and step.result:
            return step.result
        return self._learn(self._memory.first_steps.setdefault(about, _Step()), counts, starts)

    def _learn(self, step: _Step, counts: Sequence[int], starts: Sequence[int]) -> _Result:
        self._asked = []
        assignment = self._assign_quota(counts, starts)
        for question, answer in self._asked:
            step.question = question
            step = step.following.setdefault(answer, _Step())
        step.result = assignment, assignment.mode is not Mode.NO_FIT and bool(self.groups_to_place(assignment))
        return step.result

    def _fit_quota(self, key: Key, amount: int) -> GranularMode:
        answer = super()._fit_quota(key, amount)
        self._asked.append(((key, amount), answer))
        return answer
