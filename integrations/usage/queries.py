"""What Prometheus is asked. Each query is for the whole cluster, so no name of a pod or a job is ever part of one."""

from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NamedTuple, Protocol

import msgspec

from integrations.usage.endpoint import PrometheusError
from integrations.usage.labels import KEPT_LABELS

IDLE_BELOW = 0.05
NVIDIA_USE = "DCGM_FI_DEV_GPU_UTIL"  # from 0 to 100, and absent under MIG
NVIDIA_ENGINE = "DCGM_FI_PROF_GR_ENGINE_ACTIVE"  # from 0 to 1
AMD_USE = "gpu_gfx_activity"  # from 0 to 100, after a prefix that can be configured
_MEMORY = {
    "memory-used": ("DCGM_FI_DEV_FB_USED", "gpu_used_vram"),
    "memory-free": ("DCGM_FI_DEV_FB_FREE", "gpu_free_vram"),
}
_BY = ",".join(KEPT_LABELS)

Measure = Literal["names", "mean", "idle", "memory-used", "memory-free"]


class Query(NamedTuple):
    measure: Measure
    promql: str


class Window(NamedTuple):
    """A whole number of steps, from `start` up to `end`, in seconds since the epoch."""

    start: int
    end: int
    step: int

    @property
    def steps(self) -> int:
        return (self.end - self.start) // self.step


class Stream(msgspec.Struct, gc=False):
    """One series of an answer. Each value is at the end of the step that it describes."""

    metric: dict[str, str] = {}
    values: list[tuple[float, float]] = []


class OverLimitError(PrometheusError):
    """A query needs more samples than Prometheus will load."""


class Prometheus(Protocol):
    """A real one, or the demo's."""

    name: str  # for messages
    matchers: Sequence[str]  # that pick this cluster's series

    def ask(self, query: Query, window: Window) -> list[Stream]:
        """Evaluates a query at the end of each step. Raises PrometheusError."""
        ...


class Queries(NamedTuple):
    """Writes the queries for steps of one length."""

    matchers: Sequence[str]
    step: int
    amd_prefixes: Sequence[str] = ()

    def amd_names(self) -> Query:
        """Finds AMD's prefixes. Other queries cannot match by pattern: they drop the name, and two would clash."""
        pattern = f'__name__=~"[a-zA-Z0-9_]*{AMD_USE}"'
        return Query("names", f"count by (__name__) (last_over_time({self._samples('', pattern)}))")

    def mean(self) -> Query:
        """Each device's mean use, from 0 to 1. NaN, and the huge numbers that stand for no reading, are left out."""
        return Query("mean", self._use(lambda samples, scale: f"avg_over_time({samples}) / {scale} >= 0 <= 1.01"))

    def idle(self) -> Query:
        """The steps in which all of a device's samples were low. So whatever is missing from an answer is not idle."""
        peaks = self._use(lambda samples, scale: f"max_over_time({samples}) / {scale} >= 0")
        return Query("idle", f"({peaks}) < {IDLE_BELOW}")

    def memory(self, measure: Literal["memory-used", "memory-free"]) -> Query:
        """Each device's latest figure in MiB, which AMD's manual calls MB."""
        nvidia, amd = _MEMORY[measure]
        names = [nvidia, *(prefix + amd for prefix in self.amd_prefixes)]
        return Query(measure, _first_of(f"last_over_time({self._samples(name)}) >= 0 < 1e8" for name in names))

    def _use(self, over_time: Callable[[str, int], str]) -> str:
        scales = {self._samples(NVIDIA_USE, 'GPU_I_ID=""'): 100, self._samples(NVIDIA_ENGINE): 1}
        scales |= {self._samples(prefix + AMD_USE): 100 for prefix in self.amd_prefixes}
        return _first_of(over_time(samples, scale) for samples, scale in scales.items())

    def _samples(self, name: str, *matchers: str) -> str:
        # With the offset, a sample on the edge of two steps is in the later one only, in Prometheus 2 and 3 alike.
        return f"{name}{{{','.join((*matchers, *self.matchers))}}}[{self.step}s] offset 1ms"


def _first_of(expressions: Iterable[str]) -> str:
    """For each device and pod, the first of the expressions that has a value."""
    return " or ".join(f"max by ({_BY}) ({expression})" for expression in expressions)
