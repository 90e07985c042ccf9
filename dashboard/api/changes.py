"""What the timeline of changes is asked and answered with in the API. routes.py has the endpoint."""

from ninja import Field

from dashboard.access.middleware import Request
from dashboard.answers.changes import ChangesFilter, change_row, matching_entries
from dashboard.answers.filters import checked_filters
from dashboard.answers.rows import JsonRow
from dashboard.api.filters import Paging
from dashboard.api.paging import Batch, Window, paged, rows_in
from dashboard.api.schemas import Shape
from dashboard.models import Cluster
from dashboard.records.scope import Scope
from integrations.timeline.records import NodeMove, Topic, Value


class MovedNodes(Shape):
    move: NodeMove
    count: int
    names: list[str] = Field(description="Of the first few, and only for admins.")


class Change(Shape):
    cluster: str
    at: str = Field(description="It happened between `earliest` and this.")
    kind: str
    name: str = Field(description="For nodes, their flavor's.")
    field: str
    before: Value = Field(description="Null if it was not set. For nodes, how many were available.")
    after: Value
    manager: str | None = Field(description="The field manager, if it is sure to have made the change. For admins.")
    earliest: str
    latest: str = Field(description="When the last of a batch of nodes moved. Otherwise the same as `at`.")
    topic: Topic
    summary: str
    flavor: str | None
    resource: str | None
    withheld: bool = Field(description="`before` and `after` are left out: they may be secret, or not for the caller.")
    nodes: list[MovedNodes]


def change_page(request: Request, wanted: Paging) -> JsonRow:
    filters = checked_filters(ChangesFilter, wanted.dict())

    def batch_of(scope: Scope, cluster: Cluster, window: Window) -> Batch:
        shown, last = rows_in(window, matching_entries(scope, cluster, filters))
        return Batch([change_row(scope, entry) for entry in shown], last)

    return paged(request, wanted, batch_of)
