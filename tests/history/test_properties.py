"""Random clusters, checked against a count made second by second that shares no code with the accounting."""

import random
from collections import Counter
from datetime import UTC, datetime
from itertools import pairwise
from math import ceil

import pytest
from django.db import transaction

from dashboard import models
from dashboard.demo.builder import resource_groups
from dashboard.demo.playback import Playback
from dashboard.demo.workload import Family, made_up_jobs, pods
from dashboard.history import recorder
from dashboard.history.figures import Only, evidence_for, figures
from dashboard.history.recorder import Additions
from dashboard.history.rollup import roll_up
from dashboard.records.periods import DAY, HOUR, Period, moment, pieces
from dashboard.records.tally import GROUPINGS, SUMS, total_of
from integrations.activity import epoch
from integrations.kueue.api import CLUSTER_QUEUES
from integrations.kueue.simulation.records import Change
from integrations.kueue.simulation.simulator import Simulator
from integrations.report import Report, Summary
from tests.clusters import GPU, cluster, report_of, state_of

START = epoch(datetime(2026, 1, 30, 21, 17, 3, tzinfo=UTC))  # so that a month ends
END = START + 3 * DAY
SEEDS = range(4)


def random_quotas(rng, flavors):
    return {flavor: {GPU: rng.randint(4, 12), "memory": "1Ti"} for flavor in flavors}


def random_family(rng, namespace, name, **spec):
    size = rng.randint(1, 4)
    return Family(
        namespace=namespace,
        name=name,
        pod_sets=pods(size, {GPU: 1, "memory": "3Gi"}, **spec),
        per_day=2 if spec else rng.uniform(10, 40) / size,
        median_hours=rng.uniform(1, 4),
        spread=1,
        priority=rng.randint(0, 1),
        patience_hours=3 if spec else 40,
    )


def random_cluster(rng):
    """Three teams in a cohort: their set-up, their flavors, and the jobs that they submit."""
    builder = cluster("a", "b")
    flavors = {f"q{index}": rng.sample(["a", "b"], rng.randint(1, 2)) for index in range(3)}
    families = []
    for index, queue in enumerate(flavors):
        namespace = f"ns{index}"
        builder.namespace(namespace)
        builder.local_queue(namespace, "main", queue)
        builder.cluster_queue(
            queue,
            random_quotas(rng, flavors[queue]),
            cohort="pool",
            queueingStrategy="StrictFIFO" if rng.random() < 0.3 else "BestEffortFIFO",
            preemption={"reclaimWithinCohort": "Any" if rng.random() < 0.7 else "Never"},
        )
        families += [random_family(rng, namespace, "train"), random_family(rng, namespace, "tune")]
        families.append(random_family(rng, namespace, "mistaken", nodeSelector={"model": "c"}))
    return builder, flavors, families


def random_polls(seed, *, outages=False, **playing):
    """(report, activity) for each poll of a random cluster in which quota changes."""
    rng = random.Random(seed)
    builder, flavors, families = random_cluster(rng)
    first = state_of(builder)
    queues = report_of(builder).queues
    queues_at = {}
    changes = []
    for at in sorted({START, END, *(rng.randrange(START, END) for _ in range(14))}):
        if rng.random() < 0.3:
            name = rng.choice(list(flavors))
            spec = builder.find(CLUSTER_QUEUES, name)["spec"]
            spec["resourceGroups"] = resource_groups(random_quotas(rng, flavors[name]))
            changes.append(Change(at, state_of(builder)))
            queues = report_of(builder).queues
        queues_at[at] = [queue for queue in queues if not queue.is_group]
    jobs = made_up_jobs(families, Period(START, END), seed)
    playback = Playback(first, jobs, Simulator(first).run(jobs, changes=changes, until=END).courses, **playing)
    for at, queues in queues_at.items():
        present, activity = playback.poll(at, continuous=not outages or at == END or rng.random() < 0.7)
        yield Report(moment(at), Summary(), present, queues), activity


def record(polls, name="default"):
    cluster = models.Cluster.objects.create(name=name)
    for report, activity in polls:
        Additions(cluster, report, [activity], {}).write()
    return models.History.objects.get(cluster=cluster)


