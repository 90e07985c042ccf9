"""Changes to an account. A role changes only here, on someone's say-so, and always in the audit log."""

from django.conf import settings
from django.contrib.auth import SESSION_KEY
from django.contrib.auth.hashers import UNUSABLE_PASSWORD_PREFIX
from django.contrib.auth.password_validation import validate_password
from django.contrib.sessions.models import Session
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Q
from django.http import HttpRequest

from dashboard.access import audit, lockout
from dashboard.access.credentials import create_link, revoke_token, unrevoked_tokens
from dashboard.models import Role, SignInLink, StartRequest, User
from integrations.cluster.errors import QueuesightError

FIRST_ADMIN = "admin"


def add_admin(username: str) -> User:
    user = User.objects.create_user(username, role=Role.ADMIN)
    audit.record(None, "user-added", f"{user}, as {user.role}")
    return user


def namesake_of(name: str) -> User | None:
    """Finds someone whose username, provider's name or email address is this name, in any case."""
    for pk, *names in User.objects.values_list("pk", "username", "identity", "email"):  # SQLite folds only ASCII
        if name.casefold() in map(str.casefold, names):
            return User.objects.get(pk=pk)
    return None


def user_named(username: str) -> User | None:
    """Finds a user in any case. Of two from before that was refused, such as tina and Tina, it takes the exact one."""
    alike = list(User.objects.filter(username__iexact=username))
    if len(alike) == 1:
        return alike[0]
    return next((user for user in alike if user.username == username), None)


@transaction.atomic
def change_user(request: HttpRequest | None, user: User, role: str, *, is_active: bool) -> None:
    """Sets a person's role, and switches them on or off.

    Switching someone on again brings back nothing that they had while they were off, or before.
    """
    if not (is_active and user.is_active):
        _end_access(request, user)
    user.role = role
    user.is_active = is_active
    user.save(update_fields=["role", "is_active"])
    audit.record(request, "user-changed", f"{user}: {role}, {'active' if is_active else 'switched off'}")


@transaction.atomic
def delete_user(request: HttpRequest | None, user: User) -> None:
    """Deletes a person, with their grants and own tokens. The tokens that they made for a service go on."""
    _end_access(request, user)
    user.tokens_made.update(deleted_maker=str(user))
    audit.record(request, "user-deleted", user)
    user.delete()


def _end_access(request: HttpRequest | None, user: User) -> None:
    """Deletes a person's sessions, sign-in link and requests for notices, and revokes their tokens."""
    for session in Session.objects.iterator():
        if session.get_decoded().get(SESSION_KEY) == str(user.pk):
            session.delete()
    SignInLink.objects.filter(user=user).delete()
    StartRequest.objects.filter(user=user).delete()
    for token in unrevoked_tokens().filter(user=user):
        revoke_token(request, token)


def note_new_password(request: HttpRequest | None, user: User) -> None:
    """Audits a new password, and forgets the guesses at the old one and any link that was made to reset it."""
    lockout.forget_failures(user)
    SignInLink.objects.filter(user=user).delete()
    audit.record(request, "password-set", user)


def admin_exists() -> bool:
    """Whether there is an admin who can sign in again, by password or through the identity provider."""
    if settings.PROVIDER and settings.PROVIDER.admin_groups:
        return True
    nobody = Q(pk__in=[])
    by_password = ~Q(password__startswith=UNUSABLE_PASSWORD_PREFIX) if settings.PASSWORDS else nobody
    by_provider = ~Q(identity="") if settings.PROVIDER else nobody
    return User.objects.filter(by_password | by_provider, role=Role.ADMIN, is_active=True).exists()


def admit_first_admin() -> str | None:
    """While there is no admin, gives the first one the configured password, or else returns a one-time link.

    If someone has demoted the first admin or switched them off, that stands, and this does neither.
    """
    if admin_exists():
        return None
    user = user_named(FIRST_ADMIN)
    if user and not (user.is_active and user.role == Role.ADMIN):
        return None
    if not (settings.FIRST_ADMIN_PASSWORD and settings.PASSWORDS):
        return create_link(None, user or add_admin(FIRST_ADMIN))
    try:
        validate_password(settings.FIRST_ADMIN_PASSWORD)
    except ValidationError as error:
        raise QueuesightError(f"QUEUESIGHT_ADMIN_PASSWORD: {error.messages[0]}") from error
    user = user or add_admin(FIRST_ADMIN)
    user.set_password(settings.FIRST_ADMIN_PASSWORD)
    user.save()
    note_new_password(None, user)
    return None
