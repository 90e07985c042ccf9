"""Why waits changed, in words. A tenant is told nothing of other queues but one total."""

from collections.abc import Callable
from typing import NamedTuple

from dashboard.records.periods import Period, moment
from dashboard.records.scope import Scope
from dashboard.records.wait_changes import Factor, Movement, Owned, Subject, WaitChange
from dashboard.wording.capacity import Measure, change_words, number
from dashboard.wording.names import flavor_name, name_list, named, queue_name
from dashboard.wording.plans import period_words
from dashboard.wording.replays import unmodelled_words
from dashboard.wording.vocabulary import capitalised
from integrations.units import counted, duration

_CANNOT = "These periods cannot be compared."
OVERLAP = "The earlier period is as long as the later, and must end before that begins."
_NOTABLE_SECONDS = 600
_UNKNOWN = "not known"
# By factor: what happened if waits got longer, and if they got shorter.
_CLAUSES: dict[Factor, tuple[str, str]] = {
    "arrivals": ("more jobs were submitted", "fewer jobs were submitted"),
    "job-size": ("jobs were larger", "jobs were smaller"),
    "run-time": ("jobs ran for longer", "jobs ended sooner"),
    "quota": ("quota was cut", "quota was raised"),
    "others-quota": ("other queues' quota or limits were changed",) * 2,
    "others-demand": ("others asked for more of the shared quota", "others asked for less of the shared quota"),
    "nodes": ("fewer nodes were available", "more nodes were available"),
}
# What may be a reason, but no replay can put back.
_OTHER_LEADS = {
    "policy-changes": (
        "Policies or the scheduler's configuration have changed since the earlier period began. "
        "Every replay has today's, so whatever that did is left unexplained."
    ),
    "held-jobs": (
        "Some jobs were kept out of their queue, such as by a stopped queue. Whatever that did is left unexplained, "
        "and those that were never let in are in no figure."
    ),
}
_LIMITS = {
    **_OTHER_LEADS,
    "under-yunikorn": "YuniKorn's jobs are not modelled: they count only in the median and 95th percentile.",
    "delegated": "Jobs that MultiKueue sends on are not modelled: they count only in the median and 95th percentile.",
    "not-watched": "For a short time the cluster was not watched, so some short jobs may be missing.",
}


class Row(NamedTuple):
    """One line of the table that compares the periods."""

    label: str
    before: str
    after: str
    change: str
    factor: Factor | None  # that it shows


def outside_history(which: str, stored: Period) -> str:
    return f"{_CANNOT} The {which} one has a gap: jobs are stored only from {period_words(stored)}."


def has_gap(which: str, gap: Period) -> str:
    return f"{_CANNOT} The {which} one has a gap: nothing is known from {period_words(gap)}."


def was_not_watched(which: str, seconds: int) -> str:
    return (
        f"{_CANNOT} The {which} one has a gap: for {duration(seconds)} the cluster was not watched, "
        "and jobs that came and went meanwhile are missing."
    )


def too_few_jobs(which: str, count: int, fewest: int, left_out: list[str]) -> str:
    text = f"{_CANNOT} The {which} one has too few jobs: {count:,}, and it takes {fewest}."
    if "under-yunikorn" in left_out:
        return f"{text} Those that YuniKorn schedules do not count, as it is not modelled over time."
    if "delegated" in left_out:
        return f"{text} Those that MultiKueue sends on do not count, as it is not modelled. Ask in the worker cluster."
    if not count:
        return f"{text} Check the team and the resource, such as nvidia.com/gpu, or choose other periods."
    return f"{text} Choose longer periods."


def before_your_time(since: int) -> str:
    return f"{_CANNOT} Your history begins at {moment(since):%-d %b %Y %H:%M} UTC."


def subject_words(subject: Subject) -> str:
    """What follows the word "waits"."""
    parts = []
    if subject.team:
        parts.append(f"of the team {named(subject.team)}")
    if subject.namespace:
        parts.append(f"of the namespace {named(subject.namespace)}")
    if subject.within is not None and not subject.namespace:
        parts.append("in your namespaces" if parts else "of your jobs")
    if subject.queue:
        parts.append(f"in {queue_name(subject.queue)}")
    return " ".join(parts) or "in the cluster"


