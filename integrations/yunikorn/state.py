"""A snapshot with the indexes that YuniKorn's rules share."""

from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, NamedTuple

from integrations.cluster.edits import Path
from integrations.cluster.errors import QueuesightError
from integrations.cluster.meta import Meta, Object
from integrations.cluster.objects import NAMESPACES, Event
from integrations.cluster.pods import Pod, PodTemplate
from integrations.cluster.snapshot import Resource, Snapshot
from integrations.report import Ref
from integrations.yunikorn import api
from integrations.yunikorn.config import BUILT_IN, ROOT, Partition, QueueConfig, parse_file, running_partition
from integrations.yunikorn.install import Install
from integrations.yunikorn.reading import own_pods
from integrations.yunikorn.settings import is_placeholder
from integrations.yunikorn.tree import Tree

REJECTED = "ApplicationRejected"  # a pod's reason
_NEEDED: dict[str, api.Part[Any]] = {"application": api.ACTIVE, "queue": api.QUEUES, "node": api.NODES}
_SLACK = timedelta(seconds=30)  # between a pod's creation and its application's


class Template(NamedTuple):
    pods: int
    template: PodTemplate
    path: Path  # into its owner's manifest


class Owner(NamedTuple):
    """The top-level object that a person made. Job kinds are not YuniKorn's business, so the caller supplies it."""

    ref: Ref
    meta: Meta
    item: Object | None = None
    resource: Resource[Any] | None = None
    templates: tuple[Template, ...] = ()
    unfinished: bool = False  # it may yet make more pods


@dataclass(eq=False, slots=True)
class App:
    """The pods of one application, oldest first, and the scheduler's record of it if there is one."""

    id: str
    record: api.Application | None
    rejected: bool = False
    pods: list[Pod] = field(default_factory=list)

    @property
    def queue(self) -> str:
        return self.record.queue_name.lower() if self.record and not self.rejected else ""


