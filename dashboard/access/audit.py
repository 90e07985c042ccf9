"""The record of sign-ins, grants, tokens, prices and exports."""

from datetime import timedelta

from django.conf import settings
from django.http import HttpRequest
from django.utils import timezone

from dashboard.models import AuditEntry
from integrations.cluster.errors import one_line

KEPT_DAYS = 400
ACTIONS = {
    "signed-in": "Signed in",
    "sign-in-failed": "Failed to sign in",
    "signed-out": "Signed out",
    "password-set": "Set a password",
    "link-made": "Made a sign-in link",
    "user-added": "Added a user",
    "user-changed": "Changed a user",
    "user-deleted": "Deleted a user",
    "granted": "Granted a namespace",
    "grant-removed": "Removed a grant",
    "token-made": "Made a token",
    "token-revoked": "Revoked a token",
    "token-used": "Used a token",
    "confirmed": "Confirmed access to a new namespace",
    "viewed-as": "Viewed as a tenant",
    "view-as-ended": "Stopped viewing as a tenant",
    "channel-added": "Added a notification channel",
    "channel-changed": "Changed a notification channel",
    "channel-removed": "Removed a notification channel",
    "price-set": "Set a price",
    "price-removed": "Removed a price",
    "budget-set": "Set a budget",
    "budget-removed": "Removed a budget",
    "acknowledged": "Acknowledged a finding or a hold",
    "acknowledgement-withdrawn": "Withdrew an acknowledgement",
    "cluster-set-aside": "Set a cluster aside",
    "cluster-continued": "Said that a cluster continues another",
    "exported": "Exported",
}


def address_of(request: HttpRequest) -> str:
    """Returns the client's IP address.

    Behind the TLS proxy that an https address implies, that is the last hop that the proxy names.
    """
    forwarded = request.headers.get("X-Forwarded-For", "") if settings.SECURE_PROXY_SSL_HEADER else ""
    last_hop = forwarded.rpartition(",")[2].strip()
    return str(last_hop or request.META.get("REMOTE_ADDR", ""))[:64]


def record(request: HttpRequest | None, action: str, detail: object = "", actor: object = "") -> None:
    """Adds an entry to the audit log. With no request, it was done on the server's command line."""
    AuditEntry.objects.create(
        action=action,
        actor=_without_nul(one_line(actor or _actor_of(request))),
        address=_without_nul(address_of(request)) if request else "",
        detail=_without_nul(one_line(detail, 1000)),
    )
    if action in ("signed-in", "token-used"):  # these come often enough to prune by
        AuditEntry.objects.filter(at__lt=timezone.now() - timedelta(days=KEPT_DAYS)).delete()


def _actor_of(request: HttpRequest | None) -> object:
    if not request:
        return "the command line"
    return getattr(request, "actor", "") or request.user


def _without_nul(text: str) -> str:
    """Removes NUL characters, which Postgres refuses in text."""
    return text.replace("\0", "")
