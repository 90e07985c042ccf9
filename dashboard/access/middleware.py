"""Gives each request its scope, and turns away those that have none. A view is closed unless it says otherwise."""

import logging
from collections.abc import Callable
from copy import copy
from typing import Any

from django.conf import settings
from django.contrib.auth.models import AnonymousUser
from django.contrib.auth.views import redirect_to_login
from django.db import InterfaceError, OperationalError
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase, JsonResponse
from django.urls import set_script_prefix
from django.utils.cache import add_never_cache_headers, patch_vary_headers
from django_htmx.http import HttpResponseClientRedirect
from django_htmx.middleware import HtmxDetails

from dashboard.access import audit, interruptions
from dashboard.access.credentials import use_token
from dashboard.access.grants import Access, Rights, rights_of, rights_of_token
from dashboard.access.throttle import Throttle
from dashboard.links.addresses import CLUSTER_IN_PATH, root_of
from dashboard.models import Cluster, Role, User
from dashboard.records.scope import Scope
from integrations.cluster.errors import one_line

VIEW_AS = "view_as"  # in an admin's session: the user or the namespaces whose view they have taken
# By the names of their URLs, the forms that may be sent in that view. Any other would act for the admin unawares.
_SENT_WHILE_VIEWING = ("check", "stop-viewing", "sign-out")

logger = logging.getLogger(__name__)


class Request(HttpRequest):
    """A request as a view behind sign-in receives it, with the viewer's rights, cluster and scope."""

    htmx: HtmxDetails
    rights: Rights
    clusters: list[Cluster]  # all that the viewer may see. One that was set aside is opened only by its name
    polled_clusters: list[Cluster]  # without those that were removed from the configuration
    awaits_reading: bool  # the viewer sees nothing until a cluster has been read again
    names_cluster: bool  # its address or its query says which cluster it is about
    cluster: Cluster
    scope: Scope  # in that cluster
    actor: str  # for the audit log
    caller: str  # whose share of the model it uses. One person's tokens share one, as do tokens with the same reach
    viewing_as: str  # whose view an admin has taken
    csrf_processing_done: bool


class AccessMiddleware:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponseBase]) -> None:
        self._get_response = get_response
        self._throttle = Throttle()

    def __call__(self, request: Request) -> HttpResponseBase:
        if bearer(request) is not None:
            # A browser never sends a token by itself, so there is nothing to forge; and no session lends it powers.
            request.csrf_processing_done = True
            request.user = AnonymousUser()
        response = self._get_response(request)
        add_never_cache_headers(response)
        patch_vary_headers(response, ["HX-Request"])
        return response

    def process_view(self, request: Request, view: Callable[..., Any], *_: Any) -> HttpResponseBase | None:
        try:
            return self._admit(request, view)
        except (OperationalError, InterfaceError) as error:
            return database_down(request, error)

    def process_exception(self, request: Request, error: Exception) -> HttpResponse | None:
        return database_down(request, error) if isinstance(error, OperationalError | InterfaceError) else None

    def _admit(self, request: Request, view: Callable[..., Any]) -> HttpResponseBase | None:
        """Returns the response that turns the request away, or None if the view may answer it."""
        secret = bearer(request)
        request.viewing_as = ""
        if not getattr(view, "login_required", True):
            return unauthorised(request, "A token cannot be used here.") if secret is not None else None
        refusal = _identify_by_session(request) if secret is None else _identify_by_token(request, secret)
        if refusal is not None:
            return refusal
        if not self._throttle.allows(request.actor):
            text = f"Too many requests: the limit is {settings.REQUESTS_PER_MINUTE:,} a minute. Try again in a moment."
            return _refusal(request, text, 429, {"Retry-After": "1"})
        return _admit_to_cluster(request)


def _identify_by_token(request: Request, secret: str) -> HttpResponseBase | None:
    """Gives the request its token's rights, or returns a refusal."""
    token = use_token(request, secret)
    if token is None:
        return unauthorised(request, "The token is wrong, expired or revoked. Make another on your account page.")
    request.rights = rights_of_token(token)
    request.actor = f"{token.user}, by {token}" if token.user else str(token)
    request.caller = f"user {token.user.pk}" if token.user else f"tokens for {token.reach}"
    return None


def _identify_by_session(request: Request) -> HttpResponseBase | None:
    """Gives the request the rights of whoever is signed in, or returns a response that asks them to."""
    if not isinstance(request.user, User):
        return _ask_to_sign_in(request)
    request.rights = rights_of(request.user)
    request.actor = str(request.user)
    request.caller = f"user {request.user.pk}"
    if request.rights.role == Role.ADMIN and VIEW_AS in request.session:
        return _take_borrowed_view(request)
    return None


def _take_borrowed_view(request: Request) -> HttpResponseBase | None:
    """Gives an admin's request the view that they have chosen. A form is held back, unless it ends that view."""
    rights, request.viewing_as = _borrowed_view(request)
    is_form = request.method == "POST" and not request.path_info.startswith("/api/")
    if is_form and interruptions.END_VIEW_AS in request.POST:
        end_view_as(request)
        return None
    if is_form and request.resolver_match and request.resolver_match.url_name not in _SENT_WHILE_VIEWING:
        return interruptions.viewing_as(request)
    request.rights = rights
    return None


