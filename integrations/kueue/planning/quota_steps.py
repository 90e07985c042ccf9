"""Makes the steps that change quota or limits. A GPU brings its CPU and memory along, or it would be of no use."""

from dataclasses import replace as replace_fields

from msgspec.structs import replace

from integrations.cluster.errors import QueuesightError, one_line
from integrations.cluster.quantity import Amounts, add_into
from integrations.kueue import api
from integrations.kueue.planning.nodes import Pool
from integrations.kueue.planning.quotas import (
    Entry,
    Groups,
    Place,
    amounts_on,
    entries_of,
    flavor_totals,
    in_proportion,
    main_resource,
    with_entry,
    with_flavor,
)
from integrations.kueue.planning.steps import AddQuota, Made, MoveQuota, SetLimit
from integrations.kueue.state import State
from integrations.units import is_device, noun, words

QuotaStep = AddQuota | MoveQuota | SetLimit

_OF_EVERY_POD = ("cpu", "memory")
_LONGEST_NAME = 253
_MAX_AMOUNT = 2**62


def queue_named(state: State, name: str) -> api.ClusterQueue:
    queue = state.cluster_queue(name)
    if queue is None:
        raise QueuesightError(f"There is no ClusterQueue {one_line(name, _LONGEST_NAME)}.")
    return queue


