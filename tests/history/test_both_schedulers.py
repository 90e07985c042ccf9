"""A job that passes both Kueue and YuniKorn counts once. Quantities are in CPU-seconds."""

import random
from collections import Counter
from functools import partial

import pytest
from django.test import Client

from dashboard.access.credentials import create_token
from dashboard.demo.yunikorn import REST
from dashboard.history.upkeep import roll_up_all
from integrations.cluster.objects import REPLICA_SETS
from integrations.kueue.multikueue.api import ORIGIN
from tests.dashboard.reading import text
from tests.history.both import KUEUES, YUNIKORNS

pytestmark = pytest.mark.slow

HOUR = 3600


def of_each(totals, figure):
    """Kueue's and YuniKorn's."""
    return tuple(totals.get(queue, {}).get(figure, 0) for queue in (KUEUES, YUNIKORNS))


@pytest.mark.parametrize("by", ["queue", "namespace", "flavor"])
def test_a_running_job_is_charged_to_kueue_alone_before_and_after_it_is_rolled_up(both, admin, by):
    both.run("train", 3)
    both.at(10).poll()
    both.at(3 * HOUR).poll()
    from_intervals = both.cpus(admin, 0, 2 * HOUR, by=by)
    roll_up_all()

    assert both.cpus(admin, 0, 2 * HOUR, by=by) == from_intervals
    kueues, yunikorns = (
        from_intervals[name] for name in (("a100", "YuniKorn") if by == "flavor" else (KUEUES, YUNIKORNS))
    )
    assert (kueues["reserved"], kueues["peak_reserved"], kueues["started"]) == (6 * HOUR, 3, 1)
    assert (yunikorns["reserved"], yunikorns["peak_reserved"], yunikorns["started"]) == (0, 0, 0)
    assert yunikorns["charged_in_kueue"] == 6 * HOUR
    if by != "namespace":
        assert (yunikorns["nominal"], yunikorns["unused"], yunikorns["idle"]) == (8 * HOUR, 8 * HOUR, 2 * HOUR)


def test_the_page_charges_once_and_calls_no_quota_idle_that_was_in_use(both, admin, tenant):
    both.run("train", 3)
    both.at(HOUR).poll()

    assert "That is 3.0 CPUs on average." in text(tenant("vision").get("/capacity/?resource=cpu"))
    assert "most on a100 (5.0) and YuniKorn's queues (1.0)" in text(admin.get("/capacity/?resource=cpu"))
    assert text(admin.get("/capacity/?resource=cpu&by=flavor")).count("other schedulers' pods") == 1
    own = text(admin.get(f"/capacity/?resource=cpu&queue={YUNIKORNS}"))
    assert "Quota that it left unused 1.0 CPU-hours" in own
    assert "3.0 charged in Kueue" in own


def test_a_queue_that_kueues_jobs_keep_above_its_guarantee_is_said_to_borrow(both, admin):
    both.run("train", 7)
    both.at(HOUR).poll()

    shown = text(admin.get(f"/capacity/?resource=cpu&queue={YUNIKORNS}"))
    assert "All of it was in use." in shown
    assert "over its guarantee 100% of the time, with the jobs that Kueue charges" in shown
    assert of_each(both.cpus(admin, 0, HOUR), "borrowed") == (0, 0)


def test_each_part_of_a_wait_is_unmet_demand_of_the_scheduler_that_held_the_job(both, admin):
    [job] = both.deployment("serve", 2, 1)
    both.at(50).poll()
    both.at(100).admit(job)
    both.at(150).poll()
    both.at(300).place(*job.pods)
    both.at(400).poll()

    assert of_each(both.cpus(admin, 0, 60), "still_waiting") == (1, 0)
    assert of_each(both.cpus(admin, 0, 200), "still_waiting") == (0, 1)
    whole = both.cpus(admin, 0, 400)
    assert of_each(whole, "unmet") == (2 * 100, 2 * 200)
    assert of_each(whole, "reserved") == (2 * 300, 0)
    assert of_each(whole, "started") == (1, 0)
    waits = {row["cluster_queue"]: row["wait_p50_seconds"] for row in both.rows(admin, 0, 400, resource="cpu")}
    assert (waits[KUEUES], waits[YUNIKORNS]) == ("100", "")


@pytest.mark.parametrize(("admitted", "started", "abandoned"), [(False, 0, 1), (True, 1, 0)])
def test_a_job_that_is_deleted_before_it_runs_has_the_one_outcome_that_kueue_saw(
    both, admin, admitted, started, abandoned
):
    [job] = both.deployment("serve", 2, 1)
    if admitted:
        both.admit(job)
    both.at(50).poll()
    both.at(60).remove(job.workload, job.owner)
    for second in (100, 110):
        both.at(second).poll()

    whole = both.cpus(admin, 0, 110)
    assert (of_each(whole, "started"), of_each(whole, "abandoned")) == ((started, 0), (abandoned, 0))


