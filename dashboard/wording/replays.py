"""How far a replay can be trusted, and what it left out. The Plan page and `queuesight simulate` both say this."""

from collections.abc import Iterable, Iterator, Sequence

from dashboard.records.replays import Assumed, Figures, Stuck, Trust
from dashboard.records.scope import EVERYTHING
from dashboard.wording.capacity import Measure, number
from dashboard.wording.causes import cause_title, sentence
from dashboard.wording.money import cost_words
from integrations.causes import TOO_BIG, stage_of
from integrations.cluster.meta import EPOCH
from integrations.cluster.pods import request_amounts
from integrations.cluster.quantity import Amounts, add_into
from integrations.kueue.simulation.records import Course, TraceJob
from integrations.report import Job, Ref
from integrations.units import amounts_words, counted, duration, listing

YUNIKORN_NOT_MODELLED = "This cluster's scheduler is YuniKorn, which is not modelled over time. Only Kueue is replayed."
SAME_SUBMISSIONS = (
    "The same jobs arrive at the same times under every set-up. People submit differently when waits change, "
    "so shorter waits tend to fill up again."
)
RESTARTS = "A preempted job leaves at once, and later runs its whole time again."

_VERDICTS = {
    "close": "With no change, the replay is close to what really happened.",
    "rough": "With no change, the replay only roughly matches what really happened. Trust only large differences.",
    "far": "With no change, the replay is far from what really happened. Do not decide by these figures.",
    "too-few": "The period has too few jobs to tell how well the replay matches what really happened.",
}
_UNMODELLED = {
    "admission-checks": "Admission checks are not modelled: each is taken to pass.",
    "multikueue": "MultiKueue is not modelled: only this cluster's own quota decides.",
    "pods-ready": "waitForPodsReady is not modelled: no job is held or evicted because pods are slow to start.",
    "nodes-unknown": "A flavor has a topology, but its nodes are not known, so quota alone decides.",
    "unknown-fields": "The set-up has settings that are not modelled.",
    "unknown-release": "This release of Kueue is not modelled, so the rules of the nearest one apply.",
    "configuration-unknown": "Kueue's Configuration could not be read, so its defaults apply.",
    "deleted-queues": "A queue that has since been deleted has the quota that it had, and default policies.",
    "many-changes": "Quota changed so often that only some of the changes are followed.",
}
_ASSUMED = {
    "from_totals": "Stored without a shape, and replayed from their totals and observed flavor: {jobs}.",
    "never_ran": "Never ran, and given the median run time of jobs like them: {jobs}.",
    "lower_bound": "Still running or cut short, so that their run time is only a lower bound: {jobs}.",
    "held": "Kept out of their queue for as long as they really were, such as by a stopped queue: {jobs}.",
    "always_held": "Kept out of their queue throughout, and left out: {jobs}.",
    "evicted": "Evicted for another reason than preemption, which is not modelled: {jobs}.",
    "delegated": "Sent to other clusters by MultiKueue, and left out: {jobs}.",
    "under_yunikorn": "Scheduled by YuniKorn, which is not modelled, and left out: {jobs}.",
}


def verdict_words(trust: Trust) -> str:
    text = _VERDICTS[trust.verdict]
    if trust.really_started:
        text += (
            f" It starts {trust.on_time:,} of {counted(trust.really_started, 'job')} within 5 min of their real start."
        )
    if trust.far_teams:
        text += f" The waits of {listing(trust.far_teams)} are far from the real ones."
    return text


def trace_limits_words(unmodelled: Iterable[str], assumed: Assumed) -> list[str]:
    """What was assumed or not modelled in playing a trace."""
    return [*unmodelled_words(unmodelled), *assumed_words(assumed), RESTARTS, SAME_SUBMISSIONS]


def limits_words(trust: Trust, unmodelled_in_change: Iterable[str] = ()) -> list[str]:
    """What was assumed or not modelled in replaying history, with what holds for every replay last."""
    return [
        *unmodelled_words(dict.fromkeys([*trust.unmodelled, *unmodelled_in_change])),
        *assumed_words(trust.assumed),
        *_period_words(trust),
        "Nodes count only for a flavor with a topology, and are today's. " + RESTARTS,
        SAME_SUBMISSIONS,
    ]


