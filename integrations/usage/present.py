"""What a running job's GPUs are doing."""

from typing import Literal

from integrations.report import Ref, Row

# Why it is not known whether a job's GPUs are idle now.
Unknown = Literal[
    "",
    "unread",  # Prometheus has not answered lately
    "starting",  # its pods are too new to have samples
    "no-samples",  # its nodes have no recent samples
    "unnamed",  # they have, but those do not name its pods
    "partly",  # only some of its devices have samples, and those are idle
    "shared",  # its GPU is time-sliced, and the exporter names another of that GPU's pods
    "partition",  # AMD's exporter measures only the first partition of a GPU
    "claims",  # its devices come through DRA, whose pods NVIDIA's exporter names only if told to
    "ambiguous",  # more devices name its pods than they hold, as when clusters share a store
]


class PresentUse(Row, frozen=True):
    """One job whose running pods hold GPUs. Times are whole seconds since the epoch."""

    key: str  # as in the report, unless no scheduler here manages the job
    ref: Ref
    devices: int  # that its running pods hold
    started: int  # when the first of those pods did
    at: int  # the time that this describes
    managed: bool = True  # it has a row in the report
    queue: str = ""
    submitter: str = ""
    busy: float | None = None  # the mean from 0 to 1, since `started` and over at most a day
    idle_seconds: int | None = None  # for how long all its devices have been under 5%. 0 if one is not
    memory_bytes: int | None = None  # in use now, on all its devices together
    memory_total_bytes: int | None = None
    shared: bool = False  # other pods may use the same GPUs, so the figures may include their work
    unknown: Unknown = ""  # set exactly when `idle_seconds` is None

    @property
    def idle_since(self) -> int | None:
        return self.at - self.idle_seconds if self.idle_seconds else None

    @property
    def idle_device_seconds(self) -> int:
        return self.devices * (self.idle_seconds or 0)

    @property
    def rank(self) -> tuple[int, bool, float, Ref]:
        """A sort key: the most idle GPU-hours first, then the most GPUs' worth unused, and last the unmeasured."""
        unused = 0 if self.busy is None else self.devices * (1 - self.busy)
        return -self.idle_device_seconds, self.busy is None, -unused, self.ref
