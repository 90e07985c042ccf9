"""How Kueue's releases differ, as data. No other module compares versions.

To add a release: raise NEWEST, and add a row for each behaviour or feature gate that it changed.
"""

import re
from dataclasses import dataclass
from enum import IntEnum, auto
from functools import cached_property

Version = tuple[int, int, int]

OLDEST: Version = (0, 9, 0)
NEWEST: Version = (0, 19, 2)
UNRELEASED: Version = (0, 20, 0)  # its rows follow Kueue's main at ff69552e79, which may change before the release
LAST_WITHOUT_V1BETA2: Version = (0, 14, 8)
_LAST_PATCHES_READ = ((0, 17, 8), (0, 18, 6), NEWEST)  # of the minor releases that may get more

_VERSION = re.compile(r"v?(\d{1,4})\.(\d{1,4})(?:\.(\d{1,4}))?(?:[-+_].*)?", re.ASCII)


def parse_version(text: str) -> Version | None:
    match = _VERSION.fullmatch(text.strip())
    if match is None:
        return None
    major, minor, patch = match.groups(default="0")
    return int(major), int(minor), int(patch)


def _reached(version: Version, first_patches: str) -> bool:
    """Whether the version has a change, given the first patch of each minor release that got it.

    "0.18.5 0.19.1" is 0.18 from 0.18.5 on, 0.19 from 0.19.1 on, and every later minor release.
    """
    starts = list(filter(None, map(parse_version, first_patches.split())))
    if version >= starts[-1]:
        return True
    return any(version[:2] == start[:2] and version >= start for start in starts)


@dataclass(frozen=True)
class Span:
    """A range of releases. Each end is a version, or several where a change was backported."""

    since: str = "0.0"
    before: str = ""  # empty if it has no end

    def __contains__(self, version: Version) -> bool:
        return _reached(version, self.since) and not (self.before and _reached(version, self.before))


ALWAYS = Span()
NEVER = Span(before="0.0")


