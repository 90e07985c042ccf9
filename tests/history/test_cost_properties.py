"""In random clusters with outages and changes of price, every grouping has the same hours, use and cost."""

import random
from collections import Counter
from itertools import pairwise
from zlib import crc32

import pytest
from msgspec.structs import replace

from dashboard import models
from dashboard.history.accounts import accounts
from dashboard.history.figures import Only, evidence_for, spans_in
from dashboard.history.recorder import Additions
from dashboard.history.rollup import roll_up
from dashboard.history.use.rollup import roll_up_use
from dashboard.records.periods import DAY, HOUR, Period, floor
from dashboard.records.prices import Bill, PriceList, Rate
from tests.clusters import GPU
from tests.history.test_properties import END, START, random_period, random_polls
from tests.usage.stored import store_use

TEAMS = {"ns0": "red", "ns1": "red"}
UNITS = {GPU: 1, "memory": 2**30}


def history_with_people(seed):
    """Jobs from the second day on mostly name a submitter, as if that was when recording them began."""

    def named(job):
        if job.created < START + DAY:
            return job
        return replace(job, submitter=("", "Ada", "bo", "cy")[crc32(job.key.encode()) % 4])

    cluster = models.Cluster.objects.create(name="default")
    for report, activity in random_polls(seed, outages=True, dress=named):
        Additions(cluster, report, [activity], TEAMS).write()
    return models.History.objects.get()


def random_rates(rng):
    """Each flavor's resource has a new price on some days, and none before its first."""
    days = range(floor("day", START), END, DAY)
    return [
        Rate(flavor, resource, day, round(rng.uniform(0.01, 9), 2), rng.choice(["EUR", "EUR", "USD"]))
        for flavor in "ab"
        for resource in UNITS
        for day in rng.sample(days, 2)
    ]


def figures_by_queue(totals):
    """Every figure that must add up, by queue, flavor, resource and its name."""
    figures = Counter()
    for key, total in totals.items():
        bill = total.bill or Bill()
        named = {name: getattr(total, name) for name in ("reserved", "measured", "used", "started", "still_waiting")}
        named["unpriced"] = bill.unpriced
        for kind in ("reserved", "idle", "preempted"):
            named |= {(kind, currency): amount for currency, amount in getattr(bill, kind).amounts.items()}
        figures.update({(key.queue, key.flavor, key.resource, name): value for name, value in named.items()})
    return {name: value for name, value in figures.items() if value > 1e-9}


def cost_of_each_span(history, period, rates):
    """The same cost from a walk through each reservation's days, which shares no code with the pricing."""
    evidence = evidence_for(history, period)
    costs = Counter()
    for span in spans_in(history.cluster_id, period, ["reserved"]):
        for start, end in pairwise(Period(max(span.start, period.start), min(span.end, period.end)).edges("day")):
            for resource, amount in span.amounts.items():
                begun = [rate for rate in rates if rate[:2] == (span.flavor, resource) and rate.start <= start]
                if begun:
                    rate = max(begun, key=lambda rate: rate.start)
                    hours = amount / UNITS[resource] * evidence.covered(start, end) / HOUR
                    costs[span.queue, span.flavor, resource, ("reserved", rate.currency)] += hours * rate.per_hour
    return dict(+costs)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_teams_and_submitters_sum_to_each_queues_hours_use_and_cost(db, seed, monkeypatch):
    monkeypatch.setattr("dashboard.history.levels.LONGEST_ESTIMATE_SECONDS", 6 * HOUR)
    rng = random.Random(seed)
    history = history_with_people(seed)
    rates = random_rates(rng)
    for job in rng.sample(list(models.PastJob.objects.exclude(started=None).order_by("key")), 15):
        store_use(history.cluster, job.key, job.started - HOUR, END, devices=rng.randint(1, 8), busy=rng.random())

    def totals(by, period):
        return accounts(history, by, period, Only(), PriceList(rates))[0]

    periods = [Period(START - 40 * DAY, END), random_period(rng), random_period(rng)]
    expected = {period: figures_by_queue(totals("queue", period)) for period in periods}
    by_submitter = totals("submitter", periods[0])
    roll_up(history)
    roll_up_use(history)

    for period, of_queues in expected.items():
        costs = {key: value for key, value in of_queues.items() if key[-1][0] == "reserved"}
        assert costs == pytest.approx(cost_of_each_span(history, period, rates))
        for by in ("queue", "namespace", "team", "submitter"):
            parts = totals(by, period)
            assert figures_by_queue(parts) == pytest.approx(of_queues), by
            assert all(0 <= total.used <= total.measured <= total.reserved for total in parts.values())
    rolled_up = {key: total.reserved for key, total in totals("submitter", periods[0]).items()}
    assert rolled_up == pytest.approx({key: total.reserved for key, total in by_submitter.items()})
    assert {key.submitter for key in rolled_up} == {"", "ada", "bo", "cy"}
    assert {"used", "unpriced", ("reserved", "EUR"), ("idle", "EUR")} <= {key[-1] for key in expected[periods[0]]}
