"""What each team with a budget has spent this month, and where the month is heading. Nothing is ever enforced."""

from dataclasses import replace
from functools import lru_cache

from dashboard.history.accounts import accounts
from dashboard.history.figures import Only, evidence_for
from dashboard.history.prices import prices_of
from dashboard.history.recorder import SETTLING_SECONDS
from dashboard.models import Budget, Cluster, History, Tenancy
from dashboard.records.budgets import Month, Spending
from dashboard.records.periods import HOUR, Period, after, floor
from dashboard.records.prices import MILLION, Cost, PriceList
from dashboard.records.scope import Scope
from dashboard.records.tally import Tallies
from integrations.activity import epoch
from integrations.units import unit_of


def spendings(scope: Scope, cluster: Cluster) -> list[Spending]:
    """This month's spending against each budget that the viewer may see, by team."""
    budgets = list(Budget.objects.filter(cluster_id=cluster.pk).order_by("team", "resource", "currency"))
    if not budgets:
        return []
    history = History.objects.filter(cluster_id=cluster.pk).defer("levels").first()
    month = _this_month(cluster, history)
    prices = prices_of(cluster.pk)
    by_team: dict[str, Tallies] = {}
    if history and month.known_seconds:
        teams = frozenset(budget.team for budget in budgets)
        by_team = _totals_by_team(history, month.so_far, teams, prices, history.began)
    if not scope.sees_all_queues:
        own_teams = _teams_wholly_in(scope.at(month.so_far.start), cluster, by_team)
        budgets = [budget for budget in budgets if budget.team in own_teams]
    return [_spending(budget, month, by_team.get(budget.team, {}), prices) for budget in budgets]


def _this_month(cluster: Cluster, history: History | None) -> Month:
    """The month up to its last hour that has settled, which no later poll can change."""
    start = floor("month", epoch(cluster.now))
    settled_until = floor("hour", history.through - SETTLING_SECONDS) if history else start
    so_far = Period(start, min(max(start, settled_until), after("month", start)))
    return Month(so_far, evidence_for(history, so_far).covered(*so_far) if history else 0)


@lru_cache(maxsize=32)
def _totals_by_team(
    history: History, period: Period, teams: frozenset[str], prices: PriceList, _began: int
) -> dict[str, Tallies]:
    """Each team's totals by namespace. Settled hours do not change, unless the history is begun anew."""
    [totals] = accounts(history, "namespace", period, Only(team=teams), prices, with_use=False)
    by_team: dict[str, Tallies] = {}
    for key, total in totals.items():
        by_team.setdefault(key.team, {})[key] = total
    return by_team


def _teams_wholly_in(scope: Scope, cluster: Cluster, by_team: dict[str, Tallies]) -> set[str]:
    """The teams of which a tenant sees every namespace: those that have the label, or had it this month."""
    namespaces = Tenancy.objects.filter(cluster_id=cluster.pk, kind=Tenancy.Kind.NAMESPACE, deleted_at=None)
    members = set(namespaces.exclude(team="").values_list("team", "name"))
    members.update((team, key.namespace) for team, totals in by_team.items() for key in totals)
    partly_hidden = {team for team, namespace in members if not scope.sees(namespace)}
    return {team for team, _ in members} - partly_hidden


def _spending(budget: Budget, month: Month, totals: Tallies, prices: PriceList) -> Spending:
    unknown = Spending(
        budget_id=budget.pk,
        team=budget.team,
        resource=budget.resource,
        currency=budget.currency,
        limit=budget.millionths / MILLION,
        month=month,
        spent=None,
        heading=None,
    )
    if not month.known_seconds:
        return unknown
    return _in_money(unknown, totals, prices) if budget.currency else _in_hours(unknown, totals)


def _in_hours(spending: Spending, totals: Tallies) -> Spending:
    """The rest of the month is taken to go at the mean rate of the time that is known."""
    month = spending.month
    _, unit_size = unit_of(spending.resource)
    spent = sum(total.reserved for key, total in totals.items() if key.resource == spending.resource) / unit_size / HOUR
    to_come = spent / month.known_seconds * month.rest.seconds
    return replace(spending, spent=spent, heading=spent + to_come if month.has_a_trend else None)


def _in_money(spending: Spending, totals: Tallies, prices: PriceList) -> Spending:
    """The rest of the month is taken to have the same mean reservations, at the prices that will hold then."""
    month = spending.month
    cost = Cost()
    to_come = Cost()
    for key, total in totals.items():
        if total.bill:
            cost += total.bill.reserved
            to_come += prices.cost(key.flavor, {key.resource: total.reserved / month.known_seconds}, month.rest)
    other_currencies = tuple(sorted(cost.amounts.keys() - {spending.currency}))
    spending = replace(spending, lacks_prices=cost.lacks_prices, other_currencies=other_currencies)
    if spending.is_partial and spending.currency not in cost.amounts:
        return spending
    spent = cost.amounts.get(spending.currency, 0)
    heading = spent + to_come.amounts.get(spending.currency, 0)
    return replace(spending, spent=spent, heading=heading if month.has_a_trend else None)
