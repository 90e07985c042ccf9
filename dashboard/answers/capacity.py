"""What the Capacity page and its CSV are asked, within the viewer's scope."""

from dataclasses import dataclass, replace
from typing import Any, get_args

from django import forms

from dashboard import models
from dashboard.answers.errors import BadFilterError
from dashboard.answers.filters import Filters, given, one_of
from dashboard.history.figures import Only, queues_with_flavor
from dashboard.history.prices import prices_of
from dashboard.history.recorder import SETTLING_SECONDS
from dashboard.records.periods import DAY, HOUR, STEPS, Period, floor, iso, months_before, parse_moment
from dashboard.records.prices import PriceList
from dashboard.records.scope import Scope
from dashboard.records.tally import BY_OWNER, By
from integrations.activity import epoch

PRESETS = {
    "24h": "Last 24 hours",
    "7d": "Last 7 days",
    "30d": "Last 30 days",
    "90d": "Last 90 days",
    "month": "Last whole month",
    "12m": "Last 12 months",
}
DEFAULT_PRESET = "30d"
MAX_DAYS = 7400
_ROLLING_SECONDS = 120  # allowed for an hour to be rolled up, once it has settled


class MomentField(forms.CharField):
    """A date or a time in ISO 8601, in UTC unless it says otherwise. Its value is in seconds since 1970."""

    def clean(self, value: Any) -> int | None:
        text = super().clean(value)
        if not text:
            return None
        try:
            return parse_moment(text)
        except ValueError as error:
            raise forms.ValidationError("Write a date like 2026-03-01, or a time like 2026-03-01T14:30:00Z.") from error


class CapacityFilter(forms.Form):
    to = MomentField(required=False, max_length=40)
    period = one_of(PRESETS)
    by = one_of(get_args(By))
    step = one_of(STEPS)
    queue = forms.CharField(required=False, max_length=253)
    namespace = forms.CharField(required=False, max_length=253)
    team = forms.CharField(required=False, max_length=253)
    flavor = forms.CharField(required=False, max_length=253)
    resource = forms.CharField(required=False, max_length=320)


# `from` is a keyword, so that field cannot be declared with the others.
CapacityFilter.base_fields = {"from": MomentField(required=False, max_length=40), **CapacityFilter.base_fields}


@dataclass(frozen=True)
class Question:
    """Which figures of one cluster are wanted. `only` already leaves out what the viewer may not see."""

    history: models.History
    period: Period
    by: By
    only: Only
    whole: By  # the coarsest grouping that the filters can be applied to
    shared: bool  # a tenant's view of queues: quota and use, but nothing about others' jobs
    prices: PriceList


def history_of(cluster: models.Cluster) -> models.History:
    """Loads the extent of a cluster's history, or makes one of no length if there is none yet."""
    history = models.History.objects.filter(cluster_id=cluster.pk).defer("levels").first()
    if history is None:
        now = epoch(cluster.now)
        history = models.History(began=now, through=now, rolled_until=0)
    history.cluster = cluster
    return history


def queue_history_from(scope: Scope, cluster: models.Cluster) -> dict[str, int]:
    """For a tenant's queues, the time before which their past is another team's.

    That is when the queue was made again, or else when the tenant's namespaces that lead to it were.
    """
    if scope.sees_all_queues:
        return {}
    since: dict[str, int] = {}
    for queue, namespace in models.Entrance.objects.visible_to(scope, cluster).values_list("queue", "namespace"):
        namespace_since = scope.history_from.get(namespace, 0)
        since[queue] = min(namespace_since, since.get(queue, namespace_since))
    queues = models.Tenancy.objects.filter(cluster_id=cluster.pk, kind=models.Tenancy.Kind.QUEUE)
    for queue, made_again in queues.filter(name__in=list(since)).values_list("name", "history_from"):
        since[queue] = max(since[queue], made_again)
    return {queue: time for queue, time in since.items() if time}


def question_of(scope: Scope, cluster: models.Cluster, wanted: Filters) -> Question:
    """Checks the values of a `CapacityFilter` against each other, and confines them to the scope."""
    history = history_of(cluster)
    by = _grouping(scope, wanted)
    period = _period(history, wanted)
    if wanted["step"] == "hour":
        _refuse_hours_of_old_days(history, period)
    only = _allowed(scope, cluster, by).narrowed(**given(wanted, "queue", "namespace", "team", "resource"))
    if flavor := wanted["flavor"]:
        only = replace(only, flavor={flavor}, queues_with_flavor=queues_with_flavor(history, period, flavor))
    return Question(
        history=history,
        period=period,
        by=by,
        only=only,
        whole=_coarsest_grouping(only),
        shared=by == "queue" and not scope.sees_all_queues,
        prices=prices_of(cluster.pk),
    )


