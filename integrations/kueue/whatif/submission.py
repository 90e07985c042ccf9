"""From a manifest to the Workload that Kueue would make of it."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from integrations.cluster.decoding import UNDECODABLE
from integrations.cluster.edits import Path
from integrations.cluster.errors import one_line
from integrations.cluster.manifests import Manifest
from integrations.cluster.meta import Meta, Object
from integrations.cluster.objects import NAMESPACES, PRIORITY_CLASSES
from integrations.cluster.pods import Container, Pod, PodSpec, PodTemplate, Resources
from integrations.cluster.quantity import nanos_of
from integrations.kinds.jobs import JobObject, Role
from integrations.kueue import labels
from integrations.kueue.api import (
    WORKLOAD_PRIORITIES,
    WORKLOADS,
    PodSet,
    PodSetTemplate,
    SliceLayer,
    TopologyRequest,
    Workload,
    WorkloadSpec,
)
from integrations.kueue.coverage.creation import makes_own_workload
from integrations.kueue.coverage.rules import Rules
from integrations.kueue.jobs.frameworks import DEPLOYMENT, JOB, LEADER_WORKER_SET, POD, STATEFULSET, Framework
from integrations.kueue.jobs.ownership import group_name
from integrations.kueue.jobs.pod_sets import pod_sets_of
from integrations.kueue.jobs.priority import pod_class_name
from integrations.kueue.releases import Trait
from integrations.kueue.state import State
from integrations.kueue.whatif.descriptions import RUNTIME_FAULTS, Description, describe, describe_pod_maker
from integrations.report import Blocker

MAX_PODS = 1_000_000


@dataclass(frozen=True)
class Submission:
    """A job as its owner submits it."""

    kind: str  # as the owner wrote it: a CronJob's `item` is the Job that it makes
    item: Object
    framework: Framework | None  # None for a bare Workload
    description: Description | None = None  # of its pods, where `item` does not give them
    copies: int = 1  # how many like it an owner makes

    @property
    def is_pod_maker(self) -> bool:
        """Whether it is of a kind that is not known, so that only its pods can be queued."""
        return self.framework is POD and not isinstance(self.item, Pod)

    @property
    def has_steps(self) -> bool:
        return self.description is not None and self.description.has_steps

    @property
    def runtime_fault(self) -> Blocker | None:
        """Why the runtime that would give its pods could not be had, if that is so."""
        doubt = self.description.doubt if self.description else None
        return doubt if doubt and doubt.variant in RUNTIME_FAULTS else None

    @property
    def caveats(self) -> tuple[str, ...]:
        """The codes for what had to be assumed about its roles."""
        return self.description.pod_caveats if self.description else ()

    @property
    def roles(self) -> list[Role]:
        """The job's groups of alike pods. One pod of a pod group stands for the whole group."""
        if isinstance(self.item, Workload) or self.framework is None:
            return []
        if self.description:
            return list(self.description.pods)
        roles = self.framework.roles_of(self.item)
        group_size = self.item.metadata.count(labels.POD_GROUP_SIZE)
        if self.framework is POD and group_name(self.item.metadata) and group_size:
            return [roles[0]._replace(pods=group_size)]
        return roles

    @property
    def written_roles(self) -> list[Role]:
        """The roles whose pod templates stand in its manifest, with the paths from that manifest's top."""
        if isinstance(self.item, Workload):
            return [_role_of(pod_set, index) for index, pod_set in enumerate(self.item.spec.pod_sets)]
        if self.description:
            return []
        roles = [role for role in self.roles if role.template_path or isinstance(self.item, Pod)]
        return [_within(("spec", "jobTemplate"), role) for role in roles] if self.kind == "CronJob" else roles

    @property
    def replicas(self) -> int:
        """How many Workloads it makes."""
        if self.framework in (DEPLOYMENT, LEADER_WORKER_SET) and isinstance(self.item, JobObject):
            return self.item.spec.replicas
        return self.copies


def _role_of(pod_set: PodSet, index: int) -> Role:
    path = ("spec", "podSets", index)
    template = PodTemplate(spec=pod_set.template.spec)
    return Role(pod_set.name, pod_set.count, template, template_path=(*path, "template"), count_path=(*path, "count"))


