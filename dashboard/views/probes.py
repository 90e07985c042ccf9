"""/healthz and /readyz. They answer before the host check, since a kubelet calls a pod by its address."""

import logging
from collections.abc import Callable

from django.conf import settings
from django.db import Error
from django.http import HttpRequest, HttpResponse, HttpResponseBase

from dashboard.models import Cluster

Handler = Callable[[HttpRequest], HttpResponseBase]


def probe_middleware(get_response: Handler) -> Handler:
    def middleware(request: HttpRequest) -> HttpResponseBase:
        if request.path_info == "/healthz":
            return _plain("ok")
        return _readiness() if request.path_info == "/readyz" else get_response(request)

    return middleware


def _readiness() -> HttpResponse:
    try:
        polled = Cluster.objects.filter(name=settings.CLUSTER_NAME, polled_at__isnull=False).exists()
    except Error:
        return _plain("the database does not answer", 503)
    return _plain("ok") if polled else _plain("no poll is stored yet", 503)


def _plain(text: str, status: int = 200) -> HttpResponse:
    return HttpResponse(f"{text}\n", "text/plain", status, headers={"Cache-Control": "no-store"})


def _is_news(record: logging.LogRecord) -> bool:
    return getattr(getattr(record, "request", None), "path_info", "") != "/readyz"


logging.getLogger("django.request").addFilter(_is_news)  # not being ready yet is no error
