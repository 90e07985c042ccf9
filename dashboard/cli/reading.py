"""The commands that read the cluster once and need no database."""

import gc
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path

import msgspec

from dashboard import options
from dashboard.access.scope import EVERYTHING
from dashboard.cli import tables
from dashboard.wording import rows
from dashboard.wording.whatif import SPARED
from integrations.cluster.errors import QueuesightError
from integrations.cluster.manifests import Manifest, load_manifests
from integrations.cluster.reader import Progress
from integrations.cluster.recording import save_recording
from integrations.cluster.yamltext import MAX_BYTES
from integrations.kueue.analysis import analyse
from integrations.kueue.health import sources
from integrations.kueue.reading import to_recording
from integrations.kueue.releases import release_named
from integrations.kueue.state import State
from integrations.kueue.whatif.forecast import Forecaster
from integrations.kueue.whatif.insight import insight
from integrations.kueue.whatif.preview import preview as preview_changes
from integrations.observe import observe
from integrations.report import CoveredObject, Job, Ref, Report
from integrations.units import counted, listing
from integrations.whatif import Fix

_KIND_ALIASES = {"wl": "workload", "po": "pod", "deploy": "deployment", "sts": "statefulset", "lws": "leaderworkerset"}


@contextmanager
def _progress() -> Iterator[Progress | None]:
    if not sys.stderr.isatty():
        yield None
        return
    with tables.progress_bar() as update:
        yield update


def _observe() -> tuple[State, str]:
    """The cluster's state, and the context's namespace."""
    gc.disable()  # nearly everything read lives until the command ends, so collecting only costs time
    values = options.from_environment()
    transport = options.connect(values)
    with _progress() as progress:
        return observe(
            transport, release=release_named(values["kueue_version"]), progress=progress
        ), transport.namespace


def _manifests(filename: str) -> list[Manifest]:
    if filename == "-":
        return load_manifests(sys.stdin.buffer.read(MAX_BYTES + 1), "The input")
    try:
        with Path(filename).open("rb") as file:
            return load_manifests(file.read(MAX_BYTES + 1), filename)
    except OSError as error:
        raise QueuesightError(f"Cannot read {filename}: {error.strerror}.") from error


def _print_json(document: object) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(document))
    sys.stdout.buffer.write(b"\n")


def inspect(arguments: Namespace) -> None:
    state, _ = _observe()
    report = analyse(state)
    fixes: dict[str, Sequence[Fix]] = {}
    if arguments.fixes:
        forecaster = Forecaster(state)
        fixes = {job.key: insight(forecaster, job).fixes for job in report.jobs if job.state == "waiting"}
    if arguments.output == "json":
        _print_json(rows.report_document(report, EVERYTHING, fixes))
    else:
        tables.show_report(report, fixes)


def why(arguments: Namespace) -> None:
    state, default_namespace = _observe()
    report = analyse(state)
    jobs, covered = _find(state, report, arguments.namespace or default_namespace, arguments.name)
    forecaster, lines = Forecaster(state), rows.Lines(report.queues)
    # Replicas that wait for the same reason have the same fixes.
    firsts = {(job.state, job.cause): job for job in reversed(jobs)}
    insights = {kind: insight(forecaster, job) for kind, job in firsts.items()}
    if arguments.output == "text":
        for kind, job in sorted(firsts.items(), key=lambda each: each[0][0] != "waiting"):
            tables.show_job(
                job, lines, insights[kind], report.at, sum((each.state, each.cause) == kind for each in jobs)
            )
        if covered and not jobs:
            tables.show_verdict(covered)
        return
    found = [
        rows.waiting_row(job, lines, EVERYTHING, report.at, insights[job.state, job.cause].fixes)
        | {
            "holders": [
                {"job": str(each.ref), "queue": each.queue, "reason": SPARED[each.reason]}
                for each in insights[job.state, job.cause].holders
            ]
        }
        for job in jobs
    ]
    _print_json(
        {
            "waiting": [row for row in found if row["state"] == "waiting"],
            "others": [row for row in found if row["state"] != "waiting"],
            "objects": [rows.object_row(covered)] if covered else [],
        }
    )


def _find(state: State, report: Report, namespace: str, wanted: str) -> tuple[list[Job], CoveredObject | None]:
    kind, _, name = wanted.rpartition("/")
    kind = kind.lower().partition(".")[0]
    kind = _KIND_ALIASES.get(kind, kind)

    def is_named(actual_kind: str, actual_name: str | None) -> bool:
        return actual_name == name and kind in ("", actual_kind.lower(), f"{actual_kind.lower()}s")

    here = [job for job in report.jobs if job.ref.namespace == namespace]
    lives = [live for live in state.ownership.by_uid.values() if live.meta.namespace == namespace]
    tops: dict[Ref, None] = {live.top.ref: None for live in lives if is_named(live.kind, live.meta.name)}
    if len(tops) > 1:
        raise QueuesightError(
            f"{name} could be {listing([f'{ref.kind}/{ref.name}' for ref in tops], conjunction='or')}. Say which."
        )
    by_part = [
        job for job in here if is_named("Workload", job.workload) or any(is_named("Pod", pod.name) for pod in job.pods)
    ]
    jobs = by_part or [job for job in here if job.ref in tops]
    ref = jobs[0].ref if jobs else next(iter(tops), None)
    if ref is None:
        if report.summary.unread:
            raise QueuesightError(
                f"{wanted} was not found, but {listing(report.summary.unread)} objects could not be read. Run "
                "inspect to see why."
            )
        elsewhere = sorted({job.ref.namespace for job in report.jobs if job.ref.name == name} - {namespace})
        close = get_close_matches(name, {live.top.meta.name for live in lives} - {name}, 1)
        hint = (
            f" Try -n {elsewhere[0]}."
            if elsewhere
            else f" Did you mean {close[0]}?"
            if close
            else " Check the name and -n."
        )
        raise QueuesightError(f"There is no job, pod or Workload {wanted} in the namespace {namespace}.{hint}")
    top = next((live for live in lives if live.ref == ref), None)
    return jobs, Forecaster(state).verdicts.covered(top) if top else None


def forecast(arguments: Namespace) -> None:
    manifests = _manifests(arguments.filename)
    state, default_namespace = _observe()
    forecasts, skipped = Forecaster(state).forecast_all(manifests, arguments.namespace or default_namespace)
    if arguments.output == "json":
        _print_json({"forecasts": [rows.forecast_row(each, EVERYTHING) for each in forecasts], "skipped": skipped})
    else:
        tables.show_forecasts(forecasts, skipped)


def preview(arguments: Namespace) -> None:
    if not (arguments.filename or arguments.to_version):
        raise QueuesightError("There is nothing to preview. Give -f FILE, --to-version VERSION, or both.")
    manifests = _manifests(arguments.filename) if arguments.filename else []
    state, default_namespace = _observe()
    changes = preview_changes(
        state, manifests, release_named(arguments.to_version or ""), arguments.namespace or default_namespace
    )
    if arguments.output == "json":
        _print_json(rows.preview_document(changes))
    else:
        tables.show_preview(changes)


def record(arguments: Namespace) -> None:
    state, _ = _observe()
    save_recording(to_recording(state.snapshot, state.now), Path(arguments.output))
    read = sources(state)
    print(f"Saved {counted(sum(source.count for source in read), 'object')} in {arguments.output}.")
    if failed := [source.name for source in read if source.error]:
        print(f"Could not read {listing(failed)}; the recording says so too.", file=sys.stderr)
