"""The page that checks a job. It takes a POST, for its size, and writes nothing."""

from collections.abc import Sequence
from typing import Any

from django import forms
from django.http import HttpResponse
from django.views.decorators.http import require_http_methods

from dashboard.access.middleware import Request
from dashboard.answers.errors import OverloadError
from dashboard.answers.problems import problem_rows
from dashboard.answers.whatif import entrances_of, forecasts_of
from dashboard.records.scope import Scope
from dashboard.views.job import flavor_table
from dashboard.views.overload import model_turn, overloaded_page
from dashboard.views.page import form_page, page
from dashboard.wording.placement import trace_words
from dashboard.wording.terms import terms_of
from dashboard.wording.whatif import also_words, forecast_notes, forecast_paragraphs, outcome_title, split_holders
from integrations.cluster.documents import LIMITS, check_size
from integrations.cluster.errors import QueuesightError
from integrations.cluster.streams import text_of
from integrations.remarks import Remark, errors_among
from integrations.report import Entrance
from integrations.whatif import Forecast, Refusal

MAX_SUGGESTIONS = 300


class CheckForm(forms.Form):
    manifests = forms.CharField(required=False, strip=False)
    file = forms.FileField(required=False)
    namespace = forms.CharField(required=False, max_length=63)


def values_of(form: forms.Form) -> dict[str, Any]:
    """A form's checked values. Raises its first error, if it has any."""
    if not form.is_valid():
        problems = next(iter(form.errors.values()))
        raise QueuesightError(str(problems[0]))
    return form.cleaned_data


@require_http_methods(["GET", "HEAD", "POST"])
def check(request: Request) -> HttpResponse:
    """Shows the form for checking a job, and after a POST what would happen to each job that was sent."""
    entrances = entrances_of(request.scope, request.cluster, MAX_SUGGESTIONS)
    context: dict[str, Any] = {
        "layout": "static.html",
        "namespaces": list(dict.fromkeys(entrance.namespace for entrance in entrances)),
        "example_labels": _example_labels(entrances, request.cluster.about.scheduler),
        "sent": request.POST,
    }
    if request.method != "POST":
        return page(request, "check.html", context)
    try:
        sent = values_of(CheckForm(request.POST, request.FILES))
        text, filename = _manifests_in(sent)
        context["sent"] = {"manifests": text, "namespace": sent["namespace"]}  # a file's text can then be edited
        context["filename"] = filename
        with model_turn(request):
            forecasts, skipped = forecasts_of(request.scope, request.cluster, text, sent["namespace"], filename)
    except Refusal as refusal:
        context |= _check_results(refusal.forecasts, refusal.skipped, request.scope)
        return page(request, "check.html", context | refusal_results(refusal.remarks), 400)
    except OverloadError as error:
        return overloaded_page(request, "check.html", context, error)
    except QueuesightError as error:
        return form_page(request, "check.html", context, str(error))
    return page(request, "check.html", context | _check_results(forecasts, skipped, request.scope))


def _check_results(forecasts: Sequence[Forecast], skipped: Sequence[str], scope: Scope) -> dict[str, Any]:
    return {"skipped": skipped, "results": [_forecast_card(forecast, scope) for forecast in forecasts]}


def refusal_results(remarks: Sequence[Remark]) -> dict[str, Any]:
    refused = {id(remark.manifest) for remark in errors_among(remarks)}
    return {"refused": len(refused), "problems": problem_rows(remarks)}


def _manifests_in(sent: dict[str, Any]) -> tuple[str, str]:
    """The text and the name of the file that was chosen; or else the pasted text, which has no name."""
    if file := sent["file"]:
        content = file.read()
        check_size(content, file.name, LIMITS)
        return text_of(content), file.name
    if not sent["manifests"]:
        raise QueuesightError("Paste a job's manifest, or choose a file.")
    return sent["manifests"], ""


def _example_labels(entrances: list[Entrance], scheduler: str) -> dict[str, str]:
    """The lines of the example's YAML that name a queue, keyed by whether they go on the job or on its pods."""
    terms = terms_of(entrances[0].scheduler if entrances else scheduler)
    queue = entrances[0].name if entrances else terms.example_queue
    return {terms.labelled: terms.label_lines.format(queue=queue)}


def _forecast_card(forecast: Forecast, scope: Scope) -> dict[str, Any]:
    job = forecast.job
    visible_victims, _ = split_holders(forecast.victims, scope)
    answer, *details = forecast_paragraphs(forecast, scope)
    return {
        "forecast": forecast,
        "answer": answer,
        "details": details,
        "title": outcome_title(forecast),
        "also": also_words(forecast, scope),
        "notes": forecast_notes(forecast),
        "caveats": [code for code in job.caveats if code not in forecast.doubts],  # the details have the doubts
        "trace": trace_words(job.placement, scope) if job.placement else [],
        "flavors": flavor_table(job, forecast.queue) if job.blockers else [],
        "victims": visible_victims,
        "problems": problem_rows(forecast.remarks),
    }
