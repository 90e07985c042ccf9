"""Edits objects as an API server does, and reads the timeline."""

import yaml

from dashboard.models import TimelineEntry
from tests.clusters import GPU

GPU_QUOTA = f"spec.resourceGroups.flavors[a100].resources[{GPU}]"


def resource_of(queue):
    return queue["spec"]["resourceGroups"][0]["flavors"][0]["resources"][0]


def wrote(stage, item, manager, *path, counted=True):
    """The manager takes the field at this path from whoever had it. One that is left with none has no entry."""
    meta = item["metadata"]
    owned = {}
    for name in reversed(path):
        owned = {f"f:{name}": owned}
    others = [entry for entry in meta.get("managedFields", []) if entry["fieldsV1"] != owned]
    meta["managedFields"] = [*others, {"manager": manager, "time": stage.c.ago(0), "fieldsV1": owned}]
    if counted:
        meta["generation"] = meta.get("generation", 0) + 1


def set_quota(stage, queue, manager, **amounts):
    resource_of(queue).update(amounts)
    wrote(stage, queue, manager, "spec", "resourceGroups")


def configure(stage, manager, **settings):
    [(key, text)] = stage.c.config_map["data"].items()
    stage.c.config_map["data"][key] = yaml.safe_dump(yaml.safe_load(text) | settings)
    wrote(stage, stage.c.config_map, manager, "data", key, counted=False)


def recorded():
    return [entry.record for entry in TimelineEntry.objects.order_by("pk")]


def told():
    """What has been recorded: the name, the last part of the field, before, after and the manager."""
    return {(each.name, each.field.rpartition(".")[2], each.before, each.after, each.manager) for each in recorded()}


def listed(client, query=""):
    response = client.get(f"/api/v1/changes?{query}")
    assert response.status_code == 200
    return response.json()["results"]
