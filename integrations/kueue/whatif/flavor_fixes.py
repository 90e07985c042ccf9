"""Changes that steer a job's pods to another flavor."""

from collections.abc import Iterator

import msgspec

from integrations import changes
from integrations.cluster.edits import APPEND, Fields
from integrations.cluster.objects import NODES, Node
from integrations.cluster.pod_room import pods_that_fit
from integrations.cluster.pods import Pod, request_amounts
from integrations.cluster.quantity import amounts_of
from integrations.cluster.selectors import Taint, Toleration, untolerated
from integrations.kinds.jobs import Role
from integrations.kueue import api
from integrations.kueue.api import FlavorSpec
from integrations.kueue.whatif.candidates import Alternatives, Candidate, edit_of
from integrations.kueue.whatif.job_edits import change_pods, editable_roles
from integrations.kueue.whatif.reasons import Clash, clashes
from integrations.kueue.whatif.trial import Subject
from integrations.report import Blocker

# The API server adds tolerations for these to every pod.
_TOLERATED_BY_DEFAULT = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")


def other_flavor(subject: Subject, _: Blocker) -> Alternatives:
    """Tries each flavor that the pods are kept from only by the flavor's taints or by their own node selectors."""
    for ask in subject.job.asks:
        if ask.mismatch in ("taint", "selector"):
            yield from _match_flavor(subject, ask.flavor)


def pin_earlier_pod_set(subject: Subject, _: Blocker) -> Alternatives:
    """Keeps a pod set off the flavor that a later pod set needs, by tying it to another."""
    for clash in _clashes_of(subject):
        roles = [role for role in editable_roles(subject) if role.name == clash.earlier]
        for name in clash.alternatives:
            yield from _pin(subject, roles, name)


def reorder_flavors(subject: Subject, _: Blocker) -> Alternatives:
    """Puts last the flavor that an earlier pod set takes and a later one needs."""
    queue = subject.cluster_queue
    if queue is None:
        return
    contested = {clash.flavor for clash in _clashes_of(subject)}
    for group_index, group in enumerate(queue.spec.resource_groups):
        path = ("spec", "resourceGroups", group_index, "flavors")
        for index, flavor in enumerate(group.flavors[:-1]):
            if flavor.name in contested:
                quotas = msgspec.json.decode(msgspec.json.encode(flavor))
                fields: Fields = [((*path, index), None), ((*path, APPEND), quotas)]
                change = changes.TryFlavorLast(queue.metadata.name, flavor.name)
                yield Candidate(change, edit_of(subject, api.CLUSTER_QUEUES, queue, fields))


def flavor_with_nodes(subject: Subject, blocker: Blocker) -> Alternatives:
    """Ties an admitted job to another flavor, if no node of the one that it was given could ever take its pods."""
    queue = subject.cluster_queue
    is_tied_by_topology = "level" in blocker.facts  # then it lacks one domain, and not its flavor's nodes
    if queue is None or is_tied_by_topology or not _lacks_nodes(subject):
        return
    roles = editable_roles(subject)
    selections = [[role] for role in roles]
    if len(roles) > 1:
        selections.append(roles)
    for selection in selections:
        for name in queue.spec.flavor_names:
            pinned = _pin(subject, selection, name)
            is_known_to_match = blocker.facts.get("other") == name
            yield from (candidate for candidate in pinned if _finds_nodes(subject, candidate, is_known_to_match))


def _finds_nodes(subject: Subject, candidate: Candidate, is_known_to_match: bool) -> bool:
    """Whether nodes have room for the job after this change. Where that is unknown, matching nodes are enough."""
    if candidate.edit is None:
        return False
    nodes = subject.nodes_behind(subject.attempt(candidate.edit))
    return nodes == "free" or (nodes == "unknown" and is_known_to_match)


def _lacks_nodes(subject: Subject) -> bool:
    """Whether one of the job's pods would find no node even in an empty cluster."""
    snapshot = subject.state.snapshot
    if subject.workload is None or not snapshot.complete(NODES):
        return False
    pods = subject.state.ownership.pods_of(subject.workload)
    unplaced = [pod for pod in pods if not (pod.spec.node_name or pod.ended)]
    return any(not any(_could_take(node, pod) for node in snapshot.items(NODES)) for pod in unplaced)


def _could_take(node: Node, pod: Pod) -> bool:
    return (
        node.schedulable
        and pod.spec.selects(node.metadata.name, node.metadata.labels)
        and not untolerated(node.spec.taints, pod.spec.tolerations)
        and pods_that_fit(amounts_of(node.status.allocatable), request_amounts(pod.spec)) > 0
    )


def _clashes_of(subject: Subject) -> list[Clash]:
    decision = subject.explanation.decision if subject.explanation else None
    return list(clashes(subject.ledger, decision)) if decision else []


def _pin(subject: Subject, roles: list[Role], name: str) -> Alternatives:
    """Adds a flavor's node labels to the node selectors of these roles. It changes no value that they select."""
    flavor = subject.ledger.flavors.get(name)
    if flavor is None:
        return
    fields: Fields = []
    added: dict[str, str] = {}
    for role in roles:
        for key, value in flavor.spec.node_labels.items():
            if key not in role.template.spec.node_selector:
                fields.append(((*role.template_path, "spec", "nodeSelector", key), value))
                added[key] = value
    if fields:
        is_whole_job = len(roles) == len(editable_roles(subject))
        change = changes.PinToFlavor(flavor=name, selector=added, pod_set="" if is_whole_job else roles[0].name)
        yield change_pods(subject, change, fields)


def _match_flavor(subject: Subject, name: str) -> Alternatives:
    """Gives the pods the tolerations and the node selector values that the named flavor needs."""
    flavor = subject.ledger.flavors[name].spec
    fields: Fields = []
    needs: list[changes.Tolerate | changes.SelectNodes] = []
    for role in editable_roles(subject):
        spec = role.template.spec
        taints = list(_not_tolerated(flavor, spec.tolerations))
        fields += _with_tolerations(role, taints)
        needs += [changes.Tolerate(taint.key) for taint in taints]
        for key, selected in spec.node_selector.items():
            needed = flavor.node_labels.get(key, selected)
            if needed != selected:
                fields.append(((*role.template_path, "spec", "nodeSelector", key), needed))
                needs.append(changes.SelectNodes(key, needed))
    if fields:
        yield change_pods(subject, changes.MatchFlavor(name, tuple(dict.fromkeys(needs))), fields)


def _not_tolerated(flavor: FlavorSpec, tolerations: tuple[Toleration, ...]) -> Iterator[Taint]:
    """The flavor's taints, of any effect, that neither these tolerations nor its own match."""
    for taint in flavor.node_taints:
        if not any(toleration.tolerates(taint) for toleration in (*tolerations, *flavor.tolerations)):
            yield taint


def _with_tolerations(role: Role, taints: list[Taint]) -> Fields:
    """The fields that add a toleration for each of these taints to the role's pod template."""
    path = (*role.template_path, "spec", "tolerations")
    added = [_toleration_for(taint) for taint in taints]
    has_written_some = any(toleration.key not in _TOLERATED_BY_DEFAULT for toleration in role.template.spec.tolerations)
    if has_written_some or role.template_path:
        return [((*path, APPEND), toleration) for toleration in added]
    return [(path, added)] if added else []  # a bare pod's own manifest has no list to append to


def _toleration_for(taint: Taint) -> dict[str, str]:
    if taint.value:
        return {"key": taint.key, "operator": "Equal", "value": taint.value, "effect": taint.effect}
    return {"key": taint.key, "operator": "Exists", "effect": taint.effect}
