"""Two small teams, whose fortnight the benchmark's means play and store."""

from dataclasses import replace

from benchmarks.wait_changes.histories import LATER, WHOLE, Plan, played
from benchmarks.wait_changes.sites import Site, Team
from dashboard.demo.workload import Family, pods
from dashboard.records.periods import Period
from dashboard.records.wait_changes import Subject
from tests.clusters import GPU

ZEBRA = Subject(queue="zebra")
ALL_OF_THE_LATER_WEEK = Period(LATER.start, WHOLE.end)


def habit(namespace, *, per_day=6, hours=4, pod_count=1):
    return (Family(namespace, "hushjob", pods(pod_count, {GPU: 4}), per_day, hours, spread=0.2),)


# zebra would keep 4 of its 8 GPUs busy, and okapi next to none of its own.
ALONE = Site((Team("zebra", 8, False, habit("zebra")),), False, "no preemption", has_topology=False, nodes=2)
BORROWING = replace(
    ALONE,
    teams=(Team("zebra", 4, False, habit("zebra")), Team("okapi", 8, False, habit("okapi", per_day=1))),
    has_cohort=True,
    nodes=3,
)


def history_of(usual, altered, factor, during=ALL_OF_THE_LATER_WEEK, burst=()):
    return played(Plan(usual, altered, during, "", factor, burst), ZEBRA, seed=1)
