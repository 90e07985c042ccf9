"""Words for forecasts, for the choice of a flavor, and for why a job is or is not preempted."""

from collections.abc import Iterable

from msgspec.structs import replace

from dashboard.records.scope import Scope
from dashboard.wording.causes import summary
from dashboard.wording.caveats import caveat_words
from dashboard.wording.coverage import VERDICTS, deciding_rule, verdict_sentence
from dashboard.wording.names import flavor_name, job_list, name_list, named, queue_name
from dashboard.wording.quota import is_mismatch, mismatch_words
from dashboard.wording.terms import terms_of
from dashboard.wording.vocabulary import ADMIN_VOCABULARY, Vocabulary, vocabulary_of
from integrations.cluster.quantity import Amounts, add_into
from integrations.units import amounts_words, counted, figure, words
from integrations.whatif import FlavorChoice, Forecast, Holding, QuotaRefusal

_OUTCOMES = {"admitted": "Would start", "preempts": "Would preempt", "waits": "Would wait"}
# Whether real nodes stand behind the quota that a job would get.
NODES = {
    "free": "Nodes have room for it now.",
    "busy": "The nodes are too full for it now, so its pods would wait for them.",
    "lacking": "Too few such nodes are available for it, so its pods would wait unless an autoscaler adds some.",
    "unknown": "",
}
# Why nothing is said of nodes, or what besides their size limits them.
_NODES_NOTES = {
    "unread": "Nodes or pods could not be read, so whether nodes have room for it is not known.",
    "delegated": "Its pods would run in a worker cluster, whose nodes are not checked.",
    "constraints": "Whether nodes would take its pods is not known, since the model does not follow their {fields}.",
    "devices": "Whether nodes would take its pods is not known, since their devices are allocated dynamically.",
    "repelled": "Whether nodes would take its pods is not known, since other pods' anti-affinity keeps them off some.",
    "one-per-domain": (
        "Its anti-affinity allows one pod to each {keys}, so {unplaced} of its {pods} pods would find no node."
    ),
}
_QUOTA_NOTES = {
    "unread": "The namespace has a ResourceQuota that could not be read, so the pods were not checked against it.",
    "created-first": "Pods of this kind are created before Kueue sees them, so one that is refused is never queued.",
}
# Why a job that holds quota is, or is not, preempted for a waiting one.
SPARED = {
    "victim": "Would be preempted for it.",
    "leaving": "Already evicted; it holds its quota until it has stopped.",
    "own-never": "This queue never preempts its own jobs.",
    "reclaim-never": "It borrows, but this queue never reclaims.",
    "within-quota": "Its queue is within its own quota, so it cannot be preempted from outside.",
    "cohort-within-quota": "It borrows only within its own {term.cohort}, so it cannot be preempted from outside that.",
    "inactive": "Its queue is inactive, and Kueue preempts nothing there.",
    "priority": "Its priority is not lower.",
    "threshold": "Its priority is above the queue's maxPriorityThreshold.",
    "would-borrow": "The waiting job would itself have to borrow, and may not preempt to do so.",
    "above-nominal": "The waiting job asks for more than the queue's own quota, and may not preempt to borrow.",
    "fair-share": "Its queue's share is not high enough above this one's, or preempting would not free enough.",
    "false-fit": "Kueue wrongly believes that it has found room for the waiting job, so evicts nobody.",
    "flavor-taken": (
        "It could be preempted, but one part of the waiting job first takes the {term.flavor} "
        "that a later part needs whole, so Kueue looks for no victims."
    ),
    "not-enough": "It could be preempted, but even all such jobs would not free enough.",
    "no-nodes": "Preempting such jobs would free enough quota, but would not make room on the nodes.",
    "not-needed": "It could be preempted, but others free enough.",
    "same-queue": "It is in the same queue, and YuniKorn preempts only for one queue against another.",
    "no-guarantee": "The waiting job's queue is not below a guarantee, so YuniKorn preempts nothing for it.",
    "maybe": "The waiting job's queue is below its guarantee, so YuniKorn may preempt it. That is not modelled.",
}
# What the search for a flavor found on one. Each follows the flavor's name.
_FLAVOR_RESULTS = {
    "fit": "has room for it within the queue's own quota",
    "borrow": "has room for it by borrowing",
    "reclaim": "has room for it once lent quota is taken back",
    "preempt": "has room for it by preempting",
    "preempt-and-borrow": "has room for it by preempting and borrowing",
    "busy": "has too little free, and nothing there can be preempted",
    "too-small": "is too small even when idle",
    "taken": "is too small for it once {detail}, which Kueue assigns first, has taken its part there",
    "not-tried": "is not tried, since an earlier {term.flavor} ends the search",
    "failed-earlier": "is tried first, and fails",
}


