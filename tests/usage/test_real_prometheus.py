"""`usage`, and collection beside the polls, against one real Prometheus. Its samples are made up."""

import json
from datetime import timedelta

import pytest

from dashboard.answers.job_accounts import account_of
from dashboard.history.upkeep import roll_up_all
from dashboard.history.use.counting import UseKey
from dashboard.history.use.jobs import present_uses
from dashboard.history.use.totals import use_by_step
from dashboard.models import Cluster, History, HolderPod, JobUse, PastJob, UseProgress, UseTotal
from dashboard.records.periods import HOUR
from dashboard.records.scope import EVERYTHING
from dashboard.sync import collector
from dashboard.sync.collector import collect, collect_all
from integrations.activity import epoch
from integrations.cluster.objects import PODS
from integrations.cluster.recording import save_recording
from integrations.usage.series import Use
from tests.clusters import GPU, NOW
from tests.dashboard.reading import text
from tests.history.stage import Stage
from tests.usage.servers import EMPTY, Front, real_prometheus
from tests.usage.site import ODD_NAME, Site
from tests.yunikorn.clusters import leaf, yunikorn

pytestmark = pytest.mark.slow
MOST_SAMPLES = 5000  # fewer than a day of the site has, so that its queries are split


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Site()
    folder = tmp_path_factory.mktemp("prometheus")
    site.recording = folder / "cluster.json.gz"
    save_recording(site.c.recording(), site.recording)
    with real_prometheus(site.samples, folder, f"--query.max-samples={MOST_SAMPLES}") as site.url:
        site.answers = {}
        yield site


@pytest.fixture
def usage(site, run):
    def ask(selector='site="east"', output="json", recording=site.recording):
        question = selector, output, recording
        if question not in site.answers:
            flags = "--prometheus-url", site.url, "--prometheus-selector", selector, "-o", output
            code, site.answers[question], err = run("usage", "--recording", recording, *flags)
            assert (code, err) == (0, "")
        return json.loads(site.answers[question]) if output == "json" else site.answers[question]

    return ask


def by_name(document):
    return {row["name"]: row for row in document["jobs"]}


@pytest.mark.parametrize(
    ("name", "devices", "busy", "idle_minutes", "unknown"),
    [
        *((way, 2, 0.3, 30, None) for way in ("plain", "exported", "half-exported", "old", "old-scraped")),
        ("new-scraped", 2, 0.3, 30, None),
        (ODD_NAME, 2, 0.3, 30, None),
        ("mig", 2, 0.6, 0, None),
        ("mig-neighbour", 1, 0.01, 120, None),
        ("twice", 2, 0.5, 0, None),
        ("restarted", 1, 0.207, 90, None),
        ("namesake", 1, 0, 20, None),
        ("heir", 1, 0.02, 20, None),
        ("for-days", 1, 0, 1800, None),
        ("spike", 1, 0, 15, None),
        ("at-five", 1, 0.05, 0, None),
        ("after-gap", 1, 0, 25, None),
        ("virtual-a", 1, 0.7, 0, None),
        ("virtual-b", 1, 0, 120, None),
        ("slice-named", 2, 0, 120, None),
        *((f"amd-{index}", 1, 0.25, 60, None) for index in range(3)),
        ("partition-0", 1, 0.4, 0, None),
        ("dra", 1, 0.5, 0, None),
        ("hog", 8, 0.157, 93, None),
        ("serving", 2, 0, 40, None),
        ("partition-1", 1, None, None, "partition"),
        ("slice-unnamed", 1, None, None, "shared"),
        ("unscraped", 1, None, None, "no-samples"),
        ("garbage", 2, None, None, "no-samples"),
        ("unnamed", 1, None, None, "unnamed"),
        ("new", 1, None, None, "starting"),
        ("dra-unnamed", 2, None, None, "claims"),
        ("lost", 1, 0, None, "no-samples"),
        ("half", 2, 0, None, "partly"),
    ],
)
def test_each_job(usage, name, devices, busy, idle_minutes, unknown):
    row = by_name(usage())[name]
    assert (row["devices"], row["unknown"]) == (devices, unknown)
    assert row["busy"] == pytest.approx(busy, abs=0.008)
    assert row["idleSeconds"] == (idle_minutes and pytest.approx(idle_minutes * 60, abs=61))