def random_period(rng):
    return Period(*sorted(rng.sample(range(START - HOUR, END + HOUR), 2)))


def assert_same(one, other):
    assert {key for key, total in one.items() if total != type(total)(cohort=total.cohort)} <= other.keys()
    for key, total in other.items():
        for name in (*SUMS, "peak", "still_waiting", "causes"):
            assert getattr(one[key], name) == pytest.approx(getattr(total, name)), (key, name)
        assert (one[key].levels, one[key].waits) == (total.levels, total.waits), key


class CountBySecond:
    """The GPU figures of a period, from a walk through every second up to its end."""

    def __init__(self, polls, period):
        self.expected = Counter()  # by queue and figure
        self.levels = {}  # by queue and flavor, what was reserved in each second
        self._latest = {}  # each job's latest version
        self._started = set()
        self._reserved = Counter()
        self._nominal = {}

        sightings_at = {}
        for _, activity in polls:
            for sighting in activity.between:
                sightings_at.setdefault(sighting.written_at, []).append(sighting)
        queues_at = {activity.at: report.queues for report, activity in polls}
        for second in range(START, period.end):
            for sighting in sightings_at.get(second, ()):
                self._apply(sighting, is_in_period=second >= period.start)
            for queue in queues_at.get(second, ()):
                self._set_quota(queue)
            if second >= period.start:
                self._count_second()
        for sighting in self._latest.values():
            self.expected[sighting.queue, "still_waiting"] += not (sighting.holds or sighting.deleted_at)

    def _apply(self, sighting, *, is_in_period):
        before = self._latest.get(sighting.key)
        self._latest[sighting.key] = sighting
        for sign, version in ((-1, before), (1, sighting)):
            if version and version.holds and version.finished_at is None:
                self._reserved[version.queue, version.holds[0].flavor] += sign * version.requests[GPU]
        if is_in_period:
            had_not_started = sighting.key not in self._started
            self.expected[sighting.queue, "started"] += bool(sighting.holds) and had_not_started
            self.expected[sighting.queue, "abandoned"] += bool(sighting.deleted_at) and had_not_started
            self.expected[sighting.queue, "preemptions"] += sighting.preemptions - (before.preemptions if before else 0)
        if sighting.holds:
            self._started.add(sighting.key)

    def _set_quota(self, queue):
        self._nominal |= {(queue.name, quota.flavor): quota.nominal for quota in queue.quotas if quota.resource == GPU}

    def _count_second(self):
        for (queue, flavor), nominal in self._nominal.items():
            reserved = self._reserved[queue, flavor]
            self.levels.setdefault((queue, flavor), []).append(reserved)
            self.expected[queue, "borrowed"] += max(0, reserved - nominal)
            self.expected[queue, "unused"] += max(0, nominal - reserved)


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_figures_equal_a_count_of_every_second(db, seed):
    polls = list(random_polls(seed))
    period = Period(START + 30 * HOUR + 7, START + 40 * HOUR + 1)
    count = CountBySecond(polls, period)

    [totals] = figures(record(polls), "queue", period, Only(resource={GPU}))

    for (queue, name), value in count.expected.items():
        assert getattr(total_of(total for key, total in totals.items() if key.queue == queue), name) == value, name
    for key, total in totals.items():
        levels = sorted(count.levels.get((key.queue, key.flavor), [0]))
        assert (total.reserved, total.peak) == (sum(levels), levels[-1])
        assert total.high_level(period.seconds) == levels[ceil(len(levels) * 95 / 100) - 1]
    assert sum(total.borrowed + total.started for total in totals.values()) > 0


def assert_other_readings_agree(history, by, period, step, expected):
    """The same figures come from the database's own sums, and from adding up the period's steps."""
    [summed] = figures(history, by, period, Only(), detail=False)
    steps = figures(history, by, period.edges(step), Only())
    for key, total in expected.items():
        joined = total_of(tallies[key] for tallies in steps if key in tallies)
        for name in (*SUMS, "peak"):
            assert getattr(joined, name) == pytest.approx(getattr(total, name))
            assert getattr(summed[key], name) == pytest.approx(getattr(total, name))
        assert summed[key].still_waiting == total.still_waiting


