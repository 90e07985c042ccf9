"""The kinds of job whose pods are known: one record for all their specs, and how each kind's pods are read from it.

A new kind is a row in the table at the end, and a row in `kueue/jobs/frameworks.py`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from msgspec.structs import replace

from integrations.cluster.edits import Path
from integrations.cluster.meta import Conditions, Meta, Object, Record
from integrations.cluster.objects import PODS
from integrations.cluster.pods import Container, Pod, PodSpec, PodTemplate, Present, Resources
from integrations.cluster.snapshot import Resource


class Replicas(Record, frozen=True):
    """A Kubeflow replica spec, or the head of a Ray cluster."""

    replicas: int = 1
    template: PodTemplate = PodTemplate()


class RayGroup(Record, frozen=True):
    """A group of Ray workers, with the defaults of KubeRay's CRD."""

    group_name: str = ""
    replicas: int = 0
    min_replicas: int = 0
    max_replicas: int = 2**31 - 1
    num_of_hosts: int = 1
    suspend: bool = False
    template: PodTemplate = PodTemplate()

    @property
    def hosts(self) -> int:
        return max(1, self.num_of_hosts)

    @property
    def desired_replicas(self) -> int:
        """How many KubeRay runs: `replicas`, brought within its bounds."""
        if self.suspend:
            return 0
        return self.min_replicas if self.replicas < self.min_replicas else min(self.replicas, self.max_replicas)


class BatchSpec(Record, frozen=True):
    parallelism: int = 1
    completions: int | None = None
    template: PodTemplate = PodTemplate()

    @property
    def pods_at_once(self) -> int:
        return self.parallelism if self.completions is None else min(self.parallelism, self.completions)


class BatchTemplate(Record, frozen=True):
    metadata: Meta = Meta()
    spec: BatchSpec = BatchSpec()


class ReplicatedJob(Record, frozen=True):
    name: str = ""
    replicas: int = 1
    template: BatchTemplate = BatchTemplate()


class LeaderWorkerTemplate(Record, frozen=True):
    size: int = 1
    leader_template: PodTemplate | None = None
    worker_template: PodTemplate = PodTemplate()


class AutoscalerOptions(Record, frozen=True):
    resources: Resources = Resources({"cpu": "500m", "memory": "512Mi"})


class RaySpec(Record, frozen=True):
    suspend: bool = False
    head_group_spec: Replicas | None = None
    worker_group_specs: tuple[RayGroup, ...] = ()
    enable_in_tree_autoscaling: bool = False
    autoscaler_options: AutoscalerOptions = AutoscalerOptions()
    gcs_fault_tolerance_options: Present | None = None


class SchedulingPolicy(Record, frozen=True):
    priority_class: str = ""


class RunPolicy(Record, frozen=True):
    suspend: bool = False
    scheduling_policy: SchedulingPolicy = SchedulingPolicy()
    active_deadline_seconds: int | None = None


class RollingUpdate(Record, frozen=True):
    max_surge: int | str = "25%"
    max_unavailable: int | str = "25%"


class Strategy(Record, frozen=True):
    """How a Deployment replaces its pods."""

    type: str = "RollingUpdate"
    rolling_update: RollingUpdate = RollingUpdate()


class JobSpec(RaySpec, frozen=True):
    """The fields of all kinds; each kind sets a few."""

    parallelism: int = 1
    completions: int | None = None
    replicas: int = 1
    template: PodTemplate = PodTemplate()
    strategy: Strategy = Strategy()
    replicated_jobs: tuple[ReplicatedJob, ...] = ()
    leader_worker_template: LeaderWorkerTemplate = LeaderWorkerTemplate()
    run_policy: RunPolicy = RunPolicy()
    mpi_replica_specs: dict[str, Replicas] | None = None
    pytorch_replica_specs: dict[str, Replicas] | None = None
    tf_replica_specs: dict[str, Replicas] | None = None
    xgb_replica_specs: dict[str, Replicas] | None = None
    paddle_replica_specs: dict[str, Replicas] | None = None
    jax_replica_specs: dict[str, Replicas] | None = None
    mx_replica_specs: dict[str, Replicas] | None = None
    ray_cluster_spec: RaySpec = RaySpec()
    ray_cluster_config: RaySpec = RaySpec()
    cluster_selector: dict[str, str] | None = None
    submission_mode: str = "K8sJobMode"
    submitter_pod_template: PodTemplate | None = None
    shutdown_after_job_finishes: bool = False
    active_deadline_seconds: int | None = None

    @property
    def ray(self) -> RaySpec:
        """The Ray cluster, wherever the kind writes it. For other kinds it has no head."""
        nested = (self.ray_cluster_spec, self.ray_cluster_config)
        return next((ray for ray in nested if ray.head_group_spec), self)


