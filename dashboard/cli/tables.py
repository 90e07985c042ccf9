"""The text output of `inspect`, `why`, `forecast` and `preview`.

`why` and `forecast` are shown from their JSON documents, since those may come from a server.
"""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from rich.text import Text

from dashboard.answers.problems import problem_rows
from dashboard.answers.rows import JsonRow, fix_row
from dashboard.cli.drain_text import show_fragmentation, show_node_effects
from dashboard.cli.job_text import show_ended
from dashboard.cli.lint_text import show_problems
from dashboard.cli.printing import heading, safe_text, say, say_command, table, table_section, text_section, warn_of_age
from dashboard.records.lines import Lines
from dashboard.records.scope import EVERYTHING
from dashboard.wording import causes, coverage, previews
from dashboard.wording.findings import worded_finding
from dashboard.wording.fixes import fixes_note
from dashboard.wording.linting import forecast_title
from dashboard.wording.nodes import capacity_words
from dashboard.wording.placement import via_words, worded_rule
from dashboard.wording.terms import terms_of
from dashboard.wording.upgrade_steps import step_words
from integrations.report import Cell, CoveredObject, Finding, Flavor, Job, Judgement, Placement, Report, RuleUse
from integrations.units import by_importance, counted, duration, listing, noun
from integrations.whatif import Insight, Preview

MAX_EVENTS = 3
MAX_NAMESPACES = 5  # named in one cell
_SEVERITY_COLOURS = {"critical": "red", "warning": "yellow", "note": "dim"}
_ACTION_COLOURS = {"admin": "red", "owner": "yellow", "wait": "dim"}
# The headers of a table, each with the field of the JSON row that fills its column.
_FLAVOR_COLUMNS = {
    "Flavor": "flavor",
    "Resource": "resource",
    "Asks": "asks",
    "Free": "free",
    "At most": "atMost",
    "Limit": "limit",
}
_HOLDER_COLUMNS = {
    "Job": "job",
    "Queue": "queue",
    "Priority": "priority",
    "Holds": "holds",
    "Why it is not preempted": "reason",
}
_WORKER_COLUMNS = {"Cluster": "name", "How it stands there": "summary"}
_POD_COLUMNS = {"Pod": "name", "State": "state", "Message": "message"}


def show_report(report: Report, insights: Mapping[str, Insight]) -> None:
    about = report.summary
    installed = listing([f"{name} {release or '(release unknown)'}" for name, release in about.releases.items()])
    say(f"{installed} on Kubernetes {about.kubernetes}, read at {report.at:%Y-%m-%d %H:%M:%S} UTC", "bold")
    _show_coverage(report)
    _show_unmanaged(report.objects)
    _show_rules(about.rules)
    waiting = [job for job in report.jobs if job.state == "waiting"]
    _show_waiting(report, waiting)
    for job in waiting:
        if job.key in insights:
            _show_insight(job, insights[job.key])
    _show_nodes(report.flavors)
    _show_findings("Findings", report.findings)


def _show_nodes(flavors: Iterable[Flavor]) -> None:
    """Prints what each flavor's nodes have of its main resource."""
    rows = []
    for flavor in flavors:
        if flavor.node_count and flavor.allocatable:
            resource = min(flavor.allocatable, key=by_importance)
            unavailable = flavor.unavailable.get(resource, 0)
            have = capacity_words(resource, flavor.allocatable[resource], unavailable, flavor.unavailable_nodes)
            rows.append((flavor.name, f"{flavor.node_count:,}", noun(resource), have))
    table_section("Nodes", ("Flavor", "Nodes", "Resource", "Available"), rows)


def _show_coverage(report: Report) -> None:
    """Prints one row for each group of namespaces that have the same verdicts."""
    heading("Coverage: what would happen to a new object")
    names = report.summary.integrations
    alike: dict[tuple[str, str], list[str]] = {}
    for row in report.coverage:
        verdicts = _kinds_by_verdict(row.cells, names, "labelled"), _kinds_by_verdict(row.cells, names, "unlabelled")
        alike.setdefault(verdicts, []).append(row.namespace)
    rows = [(listing(namespaces, MAX_NAMESPACES), *verdicts) for verdicts, namespaces in alike.items()]
    table(("Namespaces", "With a queue label", "Without one"), rows)


