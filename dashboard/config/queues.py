"""The names of Celery's queues. Each kind of work has its own, so that none waits behind another."""

POLLS = "celery"  # Celery's default
RUNS = "runs"  # previews, plans and lint, for which someone is waiting
CHORES = "chores"  # notices, estimates and roll-ups
