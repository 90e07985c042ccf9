"""Flavor assignments that are worked out once, and then found again by the answers that led to them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from integrations.kueue.model.assignment import Assigner, Assignment
from integrations.kueue.model.fungibility import GranularMode, Mode
from integrations.kueue.model.ledger import Applicant, Ledger
from integrations.kueue.model.quota import Key

_Question = tuple[Key, int]  # what would it take to get so much of this?


@dataclass(slots=True)
class _Step:
    """A point in the choice of flavors: the question that comes next, or else the result."""

    question: _Question | None = None
    following: dict[GranularMode, "_Step"] = field(default_factory=dict)  # by the answer
    assignment: Assignment | None = None
    wants_nodes: bool = False


Memory = dict[tuple[object, ...], _Step]  # good for ledgers that have the same queues, flavors and settings


class RememberingAssigner(Assigner):
    """Which flavors a shape gets in a queue depends on usage only through the answers to a few questions about quota.

    It asks the same questions as a plain Assigner would, in the same order. Its assignments are shared.
    """

    def __init__(self, ledger: Ledger, applicant: Applicant, memory: Memory) -> None:
        super().__init__(ledger, applicant)
        self._memory = memory
        self._asked: list[_Question] = []

    def assign(self, counts: Sequence[int], starts: Sequence[int] = ()) -> Assignment:
        about = self.node.name, self.applicant.shape, *counts, starts
        step = self._memory.get(about)
        while step and step.question:
            step = step.following.get(Assigner._mode_of(self, *step.question))
        if step is None or step.assignment is None:
            step = self._learn(self._memory.setdefault(about, _Step()), counts, starts)
        assignment = step.assignment
        assert assignment is not None  # noqa: S101
        if step.wants_nodes:
            assignment = replace(assignment, short=set(assignment.short))
            self._check_topology(assignment)
        return assignment

    def _learn(self, step: _Step, counts: Sequence[int], starts: Sequence[int]) -> _Step:
        self._asked = []
        assignment = self._assign_quota(counts, starts)
        for question in self._asked:
            step.question = question
            step = step.following.setdefault(self._modes[question], _Step())
        step.assignment = assignment
        step.wants_nodes = assignment.mode is not Mode.NO_FIT and bool(self._groups_to_place(assignment))
        return step

    def _mode_of(self, key: Key, amount: int) -> GranularMode:
        self._asked.append((key, amount))
        return super()._mode_of(key, amount)
