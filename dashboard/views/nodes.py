"""The Nodes page, and the page of one node."""

from typing import Any

from django import forms
from django.http import Http404, HttpResponse, QueryDict

from dashboard import models
from dashboard.access.middleware import Request
from dashboard.answers.drains import jobs_without_nodes
from dashboard.answers.filters import one_of
from dashboard.answers.findings import matching_findings
from dashboard.answers.nodes import NO_FLAVOR, UNAVAILABLE, NodeFilter, check_search, node_named, visible_nodes
from dashboard.history.use.jobs import present_uses
from dashboard.records.scope import EVERYTHING
from dashboard.views.bars import segments
from dashboard.views.drains import DrainForm
from dashboard.views.filter_bar import FilterBar, menu, search_box, text_box
from dashboard.views.guards import require_admin, require_reviewer
from dashboard.views.node_map.colours import Colours, TeamColours, UseColours
from dashboard.views.node_map.layout import nodes_by_flavor
from dashboard.views.node_map.picture import Picture, tile_of
from dashboard.views.page import filters_of, naming, page, reading
from dashboard.wording.flavors import is_flavor
from dashboard.wording.gpu_use import TURN_ON
from dashboard.wording.names import flavor_name, name_list
from dashboard.wording.nodes import STATE_MEANINGS, STATES
from integrations.cluster.availability import LOST
from integrations.report import Flavor, Node
from integrations.units import by_importance

_STATE_CHOICES = [
    (UNAVAILABLE, "Any but available"),
    *((state, words[0].upper() + words[1:]) for state, words in STATES.items()),
]


class NodesPageFilter(NodeFilter):
    colour = one_of(("team", "use"))
    team = forms.CharField(required=False, max_length=253)
    group = forms.CharField(required=False, max_length=2000)


@reading
@naming
def nodes(request: Request) -> HttpResponse:
    require_reviewer(request)
    scope = request.scope
    cluster = request.cluster
    wanted = filters_of(request, NodesPageFilter)
    check_search(scope, wanted)
    all_nodes = visible_nodes(scope, cluster)
    flavors = _flavors(request)
    picture = Picture(all_nodes, flavors, wanted)
    by_use = wanted["colour"] == "use"
    colours: Colours
    if by_use:
        colours = UseColours(present_uses(cluster, EVERYTHING) if cluster.measures_use else [])
    else:
        colours = TeamColours(all_nodes, picture.nodes, wanted["team"])
    is_narrowed = any(wanted[name] for name in ("q", "flavor", "state", "group"))
    not_drawn = [] if is_narrowed else [flavor for flavor in picture.flavors_not_drawn if is_flavor(flavor.name)]
    context = {
        "sections": picture.sections(colours),
        "is_in_full": picture.is_in_full,
        "is_narrowed": is_narrowed,
        "without_nodes": name_list([flavor.name for flavor in not_drawn if not flavor.node_count], flavor_name),
        "under_others": name_list([flavor.name for flavor in not_drawn if flavor.node_count], flavor_name),
        "legend": colours.legend(),
        "by_use": by_use,
        "turn_on": TURN_ON if by_use and not cluster.measures_use else "",
        "pods_known": all(node.pods_known for node in all_nodes),
        "has_slices": any(node.shares_gpus or "/mig-" in " ".join(node.allocatable) for node in picture.nodes),
        "findings": [row.record for row in matching_findings(scope, cluster, code="nodes-unavailable")],
        "no_flavor": NO_FLAVOR,
        "query": _query_without(request.GET, "group"),
        "filters": _filter_bar(request, wanted, flavors),
        "has_jobs_without_nodes": jobs_without_nodes(cluster).exists(),
        "form": DrainForm(),
    }
    return page(request, "nodes.html", context)


def _flavors(request: Request) -> dict[str, Flavor]:
    rows = models.Flavor.objects.visible_to(request.scope, request.cluster).order_by("key")
    return {row.record.name: row.record for row in rows}


def _query_without(query: QueryDict, name: str) -> str:
    """The query string, to which a link can add a value for this name."""
    rest = query.copy()
    rest.pop(name, None)
    return f"{rest.urlencode()}&" if rest else ""


def _filter_bar(request: Request, wanted: dict[str, Any], flavors: dict[str, Flavor]) -> FilterBar:
    controls = {"colour": menu("Colour by", None, [("team", "Team"), ("use", "Measured use")])}
    if choices := [(name, name) for name in flavors if is_flavor(name)]:
        controls["flavor"] = menu("Flavor", "All", [*choices, (NO_FLAVOR, "None")])
    controls["state"] = menu("State", "All", _STATE_CHOICES)
    if wanted["colour"] != "use":
        controls["team"] = text_box("Pick out a team", "None")
    if request.scope.is_admin:
        controls["q"] = search_box("Node or job", 300)
    return FilterBar(request, wanted, **controls)


@reading
@naming
def node(request: Request, name: str) -> HttpResponse:
    require_admin(request)
    cluster = request.cluster
    found = node_named(request.scope, cluster, name)
    if found is None:
        raise Http404
    flavors = _flavors(request)
    [flavor] = nodes_by_flavor([found], flavors)
    colours = TeamColours(visible_nodes(request.scope, cluster), [found])
    keys = [occupant.key for occupant in found.occupants]
    jobs = {row.key: row.record for row in models.Job.objects.visible_to(request.scope, cluster).filter(key__in=keys)}
    uses = {use.key: use for use in present_uses(cluster, request.scope)} if cluster.measures_use else {}
    context = {
        "node": found,
        "tile": tile_of(found, flavors.get(flavor), colours),
        "flavors": list(filter(is_flavor, found.flavors)),
        "state": STATES[found.state],
        "is_lost": found.state in LOST,
        "meaning": STATE_MEANINGS[found.state],
        "meters": _meters(found),
        "rows": [(each, colours.colour(each), jobs.get(each.key), uses.get(each.key)) for each in found.occupants],
        "has_uses": not uses.keys().isdisjoint(keys),
    }
    return page(request, "node.html", context)


def _meters(node: Node) -> list[dict[str, Any]]:
    """For each resource, what the node's pods request of what it has."""
    requested = node.requested
    meters = []
    for resource in sorted({*node.allocatable, *requested}, key=by_importance):
        taken = requested.get(resource, 0)
        has = node.allocatable.get(resource, 0)
        meters.append(
            {"resource": resource, "taken": taken, "has": has, "bar": segments({"used": taken}, max(has, taken))}
        )
    return meters
