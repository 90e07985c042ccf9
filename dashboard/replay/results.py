"""One playing of a trace, summed up."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from dashboard.records.replays import Stuck, Summary
from dashboard.records.spans import Span
from dashboard.replay.accounting import Books
from dashboard.wording.replays import blocker_words
from integrations.causes import stage_of
from integrations.kueue.simulation.records import Course, Loop, Simulation, TraceJob


@dataclass
class Replay:
    books: Books
    simulation: Simulation
    summary: Summary
    stuck: list[Stuck]

    @classmethod
    def of(cls, books: Books, simulation: Simulation, quota: Iterable[Span]) -> "Replay":
        courses = simulation.courses
        return cls(
            books=books,
            simulation=simulation,
            summary=books.summary(courses, books.totals(courses), quota),
            stuck=_stuck(books, courses),
        )

    @property
    def jobs(self) -> Sequence[TraceJob]:
        return self.books.jobs

    @cached_property
    def waits(self) -> list[int | None]:
        """Of each job, or None if it had started before the period."""
        return self.books.waits(self.simulation.courses)

    @property
    def loops(self) -> list[Loop]:
        return self.simulation.loops

    def names_of(self, indexes: Iterable[int]) -> list[str]:
        return [f"{self.jobs[index].namespace}/{self.jobs[index].name}" for index in indexes]


def _stuck(books: Books, courses: Sequence[Course]) -> list[Stuck]:
    """The jobs that can never start, the commonest fault first. At a period's end, others only wait their turn."""
    groups: dict[tuple[str, ...], Stuck] = {}
    for job, course in zip(books.jobs, courses, strict=True):
        if not course.blockers:
            continue
        blocker = course.blockers[0]
        if not books.is_whole and stage_of(blocker.cause) not in ("not-queued", "cannot-fit"):
            continue
        key = job.namespace, job.local_queue, blocker.cause, blocker.variant
        if key not in groups:
            groups[key] = Stuck(job.namespace, job.local_queue, blocker.cause, blocker_words(job, course), [])
        groups[key].names.append(job.name)
    return sorted(groups.values(), key=lambda stuck: -len(stuck.names))