def test_only_running_pods_with_gpus_count_and_under_their_top_level_object(usage):
    rows = by_name(usage())
    assert not rows.keys() & {"done", "pulling", "network", "dra-network", "next", "serving-1-a"}
    assert [rows[name]["kind"] for name in ("serving", "hog", "plain")] == ["Deployment", "Job", "Pod"]


def test_shared_gpus_say_so_but_one_that_changed_hands_does_not(usage):
    shared = {name for name, row in by_name(usage()).items() if row["shared"]}
    assert shared == {"virtual-a", "virtual-b", "slice-named", "slice-unnamed", "partition-0"}


def test_memory_counts_each_device_once(usage):
    rows = by_name(usage())
    figures = [(rows[name]["memoryBytes"], rows[name]["memoryTotalBytes"]) for name in ("plain", "amd-1", "old")]
    assert figures == [(2 * 2**30, 8 * 2**30), (2 * 2**30, None), (None, None)]


def test_the_text_ranks_by_idle_gpu_hours_and_says_who_would_start(usage):
    first, second = [line.split() for line in usage(output="text").splitlines() if line.startswith("lab/")][:2]
    assert first[0] == "lab/for-days"
    assert second[:3] == ["lab/hog", "8", "15%"]
    assert second[-3:] == ["12.5", "ada", "next"]
    assert by_name(usage())["hog"]["ifEnded"]["starts"] == ["lab/next"]


def test_without_a_selector_another_clusters_pod_of_the_same_name_is_never_mixed_in(usage):
    document = usage('site=~"east|west"')
    rows = by_name(document)
    assert rows["at-five"]["busy"] == 0.05  # its samples name its node
    assert (rows["restarted"]["idleSeconds"], rows["restarted"]["unknown"]) == (None, "ambiguous")
    assert any("--prometheus-selector" in note for note in document["notes"])


@pytest.mark.parametrize(("selector", "advice"), [("site=nowhere", "no samples"), ("{site='nameless'}", "name no pod")])
def test_no_samples_and_samples_without_pods_are_unknown_and_told_apart(usage, selector, advice):
    document = usage(selector)
    assert {(row["busy"], row["idleSeconds"]) for row in document["jobs"]} == {(None, None)}
    [note] = document["notes"]
    assert advice in note


def test_yunikorns_pods_are_measured_alike(usage, tmp_path):
    y = yunikorn(leaf("default"))
    y.cluster.namespace("lab")
    spec = {"schedulerName": "yunikorn", "nodeName": "n1"}
    spec["containers"] = [{"name": "main", "resources": {"requests": {GPU: "2"}}}]
    y.cluster.add(PODS, "plain", "lab", minutes=120, spec=spec, status={"phase": "Running"})
    save_recording(y.cluster.recording(), tmp_path / "yunikorn.json.gz")
    [row] = usage(recording=tmp_path / "yunikorn.json.gz")["jobs"]
    assert (row["name"], row["devices"], row["busy"]) == ("plain", 2, pytest.approx(0.3, abs=0.008))


@pytest.fixture
def stage(site, serve, monkeypatch, settings):
    """From nine hours ago, `train` holds 4 GPUs. They are half busy for six hours, and then idle."""
    settings.SESSION_COOKIE_AGE = 10**8
    with Front(site.url) as front:
        options = {**settings.CLUSTERS["default"], "prometheus_url": front.url, "prometheus_selector": "site=stage"}
        settings.CLUSTERS = {"default": options}
        stage = Stage(serve, monkeypatch, NOW - timedelta(hours=9))
        stage.front = front
        stage.train = stage.run("vision", "train", 4)
        step(stage, 0)
        yield stage


def step(stage, hours):
    assert stage.at(round(hours * HOUR)).poll()
    collect_all()
    roll_up_all()


def hours_by_queue(stage):
    start = epoch(stage.start)
    [uses] = use_by_step(History.objects.get(), [start, start + 10 * HOUR], ["queue"])
    return {key.queue: pytest.approx(use.times(1 / HOUR)) for key, use in uses.items()}


def present(scope=EVERYTHING):
    return {use.ref.name: use for use in present_uses(Cluster.objects.get(), scope)}


