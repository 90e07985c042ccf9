"""Where the model may be wrong about a Workload, so that the answer can say so."""

from typing import NamedTuple

from integrations.cluster.objects import LIMIT_RANGES
from integrations.kueue import api, labels
from integrations.kueue.api import ClusterQueue
from integrations.kueue.model.ledger import Applicant
from integrations.kueue.model.quota import Node
from integrations.kueue.model.requests import Shape
from integrations.kueue.releases import Trait
from integrations.kueue.setup.understood import (
    TOPOLOGY_GATE_PREFIX,
    has_unknown_annotation,
    unknown_gates,
    unknown_in_queue,
)
from integrations.kueue.state import State


class Caveat(NamedTuple):
    """One way in which an answer may be wrong."""

    code: str
    changes_outcome: bool  # whether Kueue could admit where the model does not, or the other way round


CAVEATS = (
    Caveat("release-newer", changes_outcome=True),
    Caveat("unknown-gate", changes_outcome=True),
    Caveat("unknown-setting", changes_outcome=True),
    Caveat("unknown-queue-field", changes_outcome=True),
    Caveat("unknown-annotation", changes_outcome=True),
    Caveat("concurrent-admission", changes_outcome=True),
    Caveat("device-claims", changes_outcome=True),
    Caveat("elastic", changes_outcome=True),
    Caveat("preemption-gates", changes_outcome=True),
    Caveat("never-parked", changes_outcome=True),
    Caveat("patch-newer", changes_outcome=False),
    Caveat("usage-order", changes_outcome=False),
    Caveat("flat-fair-sharing", changes_outcome=False),
    Caveat("request-from-status", changes_outcome=False),
    Caveat("config-unknown", changes_outcome=False),
    Caveat("limits-unread", changes_outcome=False),
    Caveat("quota-partial", changes_outcome=False),
    Caveat("pod-affinity", changes_outcome=False),
    Caveat("topology-spread", changes_outcome=False),
    Caveat("host-ports", changes_outcome=False),
    Caveat("pod-constraints", changes_outcome=False),
)
UNMODELLED = tuple(caveat.code for caveat in CAVEATS if caveat.changes_outcome)

# By a pod's field. Any that is in neither table gives `pod-constraints`.
_CONSTRAINT_CAVEATS = {
    "podAffinity": "pod-affinity",
    "podAntiAffinity": "pod-affinity",
    "topologySpreadConstraints": "topology-spread",
    "hostPort": "host-ports",
}
_ORDINARY_CONSTRAINTS = ("persistentVolumeClaim", "resourceClaims")  # they bear only on what is said about nodes


def caveats_for(state: State, applicant: Applicant | None) -> list[str]:
    """The code of each caveat that applies to one Workload."""
    return Caveats(state).of(applicant)


def setup_caveats(state: State) -> list[str]:
    """The codes of the caveats that apply to every Workload of the cluster."""
    settings = state.settings
    snapshot = state.snapshot
    return _applying(
        {
            "release-newer": not settings.release.supported,
            "patch-newer": settings.release.supported and settings.release.is_newer,
            "unknown-gate": any(not name.startswith(TOPOLOGY_GATE_PREFIX) for name in unknown_gates(settings)),
            "unknown-setting": settings.config.unknown_fields,
            "flat-fair-sharing": settings.fair_strategies and not settings.has(Trait.HIERARCHICAL_FAIR_SHARING),
            "config-unknown": not settings.known,
            "limits-unread": not snapshot.complete(LIMIT_RANGES),
            "quota-partial": not (snapshot.complete(api.WORKLOADS) and snapshot.complete(api.CLUSTER_QUEUES)),
        }
    )


