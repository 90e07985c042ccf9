"""Why a job gets one flavor rather than another, and why the jobs in its way are not preempted.

Each reason is a code, which dashboard/wording/whatif.py puts into words.
"""

from collections.abc import Iterator
from typing import NamedTuple

from integrations.cluster.quantity import Amounts, add_into
from integrations.kueue.api import Workload
from integrations.kueue.model.assignment import Assigner, Need, Trial
from integrations.kueue.model.candidates import may_evict
from integrations.kueue.model.fit import Fits
from integrations.kueue.model.fungibility import Mode
from integrations.kueue.model.ledger import Applicant, Holder, Ledger
from integrations.kueue.model.quota import Key, Node
from integrations.kueue.model.scheduler import Decision, decide
from integrations.kueue.waiting.queued import Explanation
from integrations.report import Ask
from integrations.whatif import FlavorChoice, Holding

_MODE_CODES = {
    Mode.NO_FIT: "busy",
    Mode.NO_VICTIMS: "busy",
    Mode.PREEMPT: "preempt",
    Mode.RECLAIM: "reclaim",
    Mode.FIT: "fit",
}


class Clash(NamedTuple):
    """A pod set that takes a flavor which a later pod set needs, although it could use another."""

    earlier: str
    later: str
    flavor: str
    alternatives: list[str]  # the other flavors that the earlier one could use
    is_lasting: bool  # the two would not fit on the flavor together even if nothing else ran


def clashes(ledger: Ledger, decision: Decision) -> Iterator[Clash]:
    """Where a job that does not start is in its own way. Kueue assigns its pod sets in order, and never goes back."""
    needs = decision.assignment.needs
    if decision.succeeds or len(needs) < 2:
        return
    assigner = Assigner(ledger, decision.applicant)
    for index, later in enumerate(needs):
        if later.trials and (later.chosen is None or later.chosen.worst.mode is not Mode.FIT):
            yield from _clashes_with(assigner, needs[:index], later)


def _clashes_with(assigner: Assigner, before: list[Need], later: Need) -> Iterator[Clash]:
    """The clashes of one need that found no room with the needs that were assigned before it."""
    queue = assigner.node
    taken: dict[str, Amounts] = {}
    for earlier in before:
        if earlier.chosen is None or earlier.chosen.flavor not in _possible_flavors(assigner, later):
            continue
        flavor = earlier.chosen.flavor
        together = add_into(taken.setdefault(flavor, dict(later.amounts)), earlier.amounts)
        alternatives = [name for name in _possible_flavors(assigner, earlier) if name != flavor]
        if alternatives and any(amount > queue.available((flavor, name)) for name, amount in together.items()):
            yield Clash(
                earlier=earlier.first_demand.name,
                later=later.first_demand.name,
                flavor=flavor,
                alternatives=alternatives,
                is_lasting=_is_too_small(queue, flavor, together),
            )


def _possible_flavors(assigner: Assigner, need: Need) -> list[str]:
    """The flavors that a need matches, and on which it would fit if nothing else ran."""
    matching = (flavor.name for flavor in need.group.flavors if not assigner.mismatch(need, flavor.name))
    return [name for name in matching if not _is_too_small(assigner.node, name, need.amounts)]


def _is_too_small(queue: Node, flavor: str, amounts: Amounts) -> bool:
    return any(amount > queue.potential((flavor, resource)) for resource, amount in amounts.items())


def _lasting_clashes(ledger: Ledger, decision: Decision | None) -> list[Clash]:
    return [clash for clash in clashes(ledger, decision) if clash.is_lasting] if decision else []


def choices_if_clashing(ledger: Ledger, explanation: Explanation) -> list[FlavorChoice]:
    """How each flavor stands for a waiting job, if one of its pod sets leaves too little of a flavor for another."""
    decision = explanation.decision
    return list(choices(ledger, decision)) if decision and _lasting_clashes(ledger, decision) else []


def choices(ledger: Ledger, decision: Decision, actual: dict[str, set[str]] | None = None) -> Iterator[FlavorChoice]:
    """How each flavor stood for each pod set. `actual` gives, by pod set, the flavors that a running job really has."""
    assigner = Assigner(ledger, decision.applicant)
    taken_by = {(clash.later, clash.flavor): clash.earlier for clash in _lasting_clashes(ledger, decision)}
    for need in decision.assignment.needs:
        if not need.trials:
            continue
        first_demand, _ = need.members[0]
        pod_set = first_demand.name
        chosen = actual.get(pod_set, set()) if actual else _chosen_flavors(decision, need)
        for flavor in need.group.flavors:
            result, detail = _flavor_result(assigner, need, flavor.name, taken_by.get((pod_set, flavor.name), ""))
            yield FlavorChoice(
                pod_set=pod_set, flavor=flavor.name, result=result, detail=detail, chosen=flavor.name in chosen
            )


