"""The API's findings and holds over time: when each was first seen, and what is acknowledged."""

from typing import Literal

from ninja import Field

from dashboard import models
from dashboard.answers.filters import checked_time
from dashboard.answers.memory import present_concerns
from dashboard.answers.rows import JsonRow, finding_row
from dashboard.api.filters import Paging, Text
from dashboard.api.paging import Batch, Window, rows_in
from dashboard.api.schemas import JobFinding, Shape
from dashboard.concerns.acknowledged import in_force
from dashboard.records.scope import Scope
from dashboard.wording.concerns import concern_words, return_words
from integrations.report import Severity
from integrations.units import timestamp


class Acknowledgement(Shape):
    until: str
    by: str | None = Field(description="Like `note`, only for admins.")
    note: str | None


class Remembered(Shape):
    first_seen: str | None = Field(description="By Queuesight, since it last went away.")
    acknowledged: Acknowledgement | None
    back: str | None = Field(description="For admins: why it is no longer acknowledged.")


class Finding(JobFinding, Remembered):
    cluster: str


class Concern(Remembered):
    cluster: str
    key: str
    type: Literal["finding", "hold"]
    code: str = Field(description="A finding's code, or a hold's cause.")
    severity: Severity | None
    namespace: str | None
    queue: str | None
    summary: str


class ConcernFilter(Paging):
    new_since: Text = Field("", description="Only those first seen after this date or time.")
    acknowledged: bool | None = None


def concerns_batch(wanted: ConcernFilter, scope: Scope, cluster: models.Cluster, window: Window) -> Batch:
    concerns = present_concerns(scope, cluster).select_related("acknowledgement")
    if wanted.new_since:
        concerns = concerns.filter(first_seen__gt=checked_time("new_since", wanted.new_since))
    if wanted.acknowledged is not None:
        chosen = concerns.filter if wanted.acknowledged else concerns.exclude
        concerns = chosen(acknowledgement__in=in_force(cluster))
    shown, last = rows_in(window, concerns.order_by("-first_seen", "key"))
    return Batch([_concern_row(concern, scope) for concern in shown], last)


def _concern_row(stored: models.Concern, scope: Scope) -> JsonRow:
    concern = stored.record
    return {
        "key": stored.key,
        "type": "hold" if stored.is_hold else "finding",
        "code": concern.code,
        "severity": concern.extent.severity or None,
        "namespace": concern.namespace or None,
        "queue": concern.queue if concern.queue and (scope.is_admin or not concern.namespace) else None,
        "summary": concern_words(concern, scope),
        **_remembered(stored, scope),
    }


def finding_rows(findings: list[models.Finding], scope: Scope, cluster: models.Cluster) -> list[JsonRow]:
    stored = present_concerns(scope, cluster).filter(key__in=[finding.concern for finding in findings])
    concerns = {concern.key: concern for concern in stored.select_related("acknowledgement").defer("data")}
    return [finding_row(row.record, scope) | _remembered(concerns.get(row.concern), scope) for row in findings]


def _remembered(concern: models.Concern | None, scope: Scope) -> JsonRow:
    """A finding has no concern until its cluster's first poll after an upgrade."""
    row: JsonRow = {"firstSeen": timestamp(concern.first_seen) if concern else None, "acknowledged": None, "back": None}
    said: models.Acknowledgement | None = getattr(concern, "acknowledgement", None)
    if said and not said.ended_at:
        row["acknowledged"] = {
            "until": timestamp(said.until),
            "by": said.by if scope.is_admin else None,
            "note": said.note if scope.is_admin else None,
        }
    elif said and scope.is_admin:
        row["back"] = return_words(said.worsening)
    return row
