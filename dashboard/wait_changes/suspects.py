"""Finds the factors that differ between the periods by more than chance, each with the way to put it back."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from dashboard.records.wait_changes import Factor, Movement, Owned
from dashboard.wait_changes import chance, putting_back
from dashboard.wait_changes.jobs import Group, GroupKey, Job
from dashboard.wait_changes.putting_back import PutBack
from dashboard.wait_changes.scene import Scene, Undoing
from dashboard.wait_changes.set_ups import AsBefore
from integrations.kueue import api

_LEAST_NODE_CHANGE = 0.02  # of what a flavor's nodes had on average


class Suspect(NamedTuple):
    factor: Factor
    undoing: Undoing
    movement: Movement | None  # None if it moved the wrong way to explain the change


class _Trait(NamedTuple):
    """Something about jobs that can differ."""

    factor: Factor
    test: chance.Test
    put_back: PutBack
    figure_of: Callable[[Sequence[Job]], float]


def _mean_size(jobs: Sequence[Job]) -> float:
    return fmean(job.size for job in jobs) if jobs else 0


def _mean_run_seconds(jobs: Sequence[Job]) -> float:
    return fmean(job.run_seconds for job in jobs) if jobs else 0


def _work(jobs: Sequence[Job]) -> float:
    return sum(job.work for job in jobs)


_TRAITS = (
    _Trait("arrivals", chance.in_arrivals, putting_back.arrivals, len),
    _Trait("job-size", chance.in_size, putting_back.sizes, _mean_size),
    _Trait("run-time", chance.in_run_time, putting_back.run_times, _mean_run_seconds),
)


class Suspects:
    """`sign` is 1 if waits got longer, and -1 if they got shorter."""

    def __init__(self, scene: Scene, sign: int) -> None:
        self._scene = scene
        self._sign = sign
        self._groups = scene.groups.by_key

    def find(self) -> list[Suspect]:
        """In the order in which they can be put back together."""
        found = [*map(self._in_own_jobs, _TRAITS), self._in_others_jobs(), *self._in_quota(), self._in_nodes()]
        return list(filter(None, found))

    def _in_own_jobs(self, trait: _Trait) -> Suspect | None:
        own = {key: group for key, group in self._groups.items() if key.is_counted}
        moved = chance.moved_groups(own, trait.test)
        if not moved:
            return None
        undoing = Undoing(groups=frozenset(moved), put_back=trait.put_back)
        keys = self._that_explain(moved, trait.figure_of)
        if not keys:
            return Suspect(trait.factor, undoing, None)
        jobs = self._joined(keys)
        queues = {key.queue for key in keys}
        movement = Movement(
            factor=trait.factor,
            before=trait.figure_of(jobs.earlier),
            after=trait.figure_of(jobs.later),
            queues=sorted(queues),
            family=_only_family(keys),
            submitter=_main_submitter(jobs) if trait.factor == "arrivals" else None,
            is_partial=any(key.queue in queues and key not in keys for key in own),
        )
        return Suspect(trait.factor, undoing, movement)

    def _in_others_jobs(self) -> Suspect | None:
        others = {key: group for key, group in self._groups.items() if not key.is_counted}
        false_alarms = chance.FALSE_ALARMS / len(_TRAITS)
        moved = {key for trait in _TRAITS for key in chance.moved_groups(others, trait.test, false_alarms)}
        if not moved:
            return None
        undoing = Undoing(groups=frozenset(moved), put_back=putting_back.everything)
        keys = self._that_explain(moved, _work)
        if not keys:
            return Suspect("others-demand", undoing, None)
        queues = {key.queue for key in keys}
        jobs = self._joined([key for key in keys if key.has_resource])
        before, after = (_work(each) / self._scene.period.seconds for each in jobs)
        return Suspect("others-demand", undoing, Movement("others-demand", before, after, sorted(queues)))

    def _that_explain(self, moved: Collection[GroupKey], figure_of: Callable[[Sequence[Job]], float]) -> list[GroupKey]:
        """The groups whose figure went the way that waits did, unless the others outweigh them in their queue."""
        work_by_queue: Counter[tuple[str, bool]] = Counter()
        for key in moved:
            earlier, later = self._groups[key]
            work_by_queue[key.queue, key.has_resource] += round(_work(later) - _work(earlier))
        keys = []
        for key in sorted(moved):
            earlier, later = self._groups[key]
            rises = figure_of(later) - figure_of(earlier), work_by_queue[key.queue, key.has_resource]
            if all(self._sign * rise > 0 for rise in rises):
                keys.append(key)
        return keys

    def _joined(self, keys: Collection[GroupKey]) -> Group:
        groups = [self._groups[key] for key in keys]
        return Group([job for each in groups for job in each.earlier], [job for each in groups for job in each.later])

    def _in_quota(self) -> Iterator[Suspect]:
        """Quota is set, and does not vary by chance, so any difference counts."""
        set_ups = self._scene.set_ups
        queues = set_ups.differing(api.CLUSTER_QUEUES, set_ups.queues)
        cohorts = set_ups.differing(api.COHORTS, set_ups.cohorts())
        parts: dict[Factor, AsBefore] = {"quota": AsBefore(queues, cohorts)}
        if not self._scene.periods.subject.is_cluster:
            parts["quota"] = AsBefore(queues & set_ups.own_queues)
            parts["others-quota"] = AsBefore(queues - set_ups.own_queues, cohorts)
        for factor, as_before in parts.items():
            if as_before != AsBefore():
                before, after = self._mean_quotas(as_before)
                movement = Movement(factor, before, after, sorted(as_before.queues), sorted(as_before.cohorts))
                yield Suspect(factor, Undoing(as_before), movement)

    def _mean_quotas(self, of: AsBefore) -> Iterator[float]:
        for stored in (self._scene.periods.earlier, self._scene.periods.later):
            totals = stored.by_queue.items()
            nominal = sum(total.nominal for key, total in totals if key.queue in of.queues or key.pool in of.cohorts)
            yield nominal / stored.past.period.seconds

    def _in_nodes(self) -> Suspect | None:
        """With a topology, nodes decide admission. Without, a job holds its quota for longer while it waits for one."""
        scene = self._scene
        set_ups = scene.set_ups
        means = {flavor: scene.mean_nodes([flavor]) for flavor in set_ups.flavors_of(set_ups.queues)}
        moved = {flavor for flavor, pair in means.items() if max(pair) - min(pair) > _LEAST_NODE_CHANGE * max(pair)}
        if not moved:
            return None
        queues = {queue for queue in set_ups.queues if set_ups.flavors_of([queue]) & moved}
        keys = frozenset(key for key in self._groups if key.queue in queues and _lacked_nodes(self._groups[key]))
        undoing = Undoing(AsBefore(flavors=frozenset(moved)), keys, putting_back.times_without_nodes)
        flavors = sorted(flavor for flavor in moved if self._sign * (means[flavor][0] - means[flavor][1]) > 0)
        movement = Movement("nodes", *scene.mean_nodes(flavors), flavors=flavors) if flavors else None
        return Suspect("nodes", undoing, movement)


def _lacked_nodes(group: Group) -> bool:
    return any(job.unplaced_seconds for jobs in group for job in jobs)


def _only_family(keys: Sequence[GroupKey]) -> Owned | None:
    if len(keys) != 1 or not keys[0].family:
        return None
    namespace, _kind, name = keys[0].family.split("/", 2)
    return Owned(namespace, name)


def _main_submitter(jobs: Group) -> Owned | None:
    """Whoever accounts for over half of the difference in the number of jobs."""
    fewer, more = sorted(jobs, key=len)
    for submitter, count in (_by_submitter(more) - _by_submitter(fewer)).most_common(1):
        if submitter.name and count > (len(more) - len(fewer)) / 2:
            return submitter
    return None


def _by_submitter(jobs: Iterable[Job]) -> Counter[Owned]:
    return Counter(Owned(job.traced.namespace, job.recorded.traits.submitter) for job in jobs)
