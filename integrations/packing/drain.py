"""What a change to nodes would do to the jobs on them, and to those that wait."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import datetime

from integrations.cluster.pod_room import pod_usage
from integrations.cluster.pods import Pod, request_amounts
from integrations.cluster.quantity import Amounts, add_into, amounts_of
from integrations.node_answers import FATES, WITHOUT_PLACE, Displaced, Fate, NodeEffects
from integrations.packing.layout import Gang, Layout, Recovery, stays, unchecked_fields
from integrations.packing.node_changes import NodeChange
from integrations.packing.space import ByNode, bulk, devices_in, total_of
from integrations.progress import checkpoint
from integrations.report import Ref


@dataclass(eq=False)
class Eviction:
    """The pods of one gang that are on drained nodes, and what becomes of them."""

    gang: Gang
    pods: list[Pod]
    recovery: Recovery
    fate: Fate = "full"
    plan: ByNode = field(default_factory=dict)
    restarts: bool = False  # the plan is for the whole gang, which has left its other nodes too


def node_effects(before: Layout, after: Layout, change: NodeChange, now: datetime, submitter_key: str) -> NodeEffects:
    """`after` has the changed nodes, with the pods still where they are in `before`."""
    drained = set(change.drained)
    evictions = rehouse(after, drained)
    displaced = list(_by_job(evictions, after, now, submitter_key))
    unfit = {ref for ref, fits in after.ever_fitting().items() if not fits}
    never_fit = {ref for ref, fits in before.ever_fitting(unfit).items() if fits} if unfit else set()
    sizes = {name: amounts_of(change.nodes[name].status.allocatable) for name in drained}
    return NodeEffects(
        selector=change.selector,
        drained=change.drained,
        drained_devices=devices_in(total_of(sizes)),
        displaced=tuple(sorted(displaced, key=_worst_first)),
        staying_pods=sum(pod.spec.node_name in drained and stays(pod) for pod in after.running),
        never_fit=tuple(sorted(never_fit)),
        given_room=_given_room(before, after, evictions) if change.added or change.changed else (),
        added=change.added,
        changed=change.changed,
        notes=tuple(dict.fromkeys(_notes(change, evictions))),
        gaps=tuple(after.gaps()),
    )


def rehouse(layout: Layout, drained: set[str]) -> list[Eviction]:
    """Finds room for all the evicted pods together, the largest first. The layout is left as it was."""
    evictions = []
    for gang in layout.gangs if drained else ():
        if pods := [pod for pod in gang.pods if pod.spec.node_name in drained]:
            evictions.append(Eviction(gang, pods, layout.recovery(gang, pods)))
    homeless = [eviction for eviction in evictions if not _is_settled(eviction)]
    homeless.sort(key=_largest_first, reverse=True)
    with ExitStack() as changes:
        for eviction in homeless:
            _place_substitutes(eviction, layout, changes)
        restarting = [each for each in homeless if not each.plan and each.recovery.may_restart]
        changes.enter_context(layout.without([eviction.gang for eviction in restarting]))
        for eviction in restarting:
            _place_whole(eviction, layout, changes)
    for eviction in homeless:
        if not eviction.plan:
            eviction.fate = _why_no_place(eviction, layout)
    return evictions


def _is_settled(eviction: Eviction) -> bool:
    """Gives their fate to pods that nothing will replace, and says whether these are such."""
    if all(pod.metadata.deletion_timestamp for pod in eviction.pods):
        eviction.fate = "ending"
    elif any(pod.metadata.controller is None for pod in eviction.pods):
        eviction.fate = "deleted"
    return eviction.fate in ("ending", "deleted")


def _largest_first(eviction: Eviction) -> tuple[object, ...]:
    return max(bulk(request_amounts(pod.spec)) for pod in eviction.pods), len(eviction.pods), eviction.gang.ref


def _place_substitutes(eviction: Eviction, layout: Layout, changes: ExitStack) -> None:
    checkpoint()
    if plan := _plan_substitutes(eviction, layout):
        changes.enter_context(layout.holding(plan))
        eviction.plan = plan
        eviction.fate = "requeued" if eviction.recovery.queues_again else "moves"


def _plan_substitutes(eviction: Eviction, layout: Layout) -> ByNode | None:
    recovery = eviction.recovery
    if recovery.moves_whole:
        return layout.plan_whole(eviction.gang)
    return layout.space.plan(recovery.substitutes) if recovery.substitutes else None


def _place_whole(eviction: Eviction, layout: Layout, changes: ExitStack) -> None:
    checkpoint()
    eviction.restarts = True
    if plan := layout.plan_whole(eviction.gang):
        changes.enter_context(layout.holding(plan))
        eviction.plan = plan
        eviction.fate = "requeued"


def _why_no_place(eviction: Eviction, layout: Layout) -> Fate:
    """Tries a gang that found no room on empty nodes, and then as if no other were displaced."""
    checkpoint()
    gang = eviction.gang
    recovery = eviction.recovery
    if recovery.is_pinned:
        return "pinned"
    if not layout.could_ever_hold(gang):
        return "never"
    if _plan_substitutes(eviction, layout):
        return "crowded"
    if recovery.may_restart:
        with layout.without([gang]):
            return "crowded" if layout.plan_whole(gang) else "full"
    return "full"


def _by_job(evictions: list[Eviction], layout: Layout, now: datetime, submitter_key: str) -> Iterator[Displaced]:
    """A row for each top-level object. The bare pods of one group are a row each, and the first bears the loss."""
    parts: defaultdict[Ref, list[tuple[Eviction, list[Pod]]]] = defaultdict(list)
    for eviction in evictions:
        pods_by_job = defaultdict(list)
        for pod in eviction.pods:
            pods_by_job[layout.top_of(pod).ref].append(pod)
        for ref, pods in pods_by_job.items():
            parts[ref].append((eviction, pods))
    for ref, its_parts in parts.items():
        pods = [pod for _, some in its_parts for pod in some]
        meta = layout.top_of(pods[0]).meta
        usage = pod_usage(pods)
        placed = [eviction for eviction, _ in its_parts if eviction.plan]
        lost: Amounts = {}
        for eviction, some in its_parts:
            if some[0] is eviction.pods[0]:
                add_into(lost, _lost_seconds(eviction, now))
        yield Displaced(
            ref=ref,
            submitter=meta.labels.get(submitter_key) or meta.annotations.get(submitter_key, ""),
            is_queued=any(eviction.gang.is_queued for eviction, _ in its_parts),
            pods=len(pods),
            holds={resource: amount for resource, amount in total_of(usage).items() if resource != "pods"},
            nodes=tuple(sorted(usage)),
            lost_seconds=lost,
            fate=min((eviction.fate for eviction, _ in its_parts), key=FATES.index),
            pods_without_place=sum(len(some) for eviction, some in its_parts if eviction.fate in WITHOUT_PLACE),
            to=tuple(sorted({node for eviction in placed for node in eviction.plan})),
            unchecked=unchecked_fields(pod.spec for eviction in placed for pod in eviction.pods),
        )


def _lost_seconds(eviction: Eviction, now: datetime) -> Amounts:
    """The device-seconds of the whole gang's pods, on whichever nodes, since each one started."""
    lost: Amounts = {}
    if eviction.gang.is_service or eviction.fate == "ending":
        return lost
    for pod in eviction.gang.pods:
        if pod.status.phase != "Pending":
            started = pod.status.start_time or pod.metadata.creation_timestamp
            seconds = max(0, int((now - started).total_seconds()))
            add_into(lost, devices_in(request_amounts(pod.spec)), seconds)
    return lost


def _worst_first(job: Displaced) -> tuple[int, int, Ref]:
    return FATES.index(job.fate), -sum(job.lost_seconds.values()), job.ref


def _given_room(before: Layout, after: Layout, evictions: list[Eviction]) -> tuple[Ref, ...]:
    """The jobs whose pending pods have no room now, and would all have some beside the displaced ones."""
    refs = []
    with ExitStack() as taken:
        for eviction in evictions:
            taken.enter_context(after.holding(eviction.plan))
        for ref, pods in sorted(after.pending.items()):
            checkpoint()
            groups = after.alike(pods)
            if (plan := after.space.plan(groups)) and before.space.plan(groups) is None:
                taken.enter_context(after.holding(plan))
                refs.append(ref)
    return tuple(refs)


def _notes(change: NodeChange, evictions: list[Eviction]) -> Iterator[str]:
    if evictions:
        yield from ("no-checkpoints", "packed", "restarted")
    yield from (eviction.recovery.note for eviction in evictions if eviction.recovery.note)
    if any(eviction.fate == "deleted" for eviction in evictions):
        yield "forced"
    if change.drained:
        yield "budgets-unread"
    if change.changed:
        yield "pods-stay"
    yield "no-autoscaler"
