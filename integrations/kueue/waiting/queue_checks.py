"""What stops every Workload of a queue, or of one namespace in it, before any quota is weighed."""

from integrations.cluster.objects import NODES, PODS
from integrations.kueue import api
from integrations.kueue.api import ClusterQueue
from integrations.kueue.model.ledger import Ledger
from integrations.kueue.state import State
from integrations.kueue.waiting.unqueued import unread
from integrations.report import Blocker


def namespace_refusal(state: State, namespace: str, queue: ClusterQueue) -> Blocker | None:
    """Why a queue's namespace selector refuses this namespace, if it does."""
    selector = queue.spec.namespace_selector
    if selector is None:
        return Blocker.of("namespace-not-allowed", "no-selector")
    labels = state.namespace_labels(namespace)
    if labels is None and selector.requirements:
        return unread("Namespace")
    if unmet := selector.unmet(labels or {}):
        return Blocker.of("namespace-not-allowed", facts={"unmet": [str(requirement) for requirement in unmet]})
    return None


def unread_kind(ledger: Ledger, queue: ClusterQueue) -> str:
    """A kind that was not read, and without which a queue's arithmetic would be a guess. Empty if none is."""
    snapshot = ledger.state.snapshot
    for name in queue.spec.flavor_names:
        if kind := _unread_for_flavor(ledger, name):
            return kind
    cohorts = ledger.forest.queues[queue.metadata.name].ancestors
    is_whole = snapshot.complete(api.COHORTS) and snapshot.source(api.COHORTS).current
    if not is_whole and any(snapshot.may_hide(api.COHORTS, cohort.name) for cohort in cohorts):
        return api.COHORTS.kind
    return "" if snapshot.source(api.WORKLOADS).known else api.WORKLOADS.kind


def _unread_for_flavor(ledger: Ledger, name: str) -> str:
    """A kind that was not read, and that the named flavor or its topology needs. Empty if there is none."""
    flavor = ledger.flavors.get(name)
    if flavor is None:
        return api.FLAVORS.kind
    if not (flavor.spec.topology_name and ledger.settings.gate("TopologyAwareScheduling")):
        return ""
    if not ledger.topologies.levels(flavor):
        return api.TOPOLOGIES.kind
    snapshot = ledger.state.snapshot
    if not snapshot.source(NODES).known:
        return NODES.kind
    return "" if snapshot.source(PODS).known else PODS.kind
