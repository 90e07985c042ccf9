"""Makes a plan's steps to a state, one after another."""

from collections.abc import Iterator, Sequence
from dataclasses import replace as replace_fields
from typing import NamedTuple

from msgspec.structs import replace

from integrations.cluster.errors import QueuesightError, one_line
from integrations.cluster.manifests import Manifest
from integrations.cluster.quantity import to_nanos
from integrations.kueue import api
from integrations.kueue.planning.differences import manifest_of
from integrations.kueue.planning.nodes import Pool
from integrations.kueue.planning.policies import policy_of, with_policy
from integrations.kueue.planning.quota_steps import QuotaEditor, queue_named
from integrations.kueue.planning.quotas import entries_of, flavor_totals, main_resource, with_entry
from integrations.kueue.planning.steps import (
    POLICY_VALUES,
    AddNodes,
    AddQuota,
    Hardware,
    Made,
    MoveQuota,
    SetCohort,
    SetFairSharing,
    SetLimit,
    SetPolicy,
    SetWeight,
    Step,
)
from integrations.kueue.queue_parts import FairSharing
from integrations.kueue.setup.config import DEFAULT_STRATEGIES
from integrations.kueue.state import State
from integrations.kueue.whatif.proposal import Proposal
from integrations.kueue.whatif.vetting import vetted
from integrations.remarks import Remark, errors_among
from integrations.units import counted
from integrations.whatif import Refusal

MAX_NEW_NODES = 5000


class Drafted(NamedTuple):
    state: State
    made: list[Made]
    hardware: list[Hardware]


def drafted(state: State, steps: Sequence[Step]) -> Drafted:
    """Raises Refusal if Kueue would refuse the outcome, and QueuesightError for a step that cannot be made."""
    draft = _Draft(state)
    made = [draft.make(step) for step in steps]
    hardware = list(draft.add_hardware())
    if refusals := _new_refusals(state, draft.state):
        raise Refusal(refusals)
    return Drafted(draft.state, made, hardware)


