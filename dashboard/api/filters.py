"""What each route may be asked. Where a page has the same list, its form is the only declaration."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from django import forms
from ninja import Field, Schema
from pydantic import StringConstraints, create_model

from dashboard.answers import changes, coverage, job_list, nodes, placement, usage, waiting
from dashboard.answers.filters import SwitchField, one_of
from integrations.report import Severity

_NO_NUL = r"^[^\x00]*$"
Text = Annotated[str, Field(max_length=300, pattern=_NO_NUL)]


class Paging(Schema):
    cluster: Text = Field("", description="By default, every cluster that the caller may see.")
    limit: int = Field(100, ge=1, le=1000)
    cursor: str = Field(
        "", max_length=4000, description="Taken from `next`. Rows that come or go never shift the others."
    )


def _parameter(field: Any) -> tuple[Any, Any]:
    """Translates a field of a Django form into a type and a pydantic field that accept the same values."""
    description = field.help_text or None
    if isinstance(field, SwitchField):
        return bool, Field(False, description=description)
    if isinstance(field, forms.IntegerField):
        bounds: dict[str, Any] = {"ge": field.min_value, "le": field.max_value}
        return int, Field(None, description=description, **bounds)
    values = [value for value, _ in getattr(field, "choices", ())]
    if values:
        return str, Field("", pattern=f"^({'|'.join(values)}|)$", description=f"One of: {', '.join(values)}.")
    constraints = StringConstraints(strip_whitespace=True, max_length=field.max_length, pattern=_NO_NUL)
    return Annotated[str, constraints], Field("", description=description)


def _schema_of(form: type[forms.Form]) -> type[Paging]:
    """Makes a schema that has a form's filters, and those for paging."""
    fields: dict[str, Any] = {name: _parameter(field) for name, field in form.base_fields.items()}
    return create_model(form.__name__, __base__=Paging, **fields)


class JobsForm(job_list.JobsFilter):
    # Not by a wait or a run time: those grow between two pages, so a job could pass the cursor unseen.
    sort = one_of(("oldest", "size", "name"))


JobsForm.base_fields["from"] = job_list.JobsFilter.base_fields["from"]

if TYPE_CHECKING:  # a class that is made at run time cannot stand in an annotation
    ChangesFilter = Paging
    WaitingFilter = Paging
    JobsFilter = Paging
    UsageFilter = Paging
    CoverageFilter = Paging
    PlacementFilter = Paging
    NodeFilter = Paging
else:
    ChangesFilter = _schema_of(changes.ChangesFilter)
    WaitingFilter = _schema_of(waiting.WaitingFilter)
    JobsFilter = _schema_of(JobsForm)
    UsageFilter = _schema_of(usage.UsageFilter)
    CoverageFilter = _schema_of(coverage.CoverageFilter)
    PlacementFilter = _schema_of(placement.PlacementFilter)
    NodeFilter = _schema_of(nodes.NodeFilter)


class QueueFilter(Paging):
    q: Text = Field("", description="Part of the name of a queue or a cohort.")


class FindingFilter(Paging):
    namespace: Text = ""
    code: Text = ""
    severity: Severity | Literal[""] = ""


class WhyFilter(Schema):
    cluster: Text = Field("", description="Needed if the caller sees several.")
    name: Text = Field(..., description="[KIND/]NAME of a job, a pod or a Workload.")
    namespace: Text = Field("", description="By default the caller's only namespace, or else `default` if they see it.")