class JobStatus(Conditions, frozen=True):
    job_deployment_status: str = ""


class JobObject(Object, frozen=True):
    spec: JobSpec = JobSpec()
    status: JobStatus = JobStatus()

    def share_texts(self) -> None:
        super().share_texts()
        self.spec.template.metadata.share_texts()  # Kubernetes labels a Job's pods with its name and UID, twice each

    @property
    def suspended(self) -> bool:
        return self.spec.suspend or self.spec.run_policy.suspend or self.spec.ray_cluster_config.suspend

    @property
    def has_deadline(self) -> bool:
        """Whether its controller fails it after some time, which passes only while it is not suspended."""
        spec = self.spec
        return spec.active_deadline_seconds is not None or spec.run_policy.active_deadline_seconds is not None

    @property
    def finished(self) -> bool:
        if self.status.job_deployment_status in ("Complete", "Failed"):  # how a RayJob says it
            return True
        return self.status.holds_any(("Complete", "Completed", "Succeeded", "Failed"))


class Role(NamedTuple):
    """A group of alike pods in a job. To Kueue it is one pod set."""

    name: str
    pods: int
    template: PodTemplate
    template_path: Path = ()  # into the job's manifest; empty if the template is not written there
    count_path: Path = ()  # likewise; empty if no single field there gives the number of pods


Roles = Callable[[JobSpec], list[Role]]


_TEMPLATE: Path = ("spec", "template")
_RAY_SUBMITTER = Container("ray-job-submitter", Resources({"cpu": "500m", "memory": "200Mi"}))


def batch_roles(spec: JobSpec) -> list[Role]:
    pods = BatchSpec(spec.parallelism, spec.completions).pods_at_once
    return [Role("main", pods, spec.template, template_path=_TEMPLATE, count_path=("spec", "parallelism"))]


def deployment_roles(spec: JobSpec) -> list[Role]:
    """The pod of one replica of a Deployment, since Kueue admits each replica alone."""
    return [Role("main", 1, spec.template, template_path=_TEMPLATE)]


def statefulset_roles(spec: JobSpec) -> list[Role]:
    return [Role("main", spec.replicas, spec.template, template_path=_TEMPLATE, count_path=("spec", "replicas"))]


def jobset_roles(spec: JobSpec) -> list[Role]:
    roles = []
    for index, job in enumerate(spec.replicated_jobs):
        batch = job.template.spec
        path = ("spec", "replicatedJobs", index)
        role = Role(
            name=job.name,
            pods=job.replicas * batch.pods_at_once,
            template=batch.template,
            template_path=(*path, "template", "spec", "template"),
            count_path=(*path, "replicas") if batch.pods_at_once == 1 else (),
        )
        roles.append(role)
    return roles


def leader_worker_roles(spec: JobSpec) -> list[Role]:
    """The pods of one group of a LeaderWorkerSet, since Kueue admits each group alone."""
    group = spec.leader_worker_template
    path = ("spec", "leaderWorkerTemplate")
    worker_path = (*path, "workerTemplate")
    if group.leader_template is None:
        return [Role("main", group.size, group.worker_template, template_path=worker_path, count_path=(*path, "size"))]
    return [
        Role("leader", 1, group.leader_template, template_path=(*path, "leaderTemplate")),
        Role("worker", group.size - 1, group.worker_template, template_path=worker_path),
    ]


def kubeflow_roles(prefix: str, *order: str) -> Roles:
    """Makes the reader for a kind whose pods are under `<prefix>ReplicaSpecs`. `order` has the names used there."""

    def role(name: str, replicas: Replicas) -> Role:
        path = ("spec", f"{prefix}ReplicaSpecs", name)
        return Role(
            name=name.lower(),
            pods=replicas.replicas,
            template=replicas.template,
            template_path=(*path, "template"),
            count_path=(*path, "replicas"),
        )

    def roles(spec: JobSpec) -> list[Role]:
        specs: dict[str, Replicas] = getattr(spec, f"{prefix}_replica_specs") or {}
        return [role(name, specs[name]) for name in order if name in specs]

    return roles


def _with_container(template: PodTemplate, container: Container) -> PodTemplate:
    return replace(template, spec=replace(template.spec, containers=(*template.spec.containers, container)))


def marked(template: PodTemplate, labels: Mapping[str, str], annotations: Mapping[str, str]) -> PodTemplate:
    """The template with these labels and annotations laid over its own."""
    meta = template.metadata
    merged = Meta(labels={**meta.labels, **labels}, annotations={**meta.annotations, **annotations})
    return replace(template, metadata=merged)


