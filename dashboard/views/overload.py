"""Where requests meet the fair share of the model: counting them, giving turns, and turning one away."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any

from django.http import HttpRequest, HttpResponse, HttpResponseBase

from dashboard.access.middleware import Request
from dashboard.answers.errors import OverloadError
from dashboard.answers.fair_share import fair_share
from dashboard.links.addresses import Handler
from dashboard.views.page import page


def counting_middleware(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponseBase:
        with fair_share.request():
            return get_response(request)

    return middleware


def model_turn(request: Request) -> AbstractContextManager[None]:
    return fair_share.turn(request.caller, request.cluster.name)


def overloaded_page(request: Request, template: str, context: Mapping[str, Any], error: OverloadError) -> HttpResponse:
    """The page with the reason in place of its answer, and with whatever was typed into it."""
    response = page(request, template, {**context, "problem": str(error)}, error.status)
    response["Retry-After"] = str(error.retry_seconds)
    return response
