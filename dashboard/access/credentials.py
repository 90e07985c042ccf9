"""Bearer tokens, one-time sign-in links and sessions. Each secret is shown once, and only its hash is kept."""

import hashlib
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta

from django.conf import settings
from django.contrib.auth import login
from django.db import DatabaseError, connection, transaction
from django.db.models import Q, QuerySet
from django.http import HttpRequest
from django.urls import reverse
from django.utils import timezone

from dashboard.access import audit, lockout
from dashboard.links.addresses import absolute
from dashboard.models import Role, SignInLink, Token, User

LINK_LIFETIME = timedelta(hours=24)
USE_NOTED_EVERY = timedelta(minutes=1)


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def create_token(
    request: HttpRequest | None,
    days: int,
    name: str = "",
    *,
    user: User | None = None,
    role: str = Role.TENANT,
    namespaces: Sequence[str] = (),
) -> str:
    """Makes a token, and returns its secret. With a user it has their rights; otherwise its role and namespaces."""
    secret = f"qs_{secrets.token_urlsafe(32)}"
    token = Token.objects.create(
        digest=digest(secret),
        name=name,
        user=user,
        role=role,
        namespaces=sorted(set(namespaces)),
        expires_at=timezone.now() + timedelta(days=days),
        made_by=request.user if request and isinstance(request.user, User) else None,
    )
    audit.record(request, "token-made", f"{token}: {token.reach}")
    return secret


def unrevoked_tokens() -> QuerySet[Token]:
    """Returns the tokens that have neither been revoked nor expired, newest first."""
    tokens = Token.objects.filter(revoked_at=None, expires_at__gt=timezone.now())
    return tokens.select_related("user", "made_by").order_by("-pk")


def live_tokens() -> QuerySet[Token]:
    """Returns the tokens that can be used: unrevoked, and not of someone who is switched off."""
    return unrevoked_tokens().filter(Q(user=None) | Q(user__is_active=True))


def revoke_token(request: HttpRequest | None, token: Token) -> None:
    token.revoked_at = timezone.now()
    token.save(update_fields=["revoked_at"])
    audit.record(request, "token-revoked", f"{token}: {token.reach}")


def use_token(request: HttpRequest, secret: str) -> Token | None:
    """Returns the live token that has this secret. Its use is noted, and once a day goes into the audit log."""
    token = live_tokens().filter(digest=digest(secret)).first()
    if token is None:
        return None
    now = timezone.now()
    if token.used_at is None or abs(now - token.used_at) >= USE_NOTED_EVERY:
        with suppress(DatabaseError), _without_waiting(), transaction.atomic():  # a full disk must not stop reading
            _note_use(request, token, now)
    return token


def _note_use(request: HttpRequest, token: Token, now: datetime) -> None:
    is_first_to_note = Token.objects.filter(pk=token.pk, used_at=token.used_at).update(used_at=now)
    if is_first_to_note and (token.used_at is None or token.used_at.date() != now.date()):
        audit.record(request, "token-used", f"{token}: {token.reach}", token.user or token)


@contextmanager
def _without_waiting() -> Iterator[None]:
    """Makes a write give up soon if the database is busy.

    SQLite has one writer at a time, and a large poll takes seconds to store. A later request can note the use.
    """
    if connection.vendor != "sqlite":
        yield
        return
    with connection.cursor() as cursor:
        [usual_timeout] = cursor.execute("PRAGMA busy_timeout").fetchone()
        cursor.execute("PRAGMA busy_timeout = 250")
        try:
            yield
        finally:
            cursor.execute(f"PRAGMA busy_timeout = {int(usual_timeout)}")


def start_session(request: HttpRequest, user: User, how: str) -> None:
    login(request, user)
    ends_at = timezone.now() + timedelta(seconds=settings.SESSION_COOKIE_AGE)
    request.session.set_expiry(ends_at)  # use does not extend it
    request.session.clear_expired()  # Django leaves that to a cron job
    audit.record(request, "signed-in", how, user)


def create_link(request: HttpRequest | None, user: User) -> str:
    """Returns the address of a new one-time sign-in link, which replaces any earlier one for the same person."""
    secret = secrets.token_urlsafe(32)
    SignInLink.objects.update_or_create(
        user=user, defaults={"digest": digest(secret), "expires_at": timezone.now() + LINK_LIFETIME}
    )
    lockout.forget_failures(user)
    audit.record(request, "link-made", user)
    return absolute(reverse("sign-in-link", args=[secret]))


def find_link(secret: str) -> SignInLink | None:
    return SignInLink.objects.filter(digest=digest(secret), expires_at__gt=timezone.now(), user__is_active=True).first()


def redeem_link(link: SignInLink) -> bool:
    """Uses the link up. Returns False if another request used it first."""
    deleted, _ = SignInLink.objects.filter(pk=link.pk, digest=link.digest).delete()
    return bool(deleted)