def _flavor_result(assigner: Assigner, need: Need, flavor: str, taken_by: str) -> tuple[str, str]:
    """The code for how a flavor stood, and the detail that fills its words. `taken_by` is an earlier pod set."""
    if mismatch := assigner.mismatch(need, flavor):
        return mismatch.code, mismatch.detail
    if taken_by:
        return "taken", taken_by
    return _flavor_code(assigner.node, need, flavor), ""


def _chosen_flavors(decision: Decision, need: Need) -> set[str]:
    return {need.chosen.flavor} if need.chosen and decision.succeeds else set()


def _flavor_code(queue: Node, need: Need, flavor: str) -> str:
    """How a flavor stood that the pods could run on."""
    if _is_too_small(queue, flavor, need.amounts):
        return "too-small"
    trials = {trial.flavor: trial for trial in need.trials}
    if flavor in trials:
        return _trial_code(trials[flavor])
    # Kueue resumes its scan after the flavors that failed in an earlier attempt.
    names = [listed.name for listed in need.group.flavors]
    return "failed-earlier" if names.index(flavor) < names.index(need.trials[0].flavor) else "not-tried"


def _trial_code(trial: Trial) -> str:
    """The code for what it would take to use a flavor that was tried, such as borrowing or preempting."""
    mode = min(trial.resources.values()).mode
    borrows = bool(trial.worst.level)
    if borrows and mode >= Mode.PREEMPT:
        return "borrow" if mode is Mode.FIT else "preempt-and-borrow"
    return _MODE_CODES[mode]


def choices_of_running(ledger: Ledger, workload: Workload) -> list[FlavorChoice]:
    """How each flavor would stand now for a running job, were it to hand its quota back."""
    admission = workload.reservation
    if admission is None:
        return []
    queue = ledger.state.cluster_queue(admission.cluster_queue)
    if queue is None or any(name not in ledger.flavors for name in queue.spec.flavor_names):
        return []
    actual = {pod_set.name: set(pod_set.flavors.values()) for pod_set in admission.pod_set_assignments}
    entries = [holder for holder in ledger.holders.get(admission.cluster_queue, []) if holder.workload is workload]
    for holder in entries:
        ledger.leave(holder)
    try:
        return list(choices(ledger, decide(ledger, ledger.applicant(workload, queue)), actual))
    finally:
        for holder in entries:
            ledger.enter(holder)


def holding(ledger: Ledger, holder: Holder, reason: str = "victim", keys: set[Key] | None = None) -> Holding:
    """Describes a job that holds quota. Given `keys`, it counts only those flavors and resources."""
    amounts: Amounts = {}
    for (flavor, resource), amount in holder.usage.items():
        if keys is None or (flavor, resource) in keys:
            add_into(amounts, {resource: amount})
    meta = holder.workload.metadata
    return Holding(
        ref=ledger.state.ownership.ref_of(meta),
        key=meta.uid,
        workload=meta.name,
        queue=holder.node.name,
        priority=holder.priority,
        amounts=amounts,
        reason=reason,
    )


def holders_in_the_way(ledger: Ledger, explanation: Explanation) -> list[Holding]:
    """The jobs that hold what this one is short of: its victims, then its own queue's, each with why it stays."""
    applicant = explanation.applicant
    if applicant is None:
        return []
    victims = explanation.decision.victims if explanation.decision else []
    short = _short_keys(applicant.node, explanation.asks) | _short_for_pod_sets(ledger, explanation.decision)
    is_in_own_way = _blocks_preemption(ledger, explanation.decision)
    own_slice = ledger.replaced_slice(applicant.workload)
    reasons: dict[Holder, tuple[str, set[Key]]] = {}
    for queue in applicant.node.root.queues():
        for holder in ledger.holders.get(queue.name, []):
            keys = {key for key in short if holder.usage.get(key)}
            if keys and holder is not own_slice:
                reason = "victim" if holder in victims else _protection(ledger, applicant, holder, keys)
                if not reason:
                    reason = (
                        "flavor-taken" if is_in_own_way else _why_safe(ledger, applicant, holder, keys, explanation)
                    )
                reasons[holder] = reason, keys
    for victim in victims:  # one may go for its nodes alone
        reasons.setdefault(victim, ("victim", set(victim.usage)))
    preemptible = [holder for holder, (reason, _) in reasons.items() if reason == "not-enough"]
    if _lacks_only_nodes(ledger, applicant, preemptible):
        reasons |= {holder: ("no-nodes", reasons[holder][1]) for holder in preemptible}
    holdings = [holding(ledger, holder, reason, keys) for holder, (reason, keys) in reasons.items()]
    return _most_relevant_first(holdings, applicant.node.name)


def _lacks_only_nodes(ledger: Ledger, applicant: Applicant, preemptible: list[Holder]) -> bool:
    """Whether, with these holders gone, the job would have its quota and still find no room in the topology."""
    if not any(holder.placement for holder in preemptible):
        return False
    with ledger.without(preemptible):
        has_quota = Fits(ledger).has_quota_now(applicant)
        return has_quota and decide(ledger, applicant, preempting=False).assignment.no_room is not None


