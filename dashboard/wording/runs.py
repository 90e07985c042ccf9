"""How a background run stands, in words."""

from collections.abc import Sequence

from dashboard.config.queues import CHORES

# By the step's code: what it works out.
STEPS = {
    "load": "the state of the cluster",
    "manifests": "whether the manifests are valid",
    "present": "why each job waits now",
    "proposed": "why each would wait after the change",
    "playout": "which jobs would start or be preempted",
    "displaced": "where the displaced jobs could go",
    "actions": "which changes would start the most jobs",
    "coverage": "what would be managed",
    "forecasts": "what would happen to the jobs in the files",
    "change": "the changed set-up",
    "baseline": "how the period goes with no change",
    "changed": "how it goes with the change",
    "put-back": "how it goes with each thing put back as it was",
    "curves": "what more of each flavor would do",
    "moves": "which moves of quota, limits or policy would help",
}
WAITING = "Waiting for its turn."
WAITING_AGAIN = "Its worker stopped. Waiting for another to begin it again."
CANCELLED = "It was cancelled."
WORKER_DIED = "Its worker stopped before it was done. Check the worker's log and its memory limit."
NEVER_TAKEN = "No worker took it in time. Health says whether one is running."


def running(step: str) -> str:
    return f"Working out {STEPS[step]}."


def out_of_time(limit_seconds: int, steps_left: Sequence[str]) -> str:
    return (
        f"It was stopped at its limit of {limit_seconds} s, and has no answer. "
        f"Not worked out: {'; '.join(STEPS[step] for step in steps_left)}. "
        "The setting QUEUESIGHT_RUN_SECONDS raises the limit."
    )


def no_worker(queue: str, *, on_celery: bool) -> str:
    if on_celery:
        needed = "Redis and beat" if queue == CHORES else "Redis"
        return f"No Celery worker is serving the queue “{queue}”. Start one with --queues {queue}, and check {needed}."
    return "The process that does background runs is not answering. The server's log may say why."


def worker_state(queue: str, *, is_served: bool, on_celery: bool) -> str:
    work = "notifications, roll-ups and estimates" if queue == CHORES else "previews, plans and lint"
    if is_served:
        return f"A worker is there for {work}."
    return f"{work.capitalize()} are not being done. {no_worker(queue, on_celery=on_celery)}"
