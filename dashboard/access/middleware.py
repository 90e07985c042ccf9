"""Gives each request its scope, and turns away those that have none. A view is closed unless it says otherwise."""

from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.contrib.auth.models import AnonymousUser
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.utils.cache import add_never_cache_headers, patch_vary_headers
from django_htmx.http import HttpResponseClientRedirect
from django_htmx.middleware import HtmxDetails

from dashboard.access.credentials import scope_of_token, scope_of_user
from dashboard.access.scope import Scope
from dashboard.models import Cluster, User


class Request(HttpRequest):
    """What a view behind sign-in receives."""

    htmx: HtmxDetails
    scope: Scope
    cluster: Cluster
    csrf_processing_done: bool


class AccessMiddleware:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponseBase]) -> None:
        self._get_response = get_response

    def __call__(self, request: Request) -> HttpResponseBase:
        if _bearer(request) is not None:
            # A browser never sends a token by itself, so there is nothing to forge; and no session lends it powers.
            request.csrf_processing_done, request.user = True, AnonymousUser()
        response = self._get_response(request)
        add_never_cache_headers(response)
        patch_vary_headers(response, ["HX-Request"])
        return response

    def process_view(self, request: Request, view: Callable[..., Any], *_: Any) -> HttpResponseBase | None:
        secret = _bearer(request)
        if not getattr(view, "login_required", True):
            return _unauthorised("A token cannot be used here.") if secret is not None else None
        if secret is not None:
            scope = scope_of_token(secret)
            if scope is None:
                return _unauthorised("The token is wrong, expired or revoked. Make another with: queuesight token")
        elif isinstance(request.user, User):
            scope = scope_of_user(request.user)
        else:
            return _ask_to_sign_in(request)
        request.scope = scope
        stored = Cluster.objects.defer("doubts").filter(name=settings.CLUSTER_NAME).first()
        request.cluster = stored or Cluster(name=settings.CLUSTER_NAME)
        return None


def _bearer(request: HttpRequest) -> str | None:
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else None


def _unauthorised(text: str) -> HttpResponse:
    return HttpResponse(f"{text}\n", "text/plain; charset=utf-8", 401, headers={"WWW-Authenticate": "Bearer"})


def _ask_to_sign_in(request: Request) -> HttpResponseBase:
    if request.htmx:  # a redirect would be followed silently, and the sign-in form swapped into the page
        shown = urlsplit(request.htmx.current_url_abs_path or "/")
        return HttpResponseClientRedirect(redirect_to_login(shown.geturl()).url, status=401)
    if request.path.startswith("/export/") and "text/html" not in request.headers.get("Accept", ""):
        return _unauthorised("Send a token, as: Authorization: Bearer TOKEN")
    return redirect_to_login(request.get_full_path())
