"""The public rows, the same in JSON and in CSV. Their names are a contract: add, but never rename or remove."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

from dashboard.answers.alternative_rows import alternative_rows
from dashboard.answers.node_effect_rows import with_node_effects
from dashboard.answers.node_rows import in_units, node_row
from dashboard.answers.problems import problem_line, problem_rows
from dashboard.records.lines import Lines
from dashboard.records.scope import EVERYTHING, Scope
from dashboard.wording.cause_words.placeholders import scope_for_others
from dashboard.wording.causes import next_step, sentence, summary
from dashboard.wording.caveats import caveat_words
from dashboard.wording.coverage import rule_words, surprise
from dashboard.wording.findings import worded_finding
from dashboard.wording.fixes import fix_effect, fixes_note, worded_fix
from dashboard.wording.likely_waits import NEEDS_A_SERVER, why_not_played
from dashboard.wording.messages.quoting import Quoter
from dashboard.wording.placement import as_seen, trace_words, user_of
from dashboard.wording.previews import assumption_words, doubt_words, lead_words, verdict_words
from dashboard.wording.queues import policies_words, problem_words
from dashboard.wording.quota import gaps, limit_words, mismatch_words
from dashboard.wording.upgrade_steps import step_words
from dashboard.wording.whatif import also_words, forecast_notes, forecast_words
from integrations.cluster.quantity import to_units
from integrations.problems import REFUSED
from integrations.remarks import Remark
from integrations.report import Ask, Cell, CoveredObject, Finding, Job, Placement, Queue, Quota, Ref, Report, shortfalls
from integrations.units import figure, timestamp
from integrations.whatif import (
    CellChange,
    Fix,
    Forecast,
    Insight,
    Move,
    ObjectChange,
    Preview,
    QuotaRefusal,
    Suspension,
)

JsonRow = dict[str, Any]


def _shortfalls(job: Job, queue: Queue | None) -> list[JsonRow]:
    """A row for each flavor and resource of which a waiting job lacks quota."""
    if not job.blockers:
        return []
    return [
        {"flavor": short.flavor, "resource": short.resource, "missing": to_units(short.resource, short.missing)}
        for short in shortfalls(job.asks, queue)
    ]


def _later_blockers(job: Job, queue: Queue | None, scope: Scope, now: datetime) -> list[JsonRow]:
    """A row for each reason why a job waits, other than the first."""
    if len(job.blockers) < 2:
        return []
    return [
        {"cause": blocker.cause, "summary": sentence(blocker, job, queue, scope, now)} for blocker in job.blockers[1:]
    ]


def _identity(ref: Ref) -> JsonRow:
    return {"namespace": ref.namespace, "kind": ref.kind, "name": ref.name}


def waiting_row(job: Job, lines: Lines, scope: Scope, now: datetime, fixes: Sequence[Fix] = ()) -> JsonRow:
    """A job with its cause. It is one flat expression, since an export makes one for each of 50,000 jobs."""
    queue = lines.queue(job)
    return {
        **_identity(job.ref),
        "workload": job.workload,
        "state": job.state,
        "cause": job.cause or None,
        "action": job.action,
        "summary": summary(job, queue, scope, now),
        "position": lines.position(job),
        "behind": scope_for_others(job.blockers[0], scope).name(job.behind) if job.behind else None,
        "preemptedBy": scope.name(job.preempted_by) if job.preempted_by else None,
        "shortfalls": _shortfalls(job, queue),
        "fixes": [fix_row(fix, scope, job.ref.namespace) for fix in fixes],
        "localQueue": job.local_queue or None,
        "queue": job.queue or None,
        "priority": job.priority,
        "submitter": job.submitter or None,
        "since": f"{job.since.isoformat()[:19]}Z",
        "requests": in_units(job.requests),
        "nextStep": next_step(job.blockers[0], scope) if job.blockers else None,
        "alsoBlockedBy": _later_blockers(job, queue, scope, now),
        "caveats": [caveat_words(code, scope) for code in job.caveats],
        "schedulerMessage": Quoter(job, queue, scope).scheduler_says() or None,
        "runsOn": (job.dispatch.chosen or None) if job.dispatch else None,
        "origin": job.origin or None,
        "scheduler": job.scheduler,
        "placement": placement_row(job.placement, scope) if job.placement else None,
    }


def no_estimate(reason: str) -> JsonRow:
    """A likely wait that has no figures, and says why."""
    return {"summary": reason, "shortestSeconds": None, "longestSeconds": None, "basis": None}


def wait_without_history(job: Job) -> JsonRow:
    """Stands in for a waiting job's likely wait where there is no history to estimate it from."""
    return no_estimate(why_not_played(job) or NEEDS_A_SERVER)


