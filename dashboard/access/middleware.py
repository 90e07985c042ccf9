"""Gives each request its scope, and turns away those that have none. A view is closed unless it says otherwise."""

from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.contrib.auth.models import AnonymousUser
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse, HttpResponseBase, JsonResponse
from django.utils.cache import add_never_cache_headers, patch_vary_headers
from django_htmx.http import HttpResponseClientRedirect
from django_htmx.middleware import HtmxDetails

from dashboard.access.credentials import find_token, scope_of_token
from dashboard.access.grants import scope_for, scope_of_user
from dashboard.access.scope import Scope
from dashboard.models import Cluster, Role, User

VIEW_AS = "view_as"


class Request(HttpRequest):
    """What a view behind sign-in receives."""

    htmx: HtmxDetails
    scope: Scope
    cluster: Cluster
    actor: str  # for the audit log
    viewing_as: str  # whose view an admin has taken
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
        secret, request.viewing_as = _bearer(request), ""
        if not getattr(view, "login_required", True):
            return _unauthorised(request, "A token cannot be used here.") if secret is not None else None
        if secret is not None:
            token = find_token(secret)
            if token is None:
                return _unauthorised(
                    request, "The token is wrong, expired or revoked. Make another on your account page."
                )
            request.scope, request.actor = (
                scope_of_token(token),
                f"{token.user}, by {token}" if token.user else str(token),
            )
        elif isinstance(request.user, User):
            request.scope, request.actor = scope_of_user(request.user), str(request.user)
            if request.scope.is_admin and VIEW_AS in request.session:
                request.scope, request.viewing_as = _borrowed_view(request.session[VIEW_AS])
        else:
            return _ask_to_sign_in(request)
        stored = Cluster.objects.defer("doubts").filter(name=settings.CLUSTER_NAME).first()
        request.cluster = stored or Cluster(name=settings.CLUSTER_NAME)
        return None


def _borrowed_view(choice: dict[str, Any]) -> tuple[Scope, str]:
    user = User.objects.filter(pk=choice["user"]).first() if "user" in choice else None
    if user:
        return scope_of_user(user), str(user)
    namespaces = choice.get("namespaces", [])
    return scope_for(Role.TENANT, namespaces), f"a tenant of {', '.join(namespaces) or 'no namespace'}"


def _bearer(request: HttpRequest) -> str | None:
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else None


def _unauthorised(request: HttpRequest, text: str) -> HttpResponse:
    challenge = {"WWW-Authenticate": "Bearer"}
    if request.path_info.startswith("/api/"):
        return JsonResponse({"detail": text}, status=401, headers=challenge)
    return HttpResponse(f"{text}\n", "text/plain; charset=utf-8", 401, headers=challenge)


def _ask_to_sign_in(request: Request) -> HttpResponseBase:
    if request.htmx:  # a redirect would be followed silently, and the sign-in form swapped into the page
        return HttpResponseClientRedirect(redirect_to_login(request.htmx.current_url_abs_path or "/").url, status=401)
    by_script = request.path_info.startswith("/export/") and "text/html" not in request.headers.get("Accept", "")
    if by_script or request.path_info.startswith("/api/"):
        return _unauthorised(request, "Send a token, as: Authorization: Bearer TOKEN")
    return redirect_to_login(request.get_full_path())
