"""Plays traces on a running Kueue, all at once, in rounds.

In a round, each play that is at rest takes its next event, and then a canary passes through Kueue. A play is at rest
once none of its jobs has started or stopped for a whole round, and for QUIET_SECONDS. So the times that Kueue orders
by, which are whole seconds, differ from one event to the next.
"""

import queue
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from benchmarks.agreement import manifests
from benchmarks.agreement.cluster import KUEUE, ApiError, Cluster, Json, in_parallel, key_of
from benchmarks.agreement.settling import QUIET_SECONDS, condition, holds_quota, preemptor_of
from benchmarks.agreement.suites.replays.clock import Attempt, Clock
from integrations.cluster.errors import QueuesightError

CANARY = "agreement-replay-canary"
CANARY_CYCLES = 24  # more than it takes to try each waiting job of a queue
RELEASE_SECONDS = 0.2  # long enough for all the victims of one preemption to be marked
MOST_RESTLESS_ROUNDS = 12
PATIENCE_SECONDS = 120


@dataclass
class Play:
    """A trace being played, in namespaces of its own."""

    clock: Clock
    idle_rounds: int = 0  # before it begins
    restless_rounds: int = 0
    has_changed: bool = False  # in this round
    changed_at: float = 0  # by the monotonic clock, when it last changed or took an event
    is_over: bool = False
    is_complete: bool = False  # not if it was interrupted, differed from its twin, or was in a loop of preemptions
    names: dict[str, str] = field(default_factory=dict)  # of its Workloads, by UID

    def note_change(self) -> None:
        self.has_changed = True
        self.changed_at = time.monotonic()