def _kinds_by_verdict(cells: Sequence[Cell], names: Mapping[str, str], side: str) -> str:
    """A line for each verdict, with the kinds of job that get it. `side` is "labelled" or "unlabelled"."""
    by_verdict: dict[str, list[str]] = {}
    for cell in cells:
        if cell.installed:
            by_verdict.setdefault(getattr(cell, side).verdict, []).append(names[cell.integration])
    if len(by_verdict) == 1:
        return f"all {next(iter(by_verdict))}"
    return "\n".join(f"{verdict}: {', '.join(kinds)}" for verdict, kinds in by_verdict.items())


def _show_unmanaged(objects: Iterable[CoveredObject]) -> None:
    rows = [
        (f"{covered.ref.kind} {covered.ref}", covered.judgement.verdict, coverage.deciding_rule(covered.judgement))
        for covered in objects
        if covered.judgement.verdict != "managed"
    ]
    table_section("Objects that are not managed", ("Object", "Verdict", "Why"), rows)


def _show_rules(rules: Iterable[RuleUse]) -> None:
    rows = [(rule.number or "", rule.title, rule.pods, rule.shadowed or rule.text) for rule in map(worded_rule, rules)]
    table_section("Placement rules", ("Rule", "Kind", "Pods", "What it does"), rows)


def _show_waiting(report: Report, waiting: Sequence[Job]) -> None:
    unread = report.summary.unread
    heading(f"Waiting: {'unknown' if unread and not waiting else sum(not job.repeats for job in waiting)}")
    if unread:
        say(f"{listing(unread)} objects could not be read, so this list may be incomplete.", "yellow")
    if waiting:
        lines = Lines(report.queues)
        table(("Job", "Pos.", "Waited", "Cause", "Why"), (_waiting_cells(job, lines, report.at) for job in waiting))


def _waiting_cells(job: Job, lines: Lines, now: datetime) -> Sequence[object]:
    name = Text.assemble(safe_text(job.ref), "\n", safe_text(job.ref.kind, "dim"))
    waited = duration((now - job.since).total_seconds())
    cause = Text.assemble(job.cause, "\n", (causes.ACTIONS[job.action], _ACTION_COLOURS[job.action]))
    return name, lines.position(job) or "", waited, cause, causes.summary(job, lines.queue(job), EVERYTHING, now)


def _show_insight(job: Job, insight: Insight) -> None:
    note = fixes_note(insight, EVERYTHING)
    if note or insight.fixes:
        heading(f"Fixes for {job.ref}")
        _show_fixes([fix_row(fix, EVERYTHING, job.ref.namespace) for fix in insight.fixes])
        say(note)


def _show_fixes(fixes: Sequence[JsonRow]) -> None:
    for number, fix in enumerate(fixes, 1):
        say(f"{number}. {fix['who'].capitalize()}: {fix['summary']}", "bold")
        say(fix["effect"], indent=3)
        say_command(fix["command"])


def _show_findings(title: str, findings: Sequence[Finding]) -> None:
    if findings:
        heading(title)
    for finding in findings:
        words = worded_finding(finding)
        say(f"{finding.severity}: {finding.code}", _SEVERITY_COLOURS[finding.severity])
        say(words.summary, indent=2)
        say(f"Fix: {words.fix}", "dim", indent=2)


def show_why(document: JsonRow) -> None:
    """Prints an object's jobs, one standing for all that are alike. If it has none, prints its verdict."""
    warn_of_age(document)
    if ended := document.get("ended"):  # only a server keeps history
        if not document["others"]:  # an object that has the name now may be another one, which no scheduler took
            for row in document["objects"]:
                _show_verdict(row)
                heading("In history")
        show_ended(ended, datetime.fromisoformat(document["readAt"]))
        _show_job_findings(document["findings"])
        return
    alike: dict[tuple[object, ...], list[JsonRow]] = {}
    for row in (*document["waiting"], *document["others"]):
        alike.setdefault((row["state"], row["cause"], row["scheduler"]), []).append(row)
    for index, rows in enumerate(alike.values()):
        if index:
            say(" ")
        say(_job_headline(rows[0], datetime.fromisoformat(document["readAt"]), len(rows)), "bold")
        _show_cause(rows[0])
        _show_details(rows[0])
    if not alike:
        for row in document["objects"]:
            _show_verdict(row)
    _show_job_findings(document.get("findings", []))  # an older server sends none


