"""Jobs' hours, use and cost add up to Capacity's."""

import random
from collections import Counter
from urllib.parse import urlencode

import pytest

from dashboard import models
from dashboard.answers.filters import checked_filters
from dashboard.answers.job_accounts import Accountant
from dashboard.answers.job_list import JobList, JobsFilter
from dashboard.history.figures import Only, figures
from dashboard.history.rollup import roll_up
from dashboard.history.upkeep import roll_up_all
from dashboard.history.use.totals import use_by_step
from dashboard.records.periods import DAY, HOUR, floor, iso
from dashboard.records.scope import EVERYTHING
from tests.clusters import GPU
from tests.dashboard.reading import csv_rows
from tests.history.both import KUEUES, YUNIKORNS
from tests.history.test_properties import END, START, random_period, random_polls, record
from tests.usage.stored import store_use

pytestmark = pytest.mark.slow


def jobs_csv(client, stage=None, period=(), **filters):
    times = {"from": stage.iso(period[0]), "to": stage.iso(period[1])} if period else {}
    return csv_rows(client.get(f"/export/jobs.csv?{urlencode(times | filters)}"))


def seconds_by_name(rows, column):
    return {row["name"]: round(float(row[column]) * HOUR) for row in rows}


@pytest.mark.parametrize("seed", range(2))
def test_in_a_random_cluster_with_outages_jobs_sum_to_each_queue_in_any_period(db, seed):
    rng = random.Random(seed)
    history = record(random_polls(seed, outages=True))
    cluster = history.cluster
    repriced_at = floor("day", START) + 2 * DAY
    per_hour = {0: 2, repriced_at: 5}  # flavor `a` has a price for GPUs, and nothing else has any
    for start, amount in per_hour.items():
        price = {"start": start, "millionths": amount * 10**6, "currency": "EUR"}
        models.Price.objects.create(cluster=cluster, flavor="a", resource=GPU, **price)
    for row in rng.sample(list(models.PastJob.objects.exclude(started=None).order_by("key")), 15):
        store_use(cluster, row.key, row.started, row.ended or END, devices=rng.randint(1, 4), busy=rng.random())
    roll_up(history)

    compared = Counter()
    for period in (random_period(rng) for _ in range(4)):
        edges = [period.start, min(max(repriced_at, period.start), period.end), period.end]
        for queue in ("", "q0", "q1"):
            wanted = checked_filters(JobsFilter, {"from": iso(period.start), "to": iso(period.end), "queue": queue})
            jobs = JobList(EVERYTHING, cluster, wanted)
            of_jobs = Counter()
            for account in Accountant(jobs).accounts(jobs.rows()):
                of_jobs.update(account.reserved)
                of_jobs.update(cost=account.cost.amount or 0, used=account.use.used, measured=account.use.measured)

            of_queues = Counter()
            steps = figures(history, "queue", edges, Only(queue={queue} if queue else None))
            for totals, price in zip(steps, per_hour.values(), strict=True):
                for key, total in totals.items():
                    of_queues[key.resource] += total.reserved
                    of_queues["cost"] += total.reserved / HOUR * price * ((key.flavor, key.resource) == ("a", GPU))
            [uses] = use_by_step(history, period, allowed={"queue": [queue]} if queue else {})
            for use in uses.values():
                of_queues.update(used=use.used, measured=use.measured)
            assert dict(+of_jobs) == pytest.approx(dict(+of_queues))
            compared += of_jobs
    assert set(compared) == {GPU, "memory", "cost", "used", "measured"}


def test_a_job_that_moved_is_charged_in_each_queue_for_what_it_had_there(stage, admin):
    stage.c.local_queue("vision", "spare", "speech")
    mover = stage.run("vision", "mover", 2)
    stage.at(100).preempt(mover, stage.submit("vision", "urgent", 8))
    stage.at(150).poll()
    mover.workload["spec"]["queueName"] = "spare"
    stage.at(200).admit(mover)
    stage.at(500).poll()

    for queue, expected in (("vision", {"mover": 200, "urgent": 0}), ("speech", {"mover": 600})):
        assert seconds_by_name(jobs_csv(admin, stage, (0, 500), queue=queue), "gpu_hours") == expected
        assert stage.figures(admin, 0, 500, queue)["reserved"] == expected["mover"]
    assert seconds_by_name(jobs_csv(admin), "gpu_hours") == {"mover": 800, "urgent": 0}


def test_a_job_under_both_schedulers_is_listed_once_with_what_its_pods_took_after_kueue_let_go(both, admin):
    job = both.run("train", 3)
    both.at(100).poll()
    both.finish(job)
    both.at(150).poll()
    both.remove(job.workload)
    both.at(200).stop(*job.pods)
    job.owner["status"] = {"conditions": [{"type": "Complete", "status": "True"}]}
    both.poll()
    both.at(300).poll()

    for period in ((0, 300), (120, 300)):
        capacity = both.cpus(admin, *period)
        [row] = jobs_csv(admin, both, period)
        assert seconds_by_name([row], "cpu_hours") == {"train": sum(each["reserved"] for each in capacity.values())}
        for queue in (KUEUES, YUNIKORNS):
            of_queue = seconds_by_name(jobs_csv(admin, both, period, queue=queue), "cpu_hours")
            assert sum(of_queue.values()) == capacity[queue]["reserved"]
    assert (capacity[KUEUES]["reserved"], capacity[YUNIKORNS]["reserved"]) == (0, 240)


def test_a_period_that_reaches_before_what_is_kept_is_refused_and_a_long_job_is_cut_to_it(stage, admin, settings):
    settings.HISTORY_DAYS = 2
    stage.run("vision", "long", 1)
    stage.at(4 * DAY + 12 * HOUR).poll()
    roll_up_all()

    refused = admin.get(f"/export/jobs.csv?from={stage.iso(0)}")
    assert (refused.status_code, "Jobs are kept from 2026-03-05 on" in refused.text) == (400, True)
    assert admin.get(f"/api/v1/jobs?to={stage.iso(DAY)}").status_code == 400
    assert seconds_by_name(jobs_csv(admin), "gpu_hours") == {"long": 2 * DAY}
