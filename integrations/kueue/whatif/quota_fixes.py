"""Finds how much a quota, a borrowing limit or a lending limit must be raised for a job to start.

The job's own shortfall is seldom enough, since jobs ahead of it take what is added. So a raise is tried, what the job
still lacks is added to it, and that is tried again.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from integrations.changes import CoverResources, QuotaField, RaisedQuota, RaiseQuota
from integrations.cluster.edits import APPEND, Fields, Path
from integrations.cluster.quantity import add_into, to_quantity
from integrations.kueue import api
from integrations.kueue.model.quota import Key, Node, Usage
from integrations.kueue.whatif.candidates import Alternatives, Candidate, edit_of
from integrations.kueue.whatif.shortfall import demands_ahead, shortfall, shortfall_at_its_turn
from integrations.kueue.whatif.trial import Subject, TrialResult
from integrations.report import Ask, Blocker, Ref
from integrations.units import by_importance

MAX_RAISES = 12
MAX_FLAVORS_TRIED = 3
MAX_LENDERS_TRIED = 3


class _Plan(NamedTuple):
    """A choice of flavors for the job, and how to size a raise for it."""

    wanted: Usage
    missing_after: Callable[[TrialResult], Usage]  # what to add after a trial in which the job did not start


def raise_quota(subject: Subject, _: Blocker) -> Alternatives:
    """Raises the nominal quota of the job's queue."""
    queue = subject.ledger.forest.queues[subject.job.queue]
    for plan in _plans(subject, queue):
        yield from _raise_until_enough(subject, queue, "nominalQuota", plan)


def raise_limit(subject: Subject, _: Blocker) -> Alternatives:
    """Raises a borrowing limit at or above the job's queue, or the lending limit of a queue that keeps idle quota."""
    queue = subject.ledger.forest.queues[subject.job.queue]
    for plan in _plans(subject, queue):
        for borrower in (queue, *queue.ancestors):
            if borrower.parent and not borrower.borrowing_limit.keys().isdisjoint(plan.wanted):
                yield from _raise_until_enough(subject, borrower, "borrowingLimit", plan)
        for lender in _lenders(queue, plan.wanted):
            yield from _raise_until_enough(subject, lender, "lendingLimit", plan)


def cover_resource(subject: Subject, blocker: Blocker) -> Alternatives:
    """Adds the uncovered resources to a resource group, with just the job's request as quota on each flavor."""
    amounts = {resource: subject.job.requests[resource] for resource in blocker.facts["resources"]}
    queue = subject.cluster_queue
    if queue is None:
        return
    quotas = [{"name": name, "nominalQuota": to_quantity(name, amount)} for name, amount in amounts.items()]
    for group_index, group in enumerate(queue.spec.resource_groups):
        path: Path = ("spec", "resourceGroups", group_index)
        fields: Fields = [((*path, "coveredResources", APPEND), resource) for resource in amounts]
        for flavor_index in range(len(group.flavors)):
            fields += [((*path, "flavors", flavor_index, "resources", APPEND), quota) for quota in quotas]
        change = CoverResources(queue.metadata.name, tuple(flavor.name for flavor in group.flavors), amounts)
        yield Candidate(change, edit_of(subject, api.CLUSTER_QUEUES, queue, fields))


def _lenders(borrower: Node, wanted: Usage) -> list[Node]:
    """Other queues in the cohort tree that keep some of the wanted quota idle, those that keep the most first."""

    def idle(queue: Node) -> int:
        return sum(queue.unused_kept(key) for key in wanted)

    lenders = [queue for queue in borrower.root.queues() if queue is not borrower and idle(queue)]
    return sorted(lenders, key=idle, reverse=True)[:MAX_LENDERS_TRIED]


def _plans(subject: Subject, queue: Node) -> Iterator[_Plan]:
    """Plans that add only what the job itself lacks, and then plans that allow for every job ahead at once.

    The first sort tends to end on the smaller raise. But each of its steps is a trial, and may serve only one job
    ahead, so it is left out for a job that is far down the line.
    """
    choices = _flavor_choices(subject, queue)
    for wanted in choices:
        if len(demands_ahead(subject.baseline, queue.name, wanted)) < MAX_RAISES:
            yield _Plan(wanted, partial(shortfall, queue=queue.name, wanted=wanted))
    for wanted in choices:
        yield _Plan(wanted, partial(shortfall_at_its_turn, queue=queue.name, wanted=wanted))


