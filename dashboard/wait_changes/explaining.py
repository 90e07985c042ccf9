"""Ranks the reasons for a change in waits, by replaying the later period with each one put back."""

from collections.abc import Iterator, Sequence
from math import sqrt
from statistics import fmean

from dashboard.records.tally import Tally
from dashboard.records.wait_changes import Direction, Match, Reason, WaitChange
from dashboard.replay.timelines import is_kept_out
from dashboard.replay.trust import CLOSE, ROUGH, is_near
from dashboard.wait_changes import figures
from dashboard.wait_changes.periods import Periods
from dashboard.wait_changes.scene import Scene
from dashboard.wait_changes.suspects import Suspect, Suspects
from integrations.kueue.state import State
from integrations.progress import begin_step

STEPS = ("baseline", "put-back")
# Waits have changed if their mean has, by both of these.
_LEAST_CHANGE_SECONDS = 60
_LEAST_CHANGE_SHARE = 0.2  # of the larger
_LEAST_EXPLAINED_SHARE = 0.2  # of the change
_TIMES_THE_NOISE = 2
_LEAST_HELD_SHARE = 0.1  # of a period's unmet demand, to be worth a mention


def explain(today: State, periods: Periods) -> WaitChange:
    begin_step("baseline")
    scene = Scene(today, periods)
    earlier, later = figures.both_periods(scene)
    change = later.waits.mean - earlier.waits.mean
    direction = _direction(earlier.waits.mean, later.waits.mean)
    replayed = scene.mean_wait()
    begin_step("put-back")
    suspects = Suspects(scene, sign=1 if change > 0 else -1).find()
    reasons = [] if direction == "same" else _reasons(scene, suspects, replayed, change)
    return WaitChange(
        resource=periods.resource,
        earlier=earlier,
        later=later,
        direction=direction,
        reasons=reasons,
        moved=[suspect.factor for suspect in suspects],
        replayed_mean=round(replayed),
        match=_match(later.waits.mean, replayed),
        queues=figures.by_queue(scene),
        unmodelled=[*periods.left_out, *_not_put_back(scene), *sorted(scene.unmodelled)],
    )


def _direction(before: int, after: int) -> Direction:
    if is_near(before, after, _LEAST_CHANGE_SHARE, _LEAST_CHANGE_SECONDS):
        return "same"
    return "longer" if after > before else "shorter"


def _match(really: int, replayed: float) -> Match:
    if is_near(really, replayed, CLOSE.wait_share, CLOSE.wait_seconds):
        return "close"
    return "rough" if is_near(really, replayed, ROUGH.wait_share, ROUGH.wait_seconds) else "far"


def _reasons(scene: Scene, suspects: Sequence[Suspect], replayed: float, change: int) -> list[Reason]:
    """Each replay is compared with the one that has nothing put back, so that the model's error explains nothing."""
    tried = [(suspect.undoing, suspect.movement) for suspect in suspects if suspect.movement]
    if not tried:
        return []
    noise = sqrt(fmean((mean - replayed) ** 2 for mean in scene.nudged_mean_waits()))
    undoings = []
    reasons = []
    for undoing, movement in tried:
        mean_wait = scene.mean_wait([undoing])
        share = (replayed - mean_wait) / change
        if _matters(share, replayed, mean_wait, noise):
            undoings.append(undoing)
            reasons.append(Reason(movement, round(mean_wait), share))

    # Causes feed each other, so their shares are scaled to what they undo together, and to no more than all.
    apart = sum(reason.share for reason in reasons)
    together = (replayed - scene.mean_wait(undoings)) / change if len(reasons) > 1 else apart
    explained = min(1, max([together, *(reason.share for reason in reasons)]))
    for reason in reasons:
        reason.share *= explained / apart
    return sorted(reasons, key=lambda reason: -reason.share)


def _matters(share: float, replayed: float, put_back: float, noise: float) -> bool:
    """The later period may be too calm to show all that a factor did to the earlier, so doubling its waits will do."""
    lower, higher = sorted((replayed, put_back))
    doubles = share > 0 and higher >= 2 * lower + _LEAST_CHANGE_SECONDS
    return (share >= _LEAST_EXPLAINED_SHARE or doubles) and higher - lower >= _TIMES_THE_NOISE * noise


def _not_put_back(scene: Scene) -> Iterator[str]:
    """Codes for what may have changed the waits, but is the same in every replay."""
    queues = {"", *scene.set_ups.queues}
    topics = {each.topic for each in scene.periods.earlier.past.alterations if each.queue in queues}
    if topics & {"policy", "configuration"}:
        yield "policy-changes"
    if _has_held_jobs(scene.periods.earlier.own) or _has_held_jobs(scene.periods.later.own):
        yield "held-jobs"
    pasts = scene.periods.earlier.past, scene.periods.later.past
    if any(past.evidence.estimated(*past.period) for past in pasts):
        yield "not-watched"


def _has_held_jobs(total: Tally) -> bool:
    held = sum(demand for cause, demand in total.causes.items() if is_kept_out(cause))
    return held > _LEAST_HELD_SHARE * sum(total.causes.values())
