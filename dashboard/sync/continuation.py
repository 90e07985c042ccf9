"""Joins the history of a cluster to that of the one that was built in its place."""

from django.db import transaction
from django.db.models import Exists, F, OuterRef
from django.utils import timezone

from dashboard.access.places import follow_renaming
from dashboard.history.recorder import Additions
from dashboard.history.use.joining import join_use
from dashboard.models import (
    Budget,
    Cluster,
    Estimate,
    History,
    Interval,
    JobShape,
    KeptAnswer,
    Notice,
    PastJob,
    Price,
    QueueChange,
    StartRequest,
    Tenancy,
    TimelineEntry,
    Total,
)
from dashboard.records.periods import iso, moment
from integrations.activity import Activity
from integrations.cluster.errors import QueuesightError
from integrations.report import Report, Summary


def continue_cluster(old: Cluster, new: Cluster) -> None:
    """Gives the old cluster's history, prices, budgets and access to the new one, and forgets the old one."""
    with transaction.atomic():
        # Raising the lease's number keeps a poll that is under way from being stored.
        Cluster.objects.filter(pk=new.pk).update(lease_number=F("lease_number") + 1, lease_until=None)
        histories = History.objects.select_for_update()
        earlier = histories.filter(cluster=old).first()
        later = histories.filter(cluster=new).first()
        if reason := _reason_to_refuse(old, new, earlier, later):
            raise QueuesightError(reason)
        _join_tenancies(old, new, later.began if later else 0)
        if earlier and later:
            _end_history(old, earlier)
            _join_histories(earlier, later)
            join_use(old.pk, new.pk)
        _hand_over_notices(old, new)
        _hand_over_prices_and_budgets(old, new)
        KeptAnswer.objects.filter(cluster=old).update(cluster=new)
        follow_renaming(old.name, new.name)
        old.delete()


def _reason_to_refuse(old: Cluster, new: Cluster, earlier: History | None, later: History | None) -> str:
    """Why the new cluster cannot continue the old one, or "" if it can."""
    if old.pk == new.pk or (old.set_aside_at is None and not old.is_stale):
        return f"{old} is still read. Only a cluster that is no longer read can be continued."
    if later is None:
        return f"{new} has no history yet. Try again once it has been read."
    if earlier is None:
        return ""
    if earlier.simulated or later.simulated:
        return "The demo's history is simulated, so it is never joined to another."
    if earlier.through > later.began:
        return (
            f"{new} cannot continue {old}, since their histories overlap: {old} was read until "
            f"{iso(earlier.through)}, and {new} from {iso(later.began)}."
        )
    if later.exact_from > later.began:
        return f"It is too late: the first days of {new} are kept only as totals, which cannot be joined to others."
    return ""


def _hand_over_notices(old: Cluster, new: Cluster) -> None:
    """Moves notices and start requests to the new cluster, unless it has the same ones already."""
    same_notice = Notice.objects.filter(
        cluster=new, channel=OuterRef("channel"), event=OuterRef("event"), subject=OuterRef("subject")
    )
    Notice.objects.filter(cluster=old).exclude(Exists(same_notice)).update(cluster=new)
    same_request = StartRequest.objects.filter(cluster=new, job=OuterRef("job"), user=OuterRef("user"))
    StartRequest.objects.filter(cluster=old).exclude(Exists(same_request)).update(cluster=new)


def _hand_over_prices_and_budgets(old: Cluster, new: Cluster) -> None:
    """Moves them to the new cluster. Where it has its own for the same thing, and the same day, that one stays."""
    same_price = Price.objects.filter(
        cluster=new, flavor=OuterRef("flavor"), resource=OuterRef("resource"), start=OuterRef("start")
    )
    Price.objects.filter(cluster=old).exclude(Exists(same_price)).update(cluster=new)
    same_budget = Budget.objects.filter(
        cluster=new, team=OuterRef("team"), resource=OuterRef("resource"), currency=OuterRef("currency")
    )
    Budget.objects.filter(cluster=old).exclude(Exists(same_budget)).update(cluster=new)


def _end_history(old: Cluster, history: History) -> None:
    """Ends the old cluster's jobs and quota at its last poll, as a poll that found nothing there would."""
    last_changes = QueueChange.objects.filter(cluster=old, at=history.through)
    real_changes = list(last_changes.values_list("pk", flat=True))
    empty_report = Report(moment(history.through), Summary())
    activity = Activity(at=history.through, continuous=False, sighting_of=lambda _: None)
    Additions(old, empty_report, [activity], teams={}).write()
    last_changes.exclude(pk__in=real_changes).delete()  # nobody deleted the queues


def _join_histories(earlier: History, later: History) -> None:
    """Moves the earlier history's rows to the later one's cluster. Where both have a key, the later row stays."""
    # An hour, a day or a month may span both, so the later one's totals are rolled up again from its intervals.
    Total.objects.filter(cluster=later.cluster_id).delete()
    for keyed in (Interval, PastJob, JobShape):
        taken = keyed.objects.filter(cluster=later.cluster_id).values("key")
        keyed.objects.filter(cluster=earlier.cluster_id, key__in=taken).delete()
    for model in (Interval, PastJob, JobShape, Total, QueueChange, TimelineEntry, Estimate):
        model.objects.filter(cluster=earlier.cluster_id).update(cluster=later.cluster_id)
    later.began = earlier.began
    later.rolled_until = earlier.rolled_until
    later.exact_from = earlier.exact_from
    later.kept_from = earlier.kept_from
    later.save()


def _join_tenancies(old: Cluster, new: Cluster, rebuilt_at: int) -> None:
    """Carries each namespace and queue over. Although every uid is new, only another team label makes it a new one."""
    successors = {(tenancy.kind, tenancy.name): tenancy for tenancy in Tenancy.objects.filter(cluster=new)}
    for before in Tenancy.objects.filter(cluster=old):
        if before.deleted_at is None:
            before.uid = ""
        after = successors.get((before.kind, before.name))
        if after is None:  # it may be restored later
            before.cluster = new
            before.save()
            continue
        if not before.is_continued_by(after.uid, after.team):
            before.replaced_at = old.set_aside_at or timezone.now()
            before.history_from = rebuilt_at
        after.replaced_at = max(filter(None, (before.replaced_at, after.replaced_at)), default=None)
        after.history_from = max(before.history_from, after.history_from)
        after.save()
