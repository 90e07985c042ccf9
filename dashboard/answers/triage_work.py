"""The background run that makes the action plan."""

from operator import attrgetter

import msgspec

from dashboard.records.concerns import Acknowledged, Hold
from dashboard.runs.kinds import Kind
from integrations.progress import begin_step
from integrations.report import Finding, Ref, Report
from integrations.schedulers import Schedulers
from integrations.triage import Triage, Wishes


class TriageQuestion(msgspec.Struct):
    acknowledged: list[str]  # the keys of findings and holds
    idle: list[Ref]
    orphans: list[Finding]  # as stored, since it takes two polls to be sure of one
    seconds: float


def _triage(schedulers: Schedulers, question: TriageQuestion) -> Triage:
    begin_step("present")
    report = schedulers.analyse(set())  # so that what is missing counts only if it is too old to be merely new
    report.findings += question.orphans
    begin_step("actions")
    leave_alone = _named_by(Acknowledged(frozenset(question.acknowledged)), report)
    return schedulers.triage(report, Wishes(leave_alone, frozenset(question.idle)), question.seconds)


def _named_by(acknowledged: Acknowledged, report: Report) -> frozenset[Ref]:
    """The jobs, Workloads and queues that are as they are on purpose."""
    refs = {job.ref for job in report.jobs if acknowledged.has_job(job)}
    for finding in filter(acknowledged.has_finding, report.findings):
        if finding.code == "orphan-holds-quota":
            refs.add(Ref(finding.namespace, "Workload", finding.facts["workload"]))
        elif finding.code == "stuck-job-holds-quota":
            refs.update(job.ref for job in report.jobs if job.holds and job.ref in finding.jobs)
    for queue in report.queues:
        holds = (Hold(cause, queue.name, "") for cause in ("cluster-queue-stopped", "cluster-queue-inactive"))
        if queue.problem and any(hold.key in acknowledged.keys for hold in holds):
            refs.add(Ref("", "ClusterQueue", queue.name))
    return frozenset(refs)


TRIAGE = Kind("triage", TriageQuestion, Triage, _triage, ("present", "actions"), attrgetter("sees_all_queues"))
