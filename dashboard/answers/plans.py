"""Plans and advice as a viewer meets them. Both are about every team's queues, so they are for admins and reviewers."""

from contextlib import suppress
from datetime import timedelta
from typing import NamedTuple
from uuid import UUID

from django.conf import settings
from django.db.models import Max, Q
from django.utils import timezone

from dashboard.answers.capacity import CapacityFilter, history_of, preset_period, question_of
from dashboard.answers.errors import NotFoundError, TooMuchAtOnceError
from dashboard.answers.run_kinds import ADVICE, PLAN
from dashboard.answers.runs import ask, find_run
from dashboard.models import Cluster, KeptAnswer, QueueChange, Run, RunState
from dashboard.models.runs import NOBODY
from dashboard.planning.comparing import proposed
from dashboard.records.periods import DAY, HOUR, Period, floor
from dashboard.records.plans import AdviceQuestion, PlanQuestion
from dashboard.records.scope import EVERYTHING, Scope
from dashboard.runs.kinds import Kind, QuestionT, ResultT
from dashboard.wording import plans as words
from integrations.activity import epoch
from integrations.cluster.errors import QueuesightError
from integrations.kueue.scheduler import KueueScheduler
from integrations.kueue.state import State

PERIODS = ("30d", "7d", "24h")  # of Capacity's presets. Jobs are not stored for much longer
SETTLED = "settled"
LEAST_HISTORY_SECONDS = HOUR
MAX_STEPS = 20  # as a draft is kept in an address
_LONGEST_SEARCH_SECONDS = 60
_WEEK = 7 * DAY
_QUIET_START = timedelta(minutes=1)  # the first polls need the processor
_RETRY_AFTER = timedelta(minutes=2)
_DAILY_ADVICE_KEPT_FOR = timedelta(days=35)


class Obstacle(NamedTuple):
    """Why nothing can be replayed in a cluster."""

    title: str
    text: str


def obstacle_in(cluster: Cluster) -> Obstacle | None:
    if not cluster.polled_at:
        return Obstacle("There is nothing to replay yet", "The cluster has not been read.")
    if KueueScheduler.name not in cluster.about.releases:
        return Obstacle("YuniKorn is not modelled", words.ONLY_YUNIKORN)
    if cluster.frozen:
        return Obstacle("A recording has no history", words.NO_HISTORY_IN_RECORDING)
    history = history_of(cluster)
    if history.through - history.began < LEAST_HISTORY_SECONDS:
        return Obstacle("There is too little history", words.too_little_history(history.through - history.began))
    return None


def period_of(scope: Scope, cluster: Cluster, preset: str, start: int | None, end: int | None) -> Period:
    """The period between two times, as on the Capacity page; or without them, one of PERIODS, or SETTLED."""
    if preset == SETTLED and start is None and end is None:
        return _settled_period(cluster)
    wanted = {**dict.fromkeys(CapacityFilter.base_fields), "period": preset, "from": start, "to": end}
    return question_of(scope, cluster, wanted).period


def _settled_period(cluster: Cluster) -> Period:
    """The last 30 days, from the latest change to a queue that leaves a week.

    Advice on an earlier set-up would count a gain that may already have been had.
    """
    period = preset_period(history_of(cluster), "30d")
    changes = QueueChange.objects.filter(cluster=cluster, at__gt=period.start + HOUR, at__lte=period.end - _WEEK)
    changed_at = changes.aggregate(latest=Max("at"))["latest"]
    return Period(floor("hour", changed_at) + HOUR, period.end) if changed_at else period


def ask_for_plan(question: PlanQuestion, state: State, scope: Scope, cluster: Cluster, viewer: str) -> Run:
    """Raises Refusal or QueuesightError at once for changes that cannot be made to `state`, which is today's."""
    if len(question.steps) > MAX_STEPS:
        raise QueuesightError(words.too_many_steps(MAX_STEPS))
    proposed(state, question.steps, question.manifests)
    return ask(PLAN, question, scope, cluster, viewer)


def ask_for_advice(period: Period, scope: Scope, cluster: Cluster, viewer: str) -> Run:
    if obstacle := obstacle_in(cluster):
        raise QueuesightError(obstacle.text)
    seconds = min(_LONGEST_SEARCH_SECONDS, settings.RUN_SECONDS / 2)
    return ask(ADVICE, AdviceQuestion(period.start, period.end, seconds), scope, cluster, viewer)


def renew_advice() -> None:
    """A chore: asks for advice in each cluster that has a day of history, and has had no advice for a day."""
    now = timezone.now()
    if not settings.DAILY_ADVICE or now - settings.STARTED_AT < _QUIET_START:
        return
    for cluster in Cluster.objects.filter(name__in=list(settings.CLUSTERS)).defer("doubts"):
        of_cluster = {"cluster": cluster, "kind": ADVICE.name}
        kept = KeptAnswer.objects.filter(**of_cluster)
        runs = Run.objects.kept().filter(**of_cluster)
        gave_way = Q(state=RunState.CANCELLED, seen_at__lt=now - _RETRY_AFTER)
        if kept.filter(asked_at__gt=now - timedelta(days=1)).exists() or runs.exclude(gave_way).exists():
            continue
        history = history_of(cluster)
        if obstacle_in(cluster) or history.through - history.began < DAY or epoch(now) - history.through > HOUR:
            continue
        kept.filter(viewer=NOBODY, asked_at__lt=now - _DAILY_ADVICE_KEPT_FOR).delete()
        with suppress(TooMuchAtOnceError):  # the other clusters' turn comes later
            ask_for_advice(_settled_period(cluster), EVERYTHING, cluster, NOBODY)


def find_answer(kind: Kind[QuestionT, ResultT], answer_id: UUID, scope: Scope, cluster: Cluster) -> KeptAnswer | Run:
    """A kept answer, or else the run that has none. Whoever may ask a question may open either."""
    if not kind.may_ask(scope):
        raise NotFoundError("You may not ask this.")
    kept = KeptAnswer.objects.filter(pk=answer_id, kind=kind.name, cluster_id=cluster.pk)
    if answer := kept.first():
        return answer
    try:
        run = find_run(kind, answer_id, scope, cluster)
    except NotFoundError as error:
        raise NotFoundError(words.NO_SUCH_ANSWER) from error
    return kept.get() if run.state == RunState.DONE else run  # it may have ended this moment


def recent_plans(cluster: Cluster, most: int) -> list[KeptAnswer]:
    return list(KeptAnswer.objects.filter(cluster_id=cluster.pk, kind=PLAN.name).order_by("-asked_at")[:most])


def latest_advice(scope: Scope, cluster: Cluster) -> KeptAnswer | None:
    if not ADVICE.may_ask(scope):
        return None
    return KeptAnswer.objects.filter(cluster_id=cluster.pk, kind=ADVICE.name).order_by("-asked_at").first()