def _show_job_findings(rows: Sequence[JsonRow]) -> None:
    if rows:
        heading("Findings about this job")
    for row in rows:
        say(f"{row['severity']}: {row['code']}", _SEVERITY_COLOURS[row["severity"]])
        say(row["summary"], indent=2)
        if row["fix"]:
            say(f"Fix: {row['fix']}", "dim", indent=2)


def _full_name(row: JsonRow) -> str:
    return f"{row['kind']} {row['namespace']}/{row['name']}"


def _show_verdict(row: JsonRow) -> None:
    say(f"{_full_name(row)}: {row['verdict']}", "bold")
    say(coverage.verdict_sentence(Judgement(row["verdict"], tuple(row["rules"]))))
    for reason in row["reasons"]:
        say(f"- {reason}", indent=2)


def _job_headline(row: JsonRow, now: datetime, workloads: int) -> str:
    lasted = duration((now - datetime.fromisoformat(row["since"])).total_seconds())
    facts = (
        causes.status_words(row.get("status") or row["state"], lasted),  # an older server sends no status
        f"queue {row['queue']}" if row["queue"] else "",
        causes.position_words(row["position"]),
        counted(workloads, "Workload") if workloads > 1 else "",
        f"under {row['scheduler']}" if terms_of(row["scheduler"]).places_pods else "",
    )
    return f"{_full_name(row)}: {', '.join(filter(None, facts))}"


def _show_cause(row: JsonRow) -> None:
    """Prints why a job waits, what to do about it, and what its scheduler says."""
    if row["cause"]:
        say(f"{causes.ACTIONS[row['action']]} ({row['cause']})", _ACTION_COLOURS[row["action"]])
    say(row["summary"])
    for blocker in row["alsoBlockedBy"]:
        if blocker["summary"] not in row["summary"]:
            say(f"Also: {blocker['summary']}")
    say(row["nextStep"])
    likely = row["likelyWait"]
    if likely:
        say(_likely_wait_words(likely))
    for caveat in row["caveats"]:
        say(f"Note: {caveat}", "yellow")
    if row["schedulerMessage"] or row["flavors"]:
        say(f"{row['scheduler']} says: {row['schedulerMessage'] or 'nothing'}", "dim")


def _show_details(row: JsonRow) -> None:
    """Prints the evidence for a job's cause, and then its fixes."""
    _show_rows("Flavors", _FLAVOR_COLUMNS, row["flavors"])
    if row["placement"]:
        heading("How it came to its queue")
        say("\n".join(row["placement"]["trace"]))
    # Only a server knows other clusters, so an answer that was worked out here has neither field.
    _show_rows("Worker clusters", _WORKER_COLUMNS, row.get("workers", []))
    if row.get("manager"):
        say(row["manager"]["summary"])
    text_section("Why this flavor, as things stand now", "\n".join(row["choices"]))
    _show_rows("Who holds the quota", _HOLDER_COLUMNS, row["holders"])
    if row["othersHold"]:
        say(f"Other teams hold {row['othersHold']} in all.")
    if row.get("fragmentation"):
        show_fragmentation(row["fragmentation"])
    _show_rows("Pods", _POD_COLUMNS, row["pods"])
    for event in row["events"][:MAX_EVENTS]:
        say(f"Event on {event}", "dim")
    if row["fixes"]:
        heading("Fixes")
        _show_fixes(row["fixes"])
    say(row["fixesNote"])


def _show_rows(title: str, columns: Mapping[str, str], rows: Sequence[JsonRow]) -> None:
    """Prints JSON rows as a table. A field may be absent, as the figures of a flavor that cannot be used are."""
    table_section(title, list(columns), [[row.get(field, "") for field in columns.values()] for row in rows])


def _likely_wait_words(likely: JsonRow) -> str:
    return " ".join(filter(None, (likely["summary"], likely["basis"])))


