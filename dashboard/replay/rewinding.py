"""Takes a set-up back to what the queues were during a past period. What a change altered stays altered."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from dashboard.records.levels import Alteration
from dashboard.records.spans import OPEN, Span
from dashboard.replay.past import Past
from dashboard.replay.set_up import with_namespaces
from integrations.cluster.meta import StampedMeta, object_key
from integrations.cluster.quantity import Amounts, Quantity, to_amount, to_quantity
from integrations.cluster.selectors import LabelSelector
from integrations.cluster.snapshot import Snapshot
from integrations.kueue import api
from integrations.kueue.api import ClusterQueue, Cohort, FlavorQuotas, LocalQueue, ResourceGroup, ResourceQuota
from integrations.kueue.model.quota import Key
from integrations.kueue.simulation.records import Change
from integrations.kueue.state import State

MAX_STAGES = 100
_LIMITS = ("borrowing_limit", "lending_limit")

Groups = tuple[ResourceGroup, ...]


class _Then(NamedTuple):
    """A queue or a cohort at one moment."""

    nominal: dict[str, Amounts]  # by flavor
    limits: Mapping[tuple[str, Key], int | None]  # by topic and key, those that have been altered since


class Rewinder:
    """Makes the set-ups of one period, from today's or from a changed one."""

    def __init__(self, today: State, past: Past) -> None:
        self._today = today.snapshot
        self._knows_configuration = today.settings.known
        self._past = past
        self._lost_queues: dict[str, LocalQueue] = {}  # by key
        self.moments = _moments_of_change(past)

    def local_queue_of(self, namespace: str, name: str, queue: str) -> str:
        """A LocalQueue that leads to the ClusterQueue which a job was in: its own, or else another or a new one."""
        own = self._today.get(api.LOCAL_QUEUES, name, namespace)
        if not queue or (own and own.spec.cluster_queue == queue):
            return name
        for _, other in sorted(self._today.source(api.LOCAL_QUEUES).items.items()):
            if not name and (other.metadata.namespace, other.spec.cluster_queue) == (namespace, queue):
                return other.metadata.name
        stand_in = f"{name or queue} (to {queue})"
        self._lost_queues[object_key(namespace, stand_in)] = LocalQueue(
            StampedMeta(name=stand_in, namespace=namespace), api.LocalQueueSpec(cluster_queue=queue)
        )
        return stand_in

    def stages(self, state: State) -> list[Change]:
        """The set-up at the period's start, and from each later change on. Only so many changes are followed."""
        every = len(self.moments) // MAX_STAGES + 1
        times = [self._past.period.start, *self.moments[every - 1 :: every]]
        snapshot = self._with_local_queues(state.snapshot)
        return [Change(time, state.with_snapshot(self._at(time, snapshot))) for time in times]

    def unknowns(self) -> Iterator[str]:
        """Codes for what the set-up of the period lacks."""
        queues = self._today.source(api.CLUSTER_QUEUES).items
        if not self._knows_configuration:
            yield "configuration-unknown"
        if any(span.queue and span.queue not in queues for span in self._past.quota):
            yield "deleted-queues"
        if len(self.moments) >= MAX_STAGES:
            yield "many-changes"

    def _with_local_queues(self, snapshot: Snapshot) -> Snapshot:
        queues = dict(snapshot.source(api.LOCAL_QUEUES).items)
        for key, today in self._today.source(api.LOCAL_QUEUES).items.items():
            if today.spec.stopped and key in queues:
                queues[key] = replace(queues[key], spec=replace(queues[key].spec, stop_policy="None"))
        return snapshot.with_keyed(api.LOCAL_QUEUES, queues | self._lost_queues)

    def _at(self, time: int, snapshot: Snapshot) -> Snapshot:
        spans: defaultdict[tuple[str, str], list[Span]] = defaultdict(list)  # by the queue, or the cohort that owns it
        for span in self._past.quota:
            if span.start <= time < span.end:
                spans[span.queue, "" if span.queue else span.cohort].append(span)
        limits = _limits_at(time, self._past.alterations)

        queues = dict(snapshot.source(api.CLUSTER_QUEUES).items)
        cohorts = dict(snapshot.source(api.COHORTS).items)
        flavors = dict(snapshot.source(api.FLAVORS).items)
        for (queue, cohort), owned in spans.items():  # whatever has been deleted since
            if queue and not self._today.get(api.CLUSTER_QUEUES, queue):
                queues.setdefault(queue, _bare_queue(queue, owned[0].cohort))
            if cohort and not self._today.get(api.COHORTS, cohort):
                cohorts.setdefault(cohort, Cohort(StampedMeta(name=cohort)))
            for span in owned:
                if span.end != OPEN and not self._today.get(api.FLAVORS, span.flavor):
                    flavors.setdefault(span.flavor, api.ResourceFlavor(StampedMeta(name=span.flavor)))

        queues = {name: self._queue_then(each, spans[name, ""], limits[name]) for name, each in queues.items()}
        cohorts = {name: self._cohort_then(each, spans["", name]) for name, each in cohorts.items()}
        snapshot = snapshot.with_keyed(api.CLUSTER_QUEUES, queues).with_keyed(api.COHORTS, cohorts)
        rewound, _ = with_namespaces(snapshot.with_keyed(api.FLAVORS, flavors))
        return rewound

    def _queue_then(
        self, queue: ClusterQueue, spans: Sequence[Span], limits: Mapping[tuple[str, Key], int | None]
    ) -> ClusterQueue:
        today = self._today.get(api.CLUSTER_QUEUES, queue.metadata.name)
        spec = queue.spec
        then = _Then({span.flavor: span.amounts for span in spans}, limits)
        groups = _groups_then(spec.resource_groups, _groups_of(today), then)
        added = _added_since(spec.resource_groups, _groups_of(today), then)
        spec = replace(spec, resource_groups=_without_flavors(groups, added))
        if today and spans and spec.parent_cohort == today.spec.parent_cohort != spans[0].cohort:
            spec = replace(spec, cohort="", cohort_name=spans[0].cohort)
        if today and today.spec.stopped:  # the jobs themselves are held for as long as it was stopped
            spec = replace(spec, stop_policy="None")
        return replace(queue, spec=spec)

    def _cohort_then(self, cohort: Cohort, spans: Sequence[Span]) -> Cohort:
        today = self._today.get(api.COHORTS, cohort.metadata.name)
        then = _Then({span.flavor: span.amounts for span in spans}, {})
        groups = _groups_then(cohort.spec.resource_groups, _groups_of(today), then)
        return replace(cohort, spec=replace(cohort.spec, resource_groups=groups))


