"""The JSON of `room`, which the command and the API share."""

import msgspec

from dashboard.answers.rows import JsonRow
from dashboard.records.scope import Scope
from dashboard.wording import room as words
from integrations.cluster.quantity import to_units
from integrations.room import NamespaceRoom, Preempting, Room, Size


def room_document(answer: NamespaceRoom, scope: Scope) -> JsonRow:
    """All that `room` prints, but for its age."""
    return {
        "room": [_room_row(room, scope) for room in answer.rows],
        "notes": [words.note_words(note, scope) for note in answer.notes],
    }


def _room_row(room: Room, scope: Scope) -> JsonRow:
    resource = room.quota.resource
    steering = words.visible_steering(room.steering, scope)
    sizes = [_size_row(room, size) for size in room.sizes]
    return {
        "namespace": room.namespace,
        "queue": room.local_queue,
        "flavor": room.quota.flavor,
        "resource": resource,
        "total": None if room.total is None else to_units(resource, room.total),
        "perPod": None if room.per_pod is None else to_units(resource, room.per_pod),
        "clusterQueue": room.queue,
        "sized": room.is_sized,
        "largest": sizes[-1] if sizes else None,
        "largestPods": sizes[0] if sizes else None,
        "preempting": [_preempting_row(room, option) for option in room.preempting],
        "binds": room.binds.code,
        "bindsSummary": words.binds_words(room, scope),
        "nodeSelector": steering.node_selector,
        "tolerations": msgspec.to_builtins(list(steering.tolerations)),
        "preferredTopology": steering.topology_level or None,
        "needsSummary": words.steering_words(steering),
        "inDoubt": room.is_in_doubt,
        "notes": words.room_notes(room, scope),
    }


def _size_row(room: Room, size: Size) -> JsonRow:
    return {
        "pods": size.pods,
        "perPod": to_units(room.quota.resource, size.per_pod),
        "beside": {resource: to_units(resource, amount) for resource, amount in size.beside.items()},
        "landsOn": size.lands_on or None,
        "summary": ", ".join(filter(None, (words.size_words(room, size), words.size_details(size)))),
    }


def _preempting_row(room: Room, option: Preempting) -> JsonRow:
    return _size_row(room, option.size) | {
        "priority": option.priority.value,
        "priorityClass": option.priority.class_name or None,
        "stops": option.stops,
        "summary": words.preempting_words(room, option),
    }
