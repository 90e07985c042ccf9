"""Runs an action plan's commands in order, and compares who starts and who stops with what each one promised."""

import json
import os
import shutil
import subprocess
from collections.abc import Iterator

from benchmarks.agreement.cluster import KUEUE, Json, is_ours
from benchmarks.agreement.settling import Settled, condition, holds_quota
from benchmarks.agreement.suite import Bench, Case, Comparison, Suite
from benchmarks.agreement.suites.fixes import COMMAND_SECONDS
from benchmarks.agreement.suites.triage.mess import draw_sites
from integrations.cluster.errors import QueuesightError


def run(bench: Bench) -> Iterator[Comparison]:
    if not shutil.which("kubectl"):
        raise QueuesightError("The actions are kubectl commands, and there is no kubectl on the PATH.")
    [case] = bench.cases
    sites = draw_sites(case, weighted=bool(bench.cluster.settings().fair_strategies))
    bench.create((case, site.setup) for site in sites)
    bench.create((case, site.first_jobs) for site in sites)
    bench.create((case, site.later_jobs) for site in sites)
    first = before = bench.settle()
    plan = bench.ask(bench.record(), "triage")
    (bench.folder / "plan.json").write_text(json.dumps(plan, indent=1))
    for action in plan["actions"]:
        error = _run_command(bench, action["command"])
        after = bench.settle()
        yield _compare_action(case, action, error, before, after)
        if action["nodes"] != "unknown" and action["starts"]:
            yield _compare_nodes(case, action, after)
        before = after
    bench.record()  # for whoever looks into a disagreement
    yield _compare_plan(case, plan["actions"], first, before)
    _delete_what_was_created(bench, case)


def _run_command(bench: Bench, command: str) -> str:
    """Returns what the command printed if it failed."""
    environment = os.environ | {"KUBECONFIG": str(bench.cluster.kubeconfig)}
    words = ["bash", "-o", "pipefail", "-c", command]
    done = subprocess.run(words, env=environment, capture_output=True, text=True, timeout=COMMAND_SECONDS, check=False)
    return (done.stderr.strip() or f"Exit status {done.returncode}") if done.returncode else ""


def _compare_action(case: Case, action: Json, error: str, before: Settled, after: Settled) -> Comparison:
    """A job that is preempted and admitted again has stopped, and has not started."""
    was = _reservations(before)
    now = _reservations(after)
    return Comparison(
        case=case,
        topic="Actions",
        said={"starts": sorted(action["starts"]), "stops": sorted(action["preempts"]), "error": ""},
        happened={
            "starts": sorted(now.keys() - was.keys()),
            "stops": sorted(job for job in was if now.get(job) != was[job]),
            "error": error,
        },
        kind=action["purpose"],
        note=action["summary"],
    )


def _compare_nodes(case: Case, action: Json, after: Settled) -> Comparison:
    unbound = {_job_of(pod) for pod in after.pods if not pod["spec"].get("nodeName")}
    happened = sorted(unbound.intersection(action["starts"]))
    said = sorted(action["awaitNodes"])
    return Comparison(case, "Room on nodes", {"no node": said}, {"no node": happened}, note=action["summary"])


def _compare_plan(case: Case, actions: list[Json], first: Settled, last: Settled) -> Comparison:
    """The whole plan, from before its first command to after its last."""
    promised = {job for action in actions for job in action["starts"]}
    announced = {job for action in actions for job in action["preempts"]}
    was = _reservations(first)
    now = _reservations(last)
    stopped = {job for job in was if now.get(job) != was[job]}
    surprises = {
        "promised starts that did not happen": sorted(promised - now.keys()),
        "unpromised starts": sorted(now.keys() - was.keys() - promised),
        "unannounced stops": sorted(stopped - announced),
    }
    counts = {"promised starts": len(promised), "announced stops": len(announced)}
    counts |= {name: len(jobs) for name, jobs in surprises.items()}
    return Comparison(case, "Whole plans", {name: [] for name in surprises}, surprises, counts=counts)


def _reservations(settled: Settled) -> dict[str, str]:
    """When each Job that holds quota got it. An orphan is no job."""
    return {
        _job_of(workload): reserved["lastTransitionTime"]
        for workload in settled.workloads.values()
        if _job_of(workload) and holds_quota(workload) and (reserved := condition(workload, "QuotaReserved"))
    }


def _job_of(item: Json) -> str:
    metadata = item["metadata"]
    return next((f"{metadata['namespace']}/{owner['name']}" for owner in metadata.get("ownerReferences", ())), "")


def _delete_what_was_created(bench: Bench, case: Case) -> None:
    """What the commands made lacks the label by which the cluster is cleared."""
    for kind in ("ResourceFlavor", "WorkloadPriorityClass"):
        for item in bench.cluster.items(KUEUE, kind):
            if case.owns(item["metadata"]["name"]) and not is_ours(item):
                bench.cluster.delete(item)


TRIAGE = Suite(
    name="triage",
    about="The action plan for a messy cluster, run with kubectl, by who then starts and who stops",
    run=run,
    batch=1,  # a plan is for the whole cluster
)
