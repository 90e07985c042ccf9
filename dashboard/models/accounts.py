"""People, their access and their credentials. Secrets are random, so they are stored as a plain SHA-256."""

from django.contrib.auth.models import AbstractUser
from django.db import models


class Role(models.TextChoices):
    """How much someone may see: their own namespaces, every queue's figures as well, or everything."""

    TENANT = "tenant"
    REVIEWER = "reviewer"
    ADMIN = "admin"


class User(AbstractUser):
    """A person, who signs in with a password or through the identity provider.

    One who comes through the provider is shown by `identity`, and has a username that no local user can have.
    """

    role = models.CharField(max_length=16, choices=Role.choices, default=Role.TENANT)  # a group may give a higher one
    identity = models.TextField(blank=True)
    provider_groups = models.JSONField(default=list)  # as of the last sign-in
    binding_name = models.TextField(default="", blank=True)  # their name in RoleBindings, at the last sign-in
    binding_claim = models.TextField(default="", blank=True)  # the claim that gave it, "none", or "" if unrecorded
    groups_left_out = models.BooleanField(default=False)  # by the provider, at the last sign-in

    def __str__(self) -> str:
        return self.identity or self.username


class Grant(models.Model):
    """One person's access to one namespace."""

    user = models.ForeignKey(User, on_delete=models.CASCADE)
    namespace = models.TextField()
    confirmed_at = models.DateTimeField(auto_now_add=True)  # a namespace made again after this stays closed

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "namespace"], name="grant_once")]

    def __str__(self) -> str:
        return self.namespace


class Token(models.Model):
    """A credential for the API.

    With a `user`, it sees whatever that person may see at the time. Without one, `role` and `namespaces` decide.
    """

    digest = models.CharField(max_length=64, unique=True)
    name = models.TextField(blank=True)
    user = models.ForeignKey(User, null=True, on_delete=models.CASCADE)
    role = models.CharField(max_length=16, choices=Role.choices, default=Role.TENANT)
    namespaces = models.JSONField(default=list)
    created_at = models.DateTimeField(auto_now_add=True)
    expires_at = models.DateTimeField()
    revoked_at = models.DateTimeField(null=True)
    confirmed_at = models.DateTimeField(auto_now_add=True)  # a namespace made again after this stays closed
    made_by = models.ForeignKey(User, null=True, on_delete=models.SET_NULL, related_name="tokens_made")
    deleted_maker = models.TextField(blank=True, default="", db_default="")  # their name, once `made_by` has gone
    used_at = models.DateTimeField(null=True)  # to within a minute

    def __str__(self) -> str:
        return f"token {self.pk} ({self.name})" if self.name else f"token {self.pk}"

    @property
    def origin(self) -> str:
        """Who made the token, in words."""
        if self.deleted_maker:
            return f"made by {self.deleted_maker}, who has been deleted"
        return f"made by {self.made_by}" if self.made_by else "made on the command line"

    @property
    def reach(self) -> str:
        """What the token may see, in words."""
        if self.user:
            return f"what the user {self.user} does"
        roles = [] if self.role == Role.TENANT else [self.role]
        return ", ".join([*roles, *self.namespaces])


class SignInLink(models.Model):
    """A one-time link that signs a person in without a password. Each person has at most one."""

    user = models.OneToOneField(User, on_delete=models.CASCADE)
    digest = models.CharField(max_length=64, unique=True)
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"link {self.pk}"


class FailedSignIn(models.Model):
    """One failed try at a password. They are counted to limit the guesses by username and by IP address."""

    username = models.CharField(max_length=150)
    address = models.CharField(max_length=64)
    at = models.DateTimeField(db_index=True)

    def __str__(self) -> str:
        return f"{self.username} from {self.address}"


class Submission(models.Model):
    """A form that is being acted on, or just was, so that a repeat of it is not. See access/repeats.py."""

    digest = models.CharField(max_length=64, unique=True)
    answer = models.TextField(blank=True)  # sealed. Empty until there is one
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"submission {self.pk}"


class AuditEntry(models.Model):
    """One line of the audit log. Names are kept as text, so that an entry outlives whoever it is about."""

    at = models.DateTimeField(auto_now_add=True, db_index=True)
    actor = models.TextField()
    address = models.CharField(max_length=64, blank=True)
    action = models.CharField(max_length=32)
    detail = models.TextField(blank=True)

    def __str__(self) -> str:
        return f"{self.actor}: {self.action}"
