"""The text output of the commands."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.progress import MofNCompleteColumn, Progress
from rich.table import Table
from rich.text import Text

from dashboard.access.scope import EVERYTHING
from dashboard.cli.terminal import printable
from dashboard.wording import causes, coverage, quota, whatif
from dashboard.wording.rows import Lines
from integrations.cluster import reader
from integrations.report import Cell, CoveredObject, Finding, Job, Queue, Report
from integrations.units import amounts_words, counted, duration, figure, listing, noun
from integrations.whatif import Fix, Forecast, Insight, Preview

MAX_ROWS = 200
PIPED_WIDTH = 160
_COLOURS = {"critical": "red", "warning": "yellow", "note": "dim", "admin": "red", "owner": "yellow", "wait": "dim"}


@contextmanager
def progress_bar() -> Iterator[reader.Progress]:
    with Progress(
        *Progress.get_default_columns()[:2], MofNCompleteColumn(), console=Console(stderr=True), transient=True
    ) as bar:
        task = bar.add_task("Reading the cluster", total=None)
        yield lambda what, done, total: bar.update(task, description=f"Reading {what}", completed=done, total=total)


def _console() -> Console:
    console = Console(highlight=False)
    return console if console.is_terminal else Console(highlight=False, width=max(console.width, PIPED_WIDTH))


def _text(value: object, style: str = "") -> Text:
    return value if isinstance(value, Text) else Text(printable(str(value)), style)


def _say(text: str, style: str = "", indent: int = 0) -> None:
    if text:
        _console().print(Padding(_text(text, style), (0, 0, 0, indent), expand=False))


def _heading(text: str) -> None:
    _console().print(_text(f"\n{text}", "bold"))


def _table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table, listed = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False), list(rows)
    for header in headers:
        table.add_column(header, overflow="fold")
    for row in listed[:MAX_ROWS]:
        table.add_row(*map(_text, row))
    _console().print(table)
    if len(listed) > MAX_ROWS:
        _say(f"And {len(listed) - MAX_ROWS:,} more. --output json has them all.", "dim")


def _findings(findings: Iterable[Finding]) -> None:
    for finding in findings:
        _say(f"{finding.severity}: {finding.code}", _COLOURS[finding.severity])
        _say(finding.summary, indent=2)
        _say(f"Fix: {finding.fix}", "dim", indent=2)


def _fixes(fixes: Sequence[Fix], namespace: str) -> None:
    for number, fix in enumerate(fixes, 1):
        _say(f"{number}. {fix.who.capitalize()}: {fix.summary}", "bold")
        _say(whatif.fix_effect(fix, EVERYTHING, namespace), indent=3)
        _console().print(_text(f"   {fix.command}", "cyan"), soft_wrap=True)  # unbroken, so that it can be pasted


def _kinds_by_verdict(cells: Sequence[Cell], names: Mapping[str, str], side: str) -> str:
    kinds: dict[str, list[str]] = {}
    for cell in cells:
        if cell.installed:
            kinds.setdefault(getattr(cell, side).verdict, []).append(names[cell.integration])
    if len(kinds) == 1:
        return f"all {next(iter(kinds))}"
    return "\n".join(f"{verdict}: {', '.join(each)}" for verdict, each in kinds.items())


def show_report(report: Report, fixes: Mapping[str, Sequence[Fix]]) -> None:
    about, lines = report.summary, Lines(report.queues)
    waiting = [job for job in report.jobs if job.state == "waiting"]
    _say(
        f"{about.scheduler} {about.release or '(release unknown)'} on Kubernetes {about.kubernetes}, read at "
        f"{report.at:%Y-%m-%d %H:%M:%S} UTC",
        "bold",
    )
    _heading("Coverage: what would happen to a new object")
    alike: dict[tuple[str, str], list[str]] = {}
    for row in report.coverage:
        sides = (
            _kinds_by_verdict(row.cells, about.integrations, "labelled"),
            _kinds_by_verdict(row.cells, about.integrations, "unlabelled"),
        )
        alike.setdefault(sides, []).append(row.namespace)
    _table(
        ("Namespaces", "With a queue label", "Without one"),
        ((listing(names, 5), *sides) for sides, names in alike.items()),
    )
    if odd := [each for each in report.objects if each.judgement.verdict != "managed"]:
        _heading("Objects that are not managed")
        _table(
            ("Object", "Verdict", "Why"),
            (
                (f"{each.ref.kind} {each.ref}", each.judgement.verdict, coverage.deciding_rule(each.judgement))
                for each in odd
            ),
        )
    _heading(f"Waiting: {'unknown' if about.unread and not waiting else len(waiting)}")
    if about.unread:
        _say(f"{listing(about.unread)} objects could not be read, so this list may be incomplete.", "yellow")
    if waiting:
        _table(("Job", "Pos.", "Waited", "Cause", "Why"), (_waiting_cells(job, lines, report.at) for job in waiting))
    for job in waiting:
        if fixes.get(job.key):
            _heading(f"Fixes for {job.ref}")
            _fixes(fixes[job.key], job.ref.namespace)
    if report.findings:
        _heading("Findings")
        _findings(report.findings)


def _waiting_cells(job: Job, lines: Lines, now: datetime) -> Sequence[object]:
    cause = Text.assemble(job.cause, "\n", (causes.ACTIONS[job.action], _COLOURS[job.action]))
    name = Text.assemble(_text(job.ref), "\n", _text(job.ref.kind, "dim"))
    waited = duration((now - job.since).total_seconds())
    return name, lines.position(job) or "", waited, cause, causes.summary(job, lines.queue(job), EVERYTHING, now)


def _flavors(job: Job, queue: Queue | None) -> None:
    rows: list[Sequence[object]] = []
    for ask in job.asks:
        if ask.mismatch:
            rows.append((ask.flavor, "", "", "", "", f"it {quota.mismatch_words(ask.mismatch, ask.detail)}"))
        for gap in [] if ask.mismatch else quota.gaps(ask, queue):
            numbers = (
                figure(gap.quota.resource, amount) for amount in (gap.amount, gap.quota.available, gap.quota.potential)
            )
            rows.append(
                (
                    ask.flavor,
                    noun(gap.quota.resource),
                    *numbers,
                    quota.limit_words(gap.quota, EVERYTHING) if gap.missing else "",
                )
            )
    if rows:
        _heading("Flavors")
        _table(("Flavor", "Resource", "Asks", "Free", "At most", "Limit"), rows)


def show_job(job: Job, lines: Lines, insight: Insight, now: datetime, alike: int) -> None:
    queue, state = lines.queue(job), f"{job.state} for {duration((now - job.since).total_seconds())}"
    place = (
        f"queue {job.queue}" if job.queue else "",
        causes.position_words(lines.position(job)),
        counted(alike, "Workload") if alike > 1 else "",
    )
    _say(
        f"{job.ref.kind} {job.ref}: "
        f"{', '.join(filter(None, (state if job.state != 'finished' else job.state, *place)))}",
        "bold",
    )
    if job.blockers:
        _say(f"{causes.ACTIONS[job.action]} ({job.cause})", _COLOURS[job.action])
    _say(causes.summary(job, queue, EVERYTHING, now))
    for blocker in job.blockers[1:]:
        _say(f"Also: {causes.sentence(blocker, job, queue, EVERYTHING, now)}")
    _say(causes.next_step(job.blockers[0]) if job.blockers else "")
    for code in job.caveats:
        _say(f"Note: {causes.CAVEATS[code]}", "yellow")
    if job.state == "waiting" and job.workload and not job.holds:
        _say(f"Kueue says: {job.scheduler_says or 'nothing'}", "dim")
    _flavors(job, queue)
    if job.holds and insight.choices:
        _heading("Why this flavor, as things stand now")
        for choice in insight.choices:
            _say(
                f"{choice.pod_set}: {choice.flavor} "
                f"{whatif.choice_words(choice)}{' (in use)' if choice.chosen else ''}."
            )
    if insight.holders:
        _heading("Who holds the quota")
        held = (
            (each.ref, each.queue, each.priority, amounts_words(each.amounts), whatif.SPARED[each.reason])
            for each in insight.holders[:20]
        )
        _table(("Job", "Queue", "Priority", "Holds", "Why it is not preempted"), held)
    if stuck := [pod for pod in job.pods if pod.message and job.holds]:
        _heading("Pods")
        _table(("Pod", "State", "Message"), ((pod.name, pod.state, pod.message) for pod in stuck[:10]))
    for event in job.events[:3]:
        _say(f"Event on {event.about}: {event.reason}: {event.message}", "dim")
    if insight.fixes:
        _heading("Fixes, each tried on the model")
        _fixes(insight.fixes, job.ref.namespace)


def show_verdict(covered: CoveredObject) -> None:
    _say(f"{covered.ref.kind} {covered.ref}: {covered.judgement.verdict}", "bold")
    _say(coverage.VERDICTS[covered.judgement.verdict])
    for rule in coverage.rule_words(covered.judgement):
        _say(f"- {rule}", indent=2)


def show_forecasts(forecasts: Sequence[Forecast], skipped: Sequence[str]) -> None:
    for forecast in forecasts:
        job = forecast.job
        _say(f"{job.ref.kind} {job.ref}: {forecast.outcome}{f' ({job.cause})' if job.cause else ''}", "bold")
        _say(whatif.forecast_words(forecast, EVERYTHING), indent=2)
        for note in (
            coverage.surprise(forecast.judgement),
            whatif.NODES[forecast.nodes],
            *(causes.CAVEATS[code] for code in job.caveats),
        ):
            _say(note, "dim", indent=2)
        if len(forecasts) == 1 and job.blockers:
            _flavors(job, forecast.queue)
    for where in skipped:
        _say(f"Passed over, as not a job: {where}", "dim")


def show_preview(preview: Preview) -> None:
    _say(
        f"Kueue {preview.release} would {'refuse to start' if preview.refusals else 'accept this configuration'}.",
        "bold",
    )
    for refusal in preview.refusals:
        _say(refusal, "red", indent=2)
    if preview.objects:
        _heading("Live objects that change, platform services first")
        objects = (
            (f"{each.ref.kind} {each.ref}", f"{each.before} → {each.after.verdict}", each.when.replace("-", " "))
            for each in preview.objects
        )
        _table(("Object", "Verdict", "When"), objects)
    if changes := whatif.grouped_changes(preview):
        _heading("New objects")
        _table(
            ("Namespaces", "Kinds", "With a queue label", "Without one"),
            ((listing(each.namespaces, 5), ", ".join(each.kinds), *each.sides) for each in changes),
        )
    for title, refs in (("Jobs that would start", preview.starts), ("Jobs that would be preempted", preview.preempted)):
        if refs:
            _heading(title)
            _say(", ".join(map(str, refs)))
    if preview.causes:
        _heading("Jobs that would wait for another reason")
        _table(("Job", "Now", "Then"), ((each.ref, each.before, each.after) for each in preview.causes))
    if preview.findings:
        _heading("New findings")
        _findings(preview.findings)
    if preview.replacement_selector:
        _heading("To replace the podOptions selector")
        _say(preview.replacement_selector)
    if not (preview.objects or changes or preview.starts or preview.preempted or preview.causes):
        _say("No verdict would change, and no job would start or be preempted.")
    for assumption in preview.assumptions:
        _say(f"Assumed: {assumption}", "dim")
