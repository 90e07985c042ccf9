"""What a fix changes, as data: one small record for each kind of change.

Two fixes that make the same change have equal records. dashboard/wording/fixes/ has the sentence for each kind.
Amounts are millicores for cpu and whole units otherwise.
"""

from typing import Literal

from integrations.cluster.quantity import Amounts
from integrations.report import Ref, Row

QuotaField = Literal["nominalQuota", "borrowingLimit", "lendingLimit"]
WhyStopped = Literal["idle", "stuck"]
PreemptionField = Literal["reclaimWithinCohort", "withinClusterQueue", "borrowWithinCohort"]


class FixChange(Row, frozen=True):
    """The base of every kind of change."""


# By the owner of a job that Kueue holds


class MoveToQueue(FixChange, frozen=True):
    """Give the job another LocalQueue, which is done in place unless it must be submitted again."""

    before: str
    after: str
    in_place: bool


class SetPriorityClass(FixChange, frozen=True):
    """Name another WorkloadPriorityClass, or with None, none."""

    before: str
    after: str | None
    in_place: bool = False


class ResubmitUnchanged(FixChange, frozen=True):
    """Submit the job again as it is, so that it gets a priority which its Workload has missed."""

    before: int
    after: int


class DropPodPriorityClass(FixChange, frozen=True):
    name: str


class Reactivate(FixChange, frozen=True):
    """Set the Workload's spec.active again."""

    may_stop_again: bool  # it was deactivated for a known reason, which may still hold


class ReactivateOnceSettled(FixChange, frozen=True):
    """Set spec.active again, but only once whatever made an admission check reject the Workload has changed."""

    checks: tuple[str, ...]


class RollOut(FixChange, frozen=True):
    """Make another change in a live Deployment, which then replaces its pods."""

    change: FixChange
    max_unavailable: int | None = None  # set, with a maxSurge of 0, if the rollout would not get through otherwise


class StopOldPodsFirst(FixChange, frozen=True):
    """Give a Deployment a maxSurge of 0, so that its old pods free the quota for its new ones."""

    max_unavailable: int


class ScaleBack(FixChange, frozen=True):
    """Give up the growth that an elastic job waits for."""

    before: int
    after: int


class ScaleUp(FixChange, frozen=True):
    """Scale up from zero."""

    replicas: int


class RequestWithinBounds(FixChange, frozen=True):
    """Bring one container's request to the bound that it broke."""

    container: str
    resource: str
    before: int
    after: int


class DropRequests(FixChange, frozen=True):
    resources: tuple[str, ...]


class Tolerate(Row, frozen=True):
    taint_key: str


class SelectNodes(Row, frozen=True):
    key: str
    value: str


class MatchFlavor(FixChange, frozen=True):
    """Give the pods the tolerations and node selectors that a flavor needs."""

    flavor: str
    needs: tuple[Tolerate | SelectNodes, ...]

    @property
    def node_selector(self) -> dict[str, str]:
        return {need.key: need.value for need in self.needs if isinstance(need, SelectNodes)}


class PinToFlavor(FixChange, frozen=True):
    """Add a flavor's node labels to a node selector, so that Kueue gives the pods no other flavor."""

    flavor: str
    selector: dict[str, str]
    pod_set: str  # empty for all the job's pods


class FewerPods(FixChange, frozen=True):
    pod_set: str
    before: int
    after: int


class SmallerPods(FixChange, frozen=True):
    resource: str
    before: int
    after: int


Resizing = FewerPods | SmallerPods | MatchFlavor  # another size, or other hardware


class PreferTopology(FixChange, frozen=True):
    """Turn each required topology level into a preferred one."""


# By an admin of Kueue


class LabelNamespace(FixChange, frozen=True):
    """Make a namespace match a selector: that of Kueue's Configuration, or of a ClusterQueue."""

    namespace: str
    labels: dict[str, str | None]  # None removes the label
    selector_of: Literal["Configuration", "ClusterQueue"]


class OpenQueue(FixChange, frozen=True):
    """Make a ClusterQueue's namespaceSelector name one more namespace."""

    queue: str
    namespace: str


class CreatePriorityClass(FixChange, frozen=True):
    name: str
    value: int


class CreateLocalQueue(FixChange, frozen=True):
    namespace: str
    name: str
    cluster_queue: str
    is_default: bool  # it also takes the namespace's jobs that name no queue


class RepointLocalQueue(FixChange, frozen=True):
    """Point a LocalQueue at another ClusterQueue."""

    namespace: str
    name: str
    before: str
    after: str


class WeighLocalQueue(FixChange, frozen=True):
    """Set a LocalQueue's weight, by which its usage is divided when jobs are put in order."""

    namespace: str
    name: str
    weight: int


