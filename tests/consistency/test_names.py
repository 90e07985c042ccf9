"""A sentence on a page has the very words that it has in JSON."""

import json

import pytest

from dashboard import models
from dashboard.answers import rows
from dashboard.answers.listing import lines_for
from dashboard.answers.past_jobs import timeline
from dashboard.answers.whatif import insight_of
from dashboard.records.scope import EVERYTHING, Scope
from dashboard.wording.names import Name, collecting

pytestmark = [pytest.mark.slow, pytest.mark.django_db]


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


def test_setting_names_apart_changes_no_word(site):
    waiting = list(models.Job.objects.filter(state="waiting").order_by("key"))
    tenant = Scope(frozenset(row.namespace for row in waiting[:1]))
    with_fixes = waiting if site.is_demo else []
    fixes = {row.key: insight_of(EVERYTHING, row.cluster, row.record).fixes for row in with_fixes}

    for scope in (tenant, EVERYTHING):
        with collecting() as collected:
            parts = collected.split(all_that_is_said(scope, fixes))
        restored = [
            json.dumps(part.text, ensure_ascii=False)[1:-1] if isinstance(part, Name) else part for part in parts
        ]

        assert "".join(restored) == all_that_is_said(scope, fixes)
    assert not site.is_demo or {name.kind for name in collected.names} >= {"queue", "flavor", "job", "other"}
