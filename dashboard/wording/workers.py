"""Where a job stands on the worker clusters of its manager."""

from collections.abc import Mapping

from integrations.dispatch import BLIND, REMOTE, Fault, Sight, Standing
from integrations.report import Blocker, Job, Queue
from integrations.units import listing

# By "cause/variant", as in `causes`. The sentences are made below.
TEXTS = {
    "admission-check-pending/workers": ("", "It starts when a worker cluster admits it."),
    "admission-check-pending/no-worker": ("", "Reconnect a worker cluster, or create the job's namespace on one."),
}
FAULTS: dict[Fault, str] = {
    "disconnected": "The manager is disconnected from {names}.",
    "missing": "The manager has no MultiKueueCluster for {names}.",
}
SIGHTS: dict[Sight, str] = {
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


def standings_of(job: Job, queue: Queue | None) -> list[Standing]:
    if job.dispatch is None or job.dispatch.standings:
        return list(job.dispatch.standings if job.dispatch else ())
    return [
        Standing(each, "not-looked" if job.dispatch.is_offered_to(each) else "not-offered")
        for each in job.dispatch.workers(queue.workers if queue else ())
    ]


def _grouped(texts: list[tuple[str, str]]) -> str:
    """Each sentence once, with all the workers of which it is true."""
    names: dict[str, list[str]] = {}
    for text, name in texts:
        names.setdefault(text, []).append(name)
    return " ".join(text.format(names=listing(each, 5)) for text, each in names.items())


def waiting_words(blocker: Blocker, job: Job, queue: Queue | None, titles: Mapping[str, str]) -> str:
    """Causes and no figures, so that it holds nothing of a worker but what concerns this job."""
    chosen, texts = bool(job.dispatch and job.dispatch.chosen), []
    standings = sorted(
        standings_of(job, queue), key=lambda each: (each.worker.name != blocker.facts[REMOTE], not each.cause)
    )
    for each in standings:
        if chosen or each.worker.is_usable:
            text = f"On {{names}}: {lowered(titles[each.cause])}." if each.cause else SIGHTS[each.sight]
            texts.append((text, each.worker.name))
        if not each.worker.is_usable:
            texts.append((FAULTS[each.worker.fault], each.worker.name))
    lead = "A worker cluster has taken it, but it is not running." if chosen else "It waits for a worker cluster."
    return f"{lead} {_grouped(texts) or 'Which ones it may use could not be read.'}"


def lowered(title: str) -> str:
    return title if title.startswith(("LocalQueue", "ClusterQueue")) else title[0].lower() + title[1:]


def taken_words(job: Job, queue: Queue | None) -> str:
    """Of a job that a worker has, or had."""
    [standing] = standings_of(job, queue)
    worker = standing.worker
    if job.state == "finished":
        return f"It has finished, on the worker cluster {worker.name}."
    doubts = [FAULTS.get(worker.fault, ""), SIGHTS[standing.sight] if standing.sight in (*BLIND, "no-copy") else ""]
    lead = "It runs on" if standing.sight == "running" else "It was admitted on"
    return " ".join(filter(None, (f"{lead} the worker cluster {{names}}.", *doubts))).format(names=worker.name)


def unusable_words(blocker: Blocker, queue: Queue | None) -> str:
    """To follow the sentence about an inactive check: with no worker left, MultiKueue's is."""
    workers = queue.workers if queue and blocker.variant == "check-inactive" else ()
    text = _grouped([(FAULTS[each.fault], each.name) for each in workers if not each.is_usable])
    return text and f" {text}"
