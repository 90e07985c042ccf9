"""What happened in a cluster in one week, within a scope, as lines for a message."""

from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import NamedTuple

from django.db.models import QuerySet
from django.urls import reverse
from django.utils.http import urlencode

from dashboard import models
from dashboard.answers.capacity import history_of
from dashboard.answers.changes import entries
from dashboard.concerns.acknowledged import in_force
from dashboard.history.figures import Only, evidence_for, figures
from dashboard.records.periods import Period, iso, moment
from dashboard.records.scope import Scope
from dashboard.records.tally import By, Tally, resources_in, totals_by
from dashboard.wording.changes import change_sentence
from dashboard.wording.concerns import concern_words
from dashboard.wording.digest import WeekOf, heading_words, use_words, waits_words
from integrations.activity import epoch
from integrations.report import SEVERITIES
from integrations.units import is_device

MOST_OF_A_KIND = 5
MOST_RESOURCES = 2
ENDING_SOON = timedelta(days=8)  # from the week's end, which is past the next digest


class Line(NamedTuple):
    text: str
    path: str = ""  # of the page that it links to


def digest_of(scope: Scope, cluster: models.Cluster, week: Period) -> list[Line]:
    concerns = models.Concern.objects.visible_to(scope, cluster)
    start = moment(week.start)
    end = moment(week.end)
    overview = reverse("overview")
    new = concerns.filter(first_seen__gte=start, first_seen__lt=end, cleared_at=None)
    unacknowledged = new.exclude(acknowledgement__in=in_force(cluster))
    resolved = concerns.filter(cleared_at__gte=start, cleared_at__lt=end)
    ending = in_force(cluster).filter(until__lt=end + ENDING_SOON, concern__in=concerns).order_by("until", "pk")
    return [
        Line(heading_words(week, evidence_for(history_of(cluster), week).covered(*week)), overview),
        *_figures(scope, cluster, week),
        *_some_of("New", _weightiest_first(scope, unacknowledged), overview, "nothing that still needs attention"),
        *_some_of("Resolved", _weightiest_first(scope, resolved), ""),
        *_some_of("Acknowledgement ends", [_ending_words(scope, each) for each in ending], overview),
        *_changes(scope, cluster, week),
    ]


def _some_of(title: str, texts: list[str], path: str, none: str = "", count: int | None = None) -> Iterator[Line]:
    """A line for each of the first few texts, of `count` in all, and one that counts the rest."""
    shown = texts[:MOST_OF_A_KIND]
    left_out = (len(texts) if count is None else count) - len(shown)
    for text in shown:
        yield Line(f"{title}: {text}")
    if left_out > 0:
        yield Line(f"{title}: {left_out:,} more.", path)
    if none and not shown:
        yield Line(f"{title}: {none}.")


def _weightiest_first(scope: Scope, rows: QuerySet[models.Concern]) -> list[str]:
    """Words them, each once. One that began while its namespace was another team's is left out."""
    theirs = [row.record for row in rows if not row.namespace or scope.at(epoch(row.first_seen)).sees(row.namespace)]
    theirs.sort(key=lambda each: (SEVERITIES.index(each.extent.severity or "warning"), -each.extent.devices, each.code))
    return list(dict.fromkeys(concern_words(each, scope) for each in theirs))


def _ending_words(scope: Scope, acknowledgement: models.Acknowledgement) -> str:
    text = f"{acknowledgement.until:%-d %b}. {concern_words(acknowledgement.concern.record, scope)}"
    return f"{text} {acknowledgement.by} noted: {acknowledgement.note}" if scope.is_admin else text


def _changes(scope: Scope, cluster: models.Cluster, week: Period) -> Iterable[Line]:
    changes = entries(scope, cluster, start=week.start, end=week.end)
    texts = [change_sentence(entry.record, scope) for entry in changes[:MOST_OF_A_KIND]]
    return _some_of("Changed", texts, _page_for("changes", week), "nothing that was seen", changes.count())


def _figures(scope: Scope, cluster: models.Cluster, week: Period) -> Iterator[Line]:
    """Waits and use, for the main kinds of accelerator, or else for the main resource."""
    history = history_of(cluster)
    before = week.before()
    by: By = "flavor" if scope.is_admin else "namespace"
    only = Only() if scope.is_admin else Only(namespace=scope.namespaces, since=scope.history_from)
    earlier, later = figures(history, by, [before.start, *week], only)
    evidence = evidence_for(history, Period(before.start, week.end))
    earlier_totals = totals_by(earlier, lambda key: key.resource)
    later_totals = totals_by(later, lambda key: key.resource)
    resources = resources_in(
        {key: total for key, total in (earlier | later).items() if total.reserved or total.started}
    )
    for resource in list(filter(is_device, resources))[:MOST_RESOURCES] or resources[:1]:
        now = WeekOf(resource, later_totals.get(resource, Tally()), evidence.covered(*week))
        then = WeekOf(resource, earlier_totals.get(resource, Tally()), evidence.covered(*before))
        yield Line(waits_words(now, then))
        yield Line(use_words(now, then), _page_for("capacity", week, resource=resource))


def _page_for(name: str, week: Period, **filters: str) -> str:
    return f"{reverse(name)}?{urlencode({'from': iso(week.start)[:10], 'to': iso(week.end)[:10], **filters})}"
