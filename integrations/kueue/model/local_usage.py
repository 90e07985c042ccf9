"""Usage-based order, which Kueue calls admission fair sharing: the LocalQueue that has used least goes first."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime
from math import inf
from typing import NamedTuple

from integrations.cluster.meta import EPOCH
from integrations.cluster.quantity import NANO, nanos_of, to_nanos, to_units
from integrations.kueue import api
from integrations.kueue.api import LocalQueue, Workload
from integrations.kueue.model.quota import Usage
from integrations.kueue.releases import Trait
from integrations.kueue.setup.config import UsageOptions
from integrations.kueue.state import State

LocalQueueKey = tuple[str, str]  # its namespace and name

_SECONDS = {"h": 3600.0, "m": 60.0, "s": 1.0, "ms": 1e-3}
_DURATION_PART = re.compile(r"(\d{1,12}(?:\.\d{1,12})?)(ms|h|m|s)", re.ASCII)


class Reserved(NamedTuple):
    """The quota that a Workload took, and when."""

    workload: Workload
    usage: Usage
    at: datetime


class Standing(NamedTuple):
    """Where a LocalQueue stands among those of its ClusterQueue."""

    usage: float  # the weighted sum of the resources that it has used lately
    weight: float
    score: float  # the lower goes first; it is infinite, either way, at weight 0


def local_queue_of(workload: Workload) -> LocalQueueKey:
    return workload.metadata.namespace, workload.spec.queue_name


def weight_of(local_queue: LocalQueue) -> float:
    return to_nanos(local_queue.spec.fair_sharing.weight) / NANO


def standings_by_queue(state: State, reserved: Iterable[Reserved]) -> dict[str, dict[LocalQueueKey, Standing]]:
    """For each ClusterQueue that orders by usage, the standing of each of its LocalQueues."""
    options = state.settings.usage_options
    names = {queue.metadata.name for queue in state.snapshot.items(api.CLUSTER_QUEUES) if queue.spec.orders_by_usage}
    if options is None or not names:
        return {}
    admissions: defaultdict[LocalQueueKey, list[Reserved]] = defaultdict(list)
    for admission in reserved:
        admissions[admission.workload.metadata.namespace, admission.workload.spec.queue_name].append(admission)
    standings: dict[str, dict[LocalQueueKey, Standing]] = {name: {} for name in names}
    for local_queue in state.snapshot.items(api.LOCAL_QUEUES):
        if local_queue.spec.cluster_queue in names:
            key = (local_queue.metadata.namespace, local_queue.metadata.name)
            usage = _usage(options, local_queue, admissions[key])
            weight = weight_of(local_queue)
            standings[local_queue.spec.cluster_queue][key] = Standing(usage, weight, _score(state, usage, weight))
    return standings


def after_admission(state: State, standing: Standing, taken: Usage) -> Standing:
    """A LocalQueue's standing once one more of its Workloads has taken this quota."""
    options = state.settings.usage_options
    if options is None:
        return standing
    usage = standing.usage + _entry_penalty(options, taken)
    return Standing(usage, standing.weight, _score(state, usage, standing.weight))


def after_holding(state: State, standing: Standing, held: Usage, seconds: int) -> Standing:
    """A LocalQueue's standing once it has held this quota for so long. Its usage moves towards what it holds."""
    options = state.settings.usage_options
    if options is None:
        return standing
    usage = standing.usage + _share_of(options, seconds) * (_weight_of_quota(options, held) - standing.usage)
    return Standing(usage, standing.weight, _score(state, usage, standing.weight))


def sampling_seconds(state: State) -> float:
    options = state.settings.usage_options
    return seconds_in(options.usage_sampling_interval) if options else inf


def _usage(options: UsageOptions, local_queue: LocalQueue, admissions: list[Reserved]) -> float:
    """The usage at Kueue's last sample, plus the entry penalty that it keeps in memory for each admission since."""
    sample = local_queue.status.fair_sharing.admission_fair_sharing_status
    consumed = {resource: nanos / NANO for resource, nanos in nanos_of(sample.consumed_resources).items()}
    usage = _weighted_sum(options, consumed)
    for admission in admissions:
        if admission.at > (sample.last_update or EPOCH):
            usage += _entry_penalty(options, admission.usage)
    return usage


def _entry_penalty(options: UsageOptions, taken: Usage) -> float:
    """What an admission adds to its LocalQueue's usage at once: as much as holding that quota for one sample would."""
    return _share_of(options, seconds_in(options.usage_sampling_interval)) * _weight_of_quota(options, taken)


def _weight_of_quota(options: UsageOptions, quota: Usage) -> float:
    units = ({resource: to_units(resource, amount)} for (_, resource), amount in quota.items())
    return sum(_weighted_sum(options, each) for each in units)


def _weighted_sum(options: UsageOptions, units: Mapping[str, float]) -> float:
    return sum(options.resource_weights.get(resource, 1) * amount for resource, amount in sorted(units.items()))


def _share_of(options: UsageOptions, seconds: float) -> float:
    """How much the last so many seconds count for in the decaying average."""
    half_life = seconds_in(options.usage_half_life_time)
    return 1 - pow(0.5, seconds / half_life) if half_life else 0


def seconds_in(duration: str) -> float:
    """The length of a Go duration, such as 1h30m."""
    return sum(float(number) * _SECONDS[unit] for number, unit in _DURATION_PART.findall(duration))


def _score(state: State, usage: float, weight: float) -> float:
    """Usage over weight. Older releases divide 0 by 0, and sort the result before every number."""
    if weight > 0:
        return usage / weight
    return inf if usage or state.settings.has(Trait.ZERO_WEIGHT_GOES_LAST) else -inf
