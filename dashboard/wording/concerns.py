"""What is said of a finding or a hold as it comes, goes, is acknowledged and comes back."""

from dashboard.records.concerns import Concern, Extent
from dashboard.records.scope import EVERYTHING, Scope
from dashboard.records.worsening import MORE_DEVICES, MORE_JOBS, Worsening, bound
from dashboard.wording.causes import cause_title
from dashboard.wording.findings import worded_finding
from dashboard.wording.names import named, queue_name
from integrations.units import counted, listing


def concern_words(concern: Concern, scope: Scope = EVERYTHING) -> str:
    """A finding's summary, or what a hold is. A queue's own hold counts every team's jobs, so only some are told."""
    if concern.finding:
        return worded_finding(concern.finding).summary
    places = []
    if concern.namespace:
        places.append(f"namespace {named(concern.namespace)}")
    if concern.queue and (scope.is_admin or not concern.namespace):
        places.append(f"queue {queue_name(concern.queue)}")
    what = f"{cause_title(concern.code, scope)} ({', '.join(places)})" if places else cause_title(concern.code, scope)
    if not (scope.is_admin or concern.namespace):
        return f"{what}."
    return f"{what}: {_held_up(concern.extent)}."


def _held_up(extent: Extent) -> str:
    if not extent.jobs:
        return "no job waiting"
    jobs = counted(extent.jobs, "job")
    return f"{jobs}, asking for {counted(extent.devices, 'accelerator')}" if extent.devices else jobs


def return_words(worse: Worsening | None) -> str:
    """Why a concern is back, for admins. If it is no worse, its acknowledgement has run out."""
    if worse is None:
        return "Its acknowledgement ran out."
    before = worse.before
    after = worse.after
    how = {
        "severity": f"its severity rose from {before.severity} to {after.severity}",
        "subjects": f"it spread to {listing([named(subject) for subject in worse.new_subjects])}",
        "subject-count": f"what it is about grew from {before.subject_count:,} things to {after.subject_count:,}",
        "jobs": f"the jobs that it concerns rose from {before.jobs:,} to {after.jobs:,}",
        "devices": f"the accelerators that it holds up rose from {before.devices:,} to {after.devices:,}",
    }
    return f"It got worse: {how[worse.way]}."


def limits_words(extent: Extent) -> str:
    """What would end an acknowledgement that is made now, before its date."""
    ways = []
    if extent.severity not in ("", "critical"):
        ways.append("becomes more severe")
    if extent.subject_count:
        ways.append("spreads to something else")
    jobs = counted(bound(extent.jobs, MORE_JOBS), "job")
    devices = counted(bound(extent.devices, MORE_DEVICES), "accelerator")
    ways.append(f"comes to hold up {jobs} or {devices}")
    return f"It comes back sooner if it {', or '.join(ways)}."