class Trait(IntEnum):
    """A behaviour that only some releases have. `_TRAITS` says which."""

    __hash__ = object.__hash__  # Enum's own is written in Python, and the model asks about traits all the time

    # The Configuration may be v1beta2.
    CONFIG_V1BETA2 = auto()
    # Objects are stored as v1beta2.
    STORES_V1BETA2 = auto()
    # Cohorts have left v1alpha1, with no conversion.
    COHORT_V1BETA1 = auto()
    # So have Topologies.
    TOPOLOGY_V1BETA1 = auto()
    # A job may name its queue in an annotation.
    QUEUE_ANNOTATION = auto()
    # integrations.podOptions selects the pods to manage.
    POD_OPTIONS = auto()
    # Its namespace selector has a default, even beside managedJobsNamespaceSelector.
    POD_OPTIONS_DEFAULT_SELECTOR = auto()
    # A kind such as Deployment turns the pod integration on.
    IMPLICIT_POD = auto()
    # An empty list of frameworks counts as none given.
    EMPTY_FRAMEWORKS_DEFAULT = auto()
    # A kind such as Deployment has its pod template marked, not only given the queue's name.
    MARKS_POD_TEMPLATES = auto()
    # The pod webhook skips a pod whose owner's integration is on, even if the owner has no queue.
    ANY_OWNER_HIDES_PODS = auto()
    # The default queue is given only in namespaces that are selected.
    DEFAULTING_OBEYS_SELECTOR = auto()
    # A StatefulSet's Workload comes from its own controller, not from its pods'.
    STATEFULSET_MAKES_WORKLOAD = auto()
    # A LeaderWorkerSet can get Workloads without naming a queue.
    LWS_WITHOUT_QUEUE = auto()
    # A RayJob with a clusterSelector is ignored.
    SKIPS_RAYJOB_ON_EXISTING_CLUSTER = auto()
    # The shipped webhooks leave out kube-system and Kueue's own namespace.
    WEBHOOKS_SPARE_SYSTEM = auto()
    # A Workload that waits for replacement pods is not queued.
    REPLACEMENT_PODS_BLOCK = auto()
    # A flavor's own tolerations count against its taints.
    FLAVOR_TOLERATIONS = auto()
    # Node selectors are matched on the flavor's label keys, not on those of its whole resource group.
    AFFINITY_BY_OWN_KEYS = auto()
    # A request of zero needs no quota for its resource.
    IGNORES_ZERO_UNCOVERED = auto()
    # A queue whose flavors all have a topology places pod sets that ask for none.
    IMPLIED_TOPOLOGY = auto()
    # Pod sets with the same group name get their flavors and nodes together.
    POD_SET_GROUPS = auto()
    # A queue whose branch of the cohort tree has room may reclaim, even above its own quota.
    BRANCH_RECLAIM = auto()
    # A flavor on which nobody may be evicted is told apart from one on which somebody may.
    NO_VICTIMS_MODE = auto()
    # Flavors are ranked by borrowing too, as it would be after preemption.
    RANKS_BORROWING = auto()
    # Borrowing counts by how far up the tree it goes, not only as yes or no.
    BORROWING_LEVELS = auto()
    # flavorFungibility.preference is read.
    PREFERENCE = auto()
    # Its two values have each other's effect.
    PREFERENCE_INVERTED = auto()
    # A flavor on which nobody may be evicted ranks below any other that could be had.
    NO_VICTIMS_RANKS_LAST = auto()
    # A head that loses its turn in a cycle goes on to the later flavors.
    KEEPS_SCAN_PROGRESS = auto()
    # A head whose nodes an earlier head of the cycle took is given others at once.
    PLACES_AGAIN_IN_CYCLE = auto()
    # Parked Workloads are returned to their queues up to a second after quota comes free.
    BATCHES_RETRIES = auto()
    # No quota is set aside for a head whose queue may reclaim from any borrower.
    RECLAIMERS_HOLD_NOTHING = auto()
    # The shipped flow-control manifest is v1beta3.
    FLOW_CONTROL_V1BETA3 = auto()
    # Fair sharing follows the cohort tree.
    HIERARCHICAL_FAIR_SHARING = auto()
    # Shares are not rounded down to whole thousandths.
    PRECISE_SHARES = auto()
    # A Workload may have 10 pod sets, not 8.
    TEN_POD_SETS = auto()
    # A Workload may have 18 pod sets.
    EIGHTEEN_POD_SETS = auto()
    # A flavor without topology may supply what no node holds: the quota of pods, or a transformation's output.
    QUOTA_ONLY_FLAVORS = auto()
    # Victims are sought for the containers' requests alone; the quota of pods counts only in the final check.
    SEARCH_FORGETS_PODS = auto()
    # Requests of the pod as a whole count, in place of its containers'.
    POD_LEVEL_REQUESTS = auto()
    # Resources of the pod as a whole get defaults, take a missing request from the limit, and are checked against it.
    POD_LEVEL_LIMITS = auto()
    # A transformation that retains its input keeps it as it was requested, not multiplied by `multiplyBy`.
    RETAINS_UNMULTIPLIED = auto()
    # The pod that submits a RayJob is a pod set.
    RAY_SUBMITTER_POD = auto()
    # The container that submits a RayJob in SidecarMode counts toward the head.
    RAY_SUBMITTER_SIDECAR = auto()
    # Ray's autoscaler counts toward the head.
    RAY_AUTOSCALER = auto()
    # The head of a fault-tolerant Ray cluster asks for at least what the Job that cleans Redis up does.
    RAY_REDIS_CLEANUP = auto()
    # A TrainJob's number of pods is its runtime's parallelism, whatever numNodes says.
    TRAIN_JOB_IGNORES_NODES = auto()
    # A TrainJob's resourcesPerNode are laid over its runtime's, and do not replace them whole.
    TRAIN_JOB_MERGES_RESOURCES = auto()
    # The priority label of a Deployment or a StatefulSet is copied to its pod template.
    COPIES_PRIORITY_LABEL = auto()
    # A changed priority label reaches a waiting Workload that has a WorkloadPriorityClass.
    RELABELS_WAITING = auto()
    # It reaches one that holds quota too.
    RELABELS_HOLDERS = auto()
    # It reaches a waiting Workload that has no priority class.
    RELABELS_CLASSLESS = auto()
    # It reaches any waiting Workload, even one whose priority came from a pod's PriorityClass.
    RELABELS_ANY_WAITING = auto()
    # It never reaches the Workload of an elastic job.
    RELABELLING_SKIPS_ELASTIC = auto()
    # A LocalQueue of weight 0 goes last even when it has used nothing. Before, that put it first.
    ZERO_WEIGHT_GOES_LAST = auto()
    # A Deployment that has no ready pod may change its queue.
    DEPLOYMENT_CHANGES_QUEUE = auto()
    # A suspended job may change its priority class for another.
    CHANGES_PRIORITY_CLASS = auto()
    # A claim template is refused if it uses a feature for which Kueue cannot count quota.
    CHECKS_CLAIM_TEMPLATES = auto()
    # A claim template may select devices with CEL.
    DEVICE_SELECTORS = auto()
    # A claim template may have constraints and a config.
    DEVICE_CONSTRAINTS = auto()
    # A request for admin access to devices is accepted, and takes no quota.
    ADMIN_ACCESS_IS_FREE = auto()
    # Under usage-based order, victims are taken first from the LocalQueue that has used most.
    VICTIMS_BY_USAGE = auto()
    # With no recoveryTimeout, pods that are no longer ready get as long to recover as they had to start.
    RECOVERY_TIMES_OUT = auto()
    # The webhooks refuse an elastic job of a kind that cannot be one, or that asks for partial admission.
    CHECKS_ELASTIC_JOBS = auto()
    # They refuse an elastic Job that requires or prefers a topology.
    CHECKS_ELASTIC_TOPOLOGY = auto()
    # They check the annotations for slices and for unconstrained topology.
    CHECKS_SLICES = auto()
    # They check that a group has two pod sets that ask for the same topology.
    CHECKS_POD_SET_GROUPS = auto()
    # They refuse a pod whose prebuilt Workload is not named after its group.
    CHECKS_PREBUILT_GROUP = auto()
    # An elastic RayJob may use Ray's autoscaler. Before, only a RayCluster could.
    RAY_JOB_AUTOSCALES = auto()
    # A queue that has a flavor with a topology may be in a cohort, and may preempt.
    TOPOLOGY_WITH_PREEMPTION = auto()
    # Such a queue may have a check that provisions nodes.
    TOPOLOGY_WITH_PROVISIONING = auto()
    # It may have a MultiKueue check, and then its Topology need not exist on the manager.
    TOPOLOGY_WITH_MULTIKUEUE = auto()
    # A MultiKueue check may have onFlavors, if that lists all the queue's flavors.
    MULTIKUEUE_ON_ALL_FLAVORS = auto()
    # A queue with a MultiKueue check may have no check that provisions nodes.
    MULTIKUEUE_EXCLUDES_PROVISIONING = auto()