def _within(path: Path, role: Role) -> Role:
    return role._replace(template_path=(*path, *role.template_path), count_path=(*path, *role.count_path))


class _WrittenPods(NamedTuple):
    """A pod template in a manifest."""

    path: str  # with dots; empty for a bare pod
    pods: int
    spec: PodSpec


def submission_of(
    state: State, manifest: Manifest, namespace: str, others: Sequence[Manifest] = ()
) -> Submission | None:
    """Decodes and checks a job's manifest, or gives None for a kind that is not a job. `others` share its file."""
    submission = _decoded(state, manifest, namespace, others)
    if submission is None:
        return None
    _check_namespace(state, manifest, submission.item.metadata.namespace)
    if _must_describe_pods(submission):
        _check_pods(manifest, submission, _written_pods(state, submission))
        _check_resource_fields(manifest, manifest.data.get("spec"))
    return submission


def _decoded(state: State, manifest: Manifest, namespace: str, others: Sequence[Manifest]) -> Submission | None:
    kind = manifest.kind
    if (kind, manifest.group) == (WORKLOADS.kind, WORKLOADS.group):
        return Submission(kind, manifest.named(namespace).decode(Workload), None)
    if (kind, manifest.group) == ("CronJob", "batch"):
        manifest = _job_of_cron(manifest)
    framework = _framework_of(state, manifest)
    if framework is None:
        description = describe_pod_maker(manifest)
        return Submission(kind, manifest.named(namespace).decode(Object), POD, description) if description else None
    manifest = manifest.named(namespace)
    item = manifest.decode(framework.resource.record)
    description = None if framework.external else describe(state, manifest, others)
    if description is None:
        return Submission(kind, item, framework)
    pod_sets = list(description.pod_sets)
    # Whatever asks the kind for this job's pods then gets them, as it does for the other kinds.
    return Submission(kind, item, dataclasses.replace(framework, roles=lambda _: pod_sets), description)


def _framework_of(state: State, manifest: Manifest) -> Framework | None:
    for framework in state.frameworks:
        if (framework.kind, framework.resource.group) == (manifest.kind, manifest.group):
            return framework
    return None


def _job_of_cron(manifest: Manifest) -> Manifest:
    """The Job that a CronJob makes, with the labels of its jobTemplate. That is all that Kueue sees of it."""
    spec = manifest.data.get("spec")
    meta = manifest.data.get("metadata")
    template = spec.get("jobTemplate") if isinstance(spec, dict) else None
    if not (isinstance(meta, dict) and isinstance(template, dict) and isinstance(template.get("metadata", {}), dict)):
        raise manifest.fault("it needs metadata and spec.jobTemplate.")
    names = {key: meta[key] for key in ("name", "generateName", "namespace") if key in meta}
    job = {**template, "apiVersion": "batch/v1", "kind": "Job", "metadata": template.get("metadata", {}) | names}
    return Manifest(manifest.where, job)


def _check_namespace(state: State, manifest: Manifest, name: str) -> None:
    if not state.snapshot.get(NAMESPACES, name) and not state.snapshot.may_hide(NAMESPACES, name):
        raise manifest.fault(f"the namespace {name!r} does not exist. Correct metadata.namespace, or choose another.")


def _must_describe_pods(submission: Submission) -> bool:
    """Whether the manifest has to have pod templates.

    It does not for a kind whose pod templates are not known, or for a RayJob that runs on an existing cluster.
    """
    framework = submission.framework
    if submission.description:
        return bool(submission.description.pods)
    if framework is None or framework is POD:
        return True
    if isinstance(submission.item, JobObject) and submission.item.spec.cluster_selector:
        return False
    return bool(framework.roles)


