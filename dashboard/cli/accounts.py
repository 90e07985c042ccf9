"""`queuesight token` and `link`."""

import sys
from argparse import Namespace

from django.conf import settings
from django.core.exceptions import ValidationError

from dashboard.cli.database import migrated_database
from dashboard.cli.terminal import printable
from integrations.cluster.errors import QueuesightError

MAX_TOKEN_DAYS = 3650


def _warn_if_unused() -> None:
    """Warns if no server has used this database, which suggests a wrong --data-dir."""
    from dashboard.models import Cluster

    if not Cluster.objects.exists():
        print(f"Note: no server has used the database for {settings.DATA_DIR} yet. Check --data-dir.", file=sys.stderr)


def _warn_if_no_cluster_is_named(place: str) -> None:
    """Warns of a namespace alone where there are several clusters. The server's flags may say which is meant."""
    from dashboard.models import Cluster

    names = list(Cluster.objects.order_by("name").values_list("name", flat=True))
    if "/" not in place and len(names) > 1 and settings.CLUSTER_NAME not in names:
        advice = f"Unless the server's --cluster-name says which, write it like {names[0]}/{place}."
        print(printable(f"Note: there are several clusters, and {place} names none. {advice}"), file=sys.stderr)


def token(arguments: Namespace) -> None:
    """Runs `queuesight token`, which makes a token, revokes one or lists them."""
    if not 1 <= arguments.days <= MAX_TOKEN_DAYS:
        raise QueuesightError(f"--days must be from 1 to {MAX_TOKEN_DAYS}.")
    with migrated_database():
        _warn_if_unused()
        if arguments.list:
            _list_tokens()
        elif arguments.revoke is not None:
            _revoke_token(arguments.revoke)
        else:
            _print_new_token(arguments)


def _list_tokens() -> None:
    from dashboard.access.credentials import live_tokens

    for live in live_tokens():
        expiry = f"expires {live.expires_at:%Y-%m-%d}"
        last_use = f"last used {live.used_at:%Y-%m-%d %H:%M}" if live.used_at else "no use seen"
        columns = (str(live.pk), expiry, live.reach, live.name, last_use, live.origin)
        print(printable("\t".join(columns)))


def _revoke_token(number: int) -> None:
    from dashboard.access.credentials import live_tokens, revoke_token

    live = live_tokens().filter(pk=number).first()
    if live is None:
        raise QueuesightError(f"There is no live token {number}. See queuesight token --list.")
    revoke_token(None, live)
    print(f"Revoked token {number}.")


def _print_new_token(arguments: Namespace) -> None:
    from dashboard.access.credentials import create_token
    from dashboard.access.grants import why_not_grantable
    from dashboard.access.namespaces import missing_among, missing_words

    namespaces = arguments.namespace or ()
    for namespace in namespaces:
        if fault := why_not_grantable(namespace):
            raise QueuesightError(f"--namespace: {fault}")
        _warn_if_no_cluster_is_named(namespace)
    for namespace in missing_among(namespaces):
        print(printable(f"Note: {missing_words(namespace)}"), file=sys.stderr)
    role = "tenant"
    if arguments.admin:
        role = "admin"
    elif arguments.reviewer:
        role = "reviewer"
    print(create_token(None, arguments.days, arguments.name, role=role, namespaces=namespaces))


def link(arguments: Namespace) -> None:
    """Runs `queuesight link`, which prints a one-time sign-in link. An unknown user is added as an admin."""
    with migrated_database():
        from dashboard.access.accounts import add_admin, change_user, namesake_of
        from dashboard.access.credentials import create_link
        from dashboard.models import Role, User

        try:
            User._meta.get_field("username").clean(arguments.username, None)
        except ValidationError as error:
            raise QueuesightError(f"--username: {error.messages[0]}") from error
        _warn_if_unused()
        user = User.objects.filter(username=arguments.username).first()
        if user is None:
            if namesake := namesake_of(arguments.username):
                how = "signs in through the identity provider" if namesake.identity else "is written that way"
                raise QueuesightError(f"{namesake} {how}. To make a new admin, choose another --username.")
            user = add_admin(arguments.username)
            print(f"Note: there was no user {user}, so this link is for a new admin.", file=sys.stderr)
        is_admin = user.is_active and user.role == Role.ADMIN
        if arguments.make_admin and not is_admin:
            change_user(None, user, Role.ADMIN, is_active=True)
        elif not user.is_active:
            raise QueuesightError(f"{user} is switched off. Add --make-admin to switch them on, as an admin.")
        elif not is_admin:
            print(f"Note: {user} is a {user.role}, and stays one. --make-admin would change that.", file=sys.stderr)
        print(create_link(None, user))