def unknown_queue_fields(state: State, queue: ClusterQueue, node: Node) -> list[str]:
    """What is not understood in a ClusterQueue, or in its cohorts, flavors and topologies, each after its kind."""
    snapshot = state.snapshot
    unusual = state.unusual_cohorts
    cohorts = [unusual[cohort.name] for cohort in node.ancestors if cohort.name in unusual] if unusual else []
    flavors = list(filter(None, (snapshot.get(api.FLAVORS, name) for name in queue.spec.flavor_names)))
    topologies = filter(None, (snapshot.get(api.TOPOLOGIES, flavor.spec.topology_name) for flavor in flavors))
    fields = [
        *(f"ClusterQueue {name}" for name in unknown_in_queue(queue.spec)),
        *(f"Cohort {name}" for cohort in cohorts for name in cohort.unknown_fields),
        *(f"ResourceFlavor {name}" for flavor in flavors for name in flavor.spec.unknown_fields),
        *(f"Topology {name}" for topology in topologies for name in topology.spec.unknown_fields),
    ]
    return list(dict.fromkeys(fields))


class Caveats:
    """Works out the caveats of each queue, and of each shape, once."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._setup = setup_caveats(state)
        self._by_queue: dict[Node, list[str]] = {}
        self._by_shape: dict[Shape, list[str]] = {}

    def of(self, applicant: Applicant | None) -> list[str]:
        """The codes of the caveats that apply to the applicant."""
        if applicant is None:
            return []
        if applicant.node not in self._by_queue:
            self._by_queue[applicant.node] = list(dict.fromkeys(self._setup + self._of_queue(applicant)))
        if applicant.shape not in self._by_shape:
            self._by_shape[applicant.shape] = _of_shape(applicant.shape)
        codes = self._by_queue[applicant.node] + self._by_shape[applicant.shape]
        workload = applicant.workload
        if workload.metadata.annotations or workload.spec.preemption_gates:
            codes += self._of_workload(applicant)
        local_queue = self._state.local_queue(workload.metadata.namespace, workload.spec.queue_name)
        if local_queue and local_queue.spec.unknown_fields and "unknown-queue-field" not in codes:
            codes.append("unknown-queue-field")
        return codes

    def _of_queue(self, applicant: Applicant) -> list[str]:
        settings = self._state.settings
        queue = applicant.queue
        return _applying(
            {
                "unknown-gate": unknown_gates(settings) and self._has_topology(queue),
                "unknown-queue-field": unknown_queue_fields(self._state, queue, applicant.node),
                "concurrent-admission": queue.spec.concurrent_admission_policy is not None,
                "usage-order": queue.spec.orders_by_usage and (settings.usage_options or not settings.known),
            }
        )

    def _of_workload(self, applicant: Applicant) -> list[str]:
        annotations = applicant.workload.metadata.annotations
        asks_to_be_elastic = annotations.get(labels.ELASTIC_JOB) == "true"
        is_elastic = asks_to_be_elastic and self._state.settings.gate("ElasticJobsViaWorkloadSlices")
        return _applying(
            {
                "unknown-annotation": has_unknown_annotation(annotations),
                "elastic": is_elastic and self._has_topology(applicant.queue),
                "preemption-gates": applicant.workload.spec.preemption_gates,
            }
        )

    def _has_topology(self, queue: ClusterQueue) -> bool:
        flavors = (self._state.snapshot.get(api.FLAVORS, name) for name in queue.spec.flavor_names)
        return any(flavor and flavor.spec.topology_name for flavor in flavors)


def _of_shape(shape: Shape) -> list[str]:
    codes = _applying({"device-claims": shape.devices_uncertain, "request-from-status": shape.from_status})
    for demand in shape.demands:
        fields = (name for name in demand.spec.other_constraints if name not in _ORDINARY_CONSTRAINTS)
        codes += (_CONSTRAINT_CAVEATS.get(name, "pod-constraints") for name in fields)
    return list(dict.fromkeys(codes))


def _applying(tests: dict[str, object]) -> list[str]:
    return [code for code, applies in tests.items() if applies]
