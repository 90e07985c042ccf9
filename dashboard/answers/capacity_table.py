"""The rows of capacity.csv and cost.csv. The column names are a contract: add, but never rename or remove."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from itertools import pairwise
from typing import Any

from dashboard.answers.capacity import Question
from dashboard.answers.capacity_figures import accounts_for, team_bills, totals_for
from dashboard.history.evidence import Evidence
from dashboard.history.figures import evidence_for
from dashboard.models.bulk import batches
from dashboard.records.periods import HOUR, Period, iso
from dashboard.records.prices import Bill, Cost, Rate
from dashboard.records.tally import BY_OWNER, By, Key, Tally, totals_by
from integrations.any_flavor import ANY_FLAVOR, is_any
from integrations.units import unit_of

_KEYS_AT_ONCE = 300
_NO_KEY = Key(queue="", pool="", namespace="", team="", flavor="", resource="")

# Runs of columns that the groupings share.
_FIRST = ("period_start", "period_end", "cluster")
_QUEUE = ("cohort", "cluster_queue")
_RESOURCE = ("flavor", "resource", "unit")
_QUOTA = ("nominal_hours", "reserved_hours", "borrowed_hours", "unused_hours", "peak_reserved", "p95_reserved")
_RESERVED = ("reserved_hours", "peak_reserved", "p95_reserved")
_JOBS = (
    "started",
    "abandoned",
    "still_waiting",
    "wait_p50_seconds",
    "wait_p95_seconds",
    "preemptions",
    "preempted_hours",
    "unmet_quota_hours",
    "unmet_other_hours",
)
_EVIDENCE = ("observed_seconds", "estimated_seconds", "gap_seconds")
_LAST = (*_EVIDENCE, "unmet_short_hours")
_COST = ("cost", "currency", "idle_cost", "preempted_cost")
_USE_AND_COST = ("used_hours", "measured_hours", *_COST, "unpriced_hours")
COST_COLUMNS = (*_FIRST, "team", *_COST, "lacks_prices", *_EVIDENCE)
COLUMNS: dict[By, tuple[str, ...]] = {
    "queue": (*_FIRST, *_QUEUE, *_RESOURCE, *_QUOTA, *_JOBS, *_LAST),
    "namespace": (*_FIRST, "namespace", "team", *_QUEUE, *_RESOURCE, *_RESERVED, *_JOBS, *_LAST),
    "team": (*_FIRST, "team", *_QUEUE, *_RESOURCE, "reserved_hours", *_JOBS, *_LAST),
    "submitter": (*_FIRST, "submitter", "namespace", "team", "cluster_queue", *_RESOURCE, *_RESERVED, *_JOBS, *_LAST),
    "flavor": (*_FIRST, *_RESOURCE, *_QUOTA, *_JOBS, "allocatable_hours", "unmanaged_hours", *_LAST),
}


def columns_for(questions: Sequence[Question]) -> tuple[str, ...]:
    """The header. It is longer where a cluster has both schedulers: YuniKorn's rows leave out what Kueue charges."""
    by = questions[0].by
    under_both: tuple[str, ...] = ()
    if any(question.history.cluster.about.others for question in questions):
        under_both = ("charged_in_kueue_hours",) if by in BY_OWNER else ("charged_in_kueue_hours", "idle_hours")
    return (*COLUMNS[by], *under_both, "unmet_too_big_hours", *_USE_AND_COST)


def capacity_rows(
    question: Question, cluster: str, step: str, columns: Sequence[str], *, cohorts: bool
) -> Iterator[list[Any]]:
    """A row for each key in each step. A step of which nothing is known has its rows too, with every figure empty."""
    evidence = evidence_for(question.history, question.period)
    all_keys: list[Key] = []  # of the whole period, loaded at the first such step
    for period in map(Period._make, pairwise(question.period.edges(step))):
        step_cells = _step_cells(cluster, period, evidence)
        covered = evidence.covered(*period)
        end_known = bool(evidence.covered(period.end - 1, period.end))
        if covered:
            totals = _totals(question, period)
        else:
            all_keys = all_keys or _keys(question, question.period) or [_NO_KEY]
            totals = ((key, Tally()) for key in all_keys)
        for key, total in totals:
            cells = step_cells | _name_cells(key)
            cells["cohort"] = (total.cohort or key.pool) if cohorts else ""
            if covered:
                bill = total.bill or _empty_bill(question.prices.rate_at(key.flavor, key.resource, period.end - 1))
                cells |= _quota_cells(total, key.resource, covered) | _cost_cells(bill, key.resource)
                if not question.shared:
                    cells |= _demand_cells(total, key.resource, end_known) | _waste_cells(total, bill, key.resource)
            yield list(map(cells.get, columns))


def cost_rows(question: Question, cluster: str, step: str) -> Iterator[list[Any]]:
    """A row for each team and currency in each step. A step in which nothing is known to be reserved has one row."""
    evidence = evidence_for(question.history, question.period)
    for period in map(Period._make, pairwise(question.period.edges(step))):
        step_cells = _step_cells(cluster, period, evidence)
        bills = team_bills(replace(question, period=period))
        if not bills:
            yield list(map(step_cells.get, COST_COLUMNS))
        for team, bill in bills.items():
            for currency in sorted(bill.reserved.amounts) or [""]:
                cells = step_cells | {
                    "team": team,
                    "cost": _decimal(bill.reserved.amount_in(currency)),
                    "currency": currency,
                    "idle_cost": _decimal(bill.idle.amount_in(currency)),
                    "preempted_cost": _decimal(bill.preempted.amount_in(currency)),
                    "lacks_prices": "true" if bill.reserved.lacks_prices else "false",
                }
                yield list(map(cells.get, COST_COLUMNS))


