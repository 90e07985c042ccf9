"""A raise of quota, or of a limit, that is enough to start a job."""

from collections.abc import Callable, Iterator
from functools import partial

from integrations.cluster.edits import Edit, Path
from integrations.cluster.quantity import Amounts, add_into, to_quantity
from integrations.kueue import api
from integrations.kueue.model.quota import Key, Node, Usage
from integrations.kueue.whatif.candidates import Alternatives, Candidate, edit
from integrations.kueue.whatif.shortfall import ahead, shortfall, shortfall_at_its_turn
from integrations.kueue.whatif.trial import Result, Subject
from integrations.report import Ask, Blocker
from integrations.units import by_importance, figure, listing, words

MAX_RAISES = 12
MAX_FLAVORS_TRIED = 3
_FIELDS = {"nominalQuota": "nominal", "borrowingLimit": "borrowing_limit", "lendingLimit": "lending_limit"}

Step = Callable[[Result], Usage]  # what to add after a trial that ended so


def _usable(subject: Subject, node: Node) -> list[Ask]:
    """The flavors that the job could use, the nearest to fitting first."""
    asks = [ask for ask in subject.job.asks if not ask.mismatch]

    def distance(ask: Ask) -> float:
        return sum(
            max(0, amount - node.balance((ask.flavor, name))) / amount for name, amount in ask.amounts.items() if amount
        )

    return sorted(asks, key=distance)


def _wanted(subject: Subject, node: Node) -> Iterator[Usage]:
    """Ways to place the whole request: one flavor varies, and each other resource group takes its nearest."""
    asks, seen = _usable(subject, node), list[Usage]()
    for first in asks:
        wanted: Usage = {}
        for ask in (first, *asks):
            if not any(resource in ask.amounts for _, resource in wanted):
                wanted |= {(ask.flavor, name): amount for name, amount in ask.amounts.items()}
        if wanted not in seen and len(seen) < MAX_FLAVORS_TRIED:
            seen.append(wanted)
            yield wanted


def _ways(subject: Subject, node: Node) -> Iterator[tuple[Usage, Step]]:
    """Small steps tend to end on the smaller raise, but each is a trial, and may serve only one job ahead."""
    options = list(_wanted(subject, node))
    for wanted in options:
        if len(list(ahead(subject.baseline, node.name, wanted))) < MAX_RAISES:
            yield wanted, partial(shortfall, queue=node.name, wanted=wanted)
    for wanted in options:
        yield wanted, partial(shortfall_at_its_turn, queue=node.name, wanted=wanted)


def _enough(subject: Subject, step: Step, make: Callable[[Usage], Candidate | None]) -> Alternatives:
    """Adds what is missing, and again for as long as other jobs take what was added."""
    added: Usage = {}
    result, candidate = subject.baseline, None
    for _ in range(MAX_RAISES):
        missing = step(result) if result.blockers else {}
        if not missing:
            break
        candidate = make(add_into(added, missing))
        if candidate is None:
            return
        before, result = len(result.playout.admitted), subject.attempt(candidate.edits)
        if result.blockers and len(result.playout.admitted) == before:
            break  # nobody took it, so something else binds
    if candidate:
        yield candidate


def _raise(subject: Subject, node: Node, field: str, added: Usage) -> tuple[Edit, str] | None:
    """The edit and its amounts in words; None unless the object sets that field for every key."""
    snapshot, current = subject.state.snapshot, getattr(node, _FIELDS[field])
    item = snapshot.get(api.COHORTS, node.name) if node.is_cohort else snapshot.get(api.CLUSTER_QUEUES, node.name)
    if item is None or not added.keys() <= current.keys():
        return None
    if (
        field == "lendingLimit"
        and not node.is_cohort
        and any(current[key] + more > node.nominal[key] for key, more in added.items())
    ):
        return None  # Kueue refuses a lending limit above the nominal quota
    paths: dict[Key, Path] = {
        (flavor.name, quota.name): ("spec", "resourceGroups", at, "flavors", place, "resources", index, field)
        for at, group in enumerate(item.spec.resource_groups)
        for place, flavor in enumerate(group.flavors)
        for index, quota in enumerate(flavor.resources)
    }
    keys = sorted(added, key=lambda key: by_importance(key[1]))
    changes = [(paths[key], to_quantity(key[1], current[key] + added[key])) for key in keys]
    said = listing(
        [
            f"on {key[0]} from {figure(key[1], current[key])} to {words(key[1], current[key] + added[key])}"
            for key in keys
        ]
    )
    return edit(subject, api.COHORTS if node.is_cohort else api.CLUSTER_QUEUES, item, changes), said


def _raising(subject: Subject, node: Node, field: str, what: str, cost: str) -> Callable[[Usage], Candidate | None]:
    def make(added: Usage) -> Candidate | None:
        raised = _raise(subject, node, field, added)
        return Candidate("admin", f"Raise {what} of {node.name} {raised[1]}.", (raised[0],), cost) if raised else None

    return make


def raise_quota(subject: Subject, _: Blocker) -> Alternatives:
    node = subject.forecaster.ledger.forest.queues[subject.job.queue]
    make = _raising(subject, node, "nominalQuota", "the quota", "This adds quota, not hardware.")
    for _wants, step in _ways(subject, node):
        yield from _enough(subject, step, make)


def raise_limit(subject: Subject, _: Blocker) -> Alternatives:
    node = subject.forecaster.ledger.forest.queues[subject.job.queue]
    for wanted, step in _ways(subject, node):
        for borrower in (node, *node.ancestors()):
            if borrower.parent and not borrower.borrowing_limit.keys().isdisjoint(wanted):
                make = _raising(
                    subject,
                    borrower,
                    "borrowingLimit",
                    "the borrowing limit",
                    "Others in the cohort have that much less to borrow.",
                )
                yield from _enough(subject, step, make)
        lenders = [
            each for each in node.root.queues() if each is not node and any(each.unused_kept(key) for key in wanted)
        ]
        for lender in sorted(lenders, key=lambda each: -sum(each.unused_kept(key) for key in wanted))[
            :MAX_FLAVORS_TRIED
        ]:
            make = _raising(
                subject, lender, "lendingLimit", "the lending limit", f"{lender.name} keeps that much less for itself."
            )
            yield from _enough(subject, step, make)


def cover_resource(subject: Subject, blocker: Blocker) -> Alternatives:
    """Adds the resources to a resource group, with just the job's request as quota on each flavor."""
    queue = subject.state.cluster_queue(subject.job.queue)
    amounts: Amounts = {name: subject.job.requests[name] for name in blocker.facts["resources"]}
    if queue is None:
        return
    for at, group in enumerate(queue.spec.resource_groups):
        path: Path = ("spec", "resourceGroups", at)
        changes: list[tuple[Path, object]] = [((*path, "coveredResources", "-"), name) for name in amounts]
        for place in range(len(group.flavors)):
            quotas = ({"name": name, "nominalQuota": to_quantity(name, amount)} for name, amount in amounts.items())
            changes += [((*path, "flavors", place, "resources", "-"), quota) for quota in quotas]
        said = listing([words(name, amount) for name, amount in amounts.items()])
        summary = (
            f"Give {queue.metadata.name} a quota of {said} on {listing([flavor.name for flavor in group.flavors])}."
        )
        yield Candidate(
            "admin", summary, (edit(subject, api.CLUSTER_QUEUES, queue, changes),), "That is enough for this job alone."
        )