def _flavor_choices(subject: Subject, queue: Node) -> list[Usage]:
    """The job's whole request on a few choices of flavors, the nearest to fitting first.

    One flavor varies, and each other resource group takes its nearest.
    """
    usable = [ask for ask in subject.job.asks if not ask.mismatch]
    usable.sort(key=partial(_share_missing, queue))
    choices: list[Usage] = []
    for first in usable:
        wanted: Usage = {}
        for ask in (first, *usable):
            is_placed = any(resource in ask.amounts for _, resource in wanted)
            if not is_placed:
                wanted |= {(ask.flavor, resource): amount for resource, amount in ask.amounts.items()}
        if wanted not in choices:
            choices.append(wanted)
    return choices[:MAX_FLAVORS_TRIED]


def _share_missing(queue: Node, ask: Ask) -> float:
    """How far a flavor is from fitting: the part of each request that is not available, summed."""
    return sum(
        max(0, amount - queue.balance((ask.flavor, resource))) / amount
        for resource, amount in ask.amounts.items()
        if amount
    )


def _raise_until_enough(subject: Subject, node: Node, field: QuotaField, plan: _Plan) -> Alternatives:
    """Adds what is missing, and again for as long as other jobs take what was added. Gives the last raise tried."""
    added: Usage = {}
    result = subject.baseline
    candidate = None
    for _ in range(MAX_RAISES):
        missing = plan.missing_after(result) if result.blockers else {}
        if not missing:
            break
        add_into(added, missing)
        candidate = raise_by(subject, node, field, added)
        if candidate is None:
            return
        admitted_before = len(result.playout.admitted)
        result = subject.attempt(candidate.edit)
        if result.blockers and len(result.playout.admitted) == admitted_before:
            break  # nobody took it, so something else binds
    if candidate:
        yield candidate


def raise_by(subject: Subject, node: Node, field: QuotaField, added: Usage) -> Candidate | None:
    """Adds amounts to one field of a ClusterQueue or a Cohort. None if that cannot be done."""
    snapshot = subject.state.snapshot
    item = snapshot.get(api.COHORTS, node.name) if node.is_cohort else snapshot.get(api.CLUSTER_QUEUES, node.name)
    if item is None or not _can_raise(node, field, added):
        return None
    current = amounts_of_field(node, field)
    raised = [
        RaisedQuota(
            flavor=flavor, resource=resource, before=current[flavor, resource], after=current[flavor, resource] + more
        )
        for (flavor, resource), more in added.items()
    ]
    raised.sort(key=lambda quota: by_importance(quota.resource))
    paths = _quota_paths(item)
    fields: Fields = [
        ((*paths[quota.flavor, quota.resource], field), to_quantity(quota.resource, quota.after)) for quota in raised
    ]
    kind = api.COHORTS if node.is_cohort else api.CLUSTER_QUEUES
    change = RaiseQuota(Ref("", kind.kind, node.name), field, tuple(raised))
    return Candidate(change, edit_of(subject, kind, item, fields))


def _can_raise(node: Node, field: QuotaField, added: Usage) -> bool:
    """Whether the object already sets this field for every flavor and resource, and Kueue would accept the sum."""
    current = amounts_of_field(node, field)
    if not added.keys() <= current.keys():
        return False
    if field == "lendingLimit" and not node.is_cohort:  # Kueue refuses a lending limit above the nominal quota
        return all(current[key] + more <= node.nominal[key] for key, more in added.items())
    return True


def amounts_of_field(node: Node, field: QuotaField) -> Usage:
    if field == "nominalQuota":
        return node.nominal
    return node.borrowing_limit if field == "borrowingLimit" else node.lending_limit


def _quota_paths(item: api.ClusterQueue | api.Cohort) -> dict[Key, Path]:
    """Where the quota for each flavor and resource is written in the object."""
    paths: dict[Key, Path] = {}
    for group_index, group in enumerate(item.spec.resource_groups):
        for flavor_index, flavor in enumerate(group.flavors):
            resources = ("spec", "resourceGroups", group_index, "flavors", flavor_index, "resources")
            for index, quota in enumerate(flavor.resources):
                paths[flavor.name, quota.name] = (*resources, index)
    return paths