class _Draft:
    def __init__(self, state: State) -> None:
        self._original = state
        self.state = state

    def make(self, step: Step) -> Made:
        match step:
            case AddQuota() | MoveQuota() | SetLimit():
                editor = QuotaEditor(self.state)
                made = editor.make(step)
                self.state = editor.state
                return made
            case SetPolicy():
                return self._set_policy(step)
            case SetWeight():
                return self._set_weight(step)
            case SetCohort():
                return self._set_cohort(step)
            case SetFairSharing():
                return self._set_fair_sharing(step)
            case AddNodes():
                return self._add_nodes(step)

    def _store(self, queue: api.ClusterQueue, spec: api.ClusterQueueSpec) -> None:
        snapshot = self.state.snapshot.with_object(api.CLUSTER_QUEUES, replace(queue, spec=spec))
        self.state = self.state.with_snapshot(snapshot)

    def _set_policy(self, step: SetPolicy) -> Made:
        if step.value not in POLICY_VALUES[step.field]:
            raise QueuesightError(f"{step.field} must be one of {', '.join(POLICY_VALUES[step.field])}.")
        queue = queue_named(self.state, step.queue)
        self._store(queue, with_policy(queue.spec, step.field, step.value))
        return Made(step, policy_of(queue.spec, step.field))

    def _set_weight(self, step: SetWeight) -> Made:
        try:
            to_nanos(step.weight)
        except ValueError as error:
            raise QueuesightError("A weight must be a number, such as 2 or 0.5.") from error
        queue = queue_named(self.state, step.queue)
        self._store(queue, replace(queue.spec, fair_sharing=FairSharing(step.weight)))
        return Made(step, str(queue.spec.fair_sharing.weight))

    def _set_cohort(self, step: SetCohort) -> Made:
        queue = queue_named(self.state, step.queue)
        groups = queue.spec.resource_groups
        if not step.cohort:  # Kueue refuses limits in a queue that has no cohort
            for entry in entries_of(groups).values():
                groups = with_entry(groups, replace_fields(entry, borrowing_limit=None, lending_limit=None))
        field = "cohort_name" if self.state.snapshot.source(api.CLUSTER_QUEUES).version == "v1beta2" else "cohort"
        self._store(queue, replace(queue.spec, resource_groups=groups, **{field: step.cohort}))
        return Made(step, queue.spec.parent_cohort, limits_dropped=groups != queue.spec.resource_groups)

    def _set_fair_sharing(self, step: SetFairSharing) -> Made:
        settings = self.state.settings
        document = dict(self.state.install.config_document)
        if not document:
            raise QueuesightError("Kueue's configuration is not known, so fair sharing cannot be changed in it.")
        was_on = bool(settings.fair_strategies)
        if step.on != was_on:
            document.pop("fairSharing", None)
            if step.on:
                switch = {"enable": True} if settings.config.is_v1beta1 else {}
                document["fairSharing"] = {**switch, "preemptionStrategies": list(DEFAULT_STRATEGIES)}
            proposal = Proposal(self.state, None, "default")
            proposal.add_all([Manifest("Kueue's configuration", document)])
            self.state = proposal.state()
        return Made(step, "on" if was_on else "off")

    def _add_nodes(self, step: AddNodes) -> Made:
        pool = Pool(self.state.snapshot, step.flavor)
        flavor = one_line(step.flavor, 253)
        if not pool.levels:
            raise QueuesightError(f"{flavor} has no topology, so Kueue goes by its quota alone. Change that instead.")
        if not pool.nodes:
            raise QueuesightError(f"No node of {flavor} is known. Paste Nodes as manifests instead.")
        if step.count < -len(pool.nodes):
            raise QueuesightError(f"{flavor} has only {counted(len(pool.nodes), 'node')} to take away.")
        self._change_nodes(pool, step.count)
        return Made(step, len(pool.nodes))

    def _change_nodes(self, pool: Pool, count: int) -> None:
        if count > MAX_NEW_NODES:
            raise QueuesightError(f"That takes {count:,} more nodes. A plan can add {MAX_NEW_NODES:,} to a flavor.")
        if count:
            self.state = self.state.with_snapshot(pool.grown(count) if count > 0 else pool.shrunk(-count))

    def add_hardware(self) -> Iterator[Hardware]:
        """Says what each flavor's added quota needs. Where a topology counts, it adds the nodes too.

        It does not for a flavor whose nodes the plan sets itself.
        """
        totals_before = flavor_totals(self._original)
        for flavor, totals in flavor_totals(self.state).items():
            resource = main_resource(totals)
            added = totals.get(resource, 0) - totals_before.get(flavor, {}).get(resource, 0)
            if added <= 0:
                continue
            pool = Pool(self._original.snapshot, flavor)
            installed = pool.allocatable.get(resource, 0)
            if not installed:
                yield Hardware(flavor, resource, added, lacking=None, nodes=0, is_modelled=False)
                continue
            lacking = min(added, max(0, totals[resource] - installed))
            nodes = pool.nodes_for(resource, lacking)
            present = Pool(self.state.snapshot, flavor)
            is_modelled = bool(pool.levels) and len(present.nodes) == len(pool.nodes)
            if is_modelled:
                self._change_nodes(present, nodes)
            yield Hardware(flavor, resource, added, lacking, nodes, is_modelled, pool.unavailable_count)


def _new_refusals(before: State, after: State) -> list[Remark]:
    """What Kueue would refuse in the changed queues. A record is not all of its object, so old faults do not count."""
    refusals = []
    for queue in after.snapshot.items(api.CLUSTER_QUEUES):
        old = before.cluster_queue(queue.metadata.name)
        if old is not None and old is not queue:
            known = [remark.cause for remark in _errors_in(before, old)]
            refusals += [remark for remark in _errors_in(after, queue) if remark.cause not in known]
    return refusals


def _errors_in(state: State, queue: api.ClusterQueue) -> list[Remark]:
    manifest = Manifest("the plan", manifest_of(state, api.CLUSTER_QUEUES, queue))
    return errors_among(vetted(state, state.settings, [manifest], "default"))