def choice_words(choice: FlavorChoice, vocabulary: Vocabulary = ADMIN_VOCABULARY) -> str:
    """Why a flavor is or is not chosen, in words that follow its name."""
    if is_mismatch(choice.result):
        return mismatch_words(choice.result, choice.detail)
    return _FLAVOR_RESULTS[choice.result].format(term=vocabulary, detail=named(choice.detail))


def spared_words(reason: str, scope: Scope) -> str:
    """Why a running job would not be preempted, given the code of the reason."""
    return SPARED[reason].format(term=vocabulary_of(scope))


def outcome_title(forecast: Forecast) -> str:
    if forecast.job.cause == "rejected":
        return "Would be rejected"
    if _only_pods_are_refused(forecast):
        return "Pods would be refused"
    return _OUTCOMES.get(forecast.outcome, forecast.outcome.capitalize())


def _only_pods_are_refused(forecast: Forecast) -> bool:
    """Whether the job would get its quota, and a ResourceQuota would then refuse its pods."""
    return bool(forecast.quota_refusals) and forecast.outcome in ("admitted", "preempts")


def also_words(forecast: Forecast, scope: Scope) -> str:
    """The forecast of a second scheduler that the job must pass, if there is one."""
    if forecast.also is None:
        return ""
    return f"It must pass {forecast.also.job.scheduler} too. {forecast_words(forecast.also, scope)}"


def forecast_words(forecast: Forecast, scope: Scope) -> str:
    """Says what would happen to a job if it were submitted now, or why that is not known."""
    return " ".join(forecast_paragraphs(forecast, scope))


def forecast_paragraphs(forecast: Forecast, scope: Scope) -> list[str]:
    """The same words in parts, of which the first is the answer."""
    refusals = [_refusal_words(refusal) for refusal in forecast.quota_refusals]
    if _only_pods_are_refused(forecast):
        return [f"{_outcome_words(forecast, scope)} {refusals[0]}", *refusals[1:]]
    if forecast.expected is None:
        return [_outcome_words(forecast, scope), *refusals]
    expected = _outcome_words(replace(forecast, outcome=forecast.expected), scope)
    return [
        "What would happen to it is not known.",
        *(caveat_words(code, scope) for code in forecast.doubts),
        f"Leaving that aside, the model expects this: {expected}",
        *refusals,
    ]


def forecast_notes(forecast: Forecast) -> list[str]:
    """What is known of the nodes for a job's pods, and of its namespace's ResourceQuotas."""
    notes = [NODES[forecast.nodes]]
    if note := forecast.nodes_note:
        facts = {name: name_list(fact) if isinstance(fact, list) else fact for name, fact in note.facts.items()}
        notes.append(_NODES_NOTES[note.code].format_map(facts))
    if forecast.quota_note:
        notes.append(_QUOTA_NOTES[forecast.quota_note.code])
    return list(filter(None, notes))


def _refusal_words(refusal: QuotaRefusal) -> str:
    """Says which limit of a ResourceQuota keeps pods from being created, with the figures."""
    refuses = f"The namespace's ResourceQuota {named(refusal.quota)} would refuse"
    if refusal.needs is None:
        return f"{refuses} its pods: it limits {named(refusal.key)}, so every container must state that."
    resource = refusal.resource
    needs = f"they need {words(resource, refusal.needs)} ({named(refusal.key)})"
    if refusal.needs > refusal.hard and not refusal.used:
        return f"{refuses} some or all of its pods: {needs}, and it allows {figure(resource, refusal.hard)}."
    left = figure(resource, max(0, refusal.hard - refusal.used))
    return f"{refuses} some or all of its pods: {needs}, and it has {left} of {figure(resource, refusal.hard)} left."


