"""Findings and holds as things that last: what tells one from another over time, and how far each reaches.

A hold is the waiting jobs that need a person for one cause, in one queue. A concern is a finding or a hold.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any, NamedTuple

import msgspec

from dashboard.records.sweeps import sweep_of
from integrations.causes import CAUSES
from integrations.report import SEVERITIES, Finding, Job, Queue, Report, Row
from integrations.units import device_count

MOST_SUBJECTS = 200

_OF_A_WHOLE_QUEUE = ("cluster-queue-stopped", "cluster-queue-inactive", "cluster-queue-missing")
_OF_A_LOCAL_QUEUE = ("local-queue-stopped", "local-queue-missing", "namespace-not-allowed")
_KIND_AND_NAME = re.compile(r"([A-Z]\w+ (?:\S+/)?)([^\s/:]+)")


class Hold(NamedTuple):
    """What the jobs of one hold have in common."""

    cause: str
    queue: str
    namespace: str  # empty if the fault is the queue's own

    @property
    def key(self) -> str:
        return _key(["hold", *self])


def hold_of(job: Job) -> Hold | None:
    """The hold that a job is in, if it waits for a person."""
    if job.state != "waiting" or job.action == "wait":
        return None
    return Hold(job.cause, job.queue, "" if job.cause in _OF_A_WHOLE_QUEUE else job.ref.namespace)


def hold_key(job: Job) -> str:
    """The key of a job's hold, or "" if it is in none."""
    hold = hold_of(job)
    return hold.key if hold else ""


def finding_key(finding: Finding) -> str:
    """The same for as long as the fault is, however its severity, its figures and its list of subjects change."""
    lasting = {name: fact for name, fact in finding.facts.items() if name != "names" and _is_text(fact)}
    return _key(["finding", finding.code, finding.variant, finding.namespace, lasting])


def _key(parts: list[Any]) -> str:
    return blake2b(msgspec.json.encode(parts, order="sorted"), digest_size=12).hexdigest()


def _is_text(fact: Any) -> bool:
    """Whether a fact is a name or some names, and has no figure in it."""
    return isinstance(fact, str) or (isinstance(fact, list) and any(isinstance(each, str) for each in fact))


@dataclass(frozen=True)
class Acknowledged:
    """The findings and holds that are acknowledged at one time."""

    keys: frozenset[str] = frozenset()

    def has_finding(self, finding: Finding) -> bool:
        return bool(self.keys) and finding_key(finding) in self.keys

    def has_job(self, job: Job) -> bool:
        """Whether the job is in an acknowledged hold."""
        return bool(self.keys) and hold_key(job) in self.keys


class Extent(Row, frozen=True):
    """How far a concern reaches."""

    severity: str = ""  # of a finding
    subjects: tuple[str, ...] = ()  # the first of the things that it is about. Jobs with like names are one
    subject_count: int = 0
    jobs: int = 0
    devices: int = 0


class Concern(Row, frozen=True):
    """A finding or a hold, as a poll found it."""

    code: str  # a finding's, or a hold's cause
    queue: str
    namespace: str
    extent: Extent
    finding: Finding | None = None  # None for a hold


def concerns_in(report: Report) -> dict[str, Concern]:
    """A report's findings and holds, by key."""
    findings = defaultdict(list)
    for finding in report.findings:
        findings[finding_key(finding)].append(finding)
    # A stopped queue is a hold even while no job waits in it, so that it is not new each time that one does.
    holds: dict[Hold, list[Job]] = {hold: [] for hold in map(_hold_of_queue, report.queues) if hold}
    for job in report.jobs:
        if hold := hold_of(job):
            holds.setdefault(hold, []).append(job)
    return {
        **{key: _finding_concern(alike) for key, alike in findings.items()},
        **{hold.key: _hold_concern(hold, jobs) for hold, jobs in holds.items()},
    }


def _hold_of_queue(queue: Queue) -> Hold | None:
    if queue.is_group or not queue.problem:
        return None
    return Hold("cluster-queue-stopped" if queue.problem == "stopped" else "cluster-queue-inactive", queue.name, "")


def _hold_concern(hold: Hold, jobs: Sequence[Job]) -> Concern:
    subjects = sorted(_subjects_of_hold(hold, jobs))
    extent = Extent(
        subjects=tuple(subjects[:MOST_SUBJECTS]),
        subject_count=len(subjects),
        jobs=len(jobs),
        devices=sum(device_count(job.requests) for job in jobs),
    )
    return Concern(hold.cause, hold.queue, hold.namespace, extent)


def _subjects_of_hold(hold: Hold, jobs: Sequence[Job]) -> set[str]:
    """What is at fault. A job that only meets a closed queue, or waits behind a stuck one, is not."""
    if hold.cause in _OF_A_LOCAL_QUEUE:
        return {f"LocalQueue {job.local_queue}" for job in jobs if job.local_queue}
    if hold.cause in _OF_A_WHOLE_QUEUE or CAUSES[hold.cause].time_clears:
        return set()
    return {f"{job.ref.kind} {sweep_of(job.ref.name)}" for job in jobs}


def _finding_concern(alike: Sequence[Finding]) -> Concern:
    """The concern of the findings that have one key. There is nearly always just one."""
    worst = min(alike, key=lambda finding: SEVERITIES.index(finding.severity))
    subjects: set[str] = set()
    unlisted = len(alike) - 1
    jobs = 0
    for finding in alike:
        listed = _listed_by(finding)
        count = _count_in(finding)
        subjects.update(map(_as_sweep, listed))
        if _are_objects(listed):
            jobs += max(count, len(finding.jobs))
        else:
            jobs += len(finding.jobs)
            unlisted += max(0, count - len(listed))
    extent = Extent(
        severity=worst.severity,
        subjects=tuple(sorted(subjects)[:MOST_SUBJECTS]),
        subject_count=len(subjects) + unlisted,
        jobs=jobs,
        devices=sum(device_count(finding.holds) for finding in alike),
    )
    shown = msgspec.structs.replace(worst, jobs=worst.jobs[:MOST_SUBJECTS])
    return Concern(worst.code, str(worst.facts.get("queue", "")), worst.namespace, extent, shown)


def _count_in(finding: Finding) -> int:
    """How many things a finding is about, of which it may list only the first."""
    return int(finding.facts.get("count", finding.details.get("case_count", 0)))


def _listed_by(finding: Finding) -> list[str]:
    """As many of the things that a finding is about as it has kept."""
    names: list[str] = finding.facts.get("names", [])
    count = _count_in(finding)
    if _are_objects(names) and len(finding.jobs) >= count:  # they come first among its jobs
        return [f"{ref.kind} {ref.name if finding.namespace else ref}" for ref in finding.jobs[:count]]
    cases = [_case_name(case) for case in finding.details.get("cases", ())]
    return cases if cases[: len(names)] == names else names


def _case_name(case: str | dict[str, Any]) -> str:
    """What a line of evidence is about, without the message or the figures that follow."""
    if isinstance(case, dict):
        return next((value for value in case.values() if isinstance(value, str)), "")
    return case.partition(": ")[0]


def _are_objects(subjects: Iterable[str]) -> bool:
    """Whether these are jobs or pods, which come and go, and not queues, namespaces or the like."""
    return any(map(_KIND_AND_NAME.fullmatch, subjects))


def _as_sweep(subject: str) -> str:
    match = _KIND_AND_NAME.fullmatch(subject)
    return match[1] + sweep_of(match[2]) if match else subject