def assert_groupings_balance(by_queue, by_namespace, by_flavor):
    for total in (*by_queue.values(), *by_flavor.values()):
        assert total.reserved == pytest.approx(total.nominal - total.unused + total.borrowed)
    for key, total in by_queue.items():
        of_namespaces = total_of(
            part
            for part_key, part in by_namespace.items()
            if (part_key.queue, part_key.flavor, part_key.resource) == (key.queue, key.flavor, key.resource)
        )
        for name in ("reserved", "started", "abandoned", "still_waiting", "preempted", "unmet_quota"):
            assert getattr(of_namespaces, name) == pytest.approx(getattr(total, name))


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_the_totals_balance_through_outages(db, seed, monkeypatch):
    monkeypatch.setattr("dashboard.history.levels.LONGEST_ESTIMATE_SECONDS", 4 * HOUR)
    history = record(random_polls(seed, outages=True))
    rng = random.Random(seed)
    periods = [Period(START - DAY, END + DAY), *(random_period(rng) for _ in range(3))]
    from_intervals = {(period, by): figures(history, by, period, Only())[0] for period in periods for by in GROUPINGS}
    for by, only in (("namespace", Only(namespace={"ns0", "ns2"})), ("queue", Only(queue={"q1"}))):
        assert figures(history, by, periods[0], only) == [dict(only.within(from_intervals[periods[0], by]))]
    roll_up(history)
    assert {"hour", "day", "month"} == set(models.Total.objects.values_list("grain", flat=True))

    for (period, by), expected in from_intervals.items():
        assert_same(figures(history, by, period, Only())[0], expected)  # roll-ups equal the intervals
        assert_other_readings_agree(history, by, period, rng.choice(["day", "week", "month"]), expected)
    for period in periods:
        assert_groupings_balance(
            from_intervals[period, "queue"], from_intervals[period, "namespace"], from_intervals[period, "flavor"]
        )
        evidence = evidence_for(history, period)
        assert evidence.covered(*period) + sum(last - first for first, last in evidence.gaps(*period)) == period.seconds


class KilledError(Exception):
    pass


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_killing_the_poller_at_any_point_and_replaying_changes_nothing(db, seed, monkeypatch):
    polls = list(random_polls(seed, outages=True))
    rng = random.Random(seed)
    calm = record(polls)
    cluster = models.Cluster.objects.create(name="troubled")
    write_rows = recorder.write_rows
    fuse = []  # a countdown of the writes until the kill

    def write_and_die(*arguments, **more):
        write_rows(*arguments, **more)
        if fuse and not fuse.pop():
            raise KilledError

    for module in ("recorder", "rollup"):
        monkeypatch.setattr(f"dashboard.history.{module}.write_rows", write_and_die)
    for report, activity in polls:
        for killed in (True, False, *[False] * (rng.random() < 0.3)):  # and sometimes a whole poll twice
            fuse[:] = range(rng.randint(1, 6)) if killed else ()
            try:
                with transaction.atomic():
                    Additions(cluster, report, [activity], {}).write()
                roll_up(models.History.objects.get(cluster=cluster))
            except KilledError:
                assert killed
    troubled = models.History.objects.get(cluster=cluster)

    for by in GROUPINGS:
        [after_kills] = figures(troubled, by, (START, END), Only())
        [without_kills] = figures(calm, by, (START, END), Only())
        assert_same(after_kills, without_kills)
        assert_same(without_kills, after_kills)


@pytest.mark.parametrize("seed", SEEDS)
def test_pieces_cover_a_period_exactly(seed):
    rng = random.Random(seed)
    for _ in range(200):
        offset = rng.randrange(400 * DAY)
        unit = rng.choice([1, HOUR, DAY])
        start = START + offset // unit * unit
        period = Period(start, start + rng.randint(1, 200 * DAY))
        rolled_until = (start + rng.randrange(250 * DAY)) // HOUR * HOUR

        parts = list(pieces(period, rolled_until))

        assert (parts[0].period.start, parts[-1].period.end) == period
        assert all(earlier.period.end == later.period.start for earlier, later in pairwise(parts))
        assert all(part.period.end <= rolled_until for part in parts if part.grain)
