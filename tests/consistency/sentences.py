"""Words all that is stored of a cluster, as the API would."""

import json

from dashboard import models
from dashboard.answers import rows
from dashboard.answers.listing import lines_for
from dashboard.answers.past_jobs import timeline


def all_that_is_said(scope, fixes):
    cluster = models.Cluster.objects.get()

    def records(model):
        return [row.record for row in model.objects.visible_to(scope, cluster).order_by("key")]

    lines = lines_for(scope, cluster)
    jobs = records(models.Job)
    said = [
        [rows.waiting_row(job, lines, scope, cluster.as_of, fixes.get(job.key, ())) for job in jobs],
        [rows.flavor_rows(job, lines.queue(job), scope) for job in jobs],
        [timeline(scope, cluster, job.ref, job.key) for job in jobs if job.preemptions],
        [rows.finding_row(finding, scope) for finding in records(models.Finding)],
        [rows.queue_row(queue, scope) for queue in records(models.Queue)],
        [rows.placement_row(placement, scope) for placement in records(models.Placement)],
    ]
    return json.dumps(said, ensure_ascii=False)
