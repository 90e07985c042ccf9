"""The questions that are worked out in the background. Those that name every team's jobs are for admins."""

from operator import attrgetter
from typing import Any

import msgspec

from dashboard.answers.drains import DRAIN
from dashboard.answers.linting import lint_document, placed_problems
from dashboard.answers.problems import problem_rows, refusal_words
from dashboard.answers.rows import JsonRow
from dashboard.answers.stored_previews import StoredPreview
from dashboard.answers.triage_work import TRIAGE
from dashboard.answers.whatif import PASTED_TEXT
from dashboard.history.use.running import SUCCESSORS_KIND, SuccessorsByJob
from dashboard.models import Cluster
from dashboard.planning import advice, comparing
from dashboard.records.periods import Period
from dashboard.records.plans import Advice, AdviceQuestion, PlanQuestion, PlanResult
from dashboard.records.scope import Scope
from dashboard.records.wait_changes import WaitChange, WaitQuestion
from dashboard.replay.loading import load_past
from dashboard.replay.past import Past
from dashboard.replay.set_up import kueue_state
from dashboard.runs.kinds import Kind
from dashboard.wait_changes import explaining
from dashboard.wait_changes.loading import load_periods
from dashboard.wait_changes.periods import Periods
from dashboard.waits.new_jobs import NewJob, NewJobsWait, prepare, wait_of
from dashboard.wording.problems import remark_words
from integrations.cluster.change_files import load_changes
from integrations.cluster.documents import LIMITS, Limits
from integrations.cluster.errors import QueuesightError
from integrations.lint.run import lint
from integrations.lint.tree import File, read_tree
from integrations.progress import begin_step
from integrations.remarks import errors_among
from integrations.report import Ref
from integrations.schedulers import Schedulers
from integrations.whatif import Refusal

SUCCESSORS_SECONDS = 5  # of processor time, for all the jobs of one run
_LINT_LIMITS = Limits(LIMITS.size_bytes, LIMITS.values, manifests=5000)
_STEPS_OF_A_CHANGE = ("manifests", "present", "proposed", "coverage", "playout")


class PreviewQuestion(msgspec.Struct):
    manifests: str
    version: str


class LintQuestion(msgspec.Struct):
    manifests: str
    base: str
    namespace: str
    unread_names: list[str]


def _preview(schedulers: Schedulers, question: PreviewQuestion) -> StoredPreview:
    """What pasted manifests, a new release, or both would change."""
    begin_step("manifests")
    only_the_release_changes = question.version and not question.manifests.strip()
    manifests = [] if only_the_release_changes else load_changes(question.manifests.encode(), PASTED_TEXT)
    try:
        return StoredPreview.of(schedulers.preview(manifests, question.version, "default"))
    except Refusal as refusal:
        return StoredPreview.of_refusal(refusal)


def _lint(schedulers: Schedulers, question: LintQuestion) -> JsonRow:
    """What `lint` finds in two texts, which are called by their fields' names."""
    begin_step("manifests")
    tree = read_tree([File("manifests", question.manifests.encode())], _LINT_LIMITS)
    old_tree = read_tree([File("base", question.base.encode())], _LINT_LIMITS)
    for remark in errors_among([*tree.remarks, *old_tree.remarks]):
        if not remark.manifest.kind:
            raise QueuesightError(f"{remark.manifest.file}, line {remark.line}: {remark_words(remark).reason}")
    tree.unread_names.update(question.unread_names)
    verdicts = lint(schedulers, tree, old_tree, question.namespace or "default")
    return lint_document(verdicts, [problem.row for problem in placed_problems(verdicts)])


def _with_past(cluster: Cluster, question: PlanQuestion | AdviceQuestion) -> tuple[object, Past]:
    past = load_past(cluster, Period(question.start, question.end))
    if not past.jobs:
        raise QueuesightError("No job waited or ran in that period. Choose a longer one, or look again once some have.")
    return question, past


def _plan(schedulers: Schedulers, given: tuple[PlanQuestion, Past]) -> PlanResult:
    question, past = given
    try:
        return comparing.compare(kueue_state(schedulers), past, question)
    except Refusal as refusal:  # the cluster has changed since the plan was checked
        raise QueuesightError(refusal_words(problem_rows(refusal.remarks))) from refusal


def _advice(schedulers: Schedulers, given: tuple[AdviceQuestion, Past]) -> Advice:
    question, past = given
    return advice.advise(kueue_state(schedulers), past, question.seconds)


def _wait_change(schedulers: Schedulers, periods: Periods) -> WaitChange:
    return explaining.explain(kueue_state(schedulers), periods)


def _sees_queues(scope: Scope) -> bool:
    return scope.sees_jobs or scope.reviews


def _successors(schedulers: Schedulers, refs: list[Ref]) -> SuccessorsByJob:
    """Who would start if each of these running jobs ended."""
    begin_step("playout")
    return list(schedulers.successors(refs, SUCCESSORS_SECONDS).items())


PREVIEW = Kind("preview", PreviewQuestion, StoredPreview, _preview, _STEPS_OF_A_CHANGE, attrgetter("is_admin"))
LINT = Kind("lint", LintQuestion, JsonRow, _lint, (*_STEPS_OF_A_CHANGE, "forecasts"), attrgetter("is_admin"))
_REVIEWS = attrgetter("sees_all_queues")
PLAN = Kind("plan", PlanQuestion, PlanResult, _plan, comparing.STEPS, _REVIEWS, _with_past, is_kept=True)
ADVICE = Kind("advice", AdviceQuestion, Advice, _advice, advice.STEPS, _REVIEWS, _with_past, is_kept=True)
SUCCESSORS = Kind(SUCCESSORS_KIND, list[Ref], SuccessorsByJob, _successors, ("playout",), attrgetter("is_admin"))
LIKELY_WAIT = Kind(
    "likely-wait", NewJob, NewJobsWait, wait_of, (), attrgetter("sees_jobs"), prepare, needs_backlog=False
)
WAIT_CHANGE = Kind("wait-change", WaitQuestion, WaitChange, _wait_change, explaining.STEPS, _sees_queues, load_periods)
KINDS: dict[str, Kind[Any, Any]] = {
    kind.name: kind for kind in (PREVIEW, DRAIN, LINT, PLAN, ADVICE, SUCCESSORS, TRIAGE, LIKELY_WAIT, WAIT_CHANGE)
}
