"""Users and their grants; and viewing as a tenant."""

from django import forms as django_forms
from django.conf import settings
from django.db.models import Q
from django.http import HttpResponse
from django.shortcuts import redirect

from dashboard.access import audit, forms
from dashboard.access.accounts import change_user, delete_user
from dashboard.access.cautions import cautions
from dashboard.access.confirmations import confirm, unconfirmed
from dashboard.access.credentials import create_link, live_tokens
from dashboard.access.grants import rights_of
from dashboard.access.membership import role_of
from dashboard.access.middleware import VIEW_AS, Request, end_view_as
from dashboard.access.namespaces import missing_among
from dashboard.models import Grant, User
from dashboard.views.filter_bar import FilterBar, search_box
from dashboard.views.guards import signed_in_admin, signed_in_user
from dashboard.views.page import filters_of, page, paginate, reading
from dashboard.views.posting import done, form_page, not_done, posting, showing_once
from integrations.units import listing

PAGE_SIZE = 50
# Two forms on one page both have a field for namespaces, so one has other ids.
_VIEW_AS_IDS = "view-as-%s"


class UserFilter(django_forms.Form):
    q = django_forms.CharField(required=False, max_length=200)


@reading
def users(request: Request) -> HttpResponse:
    signed_in_admin(request)
    return _users_page(request)


def _users_page(request: Request, **refused: django_forms.Form) -> HttpResponse:
    wanted = filters_of(request, UserFilter)
    matching = User.objects.filter(Q(identity__icontains=wanted["q"]) | Q(identity="", username__icontains=wanted["q"]))
    shown = paginate(request, matching.order_by("identity", "username").prefetch_related("grant_set"), PAGE_SIZE)
    context = {
        "page": shown,
        "rows": [(user, role_of(user)) for user in shown],
        "filters": FilterBar(request, wanted, q=search_box("Part of a name", 200)),
        "passwords": settings.PASSWORDS,
        "conventions": settings.CONVENTIONS,
        "cautions": cautions(),
        "new_user_form": forms.NewUserForm(),
        "view_as_form": forms.NamespacesForm(auto_id=_VIEW_AS_IDS),
    }
    return form_page(request, "admin/users.html", context | refused)


@posting
def add_user(request: Request) -> HttpResponse:
    """Adds a local user, and shows the one-time link with which they set a password."""
    signed_in_admin(request)
    if request.method != "POST":
        return _users_page(request)
    if not settings.PASSWORDS:
        return not_done(request, "Passwords are switched off, so local users could not sign in.", "users")
    form = forms.NewUserForm(request.POST)
    if not form.is_valid():
        return _users_page(request, new_user_form=form)
    user = User.objects.create_user(form.cleaned_data["username"], role=form.cleaned_data["role"])
    audit.record(request, "user-added", f"{user}, as {user.role}")
    _grant(request, user, form.cleaned_data["namespaces"])
    return showing_once(request, create_link(request, user), done(request, f"Added {user}.", "user", user.pk))


def _no_such_user(request: Request) -> HttpResponse:
    return not_done(request, "There is no such user. They may have been deleted.", "users")


@posting
def user(request: Request, pk: int) -> HttpResponse:
    """Shows one user. The page has several forms, which are told apart by their fields."""
    admin = signed_in_admin(request)
    user = User.objects.filter(pk=pk).first()
    if user is None:
        return _no_such_user(request)
    if request.method != "POST":
        return _user_page(request, user)
    if "link" in request.POST and settings.PASSWORDS and not user.identity:
        return _make_link(request, user)
    if "remove" in request.POST:
        return _remove_grant(request, user)
    if "namespaces" in request.POST:
        return _add_grants(request, user)
    return _change_role(request, user, admin)


def _user_page(request: Request, user: User, **refused: django_forms.Form) -> HttpResponse:
    rights = rights_of(user)
    context = {
        "shown": user,
        "role": rights.role,
        "access": rights.access,
        "outdated": rights.outdated,
        "missing": missing_among([access.place for access in rights.access if access.source == "grant"]),
        "passwords": settings.PASSWORDS,
        "tokens": live_tokens().filter(Q(user=user) | Q(made_by=user)),
        "grant_form": forms.NamespacesForm(),
        "role_form": forms.UserForm(initial={"role": user.role, "is_active": user.is_active}),
    }
    return form_page(request, "admin/user.html", context | refused)


