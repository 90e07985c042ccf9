"""What a job's history keeps of its row in the report, and the columns by which the list of jobs is filtered."""

from collections.abc import Iterable
from typing import TypedDict

from dashboard.history.overlaps import is_yunikorns
from dashboard.models.bulk import storable
from dashboard.records.job_history import JobHistory, Standing
from integrations.activity import epoch
from integrations.report import Job

MAX_PODS = 1000
MAX_NODES = 5000
MAX_MESSAGE_LENGTH = 1000


class AccountColumns(TypedDict):
    """Some columns of a PastJob."""

    submitter: str
    names: str
    nodes: str
    outcome: str
    was_preempted: bool
    ended: int | None
    repeats: bool
    counterpart: str


def note_report(history: JobHistory, job: Job) -> None:
    """Copies what only a poll can see. A job that comes and goes between two polls has none of it."""
    history.reported = Standing(job.state, job.status, epoch(job.since))
    history.repeats = job.repeats
    history.counterpart = job.counterpart or history.counterpart
    if not (history.has_run and history.pod_count):  # as with its requests
        history.pod_count = job.pod_count
    if job.pods:
        history.pods = _with_latest(history.pods, (pod.name for pod in job.pods), MAX_PODS)
        history.nodes = _with_latest(history.nodes, (pod.node for pod in job.pods if pod.node), MAX_NODES)
    if job.state == "finished":
        messages = (condition.message for condition in job.conditions if condition.type == "Finished")
        history.closing_message = next(messages, "")[:MAX_MESSAGE_LENGTH]


def _with_latest(names: list[str], present: Iterable[str], most: int) -> list[str]:
    latest = dict.fromkeys(present)
    earlier = [name for name in names if name not in latest]
    return [*earlier, *latest][-most:]


def account_columns(history: JobHistory) -> AccountColumns:
    # Once it is over, YuniKorn's history stays behind Kueue's, even if the Workload went before the pods did.
    repeats = history.repeats or (history.is_over and is_yunikorns(history) and bool(history.counterpart))
    names = " ".join((str(history.ref), history.workload or "", *history.pods))
    nodes = f" {' '.join(history.nodes)} " if history.nodes else ""
    return AccountColumns(
        submitter=history.submitter.lower(),
        names=storable(names, longest=None),
        nodes=storable(nodes, longest=None),
        outcome=history.result or "",
        was_preempted=history.preemptions > 0,
        ended=history.ended if history.is_over else None,
        repeats=repeats,
        counterpart=history.counterpart if repeats else "",
    )
