"""From polls, through stored history, to a replay and how far it can be trusted."""

import json

import msgspec
import pytest

from dashboard.models import Cluster, PastJob, Price
from dashboard.records.periods import Period
from dashboard.replay.loading import load_past
from dashboard.replay.replayer import Replayer
from dashboard.replay.set_up import kueue_state, with_change
from dashboard.wording.replays import comparison_rows, limits_words, verdict_words
from integrations.activity import epoch
from integrations.cluster.errors import QueuesightError
from integrations.cluster.manifests import load_manifests
from integrations.kueue import api
from tests.clusters import GPU, schedulers_of
from tests.yunikorn.clusters import yunikorn

pytestmark = pytest.mark.slow

HOUR = 3600


class Replays:
    """The replays of a period of a stage's history. Times are seconds from the stage's start."""

    def __init__(self, stage, start, end):
        self.origin = epoch(stage.start)
        self.past = load_past(Cluster.objects.get(), Period(self.origin + start, self.origin + end))
        self.state = kueue_state(schedulers_of(stage.c))
        self.replayer = Replayer(self.state, self.past)
        self.baseline = self.replayer.baseline
        self.trust = self.replayer.trust

    def under(self, *objects):
        manifests = [load_manifests(msgspec.json.encode(each), "change.json")[0] for each in objects]
        return self.replayer.replay(with_change(self.state, manifests).state)

    def starts(self, replay=None):
        replay = replay or self.baseline
        courses = zip(replay.jobs, replay.simulation.courses, strict=True)
        return {job.name: course.started and course.started - self.origin for job, course in courses}


def with_quota(queue, gpus):
    changed = msgspec.json.decode(msgspec.json.encode({key: queue[key] for key in ("apiVersion", "kind", "spec")}))
    changed["spec"]["resourceGroups"][0]["flavors"][0]["resources"][0]["nominalQuota"] = gpus
    return changed | {"metadata": {"name": queue["metadata"]["name"]}}


def one_after_another(stage):
    """Two jobs that each take all 12 GPUs for an hour. The second waits from 600 s."""
    first = stage.at(0).run("vision", "first", 12)
    second = stage.at(600).submit("speech", "second", 12)
    stage.at(700).poll()
    stage.at(HOUR).finish(first)
    stage.admit(second)
    stage.at(2 * HOUR).finish(second)
    stage.at(3 * HOUR).poll()


def test_a_period_replayed_with_no_change_matches_what_happened_and_more_quota_shortens_waits(stage):
    one_after_another(stage)
    Price.objects.create(
        cluster=Cluster.objects.get(), flavor="a100", resource=GPU, start=0, millionths=2_000_000, currency="EUR"
    )

    replays = Replays(stage, 0, 3 * HOUR)
    bigger = replays.under(with_quota(stage.vision, 20))

    total = replays.baseline.summary.total
    assert replays.trust.actual == replays.trust.replayed
    assert (total.jobs, total.p95_wait, total.used_hours, total.quota_hours, total.cost.amount) == (2, 3000, 24, 36, 48)
    assert ("Cost", "48.00 EUR", "48.00 EUR") in comparison_rows(replays.trust)
    assert (replays.trust.verdict, replays.trust.on_time) == ("too-few", 2)
    assert "People submit differently" in limits_words(replays.trust)[-1]
    assert replays.starts(bigger) == {"first": 0, "second": 600}
    assert (bigger.summary.teams["speech"].p95_wait, bigger.summary.queues["vision"].quota_hours) == (0, 60)
    assert msgspec.json.decode(msgspec.json.encode(replays.trust), type=type(replays.trust)) == replays.trust


def test_jobs_that_run_or_wait_at_the_start_go_on_from_there(stage):
    one_after_another(stage)

    replays = Replays(stage, 1800, 3 * HOUR)
    bigger = replays.under(with_quota(stage.vision, 20))

    total = replays.baseline.summary.total
    assert replays.trust.actual == replays.trust.replayed
    assert (total.jobs, total.used_hours) == (1, 18)
    assert replays.starts(bigger) == {"first": 0, "second": 1800}


def test_a_job_that_does_not_start_counts_with_all_the_time_that_it_waited(stage):
    one_after_another(stage)

    smaller = Replays(stage, 1800, 3 * HOUR).under(with_quota(stage.vision, 1))

    total = smaller.summary.total
    assert (total.still_waiting, total.median_wait) == (1, 3 * HOUR - 600)
    assert [(stuck.cause, stuck.names) for stuck in smaller.stuck] == [("exceeds-capacity", ["second"])]