def _outcome_words(forecast: Forecast, scope: Scope) -> str:
    job = forecast.job
    if forecast.outcome not in _OUTCOMES and not job.blockers:
        return f"{_verdict_words(forecast)} {deciding_rule(forecast.judgement)}"
    why_it_waits = summary(job, forecast.queue, scope, job.created) if job.blockers else ""
    if terms_of(job.scheduler).places_pods:
        return _placement_forecast(forecast, why_it_waits)
    return _admission_forecast(forecast, why_it_waits, scope)


def _verdict_words(forecast: Forecast) -> str:
    return verdict_sentence(forecast.judgement) if forecast.outcome == "ignored" else VERDICTS[forecast.outcome]


def _placement_forecast(forecast: Forecast, why_it_waits: str) -> str:
    """Words a forecast for a scheduler that places pods one by one, as YuniKorn does."""
    job = forecast.job
    if job.placement is None:  # too little is known to run the placement rules
        return why_it_waits
    if job.cause == "rejected":
        return why_it_waits.replace("YuniKorn rejected", "YuniKorn would reject", 1)
    if not why_it_waits:
        return f"It would start in {queue_name(job.queue)}."
    placed = f"It would be placed in {queue_name(job.queue)}"
    if forecast.replicas_started:
        placed += f", where {forecast.replicas_started} of its {counted(forecast.replicas, 'pod')} would start"
    return f"{placed}. {why_it_waits}"


def _admission_forecast(forecast: Forecast, why_it_waits: str, scope: Scope) -> str:
    """Words a forecast for a scheduler that admits whole jobs, as Kueue does."""
    victims = job_list((victim.ref for victim in forecast.victims), scope, forecast.job.ref.namespace)
    preempts = f"It would preempt {victims}"
    if not forecast.replicas_started:
        return f"{preempts}, and still wait. {why_it_waits}" if victims else why_it_waits
    admitted = _admitted_clause(forecast)
    if not why_it_waits:
        return f"{preempts}, and then be {admitted}." if victims else f"It would be {admitted}."
    some_replicas = f"{forecast.replicas_started} of its {counted(forecast.replicas, 'replica')}"
    text = f"{some_replicas} would be {admitted}. The next would wait: {why_it_waits}"
    return f"{preempts}. {text}" if victims else text


def _admitted_clause(forecast: Forecast) -> str:
    """A clause that says where a job would be admitted, such as "admitted to research on a100, by borrowing"."""
    pod_sets = forecast.pod_sets
    flavors = dict.fromkeys(flavor for pod_set in pod_sets for flavor in pod_set.flavors.values())
    text = f"admitted to {queue_name(forecast.job.queue)}"
    if flavors:
        text += f" on {name_list(flavors, flavor_name)}"
    text += ", by borrowing" if forecast.borrows else ", within the queue's own quota"
    if any(pod_set.count < pod_set.asked for pod_set in pod_sets):
        text += f", with {sum(pod_set.count for pod_set in pod_sets)} of its {forecast.job.pod_count} pods"
    return text


def by_job(holders: Iterable[Holding]) -> list[Holding]:
    """Adds up what each job's Workloads hold. A Deployment has one for each pod, which would be as many rows."""
    totals: dict[tuple[object, ...], Holding] = {}
    for holder in holders:
        key = (holder.ref, holder.queue, holder.priority, holder.reason)
        if key not in totals:
            totals[key] = replace(holder, amounts={})
        add_into(totals[key].amounts, holder.amounts)
    return list(totals.values())


def split_holders(holders: Iterable[Holding], scope: Scope) -> tuple[list[Holding], str]:
    """The holders that the viewer may see, and in words what all the others hold as one total."""
    visible = []
    hidden_amounts: Amounts = {}
    hidden_teams = set()
    for holder in holders:
        if scope.sees(holder.ref.namespace):
            visible.append(holder)
        else:
            add_into(hidden_amounts, holder.amounts)
            hidden_teams.add(holder.ref.namespace)
    total = amounts_words(hidden_amounts)
    if hidden_teams and scope.names_teams:
        total += f" ({name_list(sorted(hidden_teams))})"
    return visible, total