def _ray_roles(ray: RaySpec, path: Path) -> list[Role]:
    """The head of the Ray cluster at `path`, and then each group of workers."""
    if ray.head_group_spec is None:
        return []
    head = ray.head_group_spec.template
    if ray.enable_in_tree_autoscaling:
        head = _with_container(head, Container("autoscaler", ray.autoscaler_options.resources))
    roles = [Role("head", 1, head, template_path=(*path, "headGroupSpec", "template"))]
    for index, group in enumerate(ray.worker_group_specs):
        group_path = (*path, "workerGroupSpecs", index)
        role = Role(
            name=group.group_name.lower(),
            pods=group.desired_replicas * group.hosts,
            template=group.template,
            template_path=(*group_path, "template"),
            count_path=(*group_path, "replicas") if group.hosts == 1 else (),
        )
        roles.append(role)
    return roles


def ray_cluster_roles(spec: JobSpec) -> list[Role]:
    return _ray_roles(spec, ("spec",))


def ray_service_roles(spec: JobSpec) -> list[Role]:
    return _ray_roles(spec.ray_cluster_config, ("spec", "rayClusterConfig"))


def ray_job_roles(spec: JobSpec) -> list[Role]:
    """The pods of a RayJob's cluster, with the submitter beside the head or in a pod of its own."""
    roles = _ray_roles(spec.ray_cluster_spec, ("spec", "rayClusterSpec"))
    if not roles:
        return []
    if spec.submission_mode == "SidecarMode":
        head, *workers = roles
        return [head._replace(template=_with_container(head.template, _RAY_SUBMITTER)), *workers]
    if spec.submission_mode == "K8sJobMode":
        template = spec.submitter_pod_template or PodTemplate(spec=PodSpec((_RAY_SUBMITTER,)))
        return [*roles, Role("submitter", 1, template)]
    return roles


@dataclass(frozen=True)
class JobKind:
    """A kind of object that runs pods: where it is served, and how to read those pods from it."""

    resource: Resource[Any]
    roles: Roles | None = None  # None where the pods cannot be read from the object alone

    @property
    def kind(self) -> str:
        return self.resource.kind

    def roles_of(self, manifest: Object) -> list[Role]:
        """The groups of alike pods that an object of this kind makes."""
        if isinstance(manifest, Pod):
            return [Role("main", 1, PodTemplate(manifest.metadata, manifest.spec))]
        if self.roles and isinstance(manifest, JobObject):
            return self.roles(manifest.spec)
        return []


def _kind(kind: str, api_version: str, roles: Roles | None = None) -> JobKind:
    """Makes a row of the table, for a kind that is watched and whose plural is its name with an s."""
    group, version = api_version.split("/")
    resource = Resource(
        kind=kind, group=group, plural=f"{kind.lower()}s", record=JobObject, versions=(version,), watched=True
    )
    return JobKind(resource, roles)


_TABLE = (
    _kind("Job", "batch/v1", batch_roles),
    _kind("JobSet", "jobset.x-k8s.io/v1alpha2", jobset_roles),
    JobKind(PODS),
    _kind("Deployment", "apps/v1", deployment_roles),
    _kind("StatefulSet", "apps/v1", statefulset_roles),
    _kind("LeaderWorkerSet", "leaderworkerset.x-k8s.io/v1", leader_worker_roles),
    _kind("RayJob", "ray.io/v1", ray_job_roles),
    _kind("RayCluster", "ray.io/v1", ray_cluster_roles),
    _kind("RayService", "ray.io/v1", ray_service_roles),
    _kind("MPIJob", "kubeflow.org/v2beta1", kubeflow_roles("mpi", "Launcher", "Worker")),
    _kind("PyTorchJob", "kubeflow.org/v1", kubeflow_roles("pytorch", "Master", "Worker")),
    _kind("TFJob", "kubeflow.org/v1", kubeflow_roles("tf", "Chief", "Master", "PS", "Worker", "Evaluator")),
    _kind("XGBoostJob", "kubeflow.org/v1", kubeflow_roles("xgb", "Master", "Worker")),
    _kind("PaddleJob", "kubeflow.org/v1", kubeflow_roles("paddle", "Master", "Worker")),
    _kind("JAXJob", "kubeflow.org/v1", kubeflow_roles("jax", "Worker")),
    _kind("MXJob", "kubeflow.org/v1", kubeflow_roles("mx", "Scheduler", "Server", "Worker")),
    _kind("TrainJob", "trainer.kubeflow.org/v1alpha1"),
    _kind("AppWrapper", "workload.codeflare.dev/v1beta2"),
    _kind("SparkApplication", "sparkoperator.k8s.io/v1beta2"),
)
JOB_KINDS = {job_kind.kind: job_kind for job_kind in _TABLE}