def test_quota_is_what_it_was_and_a_change_adds_to_that(stage):
    small = stage.at(0).run("vision", "small", 4)
    large = stage.submit("vision", "large", 20)
    stage.at(10).poll()
    stage.at(HOUR).set_quota(stage.vision, 40)
    stage.admit(large)
    stage.at(2 * HOUR).finish(large)
    stage.finish(small)
    stage.at(3 * HOUR).poll()

    replays = Replays(stage, 0, 3 * HOUR)

    assert replays.trust.actual == replays.trust.replayed
    assert replays.trust.quota_changes == 1
    assert replays.starts(replays.under(with_quota(stage.vision, 40 + 11)))["large"] == HOUR
    assert replays.starts(replays.under(with_quota(stage.vision, 40 + 12)))["large"] == 0


def test_a_queue_that_has_been_deleted_since_is_played_as_it_was(stage):
    one_after_another(stage)
    for resource, *name in ((api.CLUSTER_QUEUES, "speech"), (api.LOCAL_QUEUES, "main", "speech")):
        stage.c.items[resource.name].remove(stage.c.find(resource, *name))
    stage.at(4 * HOUR).poll()

    replays = Replays(stage, 0, 2 * HOUR)

    assert replays.trust.actual == replays.trust.replayed
    assert replays.trust.unmodelled == ["deleted-queues"]


def test_unknown_run_times_are_guessed_and_counted(stage):
    done = stage.at(0).run("vision", "train-1", 4)
    stage.run("vision", "endless", 8)
    dropped = stage.at(100).submit("vision", "train-2", 12)
    stage.at(200).poll()
    stage.at(900).finish(done)
    stage.at(1000).delete(dropped)
    stage.at(HOUR).poll()

    replays = Replays(stage, 0, HOUR)
    bigger = replays.under(with_quota(stage.vision, 20))

    seconds = {recorded.job.name: recorded.job.seconds for recorded in replays.past.jobs}
    assert seconds == {"train-1": 900, "endless": 2 * HOUR, "train-2": 900}
    assert (replays.trust.assumed.never_ran, replays.trust.assumed.lower_bound) == (1, 1)
    assert replays.trust.actual == replays.trust.replayed
    assert (replays.baseline.summary.total.gave_up, bigger.summary.total.gave_up) == (1, 0)


def test_a_preemption_is_played_again_and_a_replay_without_it_is_far_off(stage):
    stage.vision["spec"]["preemption"] = {"withinClusterQueue": "LowerPriority"}
    stage.c.find(api.CLUSTER_QUEUES, "speech")["spec"]["cohortName"] = "other"
    victim = stage.at(0).run("vision", "backfill", 8)
    urgent = stage.at(1800).submit("vision", "urgent", 8, priority=100)
    stage.preempt(victim, urgent)
    stage.admit(urgent)
    stage.at(HOUR).finish(urgent)
    stage.admit(victim)
    stage.at(3 * HOUR).finish(victim)
    stage.at(4 * HOUR).poll()

    trust = Replays(stage, 0, 4 * HOUR).trust
    del stage.vision["spec"]["preemption"]
    stage.at(5 * HOUR).poll()
    later = Replays(stage, 0, 4 * HOUR).trust

    assert trust.actual == trust.replayed
    assert (trust.replayed.total.preemptions, trust.replayed.total.lost_hours) == (1, 4)
    assert (later.verdict, later.far_teams) == ("far", ["vision"])
    assert "Do not decide" in verdict_words(later)
    assert later.policy_changes


def test_time_in_a_stopped_queue_is_kept_whatever_the_quota(stage):
    stage.vision["spec"]["stopPolicy"] = "Hold"
    stage.at(0).poll()
    job = stage.at(10).submit("vision", "paused", 4)
    stage.at(20).poll()
    stage.at(HOUR).vision["spec"]["stopPolicy"] = "None"
    stage.admit(job)
    stage.at(2 * HOUR).finish(job)
    stage.vision["spec"]["stopPolicy"] = "Hold"
    stage.submit("vision", "still-paused", 4)
    stage.at(3 * HOUR).poll()

    replays = Replays(stage, 0, 3 * HOUR)

    assert replays.starts() == replays.starts(replays.under(with_quota(stage.vision, 99))) == {"paused": HOUR}
    assert (replays.trust.assumed.held, replays.trust.assumed.always_held) == (1, 1)


def test_older_jobs_are_played_from_their_totals_and_flavor(stage):
    one_after_another(stage)
    for row in PastJob.objects.all():
        row.data = msgspec.json.encode(msgspec.structs.replace(row.record, shape="", local_queue=""))
        row.save()

    replays = Replays(stage, 0, 3 * HOUR)

    assert replays.trust.actual == replays.trust.replayed
    assert {job.flavors for job in replays.replayer.jobs} == {((GPU, "a100"),)}
    assert any("observed flavor: 2 jobs" in sentence for sentence in limits_words(replays.trust))


def test_a_period_with_no_history_says_what_is_stored(stage):
    stage.at(100).poll()

    with pytest.raises(QueuesightError, match="from 2026-03-02T12:00:00Z to 2026-03-02T12:01:40Z"):
        Replays(stage, 200, 300)