def placement_row(placement: Placement, scope: Scope) -> JsonRow:
    return {
        "namespace": placement.namespace,
        "name": placement.name,
        "requestedQueue": placement.requested or None,
        "queue": placement.queue or None,
        "rule": as_seen(placement, scope).rule,
        "via": placement.via,
        "owner": _identity(placement.owner),
        "application": placement.application,
        "user": user_of(placement, scope) or None,
        "injectedQueue": placement.injected or None,
        "observed": placement.observed,
        "differs": placement.replayed is not None,
        "trace": trace_words(placement, scope),
    }


def fix_row(fix: Fix, scope: Scope, namespace: str) -> JsonRow:
    """A fix for a job in this namespace."""
    words = worded_fix(fix)
    return {
        "who": fix.who,
        "summary": words.summary,
        "command": words.command,
        "diff": words.diff,
        "resubmit": fix.resubmit,
        "tried": fix.tried,
        "starts": fix.tried and fix.then is None,
        "nextCause": fix.then.cause if fix.then else None,
        "preempts": [scope.name(ref) for ref in fix.preempts],
        "alsoStarts": [scope.name(ref) for ref in fix.also_starts],
        "delays": [scope.name(ref) for ref in fix.delays],
        "spares": [scope.name(ref) for ref in fix.spares],
        "podsStopped": fix.pods_stopped,
        "nodes": fix.nodes,
        "effect": fix_effect(fix, scope, namespace),
    }


def coverage_row(namespace: str, cell: Cell) -> JsonRow:
    return {
        "namespace": namespace,
        "integration": cell.integration,
        "labelled": cell.labelled.verdict,
        "unlabelled": cell.unlabelled.verdict,
        **({} if cell.installed else {"installed": False}),
        "labelledRules": cell.labelled.rules,
        "unlabelledRules": cell.unlabelled.rules,
    }


def object_row(covered: CoveredObject) -> JsonRow:
    return {
        **_identity(covered.ref),
        "verdict": covered.judgement.verdict,
        "rules": covered.judgement.rules,
        "reasons": rule_words(covered.judgement),
        "scheduler": covered.scheduler,
    }


def finding_row(finding: Finding, scope: Scope = EVERYTHING) -> JsonRow:
    words = worded_finding(finding)
    return {
        "code": finding.code,
        "severity": finding.severity,
        "summary": words.summary,
        "fix": words.fix if scope.is_admin else None,
        "evidence": words.evidence if scope.is_admin else (),
        "namespace": finding.namespace or None,
    }


def report_document(
    report: Report,
    scope: Scope,
    insights: Mapping[str, Insight],
    collect: Callable[[Iterator[JsonRow]], Iterable[JsonRow]] = list,
) -> JsonRow:
    """All that `inspect` prints. A job whose key is in `insights` has its fixes.

    With `collect=iter`, the rows of its long lists are made only as they are asked for.
    """
    lines = Lines(report.queues)
    about = report.summary

    def waiting(job: Job) -> JsonRow:
        insight = insights.get(job.key)
        if insight is None:
            return waiting_row(job, lines, scope, report.at)
        row = waiting_row(job, lines, scope, report.at, insight.fixes)
        return row | {"fixesNote": fixes_note(insight, scope) or None}

    return {
        "readAt": timestamp(report.at),
        "scheduler": _scheduler_row(about.scheduler, about.release),
        "schedulers": [_scheduler_row(name, release) for name, release in about.releases.items()],
        "unread": about.unread,
        "coverage": collect(coverage_row(row.namespace, cell) for row in report.coverage for cell in row.cells),
        "objects": collect(object_row(covered) for covered in report.objects),
        "waiting": collect(waiting(job) for job in report.jobs if job.state == "waiting"),
        "placements": collect(placement_row(placement, scope) for placement in report.placements),
        "nodes": collect(node_row(node) for node in report.nodes),
        "findings": [finding_row(finding) for finding in report.findings],
    }


