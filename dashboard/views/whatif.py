"""Check a job, and preview a change. Both take a POST, for its size, and write nothing."""

from typing import Any

from django import forms
from django.http import HttpResponse
from django.views.decorators.http import require_http_methods

from dashboard import models
from dashboard.access.middleware import Request
from dashboard.sync.model import stored_model
from dashboard.views.job import flavor_rows
from dashboard.views.lookups import forecasts_of
from dashboard.views.page import page, require_admin
from dashboard.wording.whatif import OUTCOMES, grouped_changes, split_holders
from integrations.cluster.errors import QueuesightError
from integrations.cluster.manifests import load_manifests
from integrations.kueue.releases import NEWEST, Release, release_named
from integrations.kueue.whatif.preview import preview as preview_changes

MAX_SUGGESTIONS = 300
MAX_CHANGES = 200
_TEXT = "The text"


class CheckForm(forms.Form):
    manifests = forms.CharField(strip=False, error_messages={"required": "Paste a job's manifest first."})
    namespace = forms.CharField(required=False, max_length=63)


class PreviewForm(forms.Form):
    manifests = forms.CharField(required=False, strip=False)
    version = forms.CharField(required=False, max_length=40)


def _cleaned(form: forms.Form) -> dict[str, Any]:
    if not form.is_valid():
        raise QueuesightError(str(next(iter(form.errors.values()))[0]))
    return form.cleaned_data


@require_http_methods(["GET", "HEAD", "POST"])
def check(request: Request) -> HttpResponse:
    entrances = models.Entrance.objects.visible_to(request.scope, request.cluster).order_by("key")
    ways_in = [row.record for row in entrances[:MAX_SUGGESTIONS]]
    context: dict[str, Any] = {
        "layout": "static.html",
        "namespaces": list(dict.fromkeys(each.namespace for each in ways_in)),
        "example_queue": ways_in[0].name if ways_in else "main",
        "sent": request.POST,
    }
    if request.method != "POST":
        return page(request, "check.html", context)
    try:
        wanted = _cleaned(CheckForm(request.POST))
        forecasts, context["skipped"] = forecasts_of(request, wanted["manifests"], wanted["namespace"], _TEXT)
    except QueuesightError as error:
        return page(request, "check.html", {**context, "problem": str(error)}, 400)
    context["results"] = [
        {
            "forecast": each,
            "title": OUTCOMES.get(each.outcome, each.outcome.capitalize()),
            "flavors": flavor_rows(each.job, each.queue) if each.job.blockers else [],
            "victims": split_holders(each.victims, request.scope)[0],
        }
        for each in forecasts
    ]
    return page(request, "check.html", context)


@require_http_methods(["GET", "HEAD", "POST"])
def preview(request: Request) -> HttpResponse:
    require_admin(request)
    context: dict[str, Any] = {
        "layout": "static.html",
        "sent": request.POST,
        "newest": str(Release(NEWEST)),
        "most": MAX_CHANGES,
    }
    try:
        with stored_model.use(request.cluster, None if request.method == "POST" else ()) as forecaster:
            state = forecaster.state
        if request.method != "POST":
            config_map = state.install.config_map
            return page(
                request,
                "preview.html",
                {**context, "current": next(iter(config_map.data.values()), "") if config_map else ""},
            )
        wanted = _cleaned(PreviewForm(request.POST))
        release = release_named(wanted["version"])
        if wanted["version"] and release is None:
            raise QueuesightError(f"Write the release like {Release(NEWEST)}.")
        manifests = (
            load_manifests(wanted["manifests"].encode(), _TEXT) if wanted["manifests"].strip() or not release else []
        )
        found = preview_changes(state, manifests, release, "default")  # it builds a model of its own
    except QueuesightError as error:
        return page(
            request, "preview.html", {**context, "problem": str(error)}, 400 if request.method == "POST" else 200
        )
    context |= {
        "preview": found,
        "changes": grouped_changes(found),
        "objects": found.objects[:MAX_CHANGES],
        "captured": sum(each.platform and each.after.verdict in ("managed", "stranded") for each in found.objects),
    }
    return page(request, "preview.html", context)
