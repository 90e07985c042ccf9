"""What the endpoints share: who may ask, and the replies to errors."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from ninja import NinjaAPI
from ninja.errors import ValidationError
from ninja.security import HttpBearer

from dashboard.access.middleware import Request, each_cluster
from dashboard.answers.errors import NotFoundError, NotReadError, OverloadError
from dashboard.api import schemas
from integrations.cluster.errors import QueuesightError

_STATUSES: dict[type, int] = {NotFoundError: 404, NotReadError: 503}  # any other error of ours is a 400


class Bearer(HttpBearer):
    """Declares the scheme in the OpenAPI description. The middleware has checked the token, and set the scope."""

    def __call__(self, request: HttpRequest) -> object:
        return self.authenticate(request, "")

    def authenticate(self, request: HttpRequest, token: str) -> object:
        return getattr(request, "scope", None)


class AdminBearer(Bearer):
    """Turns away all but admins, before the body is read."""

    def authenticate(self, request: HttpRequest, token: str) -> object:
        scope = getattr(request, "scope", None)
        if scope and not scope.is_admin:
            raise NotFoundError("This needs an admin's token, since its answer names every team's jobs.")
        return scope


class ReviewerBearer(Bearer):
    """Likewise, all but admins and reviewers."""

    def authenticate(self, request: HttpRequest, token: str) -> object:
        scope = getattr(request, "scope", None)
        if scope and not scope.sees_all_queues:
            raise NotFoundError("This needs an admin's or a reviewer's token, since its answer is about every team.")
        return scope


api = NinjaAPI(
    title="Queuesight",
    version="1",
    description="What the batch scheduler manages, and why each job waits. Read-only, within the token's scope.",
    auth=Bearer(),
    docs_url=None,  # its page loads scripts from a CDN
)


def responses(success: Any) -> dict[int, Any]:
    """The schema of each status that an endpoint can give."""
    # 414 comes from the web server, for a request line over 4,094 bytes.
    return {200: success, **dict.fromkeys((400, 401, 404, 429, 503), schemas.Problem), 414: None}


@api.exception_handler(ValidationError)
def _bad_filter(request: HttpRequest, error: ValidationError) -> HttpResponse:
    """Names the first filter or field that is wrong, in the words that the pages use."""
    problem = error.errors[0]
    source, *path = problem["loc"]
    # The path also has the name of the endpoint's argument, which means nothing to the caller.
    name = next((part for part in path if part not in ("wanted", "submission")), "body")
    what = "filter" if source == "query" else "field"
    return api.create_response(request, {"detail": f"The {what} “{name}” is wrong. {problem['msg']}."}, status=400)


@api.exception_handler(QueuesightError)
def _no_answer(request: HttpRequest, error: Exception) -> HttpResponse:
    """Turns an error into a JSON reply, with the status for its type."""
    return api.create_response(request, {"detail": str(error)}, status=_STATUSES.get(type(error), 400))


@api.exception_handler(OverloadError)
def _overloaded(request: HttpRequest, error: OverloadError) -> HttpResponse:
    response = api.create_response(request, {"detail": str(error)}, status=error.status)
    response["Retry-After"] = str(error.retry_seconds)
    return response


def require_one_cluster(request: Request) -> None:
    """Refuses to guess a cluster, since the same name may be another job in another one."""
    if len(each_cluster(request)) > 1:
        names = ", ".join(cluster.name for cluster in request.polled_clusters)
        raise QueuesightError(
            f"Say which cluster, by ending the server's address with /clusters/NAME. There are: {names}."
        )
