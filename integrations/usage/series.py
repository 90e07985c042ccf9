"""One job's use of its GPUs over time. Times are whole seconds since the epoch."""

from operator import mul
from typing import NamedTuple

import msgspec

FULLY_BUSY = 1000
GAP_SECONDS = 600  # without samples, as while an exporter restarts, that do not end a stretch of idleness

# What all of a job's devices did in one step.
NO_SAMPLES = 0
PARTLY_IDLE = 1  # those that were measured were idle, but some were not measured
IDLE = 2
ACTIVE = 3


class Use(NamedTuple):
    """Device-seconds: those that had samples, and the part of them in which the devices worked."""

    measured: float = 0
    used: float = 0

    def plus(self, more: "Use") -> "Use":
        return Use(self.measured + more.measured, self.used + more.used)

    def times(self, share: float) -> "Use":
        return Use(self.measured * share, self.used * share)

    @property
    def busy(self) -> float | None:
        """The mean use, from 0 to 1, or None if nothing was measured."""
        return self.used / self.measured if self.measured else None


class Series(msgspec.Struct, array_like=True, gc=False):
    """Three lists with a value for each step from `start`.

    They are small whole numbers, so that a day's series is stored in about a kilobyte.
    """

    start: int
    step: int
    devices: list[int]  # how many had samples
    busy: list[int]  # their mean use, up to FULLY_BUSY
    states: list[int]

    @classmethod
    def empty(cls, start: int, end: int, step: int) -> "Series":
        """A series without samples, that reaches at least to `end`."""
        length = -((start - end) // step)
        return cls(start, step, [0] * length, [0] * length, [NO_SAMPLES] * length)

    @property
    def end(self) -> int:
        return self.start + self.step * len(self.states)

    def within(self, start: int, end: int) -> "Series":
        """The steps between two times, each of which is at the edge of a step."""
        start = max(start, self.start)
        steps = slice((start - self.start) // self.step, max(0, (end - self.start) // self.step))
        return Series(start, self.step, self.devices[steps], self.busy[steps], self.states[steps])

    def extend(self, later: "Series") -> None:
        """Appends a series that starts no sooner than this one ends."""
        gap = [0] * ((later.start - self.end) // self.step)
        self.devices += gap + later.devices
        self.busy += gap + later.busy
        self.states += [NO_SAMPLES] * len(gap) + later.states

    def updated(self, newer: "Series") -> "Series":
        """A series that covers both. Where the newer has no samples, this one's stay: Prometheus forgets old ones."""
        joined = Series.empty(min(self.start, newer.start), max(self.end, newer.end), self.step)
        first = (self.start - joined.start) // self.step
        steps = slice(first, first + len(self.states))
        joined.devices[steps] = self.devices
        joined.busy[steps] = self.busy
        joined.states[steps] = self.states
        newer_steps = zip(newer.devices, newer.busy, newer.states, strict=True)
        for index, (devices, busy, state) in enumerate(newer_steps, (newer.start - joined.start) // self.step):
            if devices:
                joined.devices[index] = devices
                joined.busy[index] = busy
                joined.states[index] = state
        return joined

    def idle_since(self, now: int) -> int | None:
        """From when all devices have been idle. It is `now` if one is active, and None if that is not known."""
        states = bytes(self.states).replace(bytes([PARTLY_IDLE]), bytes([NO_SAMPLES]))
        known = states.rstrip(bytes([NO_SAMPLES]))
        if not known or now - (self.start + len(known) * self.step) > GAP_SECONDS:
            return None
        if known[-1] == ACTIVE:
            return now
        long_gap = bytes([NO_SAMPLES]) * (GAP_SECONDS // self.step + 1)
        last_break = max(known.rfind(ACTIVE), known.rfind(long_gap))
        return self.start + known.index(IDLE, last_break + 1) * self.step

    def use_between(self, start: int, end: int, most_devices: int) -> Use:
        """What was measured and used from one second to another, of no more devices at a time than `most_devices`."""
        start = max(start, self.start)
        end = min(end, self.end)
        if start >= end:
            return Use()
        first, seconds_before = divmod(start - self.start, self.step)
        last, last_second = divmod(end - 1 - self.start, self.step)
        seconds_after = self.step - 1 - last_second
        devices = self.devices[first : last + 1]
        busy = self.busy[first : last + 1]
        if max(devices) > most_devices:
            devices = [min(count, most_devices) for count in devices]
        first_left_out = devices[0] * seconds_before
        last_left_out = devices[-1] * seconds_after
        measured = sum(devices) * self.step - first_left_out - last_left_out
        used = sum(map(mul, devices, busy)) * self.step - first_left_out * busy[0] - last_left_out * busy[-1]
        return Use(measured, used / FULLY_BUSY)
