"""What `why` says from history: how a job ended, or which name may have been meant."""

from difflib import get_close_matches

from django.db.models import Q

from dashboard import models
from dashboard.answers.job_list import whole_list
from dashboard.answers.job_rows import job_rows
from dashboard.answers.rows import JsonRow
from dashboard.answers.why import JobName
from dashboard.records.job_history import JobHistory
from dashboard.records.scope import Scope
from integrations.report import Ref
from integrations.units import listing

MAX_RUNS = 5
MAX_CANDIDATES = 200
MAX_NAMES_COMPARED = 2000  # the latest
MAX_SUGGESTIONS = 3


def ended_runs(scope: Scope, cluster: models.Cluster, namespace: str, name: JobName, ref: Ref | None) -> list[JsonRow]:
    """The latest runs that the name means and that are over. `ref` is the live object of that name, if any."""
    jobs = whole_list(scope, cluster)
    over = jobs.rows().filter(namespace=namespace, state__in=("finished", "deleted"))
    rows = list(over.filter(name=name.name)[:MAX_CANDIDATES])
    if not any(_is_meant(row.record, name) for row in rows):
        is_a_part = Q(names__contains=f" {name.name} ") | Q(names__endswith=f" {name.name}")
        rows = list(over.filter(is_a_part)[:MAX_CANDIDATES])
    meant = [row for row in rows if _is_meant(row.record, name) and ref in (None, row.record.ref)]
    return list(job_rows(jobs, meant[:MAX_RUNS]))


def _is_meant(job: JobHistory, name: JobName) -> bool:
    if name.matches(job.ref.kind, job.ref.name) or name.matches("Workload", job.workload):
        return True
    return any(name.matches("Pod", pod) for pod in job.pods)


def near_names(scope: Scope, cluster: models.Cluster, namespace: str, name: str) -> str:
    """A sentence that names what the viewer may have meant, among the jobs that they see. Empty if nothing is near."""
    visible = models.PastJob.objects.visible_to(scope, cluster)
    here = visible.filter(namespace=namespace)
    if kinds := sorted(set(here.filter(name=name).values_list("kind", flat=True)[:MAX_CANDIDATES])):
        return f"Did you mean {listing([f'{kind}/{name}' for kind in kinds], conjunction='or')}?"

    namesakes = visible.filter(name=name).order_by("namespace").values_list("namespace", flat=True)
    if elsewhere := list(namesakes.distinct()[:MAX_SUGGESTIONS]):
        return f"Try {listing([f'-n {other}' for other in elsewhere], conjunction='or')}."

    latest = dict.fromkeys(here.order_by("-created").values_list("name", flat=True)[:MAX_NAMES_COMPARED])
    longer = [other for other in latest if name and other.startswith(name)]  # as when a name ends in a generated part
    similar = list(dict.fromkeys([*get_close_matches(name, latest, MAX_SUGGESTIONS, cutoff=0.75), *longer]))
    return f"Did you mean {listing(similar[:MAX_SUGGESTIONS], conjunction='or')}?" if similar else ""
