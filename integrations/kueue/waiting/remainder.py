"""What would be left for the jobs that wait, once every holder had ended that ever will."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterable, Set
from itertools import chain, islice
from typing import Literal, NamedTuple

from integrations.kueue.model.fit import Profile, Room
from integrations.kueue.model.ledger import Applicant, Holder, Ledger
from integrations.kueue.model.quota import Key, Node
from integrations.kueue.model.requests import Shape
from integrations.kueue.model.scheduler import decide
from integrations.kueue.waiting.queued import MAX_OTHERS, Queueing
from integrations.report import Job, Ref

# serving: it runs until someone removes it. stuck: it runs nothing, and nothing will end it.
# stalled: it runs nothing, but has only just begun to wait, a time limit will stop it, or a check may yet pass.
Lasting = Literal["serving", "stuck", "stalled"]

CHECK_PENDING = "admission-check-pending"
MAX_SCENES = 8


class Hold(NamedTuple):
    """The lasting holders beside which a job does not fit."""

    kind: Lasting
    jobs: tuple[Ref, ...]  # the first few
    causes: tuple[str, ...]  # of those that run nothing


class LastingHolder(NamedTuple):
    holder: Holder
    row: Job
    kind: Lasting


class _Scene:
    """A ledger of the lasting holders, from which some have gone. Changing which costs only the difference."""

    def __init__(self, queueing: Queueing, staying: Set[str]) -> None:
        self.ledger = Ledger(queueing.state, queueing.ledger, only=staying)
        holders = chain.from_iterable(self.ledger.holders.values())
        self._holders = {holder.workload.metadata.uid: holder for holder in holders}
        self._gone: Set[str] = frozenset()

    def without(self, uids: Set[str]) -> Ledger:
        for uid in self._gone - uids:
            self.ledger.enter(self._holders[uid])
        for uid in uids - self._gone:
            self.ledger.leave(self._holders[uid])
        self._gone = uids
        return self.ledger


class Remainder:
    """The cluster as it would be once every holder had ended, but for some lasting ones. Holders go by their UID."""

    def __init__(self, queueing: Queueing, kind: Lasting, staying: list[LastingHolder]) -> None:
        """`kind` is that of the holders that are blamed if a job does not fit."""
        self._queueing = queueing
        self._kind = kind
        self._uids = frozenset(lasting.row.key for lasting in staying)
        self._priorities = sorted({lasting.holder.priority for lasting in staying})
        self._whole = Ledger(queueing.state, queueing.ledger, only=self._uids)  # none of them ever goes from this one
        self._queues = self._whole.forest.queues
        self._scenes: dict[Hashable, _Scene] = {}
        self._staying: defaultdict[str, list[LastingHolder]] = defaultdict(list)  # by queue
        self._to_blame: defaultdict[Node, list[LastingHolder]] = defaultdict(list)  # by the root of their tree
        for lasting in staying:
            queue = self._queues[lasting.holder.node.name]
            self._staying[queue.name].append(lasting)
            if lasting.kind == kind:
                self._to_blame[queue.root].append(lasting)
        self._on_nodes = [lasting for lasting in staying if lasting.kind == kind and lasting.holder.placement]
        self._reclaimable: dict[tuple[Node, str, Hashable], frozenset[str]] = {}
        self._rooms: dict[tuple[str, int | None], Room] = {}
        self._shared_rooms: dict[tuple[tuple[Key, int], ...], Room] = {}
        self._holds: dict[tuple[str, int, frozenset[Key]], Hold | None] = {}
        self._holds_on_nodes: dict[tuple[Node, int, Shape], Hold | None] = {}
        self._on_flavors: dict[frozenset[str], frozenset[str]] = {}
        self._node_holds: dict[tuple[str, int, frozenset[str]], Hold] = {}

    def has_room(self, name: str, priority: int, profile: Profile) -> bool:
        """Whether a job would get its quota in the named queue. Most would without preempting anyone."""
        if (name, None) not in self._rooms:
            self._rooms[name, None] = self._room_in(self._whole, name)
        return self._rooms[name, None].holds(profile) or self._room(name, priority).holds(profile)

    def _room(self, name: str, priority: int) -> Room:
        """What a job of this priority could take in the named queue, by preempting too."""
        if (name, priority) not in self._rooms:
            self._rooms[name, priority] = self.room_without(name, priority, set())
        return self._rooms[name, priority]

    def room_without(self, name: str, priority: int, workload_uids: Set[str]) -> Room:
        """The same, if these Workloads of that queue went too."""
        own = {lasting.row.key for lasting in self._staying[name]} & workload_uids
        return self._room_in(self._after_preempting(name, priority, own), name)

    def _room_in(self, ledger: Ledger, name: str) -> Room:
        keys = self._queueing.fits.potential(self._queueing.ledger.forest.queues[name]).amounts
        amounts = tuple((key, ledger.forest.queues[name].available(key)) for key in keys)
        if amounts not in self._shared_rooms:
            self._shared_rooms[amounts] = Room(dict(amounts))
        return self._shared_rooms[amounts]

    def hold_on(self, name: str, priority: int, profile: Profile) -> Hold | None:
        """The holders of what the job lacks: those in its own queue, or else those in the rest of its tree."""
        room = self._room(name, priority).amounts
        lacking = frozenset(
            (flavor, resource)
            for amounts, flavors in profile.choices
            for flavor in flavors
            for resource, amount in amounts.items()
            if amount > room[flavor, resource] or len(profile.choices) > 1
        )
        key = (name, priority, lacking)
        if key not in self._holds:
            self._holds[key] = self._find_hold(name, priority, lacking)
        return self._holds[key]

    def _find_hold(self, name: str, priority: int, lacking: frozenset[Key]) -> Hold | None:
        evictable = self._evictable(name, priority)

        def is_in_the_way(lasting: LastingHolder) -> bool:
            is_safe = lasting.kind == self._kind and lasting.row.key not in evictable
            return is_safe and not lacking.isdisjoint(lasting.holder.usage)

        for holders in (self._staying[name], self._to_blame[self._queues[name].root]):
            if in_the_way := list(islice(filter(is_in_the_way, holders), MAX_OTHERS)):
                return hold_of(self._kind, in_the_way)
        return None

    def hold_on_nodes(self, applicant: Applicant) -> Hold | None:
        """The holders of the nodes that a job lacks. None if it fits beside them, or would not fit without them."""
        key = (applicant.node, applicant.priority, applicant.shape)
        if key not in self._holds_on_nodes:
            self._holds_on_nodes[key] = self._find_hold_on_nodes(applicant)
        return self._holds_on_nodes[key]

    def _find_hold_on_nodes(self, applicant: Applicant) -> Hold | None:
        if _admits(self._whole, applicant) or self.admits_without(applicant, set()):
            return None
        name = applicant.node.name
        choices = self._queueing.fits.profile(applicant).choices
        flavors = frozenset(flavor for choice in choices for flavor in choice.flavors)
        on_flavors = self._holders_on(flavors)
        if not _admits(self._after_preempting(name, applicant.priority, on_flavors, scene=flavors), applicant):
            return None
        key = (name, applicant.priority, flavors)
        if key not in self._node_holds:
            in_the_way = on_flavors - self._evictable(name, applicant.priority)
            holders = [lasting for lasting in self._on_nodes if lasting.row.key in in_the_way]
            self._node_holds[key] = hold_of(self._kind, holders)
        return self._node_holds[key]

    def _holders_on(self, flavor_names: frozenset[str]) -> frozenset[str]:
        """The holders to blame that have a pod in the topology of one of these flavors."""
        if flavor_names not in self._on_flavors:
            topologies = self._whole.topologies
            flavors = [self._whole.flavors[name] for name in flavor_names]
            trees = [topologies.tree(flavor) for flavor in flavors if topologies.levels(flavor)]
            domains = {leaf_id for tree in trees for leaf_id in tree.leaves_by_id}
            on_them = (lasting for lasting in self._on_nodes if not domains.isdisjoint(lasting.holder.placement))
            self._on_flavors[flavor_names] = frozenset(lasting.row.key for lasting in on_them)
        return self._on_flavors[flavor_names]

    def admits_without(self, applicant: Applicant, workload_uids: Set[str]) -> bool:
        """Whether the model admits a job once these Workloads, and those that it may preempt, have gone too."""
        ledger = self._after_preempting(applicant.node.name, applicant.priority, self._uids & workload_uids)
        return _admits(ledger, applicant)

    def _after_preempting(self, name: str, priority: int, also_gone: Set[str], scene: Hashable = None) -> Ledger:
        """A ledger without the holders that a job may preempt, nor some others. It is good until the next is asked for.

        Questions that leave out much the same holders share a ledger. `scene` tells apart those that do not.
        """
        gone = self._evictable(name, priority) | also_gone
        if not gone:
            return self._whole
        key = (self._standing_of(priority), scene)
        if key not in self._scenes:
            is_full = len(self._scenes) >= MAX_SCENES
            self._scenes[key] = (
                self._scenes.pop(next(iter(self._scenes))) if is_full else _Scene(self._queueing, self._uids)
            )
        return self._scenes[key].without(gone)

    def _standing_of(self, priority: int) -> tuple[int, int]:
        """What is equal for priorities that compare alike with every lasting holder's."""
        return bisect_left(self._priorities, priority), bisect_right(self._priorities, priority)

    def _evictable(self, name: str, priority: int) -> frozenset[str]:
        """The holders that the queue's policies may let a job preempt. In doubt, a holder is among them."""
        queue = self._queueing.state.cluster_queue(name)
        if queue is None:
            return frozenset()
        root = self._queues[name].root
        preemption = queue.spec.preemption
        key = (root, preemption.reclaim_within_cohort, self._standing_of(priority))
        if key not in self._reclaimable:
            borrowed = chain.from_iterable(self._staying[borrower.name] for borrower in root.borrowers)
            self._reclaimable[key] = _reached(preemption.reclaim_within_cohort, priority, borrowed)
        own = self._staying[name]
        in_other_queues = self._reclaimable[key].difference(lasting.row.key for lasting in own)
        return in_other_queues | _reached(preemption.within_cluster_queue, priority, own)


def _admits(ledger: Ledger, applicant: Applicant) -> bool:
    return decide(ledger, ledger.applicant(applicant.workload, applicant.queue), preempting=False).admitted


def _reached(policy: str, priority: int, holders: Iterable[LastingHolder]) -> frozenset[str]:
    if policy == "Never":
        return frozenset()
    return frozenset(
        row.key for holder, row, _ in holders if not holder.evicted and _policy_reaches(policy, priority, holder)
    )


def _policy_reaches(policy: str, priority: int, holder: Holder) -> bool:
    """Whether a policy other than Never could let a job of this priority evict the holder, whatever their ages."""
    if policy == "LowerPriority":
        return holder.priority < priority
    return policy == "Any" or holder.priority <= priority


def hold_of(kind: Lasting, holders: list[LastingHolder]) -> Hold:
    jobs = sorted({lasting.row.ref for lasting in holders})
    blockers = (blocker for lasting in holders for blocker in lasting.row.blockers)
    causes = {blocker.cause for blocker in blockers if blocker.action != "wait" or blocker.cause == CHECK_PENDING}
    return Hold(kind, tuple(jobs[:MAX_OTHERS]), tuple(sorted(causes)))
