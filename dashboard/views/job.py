"""The page of one job: the verdict first, then the arithmetic, then the raw status."""

from typing import Any, NamedTuple

from django.http import Http404, HttpResponse

from dashboard import models
from dashboard.access.middleware import Request
from dashboard.answers.errors import OverloadError
from dashboard.answers.findings import findings_about
from dashboard.answers.job import LiveJob, find_live_job, job_by_key
from dashboard.answers.job_accounts import Account, account_of
from dashboard.answers.likely_wait import likely_wait
from dashboard.answers.listing import lines_for
from dashboard.answers.multikueue import in_other_clusters
from dashboard.answers.nodes import nodes_with_a_page
from dashboard.answers.past_jobs import find_run, other_runs, runs_of, timeline
from dashboard.answers.whatif import insight_of
from dashboard.notify.offers import channels_for
from dashboard.views.drains import worded_fragmentation
from dashboard.views.overload import model_turn, overloaded_page
from dashboard.views.page import layout_of_part, naming, page, reading
from dashboard.views.triage import sooner
from dashboard.views.usage import use_card
from dashboard.wording.causes import also_blocked, summary
from dashboard.wording.endings import closing_message, ending_words
from dashboard.wording.fixes import fixes_note
from dashboard.wording.quota import gaps, must_spread
from dashboard.wording.terms import terms_of
from dashboard.wording.whatif import by_job, split_holders
from integrations.causes import stage_of
from integrations.cluster.errors import QueuesightError
from integrations.report import Job, Queue, Ref

MAX_PODS = 50
MAX_HOLDERS = 15
MAX_RUNS = 50
# Places in `Terms.steps` that are the same for every scheduler.
_STEP_AFTER_CREATION = 1
_QUOTA_STEP = 3


class Step(NamedTuple):
    """One step of a job's progress from created to running."""

    name: str
    state: str  # "done", "stuck" or "todo"


@reading
@naming
def job(request: Request, namespace: str, kind: str, name: str) -> HttpResponse:
    if "\0" in namespace + kind + name:  # Postgres refuses it in a query
        raise Http404
    ref = Ref(namespace, kind, name)
    workload = request.GET.get("workload", "").replace("\0", "")
    live = find_live_job(request.scope, request.cluster, ref, workload, request.GET.get("scheduler", ""))
    if live is None:
        return _past_job_page(request, ref, workload)
    return _live_job_page(request, ref, live)


def _live_job_page(request: Request, ref: Ref, live: LiveJob) -> HttpResponse:
    scope = request.scope
    cluster = request.cluster
    now = cluster.as_of
    job = live.job
    lines = lines_for(scope, cluster, [job, *live.counterparts])
    queue = lines.queue(job)
    is_running = bool(job.holds) and job.state != "finished"
    has_run = bool(job.holds or job.preemptions or job.state == "finished") and not job.dispatch
    pods = sorted(job.pods, key=lambda pod: pod.state in ("Running", "Succeeded") and not pod.is_lost)[:MAX_PODS]
    context = {
        "job": job,
        "queue": queue,
        "summary": summary(job, queue, scope, now),
        "position": lines.position(job),
        "steps": _steps(job),
        **in_other_clusters(scope, cluster, request.rights, job, queue),
        "also": also_blocked(job, queue, scope, now),
        "findings": findings_about(scope, cluster, ref),
        "counterparts": [(row, summary(row, lines.queue(row), scope, now)) for row in live.counterparts],
        "flavors": flavor_table(job, queue),
        "siblings": live.siblings if len(live.siblings) > 1 else [],
        "pods": pods,
        "nodes": nodes_with_a_page(scope, cluster, {pod.node for pod in pods}),
        "account": _account_so_far(request, ref, job.key) if has_run else None,
        "gpu_use": use_card(request, job.key, job.requests, has_run=has_run, is_running=is_running),
        "timeline": timeline(scope, cluster, ref, job.key),
        # Advice is loaded apart, after each refresh. When this changes, the old advice is dropped at once.
        "advice_id": f"advice-{job.state}-{job.cause}",
    }
    if job.state == "waiting":
        context["tab"] = "waiting"
        context["sooner"] = sooner(request, job)
        context["likely"] = likely_wait(cluster, job)
        context |= _start_notice_form(request, job)
    return page(request, "job.html", context)


