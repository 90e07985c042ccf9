"""Signing in by password or by one-time link, and signing out."""

from typing import Any

from django.conf import settings
from django.contrib.auth import logout, update_session_auth_hash
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.forms import AuthenticationForm, PasswordChangeForm, SetPasswordForm
from django.contrib.auth.views import LoginView
from django.core.exceptions import ValidationError
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.debug import sensitive_post_parameters

from dashboard.access import audit, lockout
from dashboard.access.accounts import admin_exists, note_new_password, user_named
from dashboard.access.credentials import find_link, redeem_link, start_session
from dashboard.access.middleware import Request, end_view_as
from dashboard.models import Role
from dashboard.views.guards import signed_in_user
from dashboard.views.posting import done, posting, sent

_CAME_BY_LINK = "came_by_link"


class SignInForm(AuthenticationForm):
    """Checks a password, unless there have been too many guesses."""

    error_messages = {**AuthenticationForm.error_messages, "invalid_login": "The username or the password is wrong."}

    def clean(self) -> dict[str, Any]:
        if not settings.PASSWORDS or self.request is None:
            raise ValidationError("Passwords are switched off here.")
        typed = self.cleaned_data.get("username", "")
        known = user_named(typed)
        # An unknown name has a count of its own, apart from that of any user whose name differs only in case.
        username = known.username if known else f"?{typed.lower()}"[:150]
        if not lockout.allows_attempt(username, audit.address_of(self.request)):
            advice = f"Try again in {lockout.WINDOW_MINUTES} minutes, or ask an admin for a link to reset it."
            raise ValidationError(f"Too many wrong passwords. {advice}", "throttled")
        if known:
            self.cleaned_data["username"] = known.username
        try:
            cleaned = super().clean()
        except ValidationError:
            # What was typed may be a password in the wrong field, so only a name that exists is logged.
            audit.record(self.request, "sign-in-failed", "by password", known or "someone")
            raise
        if known and self.user_cache:
            lockout.forget_failures(known)
        return cleaned


class SignIn(LoginView):
    form_class = SignInForm
    template_name = "accounts/sign_in.html"

    def get(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        if request.user.is_authenticated:  # as in a second tab that waited at this page
            return redirect(self.get_success_url())
        return super().get(request, *args, **kwargs)

    def get_context_data(self, **context: Any) -> dict[str, Any]:
        methods = {
            "admin_exists": admin_exists(),
            "passwords": settings.PASSWORDS,
            "provider": settings.PROVIDER and settings.PROVIDER.name,
        }
        return super().get_context_data(**context, **methods)

    def form_valid(self, form: Any) -> HttpResponse:
        start_session(self.request, form.get_user(), "by password")
        return redirect(self.get_success_url())

    def form_invalid(self, form: AuthenticationForm) -> HttpResponse:
        response = super().form_invalid(form)
        response.status_code = 429 if form.has_error("__all__", "throttled") else 200
        return response


@login_not_required
@posting
def sign_in_link(request: HttpRequest, secret: str) -> HttpResponse:
    """Signs in by a one-time link. Only the button uses it up, so a chat program that fetches a preview does not."""
    link = find_link(secret)
    opens_demo = settings.DEMO and link is not None and link.user.role == Role.ADMIN
    if link and request.method == "POST":
        if redeem_link(link):
            start_session(request, link.user, "by one-time link")
            request.session[_CAME_BY_LINK] = True
            return redirect("password" if settings.PASSWORDS and not opens_demo else "overview")
        link = None
    context = {"link": link, "demo": opens_demo, "passwords": settings.PASSWORDS}
    return render(request, "accounts/link.html", context, status=200 if link else 404)


@posting
def sign_out(request: Request) -> HttpResponse:
    user = signed_in_user(request)
    if request.method != "POST":
        return redirect("overview")
    end_view_as(request)
    audit.record(request, "signed-out", actor=user)
    logout(request)
    return redirect("sign-in")


@sensitive_post_parameters()
@posting
def password(request: Request) -> HttpResponse:
    """Sets a password. It asks for the old one, unless the session came by a one-time link."""
    user = signed_in_user(request)
    if user.identity or not settings.PASSWORDS:
        raise Http404
    came_by_link = request.session.get(_CAME_BY_LINK, False)
    form = (SetPasswordForm if came_by_link else PasswordChangeForm)(user, sent(request))
    form.fields["new_password1"].help_text = "At least 10 characters, and not a common one."
    form.fields["new_password1"].widget.attrs["autofocus"] = came_by_link
    form.fields["new_password2"].label = "The same again"
    form.fields["new_password2"].help_text = ""
    if form.is_valid():
        update_session_auth_hash(request, form.save())
        request.session.pop(_CAME_BY_LINK, None)
        note_new_password(request, user)
        return done(request, "Your password is saved.", "overview")
    return render(request, "accounts/password.html", {"form": form, "came_by_link": came_by_link})
