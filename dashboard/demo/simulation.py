"""A made-up workload on a small scheduler of its own: queues that lend, borrow and preempt, and days and nights."""

import heapq
import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from math import exp, inf, log, pi, sin
from typing import NamedTuple

from msgspec.structs import replace

from dashboard.records.periods import DAY, HOUR, moment
from integrations.activity import Eviction, Sighting, wanted
from integrations.cluster.quantity import Amounts
from integrations.report import Ask, Blocker, Job, Policy, Queue, Quota, Ref


class Family(NamedTuple):
    name: str
    size: int
    median_seconds: float
    spread: float = 0.6  # of the logarithm of its run time
    priority: int = 0
    weight: float = 1
    limit_seconds: int | None = None
    mistaken: float = 0  # the share that match no flavor, and wait until their owner gives up


@dataclass
class Team:
    queue: str
    namespace: str
    resource: str
    nominal: dict[str, int]  # by flavor, in the order that they are tried
    families: Sequence[Family]
    load: float  # demand, as a share of its quota
    beside: dict[str, float] = field(default_factory=dict)  # other resources, for each unit of its own
    pool: str = ""
    borrowing_limit: dict[str, int] = field(default_factory=dict)
    lending_limit: dict[str, int] = field(default_factory=dict)
    strict: bool = False
    reclaims: bool = False


class Booking(NamedTuple):
    """Quota that is kept free from a moment on."""

    at: int
    queue: str
    flavor: str
    amount: int


@dataclass(eq=False)
class _Run:
    team: Team
    family: Family
    seconds: int
    seen: Sighting
    hopeless: bool
    since: int
    flavor: str = ""


