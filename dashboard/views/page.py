"""What every page shares: its frame, and filters that come from the URL."""

from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from django import forms
from django.conf import settings
from django.core.paginator import Page, Paginator
from django.db.models import Model, QuerySet
from django.http import Http404, HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.template.loader import render_to_string
from django.views.decorators.http import require_safe

from dashboard.access.confirmations import unconfirmed
from dashboard.access.middleware import Request
from dashboard.answers.errors import BadFilterError, NotFoundError
from dashboard.answers.filters import Filters, checked_filters
from dashboard.answers.name_links import name_links
from dashboard.views.markup import finished
from dashboard.views.navigation import same_page_in
from dashboard.wording.names import Name, collected_so_far, collecting

Params = ParamSpec("Params")
ResponseT = TypeVar("ResponseT", bound=HttpResponseBase)
RowT = TypeVar("RowT", bound=Model)
View = Callable[Concatenate[Request, Params], HttpResponseBase]


def reading(view: View[Params]) -> View[Params]:
    """Decorates a view that only answers GET. A wrong filter becomes a 400 that names it, and a refusal a 404."""

    @wraps(view)
    def wrapper(request: Request, /, *args: Params.args, **kwargs: Params.kwargs) -> HttpResponseBase:
        try:
            return view(request, *args, **kwargs)
        except NotFoundError as error:
            raise Http404 from error
        except BadFilterError as error:
            if request.accepts("text/html") and not request.path_info.startswith("/export/"):
                return render(request, "400.html", {"problem": str(error)}, status=400)
            return HttpResponse(f"{error}\n", "text/plain; charset=utf-8", 400)

    return require_safe(wrapper)


def naming(view: Callable[Params, ResponseT]) -> Callable[Params, ResponseT]:
    """Decorates a view whose page sets names apart. Whatever it words must go into `page`, and nowhere else."""
    return collecting()(view)


def filters_of(request: Request, form_class: type[forms.Form]) -> dict[str, Any]:
    """Checks the query string with a form, and returns its values."""
    return checked_filters(form_class, request.GET)


def is_filtered(wanted: Filters) -> bool:
    return any(value for name, value in wanted.items() if name != "sort")


def paginate(request: Request, items: Any, size: int) -> Page[Any]:
    """The part of a list or a queryset that the query string asks for."""
    return Paginator(items, size).get_page(request.GET.get("page"))


def paginate_large(request: Request, rows: QuerySet[RowT], size: int, most: int | None = None) -> Page[RowT]:
    """Like `paginate`, but reads whole only the rows that are shown: to sort thousands of records takes seconds."""
    all_keys = rows.values_list("pk", flat=True)
    if request.GET.get("q"):  # a search reads every row, so it is made once, and not again for the count
        paginator: Paginator[Any] = Paginator(list(all_keys[:most]), size)
    else:
        paginator = Paginator(all_keys, size)
        paginator.count = rows.order_by()[:most].count()
    shown = paginator.get_page(request.GET.get("page"))
    keys = list(shown.object_list)
    rows_by_key = rows.model._default_manager.in_bulk(keys)
    shown.object_list = [rows_by_key[key] for key in keys if key in rows_by_key]
    return shown


def page(request: Request, template: str, context: Mapping[str, Any], status: int = 200) -> HttpResponse:
    """Renders a template with what every page needs. The context's `tab` may name the page to mark as current."""
    tab = context.get("tab", "")
    can_be_asked_again = request.method != "POST" and status == 200
    shared = {
        "layout": "page.html" if can_be_asked_again else "static.html",
        "cluster": request.cluster,
        "clusters": [(cluster.name, same_page_in(cluster.name, request, tab)) for cluster in request.clusters],
        "site_root": settings.PATH_PREFIX,
        "scope": request.scope,
        "admin": request.scope.is_admin,
        "demo": settings.DEMO,
        "passwords_wanted": settings.PASSWORDS and not settings.DEMO,
        "history_days": settings.HISTORY_DAYS,
        "unconfirmed": unconfirmed if request.scope.is_admin else (),  # called only by a page that shows it
        "contact": settings.ADMIN_CONTACT,
        # Until there is something to show, look again soon.
        "refresh_seconds": max(5, settings.POLL_SECONDS) if request.cluster.polled_at else 2,
    }
    html = render_to_string(template, {**shared, **context}, request)
    collected = collected_so_far()
    shown = {part for part in collected.split(html) if isinstance(part, Name)}
    links = name_links(shown, request.scope, request.cluster) if shown else {}
    to_other_pages = {name: path for name, path in links.items() if path != request.path}
    return HttpResponse(finished(html, collected, to_other_pages), status=status)


def layout_of_part(request: Request) -> str:
    """The layout of what is both a page and a part that htmx loads into another page."""
    return "bare.html" if request.htmx and request.htmx.target != "live" else "page.html"


def no_namespace(request: Request) -> HttpResponse:
    return page(request, "no_namespace.html", {})