def _most_relevant_first(holdings: list[Holding], queue: str) -> list[Holding]:
    return sorted(
        holdings,
        key=lambda job: (
            job.reason != "victim",
            job.queue != queue,
            job.reason in ("within-quota", "cohort-within-quota"),
            job.priority,
            job.ref,
        ),
    )


def _short_keys(queue: Node, asks: tuple[Ask, ...]) -> set[Key]:
    """The flavors and resources of which too little is available now, on flavors where the job could ever fit."""
    short: set[Key] = set()
    for ask in asks:
        wanted = {(ask.flavor, resource): amount for resource, amount in ask.amounts.items()}
        if not ask.mismatch and all(amount <= queue.potential(key) for key, amount in wanted.items()):
            short |= {key for key, amount in wanted.items() if amount > queue.available(key)}
    return short


def _short_for_pod_sets(ledger: Ledger, decision: Decision | None) -> set[Key]:
    """The flavors and resources of which too little is available for any one pod set that could use them."""
    if decision is None or len(decision.applicant.shape.demands) < 2:
        return set()
    assigner = Assigner(ledger, decision.applicant)
    short: set[Key] = set()
    for need in decision.assignment.needs:
        for flavor in _possible_flavors(assigner, need):
            wanted = {(flavor, resource): amount for resource, amount in need.amounts.items()}
            short |= {key for key, amount in wanted.items() if amount > assigner.node.available(key)}
    return short


def _blocks_preemption(ledger: Ledger, decision: Decision | None) -> bool:
    """Whether an earlier pod set leaves a later one no flavor at all, in which case Kueue seeks no victims."""
    if decision is None:
        return False
    without_flavor = {need.first_demand.name for need in decision.assignment.needs if need.chosen is None}
    return any(clash.later in without_flavor for clash in _lasting_clashes(ledger, decision))


def _why_safe(ledger: Ledger, applicant: Applicant, holder: Holder, keys: set[Key], explanation: Explanation) -> str:
    """Why the applicant does not preempt a job that holds `keys`, although its policies allow that."""
    decision = explanation.decision
    if decision and decision.victims:
        return "not-needed"
    if decision and decision.false_fit:
        return "false-fit"
    wanted = _wanted_on(explanation.asks, {flavor for flavor, _ in keys})
    if holder.node is applicant.node:
        return _why_safe_in_same_queue(ledger, applicant, [(key, amount) for key, amount in wanted if key in keys])
    return _why_safe_in_cohort(ledger, applicant, holder, wanted)


def _protection(ledger: Ledger, applicant: Applicant, holder: Holder, keys: set[Key]) -> str:
    """Why the holder cannot be a victim at all, or "" if the policies allow it."""
    if holder.evicted:
        return "leaving"
    preemption = applicant.queue.spec.preemption
    same_queue = holder.node is applicant.node
    if not same_queue and not all(node.borrows_any(keys) for node in _branch(holder.node, applicant.node)):
        return "cohort-within-quota" if holder.node.borrows_any(keys) else "within-quota"
    policy = preemption.within_cluster_queue if same_queue else preemption.reclaim_within_cohort
    if policy == "Never":
        return "own-never" if same_queue else "reclaim-never"
    if holder.node.name in ledger.faults:
        return "inactive"
    return "" if may_evict(ledger, applicant, policy, holder) else "priority"


def _wanted_on(asks: tuple[Ask, ...], flavors: set[str]) -> list[tuple[Key, int]]:
    """Every amount that the job would take from these flavors."""
    on_flavors = [ask for ask in asks if ask.flavor in flavors]
    return [((ask.flavor, resource), amount) for ask in on_flavors for resource, amount in ask.amounts.items()]


def _why_safe_in_same_queue(ledger: Ledger, applicant: Applicant, wanted: list[tuple[Key, int]]) -> str:
    must_borrow = any(amount > applicant.node.nominal.get(key, 0) for key, amount in wanted)
    may_preempt_to_borrow = applicant.queue.spec.preemption.while_borrowing or ledger.settings.fair_strategies
    return "above-nominal" if must_borrow and not may_preempt_to_borrow else "not-enough"


def _why_safe_in_cohort(ledger: Ledger, applicant: Applicant, holder: Holder, wanted: list[tuple[Key, int]]) -> str:
    """The code for why the applicant does not preempt a holder in another queue of its cohort tree."""
    must_borrow = any(applicant.node.over_quota(key, amount) for key, amount in wanted)
    if not must_borrow:
        return "not-enough"
    if ledger.settings.fair_strategies:
        return "fair-share"
    policy = applicant.queue.spec.preemption
    if not policy.while_borrowing:
        return "would-borrow"
    if holder.priority >= applicant.priority:
        return "priority"
    threshold = policy.borrow_within_cohort.max_priority_threshold
    if threshold is not None and holder.priority > threshold:
        return "threshold"
    return "not-enough"


def _branch(queue: Node, apart_from: Node) -> list[Node]:
    """The queue and its cohorts, up to but without the first one that is also above `apart_from`."""
    shared = set(apart_from.ancestors)
    return [node for node in (queue, *queue.ancestors) if node not in shared]
