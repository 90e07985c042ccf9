"""The action plan: what it proposes, in which order, and what it promises."""

from datetime import UTC, datetime, timedelta

import pytest

from dashboard.demo.cluster import build
from integrations import changes
from integrations.cluster.objects import NODES
from integrations.kueue import api, labels
from integrations.kueue.jobs.frameworks import JOB
from integrations.report import Ref
from integrations.triage import Excess, Wishes, outcome_of
from tests.clusters import GPU, cluster, schedulers_of
from tests.kueue.fixes import names
from tests.multikueue.fleet import Fleet
from tests.yunikorn.clusters import leaf, schedulers, yunikorn


def plan_of(builder, seconds=20, **wishes):
    model = schedulers_of(builder)
    return model.triage(model.analyse(), Wishes(**{key: frozenset(refs) for key, refs in wishes.items()}), seconds)


def steps(plan):
    return [(type(action.change), names(action.starts)) for action in plan.actions]


def raised(action):
    [quota] = action.change.amounts
    return action.change.field, quota.before, quota.after


def site(gpus=64, **config):
    builder = cluster("a100", **config)
    builder.node("gpu-1", {GPU: gpus}, {"model": "a100"})
    return builder


def sweep(builder, team, count, gpus=2, **how):
    return [builder.job(team, f"{team}-{index}", {GPU: gpus}, minutes=30 - index, **how) for index in range(count)]


def full_team(builder, name="vision", quota=4, **spec):
    builder.team(name, {"a100": {GPU: quota}}, **spec)
    return builder.job(name, f"{name}-runs", {GPU: 4}, on="a100", minutes=60)


def orphan(builder, team, gpus):
    job = builder.job(team, "gone", {GPU: gpus}, minutes=60)
    builder.admit(job, "a100", minutes=60)
    builder.items[JOB.resource.name].remove(job.owner)


def test_a_sweep_gets_one_raise_which_is_the_least_that_fills_the_nodes():
    builder = site(gpus=11)
    full_team(builder)
    sweep(builder, "vision", 5)
    [action] = plan_of(builder).actions
    assert raised(action) == ("nominalQuota", 4, 10)
    assert names(action.starts) == ["vision-0", "vision-1", "vision-2"]
    assert (action.amounts, action.nodes, action.beyond_nodes) == ({GPU: 6}, "free", ())


def test_it_mends_then_frees_then_loosens_and_only_then_raises_quota():
    builder = site()
    full_team(builder, "alone")
    sweep(builder, "alone", 1, gpus=16)
    full_team(builder, "capped", (4, 0), cohort="all")
    builder.team("lender", {"a100": {GPU: 8}}, cohort="all")
    sweep(builder, "capped", 1, gpus=8)
    builder.team("haunted", {"a100": {GPU: 4}})
    orphan(builder, "haunted", 4)
    sweep(builder, "haunted", 1, gpus=4)
    builder.team("stopped", {"a100": {GPU: 4}}, stopPolicy="Hold")
    sweep(builder, "stopped", 1, gpus=1)
    plan = plan_of(builder)
    assert [(action.purpose, names(action.starts)) for action in plan.actions] == [
        ("mend", ["stopped-0"]),
        ("free", ["haunted-0"]),
        ("loosen", ["capped-0"]),
        ("raise", ["alone-0"]),
    ]
    assert raised(plan.actions[2]) == ("borrowingLimit", 0, 8)
    assert not any(action.preempts for action in plan.actions)


def test_idle_quota_is_promised_once():
    builder = site(gpus=12)
    builder.team("lender", {"a100": {GPU: 4}}, cohort="all")
    for team, gpus in (("small", 3), ("large", 4)):
        full_team(builder, team, (4, 0), cohort="all")
        sweep(builder, team, 1, gpus)
    assert steps(plan_of(builder)) == [(changes.RaiseQuota, ["large-0"])]


def test_a_later_command_finds_the_object_as_the_earlier_one_left_it():
    builder = site()
    builder.team("vision", {"gone": {GPU: 0}, "a100": {GPU: 2}})
    sweep(builder, "vision", 2)
    plan = plan_of(builder)
    assert steps(plan) == [(changes.RemoveFlavor, ["vision-0"]), (changes.RaiseQuota, ["vision-1"])]
    assert '"path":"/spec/resourceGroups/0/flavors/0/name","value":"a100"' in plan.actions[1].command


