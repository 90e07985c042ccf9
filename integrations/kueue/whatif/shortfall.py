"""How much more quota a job needs, given how a trial ended."""

from collections.abc import Iterator
from itertools import count, takewhile

from integrations.cluster.quantity import add_into
from integrations.kueue.model.quota import Usage
from integrations.kueue.whatif.trial import Result

MAX_ESTIMATES = 100  # after that, room is made for every job ahead


def shortfall(result: Result, queue: str, wanted: Usage) -> Usage:
    """For the job alone."""
    node = result.forecaster.ledger.forest.queues[queue]
    missing = _lacking(wanted, {key: node.balance(key) for key in wanted})
    if missing or result.blockers[0].cause != "reserved-for-other":
        return missing
    # Within its own quota it goes first.
    return _lacking(wanted, {key: node.quota[key] - node.usage.get(key, 0) for key in wanted})


def shortfall_at_its_turn(result: Result, queue: str, wanted: Usage) -> Usage:
    """With what the jobs ahead would take of it. This is arithmetic, where the scheduler would need many trials."""
    node, item = result.forecaster.ledger.forest.queues[queue], result.forecaster.state.cluster_queue(queue)
    others, added = list(ahead(result, queue, wanted)), Usage()
    free = {key: node.balance(key) for usage in (wanted, *others) for key in usage}
    for estimate in count():
        everyone = estimate == MAX_ESTIMATES or bool(item and item.spec.strict)
        room = add_into(dict(free), added)
        for usage in others:
            if everyone or not _lacking(usage, room):
                add_into(room, usage, -1)
        missing = _lacking(wanted, room)
        add_into(added, missing)
        if everyone or not missing:
            break
    return added or shortfall(result, queue, wanted)


def ahead(result: Result, queue: str, wanted: Usage) -> Iterator[Usage]:
    """What each job that still waits ahead would take of the wanted flavors, where quota alone decides that."""
    queueing, flavors = result.forecaster.queueing, {flavor for flavor, _ in wanted}
    if any(queueing.ledger.flavors[name].spec.topology_name for name in flavors):
        return
    for other in takewhile(lambda each: each.workload.metadata.uid != result.uid, queueing.line(queue)):
        profile, usage = queueing.fits.profile(other), Usage()
        picks = [next((name for name in usable if name in flavors), "") for _, usable in profile.choices]
        if all(picks) and not profile.blockers and other.workload.metadata.uid not in result.playout.admitted:
            for (amounts, _), flavor in zip(profile.choices, picks, strict=True):
                add_into(usage, {(flavor, name): amount for name, amount in amounts.items()})
            yield usage


def _lacking(wanted: Usage, room: Usage) -> Usage:
    return {key: amount - room[key] for key, amount in wanted.items() if amount > room[key]}
