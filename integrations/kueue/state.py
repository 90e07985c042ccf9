"""A snapshot with the indexes that Kueue's rules share."""

from collections import defaultdict
from dataclasses import replace
from datetime import datetime
from functools import cached_property

from integrations.clock import Clock
from integrations.cluster.objects import EVENTS, NAMESPACES, NODES, Event
from integrations.cluster.selectors import NAMESPACE_NAME_LABEL
from integrations.cluster.snapshot import Snapshot
from integrations.kueue import api
from integrations.kueue.api import ClusterQueue, LocalQueue, Workload
from integrations.kueue.jobs.frameworks import FRAMEWORKS, Framework, as_external
from integrations.kueue.jobs.ownership import WorkloadOwnership
from integrations.kueue.releases import Release
from integrations.kueue.setup.install import Install, find_install
from integrations.kueue.sources.reading import external_frameworks


class State:
    """One snapshot of a cluster, with how Kueue is set up in it. Each index is built when it is first used."""

    def __init__(self, snapshot: Snapshot, now: datetime, install: Install | None = None) -> None:
        self.snapshot = snapshot
        self.clock = Clock(now)
        self.install = install or find_install(snapshot)
        self.settings = self.install.settings

    @property
    def now(self) -> datetime:
        """The time itself. A rule of the report that can ask `clock` about an age instead spares later polls."""
        return self.clock.now()

    @classmethod
    def of(cls, snapshot: Snapshot, now: datetime, release: Release | None) -> "State":
        """Takes Kueue to be at this release, or with None at the one that the cluster shows."""
        return cls(snapshot, now, find_install(snapshot, release))

    def with_snapshot(self, snapshot: Snapshot) -> "State":
        """Makes a state for a what-if question, in which the scheduler is taken to be running."""
        return State(snapshot, self.now, replace(self.install, assume_running=True))

    @cached_property
    def frameworks(self) -> list[Framework]:
        """Every built-in job kind, enabled or not, and then the external ones that the configuration names."""
        external_names = self.settings.config.integrations.external_frameworks
        built_in = [
            framework if self.settings.enables(framework) else as_external(framework, external_names)
            for framework in FRAMEWORKS
        ]
        return [*built_in, *external_frameworks(self.settings, self.snapshot.plurals)]

    @cached_property
    def ownership(self) -> WorkloadOwnership:
        return WorkloadOwnership(self.snapshot, self.frameworks)

    @cached_property
    def workloads_by_uid(self) -> dict[str, Workload]:
        return {workload.metadata.uid: workload for workload in self.snapshot.items(api.WORKLOADS)}

    @cached_property
    def events_by_uid(self) -> dict[str, list[Event]]:
        """The warnings about each object that is not a Workload, newest first."""
        events = defaultdict(list)
        for event in sorted(self.snapshot.items(EVENTS), key=lambda event: event.at, reverse=True):
            if event.type == "Warning" and event.involved_object.kind != "Workload":
                events[event.involved_object.uid].append(event)
        return dict(events)

    @cached_property
    def local_queues_by_namespace(self) -> dict[str, list[LocalQueue]]:
        queues = defaultdict(list)
        for _, queue in sorted(self.snapshot.source(api.LOCAL_QUEUES).items.items()):
            queues[queue.metadata.namespace].append(queue)
        return dict(queues)

    @cached_property
    def newest_node_times(self) -> dict[str, datetime]:
        """When a usable node last became ready, for each flavor that has any."""
        times: dict[str, datetime] = {}
        flavors = self.snapshot.items(api.FLAVORS)
        for node in self.snapshot.items(NODES):
            ready = node.status.condition("Ready", "True")
            if ready is None or node.spec.unschedulable:
                continue
            since = ready.last_transition_time or node.metadata.creation_timestamp
            for flavor in flavors:
                if flavor.spec.node_labels.items() <= node.metadata.labels.items():
                    times[flavor.metadata.name] = max(since, times.get(flavor.metadata.name, since))
        return times

    @cached_property
    def unusual_cohorts(self) -> dict[str, api.CohortSpec]:
        """The cohorts that have settings which are not modelled, by name."""
        cohorts = self.snapshot.source(api.COHORTS).items
        return {name: cohort.spec for name, cohort in cohorts.items() if cohort.spec.unknown_fields}

    def namespace_labels(self, name: str) -> dict[str, str] | None:
        """The labels that selectors see on a namespace, or None if it was not read."""
        namespace = self.snapshot.get(NAMESPACES, name)
        return {**namespace.metadata.labels, NAMESPACE_NAME_LABEL: name} if namespace else None

    def local_queue(self, namespace: str, name: str) -> LocalQueue | None:
        return self.snapshot.get(api.LOCAL_QUEUES, name, namespace)

    def cluster_queue(self, name: str) -> ClusterQueue | None:
        return self.snapshot.get(api.CLUSTER_QUEUES, name)

    def queue_name_of(self, workload: Workload) -> str:
        """The ClusterQueue where a Workload holds quota, or else the one that its LocalQueue points at."""
        if workload.status.admission:
            return workload.status.admission.cluster_queue
        return self.local_queue_targets.get((workload.metadata.namespace, workload.spec.queue_name), "")

    @cached_property
    def local_queue_targets(self) -> dict[tuple[str, str], str]:
        """The ClusterQueue that each LocalQueue points at, by the LocalQueue's namespace and name."""
        queues = self.snapshot.items(api.LOCAL_QUEUES)
        return {(queue.metadata.namespace, queue.metadata.name): queue.spec.cluster_queue for queue in queues}
