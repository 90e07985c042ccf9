"""Tells from managedFields who made a change, and names nobody where they leave a doubt.

A manager owns the fields that it last changed, and those for which it applied the value that they already had. It owns
an atomic list, such as resourceGroups, or a ConfigMap's key only as a whole. Its time is that of its last change to any
field. Nobody owns a field that was removed.
"""

from collections.abc import Collection, Iterable

from integrations.cluster.field_sets import FieldPath, has_path, path_of
from integrations.cluster.meta import StampedMeta, Write
from integrations.timeline.inventory import Setting

# The API server's own names for writers that it did not track.
_NOBODY = ("", "before-first-apply", "ancient-changes")


def marks_of(meta: StampedMeta) -> tuple[str, ...]:
    """A text for each write to the object's settings, by which a later poll knows the ones that are new."""
    return tuple(sorted(_mark(write) for write in meta.managed_fields if write.fields_v1))


def _mark(write: Write) -> str:
    return f"{write.manager} {write.time.timestamp() if write.time else ''}"


def new_writes(meta: StampedMeta, known_marks: Collection[str]) -> list[Write]:
    return [write for write in meta.managed_fields if write.fields_v1 and _mark(write) not in known_marks]


def sole_owner(writes: Iterable[Write], paths: Collection[FieldPath]) -> Write | None:
    """The one write that owns any of these paths. None if there are several, since either may have come first."""
    owners = [write for write in writes if any(has_path(write.fields_v1, path) for path in paths)]
    if len(owners) != 1 or owners[0].manager in _NOBODY:
        return None
    return owners[0]


def author_of(setting: Setting, writes: Iterable[Write], *, was_written_once: bool) -> Write | None:
    """Which of the new writes changed a setting. If it is part of what is owned, a later one would hide it."""
    if setting.is_part and not was_written_once:
        return None
    return sole_owner(writes, setting.paths)


def creator_of(meta: StampedMeta) -> str:
    """Who made an object, as long as nobody has changed it since."""
    owner = sole_owner(meta.managed_fields, [path_of("spec")])
    return owner.manager if owner and meta.generation == 1 else ""
