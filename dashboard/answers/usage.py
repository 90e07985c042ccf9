"""What running jobs' GPUs are doing, filtered alike for the page and the API; and who waits behind them."""

from datetime import timedelta
from functools import partial

from django import forms
from django.conf import settings
from django.utils import timezone

from dashboard import models
from dashboard.answers.filters import Filters, SwitchField
from dashboard.answers.run_kinds import SUCCESSORS
from dashboard.config.failures import attempt
from dashboard.history.use.running import running_jobs
from dashboard.models.runs import NOBODY
from dashboard.records.scope import EVERYTHING, Scope
from dashboard.runs.asking import shared_run, start_run
from integrations.usage.present import PresentUse

MAX_JOBS_MODELLED = 500
SHORTEST_PAUSE = timedelta(minutes=2)  # between two runs for one cluster
LONGEST_PAUSE = timedelta(minutes=15)
PAUSE_PER_RUN = 20  # so that on a large cluster they take a twentieth of a worker's time


class UsageFilter(forms.Form):
    q = forms.CharField(required=False, max_length=300, help_text="Part of NAMESPACE/NAME, or of a submitter.")
    namespace = forms.CharField(required=False, max_length=253)
    queue = forms.CharField(required=False, max_length=253)
    idle = SwitchField("Only jobs whose GPUs are all idle now.")


def matching_uses(scope: Scope, cluster: models.Cluster, wanted: Filters) -> list[PresentUse]:
    """The jobs that pass a `UsageFilter`, the most idle GPU-hours first."""
    return [job.use for job in running_jobs(cluster, scope) if _passes(job.use, wanted)]


def is_being_measured(cluster: models.Cluster) -> bool:
    """Whether the cluster has a Prometheus, and that answered when it was last asked."""
    answered = models.UseProgress.objects.filter(cluster_id=cluster.pk, error="").exclude(collected_at=None)
    return cluster.measures_use and answered.exists()


def _passes(use: PresentUse, wanted: Filters) -> bool:
    return (
        wanted["q"].lower() in f"{use.ref} {use.submitter}".lower()
        and wanted["namespace"] in ("", use.ref.namespace)
        and wanted["queue"] in ("", use.queue)
        and bool(use.idle_seconds or not wanted["idle"])
    )


def renew_successors() -> None:
    """Starts a run for each cluster that is due one. Pages only read the latest, since a GET never writes."""
    for cluster in models.Cluster.objects.filter(name__in=list(settings.CLUSTERS)).defer("doubts"):
        if cluster.measures_use and cluster.is_current:
            attempt(partial(_renew, cluster))


def _renew(cluster: models.Cluster) -> None:
    runs = models.Run.objects.kept().filter(cluster=cluster, kind=SUCCESSORS.name)
    latest = runs.defer("question", "result").order_by("-asked_at").first()
    if latest and (latest.is_unfinished or timezone.now() < latest.asked_at + _pause_after(latest)):
        return
    # The idlest are worked out first, so they have an answer however little time there is.
    refs = [job.use.ref for job in running_jobs(cluster, EVERYTHING)[:MAX_JOBS_MODELLED]]
    if refs and not shared_run(SUCCESSORS, refs, cluster):
        start_run(SUCCESSORS, refs, cluster, NOBODY)


def _pause_after(run: models.Run) -> timedelta:
    took = run.seen_at - run.began_at if run.seen_at and run.began_at else timedelta()
    return min(LONGEST_PAUSE, max(SHORTEST_PAUSE, took * PAUSE_PER_RUN))