def viewed_user(request: Request) -> User | None:
    """The user whose view an admin has taken. None if it is that of some namespaces."""
    return User.objects.filter(pk=request.session[VIEW_AS].get("user")).first()


def end_view_as(request: Request) -> None:
    """Gives an admin their own view back, if they had taken someone else's."""
    if request.session.pop(VIEW_AS, None) is not None:
        audit.record(request, "view-as-ended", request.viewing_as)
    request.viewing_as = ""


def _borrowed_view(request: Request) -> tuple[Rights, str]:
    """Returns the rights that an admin has chosen to view the site with, and whose they are."""
    if user := viewed_user(request):
        return rights_of(user), str(user)
    namespaces = request.session[VIEW_AS].get("namespaces", [])
    rights = Rights(Role.TENANT, [Access(place) for place in namespaces])
    return rights, f"a tenant of {', '.join(namespaces) or 'no namespace'}"


def _admit_to_cluster(request: Request) -> HttpResponseBase | None:
    """Gives the request its cluster and its scope there, or refuses it."""
    is_chosen = _choose_cluster(request)
    if request.awaits_reading and request.path_info.startswith(("/api/", "/export/")):
        text = "Your access was given while the cluster could not be read. It opens once the cluster has been."
        return _refusal(request, text, 503, {"Retry-After": str(settings.POLL_SECONDS)})
    if is_chosen:
        return None
    if request.path_info.startswith("/api/"):
        return _refusal(request, "You can see no cluster of that name.", 404, {})
    raise Http404


def _choose_cluster(request: Request) -> bool:
    """Chooses the cluster that the address names, or else the first that the viewer may see.

    Returns False if the address names one that they may not see.
    """
    known = Cluster.all_known()
    visible = [cluster for cluster in known if request.rights.sees(cluster)]
    _list_clusters(request, known, visible)
    name = request.GET.get("cluster") or request.META.get(CLUSTER_IN_PATH)
    request.names_cluster = bool(name)
    if name:
        chosen = next((cluster for cluster in visible if cluster.name == name), None)
        if chosen is None:
            return False
        request.cluster = chosen
    elif not request.clusters and len(settings.CLUSTERS) > 1:
        request.cluster = Cluster()  # not even a name is theirs to see
    request.scope = request.rights.scope(request.cluster)
    set_script_prefix(root_of(request.cluster.name))
    return True


def _list_clusters(request: Request, known: list[Cluster], visible: list[Cluster]) -> None:
    """Notes on the request which clusters its viewer may see, and takes the first as its own for now."""
    request.awaits_reading = not visible and any(map(request.rights.awaits_reading_of, known))
    request.clusters = [cluster for cluster in visible if cluster.is_polled or not cluster.set_aside_at]
    request.polled_clusters = [cluster for cluster in request.clusters if cluster.is_polled]
    request.cluster = (request.polled_clusters or request.clusters or known)[0]


def each_cluster(request: Request, otherwise: list[Cluster] | None = None) -> list[Request]:
    """Returns the request as it is for each cluster that it asks about: the one that it names, or all that are polled.

    If `otherwise` is given, it is for those clusters instead, whatever the request names.
    """
    if otherwise is not None:
        clusters = otherwise
    elif request.names_cluster:
        return [request]
    else:
        clusters = request.polled_clusters or [request.cluster]
    return [_copy_for(cluster, request) for cluster in clusters]


def _copy_for(cluster: Cluster, request: Request) -> Request:
    """Returns a copy of the request that has this cluster, and the viewer's scope there."""
    copied = copy(request)
    copied.cluster = cluster
    copied.scope = request.rights.scope(cluster)
    return copied


def bearer(request: HttpRequest) -> str | None:
    """Returns the secret in the Authorization header, or None if the request has no bearer token."""
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else None


def _refusal(request: HttpRequest, text: str, status: int, headers: dict[str, str]) -> HttpResponse:
    if request.path_info.startswith("/api/"):
        return JsonResponse({"detail": text}, status=status, headers=headers)
    return HttpResponse(f"{text}\n", "text/plain; charset=utf-8", status, headers=headers)


def unauthorised(request: HttpRequest, text: str) -> HttpResponse:
    return _refusal(request, text, 401, {"WWW-Authenticate": "Bearer"})


def database_down(request: HttpRequest, error: Exception) -> HttpResponse:
    """Logs a failure of the database, and returns a 503."""
    logger.warning("The database failed: %s", one_line(error))
    return _refusal(request, "The database does not answer. Try again in a moment.", 503, {"Retry-After": "5"})


def _ask_to_sign_in(request: Request) -> HttpResponseBase:
    if request.htmx:  # a redirect would be followed silently, and the sign-in form swapped into the page
        return HttpResponseClientRedirect(redirect_to_login(request.htmx.current_url_abs_path or "/").url, status=401)
    by_script = request.path_info.startswith("/export/") and "text/html" not in request.headers.get("Accept", "")
    if by_script or request.path_info.startswith("/api/"):
        return unauthorised(request, "Send a token, as: Authorization: Bearer TOKEN")
    if request.method == "POST":
        return interruptions.signed_out(request)
    return redirect_to_login(request.get_full_path())
