"""The queue tree, the ways into it and the nodes, as report rows."""

from collections.abc import Iterable, Iterator

from integrations.cluster.quantity import Amounts, add_into
from integrations.report import Domain, Entrance, Flavor, Placement, Policy, Queue, Quota
from integrations.units import by_importance, is_device
from integrations.yunikorn import api
from integrations.yunikorn.config import parse_amounts
from integrations.yunikorn.releases import Release, Trait
from integrations.yunikorn.room import EVERYONE, Room
from integrations.yunikorn.state import State
from integrations.yunikorn.tree import RECOVERY_QUEUE, QueueNode


def queue_rows(state: State, room: Room) -> list[Queue]:
    """None while the scheduler is unread: the configuration alone would pass for queues with nothing in them."""
    if not state.snapshot.source(api.QUEUES).known:
        return []
    below: dict[str, Amounts] = {name: {} for name in state.tree.queues}
    rows = []
    for queue in reversed(state.tree.queues.values()):  # children first
        promised = below[queue.name] | queue.guaranteed
        if queue.parent:
            add_into(below[queue.parent.name], promised)
        rows.append(queue_row(state, room, queue, promised))
    return sorted(rows, key=lambda row: row.name)


def queue_row(state: State, room: Room, queue: QueueNode, guaranteed: Amounts) -> Queue:
    used, limited = room.used(queue), {name for each in queue.chain[:-1] for name in each.maximum}
    present = {name for name in (*used, *queue.pending) if name != "pods"}
    devices = filter(is_device, state.tree.root.maximum) if queue.parent is None else ()
    quotas = []
    for resource in sorted({"cpu", "memory", *guaranteed, *limited, *present, *devices}, key=by_importance):
        # Root has none of a resource that is not in its maximum; any other queue has no limit on it.
        bounds = {
            each: each.maximum.get(resource, 0) for each in queue.chain if resource in each.maximum or not each.parent
        }
        tightest = min(bounds, key=lambda each: bounds[each] - room.used(each).get(resource, 0))
        own, nominal = queue.maximum.get(resource) if queue.parent else None, guaranteed.get(resource, 0)
        quotas.append(
            Quota(
                api.FLAVOR,
                resource,
                nominal,
                used.get(resource, 0),
                max(0, bounds[tightest] - room.used(tightest).get(resource, 0)),
                min(bounds.values()),
                "maximum" if tightest.parent else "nodes",
                tightest.name,
                bounds[tightest],
                borrowing_limit=None if own is None else max(0, own - nominal),
            )
        )
    return Queue(
        state.shown(queue.name),
        not queue.leaf,
        state.shown(queue.parent.name) if queue.parent else "",
        quotas=tuple(quotas),
        policies=tuple(_policies(queue, state.release)),
        scheduler=api.NAME,
    )


def _policies(queue: QueueNode, release: Release) -> Iterator[Policy]:
    if queue.draining or not queue.managed:
        origin = "recovery" if queue.name == RECOVERY_QUEUE else "draining" if queue.draining else "rule"
        yield Policy("origin", origin)
    acls = [acl for each in queue.chain for acl in each.acls]
    names = [
        *sorted({user for acl in acls for user in acl.users}),
        *sorted({f"the group {group}" for acl in acls for group in acl.groups}),
    ]
    if queue.name != RECOVERY_QUEUE and not queue.draining:
        yield Policy("submitters", "all" if queue.is_open else "some" if names else "none", {"who": names})
    if queue.leaf:
        known = ("fair", "stateaware") if release.has(Trait.STATE_AWARE) else ("fair",)
        yield Policy("application-order", queue.sort_policy if queue.sort_policy in known else "fifo")
    for each in queue.chain:
        if each.max_apps:
            yield Policy("applications", "limited", {"at": each.name, "count": each.max_apps, "running": each.running})
        for limit in each.limits:
            who = [
                *("each user" if name == EVERYONE else name for name in limit.users),
                *("all other groups together" if name == EVERYONE else f"the group {name}" for name in limit.groups),
            ]
            facts = {"who": who, "amounts": parse_amounts(limit.max_resources), "count": limit.max_applications}
            yield Policy("limit", "set", {"at": each.name, **facts})


def entrance_rows(state: State, placements: Iterable[Placement]) -> list[Entrance]:
    """YuniKorn ties no queue to a namespace, so a namespace's queues are those that its pods are in."""
    ways = {(each.namespace, each.queue) for each in placements if each.observed and each.queue in state.tree.queues}
    return [Entrance(namespace, state.shown(queue), state.shown(queue), api.NAME) for namespace, queue in sorted(ways)]


def flavor_rows(state: State, room: Room) -> list[Flavor]:
    """All its nodes. What it may hand out is what they have."""
    if state.unread:
        return []
    root, hosts = state.tree.root, room.usage.hosts
    total = {
        name: amount
        for name, amount in root.maximum.items()
        if amount and (is_device(name) or name in ("cpu", "memory"))
    }
    domains = tuple(Domain("node", host.name, 1, host.capacity, host.free) for host in hosts)
    used = {name: root.used.get(name, 0) for name in total}
    return [Flavor(api.FLAVOR, total, used, node_count=len(hosts), allocatable=total, domains=domains)]
