"""What the pages with forms share. A POST that is taken ends in a redirect, so a reload repeats nothing.

One that is refused shows its form again, as it was sent. access/repeats.py and access/interruptions.py see to a
double click and to a session that has changed.
"""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.contrib.messages.storage.cookie import CookieStorage
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect, QueryDict
from django.shortcuts import resolve_url
from django.views.decorators.http import require_http_methods

from dashboard.access.middleware import Request
from dashboard.access.sealing import seal, unseal
from dashboard.views.page import page

SECRET_COOKIE = "queuesight_shown_once"  # noqa: S105
_SECRET_LIFETIME = timedelta(minutes=1)

# A GET is answered even where there is only a button, since a sign-in or the address bar can lead there.
posting = require_http_methods(["GET", "HEAD", "POST"])


class MessageStorage(CookieStorage):
    """Carries what came of a form to the next page. In a cookie, so that the GET writes nothing."""

    cookie_name = "queuesight_messages"


def sent(request: HttpRequest) -> QueryDict | None:
    """What a form is to be bound to."""
    return request.POST if request.method == "POST" else None


def done(request: HttpRequest, words: str, to: str, *args: Any) -> HttpResponseRedirect:
    """Leads to a page, by its URL's name or its path, which says what was done."""
    messages.success(request, words)
    return HttpResponseRedirect(resolve_url(to, *args))


def not_done(request: HttpRequest, words: str, to: str, *args: Any) -> HttpResponseRedirect:
    """Leads to a page that says why a button did nothing. A form with fields is shown again instead."""
    messages.error(request, words)
    return HttpResponseRedirect(resolve_url(to, *args))


def showing_once(request: HttpRequest, secret: str, response: HttpResponseRedirect) -> HttpResponseRedirect:
    """Hands a new token or link to the page that a redirect leads to, sealed for that page and this session."""
    response.set_cookie(
        SECRET_COOKIE,
        seal(secret, f"{request.session.session_key} {response.url}"),
        max_age=_SECRET_LIFETIME,
        path=response.url,
        secure=settings.SESSION_COOKIE_SECURE,
        httponly=True,
        samesite="Strict",
    )
    return response


def form_page(request: Request, template: str, context: Mapping[str, Any]) -> HttpResponse:
    """Renders a page that has a form, with the `secret` that was handed to it, if any."""
    if request.method == "POST":
        return page(request, template, context, 400)
    sealed = request.COOKIES.get(SECRET_COOKIE, "")
    secret = unseal(sealed, f"{request.session.session_key} {request.path}", _SECRET_LIFETIME)
    response = page(request, template, {**context, "secret": secret, "url": settings.PUBLIC_URL})
    if sealed:
        response.delete_cookie(SECRET_COOKIE, request.path)
    return response