def test_pods_that_outlive_their_workload_are_charged_to_yunikorn_from_then(both, admin):
    job = both.run("train", 3)
    both.at(2000).poll()
    job.workload["metadata"]["deletionTimestamp"] = both.at(2100).c.ago(0)
    both.remove(job.workload)
    both.at(2200).poll()
    both.at(5000).stop(*job.pods)
    both.at(6000).poll()

    assert of_each(both.cpus(admin, 0, 6000), "reserved") == (3 * 2100, 3 * 2900)


def test_a_pod_that_is_placed_long_after_its_workload_went_is_no_second_start(both, admin):
    job = both.admit(both.submit("train", 3))
    both.at(10).poll()
    both.remove(job.workload)
    for second in (20, 2000):
        both.at(second).poll()
    both.at(2100).place(*job.pods)
    for second in (2110, 2120):
        both.at(second).poll()

    assert of_each(both.cpus(admin, 0, 2120), "started") == (1, 0)


def test_a_deployments_unmanaged_pod_is_charged_while_its_managed_one_waits(both, admin):
    [job] = both.deployment("serve", 2, 1)
    both.place(both.pod("serve-old", {"cpu": 2}, both.c.find(REPLICA_SETS, "serve-7d9c5b", "vision")))
    both.admit(job)
    both.at(100).poll()
    both.at(200).place(*job.pods)
    both.at(300).poll()

    assert of_each(both.cpus(admin, 0, 300), "reserved") == (2 * 300, 2 * 300)


def test_a_workload_that_outlives_its_pod_still_stands_for_the_time_that_it_ran(both, admin):
    first, second = map(both.admit, both.deployment("serve", 2, 2))
    both.place(*first.pods, *second.pods)
    both.at(100).poll()
    both.at(200).stop(*first.pods)
    both.poll()
    both.at(210).remove(first.owner)
    both.at(300).poll()

    assert of_each(both.cpus(admin, 0, 300), "reserved") == (4 * 300, 0)


def test_a_pod_group_is_one_job_on_the_overview(both, admin):
    both.pod_group("ring", 1, 3)
    both.at(10).poll()

    assert admin.get("/").context["totals"].waiting == 1


def test_metrics_count_a_job_that_waits_under_both_once(both):
    both.deployment("serve", 2, 1)
    both.at(10).poll()

    lines = Client(headers={"Authorization": f"Bearer {create_token(None, 1, role='admin')}"}).get("/metrics").text
    for name, total in (("waiting_jobs", 1), ("waiting_resources", 2)):
        samples = [line for line in lines.splitlines() if line.startswith(f"queuesight_{name}")]
        assert sum(float(line.rpartition(" ")[2]) for line in samples) == total


def test_a_later_job_of_the_same_name_that_kueue_never_had_counts_under_yunikorn(both, admin):
    job = both.run("train", 3)
    both.at(100).complete(job)
    both.poll()
    both.remove(job.workload, job.owner, *job.pods)
    both.at(110).poll()
    again = both.at(200).y.job("vision", "train", {"cpu": 1}, queue=YUNIKORNS, on="n1", minutes=0)
    again.owner["metadata"]["uid"] = again.pods[0]["metadata"]["ownerReferences"][0]["uid"] = "again"
    both.at(300).poll()

    whole = both.cpus(admin, 0, 300)
    assert (of_each(whole, "reserved"), of_each(whole, "started")) == ((300, 100), (1, 1))


def test_a_multikueue_copys_wait_and_start_are_left_to_its_manager(both, admin):
    job = both.submit("train", 3)
    job.workload["metadata"]["labels"][ORIGIN] = "multikueue"
    both.place(*both.at(100).admit(job).pods)
    both.at(200).poll()

    whole = both.cpus(admin, 0, 200)
    assert [of_each(whole, figure) for figure in ("reserved", "unmet", "started")] == [(300, 0), (0, 0), (0, 0)]


@pytest.mark.parametrize("unreadable", ["/workloads", "/pods", REST])
def test_a_job_that_starts_and_ends_while_one_scheduler_is_unreadable_is_charged_once(both, admin, unreadable):
    both.at(10).poll()
    both.api.intercept = lambda path, *_: (503, {"message": "away"}) if unreadable in path else None
    job = both.at(100).run("train", 3)
    both.at(1000).poll()
    both.at(2000).complete(job)
    both.at(4000).poll()
    both.api.intercept = lambda *_: None
    both.at(4100).poll()

    whole = both.cpus(admin, 0, 4100)
    assert (of_each(whole, "reserved"), of_each(whole, "started")) == ((3 * 1900, 0), (1, 0))


def test_once_kueue_is_uninstalled_yunikorn_is_charged_for_what_still_runs(both, admin):
    both.run("train", 3)
    both.at(100).poll()
    both.c._has_kueue = False
    for second in (101, 102, 1000):
        both.at(second).poll()

    kueues, yunikorns = of_each(both.cpus(admin, 0, 1000), "reserved")
    assert (kueues + yunikorns, kueues <= 3 * 102) == (3 * 1000, True)


def test_a_cluster_with_one_scheduler_has_no_further_columns(stage, admin):
    stage.at(10).poll()
    header = ",".join(stage.rows(admin, 0, 10)[0])
    assert ",unmet_short_hours,unmet_too_big_hours,used_hours,measured_hours,cost,currency," in header


