"""Whether a finding or a hold has got worse than it was when an admin acknowledged it."""

from typing import Literal

from dashboard.records.concerns import Extent
from integrations.report import SEVERITIES, Row

# Markedly more is at least twice as many, and at least this many more. A backlog that creeps up is no news.
MORE_JOBS = 10
MORE_DEVICES = 8


class Worsening(Row, frozen=True):
    """One way in which a concern is worse, from `before` to `after`."""

    way: Literal["severity", "subjects", "subject-count", "jobs", "devices"]
    before: Extent
    after: Extent

    @property
    def new_subjects(self) -> list[str]:
        return _new_subjects(self.before, self.after)


def worsening(before: Extent, after: Extent) -> Worsening | None:
    """The weightiest way in which it is worse, if there is any."""
    if before.severity and SEVERITIES.index(after.severity) < SEVERITIES.index(before.severity):
        return Worsening("severity", before, after)
    if _new_subjects(before, after):
        return Worsening("subjects", before, after)
    if after.subject_count > before.subject_count:
        return Worsening("subject-count", before, after)
    if after.devices >= bound(before.devices, MORE_DEVICES):
        return Worsening("devices", before, after)
    if after.jobs >= bound(before.jobs, MORE_JOBS):
        return Worsening("jobs", before, after)
    return None


def bound(before: int, more: int) -> int:
    """The least that is markedly more."""
    return max(2 * before, before + more)


def _new_subjects(before: Extent, after: Extent) -> list[str]:
    if len(before.subjects) < before.subject_count:  # what seems new may have been in the part that was cut off
        return []
    return sorted(set(after.subjects) - set(before.subjects))
