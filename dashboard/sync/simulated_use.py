"""Gives the demo's simulated jobs pods, so that their use is collected as a real cluster's is."""

from django.db import transaction

from dashboard import models
from dashboard.history.use.days import reservations_in
from dashboard.records.periods import Period
from dashboard.records.spans import OPEN
from dashboard.sync.gpu_pods import write_pods
from integrations.activity import epoch
from integrations.report import Ref, Report
from integrations.usage.pods import GpuPod, Holder
from integrations.usage.resources import gpus_in


def simulate_pods(cluster: models.Cluster, report: Report) -> None:
    """Stores a pod for each past reservation of GPUs, in place of an earlier simulation's use."""
    if not (cluster.measures_use and models.History.objects.filter(cluster=cluster, simulated=True).exists()):
        return
    now = epoch(report.at)
    todays_jobs = {job.key for job in report.jobs}
    pods = [
        GpuPod(
            uid=f"{key}-{span.flavor}-{span.start}",
            namespace=span.namespace,
            name=f"{key}-{span.flavor}-{span.start}",
            node=f"{span.flavor}-01",
            devices=gpus_in(span.amounts),
            start=span.start,
            end=min(span.end, now),
            holders=(Holder(key, Ref(span.namespace, "Job", key)),),
        )
        for key, spans in reservations_in(cluster.pk, Period(0, now)).items()
        for span in spans
        if key not in todays_jobs and gpus_in(span.amounts)
    ]
    with transaction.atomic():
        for model in (models.UseProgress, models.UseDay, models.UseTotal):
            model._default_manager.filter(cluster=cluster).delete()
        models.HolderPod.objects.filter(cluster=cluster, end__lt=OPEN).delete()
        write_pods(cluster.pk, pods)
