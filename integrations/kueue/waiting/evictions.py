"""Evictions that do not end. Kueue keeps an evicted Workload's quota until its job says that it has stopped."""

from datetime import timedelta

from integrations.cluster.objects import PODS
from integrations.cluster.pods import Pod
from integrations.kueue.api import Workload
from integrations.kueue.state import State
from integrations.report import Blocker

SLOW_EVICTION = timedelta(minutes=5)


def stuck_eviction(state: State, workload: Workload, pods: list[Pod]) -> Blocker | None:
    """The blocker for a Workload that was evicted long ago and still holds quota, though no pod of it is stopping."""
    evicted = workload.status.condition("Evicted", "True")
    if evicted is None or evicted.last_transition_time is None:
        return None
    if not state.clock.is_older(evicted.last_transition_time, SLOW_EVICTION):
        return None
    if not state.snapshot.source(PODS).current:
        return None
    remaining = [pod for pod in pods if not pod.ended]
    if any(pod.metadata.deletion_timestamp for pod in remaining):
        return None
    return Blocker.of("eviction-stuck", "running" if remaining else "")
