"""The placement rules in order, and how each pod came to its queue."""

from collections.abc import Mapping
from typing import Any

from django import forms
from django.core.paginator import Paginator
from django.db.models import Count, Q, QuerySet
from django.http import Http404, HttpResponse

from dashboard import models
from dashboard.access.middleware import Request
from dashboard.views.page import filters, no_namespace, page, reading
from dashboard.wording.placement import WAYS, as_seen, headline, trace_words, user_of, way_words

PAGE_SIZE = 50
SHOWN = {"surprises": "Surprises", **WAYS}


class PlacementFilter(forms.Form):
    q = forms.CharField(required=False, max_length=300)
    namespace = forms.CharField(required=False, max_length=253)
    queue = forms.CharField(required=False, max_length=300)
    rule = forms.IntegerField(required=False, min_value=1, max_value=100_000)
    via = forms.ChoiceField(required=False, choices=list(SHOWN.items()))


def filtered(request: Request, wanted: Mapping[str, Any]) -> QuerySet[models.Placement]:
    rows = models.Placement.objects.visible_to(request.scope, request.cluster)
    rows = rows.filter(**{name: wanted[name] for name in ("namespace", "queue", "rule") if wanted[name]})
    if wanted["rule"] and not request.scope.is_admin:  # or trying each number would tell what the row leaves out
        rows = rows.exclude(pk__in=[row.pk for row in rows if as_seen(row.record, request.scope).rule is None])
    if wanted["via"]:
        rows = rows.filter(surprising=True) if wanted["via"] == "surprises" else rows.filter(via=wanted["via"])
    return rows.filter(key__icontains=wanted["q"]).order_by("key")


@reading
def placement(request: Request) -> HttpResponse:
    scope, cluster = request.scope, request.cluster
    if not cluster.about.rules:
        raise Http404
    if not scope.sees_jobs:
        return no_namespace(request)
    wanted = filters(PlacementFilter, request).cleaned_data
    shown = Paginator(filtered(request, wanted).order_by("-surprising", "key"), PAGE_SIZE).get_page(
        request.GET.get("page")
    )
    rules = cluster.about.rules if scope.is_admin else ()  # they name other teams' users and queues
    totals = models.Placement.objects.visible_to(scope, cluster).aggregate(
        pods=Count("pk"), surprises=Count("pk", filter=Q(surprising=True))
    )
    context = {
        "wanted": wanted,
        "is_filtered": any(wanted.values()),
        "ways": SHOWN,
        "rules": rules,
        "shadowed": next((rule for rule in rules if rule.shadowed), None),
        "headline": headline(totals["pods"], totals["surprises"]),
        "surprises": totals["surprises"],
        "page": shown,
        "rows": [
            {"placed": each, "way": way_words(each), "user": user_of(each, scope), "trace": trace_words(each, scope)}
            for each in (as_seen(row.record, scope) for row in shown)
        ],
    }
    return page(request, "placement.html", context)