def show_forecasts(document: JsonRow) -> None:
    warn_of_age(document)
    for row in document["forecasts"]:
        say(forecast_title(row), "bold")
        say(row["summary"], indent=2)
        if likely := row.get("likelyWait"):
            say(_likely_wait_words(likely), indent=2)
        for alternative in row.get("alternatives", ()):
            say(alternative["summary"], "green", indent=2)
        trace = row["placement"]["trace"] if row["placement"] else ()
        for note in (*trace, *row["notes"], *row["caveats"]):
            if note not in row["summary"]:
                say(note, "dim", indent=2)
        if len(document["forecasts"]) == 1:
            _show_rows("Flavors", _FLAVOR_COLUMNS, row["flavors"])
    show_problems([row for row in document.get("problems", ()) if row["severity"] != "error"])
    for where in document["skipped"]:
        say(f"Passed over, as not a job: {where}", "dim")


def show_preview(preview: Preview) -> None:
    if preview.nodes:
        show_node_effects(preview.nodes)
        if not preview.is_compared:
            return
        heading("In the queues")
    if lead := previews.lead_words(preview):
        severity = preview.severity_in_queues or "note"
        say(f"{severity.capitalize()}: {lead}", f"bold {_SEVERITY_COLOURS[severity]}")
    say(previews.verdict_words(preview), "bold")
    for refusal in previews.unplaced_refusals(preview):
        say(refusal, "red", indent=2)
    show_problems(problem_rows(preview.remarks))
    if preview.cannot_be_applied:
        return
    for doubt in previews.doubt_words(preview):
        say(doubt, "yellow", indent=2)
    _show_suspended(preview)
    _show_findings("New findings", preview.findings)
    _show_moves(preview)
    _show_object_changes(preview)
    new_objects = _new_object_rows(preview)
    table_section("New objects", ("Namespaces", "Kinds", "With a queue label", "Without one"), new_objects)
    _show_job_changes(preview)
    text_section("To replace the podOptions selector", preview.replacement_selector)
    jobs = (preview.suspended, preview.starts, preview.preempted, preview.delayed, preview.spared, preview.causes)
    if preview.cut_short:
        say(previews.starts_words(preview))
    elif not any((preview.moves, preview.objects, new_objects, *jobs)):
        say(previews.no_change_words(preview))
    for assumption in previews.assumption_words(preview):
        say(f"Assumed: {assumption}", "dim")
    _show_steps(preview)


def _show_steps(preview: Preview) -> None:
    if preview.steps:
        heading(f"Steps to {preview.release}, in order")
    for number, step in enumerate(step_words(preview), 1):
        say(f"{number}. {step.summary}")
        for line in step.command.splitlines():
            say_command(line)


def _show_suspended(preview: Preview) -> None:
    rows = [(f"{job.ref.kind} {job.ref}", job.pods, previews.suspension_words(job)) for job in preview.suspended]
    table_section("Running jobs that would be suspended", ("Job", "Pods deleted", "Then"), rows)


def _show_moves(preview: Preview) -> None:
    def where(placement: Placement) -> str:
        return f"{placement.queue} ({via_words(placement).lower()})" if placement.queue else "rejected"

    rows = [
        (f"{move.before.owner.kind} {move.before.owner}", pods, where(move.before), where(move.after))
        for move, pods in previews.grouped_moves(preview)
    ]
    table_section("Pods that would be placed elsewhere", ("Object", "Pods", "Now", "Then"), rows)


def _show_object_changes(preview: Preview) -> None:
    rows = [
        (f"{change.ref.kind} {change.ref}", f"{change.before} → {change.after.verdict}", change.when.replace("-", " "))
        for change in preview.objects
    ]
    table_section("Live objects that change, platform services first", ("Object", "Verdict", "When"), rows)


def _new_object_rows(preview: Preview) -> list[Sequence[object]]:
    return [
        (listing(change.namespaces, MAX_NAMESPACES), ", ".join(change.kinds), *change.sides)
        for change in previews.grouped_changes(preview)
    ]


def _show_job_changes(preview: Preview) -> None:
    sections = {
        "Jobs that would start": sorted(set(preview.starts) - set(preview.await_checks)),
        "Jobs that would get quota, and then wait for admission checks": preview.await_checks,
        "Jobs that would be preempted": preview.preempted,
        "Jobs that would no longer start": preview.delayed,
        "Jobs that would no longer be preempted": preview.spared,
    }
    for title, refs in sections.items():
        text_section(title, ", ".join(map(str, refs)))
    rows = [(change.ref, change.before, change.after) for change in preview.causes]
    table_section("Jobs that would wait for another reason", ("Job", "Now", "Then"), rows)