def quota_spans(stages: Sequence[Change], until: int = OPEN) -> Iterator[Span]:
    """The nominal quota of each queue and cohort in these set-ups, each of which lasts until the next."""
    ends = [*(stage.at for stage in stages[1:]), until]
    for (start, state), end in zip(stages, ends, strict=True):
        owners: list[ClusterQueue | Cohort] = [
            *state.snapshot.items(api.CLUSTER_QUEUES),
            *state.snapshot.items(api.COHORTS),
        ]
        for owner in owners:
            name = owner.metadata.name
            queue, cohort = (name, "") if isinstance(owner, ClusterQueue) else ("", name)
            for (flavor, resource), quota in quotas_of(_groups_of(owner)).items():
                amounts = {resource: to_amount(resource, quota.nominal_quota)}
                yield Span("quota", flavor, amounts, queue=queue, cohort=cohort, start=start, end=end)


def _moments_of_change(past: Past) -> list[int]:
    times = {time for span in past.quota for time in (span.start, span.end)}
    times.update(alteration.at for alteration in past.alterations if alteration.topic in _LIMITS)
    return sorted(time for time in times if past.period.start < time < past.period.end)


def _limits_at(time: int, alterations: Sequence[Alteration]) -> defaultdict[str, dict[tuple[str, Key], int | None]]:
    """By queue, what each limit was that has been altered since."""
    limits: defaultdict[str, dict[tuple[str, Key], int | None]] = defaultdict(dict)
    for change in alterations:
        if change.at > time and change.topic in _LIMITS and not isinstance(change.before, str):
            limits[change.queue].setdefault((change.topic, (change.flavor, change.resource)), change.before)
    return limits


