"""Everyone's tokens, and the audit log."""

from django import forms as django_forms
from django.db.models import Q
from django.http import HttpResponse
from django.shortcuts import redirect

from dashboard.access import audit, forms
from dashboard.access.credentials import create_token, live_tokens
from dashboard.access.middleware import Request
from dashboard.models import AuditEntry
from dashboard.views.filter_bar import FilterBar, menu, search_box
from dashboard.views.guards import signed_in_admin
from dashboard.views.page import filters_of, page, paginate, reading
from dashboard.views.posting import form_page, posting, sent, showing_once

PAGE_SIZE = 50


class AuditFilter(django_forms.Form):
    q = django_forms.CharField(required=False, max_length=200)
    action = django_forms.ChoiceField(required=False, choices=list(audit.ACTIONS.items()))


@posting
def tokens(request: Request) -> HttpResponse:
    """Lists everyone's tokens, and makes tokens that belong to no person."""
    signed_in_admin(request)
    form = forms.ServiceTokenForm(sent(request))
    if form.is_valid():
        chosen = form.cleaned_data
        secret = create_token(
            request, chosen["days"], chosen["name"], role=chosen["role"], namespaces=chosen["namespaces"]
        )
        return showing_once(request, secret, redirect("tokens"))
    return form_page(request, "admin/tokens.html", {"page": paginate(request, live_tokens(), PAGE_SIZE), "form": form})


@reading
def audit_log(request: Request) -> HttpResponse:
    signed_in_admin(request)
    wanted = filters_of(request, AuditFilter)
    entries = AuditEntry.objects.filter(
        Q(actor__icontains=wanted["q"]) | Q(detail__icontains=wanted["q"]), action__startswith=wanted["action"]
    )
    shown = paginate(request, entries.order_by("-pk"), PAGE_SIZE)
    context = {
        "page": shown,
        "rows": [(entry, audit.ACTIONS.get(entry.action, entry.action)) for entry in shown],
        "filters": FilterBar(
            request,
            wanted,
            q=search_box("Person, token or namespace", 200),
            action=menu("What", "Everything", audit.ACTIONS.items()),
        ),
        "kept_days": audit.KEPT_DAYS,
    }
    return page(request, "admin/audit.html", context)
