"""The results of a replay, as data that a run can store and a command can print. docs/simulation.md defines them."""

from typing import Literal

import msgspec

from dashboard.records.periods import Period
from dashboard.records.prices import Cost

Verdict = Literal["close", "rough", "far", "too-few"]


class Figures(msgspec.Struct):
    """How some jobs fared. One that did not start counts with all the time that it waited."""

    jobs: int = 0  # those whose first wait lies in the period, at least in part
    started: int = 0
    gave_up: int = 0
    still_waiting: int = 0
    median_wait: int | None = None  # in seconds. None with no jobs, or if that rank is of a job that waits for ever
    p95_wait: int | None = None
    waited_hours: float = 0  # of all those jobs together
    preemptions: int = 0
    lost_hours: float = 0
    used_hours: float = 0
    quota_hours: float = 0  # a team has none
    cost: Cost = Cost()


class Summary(msgspec.Struct):
    resource: str  # what the hours are of
    total: Figures
    teams: dict[str, Figures]  # by the team label, or else the namespace
    queues: dict[str, Figures]
    flavors: dict[str, Figures]  # with only hours and cost


class Assumed(msgspec.Struct):
    """How many jobs a replay could not take exactly as they were."""

    from_totals: int = 0  # stored without a shape
    never_ran: int = 0  # and so have a guessed run time
    lower_bound: int = 0  # were not seen to run to their end
    held: int = 0  # kept out of their queue for a time, by something that is not modelled
    always_held: int = 0  # likewise but throughout, and so left out
    evicted: int = 0  # for another reason than preemption
    delegated: int = 0  # sent to other clusters, and left out
    under_yunikorn: int = 0  # left out


class Trust(msgspec.Struct):
    """A period replayed with no change, beside what really happened."""

    period: Period
    actual: Summary
    replayed: Summary
    verdict: Verdict
    far_teams: list[str]  # whose own waits are far apart
    really_started: int  # the jobs that first started in the period
    on_time: int  # those of them that the replay starts at about the same time
    assumed: Assumed
    unmodelled: list[str]  # codes
    unknown_seconds: int  # gaps in history
    estimated_seconds: int
    quota_changes: int  # moments in the period at which quota or limits changed
    policy_changes: int  # since the period began. They are not undone


class Stuck(msgspec.Struct):
    """Jobs of one LocalQueue that can never start, for one reason."""

    namespace: str
    local_queue: str
    cause: str
    reason: str  # why the first of them cannot
    names: list[str]
