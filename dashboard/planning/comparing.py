"""Works out one plan."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from dashboard.records.periods import Period
from dashboard.records.plans import PlanQuestion, PlanResult, Stranded
from dashboard.records.prices import Cost
from dashboard.replay.past import Past
from dashboard.replay.replayer import Replayer
from dashboard.replay.results import Replay
from dashboard.replay.set_up import with_change
from integrations.cluster.change_files import load_changes
from integrations.cluster.errors import QueuesightError
from integrations.cluster.quantity import add_into
from integrations.kueue import api
from integrations.kueue.planning.differences import Difference, differences
from integrations.kueue.planning.draft import Drafted, drafted
from integrations.kueue.planning.quotas import Entry, entries_of, flavor_totals
from integrations.kueue.planning.steps import Step
from integrations.kueue.state import State
from integrations.progress import begin_step

STEPS = ("change", "baseline", "changed")
PASTED = "The pasted text"
_PARTS = 60  # of the period, in the chart of waiting jobs
_MOST_NAMED = 3


class Proposed(NamedTuple):
    draft: Drafted
    notes: list[str]
    differences: list[Difference]


def proposed(state: State, steps: Sequence[Step], manifests: str) -> Proposed:
    """The set-up with a plan's changes. Raises Refusal or QueuesightError if they cannot be made, or change nothing."""
    changed = state
    notes: list[str] = []
    if manifests.strip():
        changed, notes = with_change(state, load_changes(manifests.encode(), PASTED))
    draft = drafted(changed, steps)
    found = differences(state, draft.state)
    if manifests.strip():  # they are themselves what is to be applied
        found = [replace(difference, command="") for difference in found]
    is_same = draft.state.snapshot.sources == state.snapshot.sources and draft.state.settings == state.settings
    if is_same:
        raise QueuesightError("That leaves the set-up as it is today. Change something, and then replay.")
    return Proposed(draft, notes, found)


def compare(state: State, past: Past, question: PlanQuestion) -> PlanResult:
    begin_step("change")
    draft, notes, found = proposed(state, question.steps, question.manifests)
    begin_step("baseline")
    replayer = Replayer(state, past)
    before = replayer.baseline
    begin_step("changed")
    after = replayer.replay(draft.state)
    return PlanResult(
        made=draft.made,
        hardware=draft.hardware,
        notes=notes,
        differences=found,
        trust=replayer.trust,
        after=after.summary,
        quota_cost=quota_cost(state, draft.state, past),
        waiting_before=_waiting(before, past.period),
        waiting_after=_waiting(after, past.period),
        stranded=_newly_stuck(before, after),
        freed=sum(group.count for group in _newly_stuck(after, before)),
        loops=len(after.loops),
        overdrawn=overdrawn(state, draft.state, past),
    )


def quota_cost(before: State, after: State, past: Past) -> Cost:
    """What the added quota would have cost for the whole period, less what was taken. Unknown without prices."""
    added = defaultdict(dict, flavor_totals(after))
    for flavor, amounts in flavor_totals(before).items():
        add_into(added[flavor], amounts, -1)
    return sum((past.prices.cost(flavor, amounts, past.period) for flavor, amounts in added.items()), Cost())


def overdrawn(before: State, after: State, past: Past) -> list[str]:
    """The queues that at some time had less than is taken from them. A replay would move quota that was not there."""
    found = set()
    for name, queue in before.snapshot.source(api.CLUSTER_QUEUES).items.items():
        changed = after.cluster_queue(name)
        if changed is None or changed is queue:
            continue
        left = entries_of(changed.spec.resource_groups)
        for place, entry in entries_of(queue.spec.resource_groups).items():
            taken = entry.nominal - (left[place].nominal if place in left else 0)
            if taken > _least_owned(name, entry, past):
                found.add(name)
    return sorted(found)


def _least_owned(queue: str, entry: Entry, past: Past) -> int:
    spans = [span for span in past.quota if (span.queue, span.flavor) == (queue, entry.flavor)]
    if all(span.start > past.period.start for span in spans):
        return 0
    return min(span.amounts.get(entry.resource, 0) for span in spans)


def _waiting(replay: Replay, period: Period) -> list[float]:
    """The mean number of jobs that are yet to start, in each equal part of the period."""
    length = period.seconds / _PARTS
    seconds = [0.0] * _PARTS
    for job, wait in zip(replay.jobs, replay.waits, strict=True):
        if not wait:
            continue
        start = max(0, job.submitted - period.start)
        end = job.submitted + wait - period.start
        for part in range(int(start / length), min(_PARTS, int(end / length) + 1)):
            seconds[part] += max(0, min(end, (part + 1) * length) - max(start, part * length))
    return [round(total / length, 3) for total in seconds]


def _newly_stuck(before: Replay, after: Replay) -> list[Stranded]:
    stuck_before = {(group.namespace, name) for group in before.stuck for name in group.names}
    groups = []
    for group in after.stuck:
        if names := [name for name in group.names if (group.namespace, name) not in stuck_before]:
            groups.append(Stranded(group.namespace, group.cause, len(names), names[:_MOST_NAMED]))
    return groups
