"""Finds the jobs that need a likely wait, plays their cohort trees, and stores what comes out."""

import random
from collections.abc import Collection

from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet

from dashboard import models
from dashboard.models.bulk import batches
from dashboard.records.estimates import LEAST_RUNS, METHOD, Doubt, Obstacle, Outlook
from dashboard.records.periods import HOUR
from dashboard.waits.estimator import likely_waits
from dashboard.waits.scoring import Correction
from dashboard.waits.situations import TooLargeError, TreeLoader
from integrations.causes import WITH_ESTIMATE
from integrations.kueue.state import State

LEAST_RENEWAL_SECONDS = 600
MOST_RENEWAL_SECONDS = 6 * HOUR
_OPEN_RENEWAL_SECONDS = 1800  # of an estimate that has no end


def due_jobs(history: models.History) -> QuerySet[models.Job]:
    """The jobs that should have a likely wait, and lack a current one. A change to its queue outdates an estimate.

    One that has quota has a worker cluster's cause, and waits there.
    """
    cluster_id = history.cluster_id
    changes = models.QueueChange.objects.filter(cluster_id=cluster_id, queue=OuterRef("queue"))
    current = models.Estimate.objects.filter(
        ~Exists(changes.filter(at__gt=OuterRef("made_at"), at__lte=history.through)),
        cluster_id=cluster_id,
        job=OuterRef("key"),
        settled=False,
        method=METHOD,
        renew_at__gt=history.through,
    )
    waiting = models.Job.objects.filter(cluster_id=cluster_id, state="waiting", holds_quota=False)
    return waiting.filter(~Exists(current), cause__in=WITH_ESTIMATE, action="wait")


def due_queues(history: models.History, obstacles: dict[str, Obstacle]) -> set[str]:
    """Kueue's queues in which a job is due, but for those in which something stood in the way a moment ago."""
    names = set(due_jobs(history).values_list("queue", flat=True).distinct())
    names -= {
        name for name, obstacle in obstacles.items() if 0 <= history.through - obstacle.at < LEAST_RENEWAL_SECONDS
    }
    rows = models.Queue.objects.filter(cluster_id=history.cluster_id, is_group=False)
    return {
        row.name for batch in batches(names) for row in rows.filter(name__in=batch) if row.record.scheduler == "Kueue"
    }


class Estimator:
    """Renews one cluster's estimates as of its latest poll. `state` needs no backlog.

    It keeps `obstacles`, which are by queue, up to date.
    """

    def __init__(self, history: models.History, state: State, obstacles: dict[str, Obstacle]) -> None:
        self._history = history
        self._obstacles = obstacles
        self._loader = TreeLoader(history, state)
        self._correction = Correction.of(history.cluster)

    def trees_of(self, queues: Collection[str]) -> list[set[str]]:
        """The queues of each tree that has any of these, in a random order so that each gets its turn."""
        trees = self._loader.trees_of(queues)
        return random.sample(trees, len(trees))

    def renew(self, queues: set[str]) -> None:
        """Stores an estimate for each job of one tree that is due, or notes what stands in the way."""
        due = dict(due_jobs(self._history).filter(queue__in=queues).values_list("key", "queue"))
        try:
            tree = self._loader.load(queues)
        except TooLargeError:
            self._note_obstacles(queues, dict.fromkeys(queues, "too-large"))
            return
        doubts: dict[str, Doubt] = dict.fromkeys(tree.cut_queues, "too-deep")
        for queue in queues:
            if tree.situation.run_times.ended_in(queue) < LEAST_RUNS:
                doubts[queue] = "too-few-runs"
        played = {key: tree.indexes[key] for key in due if key in tree.indexes}
        wanted = {key: index for key, index in played.items() if doubts.get(due[key]) != "too-few-runs"}
        outlooks = likely_waits(tree.simulator, tree.situation, list(wanted.values()))
        self._store([self._row(key, due[key], outlooks[index]) for key, index in wanted.items()])
        self._note_obstacles(queues, doubts)

    def _note_obstacles(self, queues: Collection[str], doubts: dict[str, Doubt]) -> None:
        for queue in queues:
            self._obstacles.pop(queue, None)
        self._obstacles |= {queue: Obstacle(self._history.through, doubt) for queue, doubt in doubts.items()}

    def _row(self, key: str, queue: str, played: Outlook) -> models.Estimate:
        now = self._history.through
        shown = self._correction.apply(played)
        return models.Estimate(
            cluster_id=self._history.cluster_id,
            job=key,
            queue=queue,
            method=METHOD,
            made_at=now,
            renew_at=now + _renewal_seconds(shown),
            shortest=shown.shortest,
            longest=shown.longest,
            simulated_shortest=played.shortest,
            simulated_longest=played.longest,
            doubt=played.doubt or "",
            unmodelled=" ".join(played.unmodelled),
        )

    def _store(self, rows: list[models.Estimate]) -> None:
        """Adds estimates. Those that they replace stay to be scored, unless they never will be."""
        earlier = models.Estimate.objects.filter(cluster_id=self._history.cluster_id, settled=False)
        if not self._history.simulated:
            earlier = earlier.filter(longest=None)
        with transaction.atomic():
            for batch in batches(row.job for row in rows):
                earlier.filter(job__in=batch).delete()
            models.Estimate.objects.bulk_create(rows, batch_size=200, ignore_conflicts=True)


def _renewal_seconds(outlook: Outlook) -> int:
    if outlook.longest is None:
        is_imminent = outlook.doubt in ("after-preemption", "starts-at-once")
        return LEAST_RENEWAL_SECONDS if is_imminent else _OPEN_RENEWAL_SECONDS
    renewal_seconds = min(max(LEAST_RENEWAL_SECONDS, outlook.longest // 4), MOST_RENEWAL_SECONDS)
    return min(renewal_seconds, outlook.longest)
