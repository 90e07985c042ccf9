"""The totals of any period: from stored roll-ups as far as they go, and from the intervals for the rest."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, reduce
from itertools import pairwise
from operator import or_
from typing import Any, get_args

import msgspec
from django.db.models import Q

from dashboard.history.counting import tally, tally_by_submitter
from dashboard.history.evidence import Evidence
from dashboard.history.stored_totals import read_totals, stored_totals, sum_totals
from dashboard.models import History, Interval
from dashboard.records.periods import Period, Piece, after, pieces
from dashboard.records.spans import EVIDENCE, Kind, Span
from dashboard.records.tally import BY_OWNER, By, Key, Tallies, Tally, total_of, totals_by
from integrations.any_flavor import ANY_FLAVOR, NO_FLAVOR, flavors_in, is_any, mark_of

COUNTED_KINDS = tuple(kind for kind in get_args(Kind) if kind not in EVIDENCE)
_SPAN = msgspec.json.Decoder(Span)


@dataclass(frozen=True)
class Only:
    """A filter on the keys of totals. A field that is None allows every value.

    With a flavor comes the demand that could have used it among others.
    """

    queue: Collection[str] | None = None
    namespace: Collection[str] | None = None
    team: Collection[str] | None = None
    submitter: Collection[str] | None = None
    flavor: Collection[str] | None = None
    resource: Collection[str] | None = None
    # For some of those namespaces, or in totals by queue for some of those queues: the time from which it counts.
    since: Mapping[str, int] = field(default_factory=dict)
    # The queues that had those flavors. Their demand passes too where it is not known which flavors it could use.
    queues_with_flavor: Collection[str] = ()

    @property
    def allowed(self) -> dict[str, Collection[str]]:
        """The allowed values of each field, other than the flavor, that is filtered."""
        fields = {
            "queue": self.queue,
            "namespace": self.namespace,
            "team": self.team,
            "submitter": self.submitter,
            "resource": self.resource,
        }
        return {name: values for name, values in fields.items() if values is not None}

    def lookups(self) -> Q:
        """The same filter, as a condition for a query of stored totals."""
        condition = Q(**{f"{name}__in": list(values) for name, values in self.allowed.items()})
        if self.flavor is None:
            return condition
        of_flavor = Q(flavor__in=list(self.flavor)) | Q(flavor=ANY_FLAVOR, queue__in=list(self.queues_with_flavor))
        for flavor in self.flavor:
            of_flavor |= (
                Q(flavor__startswith=NO_FLAVOR) if flavor == ANY_FLAVOR else Q(flavor__contains=mark_of(flavor))
            )
        return condition & of_flavor

    def within(self, tallies: Tallies) -> Iterator[tuple[Key, Tally]]:
        """The totals whose keys pass the filter."""
        allowed = self.allowed.items()
        for key, total in tallies.items():
            if all(getattr(key, name) in values for name, values in allowed) and self._allows_flavor(key):
                yield key, total

    def _allows_flavor(self, key: Key) -> bool:
        if self.flavor is None or key.flavor in self.flavor:
            return True
        if key.flavor == ANY_FLAVOR:
            return key.queue in self.queues_with_flavor
        return is_any(key.flavor) and any(flavor in self.flavor for flavor in (ANY_FLAVOR, *flavors_in(key.flavor)))

    def narrowed(self, **wanted: str) -> "Only":
        """Narrows each field to the value given for it, or to nothing if that was not allowed. "" leaves it alone."""
        allowed = self.allowed
        narrower: dict[str, Any] = {}
        for name, value in wanted.items():
            if value:
                is_allowed = name not in allowed or value in allowed[name]
                narrower[name] = {value} if is_allowed else set()
        return replace(self, **narrower)


def spans_in(cluster_id: int, period: Period, kinds: Sequence[str], *conditions: Q) -> Iterator[Span]:
    rows = Interval.objects.filter(
        *conditions, cluster_id=cluster_id, kind__in=kinds, end__gte=period.start, start__lt=period.end
    )
    return map(_SPAN.decode, rows.values_list("data", flat=True).iterator(5000))


def evidence_for(history: History, period: Period) -> Evidence:
    """What was observed or estimated of a period. Time whose totals have been pruned is a gap again."""
    kept = (
        msgspec.structs.replace(span, start=max(span.start, history.kept_from))
        for span in spans_in(history.cluster_id, period, EVIDENCE)
        if span.end > history.kept_from
    )
    return Evidence(kept)


def queues_with_flavor(history: History, period: Period, flavor: str) -> set[str]:
    """The queues that had quota on a flavor at some time in a period."""
    quotas = spans_in(history.cluster_id, period, ("quota", "ceiling"))
    queues = {span.queue for span in quotas if span.flavor == flavor}
    if period.start < history.exact_from:
        without_intervals = Period(period.start, min(period.end, history.exact_from))
        [totals] = figures(history, "queue", without_intervals, Only(flavor={flavor}), detail=False)
        queues.update(key.queue for key in totals if key.flavor == flavor)
    return queues - {""}


def figures(history: History, by: By, edges: Sequence[int], only: Only, *, detail: bool = True) -> list[Tallies]:
    """A set of totals for each step between the edges. Without `detail` they have no percentiles or causes."""
    if by == "team":
        return [by_team(step) for step in figures(history, "namespace", edges, only, detail=detail)]
    if by == "flavor" and only.queues_with_flavor:
        return _flavor_with_its_queues_demand(history, edges, only, detail=detail)
    if not only.since:
        return _StepTotals(history, by, edges, only).load(detail=detail)
    steps = [Tallies() for _ in edges[1:]]
    for later_edges, only_these in by_start(history, by, edges, only):
        their_steps = _StepTotals(history, by, later_edges, only_these).load(detail=detail)
        for step, tallies in zip(steps, their_steps, strict=True):
            step |= tallies
    return steps


def by_start(history: History, by: By, edges: Sequence[int], only: Only) -> Iterator[tuple[Sequence[int], Only]]:
    """Splits a filter by `Only.since`. Each part comes with the edges, moved up to the time from which it counts."""
    if not only.since:
        yield edges, only
        return
    names_by_start: defaultdict[int, set[str]] = defaultdict(set)
    for name in getattr(only, "namespace" if by in BY_OWNER else "queue"):
        names_by_start[_known_from(history, only.since.get(name, 0))].add(name)
    for start, names in names_by_start.items():
        later_edges = [max(edge, start) for edge in edges]
        yield later_edges, replace(only, namespace=names) if by in BY_OWNER else replace(only, queue=names)


def by_team(by_namespace: Tallies) -> Tallies:
    """Adds up each team's namespaces. Peaks and levels do not add up, so a team's mean nothing."""
    return totals_by(by_namespace, lambda key: key._replace(namespace=""))


def _flavor_with_its_queues_demand(
    history: History, edges: Sequence[int], only: Only, *, detail: bool
) -> list[Tallies]:
    """Totals by flavor do not tell whose demand had no known flavors, so that part is summed from those by queue."""
    steps = figures(history, "flavor", edges, replace(only, queues_with_flavor=()), detail=detail)
    of_queues = figures(history, "queue", edges, replace(only, queue=None, flavor=()), detail=detail)
    for step, tallies in zip(steps, of_queues, strict=True):
        for key, total in tallies.items():
            step.setdefault(key._replace(queue=""), Tally()).add(total)
    return steps


def _known_from(history: History, time: int) -> int:
    """When figures begin for a name that changed hands at that time. If only whole days are kept, at the next day."""
    return after("day", time - 1) if 0 < time < history.exact_from else time


class _StepTotals:
    """Gathers the totals of each step between some edges."""

    def __init__(self, history: History, by: By, edges: Sequence[int], only: Only) -> None:
        self._history = history
        self._by = by
        self._edges = edges
        self._only = only
        self._steps: list[Tallies] = [{} for _ in edges[1:]]

    def load(self, *, detail: bool) -> list[Tallies]:
        rolled_up, not_rolled_up = _split_by_source(self._edges, self._history.rolled_until)
        # In order of time, so that a queue ends with the cohort that it had last.
        rolled_up_from = rolled_up[0].period.start if rolled_up else self._edges[-1]
        self._add_from_intervals(period for period in not_rolled_up if period.start < rolled_up_from)
        if rolled_up:
            self._add_rolled_up(rolled_up, detail=detail)
        self._add_from_intervals(period for period in not_rolled_up if period.start >= rolled_up_from)
        return self._steps

    def _add_rolled_up(self, rolled_up: list[Piece], *, detail: bool) -> None:
        """Adds the stored totals of these pieces. For one step without detail, the database sums them."""
        rows = stored_totals(self._history.cluster_id, self._by).filter(self._only.lookups())
        conditions = [Q(grain=grain, start__gte=period.start, start__lt=period.end) for grain, period in rolled_up]
        if detail or len(self._steps) > 1:
            for key, start, end, total in read_totals(rows.filter(reduce(or_, conditions))):
                self._add(key, start, end, total)
            return
        start = self._edges[0]
        end = self._edges[-1]
        for condition in conditions:
            for key, total in sum_totals(rows.filter(condition), end):
                self._add(key, start, end, total)

    def _add_from_intervals(self, periods: Iterable[Period]) -> None:
        history = self._history
        for period in periods:
            version = history.pk, history.through, history.cluster.polled_at  # a poll may add to past seconds
            condition = _relevant_spans(self._by, self._only)
            totals = _from_intervals(history.cluster_id, period, condition, self._by == "submitter", version)
            for key, total in self._only.within(totals[self._by]):
                self._add(key, period.start, period.end, total_of([total]))  # a copy, since that one is cached

    def _add(self, key: Key, start: int, end: int, total: Tally) -> None:
        """Adds a total, which is not used again, to the step in which it lies."""
        index = bisect_right(self._edges, start) - 1
        add_part(self._steps[index], key, total, is_last=end == self._edges[index + 1])


def add_part(step: Tallies, key: Key, part: Tally, *, is_last: bool) -> None:
    """Takes a part of a step into the step's total. Jobs still wait in a step only if they do at its very end."""
    if not is_last:
        part.still_waiting = 0
    if total := step.get(key):
        total.add(part)
    else:
        step[key] = part


