"""Says why a job waits, or that it does not, and what to do next. The texts are in cause_words/."""

from datetime import datetime

from dashboard.records.scope import Scope
from dashboard.wording import workers
from dashboard.wording.cause_words import CAUSE_WORDS, title_in
from dashboard.wording.cause_words.holders import holders_next_step, holders_words
from dashboard.wording.cause_words.notes import notes_on
from dashboard.wording.cause_words.placeholders import Placeholders
from dashboard.wording.cause_words.records import Text, Wait
from dashboard.wording.messages.quoting import Quoter
from dashboard.wording.names import flavor_name, job_words, name_list, queue_name
from dashboard.wording.nodes import lost_pods_words
from dashboard.wording.terms import terms_of
from dashboard.wording.vocabulary import capitalised, vocabulary_of
from integrations.dispatch import REMOTE
from integrations.report import Blocker, Job, Queue
from integrations.units import counted
from integrations.yunikorn.api import TIMED_OUT

ACTIONS = {"wait": "Just wait", "owner": "Owner must act", "admin": "Admin must act"}
# Their own next step is to wait. A MultiKueue manager keeps none of the facts that say why that will not do.
_ENDED_BY_WAITING = ("quota-exhausted", "awaiting-preemption")


def cause_title(code: str, scope: Scope) -> str:
    """A cause's title, to stand alone. A code that this version does not know is shown as it is."""
    if code not in CAUSE_WORDS:
        return code
    return capitalised(title_in(vocabulary_of(scope), code))


def next_step(blocker: Blocker, scope: Scope) -> str:
    """What the viewer should do about a blocker."""
    contact = scope.contact or "an admin"
    if blocker.facts.get("doubted"):
        return "Go by Kueue's message." if scope.is_admin else f"Go by Kueue's message, or ask {contact}."
    if blocker.action == "admin" and not scope.is_admin:
        return f"Waiting will not help, and you cannot fix this yourself. Ask {contact}."
    if blocker.facts.get("orphan"):
        return "Delete the Workload that a deleted job left behind in this queue."
    if REMOTE in blocker.facts and blocker.action != "wait" and blocker.cause in _ENDED_BY_WAITING:
        return "Waiting will not help. The page of its copy on the worker cluster says what must change."
    return holders_next_step(blocker) or _text_of(blocker).next_step.format(term=vocabulary_of(scope))


def summary(job: Job, queue: Queue | None, scope: Scope, now: datetime) -> str:
    """How a job stands, in a sentence or two."""
    if not job.blockers:
        return _not_waiting(job, queue)
    text = sentence(job.blockers[0], job, queue, scope, now)
    if job.blockers[0].facts.get("doubted"):
        said = Quoter(job, queue, scope).scheduler_says().rstrip(".")
        text = f"{job.scheduler} says: {said}. Queuesight's own answer differs, and may be wrong: {text}"
    if job.preempted_by:
        return f"Preempted by {job_words(job.preempted_by, scope, job.ref.namespace)}. {text}"
    return text


def sentence(blocker: Blocker, job: Job, queue: Queue | None, scope: Scope, now: datetime) -> str:
    """Explains one of a job's blockers."""
    if REMOTE in blocker.facts:
        return workers.waiting_words(blocker, job, queue, vocabulary_of(scope))
    wait = Wait(blocker=blocker, job=job, queue=queue, scope=scope, now=now)
    text = _growth_words(blocker, job) + _cause_sentence(wait) + holders_words(wait) + notes_on(wait)
    text += workers.unusable_words(blocker, queue)
    if min_pods := blocker.facts.get("min_pods"):
        text += f" Its smallest size, {min_pods} of {job.pod_count} pods, does not fit either."
    return text


def also_blocked(job: Job, queue: Queue | None, scope: Scope, now: datetime) -> list[tuple[str, str]]:
    """The code and the sentence of each cause that the summary leaves out."""
    # A gang's sentence has already said what holds it.
    in_summary = 2 if job.cause == "gang-incomplete" else 1
    return [(blocker.cause, sentence(blocker, job, queue, scope, now)) for blocker in job.blockers[in_summary:]]


def status_words(status: str, lasted: str) -> str:
    """How a job stands, with how long it has been in its state."""
    if status == "evicted":
        return f"evicted, and stopping after {lasted}"
    if status == "node-lost":
        return f"started {lasted} ago, and has lost a node"
    return f"{status} {lasted} ago" if status in ("finished", "failed") else f"{status} for {lasted}"


def position_words(position: int | None) -> str:
    if position is None:
        return ""
    return "first in line" if position == 1 else f"position {position:,}"


def copy_waits_words(cause: str, scope: Scope) -> str:
    """Why a job's copy waits on a worker cluster, for a viewer who may see nothing else of that cluster."""
    return f"Its copy there waits: {workers.title_after_colon(cause, vocabulary_of(scope))}."


def _growth_words(blocker: Blocker, job: Job) -> str:
    """A sentence to put first for an elastic job that runs while it waits to grow, or else ""."""
    if "running_pods" not in blocker.facts:
        return ""
    running = counted(blocker.facts["running_pods"], "pod")
    text = f"It is admitted with {running}, and waits to grow to {job.pod_count}. "
    return f"{text}Only the growth needs quota. " if blocker.cause == "quota-exhausted" else text


def _text_of(blocker: Blocker) -> Text:
    return CAUSE_WORDS[blocker.cause].text_for(blocker.variant)


def _cause_sentence(wait: Wait) -> str:
    template = _text_of(wait.blocker).sentence
    if callable(template):
        return template(wait)
    return template.format_map(Placeholders(wait, held_by=_what_holds_gang(wait))).strip()


def _what_holds_gang(wait: Wait) -> str:
    """The sentence of the job's second blocker, which is why the rest of its gang is not placed."""
    if wait.blocker.cause != "gang-incomplete" or len(wait.job.blockers) < 2:
        return ""
    return f" {_cause_sentence(wait._replace(blocker=wait.job.blockers[1]))}"


def _not_waiting(job: Job, queue: Queue | None) -> str:
    """Says where a job runs, or that it has finished."""
    if job.dispatch:
        return workers.taken_words(job, queue)
    if job.status == "node-lost":
        return lost_pods_words(job)
    if terms_of(job.scheduler).places_pods:
        return settled_words(job)
    if job.state == "finished":
        return f"It has {job.status}."
    if job.status == "evicted":
        return "It has been evicted, and holds its quota until it has stopped."
    flavors = name_list([ask.flavor for ask in job.holds], flavor_name)
    return f"It is admitted on {flavors}." if flavors else "It is admitted."


def settled_words(job: Job) -> str:
    """Says that a job whose pods are placed one by one is running, or how it ended."""
    if job.state == "running":
        return f"It is running in {queue_name(job.queue)}." if job.queue else "It is running."
    if job.scheduler_says == TIMED_OUT:
        return "It failed without starting: its gang was not placed in time, and its style is Hard."
    return f"It has {job.status}."
