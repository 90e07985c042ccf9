"""Traces played on Kueue with a stepped clock, against the simulator."""

import json
from collections.abc import Iterator
from dataclasses import replace

from benchmarks.agreement.cluster import KUEUE, wait_until
from benchmarks.agreement.settling import condition
from benchmarks.agreement.suite import Bench, Comparison, Suite
from benchmarks.agreement.suites.replays import recordings
from benchmarks.agreement.suites.replays.clock import Clock
from benchmarks.agreement.suites.replays.drawing import Scenario, draw
from benchmarks.agreement.suites.replays.playing import Play, Player
from benchmarks.agreement.suites.replays.starts import compare_starts

TWIN_LAG_ROUNDS = 3  # so that the two plays of a case do not meet the same cycles


def run(bench: Bench) -> Iterator[Comparison]:
    """Plays each case twice, side by side, since Kueue has races."""
    settings = bench.cluster.settings()
    is_fair = bool(settings.fair_strategies)
    scenarios = [draw(case, weighted=is_fair, by_usage=bool(settings.usage_options)) for case in bench.cases]
    twins = [_twin(scenario) for scenario in scenarios]
    bench.create((each.case, each.objects) for each in (*scenarios, *twins))
    played = [
        (scenario, (Play(Clock(scenario.jobs)), Play(Clock(twin.jobs), idle_rounds=TWIN_LAG_ROUNDS)))
        for scenario, twin in zip(scenarios, twins, strict=True)
        if not scenario.case.fault
    ]
    wait_until(
        lambda: all(condition(queue, "Active") for queue in bench.cluster.items(KUEUE, "LocalQueue")),
        "the queues to become active",
    )
    kinds = sorted({scenario.kind for scenario, _ in played})
    try:
        Player(bench.cluster, [plays for _, plays in played]).play()
    finally:  # even an interrupted run has taken minutes
        for kind in kinds:
            recordings.save(bench.folder / kind, settings, [pair for pair in played if pair[0].kind == kind])
    for kind in kinds:
        topic = f"First starts by {kind}, with fair sharing" if is_fair else f"First starts by {kind}"
        yield from compare_starts(bench.folder / kind, topic, bench.cases)


def _twin(scenario: Scenario) -> Scenario:
    """The same, under other names that sort alike."""
    prefix = scenario.case.name("")
    objects = json.loads(json.dumps(scenario.objects).replace(prefix, f"{prefix}twin-"))
    jobs = [replace(job, namespace=job.namespace.replace(prefix, f"{prefix}twin-")) for job in scenario.jobs]
    return replace(scenario, objects=objects, jobs=jobs)


REPLAYS = Suite(
    name="replays",
    about="When each job of a trace first starts, in the simulator and on a stepped clock",
    run=run,
    batch=10,  # more would slow Kueue's cycles until its timers overtook them
)