def unmodelled_words(codes: Iterable[str]) -> list[str]:
    return [_UNMODELLED.get(code, f"Not modelled: {code}.") for code in codes]


def assumed_words(assumed: Assumed) -> list[str]:
    counts = {name: getattr(assumed, name) for name in _ASSUMED}
    return [_ASSUMED[name].format(jobs=counted(count, "job")) for name, count in counts.items() if count]


def _period_words(trust: Trust) -> Iterator[str]:
    if trust.unknown_seconds:
        yield (
            f"History has gaps of {duration(trust.unknown_seconds)} in all. "
            "Jobs that came and went in them are missing, and their hours are in no figure."
        )
    if trust.estimated_seconds:
        yield f"For {duration(trust.estimated_seconds)} the cluster was not watched, so short jobs may be missing."
    if trust.quota_changes:
        yield (
            f"Quota or limits changed {_times(trust.quota_changes)} in the period, and the replay follows that. "
            "Quota that a change adds or takes is added to or taken from what there was at the time."
        )
    if trust.policy_changes:
        yield (
            f"Policies or Kueue's configuration have changed {_times(trust.policy_changes)} since the period began. "
            "The replay has today's throughout."
        )


def _times(count: int) -> str:
    return "once" if count == 1 else f"{count:,} times"


def wait_words(figures: Figures, seconds: int | None) -> str:
    """One of the figures' percentiles of waits."""
    if seconds is None:
        return "never" if figures.jobs else ""
    return duration(seconds)


def figure_words(figures: Figures, resource: str) -> dict[str, str]:
    """The figures that are worth a column or a row, by their labels. Cost is empty with no prices."""
    hours = Measure(resource, covered=0).hours_name
    return {
        "Jobs": f"{figures.jobs:,}",
        "Did not start": f"{figures.gave_up + figures.still_waiting:,}",
        "Median wait": wait_words(figures, figures.median_wait),
        "95th-percentile wait": wait_words(figures, figures.p95_wait),
        "Preemptions": f"{figures.preemptions:,}",
        f"Lost {hours}": number(figures.lost_hours),
        f"Used {hours}": number(figures.used_hours),
        "Cost": cost_words(figures.cost),
    }


def comparison_rows(trust: Trust) -> list[tuple[str, str, str]]:
    """Each figure's label, what it really was, and what it is in the replay with no change."""
    actual = figure_words(trust.actual.total, trust.actual.resource)
    replayed = figure_words(trust.replayed.total, trust.replayed.resource)
    return [(label, actual[label], replayed[label]) for label in actual if actual[label] or replayed[label]]


def blocker_words(job: TraceJob, course: Course) -> str:
    """Why a job still waits when a simulation ends."""
    requests: Amounts = {}
    for pod_set in job.pod_sets:
        add_into(requests, request_amounts(pod_set.template.spec), pod_set.count)
    blocker = course.blockers[0]
    asked = amounts_words(requests) or "nothing"
    if blocker.cause == TOO_BIG:
        return (
            f"It asks for {asked}, which is more than {course.queue} could give on one flavor even if nothing else ran."
        )
    if stage_of(blocker.cause) not in ("not-queued", "cannot-fit"):  # their sentences need the queue's present figures
        return f"{cause_title(blocker.cause, EVERYTHING)}. It asks for {asked}."
    row = Job(
        key="",
        ref=Ref(job.namespace, "Job", job.name),
        state="waiting",
        created=EPOCH,
        since=EPOCH,
        local_queue=job.local_queue,
        queue=course.queue,
        pod_count=sum(pod_set.count for pod_set in job.pod_sets),
        requests=requests,
        blockers=course.blockers,
    )
    return sentence(blocker, row, None, EVERYTHING, EPOCH)


def loop_words(names: Sequence[str], time: int | str | None) -> str:
    """`time` is as the trace writes it."""
    when = f"second {time}" if isinstance(time, int) else time
    return (
        f"At {when}, {listing(names, most=5)} went round a loop of preemption and readmission. "
        "The replay stopped that, but Kueue may go on."
    )


def stuck_words(stuck: Stuck) -> str:
    """Names some of the jobs, so it is only for an admin."""
    first, *others = stuck.names
    text = f"{stuck.namespace}/{first}: {stuck.reason}"
    return f"{text} The same cause stops {listing(others)}." if others else text
