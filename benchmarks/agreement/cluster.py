"""A client that writes to a scratch cluster, and takes away what it made."""

import json
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlencode

from urllib3 import HTTPHeaderDict

from integrations.cluster.connecting.credentials import kubeconfig_credentials
from integrations.cluster.connecting.proxies import make_pool
from integrations.cluster.errors import QueuesightError
from integrations.cluster.http import HttpTransport
from integrations.kueue import labels
from integrations.kueue.setup.config import Settings
from integrations.kueue.setup.install import find_install
from integrations.observe import read_cluster

Json = dict[str, Any]
T = TypeVar("T")

KUEUE = f"{labels.GROUP}/v1beta2"
DEVICES = "resource.k8s.io/v1"
AUTOSCALER = "autoscaling.x-k8s.io/v1"
TRAINER = "trainer.kubeflow.org/v1alpha1"
APP_WRAPPER = "workload.codeflare.dev/v1beta2"
SPARK = "sparkoperator.k8s.io/v1beta2"
OURS = "queuesight/agreement"  # the label on all that is made here
THREADS = 6
WATCH_SECONDS = 30

# What `clear` deletes, in this order. Of the first kinds, it is all that stand in our namespaces.
NAMESPACED_KINDS = (
    (TRAINER, "TrainJob"),
    (TRAINER, "TrainingRuntime"),
    (APP_WRAPPER, "AppWrapper"),
    (SPARK, "SparkApplication"),
    ("apps/v1", "Deployment"),
    ("apps/v1", "StatefulSet"),
    ("apps/v1", "ReplicaSet"),
    ("batch/v1", "Job"),
    ("v1", "Pod"),
    (KUEUE, "Workload"),
    (AUTOSCALER, "ProvisioningRequest"),
    (KUEUE, "LocalQueue"),
    ("v1", "LimitRange"),
    ("v1", "ResourceQuota"),
    (DEVICES, "ResourceClaim"),
    (DEVICES, "ResourceClaimTemplate"),
)
CLUSTER_KINDS = (
    (KUEUE, "ClusterQueue"),
    (KUEUE, "Cohort"),
    (KUEUE, "ResourceFlavor"),
    (KUEUE, "Topology"),
    (KUEUE, "AdmissionCheck"),
    (KUEUE, "ProvisioningRequestConfig"),
    (KUEUE, "WorkloadPriorityClass"),
    ("scheduling.k8s.io/v1", "PriorityClass"),
    (DEVICES, "ResourceSlice"),
    (DEVICES, "DeviceClass"),
    (TRAINER, "ClusterTrainingRuntime"),
    ("v1", "Node"),
)


class ApiError(QueuesightError):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


def key_of(item: Json) -> str:
    """namespace/name, as Queuesight prints it."""
    return f"{item['metadata']['namespace']}/{item['metadata']['name']}"


def is_ours(item: Json) -> bool:
    return OURS in item["metadata"].get("labels", {})


def in_parallel(action: Callable[[T], object], items: Iterable[T]) -> None:
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(action, items))


def wait_until(check: Callable[[], object], what: str, seconds: float = 90) -> None:
    deadline = time.monotonic() + seconds
    while not check():
        if time.monotonic() > deadline:
            raise QueuesightError(f"Gave up after {seconds:.0f} s of waiting for {what}.")
        time.sleep(0.25)


