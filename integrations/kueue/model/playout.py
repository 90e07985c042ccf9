"""What the scheduler does from a snapshot on, if no job ends or arrives, and how long the model may take to tell."""

from dataclasses import dataclass, field
from time import thread_time

from integrations.kueue.model.ledger import Applicant, Holder
from integrations.kueue.model.local_usage import LocalQueueKey, Standing
from integrations.kueue.model.scheduler import Decision
from integrations.progress import checkpoint


class OutOfTime(Exception):
    """The cycles had not ended by the deadline, so nothing follows from the ledger."""


class Deadline:
    """In this thread's processor time, so that a busy machine gives the same answers as an idle one."""

    def __init__(self, seconds: float) -> None:
        self._at = thread_time() + seconds

    def check(self) -> None:
        checkpoint()
        if thread_time() >= self._at:
            raise OutOfTime


@dataclass
class Playout:
    """By Workload UID. A victim is taken to leave at once. It then waits again, and may preempt others in turn."""

    admitted: dict[str, Decision] = field(default_factory=dict)  # of those that held no quota at first
    victims: dict[str, list[Holder]] = field(default_factory=dict)
    withdrawn: set[str] = field(default_factory=set)  # deleted by their own job, as in a rollout
    # Of each queue that orders by usage, with the admissions so far.
    standings: dict[str, dict[LocalQueueKey, Standing]] = field(default_factory=dict)
    never_parked: dict[str, Applicant] = field(default_factory=dict)  # by queue, a head that is retried for ever

    @property
    def preempted(self) -> list[Holder]:
        return [victim for victims in self.victims.values() for victim in victims]
