"""The work that follows from polls but is no part of one, so that it can never delay them."""

from functools import partial

from django.conf import settings

from dashboard.config.failures import attempt
from dashboard.history.rollup import prune, roll_up
from dashboard.history.use.rollup import roll_up_use
from dashboard.models import History
from dashboard.records.periods import DAY
from integrations.activity import epoch

ROLL_SECONDS = 20
PRUNE_SECONDS = 2


def roll_up_all() -> None:
    """Rolls up and prunes each cluster's history, each for a limited time. A step that fails stops no other."""
    for history in histories():
        attempt(partial(roll_up, history, ROLL_SECONDS))
        attempt(partial(roll_up_use, history, ROLL_SECONDS))
        attempt(partial(prune, history, PRUNE_SECONDS))


def is_being_simulated(history: History) -> bool:
    """Whether the demo's past has yet to reach today."""
    polled_at = history.cluster.polled_at
    return history.simulated and polled_at is not None and history.through < epoch(polled_at) - DAY


def histories() -> list[History]:
    """In a new order each time, or a process that keeps being stopped partway would never reach the last clusters."""
    histories = History.objects.filter(cluster__name__in=list(settings.CLUSTERS))
    return list(histories.select_related("cluster").defer("levels", "cluster__doubts").order_by("?"))
