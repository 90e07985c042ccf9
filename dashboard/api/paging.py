"""Paging by the last row's sort key, so that rows which come or go between requests never shift the others."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any, NamedTuple, TypeVar

from django.core import signing
from django.db.models import Model, Q, QuerySet

from dashboard.access.middleware import Request, each_cluster
from dashboard.answers.errors import BadFilterError
from dashboard.answers.filters import refuse_unknown
from dashboard.answers.freshness import freshness
from dashboard.answers.rows import JsonRow
from dashboard.api.filters import Paging
from dashboard.models import Cluster
from dashboard.records.scope import Scope

RowT = TypeVar("RowT", bound=Model)
SortKey = Sequence[Any]  # a row's values in the columns that the list is ordered by


class Window(NamedTuple):
    """The part of one cluster's list that a page has room for."""

    after: SortKey  # empty at the start
    limit: int


class Batch(NamedTuple):
    """The rows in a window."""

    rows: Sequence[JsonRow]
    continue_after: SortKey  # empty if the cluster has no more


class _Cursor(NamedTuple):
    cluster: str
    after: SortKey


def rows_in(window: Window, rows: QuerySet[RowT]) -> tuple[list[RowT], SortKey]:
    """Part of an ordered queryset whose last column is unique; and its last row's sort key, if more follow."""
    order = [str(column) for column in rows.query.order_by]
    if window.after:
        rows = rows.filter(_sorts_after(order, window.after))
    shown = list(rows[: window.limit + 1])
    if len(shown) <= window.limit:
        return shown, []
    shown.pop()
    return shown, [getattr(shown[-1], column.lstrip("-")) for column in order]


def _sorts_after(order: Sequence[str], key: SortKey) -> Q:
    """Matches a row that equals the key in some first columns, and is beyond it in the next."""
    later = Q(pk__in=[])
    equal: dict[str, Any] = {}
    for column, value in zip(order, key, strict=False):
        name = column.lstrip("-")
        beyond = "lt" if column.startswith("-") else "gt"
        later |= Q(**equal, **{f"{name}__{beyond}": value})
        equal[name] = value
    return later


def paged(request: Request, wanted: Paging, batch_of: Callable[[Scope, Cluster, Window], Batch]) -> JsonRow:
    """One page of a list, which has one cluster's rows after another's, in the order of their names."""
    refuse_unknown(request.GET, type(wanted).model_fields)
    requests = each_cluster(request)
    start = _read_cursor(request, wanted.cursor) if wanted.cursor else _Cursor("", [])
    age = freshness([asked.cluster for asked in requests])
    results: list[JsonRow] = []
    for asked in sorted(requests, key=lambda asked: asked.cluster.name):
        name = asked.cluster.name
        if name < start.cluster:
            continue
        room = wanted.limit - len(results)
        if not room:
            return {"results": results, "next": _next_url(request, _Cursor(name, [])), **age}
        batch = batch_of(asked.scope, asked.cluster, Window(start.after if name == start.cluster else [], room))
        results += [{"cluster": name, **row} for row in batch.rows]
        if batch.continue_after:
            return {"results": results, "next": _next_url(request, _Cursor(name, batch.continue_after)), **age}
    return {"results": results, "next": None, **age}


def _next_url(request: Request, cursor: _Cursor) -> str:
    values = [value.isoformat() if isinstance(value, datetime) else value for value in cursor.after]
    query = request.GET.copy()
    query["cursor"] = f"{signing.dumps(values, salt=_salt(request, cursor.cluster))}~{cursor.cluster}"
    return request.build_absolute_uri(f"{request.path}?{query.urlencode()}")


def _read_cursor(request: Request, text: str) -> _Cursor:
    signed, _, cluster = text.partition("~")
    try:
        return _Cursor(cluster, signing.loads(signed, salt=_salt(request, cluster)))
    except (signing.BadSignature, UnicodeError) as error:
        raise BadFilterError("The filter “cursor” is wrong. Use the address in next as it is.") from error


def _salt(request: Request, cluster: str) -> str:
    """Ties a cursor to one list, order and cluster, since its sort key means nothing in another."""
    return f"cursor {request.path_info} {request.GET.get('sort', '')}~{cluster}"