_TRAITS = {
    Trait.CONFIG_V1BETA2: Span("0.15"),
    Trait.STORES_V1BETA2: Span("0.16"),
    Trait.COHORT_V1BETA1: Span("0.13"),
    Trait.TOPOLOGY_V1BETA1: Span("0.14"),
    Trait.QUEUE_ANNOTATION: Span(before="0.15"),
    Trait.POD_OPTIONS: Span(before="0.15"),
    Trait.POD_OPTIONS_DEFAULT_SELECTOR: Span(before="0.11"),
    Trait.IMPLICIT_POD: Span("0.15"),
    Trait.EMPTY_FRAMEWORKS_DEFAULT: Span("0.13"),
    Trait.MARKS_POD_TEMPLATES: Span("0.10"),
    Trait.ANY_OWNER_HIDES_PODS: Span(before="0.11.4"),
    Trait.DEFAULTING_OBEYS_SELECTOR: Span("0.18.5 0.19.1"),
    Trait.STATEFULSET_MAKES_WORKLOAD: Span("0.15.6 0.16.2"),
    Trait.LWS_WITHOUT_QUEUE: Span("0.11.4"),
    Trait.SKIPS_RAYJOB_ON_EXISTING_CLUSTER: Span("0.13.7 0.14.2"),
    Trait.WEBHOOKS_SPARE_SYSTEM: Span("0.18"),
    Trait.REPLACEMENT_PODS_BLOCK: Span("0.17.7 0.18.3"),
    Trait.FLAVOR_TOLERATIONS: Span("0.9.2"),
    Trait.AFFINITY_BY_OWN_KEYS: Span("0.17.6 0.18.2"),
    Trait.IGNORES_ZERO_UNCOVERED: Span("0.16"),
    Trait.IMPLIED_TOPOLOGY: Span("0.11"),
    Trait.POD_SET_GROUPS: Span("0.13"),
    Trait.BRANCH_RECLAIM: Span("0.12"),
    Trait.NO_VICTIMS_MODE: Span("0.12.3"),
    Trait.RANKS_BORROWING: Span("0.13"),
    Trait.BORROWING_LEVELS: Span("0.13.5"),
    Trait.PREFERENCE: Span("0.15"),
    Trait.PREFERENCE_INVERTED: Span("0.15", before="0.16.2"),
    Trait.NO_VICTIMS_RANKS_LAST: Span("0.18.5 0.19.1"),
    Trait.KEEPS_SCAN_PROGRESS: Span("0.18.5 0.19.1"),
    Trait.PLACES_AGAIN_IN_CYCLE: Span("0.19"),
    Trait.BATCHES_RETRIES: Span("0.15.5 0.16.2"),
    Trait.FLOW_CONTROL_V1BETA3: Span(before="0.11"),
    Trait.RECLAIMERS_HOLD_NOTHING: Span("0.10.4 0.11.2"),
    Trait.HIERARCHICAL_FAIR_SHARING: Span("0.11"),
    Trait.PRECISE_SHARES: Span("0.13.5"),
    Trait.TEN_POD_SETS: Span("0.18"),
    Trait.EIGHTEEN_POD_SETS: Span("0.19"),
    Trait.QUOTA_ONLY_FLAVORS: Span("0.15.6 0.16.3"),
    Trait.SEARCH_FORGETS_PODS: Span("0.18"),
    Trait.POD_LEVEL_REQUESTS: Span("0.11"),
    Trait.POD_LEVEL_LIMITS: Span("0.17.7 0.18.3"),
    Trait.RETAINS_UNMULTIPLIED: Span("0.18.5 0.19.1"),
    Trait.RAY_SUBMITTER_POD: Span("0.10"),
    Trait.RAY_SUBMITTER_SIDECAR: Span("0.17.7 0.18.3"),
    Trait.RAY_AUTOSCALER: Span("0.19"),
    Trait.RAY_REDIS_CLEANUP: Span("0.17.6 0.18.2"),
    Trait.TRAIN_JOB_IGNORES_NODES: Span("0.14.5", before="0.14.6 0.15.1"),
    Trait.TRAIN_JOB_MERGES_RESOURCES: Span("0.20"),
    Trait.COPIES_PRIORITY_LABEL: Span("0.9.4 0.10.2"),
    Trait.RELABELS_WAITING: Span("0.12"),
    Trait.RELABELS_HOLDERS: Span("0.15"),
    Trait.RELABELS_CLASSLESS: Span("0.15.3"),
    Trait.RELABELS_ANY_WAITING: Span("0.12", before="0.13.7 0.14.2"),
    Trait.RELABELLING_SKIPS_ELASTIC: Span("0.15", before="0.18.5 0.19.1"),
    Trait.ZERO_WEIGHT_GOES_LAST: Span("0.18.5 0.19.1"),
    Trait.DEPLOYMENT_CHANGES_QUEUE: Span("0.10"),
    Trait.CHANGES_PRIORITY_CLASS: Span("0.12"),
    Trait.CHECKS_CLAIM_TEMPLATES: Span("0.15"),
    Trait.DEVICE_SELECTORS: Span("0.18"),
    Trait.DEVICE_CONSTRAINTS: Span("0.18.2"),
    Trait.ADMIN_ACCESS_IS_FREE: Span("0.20"),
    Trait.VICTIMS_BY_USAGE: Span("0.13"),
    Trait.RECOVERY_TIMES_OUT: Span("0.16"),
    Trait.CHECKS_ELASTIC_JOBS: Span("0.18"),
    Trait.CHECKS_ELASTIC_TOPOLOGY: Span("0.17"),
    Trait.CHECKS_SLICES: Span("0.13"),
    Trait.CHECKS_POD_SET_GROUPS: Span("0.14.2"),
    Trait.CHECKS_PREBUILT_GROUP: Span("0.11"),
    Trait.RAY_JOB_AUTOSCALES: Span("0.14.7 0.15.2"),
    Trait.TOPOLOGY_WITH_PREEMPTION: Span("0.11"),
    Trait.TOPOLOGY_WITH_PROVISIONING: Span("0.12"),
    Trait.TOPOLOGY_WITH_MULTIKUEUE: Span("0.15"),
    Trait.MULTIKUEUE_ON_ALL_FLAVORS: Span("0.15"),
    Trait.MULTIKUEUE_EXCLUDES_PROVISIONING: Span("0.16"),
}