def test_until_the_first_turn_has_stored_its_rows_nobody_is_told_that_no_job_has_a_gpu(stage, admin, monkeypatch):
    UseProgress.objects.all().delete()
    JobUse.objects.all().delete()
    said = []
    monkeypatch.setattr(collector._Turn, "_catch_up", lambda _: said.append(admin.get("/api/v1/usage").json()))
    step(stage, 0.1)
    said.append(admin.get("/api/v1/usage").json())
    assert [(len(page["results"]), page["unmeasured"]) for page in said] == [(0, ["default"]), (1, [])]


def test_a_turn_asks_as_much_whatever_the_jobs_and_a_poll_asks_nothing(stage):
    step(stage, 0.1)
    counts = []
    for hours, jobs in ((0.2, 0), (0.3, 30)):
        for index in range(jobs):
            stage.run("speech", f"job-{index}", 1)
        stage.front.requests.clear()
        stage.at(hours * HOUR).poll()
        assert stage.front.requests == []
        collect("default")
        collect("default")  # which is not due
        counts.append(len(stage.front.requests))
    assert counts == [5, 5]
    assert not any("job-" in fields["query"] or "train" in fields["query"] for fields, _ in stage.front.requests)
    assert len(present()) == 31


@pytest.mark.parametrize(
    ("reply", "said"), [((503, b"", {}), "answered 503"), ((200, EMPTY, {}), "has no samples")], ids=["down", "blank"]
)
def test_a_gap_is_named_and_then_filled_although_it_was_rolled_up_and_its_pods_have_gone(stage, admin, reply, said):
    step(stage, 0.5)
    stage.front.intercept = lambda _: reply
    step(stage, 1)
    short = stage.run("speech", "short", 1)
    step(stage, 1.5)
    stage.at(2 * HOUR).delete(short)
    step(stage, 2)
    step(stage, 7)
    assert said in text(admin.get("/health/"))
    assert present()["train"].idle_seconds is None
    assert UseProgress.objects.get().rolled_until == epoch(stage.start) + 6 * HOUR
    assert hours_by_queue(stage).keys() == {"vision"}

    stage.front.intercept = lambda _: None
    step(stage, 8.5)
    assert said not in text(admin.get("/health/"))
    assert hours_by_queue(stage) == {"vision": Use(34, 12), "speech": Use(1, 1)}
    assert UseTotal.objects.filter(queue="speech").count() == 1
    assert present()["train"].idle_seconds == 2.5 * HOUR
    uses = [account_of(EVERYTHING, Cluster.objects.get(), row).use for row in PastJob.objects.all()]
    assert sorted(use for use in uses if use.measured) == [Use(HOUR, HOUR), Use(34 * HOUR, 12 * HOUR)]
    assert HolderPod.objects.count() == 1


def test_an_old_stretch_that_cannot_be_read_holds_up_neither_the_present_nor_what_followed_it(
    stage, admin, monkeypatch
):
    monkeypatch.setattr(collector, "POINTS_IN_A_QUERY", 1)  # an hour at a time
    stage.front.intercept = lambda _: (503, b"", {})
    step(stage, 6)
    stage.front.intercept = lambda fields: (
        (500, b"", {}) if int(fields["end"]) < epoch(stage.start) + 3 * HOUR else None
    )
    step(stage, 7 - 5 / 60)
    assert "answered 500" in text(admin.get("/health/"))
    assert present()["train"].idle_seconds == 55 * 60
    assert hours_by_queue(stage) == {"vision": Use(20, 8 + 1 / 6)}  # from 2 h on, and the first 5 min


def test_stored_use_outlives_prometheuss_retention_and_the_job(stage, settings):
    settings.HISTORY_DAYS = 2
    step(stage, 4)
    stage.finish(stage.train)
    stage.train.pods[0]["status"] = {"phase": "Succeeded", "conditions": [stage.c.condition("Ready", False, minutes=0)]}
    stage.front.intercept = lambda _: (200, EMPTY, {})
    stage.poll()
    assert present() == {}
    step(stage, 4.01)
    step(stage, 24 * 4)
    day = epoch(stage.start) - 3 * HOUR
    [uses] = use_by_step(History.objects.get(), [day, day + 24 * HOUR], ["namespace", "flavor"])
    assert uses == {UseKey(namespace="vision", flavor="a100"): Use(16 * HOUR, 8 * HOUR)}
    assert set(UseTotal.objects.values_list("grain", flat=True)) == {"day"}
    assert not HolderPod.objects.exists()
