"""The questions and results of plans and of advice, as they are stored. docs/simulation.md defines their figures."""

from typing import Literal

import msgspec

from dashboard.records.prices import Cost
from dashboard.records.replays import Figures, Summary, Trust
from integrations.kueue.planning.differences import Difference
from integrations.kueue.planning.steps import Hardware, Made, Step

Fate = Literal["worse", "mixed", "better", "same"]
FATES: tuple[Fate, ...] = ("worse", "mixed", "better", "same")  # in the order in which they are shown

WAITS = ("p95_wait", "median_wait", "mean_wait", "not_started")
LOSSES = ("lost_hours", "preemptions")
NOTABLE_SHARE = 0.1  # of the larger value


class PlanQuestion(msgspec.Struct):
    start: int
    end: int
    steps: list[Step] = []
    manifests: str = ""  # which are applied first


class Stranded(msgspec.Struct):
    """Jobs of one LocalQueue that could start with no change, and never can with it."""

    namespace: str
    cause: str
    count: int
    names: list[str]  # of the first few


class PlanResult(msgspec.Struct):
    made: list[Made]
    hardware: list[Hardware]
    notes: list[str]  # about the manifests
    differences: list[Difference]
    trust: Trust  # which has the figures with no change
    after: Summary
    quota_cost: Cost  # of the quota that is added, less that which is taken, for the whole period
    waiting_before: list[float]  # the mean number of jobs that are yet to start, in equal parts of the period
    waiting_after: list[float]
    stranded: list[Stranded]
    freed: int  # jobs that never can start with no change, and can with it
    loops: int  # of jobs that preempt each other
    overdrawn: list[str] = []  # queues that for part of the period had less quota than the plan takes from them


class Outcome(msgspec.Struct):
    """How one team's or queue's jobs fare, with no change and with one."""

    name: str
    before: Figures
    after: Figures

    def direction(self, figure: str) -> int:
        """1 if a figure has risen notably, which is for the worse; -1 if it has fallen notably; or else 0."""
        before = value_of(self.before, figure)
        after = value_of(self.after, figure)
        if abs(after - before) < max(self._least_change(figure), NOTABLE_SHARE * max(before, after)):
            return 0
        return 1 if after > before else -1

    def _least_change(self, figure: str) -> float:
        """Less than this is not notable, however small the figure was."""
        if figure == "lost_hours":
            return max(1, self.before.used_hours / 500)
        if figure in ("preemptions", "not_started"):
            return max(2, self.before.jobs / 250)
        return 60

    def moved(self, direction: int, figures: tuple[str, ...] = WAITS + LOSSES) -> list[str]:
        """The figures that have moved one way, the most telling first."""
        return [figure for figure in figures if self.direction(figure) == direction]

    @property
    def fate(self) -> Fate:
        if self.moved(1):
            return "mixed" if self.moved(-1) else "worse"
        return "better" if self.moved(-1) else "same"

    @property
    def saved_hours(self) -> float:
        return self.before.waited_hours - self.after.waited_hours


def value_of(figures: Figures, figure: str) -> float:
    if figure == "mean_wait":
        return figures.waited_hours * 3600 / figures.jobs if figures.jobs else 0
    if figure == "not_started":
        return figures.gave_up + figures.still_waiting
    return getattr(figures, figure) or 0


def outcomes(before: dict[str, Figures], after: dict[str, Figures]) -> list[Outcome]:
    """Those that lose come first, and within each fate those whose waits move most."""
    names = sorted(before.keys() | after.keys())
    rows = [Outcome(name, before.get(name, Figures()), after.get(name, Figures())) for name in names]
    return sorted(rows, key=lambda row: (FATES.index(row.fate), -abs(row.saved_hours)))


class AdviceQuestion(msgspec.Struct):
    start: int
    end: int
    seconds: float  # for the search


class Point(msgspec.Struct):
    """One amount added to a flavor, and the waits that a replay then gives."""

    added: int
    steps: list[Step]
    p95_wait: int
    waited_hours: float
    cost: Cost  # of the added quota, for the whole period
    is_clear: bool  # the gain is not noise


class Curve(msgspec.Struct):
    """What more of one flavor does for the queues that have it."""

    flavor: str
    resource: str
    queues: list[str]
    points: list[Point]  # the first adds nothing
    best: Point | None  # which does most for each unit added. None if none clearly helps
    hardware: Hardware | None  # that `best` takes
    is_whole: bool  # False if time ran out first


class Move(msgspec.Struct):
    """A change that needs no more quota, and clearly cuts waits."""

    made: list[Made]
    total: Outcome
    queues: list[Outcome]  # those for which it makes a difference


class Advice(msgspec.Struct):
    trust: Trust
    curves: list[Curve] = []
    calm_flavors: list[str] = []  # for which there was next to no waiting
    unreached_flavors: list[str] = []  # as time ran out
    moves: list[Move] = []
    moves_tried: int = 0
    moves_untried: int = 0

    @property
    def is_cut_short(self) -> bool:
        return bool(self.moves_untried or self.unreached_flavors) or not all(curve.is_whole for curve in self.curves)
