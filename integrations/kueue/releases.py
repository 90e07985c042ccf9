"""How Kueue's releases differ, as data. No other module compares versions.

To add a release: raise NEWEST, and add a row for each behaviour or feature gate that it changed.
"""

import re
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

Version = tuple[int, int, int]

OLDEST: Version = (0, 9, 0)
NEWEST: Version = (0, 19, 2)
LAST_WITHOUT_V1BETA2: Version = (0, 14, 8)

_VERSION = re.compile(r"v?(\d{1,4})\.(\d{1,4})(?:\.(\d{1,4}))?(?:[-+_].*)?", re.ASCII)


def parse_version(text: str) -> Version | None:
    parts = _VERSION.fullmatch(text.strip())
    return (int(parts[1]), int(parts[2]), int(parts[3] or 0)) if parts else None


def _reached(version: Version, firsts: str) -> bool:
    """`firsts` lists the first patch on each line: "0.18.5 0.19.1" is from those on, and every later minor."""
    starts = [start for text in firsts.split() if (start := parse_version(text))]
    return version >= starts[-1] or any(version[:2] == start[:2] and version >= start for start in starts)


@dataclass(frozen=True)
class Span:
    since: str = "0.0"
    before: str = ""

    def __contains__(self, version: Version) -> bool:
        return _reached(version, self.since) and not (self.before and _reached(version, self.before))


ALWAYS, NEVER = Span(), Span(before="0.0")


class Trait(Enum):
    CONFIG_V1BETA2 = auto()
    QUEUE_ANNOTATION = auto()
    POD_OPTIONS = auto()
    POD_OPTIONS_DEFAULT_SELECTOR = auto()
    IMPLICIT_POD = auto()
    EMPTY_FRAMEWORKS_DEFAULT = auto()
    MARKS_POD_TEMPLATES = auto()
    ANY_OWNER_HIDES_PODS = auto()
    DEFAULTING_OBEYS_SELECTOR = auto()
    STATEFULSET_MAKES_WORKLOAD = auto()
    LWS_WITHOUT_QUEUE = auto()
    SKIPS_RAYJOB_ON_EXISTING_CLUSTER = auto()
    WEBHOOKS_SPARE_SYSTEM = auto()
    REPLACEMENT_PODS_BLOCK = auto()
    FLAVOR_TOLERATIONS = auto()
    AFFINITY_BY_OWN_KEYS = auto()
    IGNORES_ZERO_UNCOVERED = auto()
    IMPLIED_TOPOLOGY = auto()
    POD_SET_GROUPS = auto()
    BRANCH_RECLAIM = auto()
    NO_VICTIMS_MODE = auto()
    RANKS_BORROWING = auto()
    BORROWING_LEVELS = auto()
    PREFERENCE = auto()
    PREFERENCE_INVERTED = auto()
    NO_VICTIMS_RANKS_LAST = auto()
    KEEPS_SCAN_PROGRESS = auto()
    RECLAIMERS_HOLD_NOTHING = auto()
    FLOW_CONTROL_V1BETA3 = auto()
    HIERARCHICAL_FAIR_SHARING = auto()
    PRECISE_SHARES = auto()
    TEN_POD_SETS = auto()
    EIGHTEEN_POD_SETS = auto()
    # A flavor without topology may supply what no node holds: the quota of pods, or a transformation's output.
    QUOTA_ONLY_FLAVORS = auto()
    # Victims are sought for the containers' requests alone; the quota of pods counts only in the final check.
    SEARCH_FORGETS_PODS = auto()


_TRAITS = {
    Trait.CONFIG_V1BETA2: Span("0.15"),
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
    Trait.FLOW_CONTROL_V1BETA3: Span(before="0.11"),
    Trait.RECLAIMERS_HOLD_NOTHING: Span("0.10.4 0.11.2"),
    Trait.HIERARCHICAL_FAIR_SHARING: Span("0.11"),
    Trait.PRECISE_SHARES: Span("0.13.5"),
    Trait.TEN_POD_SETS: Span("0.18"),
    Trait.EIGHTEEN_POD_SETS: Span("0.19"),
    Trait.QUOTA_ONLY_FLAVORS: Span("0.15.6 0.16.3"),
    Trait.SEARCH_FORGETS_PODS: Span("0.18"),
}


@dataclass(frozen=True)
class GateHistory:
    """`on` is where the behaviour is the default, even after the gate itself is removed."""

    exists: tuple[Span, ...]
    on: Span = NEVER
    locked: Span = NEVER


def _gate(since: str, on: str = "", locked: str = "", removed: str = "") -> GateHistory:
    return GateHistory((Span(since, removed),), Span(on) if on else NEVER, Span(locked) if locked else NEVER)


IMPLICIT_PREFERENCE = "FlavorFungibilityImplicitPreferenceDefault"

# Kueue has many more gates. One that is missing here is unknown to us, not invalid.
GATES = {
    "ManagedJobsNamespaceSelector": _gate("0.10", on="0.10", locked="0.13", removed="0.15"),
    "ManagedJobsNamespaceSelectorAlwaysRespected": _gate("0.13", on="0.15", locked="0.19"),
    "LocalQueueDefaulting": _gate("0.10", on="0.12", locked="0.17", removed="0.19"),
    "VisibilityOnDemand": _gate("0.6", on="0.9"),
    "FinishOrphanedWorkloads": _gate("0.16.6 0.17.1", on="0.18"),
    "SparkApplicationIntegration": _gate("0.17"),
    "AdmissionGatedBy": _gate("0.17", on="0.19"),
    "PartialAdmission": _gate("0.4", on="0.5"),
    "FlavorFungibility": _gate("0.5", on="0.5"),
    "PrioritySortingWithinCohort": _gate("0.6", on="0.6"),
    "PriorityBoost": _gate("0.17"),
    "ConfigurableResourceTransformations": _gate("0.9", on="0.10", locked="0.14", removed="0.16"),
    "QuotaCheckStrategy": _gate("0.18", on="0.19"),
    "TopologyAwareScheduling": _gate("0.9", on="0.14"),
    "TASProfileMixed": _gate("0.11", on="0.15"),
    "TASHandleOverlappingFlavors": _gate("0.16.9 0.17.4", on="0.18"),
    "FairSharingPreemptWithinNominal": _gate("0.15.6 0.16.3", on="0.15.6 0.16.3"),
    "FairSharingPrioritizeNonBorrowing": _gate("0.15.5 0.16.2", on="0.15.5 0.16.2"),
    "SchedulerTimestampPreemptionBuffer": _gate("0.15.6 0.16.3"),
    "DisableWaitForPodsReady": _gate("0.19"),
    IMPLICIT_PREFERENCE: GateHistory((Span("0.13", "0.16"), Span("0.16.4", "0.17"))),
}


@dataclass(frozen=True)
class Release:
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
        return self.version in GATES[name].on

    @property
    def max_pod_sets(self) -> int:
        return 18 if self.has(Trait.EIGHTEEN_POD_SETS) else 10 if self.has(Trait.TEN_POD_SETS) else 8

    @property
    def supported(self) -> bool:
        return OLDEST[:2] <= self.version[:2] <= NEWEST[:2]

    def __str__(self) -> str:
        return self.name or "v{}.{}.{}".format(*self.version)


def release_named(text: str) -> Release | None:
    """Kueue is at 0.x, so a tag with another major version belongs to some vendor's numbering."""
    version = parse_version(text)
    return Release(max(version, OLDEST), text) if version and version[0] == 0 else None
