"""Holders that only seem to last, and free quota that only seems about to be taken."""

import pytest

from dashboard.demo.jobs import owned_by
from dashboard.records.scope import Scope
from dashboard.wording.causes import summary
from integrations.cluster.selectors import HOSTNAME
from integrations.kueue import api, labels
from integrations.kueue.jobs.frameworks import BY_NAME, DEPLOYMENT
from tests.clusters import GPU, NOW, cluster, code_of, job_named, one_team, report_of
from tests.kueue.test_holders import hold_on, serving, unpullable

SHORT = f"couldn't assign flavors to pod set main: insufficient unused quota for {GPU} in flavor a100, 8 more needed"


@pytest.mark.parametrize(
    ("release", "options", "hold"),
    [
        ("v0.19.2", {}, ("wait", None)),
        ("v0.19.2", {"recoveryTimeout": "0s"}, ("admin", "stuck")),
        ("v0.15.0", {"recoveryTimeout": "1h"}, ("wait", None)),
        ("v0.15.0", {}, ("admin", "stuck")),
    ],
)
def test_a_holder_that_does_not_recover_is_stuck_unless_kueue_will_evict_it(release, options, hold):
    c = one_team(release=release, waitForPodsReady={"timeout": "1h", **options})
    holder = unpullable(c, 20)
    holder.workload["status"]["conditions"].append(c.condition("PodsReady", status=False, reason="WaitForRecovery"))
    c.job("vision", "it", {GPU: 1})
    assert hold_on(c) == (*hold, ["holder"])


@pytest.mark.parametrize(("minutes", "hold"), [(1, ("wait", None)), (30, ("admin", "stuck"))])
def test_an_old_holder_is_stuck_only_once_its_pod_has_waited_long(minutes, hold):
    c = one_team()
    unpullable(c, 180).pods[0]["metadata"]["creationTimestamp"] = c.ago(minutes)
    c.job("vision", "it", {GPU: 1})
    assert hold_on(c) == (*hold, ["holder"])


@pytest.mark.parametrize(("minutes", "hold"), [(3, ("wait", None)), (30, ("admin", "stuck"))])
def test_time_spent_on_admission_checks_does_not_make_a_holder_stuck(minutes, hold):
    c = one_team()
    holder = c.admit(c.job("vision", "holder", {GPU: 8}, minutes=180), "a100", minutes=180)
    holder.workload["status"]["conditions"][-1] = c.condition("Admitted", status=True, minutes=minutes)
    c.job("vision", "it", {GPU: 1})
    assert hold_on(c) == (*hold, ["holder"])


@pytest.mark.parametrize("limit", ["activeDeadlineSeconds", "maximumExecutionTimeSeconds"])
def test_a_holder_that_runs_nothing_is_not_stuck_if_a_time_limit_will_stop_it(limit):
    c = one_team()
    holder = unpullable(c, 30)
    limited = holder.owner if limit == "activeDeadlineSeconds" else holder.workload
    limited["spec"][limit] = 3600
    c.job("vision", "it", {GPU: 1})
    assert hold_on(c) == ("wait", None, ["holder"])


def test_a_deadline_does_not_pass_while_the_job_stays_suspended():
    c = one_team()
    holder = c.admit(c.job("vision", "holder", {GPU: 8}, minutes=60), "a100", minutes=60)
    holder.owner["spec"] |= {"activeDeadlineSeconds": 600, "suspend": True}
    c.job("vision", "it", {GPU: 1})
    assert hold_on(c) == ("admin", "stuck", ["holder"])


def with_one_host():
    """Two teams in no cohort, each with ample quota, and one node of 8 GPUs in a topology."""
    c = cluster()
    c.add(api.TOPOLOGIES, "hosts", spec={"levels": [{"nodeLabel": HOSTNAME}]})
    c.flavor("a100", nodeLabels={"model": "a100"}, topologyName="hosts")
    c.node("gpu-0", {GPU: 8}, {"model": "a100"})
    c.team("vision", {"a100": {GPU: 64}}, preemption={"withinClusterQueue": "LowerPriority"})
    c.team("speech", {"a100": {GPU: 64}})
    return c


