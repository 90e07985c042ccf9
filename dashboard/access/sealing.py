"""Encrypts a value for a short time, under a key made of the secret key and a `context`, such as a session's."""

import json
from base64 import urlsafe_b64encode
from datetime import timedelta
from typing import Any

from cryptography.fernet import Fernet, InvalidToken
from django.utils.crypto import salted_hmac

_TYPED_SECRET_LIFETIME = timedelta(days=1)


def seal(value: Any, context: str) -> str:
    return _cipher(context).encrypt(json.dumps(value).encode()).decode()


def unseal(sealed: str, context: str, lifetime: timedelta) -> Any:
    """Returns the value, or None if it is too old or was sealed under another key."""
    try:
        return json.loads(_cipher(context).decrypt(sealed.encode(), int(lifetime.total_seconds())))
    except InvalidToken:
        return None


def seal_typed(secret: str) -> str:
    """Lets a page carry a secret that was typed into its form, without showing it."""
    return seal(secret, "typed")


def unseal_typed(sealed: str) -> str:
    return str(unseal(sealed, "typed", _TYPED_SECRET_LIFETIME) or "")


def _cipher(context: str) -> Fernet:
    key = salted_hmac("queuesight sealing", context, algorithm="sha256").digest()
    return Fernet(urlsafe_b64encode(key))
