"""`why`: which jobs a name means, and all that is known about them. The command and the API share it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from dashboard.answers.node_effect_rows import fragmentation_row
from dashboard.answers.rows import JsonRow, finding_row, flavor_rows, object_row, wait_without_history, waiting_row
from dashboard.records.lines import Lines
from dashboard.records.scope import Scope
from dashboard.wording.fixes import fixes_note
from dashboard.wording.messages.quoting import Quoter
from dashboard.wording.whatif import by_job, choice_words, spared_words, split_holders
from integrations.cluster.errors import QueuesightError
from integrations.report import CoveredObject, Finding, Job, Queue, Ref
from integrations.units import amounts_words, listing, timestamp
from integrations.whatif import FlavorChoice, Holding, Insight

MAX_HOLDERS = 20
MAX_PODS = 20
_KIND_ALIASES = {"wl": "workload", "po": "pod", "deploy": "deployment", "sts": "statefulset", "lws": "leaderworkerset"}


@dataclass(frozen=True)
class JobName:
    """[KIND/]NAME, as kubectl takes it."""

    kind: str  # in lower case; "" is any
    name: str

    @classmethod
    def parse(cls, text: str) -> "JobName":
        kind, _, name = text.rpartition("/")
        kind = kind.lower().partition(".")[0]  # without its API group
        return cls(_KIND_ALIASES.get(kind, kind), name)

    def matches(self, kind: str, name: str | None) -> bool:
        return name == self.name and self.kind in ("", kind.lower(), f"{kind.lower()}s")

    def pick(self, jobs: Sequence[Job], owners: Iterable[Ref]) -> tuple[list[Job], Ref | None]:
        """The jobs that the name means, and their top-level object, which may have no job. None if nothing matches.

        `owners` are the top-level objects that have this name, or something of this name under them.
        """
        refs = list(dict.fromkeys(owners))
        if len(refs) > 1:
            options = listing([f"{ref.kind}/{ref.name}" for ref in refs], conjunction="or")
            raise QueuesightError(f"{self.name} could be {options}. Say which.")
        picked = [job for job in jobs if self._matches_workload_or_pod(job)]
        if not picked:
            picked = [job for job in jobs if job.ref in refs]
        if picked:
            return picked, picked[0].ref
        return [], refs[0] if refs else None

    def _matches_workload_or_pod(self, job: Job) -> bool:
        return self.matches("Workload", job.workload) or any(self.matches("Pod", pod.name) for pod in job.pods)


def why_document(
    *,
    jobs: Sequence[Job],
    covered: CoveredObject | None,
    lines: Lines,
    scope: Scope,
    now: datetime,
    insight_of: Callable[[Job], Insight],
    findings: Sequence[Finding] = (),
    likely_wait: Callable[[Job], JsonRow] = wait_without_history,
    in_other_clusters: Callable[[Job, Queue | None], JsonRow] | None = None,
) -> JsonRow:
    """The whole answer about one object and its jobs. Only a server can give the last two arguments."""
    insights: dict[tuple[str, str, str], Insight] = {}
    rows = []
    for job in jobs:
        alike = job.state, job.cause, job.scheduler  # replicas that wait for the same reason have the same fixes
        if alike not in insights:
            insights[alike] = insight_of(job)
        row = _explained(job, insights[alike], lines, scope, now)
        row["likelyWait"] = likely_wait(job) if job.state == "waiting" else None
        if in_other_clusters:
            row |= in_other_clusters(job, lines.queue(job))
        rows.append(row)
    return {
        "readAt": timestamp(now),
        "waiting": [row for row in rows if row["state"] == "waiting"],
        "others": [row for row in rows if row["state"] != "waiting"],
        "objects": [object_row(covered)] if covered else [],
        "findings": [finding_row(finding, scope) for finding in findings],
    }


def _explained(job: Job, insight: Insight, lines: Lines, scope: Scope, now: datetime) -> JsonRow:
    """A job's row of the waiting list, with its fixes and the details that only `why` gives."""
    queue = lines.queue(job)
    holders, others_hold = split_holders(by_job(insight.holders), scope)
    quoter = Quoter(job, queue, scope)
    return {
        **waiting_row(job, lines, scope, now, insight.fixes),
        "status": job.status,
        "flavors": flavor_rows(job, queue, scope),
        "choices": [_choice_line(choice) for choice in insight.choices],
        "holders": [_holder_row(holder, scope) for holder in holders[:MAX_HOLDERS]],
        "othersHold": others_hold or None,
        "fragmentation": fragmentation_row(insight.fragmentation, scope) if insight.fragmentation else None,
        "fixesNote": fixes_note(insight, scope) or None,
        "adminHasFix": insight.admin_has_fix,
        "pods": _pod_rows(job, quoter),
        "events": [f"{event.about}: {event.reason}: {event.message}" for event in quoter.events()],
    }


def _choice_line(choice: FlavorChoice) -> str:
    in_use = " (in use)" if choice.chosen else ""
    return f"{choice.pod_set}: {choice.flavor} {choice_words(choice)}{in_use}."


def _holder_row(holder: Holding, scope: Scope) -> JsonRow:
    return {
        "job": str(holder.ref),
        "queue": holder.queue,
        "priority": holder.priority,
        "holds": amounts_words(holder.amounts),
        "reason": spared_words(holder.reason, scope),
    }


def _pod_rows(job: Job, quoter: Quoter) -> list[JsonRow]:
    """The pods that have a message, once the job has its quota."""
    if not job.holds:
        return []
    pods = [pod for pod in job.pods if pod.message][:MAX_PODS]
    return [{"name": pod.name, "state": pod.state, "message": pod.message} for pod in map(quoter.pod, pods)]
