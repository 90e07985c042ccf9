"""Keeps one job's history: each version of the job that is seen closes and opens spans, and adds to its timeline."""

import re
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from dashboard.history.shapes import shape_key
from dashboard.history.span_changes import SpanChanges
from dashboard.records.job_history import Entry, Event, JobHistory
from dashboard.records.spans import Kind, Span
from integrations.activity import Sighting
from integrations.any_flavor import ANY_FLAVOR
from integrations.report import Ask, Ref

MAX_ENTRIES = 100
MAX_SUBMITTER_LENGTH = 300  # an annotation may have 256 KiB, which every total would repeat
_NOT_YET_EVALUATED = "not-yet-evaluated"
_UNPLACED = "pods-unschedulable"
_PART_WITH_A_DIGIT = re.compile(r"[-.][^-.]*\d[^-.]*")


def family_of(ref: Ref) -> str:
    """A name that is shared by jobs whose own names differ only in their numbered or generated parts."""
    return f"{ref.namespace}/{ref.kind}/{_PART_WITH_A_DIGIT.sub('', ref.name)}"


def apply_sighting(
    job: JobHistory | None, sighting: Sighting, team: str, changes: SpanChanges, submitter: str = ""
) -> JobHistory:
    """Brings a job's history up to this version of it, in place. With no history yet, it makes one."""
    if job is None:
        job = JobHistory(key=sighting.key, ref=sighting.ref, created=sighting.created, team=team, submitter=submitter)
        update = _Update(job, sighting, team, changes)
        update.begin()
    else:
        job.submitter = submitter or job.submitter  # the pod that named it may have gone
        update = _Update(job, sighting, team, changes)
        update.undo_false_end()
    if job.ended is None:
        update.follow_transitions()
    update.end_if_over()
    job.version = sighting.version
    return job


def note_disappearance(job: JobHistory, at: int, changes: SpanChanges, *, exact: bool) -> None:
    """Ends the history of a job that is no longer in the cluster. Unless `exact`, `at` is when it was last seen."""
    _Writer(job, changes).remove(at, "deleted" if exact else "lost")