def _make_link(request: Request, user: User) -> HttpResponse:
    if not user.is_active:
        return not_done(request, "This account is switched off. Switch it on first.", "user", user.pk)
    return showing_once(request, create_link(request, user), redirect("user", user.pk))


def _remove_grant(request: Request, user: User) -> HttpResponse:
    for grant in user.grant_set.all():
        if grant.namespace == request.POST["remove"]:
            grant.delete()
            audit.record(request, "grant-removed", f"{grant.namespace} from {user}")
            return done(request, f"Removed the grant of {grant.namespace}.", "user", user.pk)
    return not_done(request, "That grant had already been removed.", "user", user.pk)


def _add_grants(request: Request, user: User) -> HttpResponse:
    form = forms.NamespacesForm(request.POST)
    if not form.is_valid():
        return _user_page(request, user, grant_form=form)
    _grant(request, user, form.cleaned_data["namespaces"])
    return done(request, f"Granted {listing(form.cleaned_data['namespaces'])}.", "user", user.pk)


def _grant(request: Request, user: User, namespaces: list[str]) -> None:
    """Gives the user each namespace, and audits that. A grant that waits for an admin is confirmed."""
    for namespace in namespaces:
        grant, is_new = Grant.objects.get_or_create(user=user, namespace=namespace)
        if is_new:
            audit.record(request, "granted", f"{namespace} to {user}")
        for pending in unconfirmed():
            if pending.holder == grant:  # to grant it again is to confirm it
                confirm(request, pending)


def _change_role(request: Request, user: User, admin: User) -> HttpResponse:
    form = forms.UserForm(request.POST)
    if user == admin:
        form.add_error("role", "Another admin must change your own role, so that nobody locks themselves out.")
    if not form.is_valid():
        return _user_page(request, user, role_form=form)
    change_user(request, user, form.cleaned_data["role"], is_active=form.cleaned_data["is_active"])
    return done(request, f"Saved the account of {user}.", "user", user.pk)


@posting
def delete(request: Request, pk: int) -> HttpResponse:
    """Says what would go with a user, and on a POST deletes them."""
    admin = signed_in_admin(request)
    user = User.objects.filter(pk=pk).first()
    if user is None:
        return _no_such_user(request)
    if user == admin:
        return not_done(request, "Another admin must delete you, so that nobody locks themselves out.", "user", pk)
    if request.method == "POST":
        delete_user(request, user)
        return done(request, f"Deleted {user}.", "users")
    context = {
        "shown": user,
        "grants": user.grant_set.count(),
        "own_tokens": live_tokens().filter(user=user).count(),
        "service_tokens": live_tokens().filter(user=None, made_by=user).count(),
    }
    return page(request, "admin/delete_user.html", context)


@posting
def view_as(request: Request) -> HttpResponse:
    """Makes an admin's session see what a certain user sees, or a tenant of some namespaces."""
    signed_in_admin(request)
    if request.method != "POST":
        return _users_page(request)
    if request.POST.get("user", "").isdecimal():
        user = User.objects.filter(pk=request.POST["user"][:18]).first()  # more digits could overflow the column
        if user is None:
            return _no_such_user(request)
        request.session[VIEW_AS] = {"user": user.pk}
        whom = str(user)
    else:
        form = forms.NamespacesForm(request.POST, auto_id=_VIEW_AS_IDS)
        if not form.is_valid():
            return _users_page(request, view_as_form=form)
        request.session[VIEW_AS] = {"namespaces": form.cleaned_data["namespaces"]}
        whom = ", ".join(form.cleaned_data["namespaces"])
    audit.record(request, "viewed-as", whom)
    return redirect("overview")


@posting
def stop_viewing(request: Request) -> HttpResponse:
    signed_in_user(request)  # the scope is still the tenant's
    if request.method == "POST":
        end_view_as(request)
    return redirect("overview")
