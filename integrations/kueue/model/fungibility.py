"""Flavor fungibility: which of two flavors a queue prefers, and when it stops looking for a better one."""

from collections.abc import Callable
from enum import IntEnum
from functools import cache
from typing import NamedTuple

from integrations.kueue.queue_parts import Fungibility
from integrations.kueue.releases import IMPLICIT_PREFERENCE, Trait
from integrations.kueue.setup.config import Settings


class Mode(IntEnum):
    """What it would take to get some quota, from worst to best."""

    NO_FIT = 0
    NO_VICTIMS = 1  # preemption would be in order, but nobody may be evicted
    PREEMPT = 2
    RECLAIM = 3  # every victim is in another queue
    FIT = 4


class GranularMode(NamedTuple):
    """What it would take to get some quota, and how far it would be borrowed. The name is Kueue's."""

    mode: Mode
    level: int = 0  # 0 within nominal quota; otherwise how far up the cohort tree it is borrowed


NO_FIT = GranularMode(Mode.NO_FIT)


@cache
def fitting_at(level: int) -> GranularMode:
    return GranularMode(Mode.FIT, level)


def avoids_borrowing(settings: Settings, fungibility: Fungibility) -> bool:
    """Whether the queue would rather preempt within its quota than borrow."""
    if fungibility.preference and settings.has(Trait.PREFERENCE):
        as_written = fungibility.preference == "PreemptionOverBorrowing"
        return not as_written if settings.has(Trait.PREFERENCE_INVERTED) else as_written
    return settings.gate(IMPLICIT_PREFERENCE) and not fungibility.stops_to_borrow


def ranking(settings: Settings, fungibility: Fungibility) -> Callable[[GranularMode], tuple[int, ...]]:
    """Return a sort key on which the mode that the queue prefers is the greater (Kueue's `isPreferred`)."""
    level_comes_first = avoids_borrowing(settings, fungibility)
    no_victims_comes_last = settings.has(Trait.NO_VICTIMS_RANKS_LAST)
    level_counts = settings.has(Trait.RANKS_BORROWING) and settings.gate("FlavorFungibility")

    def rank(granular: GranularMode) -> tuple[int, ...]:
        mode, level = granular
        if mode is Mode.NO_FIT:
            return (0,)
        tier = 1 if no_victims_comes_last and mode is Mode.NO_VICTIMS else 2
        if not level_counts:
            level = 0
        return (tier, -level, mode) if level_comes_first else (tier, mode, -level)

    return rank


def ends_scan(settings: Settings, fungibility: Fungibility, granular: GranularMode) -> bool:
    """Whether a flavor is good enough for the later ones to go untried (the opposite of `shouldTryNextFlavor`)."""
    fits = granular.mode is Mode.FIT
    if not settings.gate("FlavorFungibility"):
        return fits
    good_enough = fits or (granular.mode >= Mode.PREEMPT and fungibility.stops_to_preempt)
    return good_enough and (granular.level == 0 or fungibility.stops_to_borrow)
