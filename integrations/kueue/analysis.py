"""A snapshot in, a report out. Nothing here reads the cluster or the clock."""

from integrations.kueue.coverage.live import LiveVerdicts
from integrations.kueue.coverage.matrix import matrix
from integrations.kueue.coverage.rules import Rules
from integrations.kueue.findings.capacity import capacity_findings
from integrations.kueue.findings.installation import installation_findings
from integrations.kueue.findings.reach import cell_findings, object_findings
from integrations.kueue.health import summary
from integrations.kueue.queues import entrance_rows, flavor_rows, queue_rows
from integrations.kueue.state import State
from integrations.kueue.waiting.doubts import Doubts
from integrations.kueue.waiting.queued import Queueing
from integrations.kueue.waiting.rows import Rows
from integrations.report import SEVERITIES, Report


def analyse(state: State, earlier_doubts: set[str] | None = None) -> Report:
    rules, queueing, doubts = Rules(state), Queueing(state), Doubts(state.now, earlier_doubts)
    verdicts = LiveVerdicts(state, rules)
    covered, escaping = verdicts.survey()
    objects = sorted(covered.values(), key=lambda each: each.ref)
    coverage, flavors = matrix(state, rules), flavor_rows(queueing.ledger)
    jobs = Rows(queueing, verdicts, covered, doubts).all()
    findings = [
        *installation_findings(state),
        *object_findings(objects),
        *cell_findings(state, coverage, objects, [f"{ref.kind} {ref}" for ref in sorted(escaping)]),
        *capacity_findings(queueing.ledger, jobs, flavors, doubts),
    ]
    return Report(
        at=state.now,
        summary=summary(state),
        jobs=jobs,
        queues=queue_rows(queueing.ledger),
        entrances=entrance_rows(queueing.ledger),
        flavors=flavors,
        coverage=coverage,
        objects=objects,
        findings=sorted(findings, key=lambda finding: SEVERITIES.index(finding.severity)),
        doubts=doubts.raised,
    )
