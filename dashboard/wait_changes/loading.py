"""Loads the two periods, and refuses those that cannot be compared."""

from collections.abc import Iterator
from dataclasses import replace

from dashboard.history.figures import Only, evidence_for, figures, spans_in
from dashboard.models import Cluster, History
from dashboard.records.periods import Period
from dashboard.records.spans import OPEN
from dashboard.records.tally import Tallies, resources_in, total_of
from dashboard.records.wait_changes import WaitQuestion
from dashboard.replay.loading import history_to_replay, load_past
from dashboard.wait_changes.jobs import FEWEST_JOBS, is_counted
from dashboard.wait_changes.periods import NodeHistory, Periods, StoredPeriod
from dashboard.wording import wait_changes as words
from integrations.cluster.errors import QueuesightError
from integrations.yunikorn.api import FLAVOR as YUNIKORN_FLAVOR

_MOST_ESTIMATED_SHARE = 0.05  # of a period. Jobs that came and went in such a stretch are missing


def _refuse_gaps(history: History, question: WaitQuestion) -> None:
    """Raises QueuesightError unless the jobs of both periods are all stored."""
    stored = Period(max(history.began, history.exact_from), history.through)
    for name, period in (("earlier", question.earlier), ("later", question.later)):
        if period.start < stored.start or period.end > stored.end:
            raise QueuesightError(words.outside_history(name, stored))
        evidence = evidence_for(history, period)
        if gaps := evidence.gaps(*period):
            raise QueuesightError(words.has_gap(name, Period(*gaps[0])))
        if evidence.estimated(*period) > _MOST_ESTIMATED_SHARE * period.seconds:
            raise QueuesightError(words.was_not_watched(name, evidence.estimated(*period)))


def load_periods(cluster: Cluster, question: WaitQuestion) -> Periods:
    history = history_to_replay(cluster)
    history.cluster = cluster
    _refuse_gaps(history, question)
    subject = question.subject
    only = Only(namespace=subject.within).narrowed(queue=subject.queue, team=subject.team, namespace=subject.namespace)
    [own_totals] = figures(history, "namespace", question.later, only, detail=False)
    resource = question.resource or next(iter(resources_in(own_totals)), "")
    left_out = list(_left_out(cluster, question, own_totals, resource))

    stored = []
    for name, period in (("earlier", question.earlier), ("later", question.later)):
        past = load_past(cluster, period)
        count = sum(is_counted(recorded, subject, resource, period) for recorded in past.jobs)
        if count < FEWEST_JOBS:
            raise QueuesightError(words.too_few_jobs(name, count, FEWEST_JOBS, left_out))
        [own] = figures(history, "namespace", period, replace(only, resource={resource}))
        [by_queue] = figures(history, "queue", period, Only(resource={resource}), detail=False)
        stored.append(StoredPeriod(past, total_of(own.values()), by_queue))
    earlier, later = stored
    node_spans = spans_in(cluster.pk, Period(question.earlier.start, OPEN), ("nodes", "unavailable"))
    return Periods(subject, resource, earlier, later, NodeHistory(node_spans, resource), left_out)


def _left_out(cluster: Cluster, question: WaitQuestion, own_totals: Tallies, resource: str) -> Iterator[str]:
    keys = [key for key in own_totals if key.resource == resource]
    delegating = {span.queue for span in spans_in(cluster.pk, question.later, ("ceiling",))}
    if any(key.flavor == YUNIKORN_FLAVOR for key in keys):
        yield "under-yunikorn"
    if any(key.queue in delegating for key in keys):
        yield "delegated"