def test_a_fault_behind_a_fault_is_mended_too():
    builder = site()
    builder.team("vision", {"a100": {GPU: 4}}, stopPolicy="Hold")
    builder.find(api.LOCAL_QUEUES, "main", "vision")["spec"]["stopPolicy"] = "Hold"
    sweep(builder, "vision", 1)
    first, second = plan_of(builder).actions
    assert (first.change.queue.kind, names(first.starts), names(first.unblocks)) == ("LocalQueue", [], ["vision-0"])
    assert (second.change.queue.kind, names(second.starts)) == ("ClusterQueue", ["vision-0"])
    [only] = plan_of(builder, leave_alone=[Ref("", "ClusterQueue", "vision")]).actions
    assert only.change.queue.kind == "LocalQueue"


def test_a_missing_flavor_is_one_root_cause_and_one_action_across_trees():
    builder = site()
    for team in ("speech", "vision"):
        builder.team(team, {"gone": {GPU: 4}})
        sweep(builder, team, 1)
    plan = plan_of(builder)
    assert [(group.root.subject, group.jobs) for group in plan.groups] == [(Ref("", "ResourceFlavor", "gone"), 2)]
    assert steps(plan) == [(changes.CreateFlavor, ["speech-0", "vision-0"])]


def test_a_job_behind_a_head_has_the_heads_root_cause():
    builder = site()
    full_team(builder, quota=(6, 0), cohort="all", queueingStrategy="StrictFIFO")
    builder.team("lender", {"a100": {GPU: 8}}, cohort="all")
    builder.job("vision", "head", {GPU: 4}, minutes=50)
    sweep(builder, "vision", 1)
    plan = plan_of(builder)
    [group] = plan.groups
    assert (group.root.limit, names(group.examples)) == ("borrowing-limit", ["head", "vision-0"])
    assert steps(plan) == [(changes.RaiseQuota, ["head", "vision-0"])]


@pytest.mark.parametrize(("jobs", "who"), [(1, "owner"), (2, "admin")])
@pytest.mark.parametrize("missing", ["queue", "class"])
def test_one_job_with_a_missing_name_is_corrected_and_for_several_the_thing_is_made(missing, jobs, who):
    builder = site()
    builder.team("vision", {"a100": {GPU: 8}})
    builder.priority_class(100, "high")
    for index in range(jobs):
        if missing == "queue":
            builder.job("vision", f"job-{index}", {GPU: 2}, queue="mian")
        else:
            builder.held("vision", f"job-{index}", {GPU: 2})["metadata"]["labels"][labels.PRIORITY_CLASS] = "hihg"
    [action] = plan_of(builder).actions
    assert (action.who, len(action.starts)) == (who, jobs)


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_missing_queue_is_not_pointed_at_another_teams_idle_quota(jobs):
    builder = site(gpus=4)
    full_team(builder)
    builder.node("gpu-2", {GPU: 8}, {"model": "a100"})
    builder.team(
        "speech", {"a100": {GPU: 8}}, namespaceSelector={"matchLabels": {"kubernetes.io/metadata.name": "vision"}}
    )
    sweep(builder, "vision", jobs, queue="mian")
    mend, raise_quota = plan_of(builder).actions
    assert (mend.starts, len(mend.unblocks)) == ((), jobs)
    assert (raise_quota.change.target.name, len(raise_quota.starts)) == ("vision", jobs)


def test_no_raise_admits_jobs_for_which_nodes_have_no_room_to_reach_one_behind_them():
    builder = site(gpus=9)
    full_team(builder)
    sweep(builder, "vision", 3, gpus=4)
    builder.job("vision", "small", {GPU: 1}, minutes=1)
    [action] = plan_of(builder).actions
    assert (names(action.starts)[0], action.lack_nodes) == ("vision-0", ())


def test_quota_beyond_the_available_nodes_is_said_to_be():
    builder = site(gpus=4)
    full_team(builder)
    builder.node("gpu-2", {GPU: 8}, {"model": "a100"})
    builder.find(NODES, "gpu-2")["spec"]["unschedulable"] = True
    sweep(builder, "vision", 3)
    [action] = plan_of(builder).actions
    assert (names(action.lack_nodes), action.nodes) == (["vision-0"], "busy")
    assert action.beyond_nodes == (Excess("a100", GPU, quota=6, on_nodes=4),)


