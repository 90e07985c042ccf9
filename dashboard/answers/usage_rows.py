"""A running job's use as a public row, the same from `usage` and from the API. It needs no Django."""

from dashboard.answers.rows import JsonRow
from dashboard.records.periods import iso
from dashboard.records.scope import Scope
from dashboard.wording.successors import successors_words
from integrations.usage.present import PresentUse
from integrations.whatif import Successors


def usage_row(use: PresentUse, successors: Successors | None, scope: Scope) -> JsonRow:
    return {
        "namespace": use.ref.namespace,
        "kind": use.ref.kind,
        "name": use.ref.name,
        "devices": use.devices,
        "busy": None if use.busy is None else round(use.busy, 3),
        "idleSeconds": use.idle_seconds,
        "idleSince": iso(use.idle_since) if use.idle_since else None,
        "memoryBytes": use.memory_bytes,
        "memoryTotalBytes": use.memory_total_bytes,
        "shared": use.shared,
        "unknown": use.unknown or None,
        "queue": use.queue or None,
        "submitter": use.submitter or None,
        "ifEnded": _successors_row(successors, scope) if successors else None,
    }


def _successors_row(successors: Successors, scope: Scope) -> JsonRow:
    own = [str(ref) for ref in successors.starts if scope.sees(ref.namespace)]
    return {
        "starts": own,
        "startsOfOthers": len(successors.starts) - len(own),
        "preemptions": len(successors.preempts),
        "uncertainty": successors.uncertainty or None,
        "summary": successors_words(successors, scope, beside=""),
    }
