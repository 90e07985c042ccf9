"""Bearer tokens and one-time sign-in links. Each secret is shown once, and only its hash is kept."""

import hashlib
import secrets
from collections.abc import Sequence
from datetime import timedelta

from django.conf import settings
from django.contrib.auth.hashers import UNUSABLE_PASSWORD_PREFIX
from django.db import transaction
from django.db.models import QuerySet
from django.urls import reverse
from django.utils import timezone

from dashboard.access.scope import EVERYTHING, Scope
from dashboard.models import SignInLink, Token, User

LINK_LIFETIME = timedelta(hours=24)


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def create_token(*, admin: bool, namespaces: Sequence[str], lifetime: timedelta, name: str = "") -> str:
    secret = f"qs_{secrets.token_urlsafe(32)}"
    Token.objects.create(
        digest=_digest(secret),
        name=name,
        is_admin=admin,
        namespaces=sorted(set(namespaces)),
        expires_at=timezone.now() + lifetime,
    )
    return secret


def live_tokens() -> QuerySet[Token]:
    return Token.objects.filter(revoked_at=None, expires_at__gt=timezone.now())


def scope_of_token(secret: str) -> Scope | None:
    token = live_tokens().filter(digest=_digest(secret)).first()
    if token is None:
        return None
    return EVERYTHING if token.is_admin else Scope(frozenset(token.namespaces))


def scope_of_user(user: User) -> Scope:
    return EVERYTHING if user.is_admin else Scope()


def admin_exists() -> bool:
    """One who can sign in again, that is."""
    return (
        User.objects.filter(is_admin=True, is_active=True)
        .exclude(password__startswith=UNUSABLE_PASSWORD_PREFIX)
        .exists()
    )


def create_link(username: str = "admin") -> str:
    """Replaces any earlier link for the same person."""
    secret = secrets.token_urlsafe(32)
    SignInLink.objects.filter(username=username).delete()
    SignInLink.objects.create(username=username, digest=_digest(secret), expires_at=timezone.now() + LINK_LIFETIME)
    return f"{settings.PUBLIC_URL}{reverse('sign-in-link', args=[secret])}"


def find_link(secret: str) -> SignInLink | None:
    return SignInLink.objects.filter(digest=_digest(secret), expires_at__gt=timezone.now()).first()


@transaction.atomic
def redeem_link(link: SignInLink) -> User | None:
    """None if another request used the link first."""
    if not SignInLink.objects.filter(pk=link.pk).delete()[0]:
        return None
    user, created = User.objects.update_or_create(
        username=link.username, defaults={"is_admin": True, "is_active": True}
    )
    if created:
        user.set_unusable_password()
        user.save()
    return user
