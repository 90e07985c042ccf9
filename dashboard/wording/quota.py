"""Compares what a job asks for with its queue's quota, and has the phrases for what stands in the way."""

from collections import defaultdict
from typing import NamedTuple

from dashboard.records.scope import Scope
from dashboard.wording.names import flavor_name, named, queue_name
from dashboard.wording.vocabulary import vocabulary_of
from integrations.report import Ask, Job, Queue, Quota
from integrations.units import by_importance, figure, is_device

# Why a job cannot use a flavor. Each follows the flavor's name.
_MISMATCHES = {
    "taint": "has the taint {detail}, which the job does not tolerate",
    "selector": "lacks the label {detail}, which the job selects",
    "affinity": "does not meet the job's node affinity, {detail}",
    "topology-only": "takes only jobs that ask for a topology",
    "no-topology": "has no topology, and the job asks for one",
    "topology-level": "has no topology level {detail}",
    "pinned": "is not {detail}, on which the job already runs and must grow",
    "flavor-missing": "does not exist",
}


class Gap(NamedTuple):
    """A request beside the quota that it draws on."""

    amount: int
    quota: Quota

    @property
    def missing(self) -> int:
        return max(0, self.amount - self.quota.available)

    @property
    def never_fits(self) -> bool:
        """Whether the request is more than the queue could have even if nothing else ran."""
        return self.amount > self.quota.potential

    @property
    def must_borrow(self) -> bool:
        return self.quota.used + self.amount > self.quota.nominal


def is_mismatch(code: str) -> bool:
    """Whether the code is one of the reasons why a job cannot use a flavor at all."""
    return code in _MISMATCHES


def mismatch_words(code: str, detail: str) -> str:
    return _MISMATCHES[code].format(detail=named(detail))


def gaps(ask: Ask, queue: Queue | None) -> list[Gap]:
    """Each resource that a job asks of one flavor, beside the queue's quota for it. The most important is first."""
    if queue is None:
        return []
    compared = []
    for resource in sorted(ask.amounts, key=by_importance):
        if quota := queue.quota(ask.flavor, resource):
            compared.append(Gap(ask.amounts[resource], quota))
    return compared


def shortages_by_flavor(job: Job, queue: Queue | None) -> list[list[Gap]]:
    """What is short on each flavor that the job can use, beginning with the one on which it is likeliest to start."""
    by_flavor = []
    for ask in job.asks:
        if ask.mismatch:
            continue
        shortages = [gap for gap in gaps(ask, queue) if gap.missing]
        if shortages:
            by_flavor.append(shortages)
    return sorted(by_flavor, key=_distance_from_fitting)


def must_spread(job: Job, queue: Queue | None) -> bool:
    """Whether a job that only waits for quota is too big for each flavor alone, so its pod sets must take several."""
    if job.cause != "quota-exhausted" or job.blockers[0].variant or "min_pods" in job.blockers[0].facts:
        return False
    if len(job.asks) < 2:
        return False
    too_small: defaultdict[str, list[bool]] = defaultdict(list)  # by resource, for each flavor that has it
    for ask in job.asks:
        if not ask.mismatch:
            for gap in gaps(ask, queue):
                too_small[gap.quota.resource].append(gap.never_fits)
    return any(len(flavors) > 1 and all(flavors) for flavors in too_small.values())


def _distance_from_fitting(shortages: list[Gap]) -> tuple[bool, bool, float]:
    """A sort key for flavors, by which the one on which the job is likeliest to start comes first."""
    never_fits = any(gap.never_fits for gap in shortages)
    lacks_devices = is_device(shortages[0].quota.resource)
    largest_share_missing = max(gap.missing / gap.amount for gap in shortages)
    return never_fits, not lacks_devices, largest_share_missing


def limit_words(quota: Quota, scope: Scope) -> str:
    """A clause that names the limit which decides how much is free."""
    term = vocabulary_of(scope)
    amount = figure(quota.resource, quota.binding_amount)
    may_borrow = f"may borrow at most {amount}" if quota.binding_amount else "may not borrow"
    match quota.binds:
        case "maximum":
            return f"the maximum of {queue_name(quota.binds_at)} is {amount}"
        case "nodes":
            return f"the nodes have {amount} in all"
        case "borrowing-limit":
            return f"the queue {may_borrow}"
        case "cohort-limit" if scope.sees_all_queues:
            return f"the {term.cohort} {named(quota.binds_at)} {may_borrow}"
        case "cohort-limit":
            return f"its {term.cohort} {may_borrow}"
        case "lending-limit":
            return f"other queues have {amount} idle that they do not lend"
        case "cohort" if has_no_lender(quota):
            return f"nothing else in the {term.cohort} lends any on {flavor_name(quota.flavor)}"
        case "cohort":
            return f"the rest of the {term.cohort}'s quota is in use"
    return f"the queue's quota is {figure(quota.resource, quota.nominal)}"


def has_no_lender(quota: Quota) -> bool:
    """Whether a queue in a cohort could borrow none of this flavor and resource, even if nothing else ran."""
    return quota.binds == "cohort" and not quota.lent and quota.potential <= quota.nominal


def free_words(quota: Quota) -> str:
    """A clause such as "3 are free"."""
    if not quota.available:
        return "none is free"
    amount = figure(quota.resource, quota.available)
    has_unit = " " in amount  # as in 2 GiB
    return f"{amount} is free" if amount == "1" or has_unit else f"{amount} are free"