class Player:
    def __init__(self, cluster: Cluster, twins: Sequence[tuple[Play, Play]]) -> None:
        self._cluster = cluster
        self._twins = twins
        self._plays = [play for pair in twins for play in pair]
        self._by_namespace = {job.namespace: play for play in self._plays for job in play.clock.jobs}
        self._updates: queue.SimpleQueue[Json | QueuesightError] = queue.SimpleQueue()
        self._workloads: dict[str, Json] = {}  # the latest version of each, by namespace/name
        self._victims: dict[str, float] = {}  # those that still hold quota, and when each was seen to be evicted
        self._is_playing = True

    def play(self) -> None:
        threading.Thread(target=self._watch, daemon=True).start()
        try:
            self._set_up_canary()
            rounds = 0
            while not all(play.is_over for play in self._plays):
                rounds += 1
                in_parallel(self._step, [play for play in self._plays if not play.is_over])
                in_parallel(self._stop, self._forked())
                self._pass_canary(rounds)
        finally:
            self._is_playing = False

    def _step(self, play: Play) -> None:
        has_victims = any(self._by_namespace[key.partition("/")[0]] is play for key in self._victims)
        play.restless_rounds = play.restless_rounds + 1 if play.has_changed or has_victims else 0
        play.has_changed = False
        if play.restless_rounds > MOST_RESTLESS_ROUNDS:
            self._stop(play)
        elif play.idle_rounds:
            play.idle_rounds -= 1
        elif not play.restless_rounds and time.monotonic() - play.changed_at > QUIET_SECONDS:
            self._take_next_event(play)
            play.changed_at = time.monotonic()

    def _forked(self) -> list[Play]:
        """The plays of which nothing more would be scored."""
        pairs = [(first, second) for first, second in self._twins if first.clock.differs_from(second.clock)]
        return [play for pair in pairs for play in pair if not play.is_over]

    def _stop(self, play: Play) -> None:
        """Deletes what is left of a play, so that it does not keep Kueue busy."""
        play.is_over = True
        for job in play.clock.jobs[: play.clock.arrived]:
            if play.clock.outcome(job.name)["finished"] is None:
                self._cluster.delete(job.workload())

    def _take_next_event(self, play: Play) -> None:
        event = play.clock.advance()
        if event is None:
            play.is_complete = True
            self._stop(play)
            return
        job, ends = event
        if ends:
            self._cluster.delete(job.workload())
        else:
            play.names[self._cluster.create(job.workload())["metadata"]["uid"]] = job.name

    def _set_up_canary(self) -> None:
        """Makes a full queue, at whose front stand Workloads that never fit. Each costs the scheduler a cycle."""
        group = manifests.resource_group({CANARY: {"cpu": 1}})
        objects = [manifests.namespace(CANARY), manifests.flavor(CANARY), manifests.cluster_queue(CANARY, [group])]
        objects.append(manifests.local_queue(CANARY, CANARY))
        objects += [_canary_workload(f"too-large-{index}", 2 + index, 1) for index in range(CANARY_CYCLES)]
        for item in (*objects, _canary(0)):
            self._cluster.create(item)
        self._follow_until(_canary(0), holds_quota)

    def _pass_canary(self, number: int) -> None:
        """Returns once Kueue has retried its parked Workloads, and has then run CANARY_CYCLES cycles."""
        self._cluster.create(_canary(number))
        self._follow_until(_canary(number), lambda workload: bool(workload.get("status", {}).get("conditions")))
        self._cluster.delete(_canary(number - 1))
        self._follow_until(_canary(number), holds_quota)

    def _watch(self) -> None:
        try:
            for workload in self._cluster.watch(KUEUE, "Workload", lambda: self._is_playing):
                self._updates.put(workload)
        except QueuesightError as error:
            self._updates.put(error)

    def _follow_until(self, canary: Json, is_done: Callable[[Json], bool]) -> None:
        """Notes what Kueue does, and takes victims' quota back, until the canary has got so far."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not is_done(self._workloads.get(key_of(canary), {})):
            if time.monotonic() > deadline:
                raise QueuesightError(f"Gave up after {PATIENCE_SECONDS} s of waiting for Kueue's scheduler.")
            if self._updates.empty():
                self._release_victims()
            try:
                update = self._updates.get(timeout=RELEASE_SECONDS / 2)
            except queue.Empty:
                continue
            if isinstance(update, QueuesightError):
                raise update
            self._note(update)

    def _note(self, workload: Json) -> None:
        key = key_of(workload)
        metadata = workload["metadata"]
        was_holding = holds_quota(self._workloads.get(key, {}))
        self._workloads[key] = workload
        play = self._by_namespace.get(metadata["namespace"])
        if play is None or play.is_over:
            return
        clock = play.clock
        reserved = condition(workload, "QuotaReserved")
        if reserved and not was_holding:
            flavors = workload["status"]["admission"]["podSetAssignments"][0]["flavors"]
            attempt = Attempt(clock.now, flavors, reserved["lastTransitionTime"], metadata["uid"])
            clock.attempts.setdefault(metadata["name"], []).append(attempt)
            play.note_change()
        if condition(workload, "Evicted") and (running := clock.running(metadata["name"])):
            running.end = clock.now
            running.preempted_by = play.names.get(preemptor_of(workload), "")
            self._victims[key] = time.monotonic()
            play.note_change()

    def _release_victims(self) -> None:
        """Releases all the victims of each play in which one is due."""
        plays = {key: self._by_namespace[key.partition("/")[0]] for key in self._victims}
        due = {id(plays[key]) for key, seen in self._victims.items() if time.monotonic() - seen > RELEASE_SECONDS}
        keys = [key for key, play in plays.items() if id(play) in due]
        if keys:
            in_parallel(self._release, keys)

    def _release(self, key: str) -> None:
        """Does what Kueue does for an evicted Workload once its job has no pods left."""
        workload = self._workloads[key]
        conditions = {each["type"]: each for each in workload["status"]["conditions"]}
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        for name, status, reason in (
            ("QuotaReserved", "False", "Pending"),
            ("Admitted", "False", "NoReservation"),
            ("Requeued", "True", "Preempted"),
        ):
            conditions[name] = {"type": name, "status": status, "reason": reason, "lastTransitionTime": now}
            conditions[name]["message"] = "Its pods have stopped"
        patch = {
            "metadata": {"resourceVersion": workload["metadata"]["resourceVersion"]},
            "status": {"admission": None, "conditions": list(conditions.values())},
        }
        try:
            self._cluster.patch(workload, patch, "status")
        except ApiError as error:
            if error.status == 409:  # the watch will bring the newer version
                return
            if error.status != 404:  # its play was stopped
                raise
        self._by_namespace[workload["metadata"]["namespace"]].note_change()
        del self._victims[key]


def _canary(number: int) -> Json:
    """Each has a priority of its own, since Kueue parks a Workload untried if one like it did not fit."""
    return _canary_workload(f"canary-{number}", 1, -number)


def _canary_workload(name: str, cpus: int, priority: int) -> Json:
    pod_set = manifests.pod_set("main", 1, manifests.pod_template({"cpu": cpus}))
    return manifests.workload(CANARY, name, [pod_set], priority)
