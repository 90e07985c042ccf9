"""The sentence for a job that waits for Kueue's quota: how much is missing, and which limit binds."""

from dashboard.records.scope import Scope
from dashboard.wording.cause_words.placeholders import other_jobs
from dashboard.wording.cause_words.records import Wait
from dashboard.wording.names import flavor_name, name_list
from dashboard.wording.quota import Gap, free_words, has_no_lender, limit_words, must_spread, shortages_by_flavor
from dashboard.wording.vocabulary import vocabulary_of
from integrations.report import Queue
from integrations.units import figure, listing, words


def quota_in_use(wait: Wait) -> str:
    """Tells of the flavor on which the job is likeliest to start, and then in brief of the others."""
    by_flavor = shortages_by_flavor(wait.job, wait.queue)
    if wait.queue is None or not by_flavor or wait.blocker.variant == "greedy":
        return _without_a_shortage(wait)
    shortages, *other_flavors = by_flavor
    main, *further = shortages
    if _is_lent_out(main) and wait.blocker.variant != "will-preempt":
        text = _lent_out(main, _why_not_reclaimed(wait.queue, shortages))
    else:
        text = _needs(main, wait.scope)
    text += _also_short(further) + _busy_too(main, other_flavors)
    if must_spread(wait.job, wait.queue):
        text += f" No one {wait.vocabulary.flavor} could hold it all, so its pod sets must take several."
    return text + _about_other_jobs(wait)


def _without_a_shortage(wait: Wait) -> str:
    """The sentence for a job that waits although no single resource is short of quota."""
    if wait.blocker.variant == "will-preempt":
        return f"Its nodes are taken, and Kueue should preempt {other_jobs(wait)} for it at its next pass."
    return f"Its pod sets do not all fit together on the {wait.vocabulary.flavors} that Kueue picks for them, in turn."


def _is_lent_out(gap: Gap) -> bool:
    """Whether the request is within the queue's own quota, which others are borrowing."""
    return bool(gap.quota.lent) and not gap.must_borrow


def _lent_out(gap: Gap, why_not_reclaimed: str) -> str:
    """Says that others borrow the queue's own quota, and how much must come free."""
    quota = gap.quota
    verb = "is" if quota.nominal == 1 else "are"
    extent = "partly" if quota.lent < quota.nominal else "all"
    return (
        f"The queue's {words(quota.resource, quota.nominal)} on {flavor_name(quota.flavor)} {verb} {extent} lent out: "
        f"others borrow {figure(quota.resource, quota.lent)}, and {why_not_reclaimed}. "
        f"{figure(quota.resource, gap.missing)} more must come free."
    )


def _why_not_reclaimed(queue: Queue, shortages: list[Gap]) -> str:
    policy = queue.policy("reclaim")
    if policy == "Never":
        return "this queue never reclaims"
    if any(gap.must_borrow for gap in shortages):
        return "it cannot reclaim while it must borrow another resource"
    if policy == "LowerPriority":
        return "it may reclaim only from jobs of lower priority"
    return "too little of that can be reclaimed"


def _needs(gap: Gap, scope: Scope) -> str:
    """Says what the job needs, how much is free, and which limit decides that."""
    quota = gap.quota
    lead = f"Needs {words(quota.resource, gap.amount)} on {flavor_name(quota.flavor)}; {free_words(quota)}"
    of_its_own = f"{lead} of the queue's {figure(quota.resource, quota.nominal)}"
    if quota.binds == "nominal" and quota.used > quota.nominal:
        return f"{of_its_own}. Its jobs hold {figure(quota.resource, quota.used)}: a cut in quota stops no job."
    if quota.binds == "nominal":
        return f"{of_its_own}."
    if has_no_lender(quota):
        flavors = vocabulary_of(scope).flavors
        return f"{of_its_own}, and {limit_words(quota, scope)}. A queue borrows only the {flavors} that it lists."
    return f"{lead}, as {limit_words(quota, scope)}."


def _also_short(shortages: list[Gap]) -> str:
    """A sentence to append that lists further shortages, or "" if there are none."""
    if not shortages:
        return ""
    return f" Also short: {listing([words(gap.quota.resource, gap.missing) for gap in shortages])}."


def _busy_too(main: Gap, other_flavors: list[list[Gap]]) -> str:
    """Names the other flavors that are large enough for the job, and short of the same resource now."""
    busy = []
    for shortages in other_flavors:
        quota = shortages[0].quota
        if quota.resource == main.quota.resource and not any(gap.never_fits for gap in shortages):
            busy.append(quota.flavor)
    if not busy:
        return ""
    return f" {name_list(busy, flavor_name)} {'is' if len(busy) == 1 else 'are'} busy too."


def _about_other_jobs(wait: Wait) -> str:
    """Sentences to append about preemption, and about quota that a deleted job still holds. May be ""."""
    text = ""
    if wait.blocker.variant == "will-preempt":
        text = f" Kueue should preempt {other_jobs(wait)} for it at its next pass."
    elif wait.blocker.variant == "kept":
        text = f" What preemption would free is kept for {other_jobs(wait)}."
    if wait.blocker.facts.get("orphan"):
        text += " A deleted job's Workload holds some of this quota."
    return text
