"""A waiting job's likely wait, or why none can be given. The Job page and `why` share it."""

from dashboard import models
from dashboard.answers.rows import JsonRow
from dashboard.answers.why import no_estimate
from dashboard.history.estimates import past_runs, track_record
from dashboard.history.estimator import LEAST_RUNS, MAX_LINE
from dashboard.wording.history import range_words, rough
from integrations.activity import epoch
from integrations.causes import WITH_ESTIMATE
from integrations.report import Job

LEAST_DECIDED = 20  # estimates, before it is said how often they hold


def likely_wait(cluster: models.Cluster, job: Job) -> JsonRow:
    """The latest stored estimate for a job, less the time that has passed since it was made."""
    if job.dispatch:
        return no_estimate("It waits in a worker cluster, so its wait is estimated there.")
    if job.cause not in WITH_ESTIMATE:
        return no_estimate("Its wait does not depend on when other jobs end, so it is not estimated.")
    if not cluster.is_current:
        return no_estimate("The cluster's data is out of date, so its wait is not estimated.")
    estimate = models.Estimate.objects.filter(cluster=cluster, job=job.key, settled=False).order_by("-made_at").first()
    if estimate is None:
        return no_estimate(_why_not_estimated(cluster, job))
    seconds_passed = max(0, epoch(cluster.now) - estimate.made_at)
    shortest = max(0, estimate.shortest - seconds_passed)
    if estimate.longest is None:
        return no_estimate(_open_ended_words(shortest))
    longest = estimate.longest - seconds_passed
    if longest < 0:
        return no_estimate("It has waited longer than was estimated, and a new estimate is due.")
    # It gives no count: that of the jobs which can start is not the job's position, and may be older.
    ahead = "the jobs that can start before it, " if estimate.ahead else ""
    basis = f"From {ahead}what holds the quota, and past run times."
    return {
        "summary": f"Likely to start {range_words(shortest, longest)}.",
        "shortestSeconds": shortest,
        "longestSeconds": longest,
        "basis": f"{basis} {_track_record_words(cluster)}",
    }


def _why_not_estimated(cluster: models.Cluster, job: Job) -> str:
    if past_runs(cluster, job.queue)[:LEAST_RUNS].count() < LEAST_RUNS:
        return f"There is too little history to estimate its wait: it takes {LEAST_RUNS} finished jobs in its queue."
    return f"Its wait has not been estimated yet. Only the first {MAX_LINE} jobs of a queue are."


def _open_ended_words(shortest_seconds: int) -> str:
    text = "No end to its wait is in sight: the jobs that it waits for may not end, or be passed."
    if shortest_seconds > 60:
        return f"{text} It is unlikely to start within {rough(shortest_seconds)}."
    return text


def _track_record_words(cluster: models.Cluster) -> str:
    right, decided = track_record(cluster)
    if decided < LEAST_DECIDED:
        return "Too few estimates have been decided to say how often they hold; the aim is 80%."
    return f"{right / decided:.0%} of {decided:,} such estimates have held; the aim is 80%."