def test_a_job_with_an_admission_check_is_not_promised_a_start():
    builder = site()
    builder.add(api.ADMISSION_CHECKS, "budget", status={"conditions": [builder.condition("Active", status=True)]})
    checks = {"admissionChecks": [{"name": "budget"}]}
    builder.team("vision", {"a100": {GPU: 4}}, stopPolicy="Hold", admissionChecksStrategy=checks)
    sweep(builder, "vision", 1)
    [action] = plan_of(builder).actions
    assert (names(action.starts), names(action.await_checks)) == ([], ["vision-0"])


def test_an_action_names_whom_it_preempts():
    builder = site(gpus=4)
    full_team(builder, preemption={"withinClusterQueue": "LowerPriority"})
    builder.local_queue("vision", "urgent", "vision", stopPolicy="Hold")
    sweep(builder, "vision", 1, gpus=4, queue="urgent", priority=100)
    [action] = plan_of(builder).actions
    assert (names(action.starts), names(action.preempts), action.nodes) == (["vision-0"], ["vision-runs"], "free")


@pytest.mark.parametrize(("jobs", "may_differ"), [(1, False), (2, True)])
def test_victims_are_in_doubt_when_several_jobs_get_in_at_once(jobs, may_differ):
    builder = site(gpus=4)
    full_team(builder, preemption={"withinClusterQueue": "LowerPriority"})
    builder.local_queue("vision", "urgent", "vision", stopPolicy="Hold")
    sweep(builder, "vision", jobs, queue="urgent", priority=100)
    assert plan_of(builder).actions[0].victims_may_differ is may_differ


def test_no_action_gets_the_credit_for_a_job_that_starts_anyway():
    builder = site()
    builder.team("vision", {"a100": {GPU: 2}})
    sweep(builder, "vision", 2)
    assert steps(plan_of(builder)) == [(changes.RaiseQuota, ["vision-1"])]


def test_an_idle_job_is_stopped_only_if_that_starts_another():
    builder = site()
    full_team(builder)
    full_team(builder, "speech")
    sweep(builder, "vision", 2)
    [action] = plan_of(builder, idle=[Ref(team, "Job", f"{team}-runs") for team in ("vision", "speech")]).actions
    assert (action.who, names(action.preempts), len(action.starts)) == ("owner", ["vision-runs"], 2)


def test_nodes_of_a_topology_are_promised_once_across_trees():
    builder = cluster()
    builder.add(api.TOPOLOGIES, "hosts", spec={"levels": [{"nodeLabel": "kubernetes.io/hostname"}]})
    builder.flavor("a100", nodeLabels={"model": "a100"}, topologyName="hosts")
    builder.node("gpu-1", {GPU: 4}, {"model": "a100"})
    for team, gpus in (("speech", 3), ("vision", 4)):
        builder.team(team, {"a100": {GPU: 4}}, stopPolicy="Hold")
        sweep(builder, team, 1, gpus, rack="kubernetes.io/hostname")
    assert [names(action.starts) for action in plan_of(builder).actions] == [["vision-0"], []]


def test_nothing_is_promised_on_quota_that_a_stuck_victim_holds():
    builder = site()
    victim = full_team(builder, quota=6, preemption={"withinClusterQueue": "LowerPriority"})
    builder.preempt(victim, builder.job("vision", "urgent", {GPU: 3}, priority=100), minutes=30)
    builder.local_queue("vision", "paused", "vision", stopPolicy="Hold")
    sweep(builder, "vision", 1, gpus=3, queue="paused")
    plan = plan_of(builder)
    assert not any(action.starts for action in plan.actions)
    assert "not-stopping" in plan.doubts


def test_stuck_pods_that_others_wait_for_are_removed_last_and_with_no_promise():
    builder = site()
    for pod in full_team(builder).pods:
        pod["metadata"]["deletionTimestamp"] = builder.ago(30)
    sweep(builder, "vision", 1)
    builder.team("speech", {"a100": {GPU: 1}}, stopPolicy="Hold")
    sweep(builder, "speech", 1, gpus=1)
    plan = plan_of(builder)
    assert steps(plan) == [(changes.ResumeQueue, ["speech-0"]), (changes.ForceDeletePods, [])]
    assert [action.is_proved for action in plan.actions] == [True, False]
    assert plan.actions[1].change.holder == Ref("vision", "Job", "vision-runs")


