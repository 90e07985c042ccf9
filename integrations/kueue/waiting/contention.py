"""Which of the jobs that each fit what is free would really get it, when they do not all fit together."""

from collections.abc import Callable
from functools import cached_property
from math import inf

from integrations.kueue.api import Workload
from integrations.kueue.model.ledger import Applicant, Ledger
from integrations.kueue.model.playout import Deadline, OutOfTime, Playout
from integrations.kueue.model.quota import Key, Node
from integrations.kueue.model.scheduler import Decision
from integrations.kueue.waiting.playing import play
from integrations.kueue.waiting.queued import MAX_OTHERS, Queueing
from integrations.report import Blocker, Ref

MAX_STEPS = 3000  # of the scheduler's model, in one report
MOVES_PER_STEP = 5  # a search for victims takes holders out of the ledger and puts them back


class _StepLimit(Deadline):
    """Counts steps in place of time, so that one snapshot always gives one report."""

    def __init__(self, ledger: Ledger) -> None:
        super().__init__(inf)
        self._ledger = ledger
        self._moves_before = ledger.moves
        self._steps = 0

    def check(self) -> None:
        self._steps += 1
        if self._steps + (self._ledger.moves - self._moves_before) // MOVES_PER_STEP > MAX_STEPS:
            raise OutOfTime


class Contention:
    """Runs the scheduler's next cycles on a copy of the ledger, in each cohort tree that it is asked about."""

    def __init__(self, queueing: Queueing, is_refused: Callable[[Workload], bool]) -> None:
        """`is_refused` says whether Kueue keeps out a Workload that the model would admit."""
        self._queueing = queueing
        self._is_refused = is_refused
        self._playouts: dict[Node, Playout | None] = {}  # by root; None if the steps ran out
        self._winners: dict[tuple[Node, frozenset[Key]], tuple[Ref, ...]] = {}

    @cached_property
    def _after(self) -> Queueing:
        """The queues as those cycles leave them."""
        return Queueing(self._queueing.state, self._queueing)

    @cached_property
    def _limit(self) -> _StepLimit:
        return _StepLimit(self._after.ledger)

    def blocker(self, decision: Decision) -> Blocker | None:
        """Why a job that would be admitted if it were tried alone may not be. None if no other job takes its place."""
        applicant = decision.applicant
        playout = self._playout_in(applicant.node.root)
        if playout is None:
            return Blocker.of("not-yet-evaluated", "contended")
        if applicant.workload.metadata.uid in playout.admitted:
            return None
        head = playout.never_parked.get(applicant.node.name)
        if head and head.workload is not applicant.workload:
            others = (self._queueing.state.ownership.ref_of(head.workload.metadata),)
            return Blocker.of("behind-head", "never-parked", others=others, action="admin")
        winners = self._winners_over(decision, playout)
        if not winners:
            return None
        left = self._after.fits.available(self._after.ledger.forest.queues[applicant.node.name])
        if decision.assignment.placement and left.holds(self._queueing.fits.profile(applicant)):
            return Blocker.of("topology-no-fit", "taken", others=winners)
        return Blocker.of("quota-exhausted", "taken", others=winners)

    def follows_its_head(self, applicant: Applicant) -> bool:
        """Whether a job behind the head of a StrictFIFO queue is admitted in the same run of cycles as that head."""
        head = self._queueing.head_before(applicant)
        if head is None or not self._queueing.fits.has_quota_now(head) or self._is_refused(head.workload):
            return False
        playout = self._playout_in(applicant.node.root)
        return playout is not None and applicant.workload.metadata.uid in playout.admitted

    def _playout_in(self, root: Node) -> Playout | None:
        if root not in self._playouts:
            after = self._after
            queues = [after.ledger.forest.queues[queue.name] for queue in root.queues()]
            try:
                self._playouts[root] = play(after, queues, self._limit)
            except OutOfTime:
                self._playouts[root] = None
            after.usage_changed()
        return self._playouts[root]

    def _winners_over(self, decision: Decision, playout: Playout) -> tuple[Ref, ...]:
        """The first few jobs that are admitted to a flavor and resource that this one would have taken.

        There are none if Kueue refuses the first of them, since it then does not see that quota as the model does.
        """
        wanted = frozenset(decision.assignment.usage)
        key = (decision.applicant.node.root, wanted)
        if key not in self._winners:
            ownership = self._queueing.state.ownership
            rivals = [rival for rival in playout.admitted.values() if not wanted.isdisjoint(rival.assignment.usage)]
            if rivals and self._is_refused(rivals[0].applicant.workload):
                rivals = []
            refs = dict.fromkeys(ownership.ref_of(rival.applicant.workload.metadata) for rival in rivals)
            self._winners[key] = tuple(refs)[:MAX_OTHERS]
        return self._winners[key]
