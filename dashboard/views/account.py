"""A person's own page: what they can see and why, and their tokens."""

from django.conf import settings
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect

from dashboard.access import forms
from dashboard.access.credentials import create_token, live_tokens, revoke_token
from dashboard.access.middleware import Request, viewed_user
from dashboard.models import Token
from dashboard.views.guards import signed_in_user
from dashboard.views.posting import done, form_page, not_done, posting, sent, showing_once

MAX_TOKENS = 20


@posting
def account(request: Request) -> HttpResponse:
    """Shows a person their access and their tokens; or an admin those of whom they view as. A POST makes a token."""
    user = signed_in_user(request)
    form = forms.TokenForm(sent(request), forms.MAX_PROVIDER_TOKEN_DAYS if user.identity else forms.MAX_TOKEN_DAYS)
    if form.is_bound and live_tokens().filter(user=user).count() >= MAX_TOKENS:
        form.add_error(None, f"You have {MAX_TOKENS} tokens, the limit. Revoke one first.")
    if form.is_valid():
        secret = create_token(request, form.cleaned_data["days"], form.cleaned_data["name"], user=user)
        return showing_once(request, secret, redirect("account"))
    person = viewed_user(request) if request.viewing_as else user
    context = {
        "person": person,
        "role": request.rights.role,
        "access": request.rights.access,
        "outdated": request.rights.outdated,
        "tokens": live_tokens().filter(user=person) if person else (),
        "form": form,
        "has_password": settings.PASSWORDS and not user.identity,
    }
    return form_page(request, "accounts/account.html", context)


@posting
def revoke(request: Request, pk: int) -> HttpResponse:
    """Revokes a token. An admin may revoke anyone's."""
    user = signed_in_user(request)
    token = get_object_or_404(Token.objects.all() if request.scope.is_admin else user.token_set.all(), pk=pk)
    back = _page_with_button(request)
    if request.method != "POST":
        return redirect(*back)
    if token.revoked_at:
        return not_done(request, f"The {token} had already been revoked.", *back)
    revoke_token(request, token)
    return done(request, f"Revoked the {token}.", *back)


def _page_with_button(request: Request) -> tuple[str, ...]:
    """The name and arguments of the page on which Revoke was pressed."""
    shown_on = request.POST.get("on", "") if request.scope.is_admin else ""
    if shown_on.isascii() and shown_on.isdecimal():
        return ("user", shown_on)
    return ("tokens",) if shown_on else ("account",)
