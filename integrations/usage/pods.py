"""The pods that hold GPUs, and whose they are. Times are whole seconds since the epoch."""

from integrations.report import Ref, Row


class Holder(Row, frozen=True):
    """A job that a pod's use counts for."""

    key: str  # as in the report, unless no scheduler here manages the job
    ref: Ref
    managed: bool = True
    queue: str = ""
    submitter: str = ""


class GpuPod(Row, frozen=True):
    """A pod that runs, or ran, with GPUs."""

    uid: str
    namespace: str
    name: str
    node: str
    devices: int  # 0 if it has claims whose size is not known
    start: int
    holders: tuple[Holder, ...]  # one for each scheduler that has it
    end: int | None = None
    sliced: bool = False  # its node shares each GPU among several pods
    claims: bool = False  # its devices come through DRA
