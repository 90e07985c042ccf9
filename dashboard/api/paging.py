"""Paging by the last row's sort key, so that rows which come or go between requests never shift the others."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, TypeVar

from django.core import signing
from django.db.models import Q, QuerySet
from ninja.errors import HttpError

from dashboard.access.middleware import Request
from dashboard.api.schemas import Paging
from dashboard.models.report import ReportRow
from dashboard.wording.rows import JsonRow

RowT = TypeVar("RowT", bound=ReportRow)


def _salt(request: Request) -> str:
    return f"cursor {request.path_info} {request.GET.get('sort', '')}"


def position(request: Request, paging: Paging) -> list[Any] | None:
    try:
        return list(signing.loads(paging.cursor, salt=_salt(request))) if paging.cursor else None
    except (signing.BadSignature, UnicodeError) as error:
        raise HttpError(400, "The filter “cursor” is wrong. Use the address in next as it is.") from error


def page_of(request: Request, paging: Paging, rows: QuerySet[RowT]) -> tuple[list[RowT], list[Any] | None]:
    """A page of an ordered queryset whose last column is unique, and the position after it if there is more."""
    order = [str(column) for column in rows.query.order_by]
    names, later = [column.lstrip("-") for column in order], Q(pk__in=[])
    if last := position(request, paging):
        for index, column in enumerate(order):
            beyond = {f"{names[index]}__{'lt' if column.startswith('-') else 'gt'}": last[index]}
            later |= Q(**dict(zip(names[:index], last, strict=False)), **beyond)
        rows = rows.filter(later)
    found = list(rows[: paging.limit + 1])
    shown = found[: paging.limit]
    return shown, [getattr(shown[-1], name) for name in names] if len(found) > len(shown) else None


def envelope(request: Request, results: Sequence[JsonRow], after: Sequence[Any] | None) -> JsonRow:
    cluster, query = request.cluster, request.GET.copy()
    if cluster.read_at is None:
        raise HttpError(503, "The cluster has not been read yet.")
    if after:
        query["cursor"] = signing.dumps(
            [each.isoformat() if isinstance(each, datetime) else each for each in after], salt=_salt(request)
        )
    return {
        "results": [{"cluster": cluster.name, **row} for row in results],
        "next": request.build_absolute_uri(f"{request.path}?{query.urlencode()}") if after else None,
        "readAt": cluster.read_at.strftime("%Y-%m-%dT%H:%M:%SZ"),
        "unread": cluster.about.unread,
    }
