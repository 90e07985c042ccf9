"""The marks of changes on a chart. Changes that lie close together share one, which leads to them in the timeline."""

from dataclasses import dataclass

from django.db.models import Count, F, Max, Min
from django.urls import reverse
from django.utils.http import urlencode

from dashboard.access.middleware import Request
from dashboard.answers.changes import Entries, entries
from dashboard.records.periods import Period, iso, moment
from dashboard.views.charts import Mark
from dashboard.wording.changes import change_sentence
from integrations.units import counted

_SLOTS = 100  # the database counts the changes in each
_SLOTS_APART = 8  # the least distance between two marks, which on a phone is about a finger's width


@dataclass
class _Group:
    slot: int
    count: int
    first: int
    last: int


def change_marks(request: Request, period: Period, queue: str = "") -> list[Mark]:
    """The marks for the changes that the viewer may see in a period: all, or those that bear on one queue."""
    rows = entries(request.scope, request.cluster, start=period.start, end=period.end, queues=[queue] if queue else [])
    groups = _groups(rows, period)
    alone = {entry.at: entry for entry in rows.filter(at__in=[group.first for group in groups if group.count == 1])}
    marks = []
    for group in groups:
        if entry := alone.get(group.first):
            text = f"{moment(group.first):%-d %b %H:%M}, {change_sentence(entry.record, request.scope)}"
        else:
            days = dict.fromkeys(f"{moment(time):%-d %b}" for time in (group.first, group.last))
            text = f"{counted(group.count, 'change')}, {' to '.join(days)}"
        query = {"from": iso(group.first), "to": iso(group.last + 1), **({"queue": queue} if queue else {})}
        marks.append(
            Mark(
                start=f"{100 * (group.first - period.start) / period.seconds:.2f}%",
                end=f"{100 * (group.last - period.start) / period.seconds:.2f}%",
                label=str(group.count) if group.count < 100 else "99+",
                text=text,
                address=f"{reverse('changes')}?{urlencode(query)}",
            )
        )
    return marks


def _groups(rows: Entries, period: Period) -> list[_Group]:
    slots = (
        rows.annotate(slot=(F("at") - period.start) * _SLOTS / period.seconds)
        .values("slot")
        .annotate(count=Count("pk"), first=Min("at"), last=Max("at"))
        .order_by("slot")
    )
    groups: list[_Group] = []
    for slot in (_Group(**values) for values in slots):
        if groups and slot.slot - groups[-1].slot <= _SLOTS_APART:
            groups[-1].count += slot.count
            groups[-1].last = slot.last
        else:
            groups.append(slot)
    return groups