class _Writer:
    """Writes what a job's history says of it as spans, events and entries of its timeline."""

    def __init__(self, job: JobHistory, changes: SpanChanges) -> None:
        self._job = job
        self._changes = changes

    def update_spans(self, at: int) -> None:
        """Makes the job's open spans match its present state, from `at`, or from its last transition if later."""
        job = self._job
        spans = self._changes.replace_open(job.key, job.open, self._present_spans(), max(at, job.moved))
        if spans != job.open:
            job.open = spans
            job.moved = max(self._changes.clamp(at), job.moved)

    def add_entry(self, at: int, event: Event, detail: str = "", preemptor: Ref | None = None) -> None:
        """Adds to the timeline, which keeps its first entry and the latest ones."""
        entries = self._job.entries
        if entries and entries[-1].event == "waiting" and entries[-1].detail == _NOT_YET_EVALUATED:
            entries.pop()
        entries.append(Entry(at=min(at, self._changes.now), event=event, detail=detail, other=preemptor))
        excess = len(entries) - MAX_ENTRIES
        if excess > 0:
            del entries[1 : 1 + excess]

    def count_start(self, at: int) -> None:
        waited = max(0, at - self._job.created)
        self._add_events("started", self._spans("started", self._job.holds, seconds=waited), at)

    def count_preemption(self, at: int, ran_seconds: int) -> None:
        job = self._job
        job.preemptions += 1
        events = self._spans("preempted", job.holds or job.wants, seconds=ran_seconds)
        self._add_events(f"preempted-{job.preemptions}", events, at)

    def note_placement(self, at: int, *, is_unplaced: bool) -> None:
        """Counts the time in which the job holds quota, but its pods find no node."""
        job = self._job
        if is_unplaced and job.unplaced_since is None:
            job.unplaced_since = at
        elif not is_unplaced and job.unplaced_since is not None:
            job.unplaced_seconds += max(0, at - job.unplaced_since)
            job.unplaced_since = None

    def end(self, at: int) -> None:
        """Closes the job's spans."""
        job = self._job
        self.note_placement(at, is_unplaced=False)
        job.ended = max(at, job.created)
        job.cause = ""
        if job.reserved_at is not None and job.admitted_at is not None:
            job.ran_seconds = max(0, at - job.reserved_at)
        self.update_spans(at)

    def remove(self, at: int, event: Event) -> None:
        """Notes that the job has left the cluster. If it never ran, it counts as abandoned."""
        job = self._job
        job.gone = True
        self.add_entry(at, event)
        if not job.has_run and job.role in ("own", "delegated"):
            self._add_events("abandoned", self._spans("abandoned", job.wants), at)
        if job.ended is None:
            self.end(at)
            if event != "deleted":
                job.ran_seconds = None  # it may have run on, unseen

    def undo_removal(self) -> None:
        job = self._job
        job.gone = False
        job.entries = [entry for entry in job.entries if entry.event not in ("lost", "deleted")]
        if job.entries[-1].event == "waiting":
            job.cause = job.entries[-1].detail
        if not job.has_run:
            for ask in job.wants:
                self._changes.withdraw_event(self._event_key("abandoned", ask.flavor))

    def _present_spans(self) -> Iterator[Span]:
        """The spans that should be open. Under MultiKueue, the manager counts the wait and the worker the quota."""
        job = self._job
        if job.ended is not None:
            return
        if job.reserved_at is not None and job.role != "delegated":
            for span in self._spans("reserved", job.holds):
                yield replace(span, without_workload=job.without_workload) if job.without_workload else span
        if job.admitted_at is None and job.role != "copy":
            kind: Kind = "held" if job.role == "held" else "waiting"
            wants = job.wants or (Ask(ANY_FLAVOR, job.requests),)
            yield from self._spans(kind, wants, cause=job.cause, short=job.short)

    def _spans(
        self, kind: Kind, asks: Iterable[Ask], *, cause: str = "", short: tuple[str, ...] = (), seconds: int = 0
    ) -> Iterator[Span]:
        """An undated span for each flavor of which anything is asked."""
        job = self._job
        for ask in asks:
            amounts = {resource: amount for resource, amount in ask.amounts.items() if amount > 0}
            if amounts:
                yield Span(
                    kind=kind,
                    flavor=ask.flavor,
                    amounts=amounts,
                    queue=job.queue,
                    namespace=job.ref.namespace,
                    team=job.team,
                    submitter=job.submitter.lower()[:MAX_SUBMITTER_LENGTH],
                    cause=cause,
                    short=short,
                    seconds=seconds,
                )

    def _add_events(self, name: str, events: Iterable[Span], at: int) -> None:
        for event in events:
            self._changes.add_event(self._event_key(name, event.flavor), event, at)

    def _event_key(self, name: str, flavor: str) -> str:
        return f"{self._job.key}/{name}/{flavor}"


