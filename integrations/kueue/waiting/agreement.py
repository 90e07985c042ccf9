"""Compares our answer about a pending Workload with Kueue's own message.

Kueue rewrites its message only when it tries the Workload again, and does not date it. So a message that differs
from our answer is only *old* if what has happened since would explain that, and otherwise it *disagrees*.
"""

from typing import Literal

from integrations.causes import stage_of
from integrations.cluster.objects import NODES
from integrations.kueue.api import Workload
from integrations.kueue.model.ledger import Applicant
from integrations.kueue.waiting import messages
from integrations.kueue.waiting.queued import Explanation, Queueing
from integrations.report import Ask, Blocker

Verdict = Literal["agrees", "old", "disagrees"]

# Whether these hold is read straight from the objects, and Kueue leaves its message when they end.
_SEEN_DIRECTLY = ("not-managed", "not-queued")
_ABOUT_ROOM = {"quota-exhausted", "awaiting-preemption", "topology-no-fit"}


def compare(queueing: Queueing, workload: Workload, explanation: Explanation) -> Verdict:
    """How Kueue's message about a Workload stands to its blockers."""
    message = messages.scheduler_says(workload)
    if not message or explanation.blockers[0].cause == "unknown":
        return "agrees"
    theirs = messages.causes_in(message)
    ours = _causes_of(explanation.blockers)
    differs = _gives_another_reason(message, ours) and not _tells_only_of_unusable_flavors(message, explanation)
    applicant = explanation.applicant
    if applicant is None or not _is_kept_current(queueing, applicant, explanation.blockers):
        return "old" if differs and theirs else "agrees"
    if _differs_in_detail(queueing, applicant, explanation, message):
        return "disagrees"
    if not differs:
        return "agrees"
    return "old" if _may_have_changed(theirs, ours, _is_head(queueing, applicant)) else "disagrees"


def _causes_of(blockers: list[Blocker]) -> set[str]:
    """The causes that Kueue could give for these blockers."""
    causes = {blocker.cause for blocker in blockers}
    if any(blocker.variant == "growth" for blocker in blockers):
        causes.add("quota-exhausted")  # Kueue weighs only an elastic job's growth, so never calls it too big
    if any((blocker.cause, blocker.variant) == ("reserved-for-other", "nodes") for blocker in blockers):
        causes.add("topology-no-fit")  # Kueue counts the nodes that it has set aside as taken
    return causes


def _gives_another_reason(message: str, ours: set[str]) -> bool:
    """Whether the message names causes and none is ours, or refuses a pod set for a reason that we do not know."""
    theirs = messages.causes_in(message)
    return theirs.isdisjoint(ours) if theirs else messages.is_about_flavors(message)


def _tells_only_of_unusable_flavors(message: str, explanation: Explanation) -> bool:
    """Whether Kueue names only flavors that we rule out too, while we find too little quota on the others.

    An attempt may resume after the flavors that were tried before, and its message then leaves those out.
    """
    refused = set(messages.refused_flavors(message))
    if not refused or messages.causes_in(message) != {"no-matching-flavor"}:
        return False
    unusable = {ask.flavor for ask in explanation.asks if ask.mismatch}
    return refused <= unusable and explanation.blockers[0].cause in ("exceeds-capacity", "quota-exhausted")


def _is_head(queueing: Queueing, applicant: Applicant) -> bool:
    head = queueing.heads.get(applicant.node.name)
    return head is not None and head.workload is applicant.workload


def _is_kept_current(queueing: Queueing, applicant: Applicant, blockers: list[Blocker]) -> bool:
    """Whether Kueue tries the Workload again whenever quota comes free or its queue changes."""
    install = queueing.state.install
    if install.is_down or install.assume_running:
        return False
    for blocker in blockers:
        if stage_of(blocker.cause) in (*_SEEN_DIRECTLY, "not-its-turn", "other") or blocker.variant == "taken":
            return False
    if _is_head(queueing, applicant):
        return True
    # Behind the head, a Workload may be parked untried because one like it has failed.
    said = applicant.workload.status.condition("QuotaReserved")
    edited_at = applicant.queue.edited_at
    is_edited_since = bool(said and said.last_transition_time and edited_at and edited_at > said.last_transition_time)
    return not (applicant.queue.spec.strict or is_edited_since)


def _may_have_changed(theirs: frozenset[str], ours: set[str], is_head: bool) -> bool:
    """Whether Kueue's reason could have given way to ours without its trying the Workload again."""
    if not theirs:
        return False
    if all(stage_of(cause) in _SEEN_DIRECTLY for cause in theirs):
        return True
    if theirs.isdisjoint(_ABOUT_ROOM) or ours.isdisjoint(_ABOUT_ROOM):
        return False
    return "quota-exhausted" in ours or "awaiting-preemption" in ours or not is_head


def _differs_in_detail(queueing: Queueing, applicant: Applicant, explanation: Explanation, message: str) -> bool:
    """Whether the message names a taint, a refused flavor or an amount that our answer lacks or contradicts."""
    if _lacks_taint(queueing, explanation.blockers, message):
        return True
    if not _is_head(queueing, applicant) or explanation.blockers[0].cause == "awaiting-preemption":
        return False
    usable = {ask.flavor: ask for ask in explanation.asks if not ask.mismatch}
    has_one_pod_set = len(applicant.shape.demands) == 1  # with several, one may use a flavor that another may not
    if has_one_pod_set and not usable.keys().isdisjoint(messages.refused_flavors(message)):
        return True
    return _understates_shortage(applicant, usable, message)


def _lacks_taint(queueing: Queueing, blockers: list[Blocker], message: str) -> bool:
    """Whether Kueue rules out every node for taints, which nodes still have, and we name none."""
    taints = messages.taints_on_every_node(message)
    if not taints or any(blocker.facts.get("taint") for blocker in blockers):
        return False
    nodes = queueing.state.snapshot.items(NODES)
    return any(str(taint) in taints for node in nodes for taint in node.spec.taints)


def _understates_shortage(applicant: Applicant, usable: dict[str, Ask], message: str) -> bool:
    """Whether Kueue lacks more of something than we do. It may well lack less: others have been admitted since."""
    node = applicant.node
    for shortage in messages.shortages(message):
        ask = usable.get(shortage.flavor)
        asked = ask.amounts.get(shortage.resource, 0) if ask else 0
        key = (shortage.flavor, shortage.resource)
        if shortage.missing is None:
            if asked <= node.potential(key):
                return True
        elif asked - node.available(key) < shortage.missing:
            return True
    return False
