"""Finds what both Kueue and YuniKorn recorded of the same job, so that it counts once.

Each scheduler's spans are stored as that scheduler saw them. Kueue's always count. The parts of YuniKorn's that repeat
them are noted on YuniKorn's spans, and totals leave those parts out. The two are compared instant by instant, so it
does not matter which scheduler was read first, or how late.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from msgspec.structs import replace

from dashboard.records.job_history import JobHistory
from dashboard.records.spans import OPEN, Overlap, Span, span_key
from integrations.any_flavor import ANY_FLAVOR
from integrations.cluster.quantity import Amounts, add_into
from integrations.report import Ref

YUNIKORN_PREFIX = "yunikorn-"  # of its jobs' keys
_EVENTS = ("started", "abandoned")
# A reservation repeats only a reservation, and a wait only a wait.
_COMPARABLE_KINDS = (("reserved",), ("waiting", "held"))
COMPARED_KINDS = ("reserved", "waiting", "held", *_EVENTS)

Spans = dict[str, Span]  # by their keys


@dataclass
class SameJob:
    """The histories that each scheduler has of one top-level object, or of one pod group."""

    kueue: list[JobHistory] = field(default_factory=list)
    yunikorn: list[JobHistory] = field(default_factory=list)

    @property
    def histories(self) -> list[JobHistory]:
        return [*self.kueue, *self.yunikorn]


def is_yunikorns(history: JobHistory) -> bool:
    return history.key.startswith(YUNIKORN_PREFIX)


def under_both(histories: Iterable[JobHistory]) -> list[SameJob]:
    """Groups these histories by job, and returns the jobs of which both schedulers have one."""
    ordered = sorted(histories, key=lambda history: history.key)
    by_ref: dict[Ref, SameJob] = {}
    by_workload: dict[tuple[str, str | None], SameJob] = {}
    for history in filter(is_yunikorns, ordered):
        pod_group = history.ref.namespace, history.pod_group
        job = by_workload.get(pod_group) or by_ref.get(history.ref) or SameJob()
        job.yunikorn.append(history)
        by_ref[history.ref] = job
        if history.pod_group:
            by_workload[pod_group] = job
    shared = []
    for history in ordered:
        match = by_workload.get((history.ref.namespace, history.workload)) or by_ref.get(history.ref)
        if match is None or is_yunikorns(history):
            continue
        if not match.kueue:
            shared.append(match)
        match.kueue.append(history)
    return shared


def note_overlaps(job: SameJob, spans_of: Mapping[str, Spans], since: int) -> Spans:
    """Works out the overlaps from `since` on, and returns those of YuniKorn's spans whose overlaps change.

    `spans_of` has, by each history's key, all of its spans that reach `since`. What was noted of earlier times stays.
    The open spans of YuniKorn's histories are changed in place to match.
    """
    spans = {key: span for history in job.yunikorn for key, span in sorted(spans_of.get(history.key, {}).items())}
    overlaps = _overlaps_of_intervals(spans, _kueues_spans(job, spans_of), since)
    overlaps |= _overlaps_of_events(job, spans_of, since)

    noted = {key: replace(span, overlaps=tuple(overlaps[key])) for key, span in spans.items()}
    for history in job.yunikorn:
        history.open = [noted.get(span_key(history.key, span), span) for span in history.open]
    return {key: span for key, span in noted.items() if span != spans[key]}


def _kueues_spans(job: SameJob, spans_of: Mapping[str, Spans]) -> list[Span]:
    """All of Kueue's spans for the job, with a stand-in for each wait that a MultiKueue manager counts."""
    stored = [span for history in job.kueue for span in spans_of.get(history.key, {}).values()]
    return stored + [_wait_on_manager(history) for history in job.kueue if history.role == "copy"]


def _wait_on_manager(copy: JobHistory) -> Span:
    """Stands in for a MultiKueue copy's first wait, which has no span here because its manager counts it."""
    end = copy.started or copy.ended or OPEN
    return Span(kind="waiting", flavor=ANY_FLAVOR, amounts=copy.requests, start=copy.created, end=end)


