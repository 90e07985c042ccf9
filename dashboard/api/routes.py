"""The endpoints. The access middleware has already turned away whoever has no token or session.

Each one's name and docstring are published, in the OpenAPI description.
"""

from collections.abc import Sequence
from functools import partial
from itertools import islice
from typing import Any
from uuid import UUID

from django.http import HttpResponse
from django.urls import reverse
from ninja import Query

from dashboard.access.middleware import Request, each_cluster
from dashboard.answers import rows
from dashboard.answers.coverage import matching_cells, matching_namespaces
from dashboard.answers.drains import DRAIN
from dashboard.answers.fair_share import fair_share
from dashboard.answers.filters import checked_filters, refuse_unknown, require_jobs
from dashboard.answers.findings import matching_findings
from dashboard.answers.forecast_waits import ask_for_waits, awaited
from dashboard.answers.freshness import freshness
from dashboard.answers.job import explain_job
from dashboard.answers.job_list import JobList
from dashboard.answers.job_rows import job_rows
from dashboard.answers.likely_wait import LikelyWaits
from dashboard.answers.listing import lines_for
from dashboard.answers.placement import matching_placements
from dashboard.answers.plans import find_answer
from dashboard.answers.problems import refusal_words
from dashboard.answers.queues import COUNTED_STATES, job_counts, visible_queues
from dashboard.answers.room import room_of
from dashboard.answers.room_rows import room_document
from dashboard.answers.run_kinds import LINT, PLAN, LintQuestion
from dashboard.answers.runs import ask, find_run, freshness_of, wait_for
from dashboard.answers.usage import is_being_measured, matching_uses
from dashboard.answers.usage_rows import usage_row
from dashboard.answers.wait_changes import find_comparison
from dashboard.answers.waiting import matching_jobs
from dashboard.answers.whatif import default_namespace, forecasts_of
from dashboard.answers.why import JobName
from dashboard.api import concerns, drains, filters, plans, runs, schemas, triage, wait_changes
from dashboard.api.base import AdminBearer, ReviewerBearer, api, require_one_cluster, responses
from dashboard.api.changes import Change, change_page
from dashboard.api.nodes import Node, node_batch
from dashboard.api.paging import Batch, Window, paged, rows_in
from dashboard.api.room import RoomFilter, Rooms
from dashboard.history.use.running import known_successors
from dashboard.models import Cluster, Run, RunState
from dashboard.records.scope import Scope
from dashboard.runs.asking import cancel_run
from integrations.usage.present import PresentUse
from integrations.whatif import Forecast, Refusal

__all__ = ["api"]  # with its endpoints on it


@api.get("/waiting", response=responses(schemas.Page[schemas.Waiting]), by_alias=True)
def waiting(request: Request, wanted: Query[filters.WaitingFilter]) -> rows.JsonRow:
    """Each waiting job, with its cause and its likely wait."""

    def batch_of(scope: Scope, cluster: Cluster, window: Window) -> Batch:
        shown, last = rows_in(window, matching_jobs(scope, cluster, wanted.model_dump()))
        jobs = [row.record for row in shown]
        lines = lines_for(scope, cluster, jobs)
        now = cluster.as_of
        waits = LikelyWaits(cluster).of_jobs(jobs)
        results = [
            rows.waiting_row(row.record, lines, scope, now) | {"likelyWait": waits[row.record.key], "sweep": row.sweep}
            for row in shown
        ]
        return Batch(results, last)

    require_jobs(asked.scope for asked in each_cluster(request))
    return paged(request, wanted, batch_of)


@api.get("/jobs", response=responses(schemas.Page[schemas.Account]), by_alias=True)
def jobs(request: Request, wanted: Query[filters.JobsFilter]) -> rows.JsonRow:
    """Every job that history has, the newest first, with its times, hours, use and cost."""
    require_jobs(asked.scope for asked in each_cluster(request))
    chosen = checked_filters(filters.JobsForm, request.GET)

    def batch_of(scope: Scope, cluster: Cluster, window: Window) -> Batch:
        job_list = JobList(scope, cluster, chosen)
        shown, last = rows_in(window, job_list.rows())
        return Batch(list(job_rows(job_list, shown)), last)

    return paged(request, wanted, batch_of)