def _account_so_far(request: Request, ref: Ref, key: str) -> Account | None:
    """A job's hours and cost, as All jobs has them. None if those are on another scheduler's row."""
    run = runs_of(request.scope, request.cluster, ref).filter(key=key, repeats=False).first()
    return account_of(request.scope, request.cluster, run) if run else None


def _past_job_page(request: Request, ref: Ref, workload: str) -> HttpResponse:
    """Shows what history has of a job that is no longer in the cluster."""
    scope = request.scope
    cluster = request.cluster
    run = find_run(scope, cluster, ref, workload)
    if run is None:
        raise Http404
    ran_here = run.record.has_run and run.record.role != "delegated"
    context = {
        "job": run.record,
        "account": account_of(scope, cluster, run),
        "ending": ending_words(run.record, scope) if run.record.is_over else "",
        "message": closing_message(run.record, scope),
        "gpu_use": use_card(request, run.key, run.record.requests, has_run=ran_here, is_running=False),
        "timeline": timeline(scope, cluster, ref, run.key),
        "others": other_runs(scope, cluster, ref, run, MAX_RUNS),
    }
    return page(request, "past_job.html", context)


def _steps(job: Job) -> list[Step]:
    stuck_at = _stuck_at(job)
    steps = []
    for index, name in enumerate(terms_of(job.scheduler).steps):
        if index == stuck_at:
            steps.append(Step(name, "stuck"))
        else:
            steps.append(Step(name, "done" if index < stuck_at else "todo"))
    return steps


def _stuck_at(job: Job) -> int:
    """The index of the step that a job has yet to pass. It is beyond the last if the job does not wait."""
    terms = terms_of(job.scheduler)
    if not job.blockers:
        return len(terms.steps)
    if job.dispatch:  # it has its quota here, whatever a worker lacks
        return terms.stuck_at["holds-quota" if job.dispatch.chosen else "admission-check-pending"]
    if not terms.places_pods and not job.workload:  # its scheduler has not taken it up
        return _STEP_AFTER_CREATION
    return terms.stuck_at.get(job.cause) or terms.stuck_at.get(stage_of(job.cause) or "", _QUOTA_STEP)


def flavor_table(job: Job, queue: Queue | None) -> list[dict[str, Any]]:
    """For each flavor, what the job asks of it beside what is free."""
    spreads = must_spread(job, queue)
    return [{"ask": ask, "gaps": [] if ask.mismatch else gaps(ask, queue), "spreads": spreads} for ask in job.asks]


def _start_notice_form(request: Request, job: Job) -> dict[str, Any]:
    """The channels on which a person can be told when the job starts, and what they have already asked for."""
    if not isinstance(request.user, models.User):
        return {}
    offered = channels_for(request.rights, job.ref.namespace, request.cluster)
    asked = models.StartRequest.objects.filter(cluster=request.cluster, job=job.key, user=request.user).first()
    is_withdrawn = asked is not None and asked.channel not in offered
    return {"channels": offered, "start_request": None if is_withdrawn else asked, "channel_withdrawn": is_withdrawn}


@reading
@naming
def advice(request: Request, key: str) -> HttpResponse:
    """The slow part of a job's page, which is loaded apart: its fixes, and who has the quota."""
    row = job_by_key(request.scope, request.cluster, key)
    if row is None:
        raise Http404
    context: dict[str, Any] = {"job": row.record, "layout": layout_of_part(request)}
    try:
        with model_turn(request):
            insight = insight_of(request.scope, request.cluster, row.record)
    except OverloadError as error:
        if request.htmx:  # which would show nothing of a 429 or a 503. This part asks again by itself
            return page(request, "advice.html", {**context, "retry_seconds": error.retry_seconds})
        return overloaded_page(request, "advice.html", context, error)
    except QueuesightError as error:
        return page(request, "advice.html", {**context, "problem": str(error)})
    holders, others_hold = split_holders(by_job(insight.holders), request.scope)
    context |= {
        "insight": insight,
        "fixes_note": fixes_note(insight, request.scope),
        "holders": holders[:MAX_HOLDERS],
        "more_holders": max(0, len(holders) - MAX_HOLDERS),
        "others_hold": others_hold,
    }
    if insight.fragmentation:
        context |= worded_fragmentation(insight.fragmentation, request.scope)
    return page(request, "advice.html", context)
