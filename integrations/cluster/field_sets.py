"""The fieldsV1 of managedFields: a tree of the fields that one manager owns, in which a field's key is `f:NAME`."""

from collections.abc import Mapping
from typing import Any

Shape = Mapping[str, "Shape"]  # the branches to keep
FieldPath = tuple[str, ...]  # of keys

ANY = "*"
_CONTAINERS: Shape = {"f:containers": {ANY: {"f:image": {}, "f:args": {}}}}
# The names of annotations and environment variables are left out, as they are from the objects themselves.
SETTINGS: Shape = {
    "f:spec": {"f:template": {"f:spec": _CONTAINERS}, ANY: {ANY: {ANY: {}}}},
    "f:data": {ANY: {}},
    "f:binaryData": {ANY: {}},
}
LABELS: Shape = {"f:metadata": {"f:labels": {ANY: {}}}}


def pruned(fields: Any, shape: Shape) -> dict[str, Any]:
    """The part of a tree that is within the shape."""
    if not isinstance(fields, dict):
        return {}
    kept = {}
    for key, below in fields.items():
        shape_below = shape.get(key, shape.get(ANY))
        if shape_below is not None and key != ".":
            kept[key] = pruned(below, shape_below)
    return kept


def path_of(*names: str) -> FieldPath:
    return tuple(f"f:{name}" for name in names)


def has_path(fields: Mapping[str, Any], path: FieldPath) -> bool:
    """Whether the tree has this field, or anything below it."""
    for key in path:
        if key not in fields:
            return False
        fields = fields[key]
    return True
