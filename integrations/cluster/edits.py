"""A change to one object: tried on a snapshot, and written out as a kubectl command and as a diff.

Nothing here sends anything to a cluster.
"""

import difflib
import json
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from integrations.cluster.meta import Object
from integrations.cluster.snapshot import Resource, Snapshot
from integrations.cluster.yamltext import dump

Path = tuple[str | int, ...]
Changes = Sequence[tuple[Path, Any]]  # None removes a field; a last step of "-" appends to a list


def plain(value: object) -> Any:
    return msgspec.json.decode(msgspec.json.encode(value))


def _holder(data: Any, path: Path) -> Any:
    for step in path[:-1]:
        data = (
            data.setdefault(step, [] if path[-1] == "-" and step is path[-2] else {})
            if isinstance(data, dict)
            else data[step]
        )
    return data


def _change(data: Any, path: Path, value: Any) -> None:
    holder, last = _holder(data, path), path[-1]
    if last == "-":
        holder.append(value)
    elif value is None:
        del holder[last]
    else:
        holder[last] = value


def _pointer(path: Path) -> str:
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in path)


@dataclass(frozen=True)
class Edit:
    """`before` is None for a new object, and `changes` is None for a deletion."""

    resource: Resource[Any]
    version: str
    before: Object | None
    changes: Changes | None
    from_file: bool = False  # the field is immutable, so the owner's manifest is changed and submitted again
    recreate: bool = False  # the same, for an object that is small enough to write out

    @property
    def after(self) -> Any:
        if self.changes is None:
            return None
        data = plain(self.before) if self.before else {}
        for path, value in self.changes:
            _change(data, path, value)
        return msgspec.convert(data, self.resource.record)

    def apply(self, snapshot: Snapshot) -> Snapshot:
        if self.changes is not None:
            return snapshot.with_object(self.resource, self.after)
        return snapshot.with_items(
            self.resource, (item for item in snapshot.items(self.resource) if item is not self.before)
        )

    def command(self) -> str:
        meta = (self.before or self.after).metadata
        kubectl = ["kubectl", *(["-n", meta.namespace] if meta.namespace else [])]
        if self.changes is None:
            return shlex.join([*kubectl, "delete", self.resource.name, meta.name])
        if self.before is None or self.recreate:
            verb = ["create"] if self.before is None else ["replace", "--force"]
            return (
                f"{shlex.join(['printf', '%s', _compact(self._manifest(self.after))])} | "
                f"{shlex.join([*kubectl, *verb, '-f', '-'])}"
            )
        if self.from_file:
            patched = shlex.join(
                ["kubectl", "patch", "--local", "-f", f"{meta.name}.yaml", *self._patch(), "-o", "yaml"]
            )
            # Kueue finds a job's Workload by the job's name, so the old one must be gone before the job comes back.
            return f"{patched} | {shlex.join([*kubectl, 'replace', '--force', '--cascade=foreground', '-f', '-'])}"
        return shlex.join([*kubectl, "patch", self.resource.name, meta.name, *self._patch()])

    def _patch(self) -> list[str]:
        """A merge patch where no list is entered. Otherwise a JSON patch, which first tests the names on its way."""
        changes = self.changes or ()
        if all(isinstance(step, str) and step != "-" for path, _ in changes for step in path):
            merged: dict[str, Any] = {}
            for path, value in changes:
                _holder(merged, path)[path[-1]] = value
            return ["--type=merge", "-p", _compact(merged)]
        if (
            self.from_file
            and self.resource.kind == "Pod"
            and all(path[:2] == ("spec", "containers") for path, _ in changes)
        ):
            return ["--type=strategic", "-p", _compact(_container_patch(plain(self.before), changes))]
        data, operations = plain(self.before), list[dict[str, Any]]()
        for path, value in changes:
            operations += [each for each in _operations(data, path, value) if each not in operations]
            _change(data, path, value)
        return ["--type=json", "-p", _compact(operations)]

    def _manifest(self, item: Object) -> dict[str, Any]:
        data = plain(item)
        meta = {
            key: data["metadata"][key]
            for key in ("name", "namespace", "labels", "annotations")
            if key in data["metadata"]
        }
        body = {key: value for key, value in data.items() if key not in ("metadata", "status")}
        return {
            "apiVersion": self.resource.api_version(self.version),
            "kind": self.resource.kind,
            "metadata": meta,
            **body,
        }

    def diff(self) -> str:
        """Only fields that are read appear, so the context lines may be fewer than in the user's own file."""
        old = self._manifest(self.before) if self.before else None
        new = self._manifest(self.after) if self.before is None else plain(old) if self.changes is not None else None
        for path, value in (self.changes or ()) if self.before else ():
            _change(new, path, value)
        label = f"{self.resource.kind.lower()}/{(self.before or self.after).metadata.name}.yaml"
        sides = [dump(side).splitlines() if side else [] for side in (old, new)]
        return "\n".join(difflib.unified_diff(sides[0], sides[1], label, label, lineterm="", n=4))


def _container_patch(pod: Any, changes: Changes) -> dict[str, Any]:
    """The API server fills in a pod's requests and limits, so a JSON patch may not find them in its manifest."""
    containers: dict[str, Any] = {}
    for (_, _, index, *inner), value in changes:
        name = pod["spec"]["containers"][index]["name"]
        _holder(containers.setdefault(name, {"name": name}), tuple(inner))[inner[-1]] = value
    return {"spec": {"containers": list(containers.values())}}


def _operations(data: Any, path: Path, value: Any) -> list[dict[str, Any]]:
    operations: list[dict[str, Any]] = []
    for depth, step in enumerate(path[:-1], 1):
        if isinstance(data, dict) and step not in data:  # a JSON patch cannot add below a missing field
            for inner in reversed(path[depth:]):
                value = [value] if inner == "-" else {inner: value}
            return [*operations, {"op": "add", "path": _pointer(path[:depth]), "value": value}]
        data = data[step]
        if isinstance(step, int) and isinstance(data, dict) and "name" in data:
            operations.append({"op": "test", "path": _pointer((*path[:depth], "name")), "value": data["name"]})
    if value is None:
        if isinstance(path[-1], int):  # the list may have shifted since it was read
            item = data[path[-1]]
            at, expected = ((*path, "name"), item["name"]) if isinstance(item, dict) else (path, item)
            operations.append({"op": "test", "path": _pointer(at), "value": expected})
        return [*operations, {"op": "remove", "path": _pointer(path)}]
    return [*operations, {"op": "add", "path": _pointer(path), "value": value}]


def _compact(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))
