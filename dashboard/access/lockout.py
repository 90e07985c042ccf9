"""Limits the guesses at a password, for each username and from each address."""

from datetime import timedelta

from django.utils import timezone

from dashboard.models import FailedSignIn, User

WINDOW_MINUTES = 15
FAILURES_PER_USERNAME = 10
FAILURES_PER_ADDRESS = 50


def allows_attempt(username: str, address: str) -> bool:
    """Records an attempt as a failure, unless there have been too many already.

    It is counted before the password is checked, so that guesses sent at once cannot all slip under the limit.
    """
    FailedSignIn.objects.filter(at__lt=timezone.now() - timedelta(minutes=WINDOW_MINUTES)).delete()
    attempt = FailedSignIn.objects.create(username=username, address=address, at=timezone.now())
    by_name = FailedSignIn.objects.filter(username=username)
    by_address = FailedSignIn.objects.filter(address=address)
    if by_name.count() > FAILURES_PER_USERNAME or by_address.count() > FAILURES_PER_ADDRESS:
        attempt.delete()
        return False
    return True


def forget_failures(user: User) -> None:
    FailedSignIn.objects.filter(username=user.username).delete()
