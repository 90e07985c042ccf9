"""A change to the set-up in words, with no more in it than the viewer may see."""

from typing import NamedTuple

from msgspec.structs import replace

from dashboard.records.periods import moment
from dashboard.records.scope import Scope
from dashboard.wording.flavors import on_flavor
from dashboard.wording.names import flavor_name, name_list, named, queue_name
from dashboard.wording.queues import policy_words
from dashboard.wording.vocabulary import capitalised, vocabulary_of
from integrations.cluster.quantity import is_bytes
from integrations.report import Policy
from integrations.timeline.namespaces import LABEL_PREFIX
from integrations.timeline.records import (
    CONFIGURATION,
    EXISTS,
    NODE,
    QUEUE_KINDS,
    SCHEDULER,
    MovedNodes,
    NodeBatch,
    NodeMove,
    SetupChange,
    Topic,
    Value,
)
from integrations.units import by_importance, counted, figure, is_device, listing, noun, words

TOPICS: dict[Topic, str] = {
    "quota": "Quota",
    "policy": "Policy",
    "existence": "Made or deleted",
    "configuration": "Configuration",
    "release": "Release",
    "labels": "Namespace labels",
    "nodes": "Nodes",
}
_AMOUNTS = {
    "nominal": "quota",
    "borrowing_limit": "borrowing limit",
    "lending_limit": "lending limit",
    "guarantee": "guarantee",
    "maximum": "maximum",
}
# The settings whose values name no team, node or person.
_OPEN_SETTINGS = {
    "strategy": "The order of jobs",
    "stop": "The stop policy",
    "preempt-own": "Preemption within the queue",
    "reclaim": "Taking back lent quota",
    "preempt-to-borrow": "Preempting to borrow",
    "threshold": "The highest priority that is preempted to borrow",
    "when-can-borrow": "What a job does on a {term.flavor} where it must borrow",
    "when-can-preempt": "What a job does on a {term.flavor} where it must preempt",
    "preference": "The choice between borrowing and preempting",
    "flavor-order": "The order in which {term.flavors} are tried",
    "checks": "The admission checks",
    "admission-mode": "Ordering by usage",
    "weight": "The fair-sharing weight",
    "topology": "The topology",
    "applications": "The limit on running applications",
    "properties": "The properties",
    "release": "The release",
}
_GUARDED_SETTINGS = {
    "cohort": "The {term.cohort}",
    "selector": "The namespaces that may submit",
    "node-labels": "The labels of its nodes",
    "node-taints": "The taints of its nodes",
    "tolerations": "The tolerations that it adds",
    "user-limits": "The limits on users and groups",
    "submit-acl": "Who may submit",
    "admin-acl": "Who may administer it",
}
# The settings whose new value a queue's page has a sentence for, with the topic of that policy.
_POLICY_TOPICS = {"strategy": "order", "preempt-own": "preempt-own", "reclaim": "reclaim"}
_STOP_POLICIES: dict[Value, str] = {
    "None": "It was resumed.",
    "Hold": "It was stopped: it admits nothing, and running jobs go on.",
    "HoldAndDrain": "It was stopped: it admits nothing, and running jobs are evicted.",
}
# For one node, and for several.
_MOVES: dict[NodeMove, tuple[str, str]] = {
    "removed": ("was removed", "were removed"),
    "cordoned": ("was cordoned", "were cordoned"),
    "not-ready": ("stopped being Ready", "stopped being Ready"),
    "relabelled-out": ("lost the flavor's labels", "lost the flavor's labels"),
    "lost-devices": ("lost devices", "lost devices"),
    "added": ("was added", "were added"),
    "uncordoned": ("was uncordoned", "were uncordoned"),
    "ready": ("became Ready again", "became Ready again"),
    "relabelled-in": ("got the flavor's labels", "got the flavor's labels"),
    "gained-devices": ("gained devices", "gained devices"),
}


class ChangeWords(NamedTuple):
    kind: str  # of what changed
    name: str
    what: str  # one or more sentences

    @property
    def subject(self) -> str:
        return f"{self.kind} {self.name}".strip()


def seen_by(change: SetupChange, scope: Scope) -> SetupChange:
    """The change without what only an admin may see. A field manager is often named after a person or a team."""
    if scope.is_admin:
        return change
    change = replace(change, manager="")
    if change.nodes:
        moves = {move: MovedNodes(moved.count) for move, moved in change.nodes.moves.items()}
        return replace(change, nodes=replace(change.nodes, moves=moves))
    is_open = change.setting in (EXISTS, *_AMOUNTS, *_OPEN_SETTINGS)
    if is_open or (change.setting == "cohort" and scope.reviews):
        return change
    return replace(change, before=None, after=None, is_withheld=True)


