"""Starts, shares and cancels runs. It only writes rows, which workers look for, so the web needs no broker."""

from datetime import timedelta

import msgspec
from django.db.models import Q
from django.utils import timezone

from dashboard.models import Cluster, Run, RunState
from dashboard.models.runs import KEPT_FOR, LONGEST_WAIT, RELEASE, UNFINISHED
from dashboard.runs.kinds import Kind, QuestionT, ResultT
from dashboard.sync.snapshots import digest_of
from dashboard.sync.stored_schedulers import snapshot_version

SHARED_FOR = timedelta(minutes=5)  # an answer depends on the time too, as when a job's back-off ends


def shared_run(kind: Kind[QuestionT, ResultT], question: QuestionT, cluster: Cluster) -> Run | None:
    """A run of the same question that is still to read the snapshot, or that has lately read this very one."""
    has_same_snapshot = Q(
        state__in=(RunState.RUNNING, RunState.DONE),
        snapshot_version=snapshot_version(cluster),
        began_at__gt=timezone.now() - SHARED_FOR,
    )
    same_question = Run.objects.filter(cluster=cluster, question_digest=_digest(kind, question))
    runs = same_question.filter(Q(state=RunState.WAITING) | has_same_snapshot).order_by("-asked_at")
    return next((run for run in runs if run.standing != RunState.FAILED), None)


def start_run(kind: Kind[QuestionT, ResultT], question: QuestionT, cluster: Cluster, viewer: str) -> Run:
    """Adds a run, unless another request has added the same one at this moment."""
    clear_out()
    run, _ = Run.objects.get_or_create(
        cluster=cluster,
        question_digest=_digest(kind, question),
        state=RunState.WAITING,
        defaults={
            "viewer": viewer,
            "release": RELEASE,
            "kind": kind.name,
            "question": msgspec.json.encode(question),
            "asked_at": timezone.now(),
        },
    )
    return run


def unfinished_count(viewer: str) -> int:
    runs = Run.objects.kept().filter(viewer=viewer, state__in=UNFINISHED).defer("question", "result")
    return sum(run.is_unfinished for run in runs)


def cancel_run(run: Run) -> bool:
    """Returns False if it had ended. Otherwise its worker sees this at its next report, and kills the work."""
    unfinished = Run.objects.filter(pk=run.pk, state__in=UNFINISHED)
    return bool(unfinished.update(state=RunState.CANCELLED, seen_at=timezone.now()))


def clear_out() -> None:
    """Deletes the runs that have expired, and ends those that no worker took. It writes only if there are any."""
    now = timezone.now()
    expired = Run.objects.filter(asked_at__lte=now - KEPT_FOR)
    if expired.exists():
        expired.delete()
    never_taken = Run.objects.filter(state=RunState.WAITING, asked_at__lte=now - LONGEST_WAIT)
    if never_taken.exists():
        never_taken.update(state=RunState.FAILED)


def _digest(kind: Kind[QuestionT, ResultT], question: QuestionT) -> str:
    return digest_of(msgspec.json.encode([RELEASE, kind.name, question]))