class _Update:
    """Works out what has happened to a job, by comparing its history with a newer version of it."""

    def __init__(self, job: JobHistory, sighting: Sighting, team: str, changes: SpanChanges) -> None:
        self._job = job
        self._sighting = sighting
        self._team = team
        self._changes = changes
        self._writer = _Writer(job, changes)

    def begin(self) -> None:
        """Starts a job's history with a wait, whose cause is a guess until one is found."""
        job = self._job
        sighting = self._sighting
        self._copy_description()
        self._writer.add_entry(sighting.created, "created")
        # Its earlier attempts have left no trace but their number.
        job.has_run = sighting.was_evicted
        job.preemptions = sighting.preemptions
        if sighting.eviction and sighting.eviction.preempted and sighting.preemptions > 0:
            job.preemptions -= 1  # the latest has a time, and is counted with its eviction
        waits_from = sighting.created
        if sighting.was_evicted:
            waits_from = sighting.reserved_at or sighting.released_at or self._changes.now
        if sighting.eviction and not sighting.reserved_at:
            waits_from = max(waits_from, sighting.eviction.at)
        cause = "unknown" if sighting.reserved_at else _NOT_YET_EVALUATED
        self._wait_for_guessed_cause(cause, sighting.wants or sighting.holds, waits_from)

    def undo_false_end(self) -> None:
        """Reopens the history of a job that was missed by a read, was restored, or has been run again."""
        job = self._job
        if job.gone:
            self._writer.undo_removal()
        is_still_finished = job.outcome and self._sighting.finished_at is not None
        if job.ended is not None and not is_still_finished:
            job.ended = None
            job.outcome = ""
            job.ran_seconds = None
            job.moved = self._changes.previous_poll

    def follow_transitions(self) -> None:
        """Applies whatever has happened since the last version, in the order in which it must have."""
        job = self._job
        sighting = self._sighting
        if job.reserved_at is not None and sighting.reserved_at != job.reserved_at:
            self._release_quota(job.reserved_at)
        if sighting.reserved_at is not None and job.reserved_at is None:
            self._reserve_quota(sighting.reserved_at)
        if sighting.admitted_at is not None and job.admitted_at is None:
            self._admit(sighting.admitted_at)
        self._note_new_eviction()
        self._count_unseen_preemptions()
        if sighting.finished_at is None and sighting.deleted_at is None:
            self._follow_changes_within_phase()

    def end_if_over(self) -> None:
        """Ends the history if this version shows that the job has finished, or is being deleted."""
        job = self._job
        sighting = self._sighting
        if sighting.finished_at is not None and job.ended is None:
            job.outcome = sighting.outcome or "Finished"
            self._writer.add_entry(sighting.finished_at, "finished", job.outcome)
            self._writer.end(sighting.finished_at)
        if sighting.deleted_at is not None:
            # A finalizer may have kept it long after its deletion was asked for.
            self._writer.remove(max(sighting.deleted_at, self._changes.previous_poll), "deleted")

    def _release_quota(self, reserved_at: int) -> None:
        """Ends the attempt that began at that time, and returns the job to its queue."""
        job = self._job
        sighting = self._sighting
        ended_this_attempt = sighting.eviction and sighting.eviction.at <= (sighting.reserved_at or self._changes.now)
        if ended_this_attempt:
            self._note_new_eviction()
        job.reserved_at = None
        job.admitted_at = None
        released_at = sighting.written_at or self._changes.previous_poll
        if sighting.released_at and sighting.released_at >= reserved_at:
            released_at = sighting.released_at
        self._writer.note_placement(released_at, is_unplaced=False)
        self._wait_for_guessed_cause(_NOT_YET_EVALUATED, sighting.wants or job.holds, released_at)

    def _reserve_quota(self, at: int) -> None:
        job = self._job
        sighting = self._sighting
        job.reserved_at = at
        job.unplaced_seconds = 0
        job.holds = sighting.holds
        job.queue = sighting.queue
        if sighting.admitted_at != at:
            self._writer.add_entry(at, "reserved", _flavor_names(sighting.holds))
            self._wait_for_guessed_cause("admission-check-pending", sighting.holds, at)

    def _admit(self, at: int) -> None:
        """Records that the job was admitted. Only its first admission counts as a start."""
        job = self._job
        job.admitted_at = at
        job.holds = self._sighting.holds
        job.cause = ""
        job.guessed = False
        self._writer.add_entry(at, "admitted", _flavor_names(job.holds))
        if not job.has_run:
            job.started = at
            if job.role != "copy":  # its manager counts the start
                self._writer.count_start(at)
        job.has_run = True
        self._writer.update_spans(at)

    def _wait_for_guessed_cause(self, cause: str, wants: tuple[Ask, ...], at: int) -> None:
        job = self._job
        job.cause = cause
        job.guessed = True
        job.wants = wants
        self._writer.update_spans(at)

    def _note_new_eviction(self) -> None:
        """Adds an eviction that is not yet recorded to the timeline, and counts it if it was a preemption."""
        job = self._job
        eviction = self._sighting.eviction
        if eviction is None or eviction.at == job.evicted_at:
            return
        job.evicted_at = eviction.at
        event: Event = "preempted" if eviction.preempted else "evicted"
        self._writer.add_entry(eviction.at, event, eviction.reason, eviction.by)
        if eviction.preempted:
            began = job.admitted_at if job.role == "delegated" else job.reserved_at
            ran_seconds = 0 if began is None else max(0, eviction.at - began)
            self._writer.count_preemption(eviction.at, ran_seconds)

    def _count_unseen_preemptions(self) -> None:
        """After an outage, the scheduler's count may be all that is left of some preemptions."""
        unseen = self._sighting.preemptions - self._job.preemptions
        for _ in range(min(unseen, MAX_ENTRIES)):
            self._writer.count_preemption(self._changes.previous_poll, ran_seconds=0)
        self._job.preemptions = max(self._job.preemptions, self._sighting.preemptions)

    def _follow_changes_within_phase(self) -> None:
        """Applies changes of size, queue, team or cause to a job that goes on waiting or running."""
        job = self._job
        sighting = self._sighting
        at = sighting.written_at or self._changes.now
        self._copy_description()
        if job.reserved_at is not None:
            job.holds = sighting.holds
        if job.guessed and job.admitted_at is None:
            at = job.moved  # the first cause that is found is taken to have applied from the start of the wait
        if self._has_better_cause():
            self._take_cause(at)
        self._writer.update_spans(at)

    def _has_better_cause(self) -> bool:
        """Whether this version's cause should replace the recorded one. A guess replaces only another guess."""
        if not self._sighting.guessed:
            return True
        would_lose_shortfall = self._sighting.cause == _NOT_YET_EVALUATED and bool(self._job.short)
        return self._job.guessed and not would_lose_shortfall

    def _take_cause(self, at: int) -> None:
        """Takes over this version's cause of waiting, and adds it to the timeline if it is new and no guess."""
        job = self._job
        sighting = self._sighting
        is_news = sighting.cause != job.cause or job.guessed
        if sighting.cause and not sighting.guessed and is_news:
            self._writer.add_entry(max(self._changes.clamp(at), job.moved), "waiting", sighting.cause)
        if job.admitted_at is not None and not sighting.guessed:
            self._writer.note_placement(self._changes.clamp(at), is_unplaced=sighting.cause == _UNPLACED)
        job.guessed = sighting.guessed or sighting.cause == _NOT_YET_EVALUATED
        job.cause = sighting.cause
        job.wants = sighting.wants or job.wants
        job.short = sighting.short

    def _copy_description(self) -> None:
        """Copies what the job is, and whose it is, from this version."""
        job = self._job
        sighting = self._sighting
        job.workload = sighting.workload
        job.role = sighting.role
        job.priority = sighting.priority
        job.limit_seconds = sighting.limit_seconds
        job.pod_group = sighting.pod_group
        job.without_workload = sighting.without_workload
        if not (job.has_run and job.requests):  # what it asks for shrinks as its pods finish
            job.requests = sighting.requests
        job.local_queue = sighting.local_queue
        if sighting.shape and not (job.has_run and job.shape):
            job.shape = shape_key(sighting.shape)
        if sighting.guessed:  # of a version between two polls, the owners, namespace and LocalQueue may have gone
            job.queue = sighting.queue or job.queue
            return
        job.queue = sighting.queue
        job.team = self._team
        if not sighting.orphaned:
            job.ref = sighting.ref


def _flavor_names(holds: Iterable[Ask]) -> str:
    return ", ".join(ask.flavor for ask in holds)
