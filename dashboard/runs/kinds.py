"""What a feature supplies in order to be run in the background."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import msgspec

from dashboard.models import Cluster, KeptAnswer, Run
from dashboard.records.scope import Scope
from integrations.schedulers import Schedulers

QuestionT = TypeVar("QuestionT")
ResultT = TypeVar("ResultT")

FIRST_STEP = "load"  # of every run


@dataclass(frozen=True)
class Kind(Generic[QuestionT, ResultT]):
    """One kind of question. Its question and its result are stored as JSON.

    `work` is pure: it uses no database, and knows no viewer, so that its result can be shared. It raises a
    QueuesightError for a fault in the question, and tells `integrations.progress` as each of its `steps` begins.
    It is given the question, or for a kind that needs more from the database than the snapshot, what `load` returns.
    """

    name: str
    question_type: type[QuestionT]
    result_type: type[ResultT]
    work: Callable[[Schedulers, Any], ResultT]
    steps: tuple[str, ...]
    may_ask: Callable[[Scope], bool]  # and so open or cancel such a run
    load: Callable[[Cluster, QuestionT], object] | None = None
    is_kept: bool = False  # its result is copied to a `KeptAnswer`, which outlasts the run
    needs_backlog: bool = True  # in the snapshot, which is most of it

    def question_of(self, run: Run | KeptAnswer) -> QuestionT:
        return msgspec.json.decode(run.question, type=self.question_type)

    def result_of(self, run: Run | KeptAnswer) -> ResultT:
        return msgspec.json.decode(run.result or b"", type=self.result_type)

    def steps_left(self, run: Run) -> tuple[str, ...]:
        """The step that a run has reached, and those after it."""
        steps = (FIRST_STEP, *self.steps)
        return steps[steps.index(run.step) :] if run.step in steps else steps
