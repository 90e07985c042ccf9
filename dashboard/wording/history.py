"""A job's timeline, a queue's changes and a likely wait, in words."""

from dashboard.records.job_history import Entry, JobHistory
from dashboard.records.levels import Alteration
from dashboard.records.scope import Scope
from dashboard.wording.cause_words import title_in
from dashboard.wording.flavors import on_flavor
from dashboard.wording.messages.quoting import reason_code
from dashboard.wording.names import job_words, named
from dashboard.wording.queues import policy_words
from dashboard.wording.vocabulary import vocabulary_of
from integrations.report import FAILURES
from integrations.units import duration, noun, words

_LIMITS = {"nominal": "quota", "borrowing_limit": "borrowing limit", "lending_limit": "lending limit"}
_ROUNDING_SECONDS = (86400, 3600, 600, 300)


def entry_words(entry: Entry, history: JobHistory, scope: Scope) -> str:
    """One line of a job's timeline."""
    match entry.event:
        case "waiting":
            return f"Waiting: {title_in(vocabulary_of(scope), entry.detail)}"
        case "reserved":
            return f"Quota reserved{on_flavor(entry.detail)}"
        case "admitted":
            return _admitted_words(entry, history)
        case "preempted" if entry.other:
            return f"Preempted for {job_words(entry.other, scope, history.ref.namespace)}"
        case "evicted":
            return f"Evicted ({reason_code(entry.detail, scope)})"
        case "finished":
            return _finished_words(entry, history, scope)
        case "lost":
            return "Last seen. It was deleted while the cluster was not being watched"
        case _:
            return entry.event.capitalize()


def _admitted_words(entry: Entry, history: JobHistory) -> str:
    text = f"Admitted{on_flavor(entry.detail)}"
    if entry.at == history.started:
        text += f", after {duration(entry.at - history.created)}"
    return text


def _finished_words(entry: Entry, history: JobHistory, scope: Scope) -> str:
    text = "Failed" if entry.detail in FAILURES else "Finished"
    if entry.detail != text:
        text += f" ({reason_code(entry.detail, scope)})"
    if history.ran_seconds is not None:
        text += f", after running for {duration(history.ran_seconds)}"
    return text


def change_words(change: Alteration, scope: Scope) -> str:
    """Says how a queue's quota, policies or state changed."""
    if change.topic in _LIMITS:
        return _limit_change_words(change)
    if change.policy:
        return f"New policy: {policy_words(change.policy, scope)}"
    match change.topic:
        case "cohort":
            return _cohort_change_words(change, scope)
        case "problem":
            return "It stopped admitting jobs." if change.after else "It began to admit jobs again."
        case "configuration":
            return "The scheduler's release or configuration changed."
        case "created":
            return "It was given quota."
        case _:
            return "It was deleted, or lost all of its quota."


def _limit_change_words(change: Alteration) -> str:
    before = words(change.resource, change.before) if isinstance(change.before, int) else "none"
    after = words(change.resource, change.after) if isinstance(change.after, int) else "none"
    limited = f"{noun(change.resource)}{on_flavor(change.flavor)}"
    return f"The {_LIMITS[change.topic]} of {limited} went from {before} to {after}."


def _cohort_change_words(change: Alteration, scope: Scope) -> str:
    if not scope.sees_all_queues:
        return "Its shared pool changed."
    return (
        f"It joined the cohort {named(str(change.after))}."
        if change.after
        else f"It left the cohort {named(str(change.before))}."
    )


def rough(seconds: float) -> str:
    """A duration that claims no more precision than an estimate has."""
    unit = next((unit for unit in _ROUNDING_SECONDS if seconds >= 3 * unit), 60)
    return duration(max(60, round(seconds / unit) * unit))


def range_words(shortest: int, longest: int) -> str:
    """When a job is likely to start, given the ends of its likely wait in seconds."""
    if shortest < 60 or rough(shortest) == rough(longest):
        return f"within {rough(longest)}"
    return f"in {rough(shortest)} to {rough(longest)}"
