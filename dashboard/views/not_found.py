"""The answer for an address that has nothing, or nothing that the viewer may see. It never says which."""

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render

_ABOUT_A_JOB = ("job", "advice", "tell-me")  # by the names of their URLs


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    if f"{request.path_info}/".startswith("/api/"):
        return JsonResponse({"detail": "There is nothing at this address."}, status=404)
    route = request.resolver_match.url_name if request.resolver_match else None
    return render(request, "404.html", {"is_about_a_job": route in _ABOUT_A_JOB}, status=404)
