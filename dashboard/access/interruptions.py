"""Answers a form that cannot be taken as things stand, since the session has changed since its page was served.

Nothing is done, and nothing that was entered is lost: the answer is a page that holds it, and can send it again.
"""

from urllib.parse import urlsplit

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.http import escape_leading_slashes, url_has_allowed_host_and_scheme
from django.views.csrf import csrf_failure

from dashboard.access.sealing import seal_typed

CSRF_FIELD = "csrfmiddlewaretoken"
END_VIEW_AS = "end-view-as"  # a field with which an admin sends a form as themselves
_SEALED_AS = {"url": "kept_url"}  # fields that no page may show, and those in which their forms take them sealed


def signed_out(request: HttpRequest) -> HttpResponse:
    """Asks for a sign-in that leads back to the form's page. The form's own address may take nothing but a POST."""
    if _can_be_held(request):
        return _held(request, "signed-out", 403)
    messages.info(request, "Your session had ended, so you are signed out. Nothing else was done.")
    return redirect_to_login(_page_of_form(request) or reverse("overview"))


def viewing_as(request: HttpRequest) -> HttpResponse:
    return _held(request, "viewing-as", 409)


def stale_form(request: HttpRequest, reason: str = "") -> HttpResponse:
    """Django's view for a failed CSRF check. A sign-in in another tab outdates the token of every open page."""
    match = request.resolver_match
    page = _page_of_form(request)
    if match is None or not page:
        return csrf_failure(request, reason)
    is_signed_in = request.user.is_authenticated
    if not is_signed_in and getattr(match.func, "login_required", True):
        return signed_out(request)
    if not reason.startswith("CSRF token"):  # the cookie or the origin is wrong, which sending it again would not mend
        return csrf_failure(request, reason)
    if _can_be_held(request):
        return _held(request, "stale", 403)
    if is_signed_in and match.url_name == "sign-in":
        messages.info(request, f"You had already signed in, as {request.user}, in another tab.")
    else:
        messages.warning(request, "That page was from before your latest sign-in, so nothing was done. Try again.")
    return redirect(page)


def _page_of_form(request: HttpRequest) -> str:
    """The path of the page that sent the form, or "" if that was not one of ours. No other site can claim to be."""
    referrer = request.headers.get("Referer", "")
    our_hosts = {request.get_host(), urlsplit(settings.PUBLIC_URL).netloc}
    if "://" not in referrer or not url_has_allowed_host_and_scheme(referrer, our_hosts):
        return ""
    return escape_leading_slashes(urlsplit(referrer)._replace(scheme="", netloc="").geturl())


def _entered(request: HttpRequest) -> list[tuple[str, str]]:
    fields = {name: values for name, values in request.POST.lists() if name not in (CSRF_FIELD, END_VIEW_AS)}
    for name, sealed_name in _SEALED_AS.items():
        if secret := request.POST.get(name):
            fields[sealed_name] = [seal_typed(secret)]
        fields.pop(name, None)
    return [(name, value) for name, values in fields.items() for value in values]


def _has_password(request: HttpRequest) -> bool:
    return any("password" in name for name in request.POST)


def _can_be_held(request: HttpRequest) -> bool:
    """Whether there is something to keep. Another site's form is never offered, and no page holds a password."""
    return bool(_page_of_form(request) and _entered(request)) and not _has_password(request)


def _held(request: HttpRequest, why: str, status: int) -> HttpResponse:
    context = {
        "why": why,
        "entered": [] if _has_password(request) else _entered(request),
        "lacks_file": bool(request.FILES),
        "back": _page_of_form(request) or reverse("overview"),
        "end_view_as": END_VIEW_AS,
    }
    return render(request, "accounts/held.html", context, status=status)