def change_words(change: SetupChange, scope: Scope) -> ChangeWords:
    change = seen_by(change, scope)
    return ChangeWords(*_subject(change, scope), _what(change, scope))


def change_sentence(change: SetupChange, scope: Scope) -> str:
    worded = change_words(change, scope)
    return f"{worded.subject}: {worded.what}"


def _subject(change: SetupChange, scope: Scope) -> tuple[str, str]:
    if change.kind in QUEUE_KINDS:
        return "Queue", queue_name(change.name)
    if change.kind == NODE:
        return ("Nodes of", flavor_name(change.name)) if change.name else ("Nodes with no flavor", "")
    if change.kind == "ResourceFlavor":
        return "Flavor", flavor_name(change.name)
    if change.kind in (CONFIGURATION, SCHEDULER):
        return change.name, ""
    return capitalised(vocabulary_of(scope).kind(change.kind)), named(change.name)


def _what(change: SetupChange, scope: Scope) -> str:
    if change.nodes:
        return f"{_moves_words(change.nodes)} {_available_words(change, change.nodes)}"
    if change.setting in _AMOUNTS:
        return _amount_words(change)
    if change.setting == EXISTS:
        return "It was made." if change.after else "It was deleted."
    if change.setting == "stop" and change.after in _STOP_POLICIES:
        return _STOP_POLICIES[change.after]
    text = _from_to(_title_of(change, scope), change)
    if topic := _POLICY_TOPICS.get(change.setting):
        return f"{text} {policy_words(Policy(topic, str(change.after)), scope)}"
    return f"{text} Kueue reads it only when it starts." if change.setting == "configuration" else text


def _title_of(change: SetupChange, scope: Scope) -> str:
    if change.setting == "label":
        return f"The label {named(change.field.removeprefix(LABEL_PREFIX))}"
    if change.topic == "configuration":
        return f"The setting {named(change.field)}"
    return (_OPEN_SETTINGS | _GUARDED_SETTINGS)[change.setting].format(term=vocabulary_of(scope))


def _from_to(title: str, change: SetupChange) -> str:
    if change.is_withheld:
        return f"{title} changed."
    return f"{title} went from {_value_words(change.before)} to {_value_words(change.after)}."


def _value_words(value: Value) -> str:
    if value is None:
        return "not set"
    if isinstance(value, str):
        return named(value) or "empty"
    return str(value).lower()


def _amount_words(change: SetupChange) -> str:
    unset = "none" if change.setting in ("nominal", "guarantee") else "no limit"
    worded = figure if is_bytes(change.resource) else words
    before = worded(change.resource, change.before) if isinstance(change.before, int) else unset
    after = worded(change.resource, change.after) if isinstance(change.after, int) else unset
    limited = f"{noun(change.resource)}{on_flavor(change.flavor)}"
    return f"The {_AMOUNTS[change.setting]} of {limited} went from {before} to {after}."


def _moves_words(batch: NodeBatch) -> str:
    """A node that moved twice counts twice."""
    parts = []
    for move, (singular, plural) in _MOVES.items():
        if moved := batch.moves.get(move):
            parts.append(f"{counted(moved.count, 'node')} {singular if moved.count == 1 else plural}{_names(moved)}")
    return f"{listing(parts, most=len(_MOVES))}."


def _names(moved: MovedNodes) -> str:
    if not moved.names:
        return ""
    if moved.count == len(moved.names):
        return f" ({name_list(moved.names)})"
    return f" (such as {name_list(moved.names[:2])})"


def _available_words(change: SetupChange, batch: NodeBatch) -> str:
    if change.before == change.after:
        text = f"As many are available as before: {change.after}"
    else:
        text = f"Available nodes went from {change.before} to {change.after}"
    if {batch.fewest, batch.most} - {change.before, change.after}:
        text += f" (between {batch.fewest} and {batch.most} meanwhile)"
    resources = sorted(batch.amounts_before | batch.amounts_after, key=by_importance)
    for resource in list(filter(is_device, resources)) or resources[:1]:
        before = batch.amounts_before.get(resource, 0)
        after = batch.amounts_after.get(resource, 0)
        if before != after:
            text += f", and their {noun(resource)} went from {figure(resource, before)} to {figure(resource, after)}"
    return f"{text}."


def timing_words(change: SetupChange) -> str:
    """What one time cannot say: that the change is known only to lie between two, or that it went on."""
    notes = []
    if not change.is_precise:
        notes.append(f"Some time between {_time_words(change.earliest)} and {_time_words(change.at)}.")
    if change.nodes and change.nodes.until - change.at >= 60:
        notes.append(f"It went on until {moment(change.nodes.until):%H:%M}.")
    return " ".join(notes)


def _time_words(time: int) -> str:
    return f"{moment(time):%-d %b %H:%M}"