class QuotaEditor:
    """Makes one step. `state` then has its outcome."""

    def __init__(self, state: State) -> None:
        self.state = state
        self._has_cut_lending = False

    def make(self, step: QuotaStep) -> Made:
        if abs(step.amount or 0) > _MAX_AMOUNT:
            raise QueuesightError("That amount is too large for Kueue.")
        match step:
            case AddQuota():
                return self._add(step)
            case MoveQuota():
                return self._move(step)
            case SetLimit():
                return self._set_limit(step)

    def _add(self, step: AddQuota) -> Made:
        is_new = step.amount > 0 and self._open_flavor(step)
        before = self._entry(step.queue, step).nominal
        if step.amount > 0:
            along = self._companions(step.queue, step, step.amount)
        else:
            along = {place: -amount for place, amount in self._taken_along(step.queue, step, -step.amount).items()}
        self._shift(step.queue, {(step.flavor, step.resource): step.amount, **along})
        return Made(step, None if is_new else before, along=_by_resource(along), lending_cut=self._has_cut_lending)

    def _move(self, step: MoveQuota) -> Made:
        if step.amount <= 0 or step.source == step.queue:
            raise QueuesightError("A move needs an amount above zero, and two different queues.")
        is_new = self._open_flavor(step)
        before = self._entry(step.queue, step).nominal
        source_before = self._entry(step.source, step).nominal
        receivable = self._entries(step.queue)
        taken = self._taken_along(step.source, step, step.amount)
        along = {place: amount for place, amount in taken.items() if place in receivable}
        moved = {(step.flavor, step.resource): step.amount, **along}
        self._shift(step.source, {place: -amount for place, amount in moved.items()})
        self._shift(step.queue, moved)
        return Made(step, None if is_new else before, source_before, _by_resource(along), self._has_cut_lending)

    def _set_limit(self, step: SetLimit) -> Made:
        """The flavor's other limits of this kind are loosened in step, so that none of them binds in its place."""
        entry = self._entry(step.queue, step)
        limits: dict[Entry, int | None] = {entry: step.amount}
        entries = self._entries(step.queue)
        wanted = self._companions(step.queue, step, step.amount or entry.nominal or 1)
        for (flavor, resource), amount in wanted.items():
            other = entries[flavor, resource]
            limit = other.limit(step.field)
            if flavor != step.flavor or limit is None:
                continue
            if step.amount is None:
                limits[other] = None
            elif step.amount and amount > limit:
                limits[other] = amount if step.field == "borrowingLimit" else min(amount, other.nominal)
        for each, limit in limits.items():
            if step.field == "borrowingLimit":
                self._store_entry(step.queue, replace_fields(each, borrowing_limit=limit))
            else:
                self._store_entry(step.queue, replace_fields(each, lending_limit=limit))
        along = {each.resource: limit or 0 for each, limit in limits.items() if each is not entry}
        return Made(step, entry.limit(step.field), along=along)

    def _companions(self, queue: str, step: QuotaStep, amount: int) -> dict[Place, int]:
        """The quota that goes with an amount of the flavor's main resource, in this queue."""
        entries = self._entries(queue)
        own = amounts_on(entries.values(), step.flavor)
        of_all_queues = flavor_totals(self.state)[step.flavor]
        if step.alone or not (is_device(step.resource) or step.resource == main_resource(of_all_queues)):
            return {}
        on_nodes = Pool(self.state.snapshot, step.flavor).allocatable_beside(step.resource)
        shares: Amounts = {}
        for pattern in (on_nodes, of_all_queues, own):  # the last that has both resources wins
            shares |= {name: share for name, share in in_proportion(pattern, step.resource, amount).items() if share}
        along = {(step.flavor, name): share for name, share in shares.items() if name in own and _follows(name)}
        if is_device(step.resource):
            along |= _in_other_groups(entries, step, amount, on_nodes)
        return along

    def _taken_along(self, queue: str, step: QuotaStep, amount: int) -> dict[Place, int]:
        """What leaves a queue with an amount. That is never a larger part of a quota than the amount is of its own."""
        entries = self._entries(queue)
        owned = entries[step.flavor, step.resource].nominal
        if amount > owned:
            has = words(step.resource, owned)
            wanted = words(step.resource, amount)
            raise QueuesightError(f"{queue} has {has} on {step.flavor}, so it cannot give up {wanted}.")
        if not amount:
            return {}
        of_all_flavors = sum(entry.nominal for entry in entries.values() if entry.resource == step.resource)
        taken = {}
        for place, share in self._companions(queue, step, amount).items():
            other = entries[place]
            whole = owned if other.flavor == step.flavor else of_all_flavors
            taken[place] = min(share, other.nominal * amount // whole)
        return taken

    def _shift(self, queue: str, amounts: dict[Place, int]) -> None:
        entries = self._entries(queue)
        for place, amount in amounts.items():
            entry = entries[place]
            nominal = entry.nominal + amount
            lending_limit = entry.lending_limit
            if lending_limit is not None and lending_limit > nominal:  # which Kueue would refuse
                lending_limit = nominal
                self._has_cut_lending = True
            self._store_entry(queue, replace_fields(entry, nominal=nominal, lending_limit=lending_limit))

    def _open_flavor(self, step: AddQuota | MoveQuota) -> bool:
        """Lists the flavor in the queue if it is new there, and says whether it is."""
        spec = queue_named(self.state, step.queue).spec
        if step.flavor in spec.flavor_names:
            return False
        if self.state.snapshot.get(api.FLAVORS, step.flavor) is None:
            raise QueuesightError(f"There is no ResourceFlavor {one_line(step.flavor, _LONGEST_NAME)}.")
        self._store_groups(step.queue, with_flavor(spec.resource_groups, step.flavor, step.resource))
        return True

    def _entries(self, queue: str) -> dict[Place, Entry]:
        return entries_of(queue_named(self.state, queue).spec.resource_groups)

    def _entry(self, queue: str, step: QuotaStep) -> Entry:
        entry = self._entries(queue).get((step.flavor, step.resource))
        if entry is None:
            what = one_line(f"{noun(step.resource)} on {step.flavor}", 2 * _LONGEST_NAME)
            raise QueuesightError(f"{queue} has no quota for {what}. To give it a new resource, paste its manifest.")
        return entry

    def _store_entry(self, queue: str, entry: Entry) -> None:
        self._store_groups(queue, with_entry(queue_named(self.state, queue).spec.resource_groups, entry))

    def _store_groups(self, name: str, groups: Groups) -> None:
        queue = queue_named(self.state, name)
        changed = replace(queue, spec=replace(queue.spec, resource_groups=groups))
        self.state = self.state.with_snapshot(self.state.snapshot.with_object(api.CLUSTER_QUEUES, changed))


def _follows(resource: str) -> bool:
    """Whether a resource's quota follows that of the main one. Another kind of device is a decision of its own."""
    return not is_device(resource)


def _in_other_groups(entries: dict[Place, Entry], step: QuotaStep, amount: int, on_nodes: Amounts) -> dict[Place, int]:
    """The CPU and memory for a device, where a queue counts them on another flavor: on the first that it tries.

    They are what the device's nodes bring, or else in the queue's own proportion.
    """
    first_places: dict[str, Place] = {}
    of_queue: Amounts = {}
    for entry in entries.values():
        add_into(of_queue, {entry.resource: entry.nominal})
        if entry.resource in _OF_EVERY_POD and (step.flavor, entry.resource) not in entries:
            first_places.setdefault(entry.resource, entry.place)
    shares = in_proportion(on_nodes or of_queue, step.resource, amount)
    return {place: shares[resource] for resource, place in first_places.items() if resource in shares}


def _by_resource(amounts: dict[Place, int]) -> Amounts:
    return {resource: abs(amount) for (_, resource), amount in amounts.items() if amount}