class Plot:
    """Random jobs of every shape, with what each should be charged, worked out from its own times."""

    def __init__(self, both, seed):
        self.both = both
        self.rng = random.Random(seed)
        self.steps = []
        self.expected = Counter()
        self.charges = []  # the start, end and CPUs of each charge
        for index in range(7):
            self.rng.choice([self.job, self.job, self.deployment, self.group, self.bare_pod])(f"j{index}")

    def times(self, count):
        """Sometimes so close that all fall between two polls."""
        start = self.rng.randrange(1, 2 * HOUR)
        return sorted(self.rng.sample(range(start, start + self.rng.choice([30, HOUR])), count))

    def charge(self, queue, start, end, cpus):
        self.expected[queue, "reserved"] += (end - start) * cpus
        self.charges.append((start, end, cpus))

    def through_both(self, get, cpus, admitted, placed, ended, *, may_outlive=True):
        """With `may_outlive`, its Workload may end before its pods do."""
        released = self.rng.choice([ended, self.rng.randint(placed, ended)]) if may_outlive else ended
        self.steps += [
            (admitted, lambda: self.both.admit(get())),
            (placed, lambda: self.both.place(*get().pods)),
            (released, lambda: self.both.finish(get())),
            (ended, lambda: self.both.stop(*get().pods)),
        ]
        self.charge(KUEUES, admitted, released, cpus)
        self.charge(YUNIKORNS, released, ended, cpus)
        self.expected[KUEUES, "started"] += 1
        self.steps += [(placed, "poll")] if released < ended else []  # YuniKorn has no watch

    def job(self, name, make=None):
        cpus = self.rng.randint(1, 3)
        pods = self.rng.randint(1, 3)
        made = []
        created, admitted, placed, ended = self.times(4)
        self.steps.append((created, lambda: made.append((make or self.both.submit)(name, cpus, pods))))
        self.through_both(lambda: made[0], cpus * pods, admitted, placed, ended)
        self.expected[KUEUES, "unmet"] += (admitted - created) * cpus * pods

    def group(self, name):
        self.job(name, self.both.pod_group)

    def deployment(self, name):
        """Each replica is seen to start and to end. Only the last to be placed may outlive its Workload."""
        cpus = self.rng.randint(1, 3)
        made = []
        created, *times = self.times(7)
        self.steps.append((created, lambda: made.extend(self.both.deployment(name, cpus, 2))))
        for index, (admitted, placed, ended) in enumerate((times[0::2], times[1::2])):
            self.through_both(partial(made.__getitem__, index), cpus, admitted, placed, ended, may_outlive=index == 1)
            self.steps += [(placed, "poll"), (ended, "poll")]
            self.expected[KUEUES, "unmet"] += (admitted - created) * cpus

    def bare_pod(self, name):
        cpus = self.rng.randint(1, 3)
        made = []
        created, placed, ended = self.times(3)
        self.steps += [
            (created, lambda: made.append(self.both.pod(name, {"cpu": cpus}))),
            (placed, lambda: self.both.place(*made)),
            (ended, lambda: self.both.stop(*made)),
        ]
        self.charge(YUNIKORNS, placed, ended, cpus)
        self.expected[YUNIKORNS, "started"] += 1

    def play(self, until):
        polls = [(second, "poll") for second in (*self.rng.sample(range(until), 6), until)]
        for second, step in sorted(self.steps + polls, key=lambda each: (each[0], each[1] == "poll")):
            self.both.at(second)
            if step == "poll":
                assert self.both.poll()
                roll_up_all()
            else:
                step()


@pytest.mark.parametrize("seed", range(3))
def test_random_jobs_are_charged_what_they_reserved_in_every_grouping(both, admin, seed):
    plot = Plot(both, seed)
    plot.play(until=4 * HOUR)

    by_queue = both.cpus(admin, 0, 4 * HOUR)
    by_namespace = both.cpus(admin, 0, 4 * HOUR, by="namespace")
    by_flavor = both.cpus(admin, 0, 4 * HOUR, by="flavor")
    for figure in ("reserved", "started"):
        assert of_each(by_queue, figure) == (plot.expected[KUEUES, figure], plot.expected[YUNIKORNS, figure])
    assert by_queue[KUEUES]["unmet"] == plot.expected[KUEUES, "unmet"]
    for figure in ("reserved", "started", "abandoned", "unmet", "charged_in_kueue"):
        assert of_each(by_namespace, figure) == of_each(by_queue, figure)
        assert sum(total[figure] for total in by_flavor.values()) == sum(of_each(by_queue, figure))
    for total in by_queue.values():
        assert total["reserved"] == total["nominal"] - total["unused"] + total["borrowed"]
    for start in plot.rng.sample(range(3 * HOUR), 3):
        end = start + plot.rng.randrange(1, HOUR)
        charged = sum(max(0, min(end, last) - max(start, first)) * cpus for first, last, cpus in plot.charges)
        assert sum(of_each(both.cpus(admin, start, end), "reserved")) == charged
