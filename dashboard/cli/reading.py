"""The commands that read the cluster once and need no database."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from difflib import get_close_matches
from pathlib import Path

from dashboard.answers import rows
from dashboard.answers.problems import problem_line, problem_rows
from dashboard.answers.why import JobName, why_document
from dashboard.cli import sources, tables
from dashboard.cli.bundles import Bundle
from dashboard.cli.failing import exit_status
from dashboard.cli.printing import print_json
from dashboard.cli.terminal import printable
from dashboard.config import environment
from dashboard.records.lines import Lines
from dashboard.records.scope import EVERYTHING
from integrations.cluster.change_files import load_changes
from integrations.cluster.errors import QueuesightError
from integrations.cluster.manifests import Manifest, load_manifests
from integrations.cluster.meta import keep_annotation
from integrations.cluster.recording import save_recording
from integrations.cluster.yamltext import MAX_BYTES
from integrations.packing.selectors import parse_selector
from integrations.report import Report
from integrations.schedulers import Schedulers
from integrations.units import counted, listing
from integrations.whatif import Refusal


def _read_file(filename: str) -> tuple[bytes, str]:
    """A file's bytes, and what to call it in an error. It reads a byte past the limit, so that excess is noticed."""
    if filename == "-":
        return sys.stdin.buffer.read(MAX_BYTES + 1), "The input"
    try:
        with Path(filename).open("rb") as file:
            return file.read(MAX_BYTES + 1), filename
    except OSError as error:
        raise QueuesightError(f"Cannot read {filename}: {error.strerror}.") from error


def _require_freshness(document: rows.JsonRow) -> None:
    """Refuses to word an answer that does not say how old it is."""
    if "stale" not in document:
        raise QueuesightError("The server's release is older than this command's. Upgrade it, or add -o json.")


def inspect(arguments: Namespace) -> int:
    """Reads the cluster and prints its whole report."""
    schedulers, _ = sources.observe()
    report = schedulers.analyse()
    insights = {}
    if arguments.fixes:
        insights = {job.key: schedulers.insight(job) for job in report.jobs if job.state == "waiting"}
    if arguments.output == "json":
        print_json(rows.report_document(report, EVERYTHING, insights, collect=iter))
    else:
        tables.show_report(report, insights)
    return exit_status(arguments.fail_on, [finding.severity for finding in report.findings])


def why(arguments: Namespace) -> None:
    """Prints why one job waits, by asking a server or by reading the cluster."""
    if server := sources.server(arguments):
        from dashboard.cli.remote import ask

        query = {"name": arguments.name, "namespace": sources.remote_namespace(arguments)}
        document = ask(server, "why", query)
    else:
        schedulers, default_namespace = sources.observe()
        document = _why(schedulers, arguments.namespace or default_namespace, arguments.name) | sources.freshness(
            schedulers
        )
    if arguments.output == "json":
        print_json(document)
    else:
        _require_freshness(document)
        tables.show_why(document)


def _why(schedulers: Schedulers, namespace: str, text: str) -> rows.JsonRow:
    """Answers `why` from a cluster that was just read."""
    report = schedulers.analyse()
    name = JobName.parse(text)
    objects = schedulers.objects_in(namespace)
    owners = [live.top.ref for live in objects if name.matches(live.kind, live.meta.name)]
    jobs, ref = name.pick([job for job in report.jobs if job.ref.namespace == namespace], owners)
    if ref is None:
        raise _not_found(schedulers, report, namespace, text, {live.top.meta.name for live in objects})
    return why_document(
        jobs=jobs,
        covered=next((schedulers.covered(live, report) for live in objects if live.ref == ref), None),
        lines=Lines(report.queues),
        scope=EVERYTHING,
        now=report.at,
        insight_of=schedulers.insight,
        findings=[finding for finding in report.findings if ref in finding.jobs],
    )


def _not_found(schedulers: Schedulers, report: Report, namespace: str, text: str, names: set[str]) -> QueuesightError:
    """The error for a name that matches nothing. `names` are those of the namespace's top-level objects."""
    unread = report.summary.unread
    if unread:
        return QueuesightError(f"{text} was not found, but {listing(unread)} objects could not be read.")
    kinds = listing(["job", "pod", *schedulers.record_kinds], conjunction="or")
    hint = _hint(report, namespace, JobName.parse(text).name, names)
    return QueuesightError(f"There is no {kinds} {text} in the namespace {namespace}. {hint}")