def test_limits_are_what_they_were(stage):
    quota = stage.vision["spec"]["resourceGroups"][0]["flavors"][0]["resources"][0]
    quota["borrowingLimit"] = "0"
    stage.at(0).poll()
    job = stage.at(10).submit("vision", "borrower", 12)
    stage.at(20).poll()
    stage.at(HOUR).written(stage.vision)
    del quota["borrowingLimit"]
    stage.admit(job)
    stage.at(HOUR + 10).poll()

    assert Replays(stage, 1, HOUR + 10).starts() == {"borrower": HOUR}


def test_a_gap_is_in_no_figure_and_is_named(stage):
    job = stage.at(0).run("vision", "long", 1)
    stage.at(HOUR).poll()
    stage.at(49 * HOUR).expire_watches()
    stage.at(50 * HOUR).finish(job)
    stage.poll()

    trust = Replays(stage, 0, 50 * HOUR).trust

    assert trust.actual == trust.replayed
    assert trust.replayed.total.used_hours == 2
    assert any("gaps of 2 d" in sentence for sentence in limits_words(trust))


def test_playing_only_the_tree_that_a_change_reaches_gives_the_same_as_playing_all(stage):
    stage.c.team("alone", {"a100": {GPU: 4}})
    stage.at(0).run("alone", "apart", 4)
    one_after_another(stage)
    replays = Replays(stage, 0, 3 * HOUR)
    unused_flavor = {"apiVersion": stage.vision["apiVersion"], "kind": "ResourceFlavor", "metadata": {"name": "new"}}

    part = replays.under(with_quota(stage.vision, 20))
    whole = replays.under(with_quota(stage.vision, 20), unused_flavor)

    apart = [job.name for job in part.jobs].index("apart")
    assert part.simulation.courses[apart] is replays.baseline.simulation.courses[apart]
    assert whole.simulation.courses[apart] is not replays.baseline.simulation.courses[apart]
    assert (part.simulation.courses, part.summary) == (whole.simulation.courses, whole.summary)


def test_yunikorn_is_not_modelled(serve):
    builder = yunikorn({"name": "default", "resources": {"guaranteed": {"vcore": "4"}}}).cluster
    serve(builder)

    with pytest.raises(QueuesightError, match="YuniKorn, which is not modelled"):
        load_past(Cluster.objects.get(), Period(0, 1))
    with pytest.raises(QueuesightError, match="YuniKorn, which is not modelled"):
        kueue_state(schedulers_of(builder))


def test_the_command_compares_a_change_with_the_replay_and_that_with_history(stage, run, tmp_path):
    one_after_another(stage)
    (tmp_path / "more.json").write_bytes(msgspec.json.encode(with_quota(stage.vision, 20)))
    command = ("simulate", "--from", "2026-03-01", "--to", stage.iso(3 * HOUR), "-f", tmp_path / "more.json")

    document = json.loads(run(*command, "-o", "json")[1])
    text = " ".join(run(*command)[1].split())

    trust = document["trust"]
    assert [job["started"] for job in document["jobs"]] == [stage.iso(0), stage.iso(600)]
    assert [each["total"]["p95WaitSeconds"] for each in (trust["actual"], trust["replayed"], document)] == [
        3000,
        3000,
        0,
    ]
    assert trust["from"] == stage.iso(0)
    assert "95th-percentile wait 50 min 50 min 0 s" in text
    assert "speech 1 0 50 min → 0 s" in text


def test_the_export_of_jobs_is_a_trace(stage, admin, run, tmp_path):
    first = stage.at(0).run("vision", "first", 6, pods=2)
    second = stage.at(600).submit("speech", "second", 12)
    dropped = stage.at(700).submit("vision", "dropped", 1)
    stage.at(800).delete(dropped)
    stage.at(HOUR).finish(first)
    stage.admit(second)
    stage.submit("vision", "astray", 1, queue="mian")
    stage.at(3 * HOUR).poll()
    (tmp_path / "jobs.csv").write_bytes(admin.get("/export/jobs.csv").getvalue())
    kinds = (api.FLAVORS, api.CLUSTER_QUEUES, api.LOCAL_QUEUES)
    items = [item for kind in kinds for item in stage.c.items[kind.name]]
    (tmp_path / "all.json").write_bytes(msgspec.json.encode({"apiVersion": "v1", "kind": "List", "items": items}))

    code, out, err = run("simulate", "-f", tmp_path / "all.json", "--trace", tmp_path / "jobs.csv", "-o", "json")

    assert (code, err) == (0, "")
    document = json.loads(out)
    starts = {job["name"]: job["started"] for job in document["jobs"]}
    assert starts == {"first": stage.iso(0), "second": stage.iso(HOUR), "dropped": None, "astray": None}
    assert (document["assumed"]["neverRan"], document["assumed"]["lowerBound"]) == (2, 1)
