"""One row of the report for each top-level object whose pods YuniKorn schedules."""

from datetime import datetime
from typing import Literal

from msgspec.structs import replace

from integrations.cluster.pods import Pod, request_amounts
from integrations.cluster.quantity import Amounts, add_into
from integrations.report import Ask, Blocker, EventSummary, Job, Placement, PodSummary
from integrations.yunikorn import api
from integrations.yunikorn.settings import NOBODY
from integrations.yunikorn.state import Owner, State
from integrations.yunikorn.waiting import LOGGED_CAUSES, Wait, Waiting, WaitingPod, asks_of, without_pod_count

JobState = Literal["waiting", "running", "finished"]

MAX_EVENTS = 10
_NOT_FROM_THE_MODEL = ("rejected", "pods-not-starting", "unknown")  # causes that need no caveat


def job_rows(waiting: Waiting) -> list[Job]:
    rows = (_job_row(waiting, key, owner, pods) for key, (owner, pods) in waiting.state.owners_and_pods.items())
    return sorted(rows, key=lambda job: (job.ref.namespace, job.ref.name, job.ref.kind))


def _job_row(waiting: Waiting, key: str, owner: Owner, pods: list[Pod]) -> Job:
    state = waiting.state
    waits = waiting.waits(pods)
    live = [pod for pod in pods if not pod.ended]
    lead, wait = _lead(pods, live, waits)
    placement = waiting.placements.by_uid[lead.metadata.uid]
    asked = state.asks.get(lead.metadata.uid)
    requests, holds = _amounts(state, _counted_pods(owner, live, lead, waits))
    job_state, since = _state_and_since(pods, live, waits)
    blockers, caveats = _qualified(state, wait, placement)
    user = state.settings.person(lead.metadata).user
    return Job(
        key=key,
        ref=owner.ref,
        state=job_state,
        created=owner.meta.creation_timestamp if owner.item else pods[0].metadata.creation_timestamp,
        since=since,
        local_queue=placement.requested,
        queue=state.shown(placement.queue),
        priority=asked.ask.rank if asked else 0,
        pod_count=len(live) or 1,
        requests=requests,
        asks=asks_of(wait.claim),
        holds=(Ask(api.FLAVOR, holds),) if holds else (),
        blockers=tuple(blockers),
        caveats=tuple(caveats),
        scheduler_says=wait.said or _timeout_of(lead),
        pods=_pod_summaries(pods, waits),
        events=_events(state, pods) if waits else (),
        submitter="" if user == NOBODY else user,
        scheduler=api.NAME,
        placement=placement,
        pods_failed=job_state == "finished" and has_failed(pods),
    )


def _lead(pods: list[Pod], live: list[Pod], waits: list[WaitingPod]) -> WaitingPod:
    """The pod that stands for the job: the first that waits, or else the newest, preferring one that has not ended."""
    if waits:
        return waits[0]
    return WaitingPod((live or pods)[-1], Wait([]))


def _counted_pods(owner: Owner, live: list[Pod], lead: Pod, waits: list[WaitingPod]) -> list[Pod]:
    """The pods whose requests are the job's. A job that is between two pods asks for nothing."""
    if live:
        return live
    return [] if owner.unfinished and not waits else [lead]


def _state_and_since(pods: list[Pod], live: list[Pod], waits: list[WaitingPod]) -> tuple[JobState, datetime]:
    """Whether a job waits, runs or has finished, and since when."""
    if waits:
        return "waiting", min(pod.metadata.creation_timestamp for pod, _ in waits)
    if live:
        return "running", min(map(started_at, live))
    return "finished", max(map(ended_at, pods))


def has_failed(pods: list[Pod]) -> bool:
    """Whether a job whose pods have all ended failed. Its last pod decides, as earlier ones may have been retried."""
    return pods[-1].status.phase != "Succeeded"


def started_at(pod: Pod) -> datetime:
    """When a pod was given a node, or failing that when it was created."""
    scheduled = pod.status.condition("PodScheduled", "True")
    if scheduled and scheduled.last_transition_time:
        return scheduled.last_transition_time
    return pod.metadata.creation_timestamp