def _written_pods(state: State, submission: Submission) -> list[_WrittenPods]:
    """Each pod template in the job's manifest, with where it is written and its number of pods by each count."""
    if isinstance(submission.item, Workload):
        return [
            _WrittenPods(f"spec.podSets[{index}].template", pod_set.count, pod_set.template.spec)
            for index, pod_set in enumerate(submission.item.spec.pod_sets)
        ]
    written = []
    for role in (*submission.roles, *_counted_roles(state, submission)):
        path = role.name if submission.description else ".".join(map(str, role.template_path))
        written.append(_WrittenPods(path, role.pods, role.template.spec))
    return written


def _check_pods(manifest: Manifest, submission: Submission, templates: list[_WrittenPods]) -> None:
    """Refuses a job that has no pods or containers, an impossible number of pods, or a negative request."""
    if not templates:
        raise manifest.fault("it has no pod template. Check the spelling and indentation under spec.")
    for path, pods, spec in templates:
        where = f"{path}.spec".lstrip(".")
        if not spec.containers:
            raise manifest.fault(f"{where}.containers is missing. Check its spelling and indentation.")
        if not (0 <= pods <= MAX_PODS and 0 <= submission.replicas <= MAX_PODS):
            raise manifest.fault(f"the number of pods for {path or 'it'} must be from 0 to {MAX_PODS:,}.")
        for container in (*spec.init_containers, *spec.containers):
            if negative := _negative_resources(container.resources):
                raise manifest.fault(
                    f"{where}: container {container.name} asks for a negative amount of {negative[0]}."
                )


def _negative_resources(resources: Resources) -> list[str]:
    amounts = (*nanos_of(resources.requests).items(), *nanos_of(resources.limits).items())
    return [name for name, nanos in amounts if nanos < 0]


def _check_resource_fields(manifest: Manifest, value: object) -> None:
    """Refuses a container, at any depth under `value`, whose resources are misspelt or wrongly indented.

    Decoding drops unknown fields, so it would be forecast as a job that needs nothing.
    """
    if isinstance(value, list):
        for item in value:
            _check_resource_fields(manifest, item)
    elif isinstance(value, dict):
        for key, item in value.items():
            if key in ("containers", "initContainers") and isinstance(item, list):
                _check_containers(manifest, item)
            else:
                _check_resource_fields(manifest, item)


def _check_containers(manifest: Manifest, containers: list[Any]) -> None:
    for container in containers:
        if isinstance(container, dict) and (misplaced := _misplaced_fields(container)):
            raise manifest.fault(
                f"container {one_line(container.get('name', ''), 60)} has the unknown field "
                f"{one_line(misplaced[0], 60)}. Amounts go under resources.requests or resources.limits."
            )


def _misplaced_fields(container: dict[str, Any]) -> list[str]:
    """The container's fields that look like resources, but are misspelt or wrongly indented."""
    fields = [name for name in container if name in ("resource", "requests", "limits")]
    resources = container.get("resources")
    if isinstance(resources, dict):
        fields += [f"resources.{name}" for name in resources if name not in ("requests", "limits", "claims")]
    return fields


def workload_of(state: State, submission: Submission, queue: str, uid: str) -> Workload:
    """The Workload that Kueue would make for the job now, in the LocalQueue `queue`. A bare one keeps its own spec."""
    item = submission.item
    meta = Meta(
        name=item.metadata.name,
        namespace=item.metadata.namespace,
        uid=uid,
        creation_timestamp=state.now,
        annotations=dict(item.metadata.annotations),
    )
    if isinstance(item, Workload):
        return Workload(meta, item.spec)
    pod_sets = tuple(_pod_set(submission, role) for role in _counted_roles(state, submission))
    priority = _priority(state, submission, queue)
    return Workload(meta, WorkloadSpec(queue_name=queue, priority=priority, pod_sets=pod_sets))


def _counted_roles(state: State, submission: Submission) -> Sequence[Role]:
    """The job's roles as the cluster's release of Kueue counts them."""
    if submission.description:
        return submission.description.pod_sets
    if submission.framework is None or submission.framework is POD:
        return submission.roles
    return pod_sets_of(state.settings.release, submission.framework, submission.item)


