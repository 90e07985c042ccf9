"""Sorts Prometheus's series by pod and device, so that each device counts once, and only while its pod held it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

from integrations.usage import labels
from integrations.usage.labels import Labels, PodName
from integrations.usage.pods import GpuPod
from integrations.usage.queries import Stream, Window


class Track(NamedTuple):
    """One series of one device. A step goes by its index in the window."""

    labels: Labels
    means: dict[int, float]
    idle: set[int]


@dataclass
class PodSamples:
    """What was measured of one pod."""

    pod: GpuPod
    steps: range  # in which it lived
    devices: dict[str, Track] = field(default_factory=dict)
    has_later_partition: bool = False  # of an AMD GPU, which is not measured
    is_ambiguous: bool = False  # in some steps more devices named it than it holds, and those are left out


class Sorted(NamedTuple):
    pods: list[PodSamples]  # all that lived in the window, measured or not
    strays: list[Track]  # the series that name none of them


def sort_samples(means: Iterable[Stream], idle: Iterable[Stream], pods: Iterable[GpuPod], window: Window) -> Sorted:
    """Takes the answers to the queries for means and for idle steps."""
    namesakes: defaultdict[PodName, list[GpuPod]] = defaultdict(list)
    for pod in sorted(pods, key=lambda pod: pod.start):
        if pod.start < window.end and (pod.end is None or pod.end > window.start):
            namesakes[pod.namespace, pod.name].append(pod)

    tracks_by_name: defaultdict[PodName | None, list[Track]] = defaultdict(list)
    for track in _tracks(means, idle, window):
        tracks_by_name[labels.pod_of(track.labels, namesakes)].append(track)

    sampled = []
    for name, same_name in namesakes.items():
        successors = [*same_name[1:], None]
        for pod, successor in zip(same_name, successors, strict=True):
            sampled.append(_samples_of(pod, _steps_of(pod, successor, window), tracks_by_name[name], window))
    return Sorted(sampled, tracks_by_name[None])


def _tracks(means: Iterable[Stream], idle: Iterable[Stream], window: Window) -> Iterator[Track]:
    # A value is at its step's end. A query frontend may move it earlier, by less than a step.
    first = window.start + 1
    step = window.step
    idle_values = {frozenset(stream.metric.items()): stream.values for stream in idle}
    for stream in means:
        by_step = {int(time - first) // step: mean for time, mean in stream.values if 0 <= mean <= 1.01}
        idle_steps = {int(time - first) // step for time, _ in idle_values.get(frozenset(stream.metric.items()), ())}
        if by_step:
            yield Track(stream.metric, by_step, idle_steps)


def _steps_of(pod: GpuPod, successor: GpuPod | None, window: Window) -> range:
    """The steps in which a pod lived. It has ended by the time that another has its name."""
    end = min(window.end, pod.end or window.end, successor.start if successor else window.end)
    first = max(0, (pod.start - window.start) // window.step)
    last = (end - 1 - window.start) // window.step
    return range(first, last + 1)


def _samples_of(pod: GpuPod, steps: range, named: Sequence[Track], window: Window) -> PodSamples:
    """Picks a pod's own samples from the series that have its name."""
    tracks = [track for track in named if labels.pod_uid_of(track.labels) in ("", pod.uid) or not _has_own(pod, named)]
    starts_within_step = pod.start > window.start + steps.start * window.step
    if starts_within_step and any(min(track.means) < steps.start for track in tracks):
        steps = steps[1:]  # its first step also has samples of an earlier pod of that name

    samples = PodSamples(pod, steps)
    by_device: defaultdict[str, list[Track]] = defaultdict(list)
    for track in tracks:
        means = {index: mean for index, mean in track.means.items() if index in steps}
        if means and labels.is_later_partition(track.labels):
            samples.has_later_partition = True
        elif means:
            by_device[labels.device_of(track.labels)].append(Track(track.labels, means, track.idle))
    samples.devices = {device: _as_one(tracks) for device, tracks in by_device.items()}
    if len(samples.devices) > pod.devices and not pod.claims:
        _drop_excess(samples)
    return samples


def _has_own(pod: GpuPod, tracks: Iterable[Track]) -> bool:
    """Whether any series has the pod's UID. If none has, the label may be a scraper's, with the exporter's UID."""
    return any(labels.pod_uid_of(track.labels) == pod.uid for track in tracks)


def _as_one(tracks: list[Track]) -> Track:
    """Joins the series of a device that is scraped twice, or whose exporter restarted. It is idle if all agree."""
    if len(tracks) == 1:
        return tracks[0]
    readings: defaultdict[int, list[float]] = defaultdict(list)
    active: set[int] = set()
    for track in tracks:
        active |= track.means.keys() - track.idle
        for index, mean in track.means.items():
            readings[index].append(mean)
    latest = max(tracks, key=lambda track: max(track.means))
    return Track(latest.labels, {index: fmean(means) for index, means in readings.items()}, readings.keys() - active)


def _drop_excess(samples: PodSamples) -> None:
    """Keeps the devices on the pod's node, if any say so. Steps that still have too many are not measured."""
    node = samples.pod.node
    on_node = {device: track for device, track in samples.devices.items() if labels.host_of(track.labels) == node}
    samples.devices = on_node or samples.devices
    for index in samples.steps:
        tracks = [track for track in samples.devices.values() if index in track.means]
        if len(tracks) > samples.pod.devices:
            samples.is_ambiguous = True
            for track in tracks:
                del track.means[index]
