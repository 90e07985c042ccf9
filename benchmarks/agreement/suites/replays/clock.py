"""A trace's own time, which moves on only when Kueue is at rest."""

from dataclasses import dataclass, field
from math import inf

from benchmarks.agreement import manifests
from benchmarks.agreement.cluster import Json


@dataclass(frozen=True)
class Job:
    """A row of a trace."""

    namespace: str
    name: str
    submitted: int
    seconds: int
    pods: int
    priority: int
    requests: dict[str, int]  # of one pod
    topology_request: Json = field(default_factory=dict)

    def workload(self) -> Json:
        pod_set = pod_set_of(self.pods, self.requests, self.topology_request)
        return manifests.workload(self.namespace, self.name, [pod_set], self.priority)


def pod_set_of(pods: int, requests: manifests.Amounts, topology_request: Json) -> Json:
    more = {"topologyRequest": topology_request} if topology_request else {}
    return manifests.pod_set("main", pods, manifests.pod_template(requests), **more)


@dataclass
class Attempt:
    start: int
    flavors: dict[str, str]
    reserved_at: str  # by the real clock. Among victims of one priority and one such second, Kueue goes by UID
    uid: str
    end: int | None = None
    preempted_by: str | None = None  # that job's name


@dataclass
class Clock:
    """One play of a trace, whose jobs are in the order of their arrival."""

    jobs: list[Job]
    now: int = 0
    arrived: int = 0
    attempts: dict[str, list[Attempt]] = field(default_factory=dict)  # by the job's name

    def advance(self) -> tuple[Job, bool] | None:
        """Moves to the next event. Returns its job and whether that ends, or None if nothing is left to happen."""
        ends = {job.name: attempt.start + job.seconds for job in self.jobs if (attempt := self.running(job.name))}
        ending = min((job for job in self.jobs if job.name in ends), key=lambda job: ends[job.name], default=None)
        arriving = self.jobs[self.arrived] if self.arrived < len(self.jobs) else None
        if ending and (arriving is None or ends[ending.name] <= arriving.submitted):
            self.now = ends[ending.name]
            self.attempts[ending.name][-1].end = self.now
            return ending, True
        if arriving is None:
            return None
        self.now = arriving.submitted
        self.arrived += 1
        return arriving, False

    def running(self, name: str) -> Attempt | None:
        return next((each for each in self.attempts.get(name, []) if each.end is None), None)

    def outcome(self, name: str) -> Json:
        """What became of a job, as `queuesight simulate` says it. An admission that is taken back at once is none."""
        admissions = self.attempts.get(name, [])
        attempts = [each for each in admissions if each.end != each.start]
        return {
            "started": attempts[0].start if attempts else None,
            "finished": attempts[-1].end if attempts and attempts[-1].preempted_by is None else None,
            "preemptions": sum(each.preempted_by is not None for each in attempts),
            "attempts": [vars(each) for each in admissions],
        }

    def differs_from(self, other: "Clock") -> bool:
        """Whether two plays of one trace have differed, in the time that both have got through."""
        forks = (fork_of(self.outcome(name), other.outcome(name)) for name in self.attempts | other.attempts)
        return min(forks, default=inf) < min(self.now, other.now)


def fork_of(first: Json, second: Json) -> float:
    """When two outcomes of one job first differ in its start or its finish."""
    times = [run[key] for key in ("started", "finished") if first[key] != second[key] for run in (first, second)]
    return min((float(time) for time in times if time is not None), default=inf)
