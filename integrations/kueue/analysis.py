"""A snapshot in, a report out. Nothing here reads the cluster or the clock."""

from integrations.absences import Absences
from integrations.kueue.coverage.live import LiveVerdicts
from integrations.kueue.coverage.matrix import matrix
from integrations.kueue.coverage.rules import Rules
from integrations.kueue.findings.capacity import capacity_findings
from integrations.kueue.findings.installation import installation_findings
from integrations.kueue.findings.reach import namespace_findings, object_findings
from integrations.kueue.findings.workers import worker_findings
from integrations.kueue.jobs.ownership import Live
from integrations.kueue.multikueue.dispatching import MultiKueue
from integrations.kueue.reporting.flavors import flavor_rows
from integrations.kueue.reporting.health import summary
from integrations.kueue.reporting.queues import entrance_rows, queue_rows
from integrations.kueue.state import State
from integrations.kueue.waiting.queued import Queueing
from integrations.kueue.waiting.rows import Rows
from integrations.report import SEVERITIES, CoveredObject, Job, Ref, Report


def analyse(state: State, earlier_absences: set[str] | None = None) -> Report:
    """Makes the report on Kueue.

    `earlier_absences` is what seemed to be missing at the previous poll, or None for a single read.
    """
    return Analysis(state, earlier_absences).report()


class Analysis:
    """The steps from Kueue's state to a report."""

    def __init__(self, state: State, earlier_absences: set[str] | None) -> None:
        self.state = state
        self.rules = Rules(state)
        self.queueing = Queueing(state)
        self.verdicts = LiveVerdicts(state, self.rules)
        self.absences = Absences(state.clock, earlier_absences)

    def judge_objects(self) -> tuple[dict[Live, CoveredObject], list[Ref]]:
        """The verdict on each top-level object that concerns Kueue, and those that it ignores only for being older."""
        return self.verdicts.survey()

    def workload_rows(self, rows: Rows) -> list[Job]:
        return rows.of_all_workloads(lambda _, workload: rows.of_workload(workload)[0])

    def report(self) -> Report:
        state = self.state
        ledger = self.queueing.ledger
        covered, escaping = self.judge_objects()
        objects = sorted(covered.values(), key=lambda covered_object: covered_object.ref)
        coverage = matrix(state, self.rules)
        flavors = flavor_rows(ledger)
        jobs = self._jobs(covered)
        multikueue = MultiKueue(state)
        findings = [
            *installation_findings(state),
            *object_findings(objects),
            *namespace_findings(state, coverage, objects, [f"{ref.kind} {ref}" for ref in sorted(escaping)]),
            *capacity_findings(
                ledger, jobs, [flavor for flavor in flavors if flavor.name not in multikueue.flavors], self.absences
            ),
            *worker_findings(multikueue),
        ]
        return Report(
            at=state.clock.at,
            summary=multikueue.add_to_summary(summary(state, jobs), jobs),
            jobs=jobs,
            queues=queue_rows(ledger),
            entrances=entrance_rows(ledger),
            flavors=flavors,
            coverage=coverage,
            objects=objects,
            findings=sorted(findings, key=lambda finding: SEVERITIES.index(finding.severity)),
            absences=self.absences.raised,
        )

    def _jobs(self, covered: dict[Live, CoveredObject]) -> list[Job]:
        """The rows of all Workloads, and of the objects that are held without one, by namespace and name."""
        rows = Rows(self.queueing, self.verdicts, covered, self.absences)
        jobs = [*self.workload_rows(rows), *rows.of_malformed_workloads(), *rows.of_held_objects()]
        return sorted(jobs, key=lambda job: (job.ref.namespace, job.ref.name, job.ref.kind, job.workload or ""))