def _overlaps_of_intervals(yunikorns: Spans, kueues: Sequence[Span], since: int) -> dict[str, list[Overlap]]:
    """For each of YuniKorn's spans, its overlaps: as they were noted up to `since`, and worked out from then on."""
    overlaps = {key: _overlaps_before(span, since) for key, span in yunikorns.items()}
    for kinds in _COMPARABLE_KINDS:
        counted = [span for span in kueues if span.kind in kinds]
        repeating = {key: span for key, span in yunikorns.items() if span.kind in kinds}
        for key, overlap in _share_out(counted, repeating, since):
            _append_or_lengthen(overlaps[key], overlap)
    return overlaps


def _overlaps_before(span: Span, since: int) -> list[Overlap]:
    return [replace(overlap, end=min(overlap.end, since)) for overlap in span.overlaps if overlap.start < since]


def _append_or_lengthen(overlaps: list[Overlap], overlap: Overlap) -> None:
    if overlaps and overlaps[-1].end == overlap.start and overlaps[-1].amounts == overlap.amounts:
        overlaps[-1] = replace(overlaps[-1], end=overlap.end)
    else:
        overlaps.append(overlap)


def _share_out(counted: Sequence[Span], repeating: Spans, since: int) -> Iterator[tuple[str, Overlap]]:
    """For each stretch in which nothing changes, shares what Kueue counts among the spans that may repeat it."""
    changes = _changes_by_time(counted, since)
    beginning: defaultdict[int, list[str]] = defaultdict(list)
    for key, span in repeating.items():
        beginning[max(span.start, since)].append(key)
    endings = {span.end for span in repeating.values() if span.end > since}

    counted_now: Amounts = {}
    open_keys: list[str] = []
    for start, end in pairwise(sorted({*changes, *beginning, *endings})):
        add_into(counted_now, changes[start])
        open_keys = [key for key in (*open_keys, *beginning[start]) if repeating[key].end > start]
        unshared = dict(counted_now)
        for key in open_keys:
            if amounts := _repeated_amounts(repeating[key], unshared):
                add_into(unshared, amounts, -1)
                yield key, Overlap(start=start, end=end, amounts=amounts)


def _changes_by_time(spans: Iterable[Span], since: int) -> defaultdict[int, Amounts]:
    """By how much the sum of these spans rises or falls at each time."""
    changes: defaultdict[int, Amounts] = defaultdict(dict)
    for span in spans:
        add_into(changes[max(span.start, since)], span.amounts)
        add_into(changes[max(span.end, since)], span.amounts, -1)
    return changes


def _repeated_amounts(span: Span, counted: Amounts) -> Amounts:
    """As much of the span as Kueue's amounts can stand for. Pods that have no Workload are no part of that."""
    managed = add_into(dict(span.amounts), span.without_workload or {}, -1)
    repeated = {resource: min(amount, counted.get(resource, 0)) for resource, amount in managed.items()}
    return {resource: amount for resource, amount in repeated.items() if amount > 0}


def _overlaps_of_events(job: SameJob, spans_of: Mapping[str, Spans], since: int) -> dict[str, list[Overlap]]:
    """For each of YuniKorn's starts and abandonments from `since` on, its overlaps. Once noted, they stay."""
    overlaps = {}
    for history in job.yunikorn:
        for key, span in spans_of.get(history.key, {}).items():
            if span.kind in _EVENTS and span.start >= since:
                overlaps[key] = list(span.overlaps) or _overlaps_of_event(span, history, job.kueue)
    return overlaps


def _overlaps_of_event(event: Span, yunikorns: JobHistory, kueues: Iterable[JobHistory]) -> list[Overlap]:
    """Once a job has had a Workload, Kueue says whether it started or was abandoned, in the resources it covers."""
    covered_resources: set[str] = set()
    for history in kueues:
        is_earlier_namesake = history.ended is not None and history.ended <= yunikorns.created
        if history.workload and history.created <= event.start and not is_earlier_namesake:
            covered_resources.update(history.requests)
    amounts = {resource: amount for resource, amount in event.amounts.items() if resource in covered_resources}
    return [Overlap(start=event.start, end=event.end, amounts=amounts)] if amounts else []
