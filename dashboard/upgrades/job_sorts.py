"""Fills in the columns by which jobs are sorted, for the histories that were stored without them."""

from typing import Any

import msgspec

from dashboard.models.bulk import batches, storable
from dashboard.records.job_history import JobHistory

_UPDATE = (
    "UPDATE dashboard_pastjob SET millicores = %s, waiting_since = %s, running_since = %s, waited_seconds = %s "
    "WHERE id = %s"
)


def fill_sort_columns(apps: Any, schema_editor: Any) -> None:
    jobs = apps.get_model("dashboard", "PastJob").objects.using(schema_editor.connection.alias)
    decoder = msgspec.json.Decoder(JobHistory)
    for batch in batches(list(jobs.values_list("pk", flat=True))):
        updates = []
        for pk, data in jobs.filter(pk__in=batch).values_list("pk", "data"):
            job = decoder.decode(data)
            millicores = storable(job.requests.get("cpu", 0))
            updates.append((millicores, job.waiting_since, job.running_since, job.waited_seconds, pk))
        with schema_editor.connection.cursor() as cursor:
            cursor.executemany(_UPDATE, updates)