def test_out_of_time_it_says_so():
    builder = site()
    full_team(builder)
    sweep(builder, "vision", 1)
    assert plan_of(builder).doubts == ()
    hurried = plan_of(builder, seconds=0)
    assert (hurried.actions, hurried.doubts, len(hurried.groups)) == ((), ("out-of-time",), 1)


def test_nothing_is_promised_under_a_release_that_is_not_modelled():
    builder = site(release="v0.99.0")
    builder.team("vision", {"a100": {GPU: 4}}, stopPolicy="Hold")
    sweep(builder, "vision", 1)
    plan = plan_of(builder)
    assert not any(action.starts for action in plan.actions)
    assert "unmodelled" in plan.doubts


def test_under_yunikorn_it_gives_one_change_and_says_so():
    y = yunikorn(leaf("small", 2), leaf("large", 2), rules=[{"name": "provided"}])
    for queue, waiting in (("small", 1), ("large", 2)):
        y.job("web", f"{queue}-runs", {"cpu": 2}, queue=f"root.{queue}", on="n1")
        y.job("web", f"{queue}-waits", {"cpu": 1}, waiting, queue=f"root.{queue}")
    model = schedulers(y)
    plan = model.triage(model.analyse(), Wishes(), 20)
    assert (len(plan.groups), len(plan.actions), plan.doubts) == (2, 1, ("one-file",))
    assert plan.actions[0].starts


def test_the_demos_plan_has_the_borrowing_limit_that_starts_genomics():
    demo = build(datetime.now(UTC))
    demo.now += timedelta(hours=2)  # a server's demo is built once, and then ages
    plan = plan_of(demo)
    [action] = [action for action in plan.actions if "fold-batch-13" in names(action.starts)]
    assert raised(action) == ("borrowingLimit", 0, 8)
    assert names(action.holds_back) == ["ablation-depth"]
    promised = [ref for action in plan.actions for ref in action.starts]
    assert len(promised) == len(set(promised))
    outcome = outcome_of(plan.actions)
    assert names(outcome.stops) == ["video-diffusion"]
    assert sorted(names(outcome.only_get_quota)) == ["poster-figures", "rocm-kernels"]
    assert (outcome.amounts[GPU], "amd.com/gpu" in outcome.amounts, outcome.holds_back) == (71, False, set())


@pytest.mark.parametrize("order", [1, -1])
def test_the_plan_does_not_depend_on_the_order_in_which_nodes_are_listed(order):
    builder = cluster("a100")
    for name, gpus in [("gpu-1", 1), ("gpu-2", 4)][::order]:
        builder.node(name, {GPU: gpus}, {"model": "a100"})
    builder.team("stopped", {"a100": {GPU: 1}}, stopPolicy="Hold")
    sweep(builder, "stopped", 1, gpus=1)
    builder.team("vision", {"a100": {GPU: 2}})
    sweep(builder, "vision", 1, gpus=4)
    assert [action.nodes for action in plan_of(builder).actions] == ["free", "free"]


def test_quota_of_what_no_node_lists_is_not_said_to_exceed_the_nodes():
    credits = {"input": GPU, "strategy": "Replace", "outputs": {"example.com/credits": "2"}}
    builder = site(resources={"transformations": [credits]})
    builder.team("vision", {"a100": {"example.com/credits": 1}})
    sweep(builder, "vision", 1)
    [action] = plan_of(builder).actions
    assert (raised(action), action.nodes, action.beyond_nodes) == (("nominalQuota", 1, 4), "free", ())


def test_jobs_that_name_no_queue_are_grouped_by_their_namespace():
    builder = site(manageJobsWithoutQueueName=True)
    builder.team("vision", {"a100": {GPU: 4}})
    builder.job("vision", "unlabelled", {GPU: 1}, queue="")
    assert [group.root.subject for group in plan_of(builder).groups] == [Ref("", "Namespace", "vision")]


def test_a_managers_quota_is_not_set_against_its_own_nodes():
    fleet = Fleet()
    fleet.manager.node("own", {GPU: 1}, {"model": "a100"})
    fleet.submit("sent", 32)
    fleet.manager.job("vision", "waits", {GPU: 4}).owner["spec"]["managedBy"] = "kueue.x-k8s.io/multikueue"
    [action] = plan_of(fleet.manager).actions
    assert (names(action.await_checks), action.starts, action.beyond_nodes) == (["waits"], (), ())
