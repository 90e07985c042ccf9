"""Who would start if a job ended, in words. Of other teams' jobs, a tenant is told only how many there are."""

from collections.abc import Sequence

from dashboard.records.scope import Scope
from dashboard.wording.names import job_words
from integrations.report import Ref
from integrations.units import counted, listing
from integrations.whatif import Successors, Uncertainty

MOST_NAMED = 3
_WITHOUT_AN_ANSWER: dict[Uncertainty, str] = {
    "": "No waiting job",
    "unmodelled": "Not modelled: a job that waits uses a feature that the model lacks",
    "unread": "Not modelled: part of the cluster could not be read",
    "out-of-time": "Not worked out in the time allowed",
    "outside-quota": "Not modelled: it holds no quota",
    "scheduler": "Not modelled under YuniKorn",
}


def successors_words(successors: Successors, scope: Scope, beside: str) -> str:
    """A phrase such as "train and 2 jobs of other teams". Jobs in the namespace `beside` go without it."""
    if not successors.starts:
        return _WITHOUT_AN_ANSWER[successors.uncertainty]
    text = _jobs_words(successors.starts, scope, beside)
    if successors.preempts:
        text += f", by also preempting {counted(len(successors.preempts), 'job')}"
    return f"{text}; others are not modelled" if successors.uncertainty else text


def _jobs_words(refs: Sequence[Ref], scope: Scope, beside: str) -> str:
    own = [ref for ref in refs if scope.sees(ref.namespace)]
    parts = [job_words(ref, scope, beside) for ref in own[:MOST_NAMED]]
    if len(own) > MOST_NAMED:
        parts.append(f"{len(own) - MOST_NAMED:,} more")
    if others := len(refs) - len(own):
        parts.append(counted(others, "job of another team", "jobs of other teams"))
    return listing(parts, most=len(parts))
