"""The figures by which the two periods are set side by side."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from math import inf
from statistics import fmean

from dashboard.records.wait_changes import PeriodFigures, QueueWaits, Waits
from dashboard.replay.rewinding import quotas_of
from dashboard.wait_changes.jobs import Job, mean_real_wait
from dashboard.wait_changes.periods import StoredPeriod
from dashboard.wait_changes.scene import Scene
from integrations.cluster.quantity import to_amount
from integrations.kueue import api
from integrations.kueue.simulation.records import Change

_MOST_QUEUES = 5


def both_periods(scene: Scene) -> tuple[PeriodFigures, PeriodFigures]:
    flavors = scene.set_ups.flavors_of(scene.set_ups.own_queues)
    nodes_before, nodes_after = scene.mean_nodes(flavors) if flavors else (None, None)
    return (
        _figures(scene, scene.periods.earlier, scene.earlier, scene.set_ups.earlier, nodes_before),
        _figures(scene, scene.periods.later, scene.later, scene.set_ups.later, nodes_after),
    )


def _figures(
    scene: Scene, stored: StoredPeriod, jobs: Sequence[Job], stages: Sequence[Change], nodes: float | None
) -> PeriodFigures:
    seconds = scene.period.seconds
    counted = [job for job in jobs if job.is_counted]
    ran = [job for job in counted if job.has_run]
    others = [job for job in jobs if job.is_new and job.has_resource and not job.is_counted]
    own_totals = [total for key, total in stored.by_queue.items() if key.queue in scene.set_ups.own_queues]
    median, p95 = stored.own.usual_and_long_wait
    return PeriodFigures(
        waits=Waits(median, p95, mean_real_wait(counted)),
        jobs=len(counted),
        backlog=sum(_waited_at_the_start(job, scene) for job in jobs),
        mean_size=fmean(job.size for job in counted),
        mean_run_seconds=round(fmean(job.run_seconds for job in ran)) if ran else None,
        mean_unplaced_seconds=round(fmean(job.unplaced_seconds for job in ran)) if ran else None,
        submitters=len({job.recorded.traits.submitter for job in counted} - {""}) or None,
        quota=sum(total.nominal for total in own_totals) / seconds,
        borrowed=sum(total.borrowed for total in own_totals) / seconds,
        lent=_lent(scene, stored, stages) / seconds,
        others_demand=sum(job.work for job in others) / seconds,
        nodes=nodes,
    )


def _waited_at_the_start(job: Job, scene: Scene) -> bool:
    recorded = job.recorded
    is_subjects = scene.periods.subject.has(job.queue, recorded.traits.team_label, job.traced.namespace)
    return is_subjects and job.has_resource and not job.is_new and not recorded.has_started


def _lent(scene: Scene, stored: StoredPeriod, stages: Sequence[Change]) -> float:
    """Kueue does not say whose quota is borrowed. This shares it out by what each left unused and was free to lend."""
    borrowed: Counter[str] = Counter()
    offered: Counter[str] = Counter()
    offered_by_subject: Counter[str] = Counter()
    cohorts = scene.set_ups.cohorts()
    for key, total in stored.by_queue.items():
        if total.cohort in cohorts:
            on_offer = round(min(total.unused, _lendable(scene, stages, key.queue, key.flavor)))
            borrowed[key.flavor] += round(total.borrowed)
            offered[key.flavor] += on_offer
            offered_by_subject[key.flavor] += on_offer if key.queue in scene.set_ups.own_queues else 0
    return sum(own * min(1, borrowed[flavor] / offered[flavor]) for flavor, own in offered_by_subject.items() if own)


def _lendable(scene: Scene, stages: Sequence[Change], queue_name: str, flavor: str) -> float:
    """A queue's lending limit, summed over time. With none, its quota stands in."""
    resource = scene.periods.resource
    ends = [*(stage.at for stage in stages[1:]), scene.period.end]
    total = 0
    for (start, state), end in zip(stages, ends, strict=True):
        queue = state.snapshot.get(api.CLUSTER_QUEUES, queue_name)
        if queue is None:
            return inf
        if quota := quotas_of(queue.spec.resource_groups).get((flavor, resource)):
            limit = quota.nominal_quota if quota.lending_limit is None else quota.lending_limit
            total += to_amount(resource, limit) * (end - start)
    return total


def by_queue(scene: Scene) -> list[QueueWaits]:
    """If the subject's jobs were in several queues, those in which the time that was waited changed most."""
    earlier = _counted_by_queue(scene.earlier)
    later = _counted_by_queue(scene.later)
    rows = [
        QueueWaits(name, mean_real_wait(earlier[name]), mean_real_wait(later[name]))
        for name in earlier
        if name in later
    ]
    rows.sort(key=lambda row: -abs(row.after - row.before) * len(later[row.queue]))
    return [row for row in rows[:_MOST_QUEUES] if row.before != row.after] if len(rows) > 1 else []


def _counted_by_queue(jobs: Sequence[Job]) -> dict[str, list[Job]]:
    grouped = defaultdict(list)
    for job in jobs:
        if job.is_counted:
            grouped[job.queue].append(job)
    return dict(grouped)