@dataclass(frozen=True)
class GateHistory:
    """The releases in which a feature gate exists, is on by default, and cannot be changed."""

    exists: tuple[Span, ...]
    on: tuple[Span, ...] = ()  # it goes on after the gate itself is removed, as the behaviour does
    locked: Span = NEVER


def _gate(since: str, on: str = "", locked: str = "", removed: str = "") -> GateHistory:
    """A gate's history, from the releases that added it, turned it on, locked it and removed it. "" is never."""
    return GateHistory(
        exists=(Span(since, removed),),
        on=(Span(on),) if on else (),
        locked=Span(locked) if locked else NEVER,
    )


IMPLICIT_PREFERENCE = "FlavorFungibilityImplicitPreferenceDefault"

# Kueue has many more gates. One that is missing here is unknown to us, not invalid. One that is here need not be
# modelled: some are listed only because a release that has dropped or locked them refuses to start.
GATES = {
    "ManagedJobsNamespaceSelector": _gate("0.10", on="0.10", locked="0.13", removed="0.15"),
    "ManagedJobsNamespaceSelectorAlwaysRespected": _gate("0.13", on="0.15", locked="0.19"),
    "LocalQueueDefaulting": _gate("0.10", on="0.12", locked="0.17", removed="0.19"),
    "VisibilityOnDemand": _gate("0.6", on="0.9"),
    "FinishOrphanedWorkloads": GateHistory(
        exists=(Span("0.16.6 0.17.1"),), on=(Span("0.16.6 0.17.1", before="0.16.8 0.17.3"), Span("0.18"))
    ),
    "SparkApplicationIntegration": _gate("0.17"),
    "AdmissionGatedBy": _gate("0.17", on="0.19"),
    "PartialAdmission": _gate("0.4", on="0.5"),
    "FlavorFungibility": _gate("0.5", on="0.5"),
    "PrioritySortingWithinCohort": _gate("0.6", on="0.6"),
    "PriorityBoost": _gate("0.17"),
    "ConfigurableResourceTransformations": _gate("0.9", on="0.10", locked="0.14", removed="0.16"),
    "QuotaCheckStrategy": _gate("0.18", on="0.19"),
    "TopologyAwareScheduling": _gate("0.9", on="0.14"),
    "WorkloadIdentifierAnnotations": _gate("0.17.4", on="0.18"),
    "TASProfileMixed": _gate("0.11", on="0.15"),
    "TASHandleOverlappingFlavors": _gate("0.16.9 0.17.4", on="0.18"),
    "FairSharingPreemptWithinNominal": _gate("0.15.6 0.16.3", on="0.15.6 0.16.3"),
    "FairSharingPrioritizeNonBorrowing": _gate("0.15.5 0.16.2", on="0.15.5 0.16.2"),
    "SchedulerTimestampPreemptionBuffer": _gate("0.15.6 0.16.3", removed="0.20"),
    "DisableWaitForPodsReady": _gate("0.19"),
    IMPLICIT_PREFERENCE: GateHistory((Span("0.13", "0.16"), Span("0.16.4", "0.17"))),
    "WorkloadPriorityClassDefaulting": _gate("0.18", on="0.20"),
    "AdmissionFairSharing": _gate("0.12", on="0.15"),
    "ElasticJobsViaWorkloadSlices": _gate("0.13", on="0.18"),
    "ElasticJobsViaWorkloadSlicesWithTAS": _gate("0.17"),
    "ConcurrentAdmission": _gate("0.18"),
    "DynamicResourceAllocation": _gate("0.14", locked="0.18", removed="0.19"),
    "DRAExtendedResources": _gate("0.17", locked="0.18", removed="0.19"),
    "KueueDRAIntegration": _gate("0.18", on="0.18"),
    "KueueDRAIntegrationExtendedResource": _gate("0.18", on="0.19"),
    "KueueDRAIntegrationPartitionableDevices": _gate("0.18", on="0.19"),
    "KueueDRAIntegrationConsumableCapacity": _gate("0.19"),
    "KueueDRARejectWorkloadsWhenDRADisabled": _gate("0.18", on="0.18"),
    "RecomputeAssignmentUponPreemptionTargetsOverlap": _gate("0.18.5 0.19.1", on="0.20"),
    "UnadmittedWorkloadsObservability": _gate("0.18.5", on="0.20"),
    "TASCacheTopologyTree": _gate("0.18.6 0.19.2", on="0.20"),
    "MultiKueueKubeConfigPathValidation": _gate("0.19", on="0.20"),
    "TLSOptions": _gate("0.16", on="0.16", locked="0.20"),
    "HierarchicalCohorts": _gate("0.11.4", on="0.11.4", locked="0.17", removed="0.20"),
    "ObjectRetentionPolicies": _gate("0.12", on="0.13", locked="0.17", removed="0.20"),
    "MultiKueueAllowInsecureKubeconfigs": _gate("0.13.8 0.14.3", locked="0.19", removed="0.20"),
    "PropagateBatchJobLabelsToWorkload": _gate("0.13.10 0.14.5", on="0.13.10 0.14.5", locked="0.17", removed="0.20"),
    "SkipFinalizersForPodsSuspendedByParent": _gate("0.14.8 0.15.3", on="0.14.8 0.15.3", locked="0.18", removed="0.20"),
    "MultiKueueWaitForWorkloadAdmitted": _gate("0.14.8 0.15.3", on="0.14.8 0.15.3", locked="0.18", removed="0.20"),
    "MultiKueueRedoAdmissionOnEvictionInWorker": _gate("0.16", on="0.16", locked="0.18", removed="0.20"),
    "LendingLimit": _gate("0.6", on="0.9", locked="0.17", removed="0.19"),
    "RejectUpdatesToCQWithInvalidOnFlavors": _gate("0.16.6 0.17.1"),
    "TASValidateWorkloadSliceSize": _gate("0.18.5 0.19.1", on="0.18.5 0.19.1"),
    "WorkloadValidateResourcesAreNonNegative": _gate("0.18.5 0.19.1", on="0.18.5 0.19.1"),
    "WorkloadValidationForPodSetMetadata": _gate("0.18.5 0.19.1", on="0.18.5 0.19.1"),
    "TASFailedNodeReplacement": _gate("0.12", on="0.14"),
    "TASFailedNodeReplacementFailFast": _gate("0.13", on="0.14"),
    "TASReplaceNodeOnPodTermination": _gate("0.13", on="0.14"),
    "TASReplaceNodeOnNodeTaints": _gate("0.15.5 0.16.2", on="0.17"),
    "TASMultiLayerTopology": _gate("0.17", on="0.19"),
    "SchedulingEquivalenceHashing": GateHistory(
        exists=(Span("0.15.6 0.16.3"),), on=(Span("0.15.6 0.16.3", before="0.15.7 0.16.4"), Span("0.18"))
    ),
    "SchedulerLongRequeueInterval": _gate("0.15.6 0.16.3", removed="0.20"),
}


