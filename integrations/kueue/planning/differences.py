"""How two set-ups differ, as diffs of manifests and as the commands that make them."""

import difflib
from collections.abc import Iterator
from typing import Any

import msgspec

from integrations.cluster.edits import APPEND, Edit, Fields, Path
from integrations.cluster.meta import Object
from integrations.cluster.snapshot import Resource
from integrations.cluster.yamltext import dump
from integrations.kueue import api
from integrations.kueue.state import State
from integrations.kueue.whatif.written import MODELLED

Json = dict[str, Any]

_CONTEXT_LINES = 9  # enough to show which flavor a quota is on
# The parts of each kind that say only how capacity is shared. The rest may name nodes, labels or people.
_ABOUT_SHARING = {
    "ClusterQueue": {
        *("resourceGroups", "cohort", "cohortName", "queueingStrategy"),
        *("preemption", "flavorFungibility", "fairSharing", "admissionScope", "stopPolicy"),
    },
    "Cohort": {"resourceGroups", "parent", "parentName", "fairSharing"},
    "Configuration": {"fairSharing", "admissionFairSharing"},
}


class Difference(msgspec.Struct, frozen=True):
    """How one object changes. The diff has only the parts that differ."""

    kind: str
    name: str
    diff: str
    command: str  # "" if it is a new object, or Kueue's configuration
    is_for_admins: bool


def differences(before: State, after: State) -> list[Difference]:
    found = [each for resource in MODELLED for each in _of_kind(before, after, resource)]
    old_config = before.install.config_document
    new_config = after.install.config_document
    if keys := _changed_keys(old_config, new_config):
        head = {"apiVersion": new_config["apiVersion"], "kind": "Configuration"}
        diff = _diff(head | _only(old_config, keys), head | _only(new_config, keys), "controller_manager_config.yaml")
        found.append(Difference("Configuration", "", diff, "", not keys <= _ABOUT_SHARING["Configuration"]))
    return found


def manifest_of(state: State, resource: Resource[Any], item: Object) -> Json:
    """An object as a person would write it, without what the API server adds."""
    data: Json = msgspec.json.decode(msgspec.json.encode(item))
    metadata = _only(data.pop("metadata"), {"name", "namespace", "labels"})
    data.pop("status", None)
    data.get("spec", {}).pop("unknownFields", None)
    version = state.snapshot.source(resource).version or resource.versions[0]
    return {"apiVersion": resource.api_version(version), "kind": resource.kind, "metadata": metadata, **data}


def _of_kind(before: State, after: State, resource: Resource[Any]) -> Iterator[Difference]:
    old_items = before.snapshot.source(resource).items
    for key, item in after.snapshot.source(resource).items.items():
        old_item = old_items.get(key)
        if old_item == item:
            continue
        old = manifest_of(before, resource, old_item) if old_item else {}
        new = manifest_of(after, resource, item)
        if old == new:
            continue
        command = ""
        if old_item and resource is api.CLUSTER_QUEUES:
            version = before.snapshot.source(resource).version
            command = Edit(resource, version, old_item, _changed_fields(old, new, ())).command()
        has_same_labels = old.get("metadata", {}).get("labels") == new["metadata"].get("labels")
        keys = _changed_keys(old.get("spec", {}), new.get("spec", {}))
        is_about_sharing = has_same_labels and bool(keys) and keys <= _ABOUT_SHARING.get(resource.kind, set())
        old_part = _cut(old, keys, with_labels=not has_same_labels) if old else {}
        new_part = _cut(new, keys, with_labels=not has_same_labels)
        diff = _diff(old_part, new_part, f"{resource.kind.lower()}/{key}.yaml")
        yield Difference(resource.kind, key, diff, command, is_for_admins=not is_about_sharing)


def _cut(manifest: Json, spec_keys: set[str], *, with_labels: bool) -> Json:
    """The manifest with only some parts of its spec."""
    cut = dict(manifest)
    if not with_labels:
        cut["metadata"] = _only(manifest["metadata"], {"name", "namespace"})
    cut.pop("spec", None)
    if spec := _only(manifest.get("spec", {}), spec_keys):
        cut["spec"] = spec
    return cut


def _only(data: Json, keys: set[str]) -> Json:
    return {key: value for key, value in data.items() if key in keys}


def _changed_keys(old: Json, new: Json) -> set[str]:
    return {key for key in old.keys() | new.keys() if old.get(key) != new.get(key)}


def _changed_fields(old: Any, new: Any, path: Path) -> Fields:
    """The least that must be set to turn one document into the other."""
    if old == new:
        return []
    fields: Fields = []
    if isinstance(new, dict) and isinstance(old, dict | None):
        for key in {**(old or {}), **new}:
            fields += _changed_fields((old or {}).get(key), new.get(key), (*path, key))
        return fields
    if isinstance(old, list) and isinstance(new, list) and len(old) <= len(new):
        for index, old_item in enumerate(old):
            fields += _changed_fields(old_item, new[index], (*path, index))
        return [*fields, *(((*path, APPEND), item) for item in new[len(old) :])]
    return [(path, new)]


def _diff(old: Json, new: Json, label: str) -> str:
    old_lines = dump(old).splitlines() if old else []
    lines = difflib.unified_diff(old_lines, dump(new).splitlines(), label, label, lineterm="", n=_CONTEXT_LINES)
    return "\n".join(lines)
