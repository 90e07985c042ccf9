"""Reads a job's attempts, and the times for which it was kept out of its queue, from its stored timeline."""

from dataclasses import dataclass, field
from math import inf

from dashboard.records.job_history import Entry, JobHistory
from integrations.causes import stage_of

_ENDINGS = ("preempted", "evicted", "finished", "deleted", "lost")
# Someone has to mend these, and no quota would. History does not have what they changed.
_FAULTS = ("namespace-not-allowed", "invalid-request", "device-class-unmapped")


def is_kept_out(cause: str) -> bool:
    """Whether a job with this cause does not compete for quota."""
    return stage_of(cause) in ("not-managed", "not-queued") or cause in _FAULTS


@dataclass
class RealAttempt:
    start: int  # when it got quota
    admitted: int | None = None
    end: int | None = None
    ending: str = ""  # one of _ENDINGS, or empty if it goes on or its end was not seen


@dataclass
class Timeline:
    attempts: list[RealAttempt] = field(default_factory=list)
    releases: list[int] = field(default_factory=list)  # each time that it was let into its queue, after being kept out
    held_since: int | None = None  # if it was kept out from then until its end, or until now
    has_queued: bool = False  # whether it ever competed for quota

    @classmethod
    def of(cls, job: JobHistory) -> "Timeline":
        timeline = cls()
        for entry in job.entries:
            if entry.event in ("reserved", "admitted"):
                timeline._get_quota(entry)
            elif entry.event in _ENDINGS:
                timeline._end_attempt(entry.at, entry.event)
            elif entry.event == "waiting":
                timeline._wait(entry)
        first = timeline.attempts[0] if timeline.attempts else None
        if job.started is not None and (first is None or first.start > job.started):  # a long timeline loses its middle
            timeline.attempts.insert(0, RealAttempt(job.started, admitted=job.started, end=job.started))
        return timeline

    def attempt_at(self, time: int) -> RealAttempt | None:
        """The attempt that began before this time, and went on after it."""
        for attempt in self.attempts:
            if attempt.start < time and (attempt.end is None or attempt.end > time):
                return attempt
        return None

    def released_at(self, since: int) -> int | None:
        """When it was last let into its queue, before the first of its attempts that reaches this time."""
        next_starts = (each.start for each in self.attempts if each.start >= since or each is self.attempt_at(since))
        next_start = next(next_starts, inf)
        return max((time for time in self.releases if time <= next_start), default=None)

    def _get_quota(self, entry: Entry) -> None:
        self._enter_queue(entry.at)
        last = self.attempts[-1] if self.attempts else None
        follows_checks = last and last.end is None and last.admitted is None and entry.event == "admitted"
        if not follows_checks:
            self._end_attempt(entry.at, "")
            self.attempts.append(RealAttempt(entry.at))
        if entry.event == "admitted":
            self.attempts[-1].admitted = entry.at

    def _end_attempt(self, at: int, ending: str) -> None:
        if self.attempts and self.attempts[-1].end is None:
            attempt = self.attempts[-1]
            attempt.end = max(at, attempt.start)
            attempt.ending = ending

    def _wait(self, entry: Entry) -> None:
        if is_kept_out(entry.detail):
            self.held_since = self.held_since or entry.at
        elif entry.detail != "not-yet-evaluated":
            self._enter_queue(entry.at)

    def _enter_queue(self, at: int) -> None:
        if self.held_since is not None:
            self.releases.append(at)
        self.held_since = None
        self.has_queued = True
