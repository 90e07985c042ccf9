"""Writes jobs, with the Workloads and pods that Kueue and Kubernetes would have made for them."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

from dashboard.demo.builder import Builder, Json
from integrations.cluster import objects
from integrations.cluster.pod_room import pods_that_fit
from integrations.cluster.quantity import Amounts, add_into, amounts_of, to_quantity
from integrations.kueue import api, labels
from integrations.kueue.jobs.frameworks import BY_NAME, JOB

Requests = Mapping[str, int | str]


def pod_spec(requests: Requests, **spec: Any) -> Json:
    """The spec of a pod with one container that has these requests."""
    asked = {name: str(amount) for name, amount in requests.items()}
    devices = {name: amount for name, amount in asked.items() if "/" in name}
    resources = {"requests": asked, **({"limits": devices} if devices else {})}
    return {"containers": [{"name": "main", "image": "trainer:1", "resources": resources}], **spec}


def owned_by(owner: Json) -> Json:
    """The metadata that makes an object one that `owner` controls."""
    reference = {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "controller": True}
    return {"ownerReferences": [{**reference, "name": owner["metadata"]["name"], "uid": owner["metadata"]["uid"]}]}


@dataclass
class Submitted:
    """The objects of one job: its top-level object, its Workload and its pods."""

    owner: Json
    workload: Json
    pods: list[Json] = field(default_factory=list)


class JobBuilder(Builder):
    """A made-up cluster that can also hold jobs. `minutes` is always how long ago something happened."""

    def workload(
        self,
        owner: Json,
        pod_sets: list[Json],
        *,
        queue: str = "main",
        priority: int = 0,
        says: str = "",
        minutes: float = 10,
    ) -> Json:
        """Adds the Workload of `owner`. `says` is Kueue's message about why it has no quota."""
        meta = owner["metadata"]
        conditions = []
        if says:
            pending = self.condition("QuotaReserved", status=False, reason="Pending", message=says, minutes=minutes)
            conditions.append(pending)
        return self.add(
            api.WORKLOADS,
            f"{owner['kind'].lower()}-{meta['name']}-{meta['uid'][:5]}",
            meta["namespace"],
            minutes=minutes,
            meta={**owned_by(owner), "labels": {labels.JOB_UID: meta["uid"]}},
            spec={"queueName": queue, "priority": priority, "podSets": deepcopy(pod_sets)},
            status={"conditions": conditions},
        )

    def held(
        self,
        namespace: str,
        name: str,
        requests: Requests,
        pods: int = 1,
        *,
        queue: str = "main",
        minutes: float = 10,
        **spec: Any,
    ) -> Json:
        """A suspended Job that has no Workload."""
        template = {"spec": pod_spec(requests, **spec)}
        job_spec = {"suspend": True, "parallelism": pods, "completions": pods, "template": template}
        return self.add(
            JOB.resource, name, namespace, minutes=minutes, meta={"labels": {labels.QUEUE: queue}}, spec=job_spec
        )

    def job(
        self,
        namespace: str,
        name: str,
        requests: Requests,
        pods: int = 1,
        *,
        on: str = "",
        queue: str = "main",
        priority: int = 0,
        says: str = "",
        minutes: float = 10,
        rack: str = "",
        **spec: Any,
    ) -> Submitted:
        """A Job that runs on the flavor `on`, or else waits. `rack` is a topology level that it requires."""
        job = self.held(namespace, name, requests, pods, queue=queue, minutes=minutes, **spec)
        pod_set = {"name": "main", "count": pods, "template": {"spec": job["spec"]["template"]["spec"]}}
        if rack:
            job["spec"]["template"]["metadata"] = {"annotations": {labels.REQUIRED_TOPOLOGY: rack}}
            pod_set["topologyRequest"] = {"required": rack}
        if priority:
            job["metadata"]["labels"][labels.PRIORITY_CLASS] = self.priority_class(priority)
        submitted = Submitted(
            job, self.workload(job, [pod_set], queue=queue, priority=priority, says=says, minutes=minutes)
        )
        if priority:
            class_name = job["metadata"]["labels"][labels.PRIORITY_CLASS]
            submitted.workload["spec"]["priorityClassRef"] = {"kind": api.WORKLOAD_PRIORITIES.kind, "name": class_name}
        return self.start(submitted, on, minutes) if on else submitted

    def priority_class(self, value: int, name: str = "") -> str:
        """The name of the WorkloadPriorityClass with that value, which is added if there is none."""
        for priority_class in self.items[api.WORKLOAD_PRIORITIES.name]:
            if priority_class["value"] == value:
                return str(priority_class["metadata"]["name"])
        name = name or f"priority-{value}"
        self.add(api.WORKLOAD_PRIORITIES, name, value=value)
        return name

    def job_set(
        self, namespace: str, name: str, roles: Mapping[str, tuple[Requests, int]], *, minutes: float = 10, **how: Any
    ) -> Submitted:
        """Adds a suspended JobSet and its Workload. `roles` has each role's requests and its number of pods."""
        pod_sets = [
            {"name": role, "count": count, "template": {"spec": pod_spec(asked)}}
            for role, (asked, count) in roles.items()
        ]
        jobs = [
            {
                "name": pod_set["name"],
                "replicas": pod_set["count"],
                "template": {"spec": {"template": pod_set["template"]}},
            }
            for pod_set in pod_sets
        ]
        meta = {"labels": {labels.QUEUE: "main"}}
        spec = {"suspend": True, "replicatedJobs": jobs}
        owner = self.add(
            BY_NAME["jobset.x-k8s.io/jobset"].resource, name, namespace, minutes=minutes, meta=meta, spec=spec
        )
        return Submitted(owner, self.workload(owner, pod_sets, minutes=minutes, **how))

    def gated_pod(self, namespace: str, name: str, requests: Requests, *, minutes: float = 10, **meta: Any) -> Json:
        """Adds a pod that Kueue's scheduling gate holds, and that has no Workload."""
        marks = {labels.QUEUE: "main", labels.MANAGED: "true", **meta.pop("labels", {})}
        spec = pod_spec(requests, schedulingGates=[{"name": labels.ADMISSION_GATE}])
        return self.add(
            objects.PODS,
            name,
            namespace,
            minutes=minutes,
            meta={"labels": marks, **meta},
            spec=spec,
            status={"phase": "Pending"},
        )

    def deployment(
        self, namespace: str, name: str, requests: Requests, replicas: int, *, minutes: float = 10
    ) -> list[Submitted]:
        """One gated pod and one Workload for each replica."""
        mark = {labels.SUSPENDING_PARENT: "deployment"}
        spec = {"replicas": replicas, "template": {"metadata": {"annotations": mark}, "spec": pod_spec(requests)}}
        owner = self.add(
            BY_NAME["deployment"].resource,
            name,
            namespace,
            minutes=minutes,
            meta={"labels": {labels.QUEUE: "main"}},
            spec=spec,
        )
        replica_set = self.add(objects.REPLICA_SETS, f"{name}-7d9c5b", namespace, meta=owned_by(owner))
        pod_set = {"name": "main", "count": 1, "template": {"spec": pod_spec(requests)}}
        pods = [
            self.gated_pod(
                namespace,
                f"{name}-7d9c5b-{index}",
                requests,
                minutes=minutes,
                annotations=mark,
                **owned_by(replica_set),
            )
            for index in range(replicas)
        ]
        return [Submitted(pod, self.workload(pod, [pod_set], minutes=minutes)) for pod in pods]

    def reserve(self, workload: Json, flavor: str, minutes: float = 5) -> None:
        """Gives the Workload quota on `flavor` for every resource that it asks for."""
        local = self.find(api.LOCAL_QUEUES, workload["spec"]["queueName"], workload["metadata"]["namespace"]) or {}
        assignments = []
        for pod_set in workload["spec"]["podSets"]:
            usage = {
                name: to_quantity(name, amount * pod_set["count"])
                for name, amount in _requested(pod_set["template"]).items()
            }
            assignments.append(
                {
                    "name": pod_set["name"],
                    "count": pod_set["count"],
                    "flavors": dict.fromkeys(usage, flavor),
                    "resourceUsage": usage,
                }
            )
        queue = local["spec"]["clusterQueue"]
        workload["status"] = {
            "admission": {"clusterQueue": queue, "podSetAssignments": assignments},
            "conditions": [
                self.condition(
                    "QuotaReserved", status=True, message=f"Quota reserved in ClusterQueue {queue}", minutes=minutes
                )
            ],
        }

    def admit(self, submitted: Submitted, flavor: str, minutes: float = 5) -> Submitted:
        """Gives the job quota on `flavor`, marks it as admitted and unsuspends it. It makes no pods."""
        self.reserve(submitted.workload, flavor, minutes)
        submitted.workload["status"]["conditions"].append(
            self.condition("Admitted", status=True, message="The workload is admitted", minutes=minutes)
        )
        submitted.owner["spec"].pop("suspend", None)
        return submitted

    def start(self, submitted: Submitted, flavor: str, minutes: float = 5) -> Submitted:
        """Admits the job, and runs its pods on the first nodes of the flavor that have room."""
        self.admit(submitted, flavor, minutes)
        flavor_spec = (self.find(api.FLAVORS, flavor) or {}).get("spec", {})
        pod_sets = submitted.workload["spec"]["podSets"]
        assignments = submitted.workload["status"]["admission"]["podSetAssignments"]
        for pod_set, assignment in zip(pod_sets, assignments, strict=True):
            hosts = []
            for index in range(pod_set["count"]):
                pod = self._run_pod(submitted.owner, pod_set, index, flavor_spec, minutes)
                submitted.pods.append(pod)
                hosts.append(pod["spec"]["nodeName"])
            if "topologyName" in flavor_spec:
                domains = [{"values": [host], "count": hosts.count(host)} for host in dict.fromkeys(hosts)]
                assignment["topologyAssignment"] = {"levels": ["kubernetes.io/hostname"], "domains": domains}
        return submitted

    def _run_pod(self, owner: Json, pod_set: Json, index: int, flavor_spec: Json, minutes: float) -> Json:
        """Adds one running pod of a pod set. An owner that is itself a pod is made to run instead."""
        spec = {**deepcopy(pod_set["template"]["spec"]), "nodeSelector": flavor_spec.get("nodeLabels", {})}
        spec["nodeName"] = self._node_with_room(spec)
        pod = owner
        if owner["kind"] != "Pod":
            role = "" if pod_set["name"] == "main" else f"{pod_set['name']}-"
            name = f"{owner['metadata']['name']}-{role}{index}"
            meta = owned_by(owner)
            if "topologyName" in flavor_spec:
                meta["annotations"] = {labels.UNCONSTRAINED_TOPOLOGY: "true"}
            pod = self.add(objects.PODS, name, owner["metadata"]["namespace"], minutes=minutes, meta=meta)
        pod |= {"spec": spec, "status": {"phase": "Running"}}
        return pod

    def _node_with_room(self, spec: Json) -> str:
        """The name of the first selected node on which the pod fits, or "elsewhere" if there is none."""
        used: dict[str, Amounts] = {}
        for pod in self.items[objects.PODS.name]:
            if "nodeName" in pod.get("spec", {}):
                add_into(used.setdefault(pod["spec"]["nodeName"], {}), _requested(pod))
        for node in self.items[objects.NODES.name]:
            name = node["metadata"]["name"]
            is_selected = spec["nodeSelector"].items() <= node["metadata"]["labels"].items()
            free = add_into(amounts_of(node["status"]["allocatable"]), used.get(name, {}), -1)
            if is_selected and pods_that_fit(free, _requested({"spec": spec})):
                return str(name)
        return "elsewhere"

    def preempt(self, victim: Submitted, preemptor: Submitted, times: int = 1, minutes: float = 5) -> None:
        """Marks the victim's Workload as evicted for the preemptor, and as preempted `times` times in all."""
        uids = f"UID: {preemptor.workload['metadata']['uid']}, JobUID: {preemptor.owner['metadata']['uid']}"
        message = f"Preempted to accommodate a workload ({uids}) due to prioritization in the ClusterQueue"
        status = victim.workload["status"]
        status["conditions"].append(
            self.condition("Evicted", status=True, reason="Preempted", message=message, minutes=minutes)
        )
        status["schedulingStats"] = {"evictions": [{"reason": "Preempted", "count": times}]}

    def warn(self, about: Json, reason: str, message: str) -> Json:
        """Adds a Warning event about an object."""
        meta = about["metadata"]
        involved = {"kind": about["kind"], "name": meta["name"], "uid": meta["uid"]}
        return self.add(
            objects.EVENTS,
            f"{meta['name']}.{reason.lower()}",
            meta["namespace"],
            minutes=2,
            involvedObject=involved,
            type="Warning",
            reason=reason,
            message=message,
        )


def _requested(template: Json) -> Amounts:
    return amounts_of(template["spec"]["containers"][0].get("resources", {}).get("requests", {}))
