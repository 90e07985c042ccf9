"""The sentence for each kind of change that only YuniKorn's fixes make."""

from dashboard.wording.fixes.changes import ChangeWords, change_words, from_to
from dashboard.wording.names import name_list, named, queue_name
from integrations import changes
from integrations.units import figure, listing, words

# By the owner of a job that YuniKorn holds


@change_words.register
def _lift_gates(change: changes.LiftGates) -> ChangeWords:
    return ChangeWords(
        f"Lift the gate {name_list(change.gates)} from {named(change.pod)}.", "That skips whatever the gate waits for."
    )


@change_words.register
def _resubmit_without_gates(_: changes.ResubmitWithoutGates) -> ChangeWords:
    return ChangeWords("Resubmit it without its scheduling gates.")


@change_words.register
def _ask_for_less(change: changes.AskForLess) -> ChangeWords:
    before = figure(change.resource, change.before)
    return ChangeWords(f"Ask for {words(change.resource, change.after)} in each pod, not {before}.")


@change_words.register
def _drop_node_selector(change: changes.DropNodeSelector) -> ChangeWords:
    return ChangeWords(f"Drop the node selector {named(change.key)}, if it can run on other nodes.")


@change_words.register
def _ask_for_queue(change: changes.AskForQueue) -> ChangeWords:
    return ChangeWords(f"Submit it to {queue_name(change.queue)}.")


# By an admin of YuniKorn


@change_words.register
def _raise_limits(change: changes.RaiseLimits) -> ChangeWords:
    limits = [_raised_limit(limit) for limit in change.limits]
    is_for_others = any(limit.is_for_others for limit in change.limits)
    cost = "The limit rises for everyone whom its entry in queues.yaml covers." if is_for_others else ""
    return ChangeWords(f"Raise {listing(limits, 4)}.", cost)


def _raised_limit(limit: changes.RaisedLimit) -> str:
    if limit.resource is None:
        amounts = f"from {limit.before} to {limit.after}"
    else:
        amounts = from_to(limit.resource, limit.before, limit.after)
    if limit.principal is None:
        what = "maxapplications in" if limit.resource is None else "the maximum of"
        return f"{what} {queue_name(limit.queue)} {amounts}"
    unit = " applications" if limit.resource is None else ""
    who = f"the {limit.principal.kind} {named(limit.principal.name)}"
    whose = f"the limit for {who} and others" if limit.is_for_others else f"{who}'s limit"
    return f"{whose} in {queue_name(limit.queue)} {amounts}{unit}"


@change_words.register
def _raise_namespace_limits(change: changes.RaiseNamespaceLimits) -> ChangeWords:
    return ChangeWords(
        f"Raise the limits that {named(change.namespace)} sets on {queue_name(change.queue)}.",
        "YuniKorn reads that only when a new application joins the queue, so submit one, or resubmit this.",
    )


@change_words.register
def _grant_submit(change: changes.GrantSubmit) -> ChangeWords:
    name = named(change.principal.name)
    whom = name if change.principal.kind == "user" else f"the group {name}"
    return ChangeWords(
        f"Let {whom} submit to {queue_name(change.queue)}.",
        "A rejected application is never tried again, so it must first be resubmitted.",
    )
