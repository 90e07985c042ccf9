"""The API's list of nodes."""

from ninja import Field

from dashboard import models
from dashboard.answers.filters import Filters
from dashboard.answers.node_rows import node_row
from dashboard.answers.nodes import matches
from dashboard.api.paging import Batch, Window
from dashboard.api.schemas import Number, Shape
from dashboard.records.scope import Scope
from integrations.cluster.availability import NodeState


class JobOnNode(Shape):
    namespace: str
    kind: str
    name: str
    workload: str | None
    queue: str | None
    managed: bool = Field(description="It went through a queue. Of the rest, only those with devices are listed.")
    pods: int = Field(description="On this node, as are `requests`.")
    requests: dict[str, Number]


class Node(Shape):
    cluster: str
    name: str
    state: NodeState
    cordoned: bool = Field(description="Whatever its state.")
    unready_since: str | None
    flavors: list[str] = Field(description="All that select it.")
    location: dict[str, str] = Field(description="Its zone, and its label for each level of any topology.")
    taints: list[str]
    allocatable: dict[str, Number] = Field(description="Only devices, CPU and memory.")
    requested: dict[str, Number] | None = Field(description="By all its pods. Null if pods could not be read.")
    free: dict[str, Number] | None = Field(description="Nothing is free on a node that is not available.")
    jobs: list[JobOnNode]


def node_batch(wanted: Filters, scope: Scope, cluster: models.Cluster, window: Window) -> Batch:
    rows = models.Node.objects.visible_to(scope, cluster).order_by("key")
    if window.after:
        rows = rows.filter(key__gt=window.after[0])
    found: list[models.Node] = []
    for row in rows.iterator(window.limit + 1):
        if not matches(row.record, wanted):
            continue
        if len(found) == window.limit:
            return Batch([node_row(row.record) for row in found], [found[-1].key])
        found.append(row)
    return Batch([node_row(row.record) for row in found], [])
