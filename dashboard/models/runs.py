"""Questions that are worked out in the background, and the signs of life of the workers for background work."""

import uuid
from datetime import timedelta
from importlib.metadata import version

from django.db import models
from django.utils import timezone

from dashboard.models.polling import Cluster

RELEASE = version("queuesight")
KEPT_FOR = timedelta(hours=1)
CLAIM_LAPSES = timedelta(seconds=30)  # after a run's worker last reported
LONGEST_WAIT = timedelta(minutes=15)  # for a worker
MAX_ATTEMPTS = 2
ANSWERS_KEPT_FOR = timedelta(days=400)
NOBODY = ""  # the viewer of a run that Queuesight starts by itself, and that gives way to any other


class RunState(models.TextChoices):
    WAITING = "waiting"
    RUNNING = "running"
    DONE = "done"
    REFUSED = "refused"  # the question has a fault, which `error` names
    CANCELLED = "cancelled"
    OUT_OF_TIME = "out-of-time"
    FAILED = "failed"


UNFINISHED = (RunState.WAITING, RunState.RUNNING)


class RunQuerySet(models.QuerySet["Run"]):
    def kept(self) -> "RunQuerySet":
        """Those that have not expired. An upgrade expires them all, so what they store needs no migration."""
        return self.filter(release=RELEASE, asked_at__gt=timezone.now() - KEPT_FOR)

    def for_a_worker(self) -> "RunQuerySet":
        """The runs that have not begun, or whose worker has died. `Run.standing` calls the same ones waiting."""
        now = timezone.now()
        has_lapsed = models.Q(state=RunState.RUNNING, seen_at__lt=now - CLAIM_LAPSES, attempts__lt=MAX_ATTEMPTS)
        return self.kept().filter(models.Q(state=RunState.WAITING) | has_lapsed, asked_at__gt=now - LONGEST_WAIT)


class Run(models.Model):
    """One question about one cluster, how far the work on it has come, and its result."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    cluster = models.ForeignKey(Cluster, on_delete=models.CASCADE)
    viewer = models.TextField()  # who first asked. Others who ask the same share the run
    release = models.CharField(max_length=64)  # of Queuesight
    kind = models.CharField(max_length=32)
    question = models.BinaryField()  # JSON
    question_digest = models.CharField(max_length=32)  # of the release and the kind too
    asked_at = models.DateTimeField(db_index=True)
    state = models.CharField(max_length=16, choices=RunState.choices, default=RunState.WAITING)
    attempts = models.IntegerField(default=0)  # a worker may write only while this has not moved since its claim
    began_at = models.DateTimeField(null=True)
    seen_at = models.DateTimeField(null=True)  # when its worker last reported; once it is over, its end
    step = models.CharField(max_length=32, blank=True)  # the latest that began
    snapshot_version = models.CharField(max_length=32, blank=True)
    # How far the snapshot could be trusted when the run began.
    read_at = models.DateTimeField(null=True)
    was_stale = models.BooleanField(default=False)
    unread = models.JSONField(default=list)
    result = models.BinaryField(null=True)  # JSON
    error = models.TextField(blank=True)

    objects = RunQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["cluster", "question_digest"], condition=models.Q(state="waiting"), name="run_waits_once"
            )
        ]

    def __str__(self) -> str:
        return f"{self.kind} {self.pk}"

    @property
    def standing(self) -> RunState:
        """Its state, allowing for a worker that died or never came, and so could not store one."""
        now = timezone.now()
        has_lapsed = self.state == RunState.RUNNING and now - (self.seen_at or self.asked_at) > CLAIM_LAPSES
        if self.state != RunState.WAITING and not has_lapsed:
            return RunState(self.state)
        is_given_up = self.attempts >= MAX_ATTEMPTS or now - self.asked_at >= LONGEST_WAIT
        return RunState.FAILED if is_given_up else RunState.WAITING

    @property
    def is_unfinished(self) -> bool:
        return self.standing in UNFINISHED


class KeptAnswer(models.Model):
    """The question and the result of a run that people come back to, such as a plan. It has the run's id."""

    id = models.UUIDField(primary_key=True)
    cluster = models.ForeignKey(Cluster, on_delete=models.CASCADE)
    viewer = models.TextField()
    kind = models.CharField(max_length=32)
    asked_at = models.DateTimeField(db_index=True)
    question = models.BinaryField()  # JSON
    result = models.BinaryField()  # JSON

    def __str__(self) -> str:
        return f"{self.kind} {self.pk}"


class Heartbeat(models.Model):
    """When a worker last served one queue of background work."""

    queue = models.CharField(max_length=16, primary_key=True)
    seen_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.queue
