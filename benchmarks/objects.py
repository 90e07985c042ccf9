"""Kubernetes objects with all that a real API server adds to them: defaults, status and managed fields."""

import uuid
from dataclasses import dataclass
from typing import Any

import msgspec

from integrations.kueue import labels

Json = dict[str, Any]

GPU = "nvidia.com/gpu"
FLAVOR = "l4"
KUEUE = f"{labels.GROUP}/v1beta2"
NODE_LABELS = {"accelerator": FLAVOR}
_FIELD_SETS: dict[tuple[str, ...], msgspec.Raw] = {}


def uid_of(*names: str) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_DNS, ".".join(names)))


def _field_set(value: Any) -> Json:
    """Every path in the value, as server-side apply records it."""
    if isinstance(value, dict):
        return {".": {}, **{f"f:{key}": _field_set(each) for key, each in value.items()}}
    keyed = [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []
    return {f'k:{{"name":"{each.get("name") or each.get("type")}"}}': _field_set(each) for each in keyed}


def finished_object(kind: str, version: str, meta: Json, at: str, *, spec: Json, status: Json) -> Json:
    def entry(manager: str, part: str, value: Json) -> Json:
        shape = kind, part, *status, str(len(status.get("conditions", ())))
        if shape not in _FIELD_SETS:
            _FIELD_SETS[shape] = msgspec.Raw(msgspec.json.encode(_field_set(value)))
        fields = {"fieldsType": "FieldsV1", "fieldsV1": _FIELD_SETS[shape], **({"subresource": part} if part else {})}
        return {"manager": manager, "operation": "Update", "apiVersion": version, "time": at, **fields}

    managed = [entry("submitter", "", {"metadata": meta, "spec": spec}), entry("controller", "status", status)]
    uid = uid_of(kind, meta.get("namespace", ""), meta["name"])
    metadata = {**meta, "uid": uid, "generation": 1, "creationTimestamp": at, "managedFields": managed}
    return {"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec, "status": status}


def condition(name: str, status: bool, reason: str, message: str, at: str) -> Json:
    return {"type": name, "status": str(status), "reason": reason, "message": message, "lastTransitionTime": at}


@dataclass
class BatchJob:
    """A one-pod Job, with its Workload and, once it runs, its Pod."""

    team: str
    name: str
    gpus: int
    millicores: int
    created: str
    node: str = ""  # empty while it waits
    active: bool = True
    tried: bool = False  # Kueue has said why it waits

    @property
    def _owner(self) -> list[Json]:
        reference = {"apiVersion": "batch/v1", "kind": "Job", "name": self.name, "uid": self._uid}
        return [{**reference, "controller": True, "blockOwnerDeletion": True}]

    @property
    def _uid(self) -> str:
        return uid_of("Job", self.team, self.name)

    @property
    def _requests(self) -> Json:
        return {"cpu": f"{self.millicores}m", GPU: str(self.gpus)}

    def _template(self) -> Json:
        marks = {"batch.kubernetes.io/job-name": self.name, "batch.kubernetes.io/controller-uid": self._uid}
        container = {
            "name": "main",
            "image": "registry.example/trainer:1",
            "imagePullPolicy": "IfNotPresent",
            "resources": {"requests": self._requests, "limits": {GPU: str(self.gpus)}},
            "terminationMessagePath": "/dev/termination-log",
            "terminationMessagePolicy": "File",
        }
        defaults = {"dnsPolicy": "ClusterFirst", "schedulerName": "default-scheduler", "securityContext": {}}
        spec = {"containers": [container], "restartPolicy": "Never", "terminationGracePeriodSeconds": 30, **defaults}
        return {"metadata": {"labels": {**marks, "job-name": self.name, "controller-uid": self._uid}}, "spec": spec}

    def job(self) -> Json:
        meta = {"name": self.name, "namespace": self.team, "labels": {labels.QUEUE: "main"}}
        spec = {
            "parallelism": 1,
            "completions": 1,
            "backoffLimit": 6,
            "completionMode": "NonIndexed",
            "manualSelector": False,
            "podReplacementPolicy": "TerminatingOrFailed",
            "suspend": not self.node,
            "selector": {"matchLabels": {"batch.kubernetes.io/controller-uid": self._uid}},
            "template": self._template(),
        }
        reason, message = ("JobResumed", "Job resumed") if self.node else ("JobSuspended", "Job suspended")
        status = {"conditions": [condition("Suspended", not self.node, reason, message, self.created)]}
        counts = {"ready": int(bool(self.node)), "terminating": 0, "uncountedTerminatedPods": {}}
        return finished_object("Job", "batch/v1", meta, self.created, spec=spec, status=status | counts)

    def workload_meta(self) -> Json:
        return {"name": f"job-{self.name}-{self._uid[:5]}", "namespace": self.team, "ownerReferences": self._owner}

    def workload(self) -> Json:
        marks = {"labels": {labels.JOB_UID: self._uid}, "finalizers": [f"{labels.GROUP}/resource-in-use"]}
        index = {"podIndexLabel": "batch.kubernetes.io/job-completion-index"}
        pod_set = {"name": "main", "count": 1, "template": self._template(), "topologyRequest": index}
        spec = {"queueName": "main", "priority": 0, "active": self.active, "podSets": [pod_set]}
        meta = self.workload_meta() | marks
        return finished_object("Workload", KUEUE, meta, self.created, spec=spec, status=self._workload_status())

    def _workload_status(self) -> Json:
        at = self.created
        if self.node:
            flavors = dict.fromkeys(self._requests, FLAVOR)
            assigned = {"name": "main", "count": 1, "flavors": flavors, "resourceUsage": self._requests}
            conditions = [
                condition("QuotaReserved", True, "QuotaReserved", f"Quota reserved in ClusterQueue {self.team}", at),
                condition("Admitted", True, "Admitted", "The workload is admitted", at),
                condition("PodsReady", True, "Started", "All pods reached readiness and the workload is running", at),
            ]
            return {"admission": {"clusterQueue": self.team, "podSetAssignments": [assigned]}, "conditions": conditions}
        conditions = [condition("PodsReady", False, "WaitForStart", "Not all pods are ready or succeeded", at)]
        if not self.tried:
            return {"conditions": conditions}
        said = (
            f"couldn't assign flavors to pod set main: insufficient unused quota for {GPU} in flavor {FLAVOR}, "
            f"{self.gpus} more needed"
        )
        conditions.append(condition("QuotaReserved", False, "Pending", said, at))
        return {"conditions": conditions, "resourceRequests": [{"name": "main", "resources": self._requests}]}

    @property
    def pod_name(self) -> str:
        return f"{self.name}-{self._uid[-5:]}"

    def pods(self) -> list[Json]:
        return [self._pod(self.pod_name, self.node)] if self.node else []

    def _pod(self, name: str, node: str) -> Json:
        template = self._template()
        at = self.created
        meta = {"name": name, "namespace": self.team, "ownerReferences": self._owner}
        tolerations = [
            {"key": f"node.kubernetes.io/{key}", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
            for key in ("not-ready", "unreachable")
        ]
        spec = template["spec"] | {"nodeName": node, "nodeSelector": NODE_LABELS, "tolerations": tolerations}
        container = {"name": "main", "ready": True, "restartCount": 0, "state": {"running": {"startedAt": at}}}
        status = {
            "phase": "Running",
            "qosClass": "Burstable",
            "startTime": at,
            "containerStatuses": [container],
            "conditions": [condition(kind, True, "", "", at) for kind in ("PodScheduled", "Initialized", "Ready")],
        }
        return finished_object("Pod", "v1", meta | template["metadata"], at, spec=spec, status=status)


def node(name: str, at: str) -> Json:
    room = {"cpu": "96", "memory": "1Ti", GPU: "8", "pods": "110"}
    status = {"capacity": room, "allocatable": room, "conditions": [condition("Ready", True, "KubeletReady", "", at)]}
    meta = {"name": name, "labels": {"kubernetes.io/hostname": name, **NODE_LABELS}}
    return finished_object("Node", "v1", meta, at, spec={}, status=status)


def namespace(team: str, at: str) -> Json:
    meta = {"name": team, "labels": {"kubernetes.io/metadata.name": team}}
    return finished_object("Namespace", "v1", meta, at, spec={"finalizers": ["kubernetes"]}, status={"phase": "Active"})


def _queue_status(gpus: int, at: str) -> Json:
    usage = [{"name": FLAVOR, "resources": [{"name": "cpu", "total": "4"}, {"name": GPU, "total": str(gpus)}]}]
    conditions = [condition("Active", True, "Ready", "Can admit new workloads", at)]
    return {"conditions": conditions, "flavorsReservation": usage, "flavorsUsage": usage}


def local_queue(team: str, gpus: int, at: str) -> Json:
    meta = {"name": "main", "namespace": team}
    spec = {"clusterQueue": team, "stopPolicy": "None"}
    return finished_object("LocalQueue", KUEUE, meta, at, spec=spec, status=_queue_status(gpus, at))


def cluster_queue(team: str, cohort: str, gpus: int, at: str) -> Json:
    quotas = [{"name": "cpu", "nominalQuota": "128"}, {"name": GPU, "nominalQuota": str(gpus)}]
    spec = {
        "cohortName": cohort,
        "namespaceSelector": {},
        "queueingStrategy": "BestEffortFIFO",
        "stopPolicy": "None",
        "flavorFungibility": {"whenCanBorrow": "MayStopSearch", "whenCanPreempt": "TryNextFlavor"},
        "preemption": {"reclaimWithinCohort": "Any", "withinClusterQueue": "LowerPriority"},
        "resourceGroups": [{"coveredResources": ["cpu", GPU], "flavors": [{"name": FLAVOR, "resources": quotas}]}],
    }
    return finished_object("ClusterQueue", KUEUE, {"name": team}, at, spec=spec, status=_queue_status(gpus, at))
