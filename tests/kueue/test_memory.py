"""What is kept between polls, or skipped as hopeless, must never change an answer."""

import random
from dataclasses import replace
from datetime import timedelta
from math import inf

import pytest

from dashboard.demo.builder import resource_groups
from integrations.cluster.objects import LIMIT_RANGES, NAMESPACES, PODS
from integrations.kueue import api, labels
from integrations.kueue.analysis import analyse
from integrations.kueue.frameworks import JOB
from integrations.kueue.model.playout import Deadline
from integrations.kueue.model.scheduler import Decision, decide
from integrations.kueue.state import State
from integrations.kueue.waiting.prospects import Prospects
from integrations.kueue.waiting.queued import Queueing
from integrations.kueue.whatif import trial
from integrations.kueue.whatif.forecast import Forecaster
from integrations.kueue.whatif.insight import insight
from integrations.kueue.whatif.trial import play_out
from tests.clusters import GPU, cluster, faulty_state, state_of

TEAMS = ("red", "green", "blue", "grey")
POLICIES = ("Never", "LowerPriority", "LowerOrNewerEqualPriority")


class Churn:
    """A small cluster, and every sort of change to it that could alter a job's row."""

    def __init__(self, seed):
        self.random, self.jobs, self.failing = random.Random(seed), [], {}
        fair = {"fairSharing": {"enable": True}} if seed % 4 == 3 else {}
        release = self.random.choice([{}, {}, {"release": "v0.11.4", "version": "v1beta1"}])
        self.c = c = cluster("a100", "l4", managedJobsNamespaceSelector=self.unless("off"), **fair, **release)
        for flavor in ("a100", "l4"):
            c.node(flavor, {GPU: 64, "cpu": 64}, {"model": flavor})
        c.cohort("branch", "root")
        for team in TEAMS:
            c.team(team, self.quotas(), cohort=self.pick("root", "root", "branch", ""), **self.policies())
            c.local_queue(team, "spare", self.pick(*TEAMS))
        for _ in range(28):
            self.submit()
        for _ in range(8):
            self.start()

    def pick(self, *options):
        return self.random.choice(options)

    def unless(self, label):
        return {"matchExpressions": [{"key": label, "operator": "DoesNotExist"}]}

    def quotas(self):
        return {
            flavor: {GPU: self.pick(0, 2, 4, (4, 1), (4, None, 1)), "cpu": 8}
            for flavor in ("a100", "l4")[: self.pick(1, 2)]
        }

    def policies(self):
        borrowing = {"borrowWithinCohort": {"policy": self.pick("Never", "Never", "LowerPriority")}}
        reclaim = self.pick("Never", "LowerPriority", "Any")
        return {
            "queueingStrategy": self.pick("StrictFIFO", "BestEffortFIFO", "BestEffortFIFO"),
            "preemption": {"withinClusterQueue": self.pick(*POLICIES), "reclaimWithinCohort": reclaim, **borrowing},
            "flavorFungibility": {"preference": self.pick("", "", "PreemptionOverBorrowing")},
            "namespaceSelector": self.unless("barred"),
        }

    def any_job(self):
        return self.pick(*self.jobs)

    def any_of(self, resource):
        return self.pick(*self.c.items[resource.name][-len(TEAMS) :])

    def toggle(self, holder, key, value):
        if holder.pop(key, None) is None:
            holder[key] = value

    def submit(self):
        how = {"queue": self.pick("main", "main", "spare", "late"), "priority": self.pick(0, 0, 5)}
        asks, name = {GPU: self.pick(1, 1, 2, 2, 3, 9), "cpu": 1}, f"job-{len(self.jobs)}"
        self.jobs.append(self.c.job(self.pick(*TEAMS), name, asks, minutes=self.random.randint(0, 30), **how))

    def start(self):
        job = self.any_job()
        if job.workload["spec"]["queueName"] != "late" and not job.pods:
            self.pick(self.c.start, self.c.start, self.c.admit)(job, "a100", self.pick(0, 5))

    def finish_one_that_runs(self):
        if running := [job for job in self.jobs if "admission" in job.workload["status"]]:
            self.pick(*running).workload["status"] = {"conditions": [self.c.condition("Finished", True)]}

    def finish(self):
        self.any_job().workload["status"]["conditions"].append(self.c.condition("Finished", True))

    def delete_or_restore(self):
        job = self.any_job()
        resource, item = self.pick(
            (JOB.resource, job.owner), (api.WORKLOADS, job.workload), *((PODS, pod) for pod in job.pods)
        )
        items = self.c.items[resource.name]
        (items.remove if item in items else items.append)(item)

    def preempt(self):
        victim = self.any_job()
        self.c.preempt(victim, self.any_job())

    def back_off(self):
        self.any_job().workload["status"]["requeueState"] = {"count": 1, "requeueAt": self.c.ago(-5)}

    def deactivate(self):
        self.toggle(self.any_job().workload["spec"], "active", False)

    def relabel_job(self):
        self.toggle(self.any_job().owner["metadata"]["labels"], labels.QUEUE, "main")

    def warn(self):
        self.c.held(self.pick(*TEAMS), f"held-{self.random.random()}", {GPU: 1})  # so that Events are read there
        self.c.warn(self.any_job().owner, "FailedCreate", "exceeded quota")

    def stall_pod(self):
        for pod in self.any_job().pods:
            pod["status"] = {"phase": self.pick("Pending", "Failed")}
            pod["spec"].pop("nodeName", None)

    def change_quota(self):
        self.any_of(api.CLUSTER_QUEUES)["spec"]["resourceGroups"] = resource_groups(self.quotas())

    def change_cohort(self):
        self.c.items[api.COHORTS.name][0]["spec"] |= self.pick(
            {"resourceGroups": resource_groups(self.quotas())}, {"parentName": "branch"}, {"parentName": "root"}
        )

    def change_policy(self):
        self.any_of(api.CLUSTER_QUEUES)["spec"] |= self.policies()

    def stop_queue(self):
        self.toggle(self.any_of(self.pick(api.CLUSTER_QUEUES, api.LOCAL_QUEUES))["spec"], "stopPolicy", "Hold")

    def add_local_queue(self):
        if not self.c.find(api.LOCAL_QUEUES, name := self.pick("late", "default"), team := self.pick(*TEAMS)):
            self.c.local_queue(team, name, self.pick(*TEAMS, "gone"))

    def relabel_namespace(self):
        self.toggle(self.any_of(NAMESPACES)["metadata"]["labels"], self.pick("off", "barred"), "yes")

    def change_ground_rules(self):
        c, taint = self.c, {"key": "spot", "effect": "NoSchedule"}
        limits = {"limits": [{"type": "Container", "max": {GPU: "3"}}]}
        self.pick(
            lambda: self.toggle(c.items[api.FLAVORS.name][0]["spec"], "nodeTaints", [taint]),
            lambda: self.toggle(c.manager["status"], "readyReplicas", 1),
            lambda: self.toggle(c.webhooks[1], "objectSelector", {"matchLabels": {"never": "so"}}),
            lambda: c.add(LIMIT_RANGES, f"limits-{self.random.random()}", self.pick(*TEAMS), spec=limits),
            lambda: self.toggle(self.failing, self.pick("pods", "jobs", "cohorts"), 503),
        )()

    def let_time_pass(self):
        self.c.now += timedelta(minutes=6)

    def step(self):
        others = ("pick", "unless", "quotas", "policies", "any_job", "any_of", "toggle", "step")
        getattr(self, self.pick(*(name for name in vars(Churn) if name[0] != "_" and name not in others)))()


