"""What a plan comes to, in words. Those who lose are named as plainly as those who gain."""

from collections.abc import Callable

from dashboard.records.periods import Period, moment
from dashboard.records.plans import LOSSES, WAITS, Fate, Outcome, PlanQuestion, PlanResult, Stranded, outcomes, value_of
from dashboard.records.prices import Cost
from dashboard.records.replays import Figures
from dashboard.records.scope import EVERYTHING, Scope
from dashboard.wording.capacity import Measure, number
from dashboard.wording.causes import cause_title
from dashboard.wording.money import cost_words
from dashboard.wording.names import Marker, name_list, named, queue_name
from dashboard.wording.plan_steps import hardware_words, step_words
from integrations.units import counted, duration, listing

NO_HISTORY_IN_RECORDING = "It is one moment, and a plan replays a period. Run Queuesight against the cluster itself."
ONLY_YUNIKORN = "YuniKorn's scheduling is not modelled over time, so this cluster's past cannot be replayed."
NO_SUCH_ANSWER = "There is nothing at this address. A result is kept for 400 days, and a run with none for an hour."
FATE_TITLES: dict[Fate, str] = {"worse": "Loses", "mixed": "Mixed", "better": "Gains", "same": "About the same"}

_FIGURES = {
    "p95_wait": "95th-percentile wait",
    "median_wait": "median wait",
    "mean_wait": "mean wait",
    "not_started": "jobs that do not start",
    "lost_hours": "{hours} lost to preemption",
    "preemptions": "preemptions",
}
_MOST_TOLD = 2  # figures, for one queue and direction


def too_little_history(seconds: int) -> str:
    return (
        f"A plan replays the jobs that Queuesight has seen, and it has watched for {duration(seconds)}. "
        "Leave it running: an hour is the least, and a week shows the pattern of demand. "
        "Meanwhile, queuesight simulate replays a trace of your own."
    )


def too_many_steps(most: int) -> str:
    return f"A plan can have {most} changes. For more, paste manifests."


def period_words(period: Period) -> str:
    start, end = (moment(time).strftime("%-d %b %Y %H:%M") for time in period)
    return f"{start} to {end} UTC"


def plan_title(question: PlanQuestion, result: PlanResult) -> str:
    """Its first change, and how many more there are."""
    parts = ["Apply pasted manifests"] if question.manifests.strip() else []
    first, *others = *parts, *(step_words(made).order for made in result.made)
    return f"{first}, and {counted(len(others), 'more change')}" if others else first


def answer_words(result: PlanResult) -> str:
    """Who gains and who loses, and what becomes of the long waits, in a sentence."""
    before = result.trust.replayed
    queues = outcomes(before.queues, result.after.queues)
    teams = outcomes(before.teams, result.after.teams)
    overall = _overall(Outcome("", before.total, result.after.total))

    def who(is_meant: Callable[[Outcome], object], singular: str, plural: str) -> str:
        """The queues that are meant. Failing those it is the teams, since one of them can lose inside a queue."""
        for rows, marker in ((queues, queue_name), (teams, named)):
            if names := [row.name for row in sorted(rows, key=lambda row: -abs(row.saved_hours)) if is_meant(row)]:
                return f"{name_list(names, marker)} {singular if len(names) == 1 else plural}"
        return ""

    shorter = who(lambda row: row.moved(-1, WAITS) and not row.moved(1, WAITS), "waits less", "wait less")
    longer = who(lambda row: row.moved(1, WAITS) and not row.moved(-1, WAITS), "waits longer", "wait longer")
    both = who(
        lambda row: row.moved(1, WAITS) and row.moved(-1, WAITS),
        "has shorter waits for some jobs and longer for others",
        "have shorter waits for some jobs and longer for others",
    )
    preempted = who(
        lambda row: row.moved(1, LOSSES) and not row.moved(1, WAITS),
        "loses more to preemption",
        "lose more to preemption",
    )
    spared = who(lambda row: row.moved(-1, LOSSES), "loses less to preemption", "lose less to preemption")
    gains = shorter or spared
    losses = [clause for clause in (longer, both, preempted) if clause]
    if not (gains or losses):
        return f"It makes no notable difference to any queue or team: {overall}."
    if not losses:
        return f"{gains}, and nobody loses: {overall}."
    if not gains:
        return f"{'' if both else 'Nobody gains, and '}{', and '.join(losses)}: {overall}."
    return f"{gains}, but {', and '.join(losses)}: {overall}."


def _overall(total: Outcome) -> str:
    before = duration(total.before.p95_wait or 0)
    after = duration(total.after.p95_wait or 0)
    if before == after:
        return f"the 95th-percentile wait of all jobs stays at {before}"
    verb = "rises" if (total.after.p95_wait or 0) > (total.before.p95_wait or 0) else "falls"
    return f"the 95th-percentile wait of all jobs {verb} from {before} to {after}"


def shift_words(outcome: Outcome, direction: int, resource: str, marker: Marker = queue_name) -> str:
    """The most telling of a queue's figures that move one way: "vision: median wait 2 h → 5 min"."""
    hours = Measure(resource, covered=0).hours_name
    moved = outcome.moved(direction)
    told = [
        f"{_FIGURES[figure].format(hours=hours)} {_value(outcome.before, figure)} → {_value(outcome.after, figure)}"
        for figure in moved[:_MOST_TOLD]
    ]
    return f"{marker(outcome.name)}: {', '.join(told)}"


def _value(figures: Figures, figure: str) -> str:
    value = value_of(figures, figure)
    if figure.endswith("_wait"):
        return duration(value)
    return number(value) if figure == "lost_hours" else f"{value:,}"


def notes_of(result: PlanResult) -> list[str]:
    """What the plan takes in nodes and money, and the jobs that it frees."""
    notes = [*map(hardware_words, result.hardware), _quota_cost_words(result.quota_cost)]
    if result.freed:
        notes.append(f"It lets {counted(result.freed, 'job')} start that never could before.")
    return list(filter(None, notes))


def _quota_cost_words(cost: Cost) -> str:
    """Empty if no quota with a price is added or taken."""
    added = {currency: amount for currency, amount in cost.amounts.items() if amount > 0}
    taken = {currency: -amount for currency, amount in cost.amounts.items() if amount < 0}
    parts = []
    if added:
        parts.append(f"cost {cost_words(Cost(added))} more")
    if taken:
        parts.append(f"cost {cost_words(Cost(taken))} less")
    if not parts:
        return ""
    unpriced = " Some of it has no price." if cost.lacks_prices else ""
    return f"Used or not, the quota would have {listing(parts)} in this period.{unpriced}"


def stranded_words(stranded: Stranded, scope: Scope) -> str:
    """Only whoever may see the namespace's jobs is told their names."""
    text = f"{counted(stranded.count, 'job')} of {named(stranded.namespace)} could never start"
    if scope.sees(stranded.namespace):
        text += f"{', such as' if stranded.count > len(stranded.names) else ':'} {name_list(stranded.names)}"
    return f"{text}. {cause_title(stranded.cause, EVERYTHING)}."


def warnings_of(result: PlanResult, scope: Scope) -> list[str]:
    """What is wrong with the changed set-up, whatever its figures."""
    warnings = [stranded_words(stranded, scope) for stranded in result.stranded]
    if result.overdrawn:
        warnings.append(
            f"For part of the period {name_list(result.overdrawn, queue_name)} had less quota than the plan takes, "
            "so the replay takes too little, and looks better than it should. Choose a later period."
        )
    if result.loops:
        warnings.append(
            f"Jobs kept preempting each other until the replay stopped them: {counted(result.loops, 'loop')}."
        )
    return warnings
