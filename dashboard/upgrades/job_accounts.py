"""Fills in the columns by which jobs are filtered, and joined to their reservations, for rows stored without them."""

from typing import Any

import msgspec
from django.db.models import Value
from django.db.models.functions import StrIndex, Substr

from dashboard.history.job_columns import AccountColumns, account_columns
from dashboard.history.overlaps import YUNIKORN_PREFIX, under_both
from dashboard.models.bulk import batches, storable
from dashboard.records.job_history import JobHistory
from dashboard.records.spans import OPEN

# Named here, since a later release may add to `AccountColumns` before its own migration has added to the table.
_COLUMNS = ("submitter", "names", "nodes", "outcome", "was_preempted", "ended", "repeats", "counterpart")
_UPDATE = f"UPDATE dashboard_pastjob SET {', '.join(f'{name} = %s' for name in _COLUMNS)} WHERE id = %s"  # noqa: S608
_HISTORY = msgspec.json.Decoder(JobHistory)


def fill_account_columns(apps: Any, schema_editor: Any) -> None:
    database = schema_editor.connection.alias
    reservations = apps.get_model("dashboard", "Interval").objects.using(database).filter(kind="reserved")
    reservations.update(job=Substr("key", 1, StrIndex("key", Value("/")) - 1))

    jobs = apps.get_model("dashboard", "PastJob").objects.using(database)
    _link_counterparts(jobs)
    for batch in batches(list(jobs.values_list("pk", flat=True))):
        rows = jobs.filter(pk__in=batch).values_list("pk", "data")
        updates = [(*_values(account_columns(_HISTORY.decode(data))), pk) for pk, data in rows]
        with schema_editor.connection.cursor() as cursor:
            cursor.executemany(_UPDATE, updates)


def _values(columns: AccountColumns) -> list[Any]:
    by_name: dict[str, Any] = dict(columns)
    return [storable(by_name[name], longest=None) for name in _COLUMNS]


def _link_counterparts(jobs: Any) -> None:
    """Notes in each of YuniKorn's histories the latest of Kueue's that the same job had at the same time."""
    places = jobs.filter(key__startswith=YUNIKORN_PREFIX).values_list("cluster_id", "namespace").distinct()
    for cluster_id, namespace in list(places):
        rows = jobs.filter(cluster_id=cluster_id, namespace=namespace).exclude(state="replaced")
        if not rows.exclude(key__startswith=YUNIKORN_PREFIX).exists():
            continue
        for job in under_both(map(_HISTORY.decode, rows.values_list("data", flat=True))):
            for history in job.yunikorn:
                beside = [kueues for kueues in job.kueue if _existed_together(kueues, history)]
                if beside:
                    history.counterpart = max(beside, key=lambda kueues: kueues.created).key
                    rows.filter(key=storable(history.key)).update(data=msgspec.json.encode(history))


def _existed_together(first: JobHistory, second: JobHistory) -> bool:
    return first.created <= (second.ended or OPEN) and second.created <= (first.ended or OPEN)
