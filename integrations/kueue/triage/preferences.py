"""Which change a plan takes next: mend what is broken, free what is idle, loosen a limit, and only then raise quota."""

from collections.abc import Callable
from typing import NamedTuple

from integrations.changes import CoverResources, DeleteOrphan
from integrations.kueue.triage.options import NO_GAIN, Gain, Option
from integrations.triage import Purpose
from integrations.units import is_device

MAX_ACTIONS = 12


class Preference(NamedTuple):
    """A sort of option, of which a plan has at most so many."""

    purpose: Purpose
    accepts: Callable[[Option], bool]
    most: int = MAX_ACTIONS
    is_urgent: bool = False  # it applies only in trees where victims are stopping
    is_last_resort: bool = False  # it applies only if no action before it makes a job run


def rank(option: Option) -> tuple[Gain, int, Gain, int]:
    """Of the options of one sort, the greatest is taken."""
    return option.gain, -option.short_of_nodes, option.gain_on_paper, len(option.unblocked)


def _gains(option: Option) -> bool:
    """More quota must admit no job that nodes cannot hold, and preemption must put more to work than it stops."""
    if option.short_of_nodes and option.move.purpose not in ("mend", "free"):
        return False
    gain = option.gain
    victims = option.trial.victims
    if any(is_device(resource) for victim in victims for _, resource in victim.usage):
        return gain.devices > 0
    if victims:
        return gain.devices > 0 or gain.millicores > 0
    return gain > NO_GAIN


def _gains_without_preempting(option: Option) -> bool:
    return _gains(option) and not option.trial.victims


def _cannot_wait(option: Option) -> bool:
    """Whether it makes better use of quota that is about to come free, and would be too late afterwards."""
    return _gains_without_preempting(option) and bool(option.trial.held_back)


def _clears_the_way(option: Option) -> bool:
    """Whether it puts a fault right and harms nobody, though no job runs yet."""
    is_harmless = not (option.trial.victims or option.short_of_nodes)
    return is_harmless and bool(option.unblocked or option.admitted)


def _deletes_an_orphan(option: Option) -> bool:
    return isinstance(option.move.change, DeleteOrphan) and not option.trial.victims


def _runs_a_job(option: Option) -> bool:
    """What is broken is worth mending even if its jobs then preempt more than they take."""
    return len(option.admitted) > option.short_of_nodes


def _admits_a_job(option: Option) -> bool:
    return bool(option.admitted)


def _gains_on_paper(option: Option) -> bool:
    """Whether jobs get quota at no other's cost, if only to wait for an autoscaler or for admission checks."""
    is_harmless = not (option.trial.victims or option.trial.held_back)
    return is_harmless and bool(option.admitted) and not isinstance(option.move.change, CoverResources)


# None is taken while an earlier sort has an option. What stops no job goes before what does, as it may make that
# needless. What only gives quota to pods that would wait for nodes comes last.
PREFERENCES = (
    Preference("mend", _cannot_wait, is_urgent=True),
    Preference("loosen", _cannot_wait, is_urgent=True),
    Preference("mend", _gains_without_preempting),
    Preference("mend", _clears_the_way, most=3),
    Preference("free", _gains),
    Preference("free", _deletes_an_orphan, most=3),
    Preference("loosen", _gains_without_preempting),
    Preference("mend", _runs_a_job),
    Preference("loosen", _gains),
    Preference("raise", _gains),
    Preference("policy", _gains),
    Preference("mend", _admits_a_job),
    Preference("loosen", _gains_on_paper, most=1, is_last_resort=True),
    Preference("raise", _gains_on_paper, most=1, is_last_resort=True),
)
