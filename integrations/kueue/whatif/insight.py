"""What the model can add about one job when someone opens it: reasons, and fixes or why there are none."""

from collections.abc import Iterator

from integrations.causes import CAUSES, rank_of, stage_of
from integrations.kueue.model.playout import OutOfTime
from integrations.kueue.waiting.caveats import UNMODELLED
from integrations.kueue.whatif.admin_fixes import ADMIN_PROPOSALS
from integrations.kueue.whatif.candidates import Alternatives
from integrations.kueue.whatif.effects import tried_fix
from integrations.kueue.whatif.forecast import Forecaster
from integrations.kueue.whatif.owner_fixes import owner_proposals
from integrations.kueue.whatif.reasons import choices_if_clashing, choices_of_running, holders_in_the_way
from integrations.kueue.whatif.stuck_fixes import stuck_pod_fixes
from integrations.kueue.whatif.trial import Subject, TrialResult
from integrations.report import Job
from integrations.whatif import Fix, FlavorChoice, Holding, Insight, Who

_WAITING_STAGES = ("does-not-fit-now", "not-its-turn")  # nothing is at fault: the job waits for room or for its turn


def insight(forecaster: Forecaster, job: Job, *, admin: bool = True) -> Insight:
    """Why a job has its flavors; and for one that waits, who is in its way and what would start it."""
    if job.dispatch:  # its flavor, and whatever would start it, are a worker cluster's
        return Insight(no_fix="on-worker" if job.blockers else "")
    subject = Subject(forecaster, job)
    if not job.blockers:
        return Insight(choices=_choices(subject))
    holders = _holders(subject)
    search = _Search(subject, holders)
    search.run(admin=admin)
    return Insight(
        choices=_choices(subject),
        holders=tuple(holders) if _is_modelled(job) else (),
        fixes=tuple(sorted(search.fixes, key=lambda fix: fix.then is not None)),
        tried=search.tried,
        cut_short=search.cut_short,
        no_fix=search.why_none(),
        admin_has_fix=search.admin_has_fix,
    )


def _is_modelled(job: Job) -> bool:
    return not any(code in UNMODELLED for code in job.caveats)


def _choices(subject: Subject) -> tuple[FlavorChoice, ...]:
    """How each flavor stands for a job that has quota, or for one whose pod sets get in each other's way."""
    ledger = subject.ledger
    if subject.workload and subject.workload.reservation:
        return tuple(choices_of_running(ledger, subject.workload))
    if _waits_for_quota(subject.job) and _is_modelled(subject.job) and subject.explanation:
        return tuple(choices_if_clashing(ledger, subject.explanation))
    return ()


def _waits_for_quota(job: Job) -> bool:
    return stage_of(job.cause) == "does-not-fit-now" and CAUSES[job.cause].unmet_quota == "yes"


def _holders(subject: Subject) -> list[Holding]:
    """The jobs that hold the quota, if that is what this one waits for; or those that it will preempt for nodes."""
    waits_for_quota = _waits_for_quota(subject.job)
    if not (waits_for_quota or subject.job.cause == "topology-no-fit") or subject.explanation is None:
        return []
    decision = subject.explanation.decision
    if waits_for_quota or (decision and decision.victims):
        return holders_in_the_way(subject.ledger, subject.explanation)
    return []


class _Search:
    """Looks for a waiting job's fixes, and keeps those that it has found if time runs out."""

    def __init__(self, subject: Subject, holders: list[Holding]) -> None:
        self._subject = subject
        self._holders = holders
        self._obstacle = ""  # the code of why no change can be tried
        self.fixes: list[Fix] = []
        self.tried = 0  # of the changes that this viewer could make
        self.cut_short = False
        self.admin_has_fix = False

    def run(self, *, admin: bool) -> None:
        """Finds the owner's fixes, and then the admin's. For anyone else it only finds whether an admin has one."""
        try:
            self._obstacle = _why_nothing_is_tried(self._subject)
            self._collect(self._owner_fixes())
            if admin:
                self._collect(self._admin_fixes())
            else:
                self.admin_has_fix = next(self._admin_fixes(), None) is not None
        except OutOfTime:
            self.cut_short = True

    def why_none(self) -> str:
        """The code of why there is no fix, where that is not that changes were tried and failed."""
        job = self._subject.job
        if self.fixes or self.tried or self.cut_short:
            return ""
        if self._obstacle:
            return self._obstacle
        if stage_of(job.cause) == "holds-quota":
            return "has-quota"
        return "nothing-to-try"

    def _collect(self, fixes: Iterator[Fix]) -> None:
        try:
            for fix in fixes:
                self.fixes.append(fix)
        finally:
            self.tried = self._subject.tried

    def _owner_fixes(self) -> Iterator[Fix]:
        if not (self._obstacle or self._subject.job.origin):  # a MultiKueue manager undoes edits to its copy
            yield from _fixes_by(self._subject, "owner")

    def _admin_fixes(self) -> Iterator[Fix]:
        yield from stuck_pod_fixes(self._subject, self._holders)
        if not self._obstacle:
            yield from _fixes_by(self._subject, "admin")


def _why_nothing_is_tried(subject: Subject) -> str:
    """The code of why a trial would show nothing about this job, or "" if it would."""
    job = subject.job
    if subject.workload is None and subject.top is None:
        return "unread"
    if not _is_modelled(job):
        return "unmodelled"
    if stage_of(job.cause) == "holds-quota" or subject.baseline.blockers:
        return ""
    if stage_of(job.cause) not in (*_WAITING_STAGES, "other"):
        return "nothing-to-try"  # a trial takes its fault to be mended already
    is_due = job.action == "wait" and job.cause != "unknown" and "disagrees" not in job.caveats
    return "starts-anyway" if is_due else "no-obstacle"


def _fixes_by(subject: Subject, who: Who) -> Iterator[Fix]:
    """The best fix, if any works, from each proposal that the owner or the admin has for the job's first cause."""
    blocker = subject.job.blockers[0]
    proposals = owner_proposals(subject, blocker) if who == "owner" else ADMIN_PROPOSALS.get(blocker.cause, ())
    for propose in proposals:
        if fix := _best(subject, who, propose(subject, blocker)):
            yield fix


def _best(subject: Subject, who: Who, alternatives: Alternatives) -> Fix | None:
    """The first candidate that starts the job or cannot be tried, or else the first that clears its cause."""
    partial_fix = None
    for candidate in alternatives:
        if candidate.edit is None:
            continue
        if not candidate.can_be_tried:
            return Fix(who=who, change=candidate.change, edit=candidate.edit, tried=False)
        result = subject.attempt(candidate.edit)
        if not result.blockers:
            return tried_fix(subject, who, candidate, candidate.edit)
        if partial_fix is None and _is_progress(subject.job, result):
            partial_fix = tried_fix(subject, who, candidate, candidate.edit)
    return partial_fix


def _is_progress(job: Job, result: TrialResult) -> bool:
    """Whether a trial cleared the job's fault, and left only a wait or a later fault that it had already.

    Trading one wait for another is no progress, nor is trading one fault for a new one.
    """
    causes = [blocker.cause for blocker in result.blockers]
    next_cause = causes[0]
    if stage_of(job.cause) in _WAITING_STAGES or "unknown" in causes or rank_of(next_cause) <= rank_of(job.cause):
        return False
    return stage_of(next_cause) in _WAITING_STAGES or any(blocker.cause == next_cause for blocker in job.blockers)
