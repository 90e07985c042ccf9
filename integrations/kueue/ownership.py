"""Who owns what: from a pod or a Workload up to the object that a person made."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

import msgspec

from integrations.cluster.meta import Meta, Object, OwnerReference
from integrations.cluster.objects import PODS, REPLICA_SETS
from integrations.cluster.pods import Pod
from integrations.cluster.snapshot import Snapshot
from integrations.kueue import labels
from integrations.kueue.api import WORKLOADS, Workload
from integrations.kueue.frameworks import Framework
from integrations.kueue.workers import ORIGIN
from integrations.report import Ref

MAX_ANCESTORS = 10
_TOP_LEVEL_UNDER = ("CronJob", "Node")  # a CronJob's Job and a static pod count as made by a person


class Live(msgspec.Struct, eq=False):
    """An object in an ownership chain. `item` is None for an owner whose kind is not read, or that is malformed."""

    kind: str
    meta: Meta
    framework: Framework | None = None
    item: Object | None = None
    parent: "Live | None" = None
    children: list["Live"] = []
    workloads: list[Meta] = []  # that name it as an owner

    @property
    def ref(self) -> Ref:
        return Ref(self.meta.namespace, self.kind, self.meta.name)

    @property
    def top(self) -> "Live":
        live = self
        while live.parent:
            live = live.parent
        return live

    @property
    def family(self) -> list["Live"]:
        members, left = [], [self]
        while left:  # not by recursion: anyone who can create objects can make a chain of any length
            members.append(left.pop())
            left += reversed(members[-1].children)
        return members

    @property
    def pods(self) -> list[Pod]:
        return [member.item for member in self.family if isinstance(member.item, Pod)]


class Ownership:
    def __init__(self, snapshot: Snapshot, frameworks: Iterable[Framework]) -> None:
        self._snapshot = snapshot
        self._frameworks = {(each.kind, each.resource.group): each for each in frameworks}
        self.by_uid: dict[str, Live] = {}
        for resource, framework in [
            (REPLICA_SETS, None),
            *((each.resource, each) for each in self._frameworks.values()),
        ]:
            source = snapshot.source(resource)
            self.by_uid |= {
                item.metadata.uid: Live(resource.kind, item.metadata, framework, item) for item in source.items.values()
            }
            self.by_uid |= {
                bad.metadata.uid: Live(resource.kind, bad.metadata, framework) for bad in source.malformed.values()
            }
        self._read = set(self.by_uid)
        self.all_read = all(snapshot.source(each.resource).current for each in self._frameworks.values())
        for live in [live for live in self.by_uid.values() if live.meta.owner_references]:
            self._adopt(live)
        workloads = snapshot.source(WORKLOADS)
        for meta in workloads.metadata():
            for owner in meta.owner_references:
                (self.by_uid.get(owner.uid) or self._owner(owner, meta.namespace)).workloads.append(meta)
        self.groups: defaultdict[tuple[str, str], list[Pod]] = defaultdict(list)
        for pod in snapshot.items(PODS):
            if name := group_name(pod.metadata):
                self.groups[pod.metadata.namespace, name].append(pod)

    def _owner(self, reference: OwnerReference, namespace: str) -> Live:
        if reference.uid not in self.by_uid:
            framework = self._frameworks.get((reference.kind, reference.api_version.rpartition("/")[0]))
            self.by_uid[reference.uid] = Live(reference.kind, Meta(reference.name, namespace, reference.uid), framework)
        return self.by_uid[reference.uid]

    def _adopt(self, live: Live) -> None:
        reference = live.meta.controller
        if reference is None or reference.kind in _TOP_LEVEL_UNDER:
            return
        parent = self._owner(reference, live.meta.namespace)
        ancestor: Live | None = parent
        for _ in range(MAX_ANCESTORS):
            if ancestor is None or ancestor is live:
                break
            ancestor = ancestor.parent
        if ancestor is None:  # neither a cycle nor too deep
            live.parent = parent
            parent.children.append(live)

    @cached_property
    def tops(self) -> list[Live]:
        return [live for live in self.by_uid.values() if live.parent is None and (live.item or not self.is_gone(live))]

    def is_gone(self, live: Live) -> bool:
        """Named as an owner, and of a kind that was read just now, but not there."""
        if live.framework is None or live.meta.uid in self._read:
            return False
        return self._snapshot.source(live.framework.resource).current

    def owner_of(self, workload: Meta) -> Live | None:
        """A group's Workload names its pods, and may name their StatefulSet too."""
        references = workload.owner_references
        if len(references) < 2:
            return self.by_uid[references[0].uid] if references else None
        owners = [self.by_uid[reference.uid] for reference in references]
        return min(owners, key=lambda live: (self.is_gone(live), live.kind == "Pod", live.meta.name))

    def ref_of(self, workload: Meta) -> Ref:
        owner = self.owner_of(workload)
        return owner.top.ref if owner else Ref(workload.namespace, "Workload", workload.name)

    def pods_of(self, workload: Workload, owner: Live | None = None) -> list[Pod]:
        meta, owner = workload.metadata, owner or self.owner_of(workload.metadata)
        if self.groups and (meta.namespace, meta.name) in self.groups:
            return self.groups[meta.namespace, meta.name]
        if owner is None or (not owner.children and owner.kind != "Pod"):
            return []
        pods = owner.pods
        return [pod for pod in pods if not group_name(pod.metadata)] if self.groups and owner.kind != "Pod" else pods

    def is_orphan(self, workload: Meta) -> bool:
        """Its job has gone. A Workload that never had one is no orphan."""
        if workload.owner_references:
            return all(self.is_gone(self.by_uid[reference.uid]) for reference in workload.owner_references)
        # A MultiKueue copy may bear the UID of the job on its manager.
        uid = None if ORIGIN in workload.labels else workload.labels.get(labels.JOB_UID)
        return bool(uid) and self.all_read and uid not in self._read


def group_name(pod: Meta) -> str:
    """A pod group's name is also its Workload's."""
    return pod.labels.get(labels.POD_GROUP) or pod.annotations.get(labels.POD_GROUP, "")