@api.get("/usage", response=responses(schemas.UsagePage), by_alias=True)
def usage(request: Request, wanted: Query[filters.UsageFilter]) -> rows.JsonRow:
    """What the GPUs of each running job are doing, the most idle GPU-hours first."""

    def batch_of(scope: Scope, cluster: Cluster, window: Window) -> Batch:
        uses = matching_uses(scope, cluster, wanted.model_dump())
        remaining = [use for use in uses if _sort_key(use) > list(window.after)]
        shown = remaining[: window.limit]
        successors = known_successors(cluster).by_job
        results = [usage_row(use, successors.get(use.ref), scope) for use in shown]
        return Batch(results, _sort_key(shown[-1]) if len(remaining) > len(shown) else [])

    requests = each_cluster(request)
    require_jobs(asked.scope for asked in requests)
    unmeasured = [asked.cluster.name for asked in requests if not is_being_measured(asked.cluster)]
    return paged(request, wanted, batch_of) | {"unmeasured": unmeasured}


def _sort_key(use: PresentUse) -> list[Any]:
    """A job's rank, in a form that a cursor can hold."""
    *figures, ref = use.rank
    return [*figures, ref.namespace, ref.kind, ref.name]


@api.get("/coverage", response=responses(schemas.Page[schemas.Coverage]), by_alias=True)
def coverage(request: Request, wanted: Query[filters.CoverageFilter]) -> rows.JsonRow:
    """What would happen to a new object, for each namespace and integration."""

    def batch_of(scope: Scope, cluster: Cluster, window: Window) -> Batch:
        # A stored row has all the cells of a namespace, so a page may end in the middle of one.
        last_namespace, last_integration = window.after or ("", "")
        chosen = wanted.model_dump()
        namespaces = matching_namespaces(scope, cluster, chosen, request.clusters).filter(namespace__gte=last_namespace)
        remaining = (
            rows.coverage_row(row.namespace, cell)
            for row in namespaces.iterator(100)
            for cell in sorted(matching_cells(row.record.cells, chosen), key=lambda cell: cell.integration)
            if row.namespace != last_namespace or cell.integration > last_integration
        )
        shown = list(islice(remaining, window.limit))
        if next(remaining, None) is None:
            return Batch(shown, [])
        return Batch(shown, [shown[-1]["namespace"], shown[-1]["integration"]])

    require_jobs(asked.scope for asked in each_cluster(request))
    return paged(request, wanted, batch_of)


@api.get("/queues", response=responses(schemas.Page[schemas.Queue]), by_alias=True)
def queues(request: Request, wanted: Query[filters.QueueFilter]) -> rows.JsonRow:
    """Queues and cohorts, with their quota and policies."""

    def batch_of(scope: Scope, cluster: Cluster, window: Window) -> Batch:
        matching = visible_queues(scope, cluster).filter(name__icontains=wanted.q)
        shown, last = rows_in(window, matching.order_by("key"))
        counts = job_counts(scope, cluster, [queue.name for queue in shown])
        results = []
        for queue in shown:
            row = rows.queue_row(queue.record, scope)
            for state in COUNTED_STATES:
                row[state] = None if queue.is_group else counts.get(queue.name, {}).get(state, 0)
            results.append(row)
        return Batch(results, last)

    return paged(request, wanted, batch_of)


@api.get("/placements", response=responses(schemas.Page[schemas.Placed]), by_alias=True)
def placements(request: Request, wanted: Query[filters.PlacementFilter]) -> rows.JsonRow:
    """How each pod came to its queue, where a scheduler places by rule."""

    def batch_of(scope: Scope, cluster: Cluster, window: Window) -> Batch:
        shown, last = rows_in(window, matching_placements(scope, cluster, wanted.model_dump()))
        return Batch([rows.placement_row(row.record, scope) for row in shown], last)

    require_jobs(asked.scope for asked in each_cluster(request))
    return paged(request, wanted, batch_of)


@api.get("/nodes", response=responses(schemas.Page[Node]), by_alias=True, auth=AdminBearer())
def nodes(request: Request, wanted: Query[filters.NodeFilter]) -> rows.JsonRow:
    """Each node, with its state and the jobs on it."""
    return paged(request, wanted, partial(node_batch, wanted.model_dump()))


@api.get("/findings", response=responses(schemas.Page[concerns.Finding]), by_alias=True)
def findings(request: Request, wanted: Query[filters.FindingFilter]) -> rows.JsonRow:
    """Set-ups that are broken, or that do not do what was meant; the most severe first."""

    def batch_of(scope: Scope, cluster: Cluster, window: Window) -> Batch:
        matching = matching_findings(
            scope, cluster, namespace=wanted.namespace, code=wanted.code, severity=wanted.severity
        )
        shown, last = rows_in(window, matching)
        return Batch(concerns.finding_rows(shown, scope, cluster), last)

    return paged(request, wanted, batch_of)