def _scheduler_row(name: str, release: str) -> JsonRow:
    return {"name": name, "release": release or None}


def flavor_rows(job: Job, queue: Queue | None, scope: Scope) -> list[JsonRow]:
    """What a job asks of each flavor beside what is free, in words."""
    return [row for ask in job.asks for row in _rows_of_one_flavor(ask, queue, scope)]


def _rows_of_one_flavor(ask: Ask, queue: Queue | None, scope: Scope) -> list[JsonRow]:
    """A row for each resource, or a single one that says why the job cannot use the flavor."""
    if ask.mismatch:
        return [{"flavor": ask.flavor, "limit": f"it {mismatch_words(ask.mismatch, ask.detail)}"}]
    return [
        {
            "flavor": ask.flavor,
            "resource": gap.quota.resource,
            "limit": limit_words(gap.quota, scope) if gap.missing else "",
            "asks": figure(gap.quota.resource, gap.amount),
            "free": figure(gap.quota.resource, gap.quota.available),
            "atMost": figure(gap.quota.resource, gap.quota.potential),
        }
        for gap in gaps(ask, queue)
    ]


def queue_row(queue: Queue, scope: Scope) -> JsonRow:
    cohort = queue.parent if scope.sees_all_queues else ""
    return {
        "name": queue.name,
        "type": "cohort" if queue.is_group else "queue",
        "cohort": cohort or None,
        "problem": problem_words(queue, scope) or None,
        "fairShare": queue.share,
        "weight": queue.weight,
        "quotas": [_quota_row(quota) for quota in queue.quotas],
        "policies": policies_words(queue, scope),
        "scheduler": queue.scheduler,
    }


def _quota_row(quota: Quota) -> JsonRow:
    def in_units(amount: int | None) -> float | None:
        return None if amount is None else to_units(quota.resource, amount)

    return {
        "flavor": quota.flavor,
        "resource": quota.resource,
        "nominal": in_units(quota.nominal),
        "used": in_units(quota.used),
        "available": in_units(quota.available),
        "borrowed": in_units(quota.borrowed),
        "lent": in_units(quota.lent),
        "borrowingLimit": in_units(quota.borrowing_limit),
        "lendingLimit": in_units(quota.lending_limit),
        "maximum": in_units(quota.potential),
    }


def forecast_row(forecast: Forecast, scope: Scope) -> JsonRow:
    job = forecast.job
    victims = [Ref(victim.ref.namespace, "Workload", victim.workload) for victim in forecast.victims]
    notes = surprise(forecast.judgement), *forecast_notes(forecast), also_words(forecast, scope)
    return {
        **_identity(job.ref),
        "outcome": forecast.outcome,
        "severity": forecast.severity,
        "queue": job.queue or None,
        "podSets": [
            {"name": placed.name, "count": placed.count, "flavors": placed.flavors} for placed in forecast.pod_sets
        ],
        "preempts": [scope.name(victim) for victim in victims],
        "cause": job.cause or None,
        "shortfalls": _shortfalls(job, forecast.queue),
        "summary": forecast_words(forecast, scope),
        "borrows": forecast.borrows,
        "nodes": forecast.nodes,
        "caveats": [caveat_words(code, scope) for code in job.caveats],
        "rules": rule_words(forecast.judgement),
        "notes": list(filter(None, notes)),
        "scheduler": job.scheduler,
        "placement": placement_row(job.placement, scope) if job.placement else None,
        "flavors": flavor_rows(job, forecast.queue, scope) if job.blockers else [],
        "expected": forecast.expected,
        "resourceQuotas": [_quota_refusal_row(refusal) for refusal in forecast.quota_refusals],
        "alternatives": alternative_rows(forecast, scope),
    }


