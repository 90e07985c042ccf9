"""Reads a stretch of time from Prometheus, in a number of queries that does not depend on the number of jobs."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from integrations.usage import labels
from integrations.usage.pods import GpuPod
from integrations.usage.queries import AMD_USE, OverLimitError, Prometheus, Queries, Query, Stream, Window
from integrations.usage.samples import PodSamples, Track, sort_samples
from integrations.usage.series import ACTIVE, FULLY_BUSY, GAP_SECONDS, IDLE, PARTLY_IDLE, Series

_AMD_NAME = re.compile(rf"([a-zA-Z_][a-zA-Z0-9_]*)?{AMD_USE}")
_MOST_PREFIXES = 5
_MOST_HALVINGS = 6
_MIB = 2**20


@dataclass
class PodState:
    """What the latest samples say of one running pod."""

    devices: int = 0  # that have any
    shared: bool = False
    has_later_partition: bool = False
    is_ambiguous: bool = False
    memory_used: dict[str, int] = field(default_factory=dict)  # in bytes, by device
    memory_free: dict[str, int] = field(default_factory=dict)


@dataclass
class Reading:
    """What Prometheus has of one window."""

    series: dict[str, Series]  # by the key of each job that has samples
    # The rest is of the window's last minutes, and only if the present was asked for.
    pods: dict[str, PodState] = field(default_factory=dict)  # by UID
    has_samples: bool = False  # of any GPU
    names_pods: bool = False  # some name a pod that holds GPUs
    stray_hosts: set[str] = field(default_factory=set)  # of those that do not


def read_use(prometheus: Prometheus, pods: Sequence[GpuPod], window: Window, *, present: bool = False) -> Reading:
    """Each job's use in a window. With `present`, also the state of the running pods at its end."""
    gap_steps = -(-GAP_SECONDS // window.step)
    wider = window._replace(start=window.start - gap_steps * window.step)  # to notice an earlier pod of the same name
    queries = Queries(prometheus.matchers, window.step)
    queries = queries._replace(amd_prefixes=_amd_prefixes(_ask(prometheus, queries.amd_names(), wider)))
    means = _ask(prometheus, queries.mean(), wider)
    samples = sort_samples(means, _ask(prometheus, queries.idle(), wider), pods, wider)
    series = (
        (key, _series_of(its_pods, wider).within(window.start, window.end))
        for key, its_pods in _by_job(samples.pods).items()
    )
    reading = Reading({key: each for key, each in series if any(each.devices)})
    if present:
        recent = range(wider.steps - gap_steps - 1, wider.steps)
        running = [each for each in samples.pods if each.pod.end is None]
        _note_present(reading, running, samples.strays, recent)
        _note_memory(reading, running, prometheus, queries._replace(step=len(recent) * window.step), window)
    return reading


def _ask(prometheus: Prometheus, query: Query, window: Window, halvings: int = 0) -> list[Stream]:
    """Asks for a window, or for its halves if the whole has more samples than Prometheus will load."""
    try:
        return prometheus.ask(query, window)
    except OverLimitError:
        if window.steps == 1 or halvings == _MOST_HALVINGS:
            raise
    middle = window.start + window.steps // 2 * window.step
    joined: dict[frozenset[tuple[str, str]], Stream] = {}
    for half in (window._replace(end=middle), window._replace(start=middle)):
        for stream in _ask(prometheus, query, half, halvings + 1):
            joined.setdefault(frozenset(stream.metric.items()), Stream(stream.metric, [])).values += stream.values
    return list(joined.values())


def _amd_prefixes(streams: Iterable[Stream]) -> list[str]:
    names = (_AMD_NAME.fullmatch(stream.metric.get("__name__", "")) for stream in streams)
    return sorted({name[1] or "" for name in names if name}, key=len)[:_MOST_PREFIXES]


def _by_job(pods: Iterable[PodSamples]) -> dict[str, list[PodSamples]]:
    by_job = defaultdict(list)
    for samples in pods:
        for holder in samples.pod.holders:
            by_job[holder.key].append(samples)
    return by_job


def _series_of(pods: Sequence[PodSamples], window: Window) -> Series:
    """Adds up one job's devices, step by step."""
    series = Series.empty(*window)
    sums = [0.0] * window.steps
    active: set[int] = set()
    incomplete: set[int] = set()
    for samples in pods:
        measured = [0] * window.steps
        for track in samples.devices.values():
            active |= track.means.keys() - track.idle
            for index, mean in track.means.items():
                measured[index] += 1
                sums[index] += mean
        expected = _expected_devices(samples)
        for index in samples.steps:
            series.devices[index] += measured[index]
            if measured[index] < expected:
                incomplete.add(index)
    for index, devices in enumerate(series.devices):
        if devices:
            series.busy[index] = min(FULLY_BUSY, round(FULLY_BUSY * sums[index] / devices))
            series.states[index] = ACTIVE if index in active else PARTLY_IDLE if index in incomplete else IDLE
    return series


def _expected_devices(samples: PodSamples) -> int:
    """How many devices must have samples for all of a pod's to. Its replicas of a time-sliced GPU may be one device."""
    has_replicas = samples.pod.sliced or any("vgpu" in track.labels for track in samples.devices.values())
    if has_replicas or not samples.pod.devices:
        return max(len(samples.devices), min(1, samples.pod.devices))
    return samples.pod.devices


def _note_present(reading: Reading, running: list[PodSamples], strays: list[Track], recent: range) -> None:
    """Notes what the recent steps say of the exporters and of each pod."""
    users: defaultdict[tuple[str, str], list[PodState]] = defaultdict(list)  # by host and device
    for samples in running:
        state = PodState(has_later_partition=samples.has_later_partition, is_ambiguous=samples.is_ambiguous)
        reading.pods[samples.pod.uid] = state
        for device, track in samples.devices.items():
            if _has_any(track, recent):
                state.devices += 1
                state.shared |= labels.is_of_shared_gpu(track.labels)
                users[labels.host_of(track.labels), device].append(state)
    for states in users.values():
        for state in states:
            state.shared |= len(states) > 1
    reading.stray_hosts = {labels.host_of(track.labels) for track in strays if _has_any(track, recent)}
    is_named = (state.devices or state.has_later_partition or state.is_ambiguous for state in reading.pods.values())
    reading.names_pods = any(is_named)
    reading.has_samples = reading.names_pods or bool(reading.stray_hosts)


def _has_any(track: Track, steps: range) -> bool:
    return not track.means.keys().isdisjoint(steps)


def _note_memory(
    reading: Reading, running: list[PodSamples], prometheus: Prometheus, queries: Queries, window: Window
) -> None:
    """Notes the latest figures for the memory of each pod's own devices."""
    by_name = {(samples.pod.namespace, samples.pod.name): samples for samples in running}
    last_step = window._replace(start=window.end - window.step)
    for measure in ("memory-used", "memory-free"):
        for stream in prometheus.ask(queries.memory(measure), last_step):
            name = labels.pod_of(stream.metric, by_name)
            if name is None or not (stream.values and 0 <= stream.values[-1][1] < 1e8):
                continue
            samples = by_name[name]
            state = reading.pods[samples.pod.uid]
            device = labels.device_of(stream.metric)
            if labels.is_later_partition(stream.metric):
                state.has_later_partition = True
            elif device not in samples.devices:
                continue
            figures = state.memory_used if measure == "memory-used" else state.memory_free
            figures[device] = max(figures.get(device, 0), round(stream.values[-1][1] * _MIB))
