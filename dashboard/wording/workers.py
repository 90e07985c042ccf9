"""Says how a job of a MultiKueue manager stands on the worker clusters."""

from typing import NamedTuple

from dashboard.wording.cause_words import title_in
from dashboard.wording.names import name_list, named
from dashboard.wording.vocabulary import Vocabulary
from integrations.dispatch import REMOTE, UNKNOWN_STATES, CopyState, Fault, Standing
from integrations.report import Blocker, Job, Queue

_MOST_WORKERS_NAMED = 5
# Why the manager cannot use a worker.
FAULTS: dict[Fault, str] = {
    "disconnected": "The manager is disconnected from {names}.",
    "missing": "The manager has no MultiKueueCluster for {names}.",
}
# What is known of a job on a worker, where its copy there has no cause to tell.
COPY_STATES: dict[CopyState, str] = {
    "running": "It is admitted on {names}.",
    "finished": "It has finished on {names}.",
    "not-offered": "It has not been offered to {names} yet.",
    "no-copy": "No copy of it was found on {names}.",
    "no-namespace": "Its namespace does not exist on {names}, so it cannot be copied there.",
    "stale": "Queuesight's data from {names} is out of date, so how it stands there is unknown.",
    "unread": "Queuesight could not read {names}, so how it stands there is unknown.",
    "not-configured": "Queuesight is not configured to read {names}, so how it stands there is unknown.",
    "ambiguous": "Queuesight has several clusters named {names}, so how it stands there is unknown.",
    "not-looked": "Only the manager was read, not {names}.",
}


class _Remark(NamedTuple):
    """A sentence that is true of one worker, with {names} in place of the worker's name."""

    template: str
    worker: str


def waiting_words(blocker: Blocker, job: Job, queue: Queue | None, vocabulary: Vocabulary) -> str:
    """Why a job waits on each worker. It gives causes and no figures, so it tells nothing of others' jobs there."""
    is_taken = bool(job.dispatch and job.dispatch.chosen)
    standings = _standings(job, queue)
    # First the worker whose cause is the job's, then the others that have a cause.
    standings.sort(key=lambda standing: (standing.worker.name != blocker.facts[REMOTE], not standing.cause))
    remarks = []
    for standing in standings:
        worker = standing.worker
        if is_taken or worker.is_usable:
            remarks.append(_Remark(_standing_template(standing, vocabulary), worker.name))
        if not worker.is_usable:
            remarks.append(_Remark(FAULTS[worker.fault], worker.name))
    lead = "A worker cluster has taken it, but it is not running." if is_taken else "It waits for a worker cluster."
    return f"{lead} {_merged(remarks) or 'Which ones it may use could not be read.'}"


def taken_words(job: Job, queue: Queue | None) -> str:
    """Says which worker runs a job, or ran it, and why that may no longer be so."""
    [standing] = _standings(job, queue)
    worker = standing.worker
    if job.state == "finished":
        return f"It has finished, on the worker cluster {named(worker.name)}."
    lead = "It runs on" if standing.sight == "running" else "It was admitted on"
    sentences = [f"{lead} the worker cluster {named(worker.name)}."]
    if worker.fault in FAULTS:
        sentences.append(FAULTS[worker.fault].format(names=named(worker.name)))
    if standing.sight in (*UNKNOWN_STATES, "no-copy"):
        sentences.append(COPY_STATES[standing.sight].format(names=named(worker.name)))
    return " ".join(sentences)


def unusable_words(blocker: Blocker, queue: Queue | None) -> str:
    """What to add to the sentence about an inactive admission check. MultiKueue's is inactive if no worker is left."""
    if queue is None or blocker.variant != "check-inactive":
        return ""
    remarks = [_Remark(FAULTS[worker.fault], worker.name) for worker in queue.workers if not worker.is_usable]
    return f" {_merged(remarks)}" if remarks else ""


def title_after_colon(cause: str, vocabulary: Vocabulary) -> str:
    """A cause's title with a small first letter, unless it begins with the name of a Kubernetes kind."""
    title = title_in(vocabulary, cause)
    if title.startswith(("LocalQueue", "ClusterQueue")):
        return title
    return title[0].lower() + title[1:]


def _standings(job: Job, queue: Queue | None) -> list[Standing]:
    """How the job stands on each worker. If only the manager was read, that is just whether it was offered."""
    dispatch = job.dispatch
    if dispatch is None:
        return []
    if dispatch.standings:
        return list(dispatch.standings)
    workers = dispatch.workers(queue.workers if queue else ())
    return [Standing(worker, "not-looked" if dispatch.is_offered_to(worker) else "not-offered") for worker in workers]


def _standing_template(standing: Standing, vocabulary: Vocabulary) -> str:
    if standing.cause:
        return f"On {{names}}: {title_after_colon(standing.cause, vocabulary)}."
    return COPY_STATES[standing.sight]


def _merged(remarks: list[_Remark]) -> str:
    """Says each sentence once, with all the workers of which it is true."""
    workers_by_template: dict[str, list[str]] = {}
    for remark in remarks:
        workers_by_template.setdefault(remark.template, []).append(remark.worker)
    return " ".join(
        template.format(names=name_list(workers, most=_MOST_WORKERS_NAMED))
        for template, workers in workers_by_template.items()
    )