def _row_key(key: Key) -> Key:
    """Demand that is not for one flavor has a single row, `any`, whichever flavors it could use."""
    return key._replace(flavor=ANY_FLAVOR) if is_any(key.flavor) else key


def _keys(question: Question, period: Period) -> list[Key]:
    """The keys that have a row in a period, in the order of the rows."""
    totals = totals_by(totals_for(replace(question, period=period)), _row_key)
    keys = list(totals)
    if question.shared:  # what another team merely asked for is none of a tenant's business
        keys = [key for key, total in totals.items() if total.nominal or total.reserved or total.elsewhere]
    return sorted(keys, key=lambda key: (key.submitter, key.namespace or key.team, key))


def _totals(question: Question, period: Period) -> Iterator[tuple[Key, Tally]]:
    """Yields a period's totals. They are loaded a few at a time, since each has every distinct wait in it."""
    for batch in batches(_keys(question, period), _KEYS_AT_ONCE):
        only = replace(question.only, queue={key.queue for key in batch})
        if question.by == "team":
            only = replace(only, team={key.team for key in batch})
        elif question.by in BY_OWNER:
            only = replace(only, namespace={key.namespace for key in batch})
        totals = accounts_for(replace(question, period=period, only=only), detail=True)
        if any(is_any(key.flavor) for key in totals):
            totals = totals_by(totals, _row_key)
        yield from ((key, totals[key]) for key in batch if key in totals)


def _step_cells(cluster: str, period: Period, evidence: Evidence) -> dict[str, Any]:
    """The cells that say which step a row is of, and how much of that step is known."""
    covered = evidence.covered(*period)
    estimated = evidence.estimated(*period)
    return {
        "period_start": iso(period.start),
        "period_end": iso(period.end),
        "cluster": cluster,
        "observed_seconds": covered - estimated,
        "estimated_seconds": estimated,
        "gap_seconds": period.seconds - covered,
    }


def _name_cells(key: Key) -> dict[str, Any]:
    unit_name, _ = unit_of(key.resource)
    return {**key._asdict(), "cluster_queue": key.queue, "unit": unit_name if key.resource else ""}


def _decimal(value: float | None) -> Decimal | None:
    """A figure to six decimals, which it keeps when it is written as text."""
    return None if value is None else Decimal(f"{value:.6f}")


def _hours(amount_seconds: float, resource: str) -> Decimal | None:
    _, unit = unit_of(resource)
    return _decimal(amount_seconds / unit / HOUR)


def _quota_cells(total: Tally, resource: str, covered: int) -> dict[str, Any]:
    """The cells about quota and reservations. Those about nodes are empty unless they were known throughout."""
    _, unit = unit_of(resource)
    nodes_known = total.node_seconds == covered
    return {
        "nominal_hours": _hours(total.nominal, resource),
        "reserved_hours": _hours(total.reserved, resource),
        "borrowed_hours": _hours(total.borrowed, resource),
        "unused_hours": _hours(total.unused, resource),
        "charged_in_kueue_hours": _hours(total.elsewhere, resource),
        "idle_hours": _hours(total.idle, resource),
        "peak_reserved": _decimal(total.peak / unit),
        "p95_reserved": _decimal(total.high_level(covered) / unit),
        "allocatable_hours": _hours(total.allocatable, resource) if nodes_known else None,
        "unmanaged_hours": _hours(total.unmanaged, resource) if nodes_known else None,
    }


def _demand_cells(total: Tally, resource: str, end_known: bool) -> dict[str, Any]:
    """The cells about starts, waits, preemptions and unmet demand."""
    median_wait, long_wait = total.usual_and_long_wait
    return {
        "started": total.started,
        "abandoned": total.abandoned,
        "still_waiting": total.still_waiting if end_known else None,
        "wait_p50_seconds": median_wait,
        "wait_p95_seconds": long_wait,
        "preemptions": total.preemptions,
        "preempted_hours": _hours(total.preempted, resource),
        "unmet_quota_hours": _hours(total.unmet_quota, resource),
        "unmet_other_hours": _hours(total.unmet_other, resource),
        "unmet_short_hours": _hours(total.unmet_short, resource),
        "unmet_too_big_hours": _hours(total.unmet_too_big, resource),
    }


def _empty_bill(rate: Rate | None) -> Bill:
    """The bill for reserving nothing. It is zero only where there is a price."""
    nothing = rate.cost_of(0) if rate else Cost()
    return Bill(reserved=nothing, preempted=nothing)


def _cost_cells(bill: Bill, resource: str) -> dict[str, Any]:
    return {
        "cost": _decimal(bill.reserved.amount),
        "currency": bill.reserved.currency,
        "unpriced_hours": _hours(bill.unpriced, resource),
    }


def _waste_cells(total: Tally, bill: Bill, resource: str) -> dict[str, Any]:
    """The cells about use, and about the cost of what bought nothing. That is given only in the row's one currency."""
    currency = bill.reserved.currency
    return {
        "used_hours": _hours(total.used, resource) if total.measured else None,
        "measured_hours": _hours(total.measured, resource) if total.measured else None,
        "idle_cost": _decimal(bill.idle.amount_in(currency)),
        "preempted_cost": _decimal(bill.preempted.amount_in(currency)),
    }
