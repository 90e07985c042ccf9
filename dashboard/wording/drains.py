"""Words for what a drain, or another change to nodes, would do. They name every team's jobs, so are for admins."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from dashboard.wording.capacity import number
from dashboard.wording.fragmentation import unchecked_words
from dashboard.wording.names import job_name, name_list
from integrations.node_answers import WITHOUT_PLACE, Displaced, Fate, NodeEffects
from integrations.units import amounts_words, counted, listing
from integrations.usage.resources import gpus_in

_SECONDS_PER_HOUR = 3600

FATE_TITLES: dict[Fate, str] = {
    "never": "Never fits",
    "pinned": "Stuck",
    "full": "No room",
    "crowded": "No room",
    "deleted": "Lost",
    "requeued": "Queued again",
    "moves": "Moves",
    "ending": "Ending",
}
_FATES: dict[Fate, str] = {
    "never": "The other nodes that it may use could not hold it even if they were empty.",
    "pinned": "Its new pods are tied to the drained nodes, and wait for them until it is queued again.",
    "full": "The other nodes that it may use have too little room until jobs there end.",
    "crowded": "It would have room, but other displaced jobs take that.",
    "deleted": "It is a bare pod, so nothing makes it again.",
    "requeued": "It must be admitted again, and then has room on {to}.",
    "moves": "It has room on {to}.",
    "ending": "Its pods there are being deleted already.",
}
_NOTES = {
    "no-checkpoints": (
        "No job has a checkpoint, and one that loses a pod loses its whole run, on every node. So the GPU-hours are "
        "the most that could be lost. Deployments and other services lose none."
    ),
    "packed": (
        "The displaced pods are packed tightly, the largest first, on the flavors that they have. The scheduler may "
        "spread them, or give the room to waiting jobs."
    ),
    "restarted": "Each job replaces its evicted pods. One that has no retries left fails instead.",
    "requeued": "A pod with a Workload of its own is replaced by one that queues, and may get another flavor.",
    "node-replacement": (
        "In a topology, Kueue replaces one lost node of a job within the domain that the job requires. If it cannot, "
        "or the job loses several, it queues the whole job again."
    ),
    "pinned": "With its present feature gates, Kueue does not replace a cordoned node in a topology.",
    "forced": "The drain has --force, without which kubectl refuses a node that has a bare pod.",
    "budgets-unread": "No PodDisruptionBudget holds up the drain. They are not read.",
    "pods-stay": "Pods stay on a changed node, even if they no longer select it or tolerate its taints.",
    "no-autoscaler": "No autoscaler adds nodes.",
}
_GAPS = {
    "nodes-incomplete": "Some nodes could not be read just now, so they may be missing or out of date here.",
    "pods-incomplete": "Some pods could not be read just now, so jobs may be missing here, and room may be overstated.",
    "owners-incomplete": "Some kinds of job could not be read, so a part of a job may be listed in its place.",
    "workloads-incomplete": "Some Workloads could not be read just now, so queued jobs may be missing here.",
    "workers-left-out": "Jobs that MultiKueue sends to other clusters are left out. Preview a drain on each worker.",
}


class Owner(NamedTuple):
    """What one namespace has among the displaced jobs."""

    namespace: str
    submitters: list[str]
    jobs: int
    without_place: int
    gpu_hours: float


def gpu_hours(jobs: Iterable[Displaced]) -> float:
    return sum(gpus_in(job.lost_seconds) for job in jobs) / _SECONDS_PER_HOUR


def owners(effects: NodeEffects) -> list[Owner]:
    """The namespaces that are hit, the worst first."""
    by_namespace = defaultdict(list)
    for job in effects.displaced:
        by_namespace[job.ref.namespace].append(job)
    rows = [
        Owner(
            namespace=namespace,
            submitters=sorted({job.submitter for job in jobs if job.submitter}),
            jobs=len(jobs),
            without_place=sum(job.fate in WITHOUT_PLACE for job in jobs),
            gpu_hours=gpu_hours(jobs),
        )
        for namespace, jobs in by_namespace.items()
    ]
    return sorted(rows, key=lambda owner: (-owner.gpu_hours, -owner.jobs, owner.namespace))


def summary_words(effects: NodeEffects) -> str:
    sentences = [_files_words(effects), _drain_words(effects)]
    if effects.without_place:
        sentences.append(f"{counted(len(effects.without_place), 'job')} would have no place to go.")
    if effects.never_fit:
        sentences.append(f"{counted(len(effects.never_fit), 'waiting job')} could then never fit.")
    if effects.given_room:
        names = listing([job_name(ref) for ref in effects.given_room])
        sentences.append(f"The pending pods of {names} would have room.")
    return " ".join(filter(None, sentences))


def _files_words(effects: NodeEffects) -> str:
    parts = [
        f"{verb} {counted(len(names), 'node')} ({name_list(names)})"
        for verb, names in (("add", effects.added), ("change", effects.changed))
        if names
    ]
    if parts:
        return f"The manifests {listing(parts)}."
    return "" if effects.drained else "The Nodes in the manifests are as the cluster has them."


def _drain_words(effects: NodeEffects) -> str:
    if not effects.drained:
        return ""
    nodes = name_list(effects.drained) if len(effects.drained) == 1 else counted(len(effects.drained), "node")
    devices = f" ({amounts_words(effects.drained_devices, 2)})" if effects.drained_devices else ""
    if not effects.displaced:
        return f"Draining {nodes}{devices} would displace no job."
    hours = gpu_hours(effects.displaced)
    loss = f", and lose up to {number(hours)} GPU-hours of work" if hours else ""
    namespaces = counted(len({job.ref.namespace for job in effects.displaced}), "namespace")
    return f"Draining {nodes}{devices} would displace {counted(len(effects.displaced), 'job')} in {namespaces}{loss}."


def fate_words(job: Displaced) -> str:
    text = _FATES[job.fate].format(to=name_list(job.to) + unchecked_words(job.unchecked))
    if 0 < job.pods_without_place < job.pods:
        return f"{job.pods_without_place:,} of these {job.pods:,} pods find no place. {text}"
    return text


def staying_words(effects: NodeEffects) -> str:
    if not effects.staying_pods:
        return ""
    pods = counted(effects.staying_pods, "DaemonSet or mirror pod stays", "DaemonSet or mirror pods stay")
    return f"{pods}, as with kubectl drain --ignore-daemonsets."


def assumption_words(effects: NodeEffects) -> list[str]:
    return [_NOTES[code] for code in effects.notes]


def gap_words(effects: NodeEffects) -> list[str]:
    return [_GAPS[code] for code in effects.gaps]
