"""OpenID Connect. allauth runs the protocol, and checks the ID token's audience, issuer and expiry."""

import logging
from collections.abc import Callable
from typing import Any

from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from allauth.socialaccount.providers.openid_connect import views as allauth_views
from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.hashers import make_password
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_GET

from dashboard.access import audit
from dashboard.access.credentials import digest, start_session
from dashboard.access.identity import Provider
from dashboard.models import User
from integrations.cluster.errors import one_line

_UNREACHABLE = "The identity provider does not answer, or not as OpenID Connect says. Try again later."

logger = logging.getLogger(__name__)


def _refusal(request: HttpRequest, problem: str, status: int = 401) -> HttpResponse:
    return render(
        request, "accounts/sso_failed.html", {"problem": problem, "contact": settings.ADMIN_CONTACT}, status=status
    )


class _RefusedError(Exception):
    pass


def _user_from(provider: Provider | None, data: dict[str, Any]) -> User:
    token, info = data.get("id_token"), data.get("userinfo", {})
    if not (provider and token) or str(token.get("iss")).rstrip("/") != provider.issuer.rstrip("/"):
        raise _RefusedError("The identity provider sent no ID token from the configured issuer.")
    if not token.get("sub") or info.get("sub", token["sub"]) != token["sub"]:
        raise _RefusedError("The identity provider's answers are about different people.")
    claims = {**info, **token}
    name, verified = claims.get(provider.username_claim), claims.get("email_verified") not in (False, "false")
    if not isinstance(name, str) or not name:
        raise _RefusedError(
            f"The identity provider sent no {provider.username_claim} claim. See QUEUESIGHT_OIDC_USERNAME_CLAIM."
        )
    if provider.username_claim == "email" and not verified:
        raise _RefusedError("Your email address is not verified at the identity provider.")
    # Providers put groups in the ID token, in the user info, or in both.
    listed = (source.get(provider.groups_claim, []) for source in (token, info))
    groups = {
        group for each in listed for group in (each if isinstance(each, list) else [each]) if isinstance(group, str)
    }
    values = {
        "identity": name,
        "provider_groups": sorted(groups),
        "email": str(claims.get("email", ""))[:254] if verified else "",
    }
    # The colon keeps it apart from every local username; the subject, unlike a name, is never given to another person.
    username = f"sso:{digest(f'''{provider.issuer.rstrip('/')} {token['sub']}''')}"
    user, _ = User.objects.update_or_create(
        username=username, defaults=values, create_defaults={**values, "password": make_password(None)}
    )
    if not user.is_active:
        raise _RefusedError(f"The account {name} has been switched off here.")
    return user


class Adapter(DefaultSocialAccountAdapter):  # type: ignore[misc]  # allauth does not export its annotations
    def pre_social_login(self, request: HttpRequest, sociallogin: Any) -> None:
        """Ends allauth's part here, before any of its sign-up or account linking."""
        try:
            user = _user_from(settings.PROVIDER, sociallogin.account.extra_data)
        except _RefusedError as error:
            audit.record(request, "sign-in-failed", error, "someone")
            raise ImmediateHttpResponse(_refusal(request, str(error))) from error
        start_session(request, user, f"by single sign-on, in the groups: {', '.join(user.provider_groups) or 'none'}")
        raise ImmediateHttpResponse(redirect(sociallogin.get_redirect_url(request) or "overview"))

    def on_authentication_error(
        self, request: HttpRequest, provider: Any, error: Any = None, exception: Any = None, extra_context: Any = None
    ) -> None:
        if "state" not in (extra_context or {}):
            raise ImmediateHttpResponse(
                _refusal(request, "This sign-in was started too long ago, or in another browser.")
            )
        if exception is None:
            problem = f"The identity provider refused: {one_line(request.GET.get('error', 'no reason given'), 80)}."
        elif isinstance(exception, OSError):
            problem = _UNREACHABLE
        elif str(exception) == "Invalid id_token":
            problem = (
                "The identity provider's token is not for this site, or has expired: "
                f"{one_line(exception.__cause__, 80)}."
            )
        else:
            problem = (
                "The identity provider did not accept this site's client ID or secret, or the sign-in has expired."
            )
        audit.record(request, "sign-in-failed", problem, "someone")
        raise ImmediateHttpResponse(_refusal(request, problem, 502 if problem == _UNREACHABLE else 401))


def _guarded(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    @login_not_required
    @require_GET
    def guarded(request: HttpRequest, provider_id: str) -> HttpResponse:
        if settings.PROVIDER is None:
            raise Http404
        try:
            return view(request, provider_id)
        except (OSError, KeyError, TypeError, ValueError, AttributeError) as error:  # allauth trusts discovery to work
            logger.warning("Single sign-on failed: %s: %s", type(error).__name__, one_line(error))
            return _refusal(request, _UNREACHABLE, 502)

    return guarded


start, callback = _guarded(allauth_views.login), _guarded(allauth_views.callback)
