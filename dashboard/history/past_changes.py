"""Turns the queue changes that are kept for replays into entries of the timeline, for a past that has none.

Only quota and cohorts are taken. Of a policy the earlier value was not kept, and the rest may not have been edits.
"""

from collections.abc import Callable, Collection, Iterator, Sequence

from dashboard.records.levels import Alteration
from integrations.kueue.timeline.queues import QUOTA_FIELDS, quota_field
from integrations.timeline.records import QUEUE, SetupChange
from integrations.yunikorn.api import FLAVOR as YUNIKORN
from integrations.yunikorn.api import yunikorn_name

# With one of these, a limit can come into force or lapse without being edited.
_UPHEAVALS = ("cohort", "problem", "configuration")


def changes_from(alterations: Sequence[Alteration], earliest_of: Callable[[int], int]) -> Iterator[SetupChange]:
    """`earliest_of` gives the earliest time at which a change that is dated at some time can have been made."""
    upheavals = {(each.queue, each.at) for each in alterations if each.topic in _UPHEAVALS}
    for alteration in alterations:
        if field := _field_of(alteration, upheavals):
            is_yunikorns = alteration.flavor == YUNIKORN
            yield SetupChange(
                at=alteration.at,
                earliest=earliest_of(alteration.at),
                topic="policy" if alteration.topic == "cohort" else "quota",
                kind=QUEUE if is_yunikorns else "ClusterQueue",
                name=alteration.queue,
                field=field,
                setting="guarantee" if is_yunikorns else alteration.topic,
                before=None if alteration.before == "" else alteration.before,
                after=None if alteration.after == "" else alteration.after,
                flavor=alteration.flavor,
                resource=alteration.resource,
                queue=alteration.queue,
            )


def _field_of(alteration: Alteration, upheavals: Collection[tuple[str, int]]) -> str:
    """The field that was edited, or "" if that is not sure."""
    if alteration.flavor == YUNIKORN:  # there a resource appears, with a guarantee of 0, once a pod asks for it
        is_edit = alteration.topic == "nominal" and (alteration.before or 0) != (alteration.after or 0)
        return f"resources.guaranteed.{yunikorn_name(alteration.resource)}" if is_edit else ""
    if alteration.topic == "cohort":
        return "spec.cohortName"
    is_in_upheaval = (alteration.queue, alteration.at) in upheavals or ("", alteration.at) in upheavals
    is_unsure = is_in_upheaval and alteration.topic != "nominal" and None in (alteration.before, alteration.after)
    if alteration.topic not in QUOTA_FIELDS or is_unsure:
        return ""
    return quota_field(alteration.flavor, alteration.resource, alteration.topic)