def serving_on_host(c, gpus, namespace="vision"):
    [replica] = serving(c, gpus, namespace=namespace)
    replica.owner["metadata"]["annotations"][labels.UNCONSTRAINED_TOPOLOGY] = "true"
    return replica


@pytest.mark.parametrize(
    ("gpus", "priority", "hold"),
    [
        pytest.param(4, 0, ("wait", None, []), id="it fits once the job has ended"),
        pytest.param(6, 0, ("wait", "serving", ["api"]), id="it never fits beside the server"),
        pytest.param(6, 5, ("wait", None, []), id="it can preempt the server once the job has ended"),
    ],
)
def test_the_holders_of_a_topologys_nodes_are_followed(gpus, priority, hold):
    c = with_one_host()
    serving_on_host(c, 4)
    c.job("speech", "ends", {GPU: 4}, on="a100")
    c.job("vision", "it", {GPU: gpus}, priority=priority)
    assert job_named(report_of(c), "it").cause == "topology-no-fit"
    assert hold_on(c) == hold


def test_a_stuck_holder_of_nodes_needs_an_admin():
    c = with_one_host()
    unpullable(c, 30)
    c.job("speech", "it", {GPU: 1})
    assert hold_on(c) == ("admin", "stuck", ["holder"])


def test_a_tenant_is_not_told_which_team_outside_its_cohort_holds_the_nodes():
    c = with_one_host()
    serving_on_host(c, 8, "speech")
    c.job("vision", "it", {GPU: 1})
    tenant = Scope(frozenset({"vision"}), names_teams=True)
    text = summary(job_named(report_of(c), "it"), None, tenant, NOW)
    assert "Room that it needs is held by another team's job, serving without end" in text


def test_a_job_that_a_service_owns_still_ends():
    c = one_team()
    launcher = c.add(DEPLOYMENT.resource, "launcher", "vision", spec={})
    c.job("vision", "holder", {GPU: 8}, on="a100").owner["metadata"].update(owned_by(launcher))
    c.job("vision", "it", {GPU: 1})
    assert hold_on(c) == ("wait", None, [])


@pytest.mark.parametrize(("is_for_a_job", "held_for_good"), [(True, None), (False, "serving")])
def test_a_ray_cluster_serves_unless_it_was_made_for_a_job(is_for_a_job, held_for_good):
    c = one_team()
    holder = c.job("vision", "template", {GPU: 8}, on="a100")
    meta = owned_by(c.add(BY_NAME["ray.io/rayjob"].resource, "tune", "vision", spec={})) if is_for_a_job else {}
    ray = c.add(BY_NAME["ray.io/raycluster"].resource, "ray", "vision", meta=meta, spec={})
    for item in (holder.workload, *holder.pods):
        item["metadata"].update(owned_by(ray))
    c.job("vision", "it", {GPU: 1})
    assert hold_on(c)[1] == held_for_good


@pytest.mark.parametrize(
    ("first_says", "codes"),
    [(SHORT, ["unknown/disagrees", "unknown/disagrees"]), ("", ["not-yet-evaluated", "quota-exhausted/taken"])],
)
def test_free_quota_is_not_promised_to_a_job_that_kueue_refuses(first_says, codes):
    c = one_team()
    c.job("vision", "first", {GPU: 8}, minutes=30, says=first_says)
    c.job("vision", "second", {GPU: 8}, says=SHORT)
    assert [code_of(job) for job in report_of(c).jobs] == codes


def test_a_queue_whose_flavor_has_no_name_is_inactive():
    c = cluster("a100")
    c.team("vision", {"": {GPU: 8}})
    c.job("vision", "it", {GPU: 1})
    blocker = job_named(report_of(c), "it").blockers[0]
    assert (blocker.cause, blocker.facts) == ("cluster-queue-inactive", {"name": ""})