class ResumeQueue(FixChange, frozen=True):
    """Lift the stopPolicy of a LocalQueue or a ClusterQueue."""

    queue: Ref


class CreateFlavor(FixChange, frozen=True):
    name: str


class RemoveFlavor(FixChange, frozen=True):
    queue: str
    flavor: str


class TryFlavorLast(FixChange, frozen=True):
    """Move a flavor to the end of its resource group."""

    queue: str
    flavor: str


class RemoveAdmissionCheck(FixChange, frozen=True):
    queue: str
    check: str


class BreakCohortCycle(FixChange, frozen=True):
    """Take away one cohort's parent."""

    cohort: str


class DeleteOrphan(FixChange, frozen=True):
    """Delete a Workload that holds quota although its job has gone."""

    workload: str  # namespace/name


class DeactivateHolder(FixChange, frozen=True):
    """Deactivate a job that holds quota and does nothing with it."""

    job: Ref
    reason: WhyStopped


class CorrectName(FixChange, frozen=True):
    """Have a job name another LocalQueue or WorkloadPriorityClass, in place of one that does not exist."""

    job: Ref
    kind: str
    before: str
    after: str


class RecreateWorkload(FixChange, frozen=True):
    """Delete a waiting job's Workload, so that Kueue makes one with a priority which this one has missed."""

    before: int
    after: int


class ForceDeletePods(FixChange, frozen=True):
    """Delete pods that are stuck terminating, without waiting for their node."""

    pods: tuple[str, ...]
    holder: Ref | None  # their job, unless it is the one that the fix is for


class EndPodGroup(FixChange, frozen=True):
    """Delete a pod group's Workload, so that Kueue lifts the finalizer from its deleted pods."""

    workload: str  # namespace/name
    live_pods: int  # which Kueue then stops


class MarkOutOfService(FixChange, frozen=True):
    """Taint a lost node so that Kubernetes deletes its pods."""

    node: str
    pods: int  # on the node, of any job
    holder: Ref | None  # the job that is stuck there, unless it is the one that the fix is for


class AllowPreemption(FixChange, frozen=True):
    """Widen one of a ClusterQueue's preemption policies."""

    queue: str
    field: PreemptionField
    before: str
    after: str


class RelaxOrder(FixChange, frozen=True):
    """Turn a StrictFIFO ClusterQueue into a BestEffortFIFO one."""

    queue: str


class DeactivateHead(FixChange, frozen=True):
    """Deactivate a job that can never fit, and holds up those behind it."""

    job: Ref


class RaisedQuota(Row, frozen=True):
    flavor: str
    resource: str
    before: int
    after: int


class RaiseQuota(FixChange, frozen=True):
    """Raise the quota, the borrowing limit or the lending limit of a ClusterQueue or a Cohort."""

    target: Ref
    field: QuotaField
    amounts: tuple[RaisedQuota, ...]


class CoverResources(FixChange, frozen=True):
    """Add resources to one of a ClusterQueue's resource groups, with the same quota on each of its flavors."""

    queue: str
    flavors: tuple[str, ...]
    amounts: Amounts


# By the owner of a job that YuniKorn holds


class LiftGates(FixChange, frozen=True):
    """Remove the scheduling gates from a live pod."""

    pod: str
    gates: tuple[str, ...]


class ResubmitWithoutGates(FixChange, frozen=True):
    pass


class AskForLess(FixChange, frozen=True):
    """Lower each pod's request."""

    resource: str
    before: int
    after: int


class DropNodeSelector(FixChange, frozen=True):
    key: str


class AskForQueue(FixChange, frozen=True):
    """Name a queue in the pods' labels, for the placement rules to follow."""

    queue: str


# By an admin of YuniKorn


class Principal(Row, frozen=True):
    kind: str  # "user" or "group"
    name: str


class RaisedLimit(Row, frozen=True):
    queue: str
    resource: str | None  # None for the number of running applications
    before: int
    after: int
    principal: Principal | None = None  # None for a limit on the whole queue
    is_for_others: bool = False  # its entry in queues.yaml also names other users or groups, or everyone


class RaiseLimits(FixChange, frozen=True):
    """Raise limits that are written in queues.yaml."""

    limits: tuple[RaisedLimit, ...]


class RaiseNamespaceLimits(FixChange, frozen=True):
    """Raise the limits that a namespace's annotations set on a queue that a placement rule created."""

    namespace: str
    queue: str
    limits: tuple[RaisedLimit, ...]


class GrantSubmit(FixChange, frozen=True):
    """Add a user or a group to a queue's submitacl."""

    queue: str
    principal: Principal
