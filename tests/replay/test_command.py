"""`queuesight simulate` on a trace and manifests."""

import json
import subprocess
import sys

import pytest
import yaml

from tests.clusters import GPU

HEADER = "namespace,name,queue,submitted,seconds,pods,nvidia.com/gpu,priority"


def manifest(kind, name, spec=None, version="kueue.x-k8s.io/v1beta2", **metadata):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name, **metadata}, "spec": spec or {}}


def team(name, gpus, version="kueue.x-k8s.io/v1beta2", **spec):
    flavors = [{"name": "a100", "resources": [{"name": GPU, "nominalQuota": gpus}]}]
    spec = {"namespaceSelector": {}, "resourceGroups": [{"coveredResources": [GPU], "flavors": flavors}], **spec}
    local_queue = manifest("LocalQueue", "main", {"clusterQueue": name}, version, namespace=name)
    return [manifest("ClusterQueue", name, spec, version), local_queue]


FLAVOR = manifest("ResourceFlavor", "a100")
VISION = [FLAVOR, *team("vision", 8, preemption={"withinClusterQueue": "LowerPriority"})]
PREEMPTION = ("vision,backfill,main,0,3600,1,8,0", "vision,urgent,main,1800,900,2,4,100")


@pytest.fixture
def simulate(run, tmp_path):
    def call(manifests, *rows, header=HEADER, output="json", flags=()):
        (tmp_path / "queues.yaml").write_text(yaml.safe_dump_all(manifests))
        (tmp_path / "trace.csv").write_text("\n".join([header, *rows]))
        code, out, err = run("simulate", "-f", tmp_path, "--trace", tmp_path / "trace.csv", "-o", output, *flags)
        if code:
            assert not out
            return err
        return json.loads(out) if output == "json" else " ".join(out.split())

    return call


def courses(document):
    return {job["name"]: (job["started"], job["finished"], job["preemptions"]) for job in document["jobs"]}


def test_each_job_has_its_course_and_each_team_and_queue_its_figures(simulate):
    document = simulate(VISION, *PREEMPTION)

    [queue] = document["queues"]
    assert courses(document) == {"backfill": (0, 6300, 1), "urgent": (1800, 2700, 0)}
    assert (document["resource"], queue["usedHours"], queue["lostHours"], queue["quotaHours"]) == (GPU, 14, 4, 14)
    assert [(row["team"], row["jobs"], row["preemptions"]) for row in document["teams"]] == [("vision", 2, 1)]
    assert "vision 1 4.0 14.0" in simulate(VISION, *PREEMPTION, output="text")


def test_iso_times_come_back_as_iso_times(simulate):
    document = simulate(VISION, "vision,a,main,2026-03-01T23:30:00Z,3600,1,8,0")

    assert courses(document) == {"a": ("2026-03-01T23:30:00Z", "2026-03-02T00:30:00Z", 0)}


def test_jobs_that_can_never_start_are_listed_and_count_as_the_longest_waits(simulate):
    manifests = [
        *VISION,
        *team("closed", 8, namespaceSelector={"matchLabels": {"team": "other"}}),
        manifest("Namespace", "closed", version="v1"),
        *team("stopped", 8, stopPolicy="Hold"),
        *team("strict", 8, queueingStrategy="StrictFIFO"),
    ]
    rows = [
        "vision,fine,main,0,60,1,1,,0",
        "vision,astray,mian,0,60,1,1,,0",
        "vision,exotic,main,0,60,1,1,1,0",
        "closed,unwelcome,main,0,60,1,1,,0",
        "stopped,paused,main,0,60,1,1,,0",
        "strict,huge,main,0,60,2,8,,0",
        "strict,behind,main,60,60,1,1,,0",
    ]
    header = HEADER.replace(",priority", ",example.com/fpga,priority")

    document = simulate(manifests, *rows, header=header)
    text = simulate(manifests, *rows, header=header, output="text")

    assert {job["name"]: job["cause"] for job in document["jobs"] if job["started"] is None} == {
        "astray": "local-queue-missing",
        "exotic": "resource-not-covered",
        "unwelcome": "namespace-not-allowed",
        "paused": "cluster-queue-stopped",
        "huge": "exceeds-capacity",
        "behind": "behind-head",
    }
    assert (document["total"]["stillWaiting"], document["total"]["p95WaitSeconds"]) == (6, None)
    assert "6 jobs can never start" in text
    assert "strict/huge: It asks for 16 GPUs, which is more than strict could give" in text
    assert "vision/exotic: It asks for example.com/fpga, for which vision has no quota at all." in text


def test_a_list_of_the_older_version_needs_no_namespaces(simulate):
    old = "kueue.x-k8s.io/v1beta1"
    selector = {"matchLabels": {"team": "vision"}}
    items = [
        FLAVOR,
        *team("vision", 4, old, cohort="all", namespaceSelector=selector),
        *team("b", 4, old, cohort="all"),
    ]

    document = simulate([{"apiVersion": "v1", "kind": "List", "items": items}], "vision,borrower,main,5,60,1,8,0")

    assert courses(document) == {"borrower": (5, 65, 0)}
    assert "No Namespace was given for vision" in document["notes"][0]


