"""Searches for what to buy and what to move, within a time. Every item is proved by a replay."""

import gc
import time
from collections.abc import Sequence
from typing import NamedTuple

from dashboard.planning import candidates
from dashboard.planning.comparing import overdrawn, quota_cost
from dashboard.planning.gains import clear_gain, delays
from dashboard.planning.pressure import Pressure
from dashboard.records.periods import HOUR
from dashboard.records.plans import NOTABLE_SHARE, Advice, Curve, Move, Outcome, Point, outcomes
from dashboard.records.prices import Cost
from dashboard.replay.accounting import percentile
from dashboard.replay.past import Past
from dashboard.replay.replayer import Replayer
from dashboard.replay.results import Replay
from integrations.cluster.errors import QueuesightError
from integrations.kueue.planning.draft import Drafted, drafted
from integrations.kueue.planning.steps import AddQuota, Hardware, MoveQuota, Step
from integrations.kueue.state import State
from integrations.progress import TimeIsUp, begin_step

STEPS = ("baseline", "curves", "moves")
MOST_MOVES = 5
_NO_WAIT_SECONDS = 60  # a curve ends once it is this low


class _Trial(NamedTuple):
    draft: Drafted
    replay: Replay
    gain: int  # seconds, or 0 if it may be noise


def advise(state: State, past: Past, seconds: float) -> Advice:
    begin_step("baseline")
    return _Search(state, past, seconds).advice()


class _Search:
    def __init__(self, state: State, past: Past, seconds: float) -> None:
        self._began = time.monotonic()
        self._seconds = seconds
        self._state = state
        self._past = past
        self._replayer = Replayer(state, past)
        self._baseline = self._replayer.baseline
        self._delays = delays(self._baseline, past.period)
        self._pressure = Pressure(state, self._baseline, past.period)

    def advice(self) -> Advice:
        trust = self._replayer.trust
        if trust.verdict == "far":
            return Advice(trust)
        flavors = self._pressure.pressed_flavors()
        begin_step("curves")
        curves = [curve for flavor in flavors if (curve := self._curve(flavor))]
        begin_step("moves")
        steps = candidates.moves(self._pressure)
        moves, tried = self._moves(steps)
        drawn = {curve.flavor for curve in curves}
        return Advice(
            trust=trust,
            curves=curves,
            calm_flavors=self._pressure.calm_flavors(),
            unreached_flavors=[flavor for flavor in flavors if flavor not in drawn],
            moves=moves,
            moves_tried=tried,
            moves_untried=len(steps) - tried,
        )

    def _try(self, steps: Sequence[Step], share_of_time: float) -> _Trial | None:
        """None for steps that cannot be made. Raises TimeIsUp once that share of the search's time has passed."""
        if time.monotonic() - self._began >= self._seconds * share_of_time:
            raise TimeIsUp
        try:
            draft = drafted(self._state, steps)
        except QueuesightError:
            return None
        if overdrawn(self._state, draft.state, self._past):
            return None
        replay = self._replayer.replay(draft.state)
        gc.collect(0)  # a run has the collector off, and each replay leaves its schedulers behind
        period = self._past.period
        return _Trial(draft, replay, clear_gain(self._baseline, self._delays, delays(replay, period), period))

    def _curve(self, flavor: str) -> Curve | None:
        """None if there was no time for even one point. Curves may take half of the time."""
        queues = self._pressure.queues_with(flavor)
        points = [self._point(self._baseline, queues, [], Cost(), is_clear=False)]
        hardware: dict[int, Hardware | None] = {}
        is_whole = True
        for steps in candidates.purchases(self._pressure, flavor):
            try:
                trial = self._try(steps, share_of_time=0.5)
            except TimeIsUp:
                is_whole = False
                break
            if trial is None:
                break
            cost = quota_cost(self._state, trial.draft.state, self._past)
            point = self._point(trial.replay, queues, steps, cost, is_clear=trial.gain > 0)
            points.append(point)
            hardware[point.added] = next((each for each in trial.draft.hardware if each.flavor == flavor), None)
            if point.p95_wait < _NO_WAIT_SECONDS:
                break
        if len(points) == 1 and not is_whole:
            return None
        best = _best(points)
        resource = self._pressure.resources[flavor]
        return Curve(flavor, resource, queues, points, best, hardware[best.added] if best else None, is_whole)

    def _point(self, replay: Replay, queues: list[str], steps: list[AddQuota], cost: Cost, *, is_clear: bool) -> Point:
        wanted = set(queues)
        jobs = zip(self._baseline.simulation.courses, replay.waits, strict=True)
        waits = sorted(wait for course, wait in jobs if wait is not None and course.queue in wanted)
        return Point(
            added=sum(step.amount for step in steps),
            steps=list(steps),
            p95_wait=percentile(waits, 0.95, len(waits)) or 0,
            waited_hours=sum(waits) / HOUR,
            cost=cost,
            is_clear=is_clear,
        )

    def _moves(self, steps: Sequence[Step]) -> tuple[list[Move], int]:
        """The best moves, and how many of the steps were tried."""
        proved: list[tuple[int, Move]] = []
        tried = 0
        for step in steps:
            try:
                trial = self._try([step], share_of_time=1)
            except TimeIsUp:
                break
            tried += 1
            if trial and trial.gain and (move := self._move(trial)):
                proved.append((trial.gain, move))
        best_by_aim: dict[object, Move] = {}
        for _, move in sorted(proved, key=lambda each: -each[0]):
            best_by_aim.setdefault(_aim_of(move), move)
        return list(best_by_aim.values())[:MOST_MOVES], tried

    def _move(self, trial: _Trial) -> Move | None:
        """None if no queue's own figures show the gain, or if it strands jobs, which is no price but a fault."""
        before = self._baseline.summary
        after = trial.replay.summary
        total = Outcome("", before.total, after.total)
        queues = [outcome for outcome in outcomes(before.queues, after.queues) if outcome.fate != "same"]
        is_shown = total.saved_hours > 0 and any(outcome.moved(-1) and outcome.saved_hours > 0 for outcome in queues)
        strands_jobs = _stuck_count(trial.replay) > _stuck_count(self._baseline)
        return Move(trial.draft.made, total, queues) if is_shown and not strands_jobs else None


def _best(points: list[Point]) -> Point | None:
    """Of the purchases that clearly cut the 95th percentile, the one that cuts it most for each unit."""
    today = points[0].p95_wait
    least_cut = max(_NO_WAIT_SECONDS, today * NOTABLE_SHARE)
    helpful = [point for point in points if point.is_clear and today - point.p95_wait >= least_cut]
    return max(helpful, key=lambda point: (today - point.p95_wait) / point.added, default=None)


def _aim_of(move: Move) -> object:
    """Moves with the same aim are alternatives, of which one is enough."""
    step = move.made[0].step
    return (step.queue, step.flavor) if isinstance(step, MoveQuota) else step


def _stuck_count(replay: Replay) -> int:
    return sum(len(group.names) for group in replay.stuck)
