"""Checks on who is asking. Each answers with a 404, so that a refusal does not show that a page exists."""

from django.http import Http404

from dashboard.access.middleware import Request
from dashboard.models import User


def require_admin(request: Request) -> None:
    if not request.scope.is_admin:
        raise Http404


def require_reviewer(request: Request) -> None:
    """An admin will do too."""
    if not request.scope.sees_all_queues:
        raise Http404


def signed_in_user(request: Request) -> User:
    """The person who has the session. A token only reads, so it opens no page that changes an account."""
    if not isinstance(request.user, User):
        raise Http404
    return request.user


def signed_in_admin(request: Request) -> User:
    require_admin(request)
    return signed_in_user(request)
