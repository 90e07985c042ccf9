"""The set-up that jobs are played under: manifests alone, or a cluster with some applied."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace as replace_fields
from datetime import datetime
from typing import Any, NamedTuple

from dashboard.wording.replays import YUNIKORN_NOT_MODELLED
from integrations.cluster.errors import QueuesightError
from integrations.cluster.manifests import Manifest
from integrations.cluster.objects import NAMESPACES, NODES, PODS, NamespaceMeta
from integrations.cluster.selectors import NAMESPACE_NAME_LABEL
from integrations.cluster.snapshot import Resource, Snapshot, Source
from integrations.kueue import api
from integrations.kueue.releases import Release
from integrations.kueue.scheduler import ConfiguredKinds, KueueScheduler
from integrations.kueue.state import State
from integrations.kueue.validation.manifests import is_kueues
from integrations.kueue.whatif.files_only import empty_state
from integrations.kueue.whatif.proposal import Proposal
from integrations.kueue.whatif.vetting import settings_after, vetted
from integrations.kueue.whatif.written import resource_of
from integrations.packing.node_changes import is_node, with_nodes
from integrations.remarks import errors_among
from integrations.schedulers import Schedulers
from integrations.units import counted, listing
from integrations.whatif import Refusal

_NAMESPACE = "default"  # of a manifest that names none


class SetUp(NamedTuple):
    state: State
    notes: list[str]  # what was assumed or left out


def kueue_state(schedulers: Schedulers) -> State:
    """Kueue's view of a cluster, with its scheduler taken to be running."""
    kinds = schedulers.kinds
    if not (schedulers.named(KueueScheduler.name) and isinstance(kinds, ConfiguredKinds)):
        raise QueuesightError(YUNIKORN_NOT_MODELLED)
    return kinds.state.with_snapshot(kinds.snapshot)


def from_manifests(manifests: Sequence[Manifest], release: Release | None, now: datetime) -> SetUp:
    """A cluster that has only these objects. Raises Refusal if one of them could not be applied."""
    empty = empty_state(now, release)
    snapshot = _as_read(empty.snapshot, NAMESPACES, now)
    if any(map(is_node, manifests)):
        snapshot = _as_read(_as_read(snapshot, NODES, now), PODS, now)
    state, notes = _applied(empty.with_snapshot(snapshot), manifests, release, files_only=True)
    if not state.snapshot.items(api.CLUSTER_QUEUES):
        raise QueuesightError(
            "The manifests have no ClusterQueue. Give the flavors and queues that the trace's jobs use."
        )
    if not state.settings.known:
        notes.append("No Configuration was given, so Kueue's defaults apply, and fair sharing is off.")
        install = replace_fields(state.install, settings=replace_fields(state.settings, known=True))
        state = State(state.snapshot, now, install)
    return SetUp(state, notes)


def with_change(state: State, manifests: Sequence[Manifest]) -> SetUp:
    """A cluster once these manifests are applied. Raises Refusal if one of them could not be."""
    changed, notes = _applied(state, manifests, None, files_only=False)
    if any(manifest.kind.endswith("PriorityClass") for manifest in manifests):
        notes.append("Jobs keep the priorities that they had, so a priority class changes nothing.")
    if any(map(is_node, manifests)):
        notes.append(_nodes_note(changed))
    return SetUp(changed, notes)


def _nodes_note(state: State) -> str:
    if not state.snapshot.complete(NODES):
        return "The cluster's nodes could not be read, so the Nodes that were given change nothing."
    return "Nodes count only for a flavor with a topology. On any other, quota alone decides."


def _applied(state: State, manifests: Sequence[Manifest], release: Release | None, *, files_only: bool) -> SetUp:
    of_setup = [manifest for manifest in manifests if _is_of_setup(manifest)]
    remarks = vetted(state, settings_after(state, manifests, release, _NAMESPACE), of_setup, _NAMESPACE)
    if errors_among(remarks):
        raise Refusal(errors_among(remarks))
    proposal = Proposal(state, release, _NAMESPACE)
    unused = [manifest for manifest in manifests if not (is_node(manifest) or proposal.add(manifest))]
    if len(unused) == len(manifests):
        raise QueuesightError(
            "None of the manifests is part of Kueue's set-up. Give queues, cohorts, flavors, Nodes or a Configuration."
        )
    changed = proposal.state(files_only=files_only)
    snapshot = _with_nodes(changed.snapshot, manifests)
    snapshot, made_up = with_namespaces(snapshot)
    notes = []
    if unused:
        kinds = Counter(manifest.kind for manifest in unused)
        left_out = listing([f"{kind} ({count})" for kind, count in kinds.items()], most=5)
        notes.append(f"Manifests of these kinds are no part of a set-up, and were left out: {left_out}.")
    if made_up and files_only:
        notes.append(
            f"No Namespace was given for {listing(made_up)}. "
            f"{counted(len(made_up), 'namespace')} took the labels that the queues select."
        )
    return SetUp(changed.with_snapshot(snapshot), notes)


def _is_of_setup(manifest: Manifest) -> bool:
    is_workload = manifest.kind == api.WORKLOADS.kind
    return not is_workload and (is_kueues(manifest) or resource_of(manifest) is not None)


def _as_read(snapshot: Snapshot, resource: Resource[Any], now: datetime) -> Snapshot:
    """A copy in which the kind has been read, and has no objects."""
    return replace_fields(snapshot, sources={**snapshot.sources, resource.key: Source(read_at=now)})


def _with_nodes(snapshot: Snapshot, manifests: Sequence[Manifest]) -> Snapshot:
    live = snapshot.source(NODES).items
    nodes = with_nodes(live, [manifest for manifest in manifests if is_node(manifest)])
    return snapshot if nodes == live else snapshot.with_keyed(NODES, nodes)


def with_namespaces(snapshot: Snapshot) -> tuple[Snapshot, list[str]]:
    """Adds each missing namespace of a LocalQueue. Also names those that had to be given labels for their queues."""
    namespaces = snapshot.source(NAMESPACES).items
    labels: dict[str, dict[str, str]] = {}
    for local_queue in snapshot.items(api.LOCAL_QUEUES):
        name = local_queue.metadata.namespace
        if name not in namespaces:
            queue = snapshot.get(api.CLUSTER_QUEUES, local_queue.spec.cluster_queue)
            labels.setdefault(name, {}).update(_selected_labels(queue))
    if not labels:
        return snapshot, []
    made_up = {name: NAMESPACES.record(NamespaceMeta(name=name, labels=marks)) for name, marks in labels.items()}
    return snapshot.with_keyed(NAMESPACES, namespaces | made_up), sorted(name for name in labels if labels[name])


def _selected_labels(queue: api.ClusterQueue | None) -> dict[str, str]:
    selector = queue.spec.namespace_selector if queue else None
    return {
        requirement.key: next(iter(requirement.values), "")
        for requirement in (selector.requirements if selector else ())
        if requirement.operator in ("In", "Exists") and requirement.key != NAMESPACE_NAME_LABEL
    }