@dataclass(frozen=True)
class Release:
    """One release of Kueue, which knows its own traits and feature gates."""

    version: Version
    name: str = ""  # as the cluster spells it; empty when the version is a guess

    @cached_property
    def _traits(self) -> frozenset[Trait]:
        return frozenset(trait for trait, span in _TRAITS.items() if self.version in span)

    def has(self, trait: Trait) -> bool:
        return trait in self._traits

    def has_gate(self, name: str) -> bool:
        return any(self.version in span for span in GATES[name].exists)

    def locks_gate(self, name: str) -> bool:
        return self.version in GATES[name].locked

    def gate_default(self, name: str) -> bool:
        return any(self.version in span for span in GATES[name].on)

    @property
    def max_pod_sets(self) -> int:
        if self.has(Trait.EIGHTEEN_POD_SETS):
            return 18
        return 10 if self.has(Trait.TEN_POD_SETS) else 8

    @property
    def supported(self) -> bool:
        """Whether its minor release is one that these tables cover."""
        return OLDEST[:2] <= self.version[:2] <= UNRELEASED[:2]

    @property
    def predates_the_rules(self) -> bool:
        """Whether its name is that of a release before the oldest that is covered, whose rules then apply."""
        stated = parse_version(self.name)
        return stated is not None and stated < OLDEST

    @property
    def is_newer(self) -> bool:
        """Whether it came after the releases that the rules were made from, be it only by a patch."""
        if self.version > UNRELEASED:
            return True
        return any(self.version[:2] == last[:2] and self.version > last for last in _LAST_PATCHES_READ)

    @property
    def unreleased(self) -> bool:
        """Whether its rules come from Kueue's main, and not from a tag."""
        return self.version[:2] == UNRELEASED[:2]

    def is_older_than(self, other: "Release") -> bool:
        return self.version < other.version

    def notes_since(self, older: "Release") -> list[str]:
        """The releases whose notes bear on a move from an older one to this: each minor release's first, and this."""
        last_known = min(self.version[1], UNRELEASED[1])
        firsts = [Release((0, minor, 0)) for minor in range(older.version[1] + 1, last_known + 1)]
        return [*(str(first) for first in firsts if first.version != self.version), str(self)]

    def __str__(self) -> str:
        return self.name or "v{}.{}.{}".format(*self.version)


def release_named(text: str) -> Release | None:
    """The release that a tag names, if any. One older than we support behaves as the oldest that we do."""
    version = parse_version(text)
    if version is None:
        return None
    major, _, _ = version
    if major != 0:  # Kueue is at 0.x, so this belongs to some vendor's numbering
        return None
    return Release(max(version, OLDEST), text)
