"""The commands that work on the database alone."""

import re
import sys
from argparse import Namespace
from datetime import timedelta

from django.conf import settings
from django.core.exceptions import ValidationError
from django.utils import timezone

from dashboard.cli.database import migrated_database
from dashboard.cli.terminal import printable
from integrations.cluster.errors import QueuesightError

MAX_TOKEN_DAYS = 3650
_NAMESPACE = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")


def _warn_if_unused() -> None:
    from dashboard.models import Cluster

    if not Cluster.objects.exists():
        print(f"Note: no server has used the database for {settings.DATA_DIR} yet. Check --data-dir.", file=sys.stderr)


def token(arguments: Namespace) -> None:
    if wrong := [name for name in arguments.namespace or () if not _NAMESPACE.fullmatch(name)]:
        raise QueuesightError(f"{wrong[0]!r} is not a namespace's name. Repeat --namespace for each one.")
    if not 1 <= arguments.days <= MAX_TOKEN_DAYS:
        raise QueuesightError(f"--days must be from 1 to {MAX_TOKEN_DAYS}.")
    with migrated_database():
        from dashboard.access.credentials import create_token, live_tokens

        _warn_if_unused()
        if arguments.list:
            for each in live_tokens().order_by("pk"):
                sees = "everything" if each.is_admin else ",".join(each.namespaces)
                print(printable(f"{each.pk}\texpires {each.expires_at:%Y-%m-%d}\t{sees}\t{each.name}"))
        elif arguments.revoke is not None:
            if not live_tokens().filter(pk=arguments.revoke).update(revoked_at=timezone.now()):
                raise QueuesightError(f"There is no live token {arguments.revoke}. See queuesight token --list.")
            print(f"Revoked token {arguments.revoke}.")
        else:
            lifetime = timedelta(days=arguments.days)
            print(
                create_token(
                    admin=arguments.admin, namespaces=arguments.namespace or (), lifetime=lifetime, name=arguments.name
                )
            )


def link(arguments: Namespace) -> None:
    with migrated_database():
        from dashboard.access.credentials import create_link
        from dashboard.models import User

        try:
            User._meta.get_field("username").clean(arguments.username, None)
        except ValidationError as error:
            raise QueuesightError(f"--username: {error.messages[0]}") from error
        _warn_if_unused()
        print(create_link(arguments.username))


def migrate(_: Namespace) -> None:
    with migrated_database():
        print("The database is up to date.")