def _pod_set(submission: Submission, role: Role) -> PodSet:
    """The pod set that Kueue would make of one of the job's roles."""
    spec = role.template.spec
    if submission.framework in (POD, DEPLOYMENT):  # Kueue sees these as real pods, not as templates
        spec = _with_default_requests(spec)
    return PodSet(
        name=role.name,
        count=role.pods,
        min_count=submission.item.metadata.count(labels.MIN_PARALLELISM) if submission.framework is JOB else None,
        template=PodSetTemplate(spec),
        topology_request=_topology_request(role.template.metadata),
    )


def _with_default_requests(spec: PodSpec) -> PodSpec:
    """Fills each missing request from its limit, as the API server does for a pod."""

    def filled(container: Container) -> Container:
        limits = container.resources.limits
        return replace(container, resources=Resources({**limits, **container.resources.requests}, limits))

    return replace(
        spec, containers=tuple(map(filled, spec.containers)), init_containers=tuple(map(filled, spec.init_containers))
    )


def _topology_request(template: Meta) -> TopologyRequest:
    """What a pod template's annotations ask of topology-aware scheduling."""
    annotations = template.annotations
    required = annotations.get(labels.REQUIRED_TOPOLOGY, "")
    preferred = annotations.get(labels.PREFERRED_TOPOLOGY, "")
    slice_size = template.count(labels.SLICE_SIZE)
    try:
        layers = msgspec.json.decode(annotations.get(labels.SLICE_LAYERS, "[]"), type=tuple[SliceLayer, ...])
    except UNDECODABLE:
        layers = ()  # Kueue's webhook refuses the job, and says why
    return TopologyRequest(
        required=required,
        preferred="" if required else preferred,
        unconstrained=True if labels.UNCONSTRAINED_TOPOLOGY in annotations else None,
        pod_set_group_name=annotations.get(labels.POD_SET_GROUP, "") if required or preferred else "",
        pod_set_slice_required_topology=annotations.get(labels.SLICE_TOPOLOGY, "") if slice_size else "",
        pod_set_slice_size=slice_size or 0,
        podset_slice_required_topology_constraints=layers,
    )


def _priority(state: State, submission: Submission, queue: str) -> int:
    """The value of the job's WorkloadPriorityClass, or else of its PriorityClass, or else the global default."""
    snapshot = state.snapshot
    framework = submission.framework or POD
    if workload_class := snapshot.get(WORKLOAD_PRIORITIES, _workload_class_name(state, submission, framework, queue)):
        return workload_class.value
    if pod_class := snapshot.get(PRIORITY_CLASSES, pod_class_name(framework, submission.item)):
        return pod_class.value
    defaults = (priority.value for priority in snapshot.items(PRIORITY_CLASSES) if priority.global_default)
    return min(defaults, default=0)


def _workload_class_name(state: State, submission: Submission, framework: Framework, queue: str) -> str:
    """The priority label on the object that Kueue makes the Workload for, once the webhooks have run. It may be ""."""
    settings = state.settings
    meta = submission.item.metadata
    own = meta.labels.get(labels.PRIORITY_CLASS) or _default_class_name(state, framework, meta)
    if framework not in (DEPLOYMENT, STATEFULSET):
        return own
    template = submission.roles[0].template.metadata
    on_pods = template.labels.get(labels.PRIORITY_CLASS, "")
    queued_by_pods = settings.queue_of(template) == queue and not (settings.queue_of(meta) or settings.manages_all)
    if queued_by_pods or not settings.enables(framework) or not settings.has(Trait.COPIES_PRIORITY_LABEL):
        return on_pods or _default_class_name(state, POD, meta)
    return own if makes_own_workload(settings, framework, queue=True) else own or on_pods


def _default_class_name(state: State, framework: Framework, meta: Meta) -> str:
    """The class that Kueue's webhook gives to an object that names none, if that class exists. It may be ""."""
    if not state.settings.gate("WorkloadPriorityClassDefaulting"):
        return ""
    is_missed = Rules(state).reaches(framework, meta.namespace, meta.labels) is False
    exists = state.snapshot.get(WORKLOAD_PRIORITIES, labels.DEFAULT_PRIORITY_CLASS) is not None
    return labels.DEFAULT_PRIORITY_CLASS if exists and not is_missed else ""
