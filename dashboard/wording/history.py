"""A job's timeline and a likely wait, in words."""

from dashboard.records.job_history import Entry, JobHistory
from dashboard.records.scope import Scope
from dashboard.wording.cause_words import title_in
from dashboard.wording.flavors import on_flavor
from dashboard.wording.messages.quoting import reason_code
from dashboard.wording.names import job_words
from dashboard.wording.vocabulary import vocabulary_of
from integrations.report import FAILURES
from integrations.units import duration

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


def rough(seconds: float) -> str:
    """A duration that claims no more precision than an estimate has."""
    unit = next((unit for unit in _ROUNDING_SECONDS if seconds >= 3 * unit), 60)
    return duration(max(60, round(seconds / unit) * unit))


def range_words(shortest: int, longest: int) -> str:
    """When a job is likely to start, given the ends of its likely wait in seconds."""
    if shortest < 60 or rough(shortest) == rough(longest):
        return f"within {rough(longest)}"
    return f"in {rough(shortest)} to {rough(longest)}"
