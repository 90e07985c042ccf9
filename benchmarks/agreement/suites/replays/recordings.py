"""Writes what was played, and what Kueue did, as files that `queuesight simulate` can be scored against."""

import csv
import json
from collections.abc import Sequence
from pathlib import Path

import msgspec
import yaml

from benchmarks.agreement import manifests
from benchmarks.agreement.cluster import Json
from benchmarks.agreement.manifests import GPU
from benchmarks.agreement.suites.replays.drawing import NIC, Scenario
from benchmarks.agreement.suites.replays.playing import Play
from integrations.kueue.setup.config import Settings

SET_UP = "before.yaml"
TRACE = "trace.csv"
STARTS = "starts.json"
RESOURCES = ("cpu", GPU, NIC)


def save(folder: Path, settings: Settings, played: Sequence[tuple[Scenario, Sequence[Play]]]) -> None:
    folder.mkdir(exist_ok=True)
    objects = [item for scenario, _ in played for item in scenario.objects]
    (folder / SET_UP).write_text(yaml.safe_dump_all(json.loads(json.dumps([_configuration(settings), *objects]))))
    with (folder / TRACE).open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["namespace", "name", "queue", "submitted", "seconds", "pods", "priority", *RESOURCES])
        for scenario, _ in played:
            for job in scenario.jobs:
                cells = [job.namespace, job.name, manifests.LOCAL_QUEUE, job.submitted, job.seconds, job.pods]
                writer.writerow([*cells, job.priority, *(job.requests.get(name, 0) for name in RESOURCES)])
    rows = [row for scenario, plays in played for row in _rows(scenario, plays)]
    (folder / STARTS).write_text(json.dumps({"kueue": str(settings.release), "before": rows}))


def _configuration(settings: Settings) -> Json:
    configuration: Json = {"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration"}
    if settings.fair_strategies:
        configuration["fairSharing"] = {"preemptionStrategies": settings.fair_strategies}
    if settings.usage_options:
        configuration["admissionFairSharing"] = msgspec.to_builtins(settings.usage_options)
    return configuration


def _rows(scenario: Scenario, plays: Sequence[Play]) -> list[Json]:
    stopped_at = min((play.clock.now for play in plays if not play.is_complete), default=None)
    return [
        {
            "namespace": job.namespace,
            "name": job.name,
            "seed": scenario.case.seed,
            "submitted": job.submitted,
            "topologyRequest": job.topology_request,
            "stoppedAt": stopped_at,
            "runs": [play.clock.outcome(job.name) for play in plays],
        }
        for job in scenario.jobs
    ]
