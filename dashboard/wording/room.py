"""Words for what a namespace could start now."""

from dashboard.records.scope import Scope
from dashboard.wording.causes import cause_title
from dashboard.wording.caveats import caveat_words
from dashboard.wording.names import flavor_name, name_list, named
from dashboard.wording.quota import limit_words
from dashboard.wording.vocabulary import vocabulary_of
from integrations.cluster.selectors import HOSTNAME
from integrations.kueue import labels
from integrations.room import Preempting, Room, Size, Steering
from integrations.units import counted, listing, noun, unit_of, words
from integrations.whatif import Note

# What keeps a larger job from starting. Any other code is "quota", or a cause.
_LIMITS = {
    "behind-head": "A job at the head of the queue must start first.",
    "reserved-for-other": "Free quota is kept for a job that waits in another queue.",
    "waiting-for-pods-ready": "No job is admitted until an earlier one's pods are ready.",
    "namespace-not-allowed": "The queue does not accept this namespace's jobs.",
    "other-resource": "Limited by the quota for {resource}.",
    "resource-quota": "Limited by {key} in the namespace's ResourceQuota {name}.",
    "limit-range": "Limited by the namespace's LimitRange.",
    "flavor-order": "Kueue would stop at another {term.flavor} that it tries first.",
    "nodes-full": "Limited by room on the nodes.",
    "nodes-closed": "Its nodes are all unavailable, or tainted against these pods.",
    "nodes-absent": "There is quota, but no such node now: pods would wait unless an autoscaler adds some.",
    "unknown": "Part of the cluster could not be read.",
}
_NOTES = {
    "nodes-unread": "Nodes or pods could not be read, so this goes by quota alone.",
    "nodes-delegated": "Pods would run in a worker cluster, whose quota and nodes are not checked.",
    "nodes-provisioned": "Nodes are provisioned once a job has quota, so this goes by quota alone.",
    "nodes-devices": "These devices are allocated dynamically, so this goes by quota alone.",
    "checks": "A job must also pass the queue's admission checks.",
    "jobs-unmanaged": "Kueue does not manage a new Job in this namespace. Coverage has the kinds that it does.",
    "contested": "Waiting jobs are about to start here, and may take some of this first.",
    "apart": "The pods may be far apart. A job that requires them together, as in one rack, may have to be smaller.",
    "must-state": "The namespace's ResourceQuota makes every container state {keys}.",
    "out-of-time": "There was no time to work out which sizes would start. Check a job to see.",
    "preempting-out-of-time": "There was no time to work out all that could start by preempting.",
    # Of a whole namespace
    "no-queues": "The namespace has no {term.local_queue} of Kueue's.",
    "queues-unread": "Not every {term.local_queue} could be read, so some may be missing.",
    "queue-unread": "The {term.cluster_queue} behind {queue} could not be read.",
    "no-quota": "Nothing can start through {queue}: its {term.cluster_queue} is missing, or has no quota.",
    "yunikorn": (
        "What would start under YuniKorn depends on who submits what, so it is not worked out here. "
        "For a job that goes to YuniKorn, use Check a job or forecast."
    ),
}


def visible_steering(steering: Steering, scope: Scope) -> Steering:
    """Without a selector that names a node, which only an admin may learn."""
    selector = {key: value for key, value in steering.node_selector.items() if scope.is_admin or key != HOSTNAME}
    return Steering(selector, steering.tolerations, steering.topology_level)


def size_words(room: Room, size: Size) -> str:
    """So many pods, times what each has."""
    return f"{counted(size.pods, 'pod')} × {words(room.quota.resource, size.per_pod)}"  # noqa: RUF001


def size_details(size: Size) -> str:
    """What else the pods could have, and where they would really run. It follows `size_words`, and may be empty."""
    amounts = [
        f"up to {words(resource, amount)}" if amount else f"less than {words(resource, unit_of(resource)[1])}"
        for resource, amount in size.beside.items()
    ]
    clauses = [f"with {listing(amounts).replace(' and up to ', ' and ')} a pod"] if amounts else []
    if size.lands_on:
        clauses.append(f"on {flavor_name(size.lands_on)}, which is tried first")
    return ", ".join(clauses)


def preempting_words(room: Room, option: Preempting) -> str:
    priority = option.priority
    text = size_words(room, option.size)
    if priority.class_name:
        text += f" at priority {named(priority.class_name)} ({priority.value:,})"
    else:
        text += " at the default priority"
    return ", ".join(filter(None, (text, _displaced_words(room, option), size_details(option.size))))


def _displaced_words(room: Room, option: Preempting) -> str:
    """Whom a job would displace. Those of its own namespace are pointed out, as they may be the reader's."""
    if not option.stops:
        return "by going before a waiting job"
    text = f"by preempting {counted(option.stops, 'job')}"
    if option.stops_own == option.stops:
        return f"{text} in {named(room.namespace)}"
    if option.stops_own:
        return f"{text}, {option.stops_own:,} of them in {named(room.namespace)}"
    return text


def nothing_words(room: Room) -> str:
    """What stands in place of sizes, if there are none."""
    if room.total is None or not room.is_sized:
        return "Not known"
    resource = room.quota.resource
    unit = unit_of(resource)[1]
    return f"Less than {words(resource, unit)}" if 0 < room.total < unit else "Nothing"


def binds_words(room: Room, scope: Scope) -> str:
    """Says what keeps a larger job from starting."""
    code = room.binds.code
    if code == "quota":
        return f"Limited by quota: {limit_words(room.quota, scope)}."
    return _filled(_LIMITS[code], room.binds, scope) if code in _LIMITS else f"{cause_title(code, scope)}."


def note_words(note: Note, scope: Scope) -> str:
    return _filled(_NOTES[note.code], note, scope)


def room_notes(room: Room, scope: Scope) -> list[str]:
    """Why the figures may be wrong, and what else a job must do or pass."""
    doubt = ["These figures may be wrong."] if room.is_in_doubt else []
    caveats = [caveat_words(code, scope) for code in room.caveats]
    notes = [note for note in room.notes if note.code != "checks" or room.total or room.preempting]
    return [*doubt, *caveats, *(note_words(note, scope) for note in notes)]


def steering_words(steering: Steering) -> str:
    """What pods need in order to get a flavor, such as "the node selector model=a100". It may be empty."""
    needs = []
    if steering.node_selector:
        needs.append(
            f"the node selector {name_list(f'{key}={value}' for key, value in steering.node_selector.items())}"
        )
    if steering.tolerations:
        needs.append(f"a toleration for {name_list(dict.fromkeys(each.key for each in steering.tolerations))}")
    if steering.topology_level:
        needs.append(f"the annotation {named(f'{labels.PREFERRED_TOPOLOGY}: {steering.topology_level}')}")
    return listing(needs)


def how_to_submit(local_queues: list[str], needs: str) -> str:
    """Where to send a job, and what `steering_words` says that it needs."""
    return f"Submit to {listing(local_queues)}, with {needs}." if needs else f"Submit to {listing(local_queues)}."


def _filled(text: str, note: Note, scope: Scope) -> str:
    facts = {name: name_list(fact) if isinstance(fact, list) else named(fact) for name, fact in note.facts.items()}
    if "resource" in facts:
        facts["resource"] = noun(note.facts["resource"])
    return text.format(term=vocabulary_of(scope), **facts)
