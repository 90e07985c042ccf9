"""The questions that are worked out in the background. Both name every team's jobs, so they are for admins."""

from operator import attrgetter
from typing import Any

import msgspec

from dashboard.answers.linting import lint_document, placed_problems
from dashboard.answers.rows import JsonRow
from dashboard.answers.stored_previews import StoredPreview
from dashboard.answers.whatif import PASTED_TEXT
from dashboard.runs.kinds import Kind
from dashboard.wording.problems import remark_words
from integrations.cluster.change_files import load_changes
from integrations.cluster.documents import LIMITS, Limits
from integrations.cluster.errors import QueuesightError
from integrations.lint.run import lint
from integrations.lint.tree import File, read_tree
from integrations.progress import begin_step
from integrations.remarks import errors_among
from integrations.schedulers import Schedulers
from integrations.whatif import Refusal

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


PREVIEW = Kind("preview", PreviewQuestion, StoredPreview, _preview, _STEPS_OF_A_CHANGE, attrgetter("is_admin"))
LINT = Kind("lint", LintQuestion, JsonRow, _lint, (*_STEPS_OF_A_CHANGE, "forecasts"), attrgetter("is_admin"))
KINDS: dict[str, Kind[Any, Any]] = {PREVIEW.name: PREVIEW, LINT.name: LINT}