def answer_words(result: WaitChange, subject: Subject) -> str:
    waits = f"Waits {subject_words(subject)}"
    if result.direction == "same":
        before, after = duration(result.earlier.waits.mean), duration(result.later.waits.mean)
        return f"{waits} were about the same: the mean was {before}, and then {after}.{_exception_words(result)}"
    went = f"{waits} got {result.direction}, {_from_and_to(result)}"
    if result.match == "far":
        return f"{went}, but the replay is too far from what was recorded to say why."
    if not result.reasons:
        return f"{went}, but nothing stands out as the reason."
    first = result.reasons[0]
    how_much = "mainly" if first.share >= 0.5 else "partly"
    return f"{went}, {how_much} because {clause_of(first.movement, result)}."


def _exception_words(result: WaitChange) -> str:
    """A queue whose waits doubled or halved, which the whole can hide."""
    for row in result.queues:
        if max(row.before, row.after) > 2 * min(row.before, row.after) + _NOTABLE_SECONDS:
            return f" But in {queue_name(row.queue)} it went from {duration(row.before)} to {duration(row.after)}."
    return ""


def _from_and_to(result: WaitChange) -> str:
    """The first of Capacity's figures that clearly went the same way as the mean, or else the mean."""
    earlier = result.earlier.waits
    later = result.later.waits
    for name, before, after in (
        ("a median", earlier.median, later.median),
        ("a 95th percentile", earlier.p95, later.p95),
    ):
        if before is not None and after is not None:
            shorter, longer = (before, after) if result.direction == "longer" else (after, before)
            if longer > 1.2 * shorter + 60:
                return f"from {name} of {duration(before)} to {duration(after)}"
    return f"from a mean of {duration(earlier.mean)} to {duration(later.mean)}"


def no_reason_words(result: WaitChange) -> str:
    """What follows an answer that blames nothing."""
    if result.reasons:
        return ""
    leads = [_OTHER_LEADS[code] for code in result.unmodelled if code in _OTHER_LEADS]
    if result.direction == "same":
        return _OTHER_LEADS["held-jobs"] if "held-jobs" in result.unmodelled else ""
    if result.moved:
        found = "What differs by more than chance does not account for it when it is put back."
    else:
        found = "Nothing that is compared here differs by more than chance."
    return " ".join([found, *(leads or ["Waits vary a good deal with the mere order in which jobs come."])])


def clause_of(movement: Movement, result: WaitChange) -> str:
    if_longer, if_shorter = _CLAUSES[movement.factor]
    is_longer = result.direction == "longer"
    cut = movement.before - movement.after
    if movement.factor == "quota" and (cut if is_longer else -cut) <= 0:
        return "quota or limits were changed"
    return if_longer if is_longer else if_shorter


def title_of(movement: Movement, result: WaitChange) -> str:
    return capitalised(clause_of(movement, result))


def movement_words(movement: Movement, result: WaitChange, scope: Scope) -> str:
    """How far a factor moved, and where."""
    before, after = (_amount(each, result.resource) for each in (movement.before, movement.after))
    queues = name_list(movement.queues, queue_name)
    match movement.factor:
        case "arrivals":
            count = f"{counted(round(movement.after), 'was', 'were')} submitted, against {movement.before:,.0f} before"
            return f"Of {_jobs_words(movement, scope)}, {count}.{_submitter_words(movement.submitter, scope)}"
        case "job-size":
            return f"On average, {_jobs_words(movement, scope)} asked for {after}, against {before} before."
        case "run-time":
            ran = f"ran for {duration(movement.after)}, against {duration(movement.before)} before"
            return f"On average, {_jobs_words(movement, scope)} {ran}."
        case "others-quota" if not scope.sees_all_queues:
            return "That changed how much there was to borrow."
        case "quota" | "others-quota" if before == after:
            return f"Limits, cohorts or the quota of another resource changed for {queues or 'a cohort'}."
        case "quota" | "others-quota":
            return f"The quota of {queues or 'a cohort'} was {after} on average, against {before} before."
        case "others-demand" if not scope.sees_all_queues:
            return "That changed how much was left for your jobs."
        case "others-demand" if before == after:
            return f"The jobs that changed, in {queues}, ask for other resources."
        case "others-demand":
            return f"The kinds of job that changed in {queues} needed {after} on average, against {before} before."
        case "nodes" if not scope.sees_all_queues:
            return f"What they had changed by {change_words(movement.after, movement.before)} on average."
        case "nodes":
            flavors = name_list(movement.flavors, flavor_name)
            return f"The available nodes of {flavors} had {after} on average, against {before} before."