def _hint(report: Report, namespace: str, name: str, names: set[str]) -> str:
    """Suggests another namespace that has a job of this name, or else a similar name."""
    for job in report.jobs:
        if job.ref.name == name and job.ref.namespace != namespace:
            return f"Try -n {job.ref.namespace}."
    similar = get_close_matches(name, names - {name}, 1)
    return (
        f"Did you mean {similar[0]}?"
        if similar
        else "Check the name and -n. Only a server knows of jobs that have gone."
    )


def forecast(arguments: Namespace) -> int:
    """Prints what would happen to the jobs in a file, by asking a server or by reading the cluster."""
    content, name = _read_file(arguments.filename)
    manifests = load_manifests(content, name)
    if server := sources.server(arguments):
        document = _forecast_by_server(server, manifests, name, sources.remote_namespace(arguments))
    else:
        schedulers, default_namespace = sources.observe()
        document = _forecast_here(schedulers, manifests, arguments.namespace or default_namespace)
    if arguments.output == "json":
        print_json(document)
    else:
        _require_freshness(document)
        tables.show_forecasts(document)
    if _say_errors(document.get("problems", [])):
        return _status_of_refusal(arguments)
    return exit_status(arguments.fail_on, _forecast_severities(document))


def _forecast_here(schedulers: Schedulers, manifests: list[Manifest], namespace: str) -> rows.JsonRow:
    try:
        document = rows.forecasts_document(*schedulers.forecast_all(manifests, namespace), EVERYTHING)
    except Refusal as refusal:
        document = rows.forecasts_document(refusal.forecasts, refusal.skipped, EVERYTHING, refusal.remarks)
    return document | sources.freshness(schedulers)


def _forecast_by_server(server: str, manifests: list[Manifest], name: str, namespace: str) -> rows.JsonRow:
    from dashboard.cli.remote import ask

    bundle = Bundle(manifests)
    body = {"manifests": bundle.text, "namespace": namespace, "filename": name[-300:]}  # the most that the API takes
    document = ask(server, "forecast", body=body)
    document.pop("detail", None)  # its line is one of the bundle
    for row in document.get("problems", ()):
        bundle.place(row)
    return document


def _say_errors(problems: list[rows.JsonRow]) -> bool:
    """Writes a line on standard error for each reason why a manifest gets no answer. Says whether there was any."""
    errors = [row for row in problems if row["severity"] == "error"]
    for row in errors:
        print(f"queuesight: {printable(problem_line(row))}", file=sys.stderr)
    return bool(errors)


def _status_of_refusal(arguments: Namespace) -> int:
    """A refusal is a critical finding. Without --fail-on it is an error, since what was asked for is missing."""
    return exit_status(arguments.fail_on or "error", ["critical"])


def _forecast_severities(document: rows.JsonRow) -> Iterator[str | None]:
    """Each forecast's severity. An answer that is out of date, or rests on a partial read, is a warning too."""
    if any("severity" not in row for row in document["forecasts"]):
        raise QueuesightError("The server's release is older than this command's. Upgrade it, or leave out --fail-on.")
    yield from (row["severity"] for row in (*document["forecasts"], *document.get("problems", ())))
    if document["stale"] or document["unread"]:
        yield "warning"


def preview(arguments: Namespace) -> int:
    """Prints what the manifests in a file, another release or a drain would change, alone or together."""
    if not (arguments.filename or arguments.to_version or arguments.drain is not None):
        raise QueuesightError("There is nothing to preview. Give -f FILE, --to-version VERSION or --drain SELECTOR.")
    if arguments.drain is not None:
        parse_selector(arguments.drain)  # so that a slip is refused before the cluster is read
    manifests = load_changes(*_read_file(arguments.filename)) if arguments.filename else []
    submitter_key = environment.submitter_key()
    keep_annotation(submitter_key)
    schedulers, default_namespace = sources.observe()
    namespace = arguments.namespace or default_namespace
    try:
        changes = schedulers.preview(manifests, arguments.to_version or "", namespace, arguments.drain, submitter_key)
    except Refusal as refusal:
        _say_errors(problem_rows(refusal.remarks))
        return _status_of_refusal(arguments)
    if arguments.output == "json":
        print_json(rows.preview_document(changes))
    else:
        tables.show_preview(changes)
    return exit_status(arguments.fail_on, [changes.severity])


def record(arguments: Namespace) -> None:
    schedulers, _ = sources.observe()
    save_recording(schedulers.to_recording(), Path(arguments.output))
    readings = schedulers.sources()
    print(f"Saved {counted(sum(source.count for source in readings), 'object')} in {arguments.output}.")
    failed = [source.name for source in readings if source.error]
    if failed:
        print(f"Could not read {listing(failed)}; the recording says so too.", file=sys.stderr)
