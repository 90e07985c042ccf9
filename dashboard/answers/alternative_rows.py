"""The JSON of a forecast's alternatives."""

from typing import Any

from dashboard.records.scope import Scope
from dashboard.wording.alternatives import alternative_words, visible_alternatives
from integrations import changes
from integrations.cluster.quantity import to_units
from integrations.whatif import Forecast


def alternative_rows(forecast: Forecast, scope: Scope) -> list[dict[str, Any]]:
    return [
        _change_fields(each.change) | {"flavors": each.flavors, "nodes": each.nodes, "summary": alternative_words(each)}
        for each in visible_alternatives(forecast, scope)
    ]


def _change_fields(change: changes.Resizing) -> dict[str, Any]:
    fields: dict[str, Any] = dict.fromkeys(("podSet", "pods", "resource", "perPod", "nodeSelector", "tolerates"))
    match change:
        case changes.FewerPods():
            return fields | {"change": "fewer-pods", "podSet": change.pod_set, "pods": change.after}
        case changes.SmallerPods():
            per_pod = to_units(change.resource, change.after)
            return fields | {"change": "smaller-pods", "resource": change.resource, "perPod": per_pod}
        case changes.MatchFlavor():
            taints = [need.taint_key for need in change.needs if isinstance(need, changes.Tolerate)]
            return fields | {"change": "other-flavor", "nodeSelector": change.node_selector, "tolerates": taints}
