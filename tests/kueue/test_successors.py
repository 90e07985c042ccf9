"""Who would start if a running job ended."""

import pytest

from integrations.kueue import api
from integrations.kueue.whatif import successors as module
from integrations.report import Ref
from integrations.whatif import Successors
from tests.clusters import GPU, cluster, one_team, schedulers_of
from tests.kueue.test_topology import racks
from tests.yunikorn.clusters import leaf, yunikorn


def successors(kueue, name="idle", namespace="vision", kind="Job", seconds=10, **statuses):
    ref = Ref(namespace, kind, name)
    return schedulers_of(kueue, **statuses).successors([ref], seconds)[ref]


def names(refs):
    return [ref.name for ref in refs]


def full_queue(**spec):
    kueue = cluster("a100")
    kueue.team("vision", {"a100": {GPU: 8}}, **spec)
    kueue.job("vision", "idle", {GPU: 4}, on="a100")
    kueue.job("vision", "busy", {GPU: 4}, on="a100", priority=5)
    return kueue


@pytest.mark.parametrize(("strategy", "expected"), [("BestEffortFIFO", ["first", "second"]), ("StrictFIFO", [])])
def test_those_that_fit_start_in_the_queues_order(strategy, expected):
    kueue = full_queue(queueingStrategy=strategy)
    for minutes, (name, gpus) in enumerate([("third", 2), ("second", 1), ("first", 3), ("large", 6)]):
        kueue.job("vision", name, {GPU: gpus}, minutes=10 + minutes)
    answer = successors(kueue)
    assert (names(answer.starts), answer.uncertainty) == (expected, "")


def test_a_job_that_starts_anyway_is_not_put_down_to_it():
    kueue = one_team()
    kueue.job("vision", "idle", {GPU: 4}, on="a100")
    kueue.job("vision", "due", {GPU: 4}, minutes=20)
    kueue.job("vision", "next", {GPU: 4})
    assert names(successors(kueue).starts) == ["next"]


def test_each_job_is_judged_alone_and_a_borrower_in_the_cohort_counts():
    kueue = full_queue(cohort="research")
    kueue.team("speech", {"a100": {GPU: 0}}, cohort="research")
    kueue.job("speech", "small", {GPU: 4})
    kueue.job("speech", "whole", {GPU: 8}, minutes=20)
    refs = [Ref("vision", "Job", "idle"), Ref("vision", "Job", "busy")]
    answers = schedulers_of(kueue).successors(refs, 10)
    assert [answers[ref].starts for ref in refs] == [(Ref("speech", "Job", "small"),)] * 2


def test_a_successor_that_must_also_preempt_says_whom():
    kueue = cluster("a100")
    kueue.team("vision", {"a100": {GPU: 8}}, preemption={"withinClusterQueue": "LowerPriority"})
    kueue.job("vision", "idle", {GPU: 4}, on="a100", priority=100)
    kueue.job("vision", "weak", {GPU: 4}, on="a100")
    kueue.job("vision", "whole", {GPU: 8}, priority=50)
    answer = successors(kueue)
    assert (names(answer.starts), names(answer.preempts)) == (["whole"], ["weak"])


def test_all_of_a_deployments_replicas_go_and_none_succeeds_it():
    kueue = one_team()
    for replica in kueue.deployment("vision", "idle", {GPU: 4}, 3, minutes=30)[:2]:
        kueue.start(replica, "a100")
    kueue.job("vision", "whole", {GPU: 8})
    assert names(successors(kueue, kind="Deployment").starts) == ["whole"]


@pytest.mark.parametrize("flavor", ["racked", "plain"])
def test_freed_nodes_start_a_job_of_another_cohort(flavor):
    kueue = racks([4])
    kueue.flavor("plain", nodeLabels={"model": "racked"})
    kueue.team("vision", {flavor: {"cpu": 100}})
    kueue.job("vision", "idle", {"cpu": 4}, on=flavor)
    kueue.job("ours", "placed", {"cpu": 4}, rack="rack")
    assert names(successors(kueue).starts) == ["placed"]


def test_what_the_model_cannot_say_is_not_passed_off_as_nobody():
    kueue = full_queue()
    gated = kueue.job("vision", "gated", {GPU: 4})
    assert names(successors(kueue).starts) == ["gated"]
    assert successors(kueue, seconds=0).uncertainty == "out-of-time"
    assert successors(kueue, **{api.FLAVORS.plural: 403}).uncertainty == "unread"
    assert successors(kueue, name="stranger").uncertainty == "outside-quota"

    gated.workload["spec"]["preemptionGates"] = [{"name": "example.com/gate"}]
    answer = successors(kueue)
    assert (answer.starts, answer.uncertainty) == ((), "unmodelled")


def test_yunikorn_is_not_modelled_unless_nothing_waits():
    y = yunikorn(leaf("web", cores=4), rules=[{"name": "fixed", "value": "root.web"}])
    y.job("web", "idle", {"cpu": 4}, queue="root.web", on="n1")
    assert successors(y.cluster, namespace="web") == Successors()
    y.job("web", "next", {"cpu": 4}, queue="root.web")
    assert successors(y.cluster, namespace="web") == Successors(uncertainty="scheduler")


def test_a_cohort_that_does_not_come_to_rest_is_tried_once_and_spares_the_others(monkeypatch):
    kueue = full_queue()
    kueue.team("speech", {"a100": {GPU: 4}})
    kueue.job("speech", "idle", {GPU: 4}, on="a100")
    kueue.job("speech", "next", {GPU: 4})
    endless = []

    def play_out(queueing, deadline, queues):
        if "vision" in queues:
            endless.append(queues)
            raise module.OutOfTime
        return real(queueing, deadline, queues)

    real = module.play_out
    monkeypatch.setattr(module, "play_out", play_out)
    refs = [Ref("vision", "Job", "idle"), Ref("vision", "Job", "busy"), Ref("speech", "Job", "idle")]
    answers = schedulers_of(kueue).successors(refs, 10).values()
    assert [answer.uncertainty or names(answer.starts) for answer in answers] == [
        "out-of-time",
        "out-of-time",
        ["next"],
    ]
    assert len(endless) == 1
