"""Words for a job that its queue could not admit even if nothing else ran."""

from collections.abc import Iterable, Sequence

from dashboard.wording.cause_words.records import FIGURES_WITHHELD, CauseWords, Text, Wait
from dashboard.wording.names import flavor_name, queue_name
from dashboard.wording.quota import mismatch_words, shortages_by_flavor
from integrations.units import figure, listing, words

_MOST_MISMATCHES = 3
_MAP_THE_CLASS = (
    "Add the class to resources.deviceClassMappings, give the resource that it maps to a quota in the queue, "
    "and restart Kueue."
)


def _no_matching_flavor(wait: Wait) -> str:
    return (
        f"No {wait.vocabulary.flavor} of {queue_name(wait.job.queue)} suits it: {_mismatches(wait.facts['flavors'])}."
    )


def _mismatches(mismatches: Iterable[Sequence[str]]) -> str:
    """Clauses that say why flavors do not suit a job. Each is given with the code and the detail of its reason."""
    flavors_by_reason: dict[str, list[str]] = {}
    for flavor, code, detail in mismatches:
        flavors_by_reason.setdefault(mismatch_words(code, detail), []).append(flavor_name(flavor))
    clauses = []
    for reason, flavors in flavors_by_reason.items():
        subject = f"each of {listing(flavors)}" if len(flavors) > 1 else flavors[0]
        clauses.append(f"{subject} {reason}")
    return "; ".join(clauses[:_MOST_MISMATCHES])


def _exceeds_capacity(wait: Wait) -> str:
    """Tells of the flavor that comes closest to being large enough."""
    job = wait.job
    first_of_each_flavor = []
    for shortages in shortages_by_flavor(job, wait.queue):
        too_large = [gap for gap in shortages if gap.never_fits]
        first_of_each_flavor += too_large[:1]
    if not first_of_each_flavor:
        return f"Its pod sets together need more than {queue_name(job.queue)} could give even if nothing else ran."
    closest = max(first_of_each_flavor, key=lambda gap: gap.quota.potential / gap.amount)
    quota = closest.quota
    borrowing = ", even by borrowing" if quota.binds != "nominal" else ""
    text = (
        f"Needs {words(quota.resource, closest.amount)}, but {queue_name(job.queue)} can never give more than "
        f"{figure(quota.resource, quota.potential)} on {flavor_name(quota.flavor)}{borrowing}."
    )
    in_all = sum(gap.quota.potential for gap in first_of_each_flavor if gap.quota.resource == quota.resource)
    if in_all >= closest.amount:
        text += f" Its {wait.vocabulary.flavors} do not add up: alike pods must all take the same one."
    # A selector says that the job is not meant for a flavor. A taint may be keeping it from the one that it wants.
    if tainted := [(ask.flavor, ask.mismatch, ask.detail) for ask in job.asks if ask.mismatch == "taint"]:
        text += f" Besides, {_mismatches(tainted)}."
    return text


WORDS = (
    CauseWords(
        code="namespace-not-allowed",
        title="Namespace not allowed",
        text=Text(
            "{queue} does not accept jobs from {namespace}{unmet}.",
            "Label the namespace or widen the queue's namespaceSelector, or use another queue.",
        ),
        variants={
            "no-selector": Text(
                "{queue} has no namespaceSelector, which in Kueue means that it accepts no namespace.",
                "Give the queue a namespaceSelector; an empty one accepts all.",
            ),
        },
    ),
    CauseWords(
        code="invalid-request",
        title="Invalid request",
        variants={
            "max": Text(
                "Its {part} asks for {amount}, above this namespace's maximum of {bound}.",
                "Resubmit within the LimitRange.",
            ),
            "min": Text(
                "Its {part} asks for {amount}, below this namespace's minimum of {bound}.",
                "Resubmit within the LimitRange.",
            ),
            "limit": Text(
                "Its {part} requests {amount}, above its own limit of {bound}.",
                "Resubmit with a limit at least as high as the request.",
            ),
            "shared-claim": Text(
                "Its pods name the ResourceClaim {name}. Kueue queues only pods that claim devices through a template.",
                "Resubmit with a resourceClaimTemplateName instead.",
            ),
            "template-missing": Text(
                "Its pods claim devices through the ResourceClaimTemplate {name}, which {namespace} does not have.",
                "Create the template, or resubmit with one that exists.",
            ),
            "template-feature": Text(
                "Its ResourceClaimTemplate {name} uses {feature}, which this release of Kueue refuses.",
                "Resubmit with a template that asks for an exact count of one device class.",
            ),
            "devices-off": Text(
                "Its pods claim devices, and Kueue refuses such jobs while its DRA integration is off.",
                "Turn on the feature gate KueueDRAIntegration, and restart Kueue.",
            ),
        },
    ),
    CauseWords(
        code="device-class-unmapped",
        title="Device class not mapped",
        text=Text(
            "Its pods claim devices of the class {name}, which Kueue's configuration does not map to any quota.",
            _MAP_THE_CLASS,
        ),
        variants={
            "no-mappings": Text(
                "Its pods claim devices of the class {name}, and Kueue's configuration maps no device class at all "
                "to a quota.",
                _MAP_THE_CLASS,
            ),
            "not-loaded": Text(
                "Kueue found the device class {name} unmapped, although its configuration maps it now.",
                "Restart Kueue, which reads its configuration only when it starts.",
            ),
        },
    ),
    CauseWords(
        code="resource-not-covered",
        title="Resource not covered",
        text=Text(
            "It asks for {resources}, for which {queue} has no quota at all.",
            "Have it added to the queue's coveredResources, with a quota. Or resubmit without it, or to another queue.",
        ),
        variants={
            "devices": Text(
                "The devices that its pods claim count as {resources}, for which {queue} has no quota at all.",
                "Have that added to the queue's coveredResources, with a quota. Or resubmit to another queue.",
            ),
        },
    ),
    CauseWords(
        code="no-matching-flavor",
        title="No matching {term.flavor}",
        text=Text(
            _no_matching_flavor,
            "Resubmit with a selector and tolerations that suit one of them.",
        ),
    ),
    CauseWords(
        code="exceeds-capacity",
        title="Too big to fit",
        text=Text(
            _exceeds_capacity,
            "Resubmit it smaller or to a larger queue, or have the quota raised.",
        ),
        variants={
            "growth": Text(
                "It cannot grow to {pods} pods: together they need more than {queue} could give on the "
                "{term.flavor} where it runs.",
                "Scale it back, or have the quota raised.",
            ),
            # Under YuniKorn.
            "maximum": Text(
                "A pod needs {amount}, but the maximum of {at} is {bound}.{above}",
                "Resubmit it smaller or to a larger queue, or have the maximum raised.",
            ),
            "user": Text(
                "A pod needs {amount}, but {whose} may hold only {bound} in {at}.",
                "Resubmit it smaller, or have the limit raised.",
            ),
            "node": Text(
                "A pod needs {amount}, and {largest}.",
                "Resubmit with smaller pods, unless an autoscaler can add a larger node.",
            ),
            "node-together": Text(
                "No one node is large enough for all that a pod asks for.",
                "Resubmit with smaller pods, unless an autoscaler can add a larger node.",
            ),
            "withheld": FIGURES_WITHHELD,
        },
    ),
)