@api.get("/changes", response=responses(schemas.Page[Change]), by_alias=True)
def changes(request: Request, wanted: Query[filters.ChangesFilter]) -> rows.JsonRow:
    """What changed in quota, policies, the scheduler, namespaces' labels and nodes; the newest first."""
    return change_page(request, wanted)


@api.get("/concerns", response=responses(schemas.Page[concerns.Concern]), by_alias=True)
def list_concerns(request: Request, wanted: Query[concerns.ConcernFilter]) -> rows.JsonRow:
    """Findings and holds, the newest first, with what is acknowledged. A hold is the jobs that wait for one fault."""
    return paged(request, wanted, partial(concerns.concerns_batch, wanted))


@api.get("/triage", response=responses(triage.ActionPlan), by_alias=True, auth=ReviewerBearer())
def action_plan(request: Request) -> rows.JsonRow | HttpResponse:
    """What to do first: the latest plan, which is made in the background. For admins and reviewers."""
    require_one_cluster(request)
    return triage.triage_reply(request)


@api.get("/why", response=responses(schemas.Why), by_alias=True)
def why(request: Request, wanted: Query[filters.WhyFilter]) -> rows.JsonRow:
    """All that is known about one job, with fixes that the model has tried."""
    refuse_unknown(request.GET, type(wanted).model_fields)
    require_one_cluster(request)
    with fair_share.turn(request.caller, request.cluster.name):
        return explain_job(request.scope, request.cluster, request.rights, wanted.namespace, JobName.parse(wanted.name))


@api.get("/room", response=responses(Rooms), by_alias=True)
def room(request: Request, wanted: Query[RoomFilter]) -> rows.JsonRow:
    """What one job could take now in each of a namespace's queues, flavors and resources."""
    refuse_unknown(request.GET, type(wanted).model_fields)
    require_one_cluster(request)
    require_jobs([request.scope])
    age = freshness([request.cluster])
    with fair_share.turn(request.caller, request.cluster.name):
        answer = room_of(request.scope, request.cluster, wanted.namespace or default_namespace(request.scope))
    return room_document(answer.room, request.scope) | age


_OF_UPLOADS = {413: schemas.Problem}


@api.post(
    "/forecast",
    response=responses(schemas.Forecasts) | _OF_UPLOADS | {400: schemas.Refused | schemas.Problem},
    by_alias=True,
)
def forecast(request: Request, submission: schemas.Submission) -> rows.JsonRow | HttpResponse:
    """What would happen to each manifest. Nothing is sent to the cluster.

    For a job that would wait, what it asks for is kept for an hour, and the reply waits up to 20 s for its likely wait.
    """
    require_one_cluster(request)
    age = freshness([request.cluster])
    try:
        with fair_share.turn(request.caller, request.cluster.name):
            forecasts, skipped = forecasts_of(
                request.scope, request.cluster, submission.manifests, submission.namespace, submission.filename
            )
    except Refusal as refusal:
        waits = _likely_waits(request, refusal.forecasts)
        document = rows.forecasts_document(refusal.forecasts, refusal.skipped, request.scope, refusal.remarks, waits)
        return api.create_response(
            request, {"detail": refusal_words(document["problems"]), **document, **age}, status=400
        )
    return rows.forecasts_document(forecasts, skipped, request.scope, waits=_likely_waits(request, forecasts)) | age


def _likely_waits(request: Request, forecasts: Sequence[Forecast]) -> list[rows.JsonRow | None]:
    with fair_share.place(request.caller):
        return awaited(request.cluster, ask_for_waits(request.scope, request.cluster, forecasts, request.caller))


_OF_RUNS = {202: schemas.Unfinished, 409: schemas.Problem}
_OF_LINT = responses(schemas.Linted) | _OF_RUNS


@api.post("/lint", response=_OF_LINT | _OF_UPLOADS, by_alias=True, auth=AdminBearer())
def lint(request: Request, submission: schemas.Tree) -> rows.JsonRow | HttpResponse:
    """The problems in some manifests, and their effect on the cluster. For admins.

    If that takes over 50 s, the reply is a 202 that says where to ask again. The manifests are kept for an hour.
    """
    require_one_cluster(request)
    question = LintQuestion(
        manifests=submission.manifests.encode(errors="replace").decode(),
        base=submission.base.encode(errors="replace").decode(),
        namespace=submission.namespace,
        unread_names=submission.unread_names,
    )
    with fair_share.place(request.caller):
        run = ask(LINT, question, request.scope, request.cluster, request.caller)
        wait_for(run, runs.PATIENCE_SECONDS)
    return _lint_reply(request, run)


