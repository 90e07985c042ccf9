"""Each team's month against its budget, and the admin's forms that set and remove one."""

from typing import Any

from django.conf import settings
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import redirect
from django.utils.http import urlencode

from dashboard.access import audit
from dashboard.access.middleware import Request
from dashboard.answers.priceable import priceable, teams_of
from dashboard.history.budgets import spendings
from dashboard.models import Budget
from dashboard.records.budgets import LEAST_KNOWN_SECONDS, Spending
from dashboard.records.periods import DAY, iso
from dashboard.records.prices import MILLION
from dashboard.views.bars import segments
from dashboard.views.guards import signed_in_admin
from dashboard.views.money_forms import BudgetForm
from dashboard.views.page import no_namespace
from dashboard.views.posting import done, form_page, not_done, posting, sent
from dashboard.wording.budgets import STATES, budget_amount, left_out_words, spent_words
from dashboard.wording.capacity import Measure, share_words
from dashboard.wording.money import exactly

# The CSS class of each state, the most urgent first.
_TONES = {
    "over": "critical",
    "heading-over": "warning",
    "unknown": "unknown",
    "within-as-counted": "unknown",
    "within": "ok",
}


@posting
def budgets(request: Request) -> HttpResponse:
    """Lists the budgets that the viewer may see. An admin can set one."""
    scope = request.scope
    if request.method == "POST":
        signed_in_admin(request)
    if not (scope.sees_jobs or scope.reviews):
        return no_namespace(request)
    context: dict[str, Any] = {"team_label": settings.TEAM_LABEL, "least_days": LEAST_KNOWN_SECONDS // DAY}
    if scope.is_admin and request.user.is_authenticated:
        teams = teams_of(request.cluster)
        resources = list(dict.fromkeys(resource for _, resource in priceable(request.cluster)))
        form = BudgetForm(sent(request), request.cluster, teams, resources)
        if form.is_valid():
            return done(request, f"Saved {_described(_store(request, form))}.", "budgets")
        context |= {"form": form, "has_teams": bool(teams)}
    visible = sorted(spendings(scope, request.cluster), key=lambda spending: list(_TONES).index(spending.state))
    context |= {"rows": list(map(_row, visible)), "month": visible[0].month if visible else None}
    return form_page(request, "budgets.html", context)


def _store(request: Request, form: BudgetForm) -> Budget:
    """Saves a budget in place of any that the team has in the same resource or currency."""
    identity = {name: form.cleaned_data[name] for name in ("team", "resource", "currency")}
    identity["cluster"] = request.cluster
    with transaction.atomic():
        before = Budget.objects.filter(**identity).first()
        budget, _ = Budget.objects.update_or_create(**identity, defaults={"millionths": form.cleaned_data["amount"]})
        was = _limit_words(before) if before else "none"
        audit.record(request, "budget-set", f"{request.cluster}: {_described(budget)} (was {was})")
    return budget


def _limit_words(budget: Budget) -> str:
    unit = budget.currency or Measure(budget.resource, 0).hours_name
    return f"{exactly(budget.millionths / MILLION)} {unit}"


def _described(budget: Budget) -> str:
    return f"the budget of {_limit_words(budget)} a month for {budget.team}"


def _row(spending: Spending) -> dict[str, Any]:
    """One budget's figures as text, and a bar of what is spent, what is still to come, and what would be left."""
    spent = spending.spent or 0
    to_come = max(0, (spending.heading or 0) - spent)
    longest = max(spending.limit, spent + to_come)
    within = min(spent, spending.limit)
    to_come_within = min(to_come, spending.limit - within)
    parts = {"used": within, "lent": to_come_within, "borrowed": longest - spending.limit}
    return {
        "spending": spending,
        "capacity_query": _capacity_query(spending),
        "state": STATES[spending.state],
        "tone": _TONES[spending.state],
        "limit": budget_amount(spending.limit, spending.resource, spending.currency),
        "spent": spent_words(spending, spending.spent),
        "share": share_words(spent, spending.limit),
        "heading": spent_words(spending, spending.heading),
        "left_out": left_out_words(spending),
        "segments": segments({kind: round(1000 * amount / longest) for kind, amount in parts.items()}, 1000),
    }


def _capacity_query(spending: Spending) -> str:
    """The filters with which Capacity shows the same hours and cost."""
    filters = {"by": "team", "team": spending.team}
    so_far = spending.month.so_far
    if so_far.seconds:
        filters |= {"from": iso(so_far.start), "to": iso(so_far.end)}
    if spending.resource:
        filters["resource"] = spending.resource
    return urlencode(filters)


@posting
def remove(request: Request, pk: int) -> HttpResponse:
    signed_in_admin(request)
    if request.method != "POST":
        return redirect("budgets")
    budget = Budget.objects.filter(cluster_id=request.cluster.pk, pk=pk).first()
    if budget is None:
        return not_done(request, "There is no such budget. It may have been removed.", "budgets")
    with transaction.atomic():
        audit.record(request, "budget-removed", f"{request.cluster}: {_described(budget)}")
        budget.delete()
    return done(request, f"Removed {_described(budget)}.", "budgets")
