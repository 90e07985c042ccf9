"""The page that checks a job. It takes a POST, for its size, and answers it at once. Only likely waits follow."""

from collections.abc import Sequence
from typing import Any
from uuid import UUID

from django import forms
from django.http import HttpResponse

from dashboard.access.middleware import Request
from dashboard.answers.errors import OverloadError
from dashboard.answers.forecast_waits import ask_for_waits, asked_wait
from dashboard.answers.problems import problem_rows
from dashboard.answers.whatif import entrances_of, forecasts_of
from dashboard.records.scope import Scope
from dashboard.views.job import flavor_table
from dashboard.views.overload import model_turn, overloaded_page
from dashboard.views.page import naming, page, reading
from dashboard.views.posting import form_page, posting, sent
from dashboard.wording.alternatives import alternative_words, visible_alternatives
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
_EXAMPLE = """\
apiVersion: batch/v1
kind: Job
metadata:
  name: my-job
{job}spec:
  parallelism: 2
  template:
{pod}    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: my-image
        resources:
          requests:
            cpu: 2
          limits:
            nvidia.com/gpu: 1
"""


def manifests_field(label: str, rows: int) -> forms.CharField:
    widget = forms.Textarea({"rows": rows, "spellcheck": "false"})
    return forms.CharField(label=label, required=False, strip=False, widget=widget)


class CheckForm(forms.Form):
    manifests = manifests_field("Manifest, in YAML or JSON", rows=22)
    file = forms.FileField(
        label="Or a file, in place of this text",
        required=False,
        widget=forms.FileInput({"accept": ".yaml,.yml,.json,.txt"}),
    )
    namespace = forms.CharField(
        label="Namespace, if the manifest has none",
        required=False,
        max_length=63,
        widget=forms.TextInput({"list": "namespaces", "placeholder": "default"}),
    )

    def clean(self) -> dict[str, Any]:
        if not (self.cleaned_data.get("manifests") or self.cleaned_data.get("file") or self.errors):
            self.add_error("manifests", "Paste a job's manifest, or choose a file.")
        return self.cleaned_data


@posting
@naming
def check(request: Request) -> HttpResponse:
    """Shows the form for checking a job, and after a POST what would happen to each job that was sent."""
    entrances = entrances_of(request.scope, request.cluster, MAX_SUGGESTIONS)
    namespaces = list(dict.fromkeys(entrance.namespace for entrance in entrances))
    initial = {
        "manifests": _example(entrances, request.cluster.about.scheduler),
        "namespace": next(iter(namespaces), ""),
    }
    form = CheckForm(sent(request), request.FILES or None, initial=initial)
    context: dict[str, Any] = {"form": form, "namespaces": namespaces, "room_namespace": initial["namespace"]}
    if not form.is_valid():
        return form_page(request, "check.html", context)
    namespace = form.cleaned_data["namespace"]
    try:
        text, filename = _manifests_in(form.cleaned_data)
        context["form"] = CheckForm(initial={"manifests": text, "namespace": namespace})  # a file's can then be edited
        context["filename"] = filename
        with model_turn(request):
            forecasts, skipped = forecasts_of(request.scope, request.cluster, text, namespace, filename)
    except Refusal as refusal:
        context |= _check_results(refusal.forecasts, refusal.skipped, request)
        return form_page(request, "check.html", context | refusal_results(refusal.remarks))
    except OverloadError as error:
        return overloaded_page(request, "check.html", context, error)
    except QueuesightError as error:
        return form_page(request, "check.html", context | {"problem": str(error)})
    return page(request, "check.html", context | _check_results(forecasts, skipped, request))


def _check_results(forecasts: Sequence[Forecast], skipped: Sequence[str], request: Request) -> dict[str, Any]:
    waits = ask_for_waits(request.scope, request.cluster, forecasts, request.caller)
    cards = [_forecast_card(forecast, request.scope) for forecast in forecasts]
    for card, wait in zip(cards, waits, strict=True):
        card["wait"] = wait if card["forecast"].job.action == "wait" else None
    results: dict[str, Any] = {"skipped": skipped, "results": cards}
    if forecasts:
        results["room_namespace"] = forecasts[0].job.ref.namespace
    return results


@reading
def check_wait(request: Request, run_id: UUID) -> HttpResponse:
    """Shows the likely wait of a job that was checked, or that it is still being worked out."""
    context = {"wait": asked_wait(request.scope, request.cluster, run_id), "layout": "static.html", "tab": "check"}
    return page(request, "parts/forecast_wait.html" if request.htmx else "check_wait.html", context)


def refusal_results(remarks: Sequence[Remark]) -> dict[str, Any]:
    refused = {id(remark.manifest) for remark in errors_among(remarks)}
    return {"refused": len(refused), "problems": problem_rows(remarks)}


def _manifests_in(values: dict[str, Any]) -> tuple[str, str]:
    """The text and the name of the file that was chosen; or else the pasted text, which has no name."""
    if file := values["file"]:
        content = file.read()
        check_size(content, file.name, LIMITS)
        return text_of(content), file.name
    return values["manifests"], ""


def _example(entrances: list[Entrance], scheduler: str) -> str:
    """A job that names a queue, on itself or on its pods as its scheduler wants."""
    terms = terms_of(entrances[0].scheduler if entrances else scheduler)
    queue = entrances[0].name if entrances else terms.example_queue
    labels = {"job": "", "pod": "", terms.labelled: terms.label_lines.format(queue=queue)}
    return _EXAMPLE.format(**labels)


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
        "alternatives": [alternative_words(each) for each in visible_alternatives(forecast, scope)],
        "caveats": [code for code in job.caveats if code not in forecast.doubts],  # the details have the doubts
        "trace": trace_words(job.placement, scope) if job.placement else [],
        "flavors": flavor_table(job, forecast.queue) if job.blockers else [],
        "victims": visible_victims,
        "problems": problem_rows(forecast.remarks),
    }
