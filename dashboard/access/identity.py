"""The identity provider's settings, from the environment."""

from dataclasses import dataclass
from typing import Any

from dashboard import environment
from integrations.cluster.errors import QueuesightError

PROVIDER_ID = "oidc"


@dataclass(frozen=True)
class Provider:
    issuer: str
    client_id: str
    client_secret: str = ""
    name: str = "single sign-on"
    scopes: tuple[str, ...] = ("openid", "profile", "email")
    username_claim: str = "email"
    groups_claim: str = "groups"
    admin_groups: tuple[str, ...] = ()
    reviewer_groups: tuple[str, ...] = ()
    # What the API server puts before these names in RoleBindings.
    user_prefix: str = ""
    group_prefix: str = ""

    def for_allauth(self) -> dict[str, Any]:
        options = {"server_url": self.issuer.rstrip("/"), "scope": list(self.scopes), "oauth_pkce_enabled": True}
        app = {"provider_id": PROVIDER_ID, "name": self.name, "client_id": self.client_id, "secret": self.client_secret}
        return {"openid_connect": {"APPS": [{**app, "settings": options}]}}


def configured_provider() -> Provider | None:
    """Each field is QUEUESIGHT_OIDC_ and its name. Lists are separated by commas."""
    given: dict[str, Any] = {}
    for name in Provider.__dataclass_fields__:
        if text := environment.text(f"QUEUESIGHT_OIDC_{name.upper()}"):
            items = text.replace(" ", ",").split(",") if name == "scopes" else text.split(",")
            given[name] = (
                tuple(filter(None, map(str.strip, items))) if name == "scopes" or name.endswith("_groups") else text
            )
    if not given:
        return None
    for name in ("issuer", "client_id"):
        if name not in given:
            raise QueuesightError(f"QUEUESIGHT_OIDC_{name.upper()} must be set for single sign-on.")
    issuer = environment.web_address("QUEUESIGHT_OIDC_ISSUER", given["issuer"], "https://id.example.com")
    # The ID token is trusted for having come straight from the provider, which takes TLS.
    if issuer.scheme != "https" and issuer.hostname not in ("127.0.0.1", "localhost", "::1"):
        raise QueuesightError(f"QUEUESIGHT_OIDC_ISSUER must be an https address, not {given['issuer']!r}.")
    if "openid" not in given.get("scopes", ("openid",)):
        raise QueuesightError("QUEUESIGHT_OIDC_SCOPES must include openid.")
    return Provider(**given)