@api.get("/lint/{uuid:run_id}", response=_OF_LINT, by_alias=True, auth=AdminBearer())
def lint_run(request: Request, run_id: UUID) -> rows.JsonRow | HttpResponse:
    """The answer of a lint that took long, or another 202."""
    return _lint_reply(request, find_run(LINT, run_id, request.scope, request.cluster))


@api.delete("/lint/{uuid:run_id}", response=responses(schemas.Problem), auth=AdminBearer())
def cancel_lint(request: Request, run_id: UUID) -> rows.JsonRow:
    """Stops a lint, for everyone who has asked for it."""
    run = find_run(LINT, run_id, request.scope, request.cluster)
    return {"detail": "It was cancelled." if cancel_run(run) else "It had ended already."}


def _lint_reply(request: Request, run: Run) -> rows.JsonRow | HttpResponse:
    if run.state == RunState.DONE:
        return LINT.result_of(run) | freshness_of(run, request.cluster)
    return runs.reply_without_result(run, reverse(f"{api.urls_namespace}:lint_run", args=[run.pk]))


_OF_DRAINS = responses(drains.Drained) | _OF_RUNS


@api.post("/drain", response=_OF_DRAINS | _OF_UPLOADS, by_alias=True, auth=AdminBearer())
def drain(request: Request, submission: drains.DrainWanted) -> rows.JsonRow | HttpResponse:
    """What draining the nodes that a selector matches would do. For admins. Nothing is sent to the cluster.

    If that takes over 50 s, the reply is a 202 that says where to ask again.
    """
    require_one_cluster(request)
    with fair_share.place(request.caller):
        run = drains.start_drain(request, submission)
        wait_for(run, runs.PATIENCE_SECONDS)
    return drains.drain_reply(request, run)


@api.get("/drain/{uuid:run_id}", response=_OF_DRAINS, by_alias=True, auth=AdminBearer())
def drain_run(request: Request, run_id: UUID) -> rows.JsonRow | HttpResponse:
    """The answer about a drain that took long, or another 202."""
    return drains.drain_reply(request, find_run(DRAIN, run_id, request.scope, request.cluster))


_OF_PLANS = responses(plans.Planned) | _OF_RUNS


@api.post("/plans", response=_OF_PLANS | _OF_UPLOADS, by_alias=True, auth=ReviewerBearer())
def plan(request: Request, submission: plans.PlanWanted) -> rows.JsonRow | HttpResponse:
    """Replays a past period under another set-up. For admins and reviewers. Nothing is sent to the cluster.

    If that takes over 50 s, the reply is a 202 that says where to ask again. The plan is kept for 400 days.
    """
    require_one_cluster(request)
    run = plans.start_plan(request, submission)
    with fair_share.place(request.caller):
        wait_for(run, runs.PATIENCE_SECONDS)
    return plan_run(request, run.pk)


@api.get("/plans/{uuid:run_id}", response=_OF_PLANS, by_alias=True, auth=ReviewerBearer())
def plan_run(request: Request, run_id: UUID) -> rows.JsonRow | HttpResponse:
    """A plan's result, or another 202."""
    return plans.plan_reply(request, find_answer(PLAN, run_id, request.scope, request.cluster))


_OF_WAIT_CHANGES = responses(wait_changes.WaitChanged) | _OF_RUNS


@api.post("/wait-changes", response=_OF_WAIT_CHANGES | _OF_UPLOADS, by_alias=True)
def wait_change(request: Request, submission: wait_changes.WaitChangeWanted) -> rows.JsonRow | HttpResponse:
    """Why waits changed between two periods. Periods that cannot be compared get a 400, which says why.

    If it takes over 50 s, the reply is a 202 that says where to ask again. The answer is kept for an hour.
    """
    require_one_cluster(request)
    run = wait_changes.start_comparison(request, submission)
    with fair_share.place(request.caller):
        wait_for(run, runs.PATIENCE_SECONDS)
    return wait_changes.comparison_reply(request, run)


@api.get("/wait-changes/{uuid:run_id}", response=_OF_WAIT_CHANGES, by_alias=True)
def wait_change_run(request: Request, run_id: UUID) -> rows.JsonRow | HttpResponse:
    """The answer of a comparison that took long, or another 202."""
    return wait_changes.comparison_reply(request, find_comparison(run_id, request.scope, request.cluster))
