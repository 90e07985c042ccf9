"""What a budget meeting needs of one cluster's period: who reserved and cost what, and how that went over time."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from dashboard.answers.capacity import Question
from dashboard.answers.capacity_figures import SteppedTotals, accounts_for, stepped_totals
from dashboard.records.periods import Period
from dashboard.records.prices import Bill, Rate
from dashboard.records.tally import Tallies, Tally, resources_in


@dataclass
class Owner:
    """One team's or namespace's part."""

    name: str
    total: Tally  # of the main resource
    bill: Bill  # for every resource


@dataclass(frozen=True)
class Summary:
    cluster: str
    period: Period
    filters: Mapping[str, str]
    is_simulated: bool
    is_everyones: bool  # no namespace is left out for the viewer's sake or by a filter
    resource: str  # the main one, or "" if the period has none
    by: Literal["team", "namespace"]  # namespaces stand in where none has a team
    owners: list[Owner]  # those that reserved most first
    over_time: SteppedTotals  # of the main resource
    has_quota: bool  # whether `over_time` has
    rates: list[Rate]  # the prices that held, of what was reserved


def summary_of(question: Question, filters: Mapping[str, str]) -> Summary:
    totals = accounts_for(replace(question, by="namespace"))
    resource = next(iter(resources_in(totals)), filters.get("resource", ""))
    by: Literal["team", "namespace"] = "team" if any(key.team for key in totals) else "namespace"
    of_resource = replace(question.only, resource={resource})
    return Summary(
        cluster=question.history.cluster.name,
        period=question.period,
        filters=filters,
        is_simulated=question.history.simulated,
        is_everyones=question.only.namespace is None,
        resource=resource,
        by=by,
        owners=_owners(totals, by, resource),
        over_time=stepped_totals(question.history, question.whole, question.period, of_resource, question.prices),
        has_quota=question.whole != "namespace",
        rates=_rates_that_held(question, totals),
    )


def _owners(totals: Tallies, by: str, resource: str) -> list[Owner]:
    of_resource: defaultdict[str, Tally] = defaultdict(Tally)
    bills: defaultdict[str, Bill] = defaultdict(Bill)
    for key, total in totals.items():
        name = getattr(key, by)
        bills[name] += total.bill or Bill()
        if key.resource == resource:
            of_resource[name].add(total)
    owners = [Owner(name, of_resource[name], bill) for name, bill in bills.items()]
    return sorted(owners, key=lambda owner: (-owner.total.reserved, owner.name))


def _rates_that_held(question: Question, totals: Tallies) -> list[Rate]:
    reserved = {(key.flavor, key.resource) for key, total in totals.items() if total.reserved}
    start, end = question.period
    return [
        rate
        for rate in question.prices
        if (rate.flavor, rate.resource) in reserved
        and (start < rate.start < end or rate == question.prices.rate_at(rate.flavor, rate.resource, start))
    ]
