"""What an admin or a reviewer should know first about a cluster."""

from collections.abc import Set
from dataclasses import dataclass

from django.db.models import F

from dashboard import models
from dashboard.answers.backlog import Backlog, CauseTotal, Totals
from dashboard.answers.findings import serious_findings
from dashboard.answers.listing import ListedJob, list_jobs
from dashboard.answers.waiting import PEOPLE, once_each, waiting_jobs
from dashboard.concerns.acknowledged import acknowledged_now
from dashboard.records.scope import Scope
from integrations.report import Finding, Ref
from integrations.units import device_count

MOST_URGENT = 7
MOST_BESIDE_A_PLAN = 3
MOST_FINDINGS_READ = 200
MOST_JOBS_READ = 2000


@dataclass(frozen=True)
class Overview:
    totals: Totals
    causes: list[CauseTotal]
    examples: dict[str, ListedJob]  # by cause, where the viewer may see the job
    urgent: list[ListedJob | Finding]  # what needs a person, by the capacity that it holds up
    other_findings: list[Finding]  # serious, but holding nothing up


def overview_of(scope: Scope, cluster: models.Cluster, in_plan: Set[Ref] = frozenset()) -> Overview:
    """What the action plan deals with, `in_plan`, is not listed again."""
    backlog = Backlog(scope, cluster)
    causes = backlog.by_cause()
    example_rows = waiting_jobs(scope, cluster).filter(pk__in=[0, *(cause.example_pk for cause in causes)])
    examples = {example.job.cause: example for example in list_jobs(scope, cluster, example_rows)}
    findings = [row.record for row in serious_findings(scope, cluster)[:MOST_FINDINGS_READ]]
    findings = [finding for finding in findings if not _is_in_plan(finding, in_plan)]
    urgent: list[ListedJob | Finding] = [
        *filter(_blocks_jobs, findings),
        *_largest_that_need_a_person(scope, cluster, backlog, in_plan),
    ]
    return Overview(
        totals=backlog.totals(),
        causes=causes,
        examples=examples,
        urgent=sorted(urgent, key=_capacity_held_up, reverse=True)[: MOST_BESIDE_A_PLAN if in_plan else MOST_URGENT],
        other_findings=[finding for finding in findings if not _blocks_jobs(finding)],
    )


def _largest_that_need_a_person(
    scope: Scope, cluster: models.Cluster, backlog: Backlog, in_plan: Set[Ref]
) -> list[ListedJob]:
    """The largest of the waiting jobs that will not start until someone acts."""
    causes = ["", *backlog.causes_that_need_a_person()]
    jobs = once_each(waiting_jobs(scope, cluster), cluster).filter(cause__in=causes, action__in=PEOPLE)
    jobs = jobs.exclude(hold__in=acknowledged_now(cluster).keys)
    # Adding 0 keeps SQLite from going through the whole backlog by size, where the index of causes finds the few.
    jobs = jobs.order_by((F("devices") + 0).desc(), "-millicores", "since")
    if in_plan:
        largest = jobs.values_list("pk", "namespace", "kind", "name")[:MOST_JOBS_READ]
        others = [pk for pk, *ref in largest if Ref(*ref) not in in_plan]
        jobs = jobs.filter(pk__in=others[:MOST_URGENT])
    return list_jobs(scope, cluster, jobs[:MOST_URGENT])


def _is_in_plan(finding: Finding, in_plan: Set[Ref]) -> bool:
    """Whether the plan frees all the quota that a finding is about."""
    if finding.code == "orphan-holds-quota":
        return Ref(finding.namespace, "Workload", finding.facts["workload"]) in in_plan
    return finding.code == "idle-holds-quota" and all(ref in in_plan for ref in finding.jobs)


def _blocks_jobs(finding: Finding) -> bool:
    """Whether the finding keeps some capacity from use, or is critical for the whole cluster."""
    return bool(finding.holds) or (finding.severity == "critical" and not finding.namespace)


def _capacity_held_up(item: ListedJob | Finding) -> tuple[bool, int, int]:
    """A sort key: devices, and then cpu. A critical finding about the whole cluster holds up everything."""
    amounts = item.holds if isinstance(item, Finding) else item.job.requests
    everything = isinstance(item, Finding) and not item.holds
    devices = device_count(amounts)
    return everything, devices, amounts.get("cpu", 0)