def _grouping(scope: Scope, wanted: Filters) -> By:
    """What to group the totals by. Refuses a grouping that the other filters or the scope rule out."""
    owner_filters = given(wanted, "namespace", "team")
    by: By = wanted["by"] or ("namespace" if owner_filters else "queue")
    if owner_filters and by not in BY_OWNER:
        name = next(iter(owner_filters))
        raise BadFilterError(
            f"The filter “{name}” needs by=namespace, team or submitter: quota belongs to queues.", "by"
        )
    if by == "submitter" and scope.reviews and not scope.sees_jobs:
        raise BadFilterError("The filter “by” is wrong. A reviewer sees no jobs, nor who submitted them.", "by")
    if by == "flavor" and (wanted["queue"] or not scope.sees_all_queues):
        raise BadFilterError("The filter “by” is wrong. A flavor totals every queue, so use queue or namespace.", "by")
    return by


def _allowed(scope: Scope, cluster: models.Cluster, by: By) -> Only:
    """The totals that a viewer may see. A tenant has their namespaces or queues, for as long as they were theirs.

    A person's name comes from their jobs, so a reviewer has submitters only as far as a tenant would.
    """
    if scope.is_admin or (scope.reviews and by != "submitter"):
        return Only()
    if by in BY_OWNER:
        return Only(namespace=scope.namespaces, since=scope.history_from)
    queues = models.Queue.objects.visible_to(scope, cluster).values_list("name", flat=True)
    return Only(queue=set(queues), since=queue_history_from(scope, cluster))


def _coarsest_grouping(only: Only) -> By:
    """The grouping with the fewest rows to which this filter can still be applied."""
    if only.namespace is not None or only.team is not None:
        return "namespace"
    if only.queue is not None:
        return "queue"
    return "flavor"


def _period(history: models.History, wanted: Filters) -> Period:
    """The period that the filters ask for: between `from` and `to`, or else a preset."""
    if wanted["from"] is None and wanted["to"] is None:
        return preset_period(history, wanted["period"] or DEFAULT_PRESET)
    period = _period_between(history, wanted["from"], wanted["to"])
    if period.seconds > MAX_DAYS * DAY:
        raise BadFilterError(f"The period is longer than {MAX_DAYS:,} days, the limit.", "from")
    _refuse_part_of_old_day(history, "from", period.start)
    _refuse_part_of_old_day(history, "to", period.end)
    return period


def _period_between(history: models.History, start: int | None, end: int | None) -> Period:
    """Fills in an edge that was not given, and keeps the period out of the future."""
    now = epoch(history.cluster.now)
    if start is None:
        start = floor("day", now if end is None else min(end, now)) - 30 * DAY
    elif end is not None and end <= start:
        raise BadFilterError("The period is reversed or empty: it must end after it starts.", "to")
    if start >= now:
        raise BadFilterError(f"The period is in the future: it must start before {iso(now)}, which is now.", "from")
    if end is None or end > now:  # a month that is not over yet
        latest = _latest_end(history)
        end = latest if latest > start else now
    return Period(start, end)


def _refuse_part_of_old_day(history: models.History, filter_name: str, edge: int) -> None:
    """Raises if a period's edge falls within a day of which only the whole day's totals are kept."""
    only_days_are_kept = max(history.began, history.kept_from) - DAY < edge < history.exact_from
    if only_days_are_kept and edge % DAY:
        raise BadFilterError(
            f"The filter “{filter_name}” is wrong. Before {iso(history.exact_from)[:10]} only whole days are kept, "
            "so give a date without a time.",
            filter_name,
        )


def keeps_hours(history: models.History, period: Period) -> bool:
    """Whether all that is known of a period is known by the hour."""
    return max(period.start, history.began) >= history.exact_from


def _refuse_hours_of_old_days(history: models.History, period: Period) -> None:
    if not keeps_hours(history, period):
        raise BadFilterError(
            f"The filter “step” is wrong. Before {iso(history.exact_from)[:10]} only whole days are kept, "
            "so start there or use step=day.",
            "step",
        )


def _latest_end(history: models.History) -> int:
    """Where a period without an end stops. If polls have stopped, it runs on to now, and so shows the gap."""
    cluster = history.cluster
    return epoch(cluster.now) if cluster.error or cluster.is_stale else history.through


def preset_period(history: models.History, name: str) -> Period:
    """The period that a name in `PRESETS` stands for.

    It ends with the last hour that is rolled up, and starts no earlier than history does.
    """
    latest = _latest_end(history)
    if name == "month":
        return Period(months_before(latest, 1), floor("month", latest))
    end = floor("hour", latest - SETTLING_SECONDS - _ROLLING_SECONDS)
    if end - history.began < 2 * HOUR:  # too little is rolled up yet
        end = latest
    began = history.began if history.began >= history.exact_from else floor("day", history.began)
    start = max(_preset_start(name, end), began)
    return Period(start, max(end, start + 1))


def _preset_start(name: str, end: int) -> int:
    if name == "24h":
        return end - DAY
    if name == "12m":
        return months_before(end - 1, 11)
    days = int(name.removesuffix("d"))
    return floor("day", end - 1) - (days - 1) * DAY


def period_before(history: models.History, period: Period) -> Period:
    """The period to compare with, widened to whole days where no more is kept."""
    earlier = period.before()
    if earlier.start < history.exact_from:
        return Period(floor("day", earlier.start), earlier.end)
    return earlier