def _split_by_source(edges: Sequence[int], rolled_until: int) -> tuple[list[Piece], list[Period]]:
    """The pieces of these steps that have stored totals, joined where they can be, and those that have none."""
    rolled_up: list[Piece] = []
    not_rolled_up: list[Period] = []
    for start, end in pairwise(edges):
        for piece in pieces(Period(start, end), rolled_until):
            last = rolled_up[-1] if rolled_up else None
            if not piece.grain:
                not_rolled_up.append(piece.period)
            elif last and last.grain == piece.grain and last.period.end == piece.period.start:
                rolled_up[-1] = Piece(piece.grain, Period(last.period.start, piece.period.end))
            else:
                rolled_up.append(piece)
    return rolled_up, not_rolled_up


@lru_cache(maxsize=8)
def _from_intervals(
    cluster_id: int, period: Period, condition: Q, by_submitter: bool, _version: object
) -> dict[By, Tallies]:
    """Adds up a period's spans. `_version` is only for the cache, and must change whenever the spans may have."""
    evidence = Evidence(spans_in(cluster_id, period, EVIDENCE))
    spans = spans_in(cluster_id, period, COUNTED_KINDS, condition) if evidence.covered(*period) else ()
    if by_submitter:
        return {"submitter": tally_by_submitter(spans, period.start, period.end, evidence)}
    return tally(spans, period.start, period.end, evidence)


def _relevant_spans(by: By, only: Only) -> Q:
    """Leaves out spans that cannot bear on these keys. A page's rows share the whole cluster's cached totals."""
    if by in BY_OWNER and only.namespace is not None:
        return Q(namespace__in=("", *sorted(only.namespace)))  # quota has no namespace, and gives a queue its cohort
    if by != "flavor" and only.queue and len(only.queue) == 1:
        return Q(queue__in=tuple(only.queue))
    return Q()
