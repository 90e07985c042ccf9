"""The totals behind the Capacity page, and behind the chart on a queue's page."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from dashboard import models
from dashboard.answers.capacity import Question
from dashboard.history.evidence import Evidence
from dashboard.history.figures import Only, evidence_for, figures
from dashboard.records.periods import DAY, Period
from dashboard.records.review import group_of
from dashboard.records.scope import Scope
from dashboard.records.tally import By, Key, Tallies, Tally, total_of
from dashboard.wording.history import change_words
from integrations.any_flavor import is_any
from integrations.units import by_importance


@dataclass(frozen=True)
class SteppedTotals:
    """A period, cut into steps that suit a chart."""

    step: str  # "hour", "day" or "month"
    edges: Sequence[int]
    by_step: Sequence[Tally]  # each over all keys
    by_key: Tallies  # each over the whole period
    evidence: Evidence


def stepped_totals(history: models.History, by: By, period: Period, only: Only) -> SteppedTotals:
    """Loads a period's totals for a chart: summed for each step, and for each key."""
    step = _step_for(period, history.exact_from)
    edges = period.edges(step)
    steps = figures(history, by, edges, only)
    by_key = Tallies()
    for tallies in steps:
        for key, total in tallies.items():
            by_key.setdefault(key, Tally()).add(total)
    return SteppedTotals(
        step=step,
        edges=edges,
        by_step=[total_of(tallies.values()) for tallies in steps],
        by_key=by_key,
        evidence=evidence_for(history, period),
    )


def _step_for(period: Period, exact_from: int) -> str:
    """Whether a chart of this period goes by hour, day or month. Hours are kept only since `exact_from`."""
    if period.seconds <= 7 * DAY and period.start >= exact_from:
        return "hour"
    return "day" if period.seconds <= 100 * DAY else "month"


def totals_for(question: Question, *, detail: bool = False) -> Tallies:
    """The totals of the whole period, by key. Percentiles and causes are slow to load, and come only with `detail`."""
    [totals] = figures(question.history, question.by, question.period, question.only, detail=detail)
    return totals


def totals_of_every_resource(question: Question) -> Tallies:
    """The coarsest totals, whatever resource and flavor were asked for. They show what else could be asked."""
    return totals_for(replace(question, by=question.whole, only=replace(question.only, resource=None, flavor=None)))


def resources_in(totals: Tallies) -> list[str]:
    """The names of the resources: devices first, and of those the one that is reserved most."""
    reserved: dict[str, float] = {}
    for key, total in totals.items():
        reserved[key.resource] = reserved.get(key.resource, 0) + total.reserved
    return sorted(reserved, key=lambda name: (by_importance(name)[:3], -reserved[name], name))


def grouped_rows(totals: Tallies, by: By) -> list[list[Key]]:
    """The keys of each queue, namespace or flavor. Both the groups and their keys go by what was reserved."""
    groups: defaultdict[tuple[str, str], list[Key]] = defaultdict(list)
    for key in sorted(totals, key=lambda key: (-totals[key].reserved, is_any(key.flavor), key)):
        groups[group_of(key, by)].append(key)
    return sorted(groups.values(), key=lambda keys: -sum(totals[key].reserved for key in keys))


def queue_changes(
    scope: Scope, cluster: models.Cluster, queue: str, since: Mapping[str, int], most: int
) -> list[tuple[int, str]]:
    """When a queue or the whole cluster's set-up was changed, and how; the latest first."""
    rows = models.QueueChange.objects.filter(cluster=cluster, queue__in=[queue, ""], at__gte=since.get(queue, 0))
    return [(row.at, change_words(row.record, scope)) for row in rows.order_by("-at", "-pk")[:most]]
