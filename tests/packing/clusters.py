"""Clusters in which each pod is on the node that a test names."""

import json
from collections import Counter

from dashboard.demo.jobs import owned_by, pod_spec
from integrations.cluster import objects
from integrations.cluster.manifests import load_manifests
from integrations.cluster.selectors import HOSTNAME
from integrations.kueue import api
from tests.clusters import GPU, cluster, job_named, schedulers_of

RACK = "rack"


def racks(*sizes, topology=False, teams=("vision", "speech"), **config):
    """The flavor h100. Each argument is a rack, as the GPUs of its nodes, which are a1, a2, b1 and so on."""
    builder = cluster(**config)
    builder.add(api.TOPOLOGIES, "racks", spec={"levels": [{"nodeLabel": RACK}, {"nodeLabel": HOSTNAME}]})
    builder.flavor("h100", nodeLabels={"model": "h100"}, **({"topologyName": "racks"} if topology else {}))
    for rack, nodes in zip("abcdefgh", sizes, strict=False):
        for number, gpus in enumerate(nodes, 1):
            builder.node(f"{rack}{number}", {GPU: gpus, "cpu": 32}, {"model": "h100", RACK: rack})
    for team in teams:
        builder.team(team, {"h100": {GPU: 1000, "cpu": 10_000}})
    return builder


def put(submitted, *nodes):
    """Moves a started job's pods to these nodes."""
    for pod, node in zip(submitted.pods, nodes, strict=True):
        pod["spec"]["nodeName"] = node
    [assigned] = submitted.workload["status"]["admission"]["podSetAssignments"]
    if "topologyAssignment" in assigned:
        domains = [{"values": [node], "count": count} for node, count in Counter(nodes).items()]
        assigned["topologyAssignment"]["domains"] = domains
    return submitted


def running(builder, name, gpus, *nodes, team="speech", cpus=1, **how):
    """A Job with a pod of so many GPUs on each of these nodes."""
    return put(builder.job(team, name, {GPU: gpus, "cpu": cpus}, len(nodes), on="h100", **how), *nodes)


def unschedulable(builder, name, gpus, pods=1, cpus=1):
    """An admitted Job of vision's, whose pods have no node."""
    submitted = builder.job("vision", name, {GPU: gpus, "cpu": cpus}, pods, on="h100")
    refused = builder.condition("PodScheduled", status=False, reason="Unschedulable")
    for pod in submitted.pods:
        del pod["spec"]["nodeName"]
        pod["status"] = {"phase": "Pending", "conditions": [refused]}
    return submitted


def stray_pod(builder, name, requests, node, owner="", phase="Running", **spec):
    """A pod outside any queue, owned by an object of that kind which has the same name, or else bare."""
    reference = {"apiVersion": "apps/v1", "kind": owner, "metadata": {"name": name, "uid": f"{owner}-{name}"}}
    spec = pod_spec(requests, nodeName=node, **spec)
    meta = owned_by(reference) if owner else {}
    name = f"{name}-{node}" if owner else name
    return builder.add(objects.PODS, name, "default", minutes=60, meta=meta, spec=spec, status={"phase": phase})


def fragmentation_of(builder, name="waits"):
    schedulers = schedulers_of(builder)
    return schedulers.fragmentation(job_named(schedulers.analyse(), name))


def previewed(builder, *manifests, drain=None, **statuses):
    given = load_manifests(json.dumps(manifests).encode(), "nodes.json") if manifests else []
    return schedulers_of(builder, **statuses).preview(given, "", "default", drain)


def drained(builder, *nodes):
    return previewed(builder, drain=f"{HOSTNAME} in ({','.join(nodes)})").nodes


def fates(effects):
    return {job.ref.name: (job.fate, *job.to) for job in effects.displaced}
