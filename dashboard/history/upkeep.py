"""The work that follows from polls but is no part of one, so that it can never delay them."""

from functools import partial

from django.conf import settings

from dashboard.config.failures import attempt
from dashboard.history.estimates import estimate, score
from dashboard.history.rollup import prune, roll_up
from dashboard.history.use.rollup import roll_up_use
from dashboard.models import History
from dashboard.records.periods import DAY
from integrations.activity import epoch

ROLL_SECONDS = 20
PRUNE_SECONDS = 2
ESTIMATE_SECONDS = 1


def keep_up() -> None:
    attempt(roll_up_all)
    attempt(estimate_all)


def roll_up_all() -> None:
    """Rolls up and prunes each cluster's history, each for a limited time. A step that fails stops no other."""
    for history in _histories():
        attempt(partial(roll_up, history, ROLL_SECONDS))
        attempt(partial(roll_up_use, history, ROLL_SECONDS))
        attempt(partial(prune, history, PRUNE_SECONDS))


def estimate_all() -> None:
    """Scores and renews each cluster's estimates, for a limited time."""
    for history in _histories():
        if is_being_simulated(history):
            continue
        attempt(partial(score, history.cluster, history.through))
        attempt(partial(estimate, history.cluster, history, ESTIMATE_SECONDS))


def is_being_simulated(history: History) -> bool:
    """Whether the demo's past has yet to reach today. An estimate dated that far back would count as a miss."""
    polled_at = history.cluster.polled_at
    return history.simulated and polled_at is not None and history.through < epoch(polled_at) - DAY


def _histories() -> list[History]:
    """In a new order each time, or a process that keeps being stopped partway would never reach the last clusters."""
    histories = History.objects.filter(cluster__name__in=list(settings.CLUSTERS))
    return list(histories.select_related("cluster").defer("levels", "cluster__doubts").order_by("?"))
