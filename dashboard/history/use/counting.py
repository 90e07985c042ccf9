"""Lays a job's series over its reservations. Nothing outside them counts, so used <= measured <= reserved."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from dashboard.history.evidence import Evidence
from dashboard.records.periods import Period
from dashboard.records.spans import Overlap, Span
from integrations.usage.resources import gpus_in, is_gpu
from integrations.usage.series import Series, Use


class UseKey(NamedTuple):
    """What a total of use is of, as its reservation had it. Fields that were not asked for are empty."""

    queue: str = ""
    namespace: str = ""
    team: str = ""
    submitter: str = ""
    flavor: str = ""
    resource: str = ""


Uses = dict[UseKey, Use]


def known_parts(period: Period, evidence: Evidence) -> list[Period]:
    """The period without its gaps, in which reserved hours do not count either."""
    edges = [period.start, *(time for gap in evidence.gaps(*period) for time in gap), period.end]
    parts = map(Period, edges[::2], edges[1::2])
    return [part for part in parts if part.seconds > 0]


def count_uses(spans_of: Mapping[str, Sequence[Span]], series_of: Mapping[str, Series], parts: list[Period]) -> Uses:
    """Adds up the use of many jobs. Both mappings are by the job's key."""
    totals: defaultdict[UseKey, Use] = defaultdict(Use)
    for job, series in series_of.items():
        for key, use in uses_of_job(spans_of.get(job, ()), series, parts):
            totals[key] = totals[key].plus(use)
    return dict(totals)


def uses_of_job(spans: Sequence[Span], series: Series, parts: Iterable[Period]) -> Iterator[tuple[UseKey, Use]]:
    """One job's use, in pieces. Where it holds several flavors or resources at once, each gets its share."""
    for part in parts:
        for start, end in pairwise(_edges(spans, part)):
            held = [span for span in spans if span.start <= start < span.end]
            reserved = sum(gpus_in(span.amounts) for span in held)
            use = series.use_between(start, end, reserved)
            if not use.measured:
                continue
            for span in held:
                for resource, amount in _charged_gpus(span, start):
                    key = UseKey(span.queue, span.namespace, span.team, span.submitter, span.flavor, resource)
                    yield key, use.times(amount / reserved)


def _edges(spans: Iterable[Span], part: Period) -> list[int]:
    """The ends of the part, and the times within it at which a reservation changes."""
    times = {part.start, part.end}
    for span in spans:
        stretches: tuple[Span | Overlap, ...] = (span, *span.overlaps)
        for stretch in stretches:
            times.add(stretch.start)
            times.add(stretch.end)
    return sorted(time for time in times if part.start <= time <= part.end)


def _charged_gpus(span: Span, at: int) -> Iterator[tuple[str, int]]:
    """A span's GPUs at one time, without those that the other scheduler's span counts already."""
    repeated = next((overlap.amounts for overlap in span.overlaps if overlap.start <= at < overlap.end), {})
    for resource, amount in span.amounts.items():
        charged = amount - repeated.get(resource, 0)
        if charged > 0 and is_gpu(resource):
            yield resource, charged