class Simulation:
    """`sightings` gathers every version of every job. With `until`, all have ended by then."""

    def __init__(
        self, teams: Sequence[Team], start: int, seed: int, *, until: float = inf, bookings: Sequence[Booking] = ()
    ) -> None:
        self.teams, self.now, self.sightings = teams, start, list[Sighting]()
        self._rng, self._until, self._bookings = random.Random(seed), until, bookings  # noqa: S311
        self._events: list[tuple[int, int, Callable[[], None]]] = []
        self._serial, self._numbers = count(1), count(1)
        self._waiting: dict[str, list[_Run]] = {team.queue: [] for team in teams}
        self._running: dict[str, list[_Run]] = {team.queue: [] for team in teams}
        self._used: Counter[tuple[str, str]] = Counter()
        self._peers = {t.queue: [u for u in teams if u is t or (t.pool and u.pool == t.pool)] for t in teams}
        for team in teams:
            self._expect(team)

    def run(self, until: int) -> list[Sighting]:
        """What happened since the last call."""
        while self._events and self._events[0][0] <= until:
            self.now, _, happen = heapq.heappop(self._events)
            happen()
        self.now, seen, self.sightings = until, self.sightings, []
        return seen

    def _at(self, time: float, happen: Callable[[], None]) -> None:
        heapq.heappush(self._events, (max(self.now, int(time)), next(self._serial), happen))

    def _expect(self, team: Team) -> None:
        weights = sum(each.weight for each in team.families)
        work = sum(f.weight * f.size * f.median_seconds * exp(f.spread**2 / 2) for f in team.families) / weights
        due = self.now + self._rng.expovariate(1.6 * team.load * sum(team.nominal.values()) / work)
        if due < self._until - HOUR:
            self._at(due, lambda: self._arrive(team))

    def _arrive(self, team: Team) -> None:
        self._expect(team)
        busy = (0.7 + 0.3 * sin(2 * pi * (self.now % DAY / DAY - 0.33))) * (
            0.6 if moment(self.now).weekday() > 4 else 1
        )
        if self._rng.random() > busy:
            return
        [family] = self._rng.choices(team.families, [each.weight for each in team.families])
        name = f"{family.name}-{next(self._numbers)}"
        requests = {team.resource: family.size, **{name: int(n * family.size) for name, n in team.beside.items()}}
        seen = Sighting(
            f"simulated-{name}",
            Ref(team.namespace, "Job", name),
            self.now,
            f"job-{name}",
            queue=team.queue,
            priority=family.priority,
            requests=requests,
            limit_seconds=family.limit_seconds,
        )
        seconds = min(self._rng.lognormvariate(log(family.median_seconds), family.spread), family.limit_seconds or inf)
        run = _Run(team, family, max(30, int(seconds)), seen, self._rng.random() < family.mistaken, self.now)
        if self.now > self._until - 2 * DAY and not any(self._fits(run, flavor) for flavor in team.nominal):
            return  # what is booked stands for this demand
        self._join(run)
        patience = self._rng.uniform(1, 6) * HOUR if run.hopeless else self._rng.uniform(1, 4) * DAY
        self._at(min(self.now + patience, self._until - 60), lambda: self._give_up(run))
        self._schedule(team)

    def _join(self, run: _Run) -> None:
        line = self._waiting[run.team.queue]
        line.append(run)
        line.sort(key=lambda each: (-each.family.priority, each.seen.created))

    def _tell(self, run: _Run, **changes: object) -> None:
        run.seen = replace(run.seen, version=next(self._serial), written_at=self.now, **changes)
        self.sightings.append(run.seen)

    def _give_up(self, run: _Run) -> None:
        if run in self._waiting[run.team.queue]:
            self._waiting[run.team.queue].remove(run)
            self._tell(run, deleted_at=self.now)
            self._schedule(run.team)

    def available(self, team: Team, flavor: str, until: float = 0) -> int:
        def spare(each: Team) -> int:
            booked = (b.amount for b in self._bookings if b.at < until and (b.queue, b.flavor) == (each.queue, flavor))
            return each.nominal.get(flavor, 0) - self._used[each.queue, flavor] - sum(booked)

        def offered(each: Team) -> int:
            kept = max(0, each.nominal.get(flavor, 0) - each.lending_limit.get(flavor, 10**18))
            return min(spare(each), each.nominal.get(flavor, 0) - kept)

        others = sum(offered(each) for each in self._peers[team.queue] if each is not team)
        return max(0, spare(team) + min(others, team.borrowing_limit.get(flavor, others)))

    def _schedule(self, changed: Team) -> None:
        """Queues that are within their own quota go first."""
        peers = self._peers[changed.queue]
        for team in sorted(peers, key=lambda t: sum(self._used[t.queue, f] - n for f, n in t.nominal.items())):
            blocked = False
            for run in list(self._waiting[team.queue]):
                fits = [] if run.hopeless else [f for f in team.nominal if self._fits(run, f)]
                flavor = "" if blocked or run.hopeless else next(iter(fits), "") or self._reclaim(run)
                if flavor:
                    self._start(run, flavor)
                    continue
                cause = "no-matching-flavor" if run.hopeless else "behind-head" if fits else "quota-exhausted"
                if cause != run.seen.cause:
                    wants = wanted(run.seen.requests, (), None if run.hopeless else self._queue(team))
                    short = (team.resource,) if cause == "quota-exhausted" else ()
                    self._tell(run, cause=cause, wants=wants, short=short)
                blocked |= team.strict and not run.hopeless

    def _fits(self, run: _Run, flavor: str) -> bool:
        late = self.now > self._until - 120
        return not late and run.family.size <= self.available(run.team, flavor, self.now + run.seconds)

    def _reclaim(self, run: _Run) -> str:
        """Takes back its own quota from the latest borrowers, if that makes it fit."""
        team = run.team
        for flavor, nominal in team.nominal.items() if team.reclaims else ():
            if self._used[team.queue, flavor] + run.family.size > nominal:
                continue
            holders = (each for peer in self._peers[team.queue] for each in self._running[peer.queue])
            victims = []
            for each in sorted((each for each in holders if each.flavor == flavor), key=lambda each: -each.since):
                if not self._fits(run, flavor) and self._used[each.team.queue, flavor] > each.team.nominal[flavor]:
                    self._used[each.team.queue, flavor] -= each.family.size
                    victims.append(each)
            enough = self._fits(run, flavor)
            for each in victims:
                self._used[each.team.queue, flavor] += each.family.size
                if enough:
                    self._preempt(each, run)
            if enough:
                return flavor
        return ""

    def _preempt(self, run: _Run, by: _Run) -> None:
        self._release(run)
        run.seconds = max(30, run.seconds - (self.now - run.since) // 2)  # it had a checkpoint
        run.since = self.now
        self._join(run)
        self._tell(
            run,
            holds=(),
            reserved_at=None,
            admitted_at=None,
            released_at=self.now,
            was_evicted=True,
            eviction=Eviction(self.now, "Preempted", True, by.seen.ref),
            preemptions=run.seen.preemptions + 1,
            cause="quota-exhausted",
            wants=wanted(run.seen.requests, (), self._queue(run.team)),
            short=(run.team.resource,),
        )
        self._at(min(self.now + 4 * DAY, self._until - 60), lambda: self._give_up(run))

    def _start(self, run: _Run, flavor: str) -> None:
        self._waiting[run.team.queue].remove(run)
        self._running[run.team.queue].append(run)
        self._used[run.team.queue, flavor] += run.family.size
        run.flavor, run.since = flavor, self.now
        holds = (Ask(flavor, run.seen.requests),)
        self._tell(run, holds=holds, reserved_at=self.now, admitted_at=self.now, cause="", eviction=None)
        attempt = run.seen.version
        self._at(min(self.now + run.seconds, self._until - 90), lambda: self._finish(run, attempt))

    def _release(self, run: _Run) -> None:
        self._running[run.team.queue].remove(run)
        self._used[run.team.queue, run.flavor] -= run.family.size
        run.flavor = ""

    def _finish(self, run: _Run, attempt: int) -> None:
        if run.seen.version == attempt:
            self._release(run)
            outcome = "Failed" if self._rng.random() < 0.08 else "Succeeded"
            self._tell(run, finished_at=self.now, outcome=outcome, deleted_at=self.now)
            self._schedule(run.team)

    def _queue(self, team: Team) -> Queue:
        def quota(flavor: str, resource: str, scale: float) -> Quota:
            pool = sum(each.nominal.get(flavor, 0) for each in self._peers[team.queue])
            most = min(pool, team.nominal[flavor] + team.borrowing_limit.get(flavor, pool))
            amounts = team.nominal[flavor], self._used[team.queue, flavor], self.available(team, flavor), most
            nominal, used, available, potential = (int(amount * scale) for amount in amounts)
            return Quota(flavor, resource, nominal, used, available, potential)

        scales = {team.resource: 1, **team.beside}
        quotas = tuple(quota(flavor, *each) for flavor in team.nominal for each in scales.items())
        order = Policy("order", "StrictFIFO" if team.strict else "BestEffortFIFO")
        line = tuple(run.seen.key for run in self._waiting[team.queue])
        return Queue(team.queue, parent=team.pool, quotas=quotas, policies=(order,), order=line)

    def queues(self) -> list[Queue]:
        return [self._queue(team) for team in self.teams]

    def jobs(self) -> Iterator[tuple[Job, Sighting]]:
        """Those that are waiting or running now, as a report would have them."""
        for run in (each for line in (*self._waiting.values(), *self._running.values()) for each in line):
            seen = run.seen
            asked: Amounts = seen.requests
            job = Job(
                seen.key,
                seen.ref,
                "running" if run.flavor else "waiting",
                moment(seen.created),
                moment(run.since),
                seen.workload,
                queue=seen.queue,
                priority=seen.priority,
                requests=asked,
                asks=() if run.flavor else tuple(Ask(flavor, asked) for flavor in run.team.nominal),
                holds=seen.holds,
                blockers=(Blocker(seen.cause, "owner" if run.hopeless else "wait"),) if seen.cause else (),
            )
            yield job, seen
