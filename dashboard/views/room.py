"""The card with the room in a viewer's queues. What would start needs the model, so is loaded apart from its page."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from django import forms
from django.http import HttpResponse

from dashboard import models
from dashboard.access.middleware import Request
from dashboard.answers.errors import NotFoundError, OverloadError
from dashboard.answers.queues import visible_queues
from dashboard.answers.room import room_of
from dashboard.answers.tenant import Headroom, headroom_in, jobs_with_quota
from dashboard.answers.whatif import entrances_of
from dashboard.records.scope import Scope
from dashboard.views.bars import segments
from dashboard.views.overload import model_turn, overloaded_page
from dashboard.views.page import filters_of, layout_of_part, naming, page, reading
from dashboard.wording import room as words
from dashboard.wording.names import named
from integrations.cluster.errors import QueuesightError
from integrations.report import Queue
from integrations.room import Room

MAX_QUEUES = 20
MAX_NAMESPACES = 5  # that are worked out at once


class RoomForm(forms.Form):
    namespace = forms.CharField(required=False, max_length=63)


@reading
@naming
def room(request: Request) -> HttpResponse:
    """Shows the room of one namespace, or else of all of a tenant's. An admin starts at the first that has a queue."""
    scope = request.scope
    chosen = filters_of(request, RoomForm)["namespace"]
    if not (scope.sees(chosen) if chosen else scope.sees_jobs):
        raise NotFoundError("Not Found")
    if scope.is_admin and not chosen:
        chosen = next((entrance.namespace for entrance in entrances_of(scope, request.cluster, most=1)), "")
    context: dict[str, Any] = {"layout": layout_of_part(request), "tab": "check", "chosen": chosen}
    namespaces = [chosen] if chosen else sorted(scope.namespaces or ())
    if not (namespaces and request.cluster.polled_at):
        return page(request, "room.html", context)
    queues = _queues_of(request, chosen)
    own_scope = replace(scope, namespaces=frozenset(namespaces))  # so that an admin sees the namespace's own use
    headroom = headroom_in(own_scope, request.cluster, queues, jobs_with_quota(own_scope, request.cluster))
    context |= {"has_card": True, **headroom_context(headroom)}
    try:
        with model_turn(request):
            context |= _worked_out(request, namespaces, headroom, is_chosen=bool(chosen))
    except OverloadError as error:
        if not request.htmx:  # which would show nothing of a 429 or a 503
            return overloaded_page(request, "room.html", context, error)
        context["problem"] = str(error)
    except QueuesightError as error:
        context["problem"] = str(error)
    return page(request, "room.html", context)


def _queues_of(request: Request, namespace: str) -> list[Queue]:
    """The queues that a namespace can submit to, or with none those of all the viewer's."""
    queues = visible_queues(request.scope, request.cluster)
    if namespace or request.scope.sees_all_queues:
        entrances = models.Entrance.objects.visible_to(request.scope, request.cluster)
        if namespace:
            entrances = entrances.filter(namespace=namespace)
        queues = queues.filter(is_group=False, name__in=entrances.values("queue"))
    return [row.record for row in queues.order_by("name")[:MAX_QUEUES]]


def _worked_out(
    request: Request, namespaces: list[str], headroom: list[Headroom], *, is_chosen: bool
) -> dict[str, Any]:
    scope = request.scope
    cluster = request.cluster
    if not is_chosen:  # a grant may be for a namespace that is not there, or has no queue
        entrances = models.Entrance.objects.visible_to(scope, cluster)
        namespaces = sorted(set(entrances.values_list("namespace", flat=True)))
    answers = [room_of(scope, cluster, name, may_be_older=True) for name in namespaces[:MAX_NAMESPACES]]
    rooms = [row for answer in answers for row in answer.room.rows]
    notes = [words.note_words(note, scope) for answer in answers for note in answer.room.notes]
    older_times = [answer.read_at for answer in answers if answer.read_at and answer.read_at != cluster.read_at]
    return {
        "headroom": _headroom_rows(headroom, rooms, scope),
        "is_worked_out": True,
        "has_sizes": bool(rooms),
        "older": min(older_times, default=None),
        "notes": list(dict.fromkeys(notes)),
        "left_out": len(namespaces[MAX_NAMESPACES:]),
    }


def headroom_context(headroom: Sequence[Headroom]) -> dict[str, Any]:
    """What the card needs before it is known what would start."""
    return {"headroom": _headroom_rows(headroom), "can_borrow": any(row.borrowable for row in headroom)}


def _headroom_rows(
    headroom: Sequence[Headroom], rooms: Sequence[Room] = (), scope: Scope | None = None
) -> list[dict[str, Any]]:
    """The card's rows. Each has its bar and, from `rooms`, what would start there."""
    by_quota: defaultdict[tuple[str, str, str], list[Room]] = defaultdict(list)
    for each in rooms:
        by_quota[each.queue, each.quota.flavor, each.quota.resource].append(each)
    rows = []
    for row in headroom:
        # The keys choose the colours, which are those of a quota's bar.
        parts = {"used": row.mine, "lent": row.others, "idle": row.free, "borrowed": row.borrowable}
        ways_in = by_quota[row.queue.name, row.quota.flavor, row.quota.resource]
        starts = _starts(ways_in, scope) if scope else []
        rows.append({**row._asdict(), "segments": segments(parts, sum(parts.values())), "starts": starts})
    return rows


def _starts(ways_in: list[Room], scope: Scope) -> list[dict[str, Any]]:
    """What would start through each LocalQueue that leads to one quota. Those with the same answer share it."""
    is_one_namespace = len({each.namespace for each in ways_in}) == 1
    names_by_answer: list[tuple[dict[str, Any], list[str]]] = []
    for each in ways_in:
        answer = _answer(each, scope)
        name = named(each.local_queue if is_one_namespace else f"{each.namespace}/{each.local_queue}")
        same = next((names for other, names in names_by_answer if other == answer), None)
        if same is None:
            names_by_answer.append((answer, [name]))
        else:
            same.append(name)
    return [
        answer | {"through": names, "how": words.how_to_submit(names, answer["needs"])}
        for answer, names in names_by_answer
    ]


def _answer(room: Room, scope: Scope) -> dict[str, Any]:
    return {
        "sizes": [(words.size_words(room, size), words.size_details(size)) for size in room.sizes],
        "nothing": words.nothing_words(room),
        "binds": words.binds_words(room, scope),
        "preempting": [words.preempting_words(room, option) for option in room.preempting],
        "needs": words.steering_words(words.visible_steering(room.steering, scope)),
        "notes": words.room_notes(room, scope),
        "is_in_doubt": room.is_in_doubt,
    }