def as_if_watched(snapshot, previous, memo):
    """An object that has not changed stays the same record, as it does between polls."""
    for key, source in snapshot.sources.items():
        before = previous.sources[key].items if previous and key in previous.sources else {}
        source.items.update({name: before[name] for name, item in source.items.items() if before.get(name) == item})
    return replace(snapshot, memo=memo)


@pytest.mark.parametrize("seed", range(4))
def test_a_poll_that_remembers_gives_the_report_of_a_fresh_analysis(seed):
    churn, memo, snapshot, report, kept = Churn(seed), {}, None, None, 0
    for _ in range(30):
        churn.step()
        churn.pick(churn.start, churn.finish_one_that_runs, churn.deactivate)()  # free quota and heads move most often
        fresh = faulty_state(churn.c, **churn.failing)
        snapshot = as_if_watched(fresh.snapshot, snapshot, memo)
        doubts, before = (report.doubts, report.jobs) if report else (set(), [])

        report = analyse(State(snapshot, fresh.now), doubts)

        assert report == analyse(fresh, doubts)
        kept += len({*map(id, report.jobs)} & {*map(id, before)})
    assert kept > 30


def played(state):
    playout = play_out(Queueing(state), Deadline(inf))
    return [(uid, each.assignment.usage) for uid, each in playout.admitted.items()], [
        each.workload.metadata.uid for each in playout.preempted
    ]


@pytest.mark.parametrize("seed", range(16))
def test_only_what_the_scheduler_would_refuse_is_skipped(seed, monkeypatch):
    churn = Churn(seed)
    for _ in range(seed % 6):
        churn.step()
    state = state_of(churn.c)
    queueing, screened = Queueing(state), (analyse(state), played(state))
    for name in queueing.lines.pending:
        for applicant in queueing.line(name):
            assert queueing.prospects.could_start(applicant) or not decide(queueing.ledger, applicant).succeeds

    monkeypatch.setattr(Prospects, "_may_start", lambda *_: True)
    monkeypatch.setattr(Decision, "grounds", None)

    assert (analyse(state), played(state)) == screened


@pytest.mark.parametrize("seed", range(8))
def test_trials_that_share_their_work_give_the_fixes_of_trials_that_do_not(seed, monkeypatch):
    state = state_of(Churn(seed).c)
    jobs = [job for job in analyse(state).jobs if job.blockers][::2]
    forecaster = Forecaster(state)
    shared = [insight(forecaster, job) for job in jobs]

    monkeypatch.setattr(trial, "Forecaster", lambda state, _=None: Forecaster(state))
    monkeypatch.setattr(Decision, "grounds", None)

    assert [insight(Forecaster(state), job) for job in jobs] == shared
    assert any(each.fixes for each in shared)
