"""A replay as the JSON of `queuesight simulate`. The names are a contract: add, but never rename or remove."""

from collections.abc import Iterator
from typing import Any

from dashboard.records.periods import iso
from dashboard.records.replays import Assumed, Figures, Summary, Trust
from dashboard.replay.results import Replay
from dashboard.replay.traces.times import Notation
from dashboard.wording.replays import verdict_words

_Row = dict[str, Any]


def replay_document(replay: Replay, notation: Notation, assumed: Assumed, notes: list[str]) -> _Row:
    """`jobs` is an iterator, as `print_json` takes it."""
    return {
        "jobs": _job_rows(replay, notation),
        **summary_row(replay.summary),
        "neverStart": [
            {
                "namespace": stuck.namespace,
                "queue": stuck.local_queue,
                "cause": stuck.cause,
                "summary": stuck.reason,
                "names": stuck.names,
            }
            for stuck in replay.stuck
        ],
        "preemptionLoops": [
            {"at": notation.write(loop.at), "jobs": replay.names_of(loop.jobs)} for loop in replay.loops
        ],
        "unmodelled": replay.simulation.unmodelled,
        "assumed": _assumed_row(assumed),
        "notes": notes,
    }


def trust_row(trust: Trust) -> _Row:
    return {
        "from": iso(trust.period.start),
        "to": iso(trust.period.end),
        "verdict": trust.verdict,
        "summary": verdict_words(trust),
        "actual": summary_row(trust.actual),
        "replayed": summary_row(trust.replayed),
        "farTeams": trust.far_teams,
        "reallyStarted": trust.really_started,
        "startedOnTime": trust.on_time,
        "unknownSeconds": trust.unknown_seconds,
        "estimatedSeconds": trust.estimated_seconds,
    }


def summary_row(summary: Summary) -> _Row:
    return {
        "resource": summary.resource,
        "total": _figures_row(summary.total),
        "teams": [{"team": name, **_figures_row(each), "quotaHours": None} for name, each in summary.teams.items()],
        "queues": [{"queue": name, **_figures_row(each)} for name, each in summary.queues.items()],
        "flavors": [{"flavor": name, **_hours_row(each)} for name, each in summary.flavors.items()],
    }


def _job_rows(replay: Replay, notation: Notation) -> Iterator[_Row]:
    write = notation.write
    for job, course in zip(replay.jobs, replay.simulation.courses, strict=True):
        attempts = course.attempts
        yield {
            "namespace": job.namespace,
            "name": job.name,
            "submitted": write(job.submitted),
            "started": write(attempts[0].start) if attempts else None,
            "finished": write(course.finished),
            "preemptions": len(attempts) - 1 if course.finished is not None else course.preemptions,
            "cause": course.blockers[0].cause if course.blockers else None,
        }


def _figures_row(figures: Figures) -> _Row:
    return {
        "jobs": figures.jobs,
        "started": figures.started,
        "gaveUp": figures.gave_up,
        "stillWaiting": figures.still_waiting,
        "medianWaitSeconds": figures.median_wait,
        "p95WaitSeconds": figures.p95_wait,
        "preemptions": figures.preemptions,
        **_hours_row(figures),
    }


def _hours_row(figures: Figures) -> _Row:
    cost = figures.cost
    return {
        "lostHours": round(figures.lost_hours, 6),
        "usedHours": round(figures.used_hours, 6),
        "quotaHours": round(figures.quota_hours, 6),
        "cost": None if cost.amount is None else round(cost.amount, 6),
        "currency": cost.currency or None,
        "lacksPrices": cost.lacks_prices,
    }


def _assumed_row(assumed: Assumed) -> _Row:
    return {
        "fromTotals": assumed.from_totals,
        "neverRan": assumed.never_ran,
        "lowerBound": assumed.lower_bound,
        "held": assumed.held,
        "alwaysHeld": assumed.always_held,
        "evicted": assumed.evicted,
        "delegated": assumed.delegated,
        "underYuniKorn": assumed.under_yunikorn,
    }
