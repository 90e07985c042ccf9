"""Scores the simulator's first starts against a recording of Kueue's."""

import csv
import json
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from math import inf
from pathlib import Path

import msgspec

from benchmarks.agreement.cluster import Json
from benchmarks.agreement.suite import Case, Comparison, queuesight
from benchmarks.agreement.suites.replays.clock import fork_of, pod_set_of
from benchmarks.agreement.suites.replays.recordings import RESOURCES, SET_UP, STARTS, TRACE
from dashboard.replay.set_up import from_manifests
from integrations.cluster.manifests import load_manifests
from integrations.kueue.api import PodSet
from integrations.kueue.releases import release_named
from integrations.kueue.simulation.records import TraceJob
from integrations.kueue.simulation.simulator import Simulator

Starts = dict[tuple[str, str], int | None]  # by namespace and name


def compare_starts(folder: Path, topic: str, cases: Sequence[Case]) -> Iterator[Comparison]:
    recording = json.loads((folder / STARTS).read_text())
    rows = recording["before"]
    if any(row["topologyRequest"] for row in rows):  # for which a trace has no column
        starts = _starts_in_simulator(folder, recording["kueue"], rows)
    else:
        starts = _starts_by_command(folder, recording["kueue"])
    for case in cases:
        yield from compare_case(case, topic, [row for row in rows if row["seed"] == case.seed], starts)


def compare_case(case: Case, topic: str, rows: Sequence[Json], starts: Starts) -> Iterator[Comparison]:
    """A comparison for each job. It counts if the job started before Kueue's two runs first differed, or in neither."""
    stops = [row["stoppedAt"] for row in rows if row["stoppedAt"] is not None]
    fork = min([*stops, *(fork_of(*row["runs"]) for row in rows)], default=inf)
    for row in rows:
        first, second = row["runs"]
        started = first["started"]
        if started is None:
            kind = "never started"
            is_settled = second["started"] is None and not stops
        else:
            kind = "waited" if started > row["submitted"] else "started at once"
            is_settled = started < fork
        yield Comparison(
            case,
            topic,
            said={row["name"]: starts[row["namespace"], row["name"]]},
            happened={row["name"]: started},
            kind=kind,
            left_out=not is_settled,
            counts={"preemptions": sum(_preemption_time(attempt) < fork for attempt in first["attempts"])},
        )


def _preemption_time(attempt: Json) -> float:
    has_run = attempt["end"] != attempt["start"]
    return float(attempt["end"]) if has_run and attempt["preempted_by"] is not None else inf


def _starts_by_command(folder: Path, release: str) -> Starts:
    files = ("-f", folder / SET_UP, "--trace", folder / TRACE)
    answer = json.loads(queuesight("simulate", *files, "--kueue-version", release, "--output", "json"))
    return {(job["namespace"], job["name"]): job["started"] for job in answer["jobs"]}


def _starts_in_simulator(folder: Path, release: str, rows: Sequence[Json]) -> Starts:
    objects = load_manifests((folder / SET_UP).read_bytes(), SET_UP)
    state = from_manifests(objects, release_named(release), datetime.now(UTC)).state
    lines = csv.DictReader((folder / TRACE).read_text().splitlines())
    jobs = [_trace_job(line, row["topologyRequest"]) for line, row in zip(lines, rows, strict=True)]
    courses = Simulator(state).run(jobs).courses
    return {(job.namespace, job.name): course.started for job, course in zip(jobs, courses, strict=True)}


def _trace_job(line: dict[str, str], topology_request: Json) -> TraceJob:
    requests = {name: int(line[name]) for name in RESOURCES if int(line[name])}
    return TraceJob(
        namespace=line["namespace"],
        name=line["name"],
        local_queue=line["queue"],
        submitted=int(line["submitted"]),
        seconds=int(line["seconds"]),
        pod_sets=(msgspec.convert(pod_set_of(int(line["pods"]), requests, topology_request), PodSet),),
        priority=int(line["priority"]),
    )
