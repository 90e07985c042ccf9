"""Says what each running job's GPUs are doing, from its series and its pods."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from integrations.usage.pods import GpuPod, Holder
from integrations.usage.present import PresentUse, Unknown
from integrations.usage.reading import PodState, Reading
from integrations.usage.series import GAP_SECONDS, Series

BUSY_OVER_SECONDS = 24 * 3600
_NOTHING = PodState()


def running_pods_by_job(pods: Iterable[GpuPod]) -> dict[Holder, list[GpuPod]]:
    """The running pods of each job. One that two schedulers have goes under the first."""
    by_key = defaultdict(list)
    for pod in pods:
        if pod.end is None:
            by_key[pod.holders[0].key].append(pod)
    return {its_pods[0].holders[0]: its_pods for its_pods in by_key.values()}


def present_uses(
    pods: Iterable[GpuPod], series_of: Mapping[str, Series], reading: Reading | None, now: int
) -> list[PresentUse]:
    """A record for each job whose running pods hold GPUs. `reading` is None if Prometheus did not answer."""
    uses = (
        _present_use(holder, its_pods, series_of.get(holder.key), reading, now)
        for holder, its_pods in running_pods_by_job(pods).items()
    )
    return [use for use in uses if use.devices]


def may_be_idle_before(use: PresentUse, start: int) -> bool:
    """Whether a job has been idle from the start of what was read, although it ran before then."""
    return use.idle_since is not None and use.started < start and start <= use.idle_since <= start + GAP_SECONDS


def _present_use(
    holder: Holder, pods: Sequence[GpuPod], series: Series | None, reading: Reading | None, now: int
) -> PresentUse:
    states = [reading.pods.get(pod.uid, _NOTHING) if reading else _NOTHING for pod in pods]
    devices = sum(pod.devices or state.devices for pod, state in zip(pods, states, strict=True))
    started = min(pod.start for pod in pods)
    busy = None
    idle_seconds = None
    if series:
        busy = series.use_between(max(started, now - BUSY_OVER_SECONDS), now + 1, max(series.devices)).busy
    if series and reading and busy is not None:
        idle_seconds = _idle_seconds(series, max(pod.start for pod in pods), states, now)
    memory_bytes, memory_total_bytes = _memory(states)
    return PresentUse(
        key=holder.key,
        ref=holder.ref,
        devices=devices,
        started=started,
        at=now,
        managed=holder.managed,
        queue=holder.queue,
        submitter=holder.submitter,
        busy=busy,
        idle_seconds=idle_seconds,
        memory_bytes=memory_bytes,
        memory_total_bytes=memory_total_bytes,
        shared=any(pod.sliced for pod in pods) or any(state.shared for state in states),
        unknown=_why_unknown(pods, states, reading, now) if idle_seconds is None else "",
    )


def _idle_seconds(series: Series, last_pod_start: int, states: Sequence[PodState], now: int) -> int | None:
    """For how long all of a job's devices have been idle, which is no longer than it has had them all."""
    idle_since = series.idle_since(now)
    if idle_since is None:
        return None
    if idle_since < now and not all(state.devices for state in states):
        return None  # a pod has only just started, or lost its samples
    return max(0, now - max(idle_since, last_pod_start))


def _memory(states: Sequence[PodState]) -> tuple[int | None, int | None]:
    """The bytes in use, and all that there are. A device that two of the pods share counts for each."""
    used = [figure for state in states for figure in state.memory_used.values()]
    if not used:
        return None, None
    if any(state.memory_used.keys() != state.memory_free.keys() for state in states):
        return sum(used), None
    return sum(used), sum(used) + sum(figure for state in states for figure in state.memory_free.values())


def _why_unknown(pods: Sequence[GpuPod], states: Sequence[PodState], reading: Reading | None, now: int) -> Unknown:
    if reading is None:
        return "unread"
    if any(state.is_ambiguous for state in states):
        return "ambiguous"
    if any(state.has_later_partition for state in states):
        return "partition"
    unmeasured = [pod for pod, state in zip(pods, states, strict=True) if not state.devices]
    if unmeasured and all(now - pod.start < GAP_SECONDS for pod in unmeasured):
        return "starting"
    if not reading.has_samples:
        return "no-samples"
    if any(pod.claims for pod in unmeasured):
        return "claims"
    if reading.names_pods and any(pod.sliced for pod in unmeasured):
        return "shared"
    if len(unmeasured) < len(pods):
        return "partly"
    is_node_measured = any(pod.node in reading.stray_hosts for pod in pods)
    return "unnamed" if is_node_measured or not reading.names_pods else "no-samples"