def ended_at(pod: Pod) -> datetime:
    """When a pod's last container stopped, or else the last thing that is known to have happened to it."""
    states = (container.state for container in pod.status.container_statuses)
    stops = [state.terminated.finished_at for state in states if state.terminated and state.terminated.finished_at]
    if stops:
        return max(stops)
    changes = (condition.last_transition_time for condition in pod.status.conditions)
    return max(filter(None, (*changes, pod.metadata.creation_timestamp)))


def _timeout_of(pod: Pod) -> str:
    return api.TIMED_OUT if pod.status.reason == api.TIMED_OUT else ""


def _qualified(state: State, wait: Wait, placement: Placement) -> tuple[list[Blocker], list[str]]:
    """A job's blockers as they are shown, and the caveats that go with them."""
    blockers = list(wait.blockers)
    if not blockers or blockers[0].cause in _NOT_FROM_THE_MODEL:
        return blockers, []
    if state.install.is_down and blockers[0].action == "wait":
        blockers[0] = replace(blockers[0], action="admin")
    if placement.follows and placement.follows.namespace != placement.namespace:  # the limit is another team's
        blockers = [_without_account_name(blocker) for blocker in blockers]
    return blockers, _caveats(state, wait)


def _without_account_name(blocker: Blocker) -> Blocker:
    """Hide which user or group a limit is on."""
    return replace(blocker, facts=blocker.facts | {"name": ""}) if "kind" in blocker.facts else blocker


def _caveats(state: State, wait: Wait) -> list[str]:
    """The codes for what makes the explanation of a wait less sure."""
    caveats = []
    if state.install.is_down:
        caveats.append("scheduler-down")
    elif state.is_stale and wait.claim:
        caveats.append("scheduler-unread")
    agreeing = LOGGED_CAUSES.get(wait.said)
    if agreeing and not any(blocker.cause in agreeing for blocker in wait.blockers):
        caveats.append("log-disagrees")
    if wait.claim and not state.release.is_covered:
        caveats.append("release-assumed")
    return caveats


def _amounts(state: State, pods: list[Pod]) -> tuple[Amounts, Amounts]:
    """What pods ask for, and what they and their gangs' placeholders hold."""
    requests: Amounts = {}
    holds: Amounts = {}
    for pod in pods:
        asked = state.asks.get(pod.metadata.uid)
        amounts = api.amounts(asked.ask.resource) if asked else request_amounts(pod.spec)
        add_into(requests, amounts)
        if pod.spec.node_name and not pod.ended:
            add_into(holds, amounts)
        app = state.app_of[pod.metadata.uid]
        if app.record and app.record.placeholder_data and pod is app.pods[0]:  # once for each gang
            for ask in app.record.allocations:
                if ask.placeholder:
                    add_into(holds, api.amounts(ask.resource))
    return without_pod_count(requests), without_pod_count(holds)


def _events(state: State, pods: list[Pod]) -> tuple[EventSummary, ...]:
    """The newest warnings about these pods."""
    events = (event for pod in pods for event in state.events_by_uid.get(pod.metadata.uid, ()))
    newest = sorted(events, key=lambda event: event.at, reverse=True)[:MAX_EVENTS]
    return tuple(
        EventSummary(at=event.at, about=f"Pod/{event.involved_object.name}", reason=event.reason, message=event.message)
        for event in newest
    )


def _pod_summaries(pods: list[Pod], waits: list[WaitingPod]) -> tuple[PodSummary, ...]:
    said = {pod.metadata.uid: wait.said for pod, wait in waits}
    return tuple(_pod_summary(pod, said.get(pod.metadata.uid, "")) for pod in pods)


def _pod_summary(pod: Pod, said: str) -> PodSummary:
    """A pod as the job's page shows it. `said` is what the scheduler last said about it, if anything."""
    state = pod.status.reason or pod.status.phase
    message = said or pod.status.message.strip()
    if not pod.ended:
        if pod.metadata.deletion_timestamp:
            state = "Terminating"
        elif pod.spec.gates:
            state = "Gated"
            message = ", ".join(pod.spec.gates)
        elif containers := pod.waits_on:
            state = containers[0].reason or state
            message = containers[0].message
    return PodSummary(name=pod.metadata.name, state=state, node=pod.spec.node_name, message=message)