class Cluster:
    """The cluster of a kubeconfig's current context. Objects are plain JSON."""

    def __init__(self, kubeconfig: Path) -> None:
        self.kubeconfig = kubeconfig.absolute()
        self._credentials = kubeconfig_credentials(str(self.kubeconfig))
        self._transport = HttpTransport(lambda: self._credentials)
        self._pool = make_pool(self._credentials.server, self._credentials.tls, self._credentials.proxy)
        self._served: dict[str, dict[str, Json]] = {}

    def settings(self) -> Settings:
        """Kueue's release and configuration."""
        return find_install(read_cluster(self._transport)).settings

    def call(self, method: str, path: str, body: Json | None = None, **query: str) -> Json:
        """Sends one request. A PATCH is a merge patch."""
        headers = HTTPHeaderDict(self._credentials.headers)
        headers["Content-Type"] = "application/merge-patch+json" if method == "PATCH" else "application/json"
        url = f"{self._credentials.server}{path}?{urlencode(query)}"
        content = None if body is None else json.dumps(body)
        reply = self._pool.request(method, url, body=content, headers=headers, timeout=90, redirect=False)
        if reply.status >= 300:
            raise ApiError(f"{method} {path}: {reply.status} {reply.data.decode()[:500]}", reply.status)
        answer: Json = json.loads(reply.data)
        return answer

    def serves(self, api_version: str, kind: str) -> bool:
        return kind in self._resources(api_version)

    def items(self, api_version: str, kind: str, namespace: str = "") -> list[Json]:
        """All objects of a kind, in one namespace or in all."""
        listed = self.call("GET", self._collection(api_version, kind, namespace))["items"]
        return [{"apiVersion": api_version, "kind": kind, **item} for item in listed]

    def watch(self, api_version: str, kind: str, is_wanted: Callable[[], bool]) -> Iterator[Json]:
        """Each object of a kind as it is now, and then each new version of one, until they are no longer wanted."""
        path = self._collection(api_version, kind, "")
        listed = self.call("GET", path)
        version = listed["metadata"]["resourceVersion"]
        yield from listed["items"]
        while is_wanted():
            for line in self._transport.watch(path, {"resourceVersion": version}, WATCH_SECONDS):
                event = json.loads(line)
                if event["type"] == "ERROR":
                    raise ApiError(f"The watch of {path} failed: {event['object']['message']}", event["object"]["code"])
                version = event["object"]["metadata"]["resourceVersion"]
                if event["type"] in ("ADDED", "MODIFIED"):
                    yield event["object"]

    def collection_for(self, item: Json, namespace: str) -> str:
        """The path at which the object would be created. `namespace` counts only for a kind that has one."""
        is_namespaced = self._resources(item["apiVersion"])[item["kind"]]["namespaced"]
        return self._collection(item["apiVersion"], item["kind"], namespace if is_namespaced else "")

    def get(self, item: Json) -> Json:
        return self.call("GET", self._path(item))

    def create(self, item: Json) -> Json:
        """Creates the object, with our label. A namespace that an earlier run left is used again."""
        metadata = item["metadata"] | {"labels": item["metadata"].get("labels", {}) | {OURS: "true"}}
        item = item | {"metadata": metadata}
        collection = self._collection(item["apiVersion"], item["kind"], metadata.get("namespace", ""))
        try:
            return self.call("POST", collection, item)
        except ApiError as error:
            if error.status == 409 and item["kind"] == "Namespace" and is_ours(self.get(item)):
                return self.call("PUT", self._path(item), item)
            raise

    def patch(self, item: Json, patch: Json, subresource: str = "") -> Json:
        return self.call("PATCH", f"{self._path(item)}/{subresource}".rstrip("/"), patch)

    def delete(self, item: Json) -> None:
        """Deletes the object and what it owns, unless it has gone already."""
        try:
            self.call("DELETE", self._path(item), propagationPolicy="Background")
        except ApiError as error:
            if error.status != 404:
                raise

    def require_scratch(self) -> None:
        """Refuses a cluster that has no Kueue, or has queues that someone else made."""
        if not self.serves(KUEUE, "ClusterQueue"):
            raise QueuesightError(f"The cluster does not serve {KUEUE}. Install Kueue 0.15 or later first.")
        ours = self._our_namespaces()
        queues = [*self.items(KUEUE, "ClusterQueue"), *self.items(KUEUE, "Cohort")]
        foreign = [queue for queue in queues if not is_ours(queue)]
        foreign += [queue for queue in self.items(KUEUE, "LocalQueue") if queue["metadata"]["namespace"] not in ours]
        if foreign:
            raise QueuesightError(
                f"The cluster has the {foreign[0]['kind']} {foreign[0]['metadata']['name']}, which was not made here. "
                "This command writes to the cluster, so give it a scratch one with no queues."
            )

    def clear(self) -> None:
        """Deletes what was made here. Namespaces stay, empty, since deleting hundreds takes minutes."""
        ours = self._our_namespaces()
        for api_version, kind in NAMESPACED_KINDS:
            self._delete_all(api_version, kind, lambda item: item["metadata"]["namespace"] in ours)
        for api_version, kind in CLUSTER_KINDS:
            self._delete_all(api_version, kind, is_ours)

    def _delete_all(self, api_version: str, kind: str, wanted: Callable[[Json], bool]) -> None:
        def none_left() -> bool:
            left = [item for item in self.items(api_version, kind) if wanted(item)]
            in_parallel(self.delete_now, left)
            return not left

        if self.serves(api_version, kind):
            wait_until(none_left, f"each {kind} to be deleted")

    def delete_now(self, item: Json) -> None:
        """Deletes the object. One that is still there from an earlier try loses its finalizers."""
        if "deletionTimestamp" not in item["metadata"]:
            self.delete(item)
            return
        try:
            self.patch(item, {"metadata": {"finalizers": None}})
        except ApiError as error:
            if error.status != 404:
                raise

    def _our_namespaces(self) -> set[str]:
        return {item["metadata"]["name"] for item in self.items("v1", "Namespace") if is_ours(item)}

    def _resources(self, api_version: str) -> dict[str, Json]:
        """The discovery entry of each kind that is served at a version."""
        if api_version not in self._served:
            try:
                resources = self.call("GET", _root(api_version))["resources"]
            except ApiError as error:
                if error.status != 404:
                    raise
                resources = []
            self._served[api_version] = {each["kind"]: each for each in resources if "/" not in each["name"]}
        return self._served[api_version]

    def _collection(self, api_version: str, kind: str, namespace: str) -> str:
        if not self.serves(api_version, kind):
            raise QueuesightError(f"The cluster does not serve {kind} at {api_version}.")
        plural = self._resources(api_version)[kind]["name"]
        scope = f"/namespaces/{namespace}" if namespace else ""
        return f"{_root(api_version)}{scope}/{plural}"

    def _path(self, item: Json) -> str:
        metadata = item["metadata"]
        collection = self._collection(item["apiVersion"], item["kind"], metadata.get("namespace", ""))
        return f"{collection}/{metadata['name']}"


def _root(api_version: str) -> str:
    return "/api/v1" if api_version == "v1" else f"/apis/{api_version}"
