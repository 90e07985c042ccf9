"""Searches for the largest jobs that would start at once. Only a size that a forecast has started is given."""

from collections.abc import Iterator, Sequence
from functools import partial

from msgspec.structs import replace

from integrations.cluster.pod_room import pods_that_fit
from integrations.cluster.quantity import Amounts
from integrations.kueue.room.pool import Pool
from integrations.kueue.room.probes import Probes, over_limits
from integrations.kueue.whatif.submission import MAX_PODS
from integrations.report import Quota
from integrations.room import Preempting, Priority, Size
from integrations.searching import largest
from integrations.units import unit_of
from integrations.whatif import Forecast

EVERY_POD_SIZE_UP_TO = 16  # units. Between this and the largest pod, only powers of two are tried
POD_SIZES_WITHOUT_NODES = (1, 2, 4, 8)  # the smallest first, since nothing says that a node would hold more
BESIDE = ("cpu", "memory")


class SizeSearch:
    """For one flavor's resource. Pods ask for whole devices, cores or GiB. Each method may raise OutOfTime."""

    def __init__(self, probes: Probes, pool: Pool, quota: Quota) -> None:
        self._probes = probes
        self._pool = pool
        self._quota = quota
        _, self._unit = unit_of(probes.resource)

    def without_preempting(self, total: int) -> tuple[Size, ...]:
        """The size with the largest pods, and the one with the most in all, which is at most `total`."""
        sizes = list(self._growing(total, self._pool.free, priority=None, to_beat=0))
        ends = sizes[-1:] if self._pool.unchecked else sizes[:1] + sizes[1:][-1:]
        return tuple(replace(size, beside=self._beside(size)) for size in ends)

    def with_preempting(self, priorities: Sequence[Priority], to_beat: int) -> Iterator[Preempting]:
        """What is larger than `to_beat`, at the first priority and then at the last. They are in rising order."""
        usual, *higher = priorities
        if size := self._largest_at(usual, to_beat):
            yield self._preempting(size, usual)
            to_beat = size.total
        if higher and (size := self._largest_at(higher[-1], to_beat)):
            lowest = next(each for each in higher if self._starts(size.pods, size.per_pod, each.value))
            yield self._preempting(size, lowest)

    def _largest_at(self, priority: Priority, to_beat: int) -> Size | None:
        sizes = list(self._growing(self._quota.potential, self._pool.idle, priority.value, to_beat))
        return sizes[-1] if sizes else None

    def _preempting(self, size: Size, priority: Priority) -> Preempting:
        forecast = self._probes.forecast(size.pods, size.per_pod, priority.value)
        size = replace(size, lands_on=self._other_flavor(forecast))
        victims = {victim.ref for victim in forecast.victims}
        namespace = self._probes.local_queue.metadata.namespace
        own_victims = [victim for victim in victims if victim.namespace == namespace]
        return Preempting(size, priority, stops=len(victims), stops_own=len(own_victims))

    def _growing(self, total: int, nodes: list[Amounts], priority: int | None, to_beat: int) -> Iterator[Size]:
        """For each size of pod, the most pods that start, if they have more in all than those before.

        With a `priority` they may preempt.
        """
        quota = self._quota
        for per_pod in self._pod_sizes(total, nodes):
            fewest = to_beat // per_pod + 1
            most = min(total // per_pod, MAX_PODS)
            if fewest <= most and self._pool.is_known:
                request = self._probes.demand(per_pod).on_node
                most = min(most, sum(pods_that_fit(node, request) for node in nodes))
            # A job may preempt only up to the queue's own quota, and reclaim only what the queue leaves of that.
            landmarks = [amount // per_pod for amount in (quota.nominal, quota.nominal - quota.used)]
            pods = largest(fewest, most, partial(self._starts, per_pod=per_pod, priority=priority), landmarks)
            if pods:
                to_beat = pods * per_pod
                yield Size(pods, per_pod, lands_on=self._other_flavor(self._probes.forecast(pods, per_pod, priority)))

    def _pod_sizes(self, total: int, nodes: list[Amounts]) -> list[int]:
        """The amounts for one pod that are worth trying, the better first."""
        if self._pool.unchecked:
            return [units * self._unit for units in POD_SIZES_WITHOUT_NODES]
        freest = max((node.get(self._probes.resource, 0) for node in nodes), default=0)
        most = min(total, freest) // self._unit
        powers_of_two = (2**power for power in range(most.bit_length()))
        sizes = {most, *powers_of_two, *range(min(most, EVERY_POD_SIZE_UP_TO))} - {0}
        return [units * self._unit for units in sorted(sizes, reverse=True)]

    def _starts(self, pods: int, per_pod: int, priority: int | None) -> bool:
        forecast = self._probes.forecast(pods, per_pod, priority)
        return self._runs(forecast) and (priority is not None or not forecast.victims)

    def _runs(self, forecast: Forecast) -> bool:
        """Whether the job gets quota, its pods can be made, and nothing says that they would lack nodes."""
        lacks_nodes = self._pool.is_known and forecast.nodes in ("busy", "lacking")
        return bool(forecast.replicas_started) and not lacks_nodes and not over_limits(forecast.quota_refusals)

    def _other_flavor(self, forecast: Forecast) -> str:
        flavor = forecast.pod_sets[0].flavors.get(self._probes.resource, "")
        return "" if flavor == self._quota.flavor else flavor

    def _beside(self, size: Size) -> Amounts:
        """The CPUs, and with those the memory, that each pod could also ask for, of those that the queue covers."""
        probes = self._probes
        node = probes.forecaster.ledger.forest.queues[probes.queue.metadata.name]
        beside: Amounts = {}
        for resource in BESIDE:
            available = [node.available(key) for key in node.nominal if key[1] == resource]
            if resource == probes.resource or not available:
                continue
            _, unit = unit_of(resource)
            most = max(available) // size.pods
            if self._pool.is_known:
                most = min(most, max(host.get(resource, 0) for host in self._pool.free))
            on_this_flavor = node.available((self._quota.flavor, resource)) // size.pods // unit
            starts = partial(self._starts_with, size, beside, resource)
            beside[resource] = (largest(1, most // unit, starts, [on_this_flavor]) or 0) * unit
        return beside

    def _starts_with(self, size: Size, beside: Amounts, resource: str, units: int) -> bool:
        requests = {name: amount for name, amount in beside.items() if amount}
        requests[resource] = units * unit_of(resource)[1]
        forecast = self._probes.forecast(size.pods, size.per_pod, beside=requests)
        return self._runs(forecast) and not forecast.victims and self._other_flavor(forecast) == size.lands_on