def forecasts_document(
    forecasts: Sequence[Forecast],
    skipped: Sequence[str],
    scope: Scope,
    refusals: Sequence[Remark] = (),
    waits: Sequence[JsonRow | None] | None = None,
) -> JsonRow:
    """All that `forecast` prints, but for its age. Only a server can give `waits`, which has one for each forecast."""
    if waits is None:
        waits = [wait_without_history(each.job) if each.outcome == "waits" else None for each in forecasts]
    remarks = [*refusals, *(remark for forecast in forecasts for remark in forecast.remarks)]
    return {
        "forecasts": [
            forecast_row(forecast, scope) | {"likelyWait": wait}
            for forecast, wait in zip(forecasts, waits, strict=True)
        ],
        "skipped": skipped,
        "problems": problem_rows(remarks),
    }


def _quota_refusal_row(refusal: QuotaRefusal) -> JsonRow:
    resource = refusal.resource
    return {
        "name": refusal.quota,
        "resource": refusal.key,
        "needs": None if refusal.needs is None else to_units(resource, refusal.needs),
        "used": to_units(resource, refusal.used),
        "hard": to_units(resource, refusal.hard),
    }


def preview_document(preview: Preview) -> JsonRow:
    """All that `preview` prints."""
    problems = problem_rows(preview.remarks)
    document = {
        "release": preview.release,
        "wouldStart": preview.accepted,
        "refusals": [*preview.refusals, *(problem_line(row) for row in problems if row["code"] == REFUSED)],
        "problems": problems,
        "severity": preview.severity,
        "summary": " ".join(filter(None, (lead_words(preview), verdict_words(preview)))),
        "doubts": doubt_words(preview),
        **_coverage_changes(preview),
        **_admission_changes(preview),
        "findings": [finding_row(finding) for finding in preview.findings],
        "replacementSelector": preview.replacement_selector or None,
        "assumptions": assumption_words(preview),
        "scheduler": preview.scheduler,
        "placements": [_move_row(move) for move in preview.moves],
        "steps": [{"summary": step.summary, "command": step.command or None} for step in step_words(preview)],
    }
    return with_node_effects(document, preview)


def _coverage_changes(preview: Preview) -> JsonRow:
    """The part of a preview that says what the scheduler would manage differently."""
    return {
        "suspended": [_suspension_row(job) for job in preview.suspended],
        "coverage": [_cell_change_row(change) for change in preview.cells],
        "objects": [_object_change_row(change) for change in preview.objects],
    }


def _admission_changes(preview: Preview) -> JsonRow:
    """The part of a preview that says which jobs would start, stop, or wait for another reason."""
    return {
        "startsKnown": preview.is_compared and not preview.cut_short,
        "starts": _identities(preview.starts),
        "preempted": _identities(preview.preempted),
        "awaitChecks": _identities(preview.await_checks),
        "delayed": _identities(preview.delayed),
        "spared": _identities(preview.spared),
        "causes": [
            {**_identity(change.ref), "before": change.before, "after": change.after} for change in preview.causes
        ],
    }


def _identities(refs: Sequence[Ref]) -> list[JsonRow]:
    return [_identity(ref) for ref in refs]


def _suspension_row(job: Suspension) -> JsonRow:
    return {**_identity(job.ref), "platform": job.platform, "pods": job.pods, "localQueue": job.local_queue or None}


def _cell_change_row(change: CellChange) -> JsonRow:
    def verdicts(cell: Cell) -> JsonRow:
        return {"labelled": cell.labelled.verdict, "unlabelled": cell.unlabelled.verdict}

    return {
        "namespace": change.namespace,
        "integration": change.after.integration,
        "platform": change.platform,
        "installed": change.after.installed,
        "before": verdicts(change.before),
        "after": verdicts(change.after),
    }


def _object_change_row(change: ObjectChange) -> JsonRow:
    return {
        **_identity(change.ref),
        "platform": change.platform,
        "before": change.before,
        "after": change.after.verdict,
        "when": change.when,
    }


def _move_row(move: Move) -> JsonRow:
    before = {"queue": move.before.queue or None, "rule": move.before.rule}
    return {**placement_row(move.after, EVERYTHING), "before": before}
