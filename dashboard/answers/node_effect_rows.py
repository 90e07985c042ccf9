"""Fragmentation, and what a change to nodes would do, as JSON. The commands and the API share it."""

from typing import Any

from dashboard.records.scope import Scope
from dashboard.wording import drains, fragmentation
from integrations.cluster.quantity import to_units
from integrations.node_answers import Displaced, Fragmentation, NodeEffects, Obstacle
from integrations.report import Ref
from integrations.units import amounts_words
from integrations.usage.resources import gpus_in
from integrations.whatif import Preview


def _identity(ref: Ref) -> dict[str, Any]:
    return {"namespace": ref.namespace, "kind": ref.kind, "name": ref.name}


def fragmentation_row(found: Fragmentation, scope: Scope) -> dict[str, Any]:
    """Has only the jobs that the viewer may see, and names nodes only for an admin."""
    visible = fragmentation.visible_obstacles(found, scope)
    return {
        "summary": fragmentation.figures_words(found),
        "remedy": fragmentation.remedy_words(found, scope),
        "caution": fragmentation.caution_words(found) or None,
        "flavor": found.flavor or None,
        "resource": found.resource,
        "free": to_units(found.resource, found.free),
        "mostOnNode": to_units(found.resource, found.most_on_node),
        "perPod": to_units(found.resource, found.per_pod),
        "pods": found.pods,
        "podsFitting": found.fitting,
        "level": found.level or None,
        "mostInDomain": to_units(found.resource, found.most_in_domain) if found.level else None,
        "jobs": [_obstacle_row(obstacle, scope) for obstacle in visible],
        "needsOtherTeams": len(visible) < len(found.obstacles),
        "cutShort": found.cut_short,
    }


def _obstacle_row(obstacle: Obstacle, scope: Scope) -> dict[str, Any]:
    return {
        **_identity(obstacle.ref),
        "pods": obstacle.pods,
        "holds": amounts_words(obstacle.holds, 1),
        "canMove": bool(obstacle.to),
        "summary": fragmentation.move_words(obstacle, scope),
        "nodes": list(obstacle.nodes) if scope.is_admin else None,
        "to": list(obstacle.to) if scope.is_admin else None,
    }


def with_node_effects(document: dict[str, Any], preview: Preview) -> dict[str, Any]:
    """A preview's document, with what it would do to the jobs that need nodes, if it is about any."""
    if preview.nodes is None:
        return document
    effects = effects_document(preview.nodes)
    if not preview.is_compared:
        return document | effects
    joined = {field: [*document[field], *effects[field]] for field in ("doubts", "assumptions")}
    summary = f"{effects['summary']} {document['summary']}"
    return document | effects | joined | {"severity": preview.severity, "summary": summary}


def effects_document(effects: NodeEffects) -> dict[str, Any]:
    return {
        "severity": effects.severity,
        "summary": drains.summary_words(effects),
        "doubts": drains.gap_words(effects),
        "assumptions": drains.assumption_words(effects),
        "drained": list(effects.drained),
        "displaced": [_displaced_row(job) for job in effects.displaced],
        "gpuHoursLost": round(drains.gpu_hours(effects.displaced), 2),
        "noPlace": [_identity(job.ref) for job in effects.without_place],
        "neverFit": [_identity(ref) for ref in effects.never_fit],
        "givenRoom": [_identity(ref) for ref in effects.given_room],
        "podsStaying": effects.staying_pods,
    }


def _displaced_row(job: Displaced) -> dict[str, Any]:
    return {
        **_identity(job.ref),
        "submitter": job.submitter or None,
        "queued": job.is_queued,
        "pods": job.pods,
        "gpus": gpus_in(job.holds),
        "nodes": list(job.nodes),
        "gpuHoursLost": round(drains.gpu_hours([job]), 2),
        "outcome": job.fate,
        "podsWithoutPlace": job.pods_without_place,
        "to": list(job.to),
        "summary": drains.fate_words(job),
    }
