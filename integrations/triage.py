"""An action plan: the root causes of a backlog, and the few changes that start the most of it."""

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

import msgspec

from integrations import changes
from integrations.cluster.quantity import Amounts, add_into
from integrations.report import Ref, Row, Severity
from integrations.whatif import Nodes, Who

# What an action does, in the order of preference.
Purpose = Literal["mend", "free", "loosen", "raise", "policy"]
# Why a plan may not be the best, or may not hold.
Doubt = Literal[
    "out-of-time",
    "more",
    "unread",
    "unmodelled",
    "preempting",
    "not-stopping",
    "one-at-a-time",
    "scheduler-down",
    "one-file",
]

STUCK_HOLDER = "stuck-holder"  # in place of a root's cause: its subject holds quota, and does not end


class Wishes(Row, frozen=True):
    """What the search is told beside the snapshot."""

    leave_alone: frozenset[Ref] = frozenset()  # queues, jobs and Workloads that no action may change
    idle: frozenset[Ref] = frozenset()  # running jobs whose GPUs have long done nothing


class Root(Row, frozen=True, order=True):
    """The one thing that would have to change for some jobs to go on."""

    cause: str
    subject: Ref
    limit: str = ""  # for a lack of quota, the `BindingLimit`
    flavor: str = ""  # and the flavor on which it binds


class Group(Row, frozen=True):
    """The waiting jobs that have one root cause."""

    root: Root
    jobs: int
    amounts: Amounts
    examples: tuple[Ref, ...]
    needs_a_person: bool


class Excess(Row, frozen=True):
    """A flavor's quota of one resource after an action, where that is more than its available nodes have."""

    flavor: str
    resource: str
    quota: int
    on_nodes: int


class Action(Row, frozen=True):
    """One change, and what the model saw happen because of it once the actions before it had had their effect."""

    who: Who
    purpose: Purpose
    change_kind: str  # the name of a class in integrations/changes.py
    change_fields: dict[str, Any]
    touches: tuple[Ref, ...]  # the object that it changes, and any job that this is part of
    command: str
    diff: str
    starts: tuple[Ref, ...] = ()
    amounts: Amounts = {}  # that those take
    put_to_work: Amounts = {}  # the part of that which goes to jobs that wait now, and that have nodes
    lack_nodes: tuple[Ref, ...] = ()  # of those, the ones that are admitted and whose pods then wait
    nodes: Nodes = "unknown"  # the worst for any of those
    await_checks: tuple[Ref, ...] = ()  # that get quota, and start only if their admission checks pass
    preempts: tuple[Ref, ...] = ()  # every running job that it stops
    victims_may_differ: bool = False  # they depend on the order in which the scheduler meets the jobs
    holds_back: tuple[Ref, ...] = ()  # that would get the quota of victims which are stopping now
    unblocks: tuple[Ref, ...] = ()  # jobs that get past their fault, and go on waiting
    beyond_nodes: tuple[Excess, ...] = ()
    is_proved: bool = True  # False where the model cannot try it, so that nothing is promised
    needs_restart: bool = False

    @property
    def change(self) -> changes.FixChange:
        change: changes.FixChange = msgspec.convert(self.change_fields, getattr(changes, self.change_kind))
        return change


class Outcome(NamedTuple):
    """What some actions achieve together. Each job counts once."""

    starts: set[Ref]  # jobs that wait now, and would run
    amounts: Amounts  # that those take
    only_get_quota: set[Ref]  # and go on waiting, for nodes or for admission checks
    stops: set[Ref]
    holds_back: set[Ref]  # that would have started with no action, and that none of these starts


def outcome_of(actions: Iterable[Action]) -> Outcome:
    starts: set[Ref] = set()
    amounts: Amounts = {}
    admitted: set[Ref] = set()
    stops: set[Ref] = set()
    held_back: set[Ref] = set()
    for action in actions:
        starts.update(set(action.starts).difference(action.lack_nodes))
        add_into(amounts, action.put_to_work)
        admitted.update(action.starts, action.await_checks)
        stops.update(action.preempts)
        held_back.update(action.holds_back)
    return Outcome(starts - stops, amounts, admitted - starts - stops, stops, held_back - admitted)


class Triage(Row, frozen=True):
    """The actions in the order in which to take them, and the root causes, the largest first."""

    actions: tuple[Action, ...] = ()
    doubts: tuple[Doubt, ...] = ()
    groups: tuple[Group, ...] = ()
    waiting: int = 0  # jobs, with those that are left alone

    @property
    def dealt_with(self) -> set[Ref]:
        """Every job and object that an action changes, or gets past what holds it."""
        return {
            ref for each in self.actions for ref in (*each.touches, *each.starts, *each.await_checks, *each.unblocks)
        }

    @property
    def severities(self) -> list[Severity]:
        """What is broken is critical. Any other action is a warning, as is a job that needs a person, or a doubt."""
        severities: list[Severity] = ["critical" if each.purpose == "mend" else "warning" for each in self.actions]
        if "scheduler-down" in self.doubts:
            severities.append("critical")
        if {"out-of-time", "unread", "unmodelled", "not-stopping"}.intersection(self.doubts):
            severities.append("warning")
        severities += ["warning" if group.needs_a_person else "note" for group in self.groups]
        return severities


def each_once(refs: Iterable[Ref]) -> tuple[Ref, ...]:
    return tuple(dict.fromkeys(refs))
