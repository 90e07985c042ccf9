"""What an admin decides when a name passes on: to a rebuilt cluster, or to a namespace that was made again."""

from typing import Any

from django import forms
from django.conf import settings
from django.http import HttpResponse
from django.urls import reverse

from dashboard.access import audit
from dashboard.access.confirmations import Unconfirmed, confirm, unconfirmed
from dashboard.access.credentials import revoke_token
from dashboard.access.middleware import Request
from dashboard.links.addresses import in_cluster, root_of
from dashboard.models import Cluster, Grant, History, Token
from dashboard.sync.continuation import continue_cluster
from dashboard.views.guards import signed_in_admin
from dashboard.views.page import page
from dashboard.views.posting import done, form_page, not_done, posting, sent
from integrations.cluster.errors import QueuesightError


class ContinuationForm(forms.Form):
    """Names a cluster that is read now, and an earlier one that it continues."""

    def __init__(self, data: Any, known: list[Cluster]) -> None:
        super().__init__(data)
        present = [cluster for cluster in known if cluster.is_polled]
        earlier = [cluster for cluster in known if not cluster.is_polled]
        self.fields["new"] = _cluster_field("The cluster", present)
        self.fields["old"] = _cluster_field("continues", earlier)
        self.fields["understood"] = forms.BooleanField(label="I know that this cannot be undone")
        self.has_earlier = bool(earlier)

    def clean_new(self) -> Cluster:
        new: Cluster = self.cleaned_data["new"]
        if not new.pk:
            raise forms.ValidationError("It has not been read yet.")
        return new


def _cluster_field(label: str, clusters: list[Cluster]) -> forms.Field:
    by_name = {cluster.name: cluster for cluster in clusters}
    return forms.TypedChoiceField(
        label=label,
        choices=[(name, name) for name in by_name],
        coerce=by_name.get,
        error_messages={"invalid_choice": "%(value)s cannot be chosen. It may just have been given another name."},
    )


@posting
def clusters(request: Request) -> HttpResponse:
    """Lists the stored clusters, and lets a rebuilt one continue the old one's history and grants."""
    signed_in_admin(request)
    known = Cluster.all_known()
    form = ContinuationForm(sent(request), known)
    if form.is_valid():
        try:
            return _continue(request, form.cleaned_data["old"], form.cleaned_data["new"])
        except QueuesightError as error:
            form.add_error(None, str(error))
    histories = {history.cluster_id: history for history in History.objects.defer("levels")}
    rows = [(cluster, root_of(cluster.name), histories.get(cluster.pk)) for cluster in known]
    return form_page(request, "admin/clusters.html", {"rows": rows, "form": form})


def _continue(request: Request, old: Cluster, new: Cluster) -> HttpResponse:
    """Gives the history and grants of the old cluster to the new one, and audits that."""
    continue_cluster(old, new)
    audit.record(request, "cluster-continued", f"{new} continues {old}")
    return done(request, f"{new} now continues {old}.", in_cluster(new.name, reverse("identities")))


@posting
def confirmations(request: Request) -> HttpResponse:
    """Lists the access that was given before its namespace was made again, for an admin to confirm or remove."""
    signed_in_admin(request)
    waiting = unconfirmed()
    if request.method != "POST":
        return page(request, "admin/confirmations.html", {"waiting": waiting, "team_label": settings.TEAM_LABEL})
    chosen = next((access for access in waiting if access.key == request.POST.get("key")), None)
    if chosen is None:
        words = "That has changed since this page was loaded, so nothing was done. Look again."
        return not_done(request, words, "confirmations")
    _confirm_or_remove(request, chosen)
    return done(request, f"{'Confirmed' if 'confirm' in request.POST else 'Withdrew'} {chosen.title}.", "confirmations")


def _confirm_or_remove(request: Request, chosen: Unconfirmed) -> None:
    holder = chosen.holder
    if "confirm" in request.POST:
        confirm(request, chosen)
    elif isinstance(holder, Token):
        revoke_token(request, holder)
    elif isinstance(holder, Grant):
        holder.delete()
        audit.record(request, "grant-removed", f"{holder.namespace} from {holder.user}")