@dataclass
class State:
    snapshot: Snapshot
    now: datetime
    install: Install
    owner_of: Callable[[Pod], Owner]
    taken: Collection[str] = ()  # the names of another scheduler's queues
    shared: Collection[str] = ()  # namespaces whose jobs another scheduler queues too
    supposed: Partition | None = None  # a configuration that is not the running one
    alone: bool = True  # no other scheduler's report speaks of the objects that both read

    def __post_init__(self) -> None:
        self.settings, self.release = self.install.settings, self.install.settings.release

    def shown(self, queue: str) -> str:
        return f"{queue} ({api.NAME})" if queue in self.taken else queue

    @cached_property
    def written(self) -> Partition | str:
        """The configuration in the ConfigMaps, or why there is none."""
        key = self.settings.queues_key
        if not all(self.snapshot.complete(each) for each in api.CONFIG_MAPS):
            return "YuniKorn's ConfigMaps could not be read."
        origin, text = self.install.origins.get(key, key), self.settings.values.get(key)
        try:
            return self.install.faults.get(origin) or (parse_file(text, origin).default if text else BUILT_IN)
        except QueuesightError as error:
            return str(error)

    @cached_property
    def running(self) -> Partition | str:
        try:
            found = [running_partition(each.partitions) for each in self.snapshot.items(api.CONFIG)]
        except QueuesightError as error:
            return str(error)
        return found[0] if found else "YuniKorn's running configuration could not be read."

    @cached_property
    def known_config(self) -> Partition | None:
        if self.supposed or isinstance(self.running, Partition):
            return self.supposed or (self.running if isinstance(self.running, Partition) else None)
        return self.written if isinstance(self.written, Partition) else None

    @property
    def config(self) -> Partition:
        return self.known_config or Partition(queues=(QueueConfig(ROOT),))

    @cached_property
    def tree(self) -> Tree:
        live = next(iter(self.snapshot.items(api.QUEUES)), None)
        return Tree(self.config, live, self.release, reconfigured=self.supposed is not None)

    @cached_property
    def unread(self) -> list[str]:
        """What no wait can be explained without."""
        return [f"{api.NAME} {name}" for name, part in _NEEDED.items() if not self.snapshot.source(part).known]

    @cached_property
    def is_stale(self) -> bool:
        return not all(self.snapshot.source(part).current for part in _NEEDED.values())

    @property
    def namespaces(self) -> list[str]:
        return sorted(self.snapshot.source(NAMESPACES).items)

    def namespace(self, name: str) -> Meta:
        found = self.snapshot.get(NAMESPACES, name)
        return found.metadata if found else Meta(name)

    @cached_property
    def asks(self) -> dict[str, tuple[api.Ask, api.Application]]:
        """By the pod's UID, placed or not."""
        return {
            ask.allocation_key: (ask, record)
            for record in self.snapshot.items(api.ACTIVE)
            for ask in (*record.requests, *record.allocations)
        }

    @cached_property
    def active(self) -> dict[str, api.Application]:
        return {record.id: record for record in self.snapshot.items(api.ACTIVE)}

    @cached_property
    def pods(self) -> list[Pod]:
        """YuniKorn's, oldest first, with the placeholders that it makes for gangs."""
        pods = (pod for pod in own_pods(self.snapshot) if not self.settings.leaves_to_default(pod.metadata))
        return sorted(pods, key=lambda pod: (pod.metadata.creation_timestamp, pod.metadata.name))

    @cached_property
    def pods_by_uid(self) -> dict[str, Pod]:
        return {pod.metadata.uid: pod for pod in self.pods}

    @cached_property
    def app_of(self) -> dict[str, App]:
        """By the UID of each pod but the placeholders."""
        rejected = {record.id: record for record in self.snapshot.items(api.REJECTED)}
        ended: defaultdict[str, list[api.Application]] = defaultdict(list)
        for each in sorted(self.snapshot.items(api.COMPLETED), key=lambda record: record.finished_time):
            ended[each.id].append(each)
        apps: dict[tuple[str, int], App] = {}
        found = {}
        for pod in self.pods:
            meta = pod.metadata
            if is_placeholder(meta):
                continue
            asked = self.asks.get(meta.uid)
            name = asked[1].id if asked else self.settings.app_id(meta)
            record, born = self.active.get(name), meta.creation_timestamp
            refusal = rejected[name] if name in rejected and self._is_about(rejected[name], pod) else None
            doomed = record is None and refusal and not (pod.ended or pod.spec.node_name or pod.spec.gates)
            if pod.status.reason == REJECTED or doomed:  # each such pod was an application of its own
                found[meta.uid] = App(name, refusal, True, [pod])
                continue
            if pod.ended and not asked and (record is None or api.time_of(record.submission_time) > born + _SLACK):
                record = next((each for each in ended[name] if api.time_of(each.finished_time) >= born), None)
            key = name, record.submission_time if record else -pod.ended
            found[meta.uid] = app = apps.get(key) or apps.setdefault(key, App(name, record))
            app.pods.append(pod)
        return found

    def _is_about(self, refusal: api.Application, pod: Pod) -> bool:
        """Only the last rejection under an id is kept, and anyone may use that id."""
        source = self.snapshot.source(api.REJECTED)
        unseen = not source.current and source.read_at is not None and pod.metadata.creation_timestamp > source.read_at
        same_user = refusal.user in ("", self.settings.person(pod.metadata).user)
        return same_user and not unseen and refusal.rejected_message.startswith(pod.status.message.strip())

    @cached_property
    def apps(self) -> list[App]:
        return list(dict.fromkeys(self.app_of.values()))

    @cached_property
    def families(self) -> dict[str, tuple[Owner, list[Pod]]]:
        """Each top-level object with its pods, by its key in the report."""
        families: dict[str, tuple[Owner, list[Pod]]] = {}
        for pod in self.pods:
            if pod.metadata.uid in self.app_of:
                owner = self.owner_of(pod)
                families.setdefault(f"yunikorn-{owner.meta.uid}", (owner, []))[1].append(pod)
        return families

    @cached_property
    def events_by_uid(self) -> dict[str, list[Event]]:
        """Warnings, newest first."""
        events = defaultdict(list)
        for event in sorted(self.snapshot.items(api.EVENTS), key=lambda event: event.at, reverse=True):
            if event.type == "Warning":
                events[event.involved_object.uid].append(event)
        return dict(events)