def test_a_configuration_in_its_config_map_applies(simulate):
    configuration = {
        "apiVersion": "config.kueue.x-k8s.io/v1beta2",
        "kind": "Configuration",
        "resources": {"excludeResourcePrefixes": [GPU]},
    }
    config_map = {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": "kueue-manager-config", "namespace": "kueue-system"},
        "data": {"controller_manager_config.yaml": yaml.safe_dump(configuration)},
    }

    for given in (configuration, config_map):
        assert courses(simulate([*VISION, given], "vision,huge,main,0,60,1,99,0")) == {"huge": (0, 60, 0)}


def test_nodes_limit_a_flavor_with_a_topology(simulate):
    topology = manifest("Topology", "hosts", {"levels": [{"nodeLabel": "kubernetes.io/hostname"}]})
    flavor = manifest("ResourceFlavor", "a100", {"nodeLabels": {"model": "a100"}, "topologyName": "hosts"})
    node = manifest("Node", "n1", version="v1", labels={"model": "a100"}) | {"status": {"allocatable": {GPU: 4}}}
    manifests = [topology, flavor, *team("vision", 8)]
    rows = ("vision,a,main,0,60,1,4,0", "vision,b,main,1,60,1,4,0")

    without_nodes = simulate(manifests, *rows)

    assert courses(simulate([*manifests, node], *rows))["b"] == (60, 120, 0)
    assert (courses(without_nodes)["b"], without_nodes["unmodelled"]) == ((1, 61, 0), ["nodes-unknown"])
    assert "no status.allocatable" in simulate([*manifests, node | {"status": {}}], *rows)


@pytest.mark.parametrize(
    ("manifests", "flags", "message"),
    [
        ([FLAVOR, *team("vision", 8, queueingStrategy="Fastest")], (), "queues.yaml, line 13 (ClusterQueue vision)"),
        ([FLAVOR], (), "no ClusterQueue"),
        ([], (), "There are no manifests"),
        (VISION, ("--from", "2026-03-01"), "--from is for stored history"),
        (VISION, ("--to", "March"), "must be a date like 2026-03-01"),
    ],
)
def test_a_fault_in_the_manifests_or_the_flags_is_an_error(simulate, manifests, flags, message):
    assert message in simulate(manifests, *PREEMPTION, flags=flags)


def test_a_terminal_is_shown_progress_on_standard_error(run, tmp_path, monkeypatch):
    (tmp_path / "queues.yaml").write_text(yaml.safe_dump_all(VISION))
    (tmp_path / "trace.csv").write_text("\n".join([HEADER, *(f"vision,j,main,{at},1,1,1,0" for at in range(600))]))
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")

    _, out, err = run("simulate", "-f", tmp_path, "--trace", tmp_path / "trace.csv", "-o", "json")

    assert len(json.loads(out)["jobs"]) == 600
    assert "Playing jobs" in err
    assert "/600" in err


@pytest.mark.slow
def test_a_trace_is_played_without_django(tmp_path):
    (tmp_path / "queues.yaml").write_text(yaml.safe_dump_all(VISION))
    script = "import sys; sys.modules['django'] = None; from dashboard.cli import main; sys.exit(main())"
    command = [sys.executable, "-c", script, "simulate", "-f", tmp_path, "--trace", "-", "-o", "json"]

    done = subprocess.run(command, input="\n".join([HEADER, *PREEMPTION]), capture_output=True, text=True, check=True)

    assert courses(json.loads(done.stdout))["urgent"] == (1800, 2700, 0)


def test_a_preemption_loop_ends_and_is_reported(simulate):
    """The victim borrows from nearer than its preemptor does, so it is admitted first, and preempted again."""
    policy = {"reclaimWithinCohort": "Any", "borrowWithinCohort": {"policy": "LowerPriority"}}
    manifests = [
        FLAVOR,
        *(manifest("Cohort", name, {"parentName": "top"}) for name in ("near", "far")),
        *team("greedy", 8, cohortName="near", preemption=policy, queueingStrategy="StrictFIFO"),
        *team("lender", 4, cohortName="far"),
        *team("guest", 0, cohortName="near"),
    ]
    rows = ("greedy,first,main,0,300,1,3,1", "guest,victim,main,10,300,1,3,0", "greedy,large,main,20,50,1,8,1")

    document = simulate(manifests, *rows)

    assert document["preemptionLoops"] == [{"at": 20, "jobs": ["guest/victim", "greedy/large"]}]
    assert all(job["finished"] for job in document["jobs"])
    assert "At second 20, guest/victim and greedy/large went round" in simulate(manifests, *rows, output="text")


def test_a_tainted_flavor_is_used_only_by_a_queue_that_has_no_other(simulate):
    taints = [{"key": "spot", "value": "true", "effect": "NoSchedule"}]
    spot = manifest("ResourceFlavor", "spot", {"nodeTaints": taints})
    mixed = team("mixed", 4)
    only = team("only", 4)
    quota = {"name": "spot", "resources": [{"name": GPU, "nominalQuota": 4}]}
    mixed[0]["spec"]["resourceGroups"][0]["flavors"].append(quota)
    only[0]["spec"]["resourceGroups"][0]["flavors"] = [quota]
    rows = ("mixed,a,main,0,60,1,4,0", "mixed,b,main,0,60,1,4,0", "only,c,main,0,60,1,4,0")

    document = simulate([FLAVOR, spot, *mixed, *only], *rows)

    assert [job["started"] for job in document["jobs"]] == [0, 60, 0]