def _bare_queue(name: str, cohort: str) -> ClusterQueue:
    """Stands in for a deleted queue, whose policies are not known."""
    spec = api.ClusterQueueSpec(cohort_name=cohort, namespace_selector=LabelSelector())
    return ClusterQueue(StampedMeta(name=name), spec)


def _groups_of(owner: ClusterQueue | Cohort | None) -> Groups:
    return owner.spec.resource_groups if owner else ()


def quotas_of(groups: Groups) -> dict[Key, ResourceQuota]:
    return {
        (flavor.name, quota.name): quota for group in groups for flavor in group.flavors for quota in flavor.resources
    }


def _groups_then(groups: Groups, todays_groups: Groups, then: _Then) -> Groups:
    """These groups with the difference between then and today added to each quota, and the flavors that have gone."""
    today = quotas_of(todays_groups)
    todays_flavors = {flavor for flavor, _ in today}
    for flavor, amounts in then.nominal.items():
        if flavor not in todays_flavors:
            groups = _with_flavor(groups, flavor, amounts)
    return tuple(
        replace(group, flavors=tuple(_flavor_then(flavor, today, then) for flavor in group.flavors)) for group in groups
    )


def _flavor_then(flavor: FlavorQuotas, today: Mapping[Key, ResourceQuota], then: _Then) -> FlavorQuotas:
    quotas = (_quota_then(flavor.name, quota, today.get((flavor.name, quota.name)), then) for quota in flavor.resources)
    return replace(flavor, resources=tuple(quotas))


def _without_flavors(groups: Groups, names: Collection[str]) -> Groups:
    kept = (replace(group, flavors=tuple(each for each in group.flavors if each.name not in names)) for group in groups)
    return tuple(group for group in kept if group.flavors)


def _added_since(groups: Groups, todays_groups: Groups, then: _Then) -> set[str]:
    """The flavors that a queue did not have yet, unless the change alters them. Even with no quota it would borrow."""
    todays = [flavor for group in todays_groups for flavor in group.flavors]
    untouched = {flavor.name for group in groups for flavor in group.flavors if flavor in todays}
    return untouched - then.nominal.keys() if then.nominal else set()


def _with_flavor(groups: Groups, name: str, amounts: Amounts) -> Groups:
    """Adds a flavor with no quota, as the last in the group that covers its resources, or in a group of its own."""
    if any(flavor.name == name for group in groups for flavor in group.flavors):
        return groups
    for index, group in enumerate(groups):
        if amounts.keys() & set(group.covered_resources):
            flavor = FlavorQuotas(name, tuple(map(ResourceQuota, group.covered_resources)))
            return (*groups[:index], replace(group, flavors=(*group.flavors, flavor)), *groups[index + 1 :])
    flavor = FlavorQuotas(name, tuple(map(ResourceQuota, amounts)))
    return (*groups, ResourceGroup(tuple(amounts), (flavor,)))


def _quota_then(flavor: str, quota: ResourceQuota, today: ResourceQuota | None, then: _Then) -> ResourceQuota:
    resource = quota.name
    today = today or ResourceQuota(resource)
    added = to_amount(resource, quota.nominal_quota) - to_amount(resource, today.nominal_quota)
    nominal = max(0, then.nominal.get(flavor, {}).get(resource, 0) + added)

    def limit_then(topic: str, wanted: Quantity | None, todays: Quantity | None) -> int | None:
        limit = _amount(resource, wanted)
        is_changed = limit != _amount(resource, todays)
        return limit if is_changed else then.limits.get((topic, (flavor, resource)), limit)

    borrowing = limit_then("borrowing_limit", quota.borrowing_limit, today.borrowing_limit)
    lending = limit_then("lending_limit", quota.lending_limit, today.lending_limit)
    return ResourceQuota(
        name=resource,
        nominal_quota=to_quantity(resource, nominal),
        borrowing_limit=None if borrowing is None else to_quantity(resource, borrowing),
        lending_limit=None if lending is None else to_quantity(resource, min(lending, nominal)),
    )


def _amount(resource: str, quantity: Quantity | None) -> int | None:
    return None if quantity is None else to_amount(resource, quantity)