def _amount(amount: float, resource: str) -> str:
    measure = Measure(resource, covered=0)
    return f"{number(measure.amount(amount)).removesuffix('.0')} {measure.units}"


def _jobs_words(movement: Movement, scope: Scope) -> str:
    queues = name_list(movement.queues, queue_name)
    if movement.family and scope.sees(movement.family.namespace):
        return f"the jobs named like {named(movement.family.name)} in {queues}"
    return f"the kinds of job that changed in {queues}" if movement.is_partial else f"the jobs in {queues}"


def _submitter_words(submitter: Owned | None, scope: Scope) -> str:
    if submitter is None:
        return ""
    who = named(submitter.name) if scope.sees(submitter.namespace) else "One person"
    return f" {who} accounts for most of the difference."


def put_back_words(mean_wait: int, result: WaitChange) -> str:
    replayed = duration(result.replayed_mean)
    return f"With that put back, the replay's mean wait goes from {replayed} to {duration(mean_wait)}."


def match_words(result: WaitChange) -> str:
    means = f"a mean wait of {duration(result.replayed_mean)}, against a real {duration(result.later.waits.mean)}"
    return {
        "close": f"The replay of the later period is close to what was recorded: {means}.",
        "rough": f"The replay of the later period only roughly matches what was recorded: {means}.",
        "far": f"The replay of the later period does not match what was recorded: {means}. Take any reason as a hint.",
    }[result.match]


def limits_words(result: WaitChange, scope: Scope) -> list[str]:
    texts = [_LIMITS[code] for code in result.unmodelled if code in _LIMITS]
    of_the_set_up = [code for code in result.unmodelled if code not in _LIMITS]
    if scope.sees_all_queues:
        texts += unmodelled_words(of_the_set_up)
    elif of_the_set_up:
        texts.append("The queues use features that are not modelled. An admin can see which.")
    if any(reason.movement.factor == "nodes" for reason in result.reasons):
        texts.append("History has how much the available nodes had, not which they were, so their share is rough.")
    if result.earlier.mean_unplaced_seconds or result.later.mean_unplaced_seconds:
        texts.append(
            "A wait ends at admission. Time spent after that without a node is not in it, but holds up others."
        )
    return texts


def wait_rows(result: WaitChange) -> list[Row]:
    before = result.earlier.waits
    after = result.later.waits
    return [
        _row("Median wait", before.median, after.median, duration),
        _row("95th-percentile wait", before.p95, after.p95, duration),
        _row("Mean wait", before.mean, after.mean, duration),
    ]


def comparison_rows(result: WaitChange, subject: Subject, scope: Scope) -> list[Row]:
    def amount(value: float) -> str:
        return _amount(value, result.resource)

    def whole(value: float) -> str:
        return f"{value:,.0f}"

    before = result.earlier
    after = result.later
    rows = [
        _row("Jobs submitted", before.jobs, after.jobs, whole, "arrivals"),
        _row("Jobs waiting at the start", before.backlog, after.backlog, whole),
        _row("Mean job size", before.mean_size, after.mean_size, amount, "job-size"),
        _row("Mean run time", before.mean_run_seconds, after.mean_run_seconds, duration, "run-time"),
        _row("Submitters", before.submitters, after.submitters, whole),
        _row("Quota", before.quota, after.quota, amount, "quota"),
        _row("Borrowed", before.borrowed, after.borrowed, amount),
        _row("Lent, estimated", before.lent, after.lent, amount),
    ]
    if not subject.is_cluster:
        demands = before.others_demand, after.others_demand
        rows.append(_row("Needed by others who share quota", *demands, amount, "others-demand"))
    nodes = _row("On available nodes", before.nodes, after.nodes, amount, "nodes")
    if not scope.sees_all_queues and nodes.change:
        nodes = nodes._replace(before="", after="")
    unplaced = before.mean_unplaced_seconds, after.mean_unplaced_seconds
    return [*rows, nodes, _row("Mean time admitted without a node", *unplaced, duration)]


def _row(
    label: str, before: float | None, after: float | None, words: Callable[[float], str], factor: Factor | None = None
) -> Row:
    change = "" if before is None or after is None else change_words(after, before)
    shown_before, shown_after = (_UNKNOWN if value is None else words(value) for value in (before, after))
    return Row(label, shown_before, shown_after, change, factor)
