"""Fits recorded jobs to a set-up that has changed since they were submitted."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from dashboard.replay.recorded import RecordedJob
from dashboard.replay.rewinding import Rewinder
from integrations.cluster.pods import request_amounts
from integrations.kueue.api import PodSet
from integrations.kueue.simulation.records import TraceJob
from integrations.kueue.simulation.shapes import plain_pod_sets
from integrations.kueue.state import State


def routed_jobs(jobs: Iterable[RecordedJob], today: State, rewinder: Rewinder) -> Iterator[TraceJob]:
    """The jobs, each with a LocalQueue that leads where it went. The rewinder's later stages have those."""
    routes: dict[tuple[str, str, str], str] = {}
    untransformed: dict[int, tuple[PodSet, ...]] = {}  # by the id of made-up pod sets
    for recorded in jobs:
        job = recorded.job
        route = job.namespace, job.local_queue, recorded.real.queue
        if route not in routes:
            routes[route] = rewinder.local_queue_of(*route)
        if not recorded.has_shape and id(job.pod_sets) not in untransformed:
            untransformed[id(job.pod_sets)] = _without_outputs(job.pod_sets, today)
        pod_sets = untransformed.get(id(job.pod_sets), job.pod_sets)
        yield replace(job, local_queue=routes[route], pod_sets=pod_sets)


def _without_outputs(pod_sets: tuple[PodSet, ...], today: State) -> tuple[PodSet, ...]:
    """A job's totals include what Kueue's transformations added, which they would now add again."""
    [pod_set] = pod_sets
    amounts = request_amounts(pod_set.template.spec)
    rules = today.settings.config.resources.transformations
    outputs = {name for rule in rules if rule.input in amounts for name in rule.outputs if name != rule.input}
    return plain_pod_sets(pod_set.count, {name: amounts[name] for name in amounts if name not in outputs})
