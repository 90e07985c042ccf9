"""The demo's Prometheus, which makes up what dcgm-exporter would have said of some pods."""

from collections.abc import Iterator, Sequence
from math import sin
from random import Random
from typing import NamedTuple

from dashboard.records.periods import HOUR
from integrations.usage.pods import GpuPod
from integrations.usage.queries import IDLE_BELOW, Query, Stream, Window

_MEMORY_MIB = {"h100": 81_000, "a100": 81_000, "gb200": 190_000}
_SMALLEST_MEMORY_MIB = 23_000
_LOADING_SECONDS = 240  # at each pod's start
_IDLE = 0.004


class _Habit(NamedTuple):
    """How one job uses its GPUs."""

    busy: float
    works_seconds: float = float("inf")  # after which it does nothing
    memory: float = 0.8


_TODAYS_HABITS = {
    "pretrain-13b": _Habit(0.93, memory=0.94),
    "video-diffusion": _Habit(0.81),
    "asr-multilingual": _Habit(0.38, memory=0.45),  # starved of data
    "fold-batch-12": _Habit(0.74, 9.7 * HOUR, memory=0.62),  # hung, with its queue's other jobs behind it
    "tokenizer-study": _Habit(0.2, 0.6 * HOUR, memory=0.02),
    "detector-v9": _Habit(0.66, 4.8 * HOUR),
    "chat-api": _Habit(0.31, memory=0.9),
}
_UNMEASURED = "rerank-train"
_SHARED = "chat-api"
_USUAL_BUSY = {"language": 0.85, "vision": 0.7, "speech": 0.5, "genomics": 0.55, "search": 0.45, "frontier": 0.75}


class DemoPrometheus:
    """Answers the reader's queries by what they measure. The same job and time always give the same samples."""

    name = "The demo's made-up Prometheus"
    matchers: Sequence[str] = ()

    def __init__(self, pods: Sequence[GpuPod]) -> None:
        self._pods = pods

    def ask(self, query: Query, window: Window) -> list[Stream]:
        if query.measure == "names":
            return []
        return [stream for pod in self._pods for stream in _streams(pod, query, window)]


def _streams(pod: GpuPod, query: Query, window: Window) -> Iterator[Stream]:
    """A series for each of a pod's devices, labelled as under the GPU operator's ServiceMonitor."""
    habit = _habit_of(pod)
    values = _values(pod, habit, query, window) if habit else []
    for index in range(pod.devices if values else 0):
        labels = {
            "namespace": "gpu-operator",
            "pod": f"dcgm-exporter-{pod.node}",
            "exported_namespace": pod.namespace,
            "exported_pod": pod.name,
            "Hostname": pod.node,
            "UUID": f"GPU-{pod.uid}-{index}",
        }
        if pod.holders[0].ref.name == _SHARED:
            labels["vgpu"] = "0"
        yield Stream(labels, values)


def _habit_of(pod: GpuPod) -> _Habit | None:
    """None for a job of which there are no samples."""
    ref = pod.holders[0].ref
    if ref.name in _TODAYS_HABITS:
        return _TODAYS_HABITS[ref.name]
    chance = Random(str(ref))  # noqa: S311
    busy = min(0.95, _USUAL_BUSY.get(ref.namespace, 0.6) * chance.uniform(0.7, 1.25))
    if pod.end is None:
        return None if ref.name == _UNMEASURED else _Habit(busy, memory=chance.uniform(0.4, 0.9))
    if chance.random() < 0.04:
        return None
    hangs = chance.random() < 0.12
    return _Habit(busy, (pod.end - pod.start) * chance.uniform(0.1, 0.7)) if hangs else _Habit(busy)


def _values(pod: GpuPod, habit: _Habit, query: Query, window: Window) -> list[tuple[float, float]]:
    if query.measure in ("memory-used", "memory-free"):
        share = habit.memory if query.measure == "memory-used" else 1 - habit.memory
        mebibytes = share * _MEMORY_MIB.get(pod.node.partition("-")[0], _SMALLEST_MEMORY_MIB)
        return [(window.end, mebibytes)] if pod.end is None else []
    first = max(window.start, pod.start - (pod.start - window.start) % window.step)
    starts = range(first, min(window.end, pod.end or window.end), window.step)
    means = [(float(start + window.step), _busy(habit, start - pod.start)) for start in starts]
    return means if query.measure == "mean" else [(time, mean) for time, mean in means if mean < IDLE_BELOW]


def _busy(habit: _Habit, age: int) -> float:
    """The use so many seconds after a pod's start. It wavers, and dips at each checkpoint."""
    if age >= habit.works_seconds:
        return _IDLE
    is_pausing = age < _LOADING_SECONDS or age % (2 * HOUR) > 2 * HOUR - 300
    return max(0.08, habit.busy * (0.45 if is_pausing else 1 + 0.03 * sin(age / 700) + 0.02 * sin(age / 170)))
