"""Makes a form that is sent twice, as by a double click, act once. The repeat gets the first one's redirect.

The browser throws the first answer away, with the cookies that signed it in or carry a new token. So they are kept
for a moment, sealed with what was sent. That includes the CSRF token, whose mask is random for each page that is
served and is stored nowhere, so the database alone opens nothing.
"""

import json
import time
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse, HttpResponseBase, HttpResponseRedirect
from django.utils import timezone
from django.utils.cache import add_never_cache_headers
from django.utils.crypto import salted_hmac

from dashboard.access.interruptions import CSRF_FIELD
from dashboard.access.middleware import database_down
from dashboard.access.sealing import seal, unseal
from dashboard.links.addresses import Handler
from dashboard.models import Submission

REPEAT_WITHIN = timedelta(seconds=30)
LONGEST_WORK = timedelta(minutes=2)  # after which the process that had a form is taken to have died
_PAUSE_SECONDS = 0.05


def repeat_middleware(get_response: Handler) -> Handler:
    """It stands outside the session and the CSRF check, whose cookies the first answer may have replaced."""

    def middleware(request: HttpRequest) -> HttpResponseBase:
        if not _is_form(request):
            return get_response(request)
        try:
            return _answer_once(request, get_response)
        except (OperationalError, InterfaceError) as error:
            return database_down(request, error)

    return middleware


def _is_form(request: HttpRequest) -> bool:
    if request.method != "POST" or request.path_info.startswith("/api/"):
        return False
    return settings.CSRF_COOKIE_NAME in request.COOKIES and CSRF_FIELD in request.POST


def _answer_once(request: HttpRequest, get_response: Handler) -> HttpResponseBase:
    sent = _all_that_was_sent(request)
    digest = salted_hmac("queuesight submission", sent, algorithm="sha256").hexdigest()
    while True:
        Submission.objects.filter(expires_at__lt=timezone.now()).delete()
        defaults = {"expires_at": timezone.now() + LONGEST_WORK}
        submission, is_first = Submission.objects.get_or_create(digest=digest, defaults=defaults)
        row = Submission.objects.filter(pk=submission.pk)
        if is_first:
            break
        while row.filter(answer="", expires_at__gt=timezone.now()).exists():
            time.sleep(_PAUSE_SECONDS)
        answer = unseal(row.values_list("answer", flat=True).first() or "", sent, REPEAT_WITHIN)
        # Another browser must not be handed the session: a forged form could sign a person in as someone else.
        if answer and _browser_of(request.COOKIES) in answer["browser"]:
            return _redirect_of(answer)
        row.delete()
    response = get_response(request)
    if isinstance(response, HttpResponseRedirect):
        row.update(answer=seal(_answer_of(request, response), sent), expires_at=timezone.now() + REPEAT_WITHIN)
    else:  # a form that is shown again has changed nothing
        row.delete()
    return response


def _all_that_was_sent(request: HttpRequest) -> str:
    fields = dict(request.POST.lists())
    fields[CSRF_FIELD] = fields[CSRF_FIELD][:1]  # the page's own. static/controls.js adds the cookie's
    files = [(file.name, file.size) for _, chosen in request.FILES.lists() for file in chosen]
    return json.dumps([request.get_full_path(), fields, files])


def _browser_of(cookies: dict[str, str]) -> list[str]:
    return [cookies.get(name, "") for name in (settings.CSRF_COOKIE_NAME, settings.SESSION_COOKIE_NAME)]


def _answer_of(request: HttpRequest, response: HttpResponseRedirect) -> dict[str, Any]:
    """The redirect, and the browser as it is with and without the redirect's cookies."""
    set_now = {name: cookie.value for name, cookie in response.cookies.items()}
    return {
        "address": response.url,
        "cookies": [cookie.OutputString() for cookie in response.cookies.values()],
        "browser": [_browser_of(request.COOKIES), _browser_of(request.COOKIES | set_now)],
    }


def _redirect_of(answer: dict[str, Any]) -> HttpResponse:
    response = HttpResponseRedirect(answer["address"])
    for cookie in answer["cookies"]:
        response.cookies.load(cookie)
    add_never_cache_headers(response)
    return response
