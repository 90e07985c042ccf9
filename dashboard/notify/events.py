"""Finds what each channel should hear, in its own scope, and puts what is new in the outbox."""

from collections.abc import Callable, Collection, Iterable, Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import Q, QuerySet
from django.urls import reverse
from django.utils import timezone

from dashboard import models
from dashboard.access.grants import rights_of_channel
from dashboard.concerns.acknowledged import acknowledged_now, ended
from dashboard.history.recorder import jobs_read_at
from dashboard.links.jobs import job_url, ref_url
from dashboard.models import Acknowledgement, Channel, Cluster, Notice
from dashboard.models.bulk import batches, storable
from dashboard.multikueue.copies import managers_of
from dashboard.notify import digest, idle
from dashboard.notify.budgets import budget_notices
from dashboard.records.concerns import Acknowledged
from dashboard.records.job_history import JobHistory
from dashboard.records.lines import Lines
from dashboard.records.periods import DAY
from dashboard.records.scope import Scope
from dashboard.wording.causes import summary
from dashboard.wording.concerns import concern_words, return_words
from dashboard.wording.findings import worded_finding
from integrations.activity import epoch
from integrations.report import Ref
from integrations.units import duration

# The events that are found in what is stored. `_Finder.find` looks for each.
FOUND_EVENTS = {
    "owner": "A job needs its owner",
    "slow": "A job has waited too long",
    "preempted": "A job was preempted",
    idle.EVENT: "A job holds quota for idle GPUs",
    "finding": "A new finding",
    "budget": "A team is over its budget, or heading over it",
}
EVENTS = {**FOUND_EVENTS, digest.EVENT: "A week has ended, for a digest of it"}  # what a channel may subscribe to
# What comes back within this time is the same event, so that a flapping one is not told again and again.
QUIET = timedelta(hours=1)


class _Draft(NamedTuple):
    """The words of one notice."""

    subject: str
    text: str
    path: str  # of the page that it links to


class _Occurrences(NamedTuple):
    """The present cases of one event. Wording is costly, so it is done on demand, for the new ones alone."""

    subjects: Collection[str]  # each names one case, and is the same at every poll
    drafts_for: Callable[[list[str]], Iterable[_Draft]]


_NONE = _Occurrences(subjects=(), drafts_for=lambda _: ())


def gather(cluster: Cluster, events: Collection[str]) -> None:
    """Brings each channel's notices of these events up to date with what is stored of the cluster."""
    now = timezone.now()
    managers = managers_of(cluster)
    uncertain = _jobs_on_unread_workers(cluster)
    acknowledged = acknowledged_now(cluster)
    for channel in Channel.objects.all():
        finder = _Finder(cluster, channel, managers, acknowledged)
        for event in events:
            occurrences = finder.find(event) if event in channel.events else _NONE
            _Outbox(cluster, channel, event).update(occurrences, uncertain, now)
    long_over = Notice.objects.filter(cluster=cluster, event__in=[*events, "started"], cleared_at__lt=now - QUIET)
    long_over.exclude(Notice.is_owed() | Notice.is_lost_start()).delete()


def _jobs_on_unread_workers(cluster: Cluster) -> set[str]:
    """The keys of a MultiKueue manager's jobs whose cause would come from a worker that is not current."""
    if not cluster.about.dispatches:
        return set()
    keys = set()
    for row in models.Job.objects.filter(cluster=cluster, state="waiting", holds_quota=True).iterator():
        standings = row.record.dispatch.standings if row.record.dispatch else ()
        if any(standing.sight in ("stale", "unread") for standing in standings):
            keys.add(row.key)
    return keys


class _Outbox:
    """One channel's notices of one event in one cluster."""

    def __init__(self, cluster: Cluster, channel: Channel, event: str) -> None:
        self._columns = {"cluster": cluster, "channel": channel, "event": event}
        self._rows = Notice.objects.filter(**self._columns)

    def update(self, occurrences: _Occurrences, uncertain: Collection[str], now: datetime) -> None:
        """Clears what is over, reopens what is back, and posts what is new. An uncertain subject is never cleared."""
        cleared_at = dict(self._rows.values_list("subject", "cleared_at"))
        standing = [subject for subject, at in cleared_at.items() if at is None]
        over = [subject for subject in standing if subject not in occurrences.subjects and subject not in uncertain]
        back = [subject for subject in occurrences.subjects if cleared_at.get(subject)]
        new = [subject for subject in occurrences.subjects if subject not in cleared_at]
        self._set_cleared_at(over, now)
        self._set_cleared_at(back, None)
        for batch in batches(new):
            self._post(occurrences.drafts_for(batch))

    def _set_cleared_at(self, subjects: list[str], time: datetime | None) -> None:
        for batch in batches(subjects):
            self._rows.filter(subject__in=batch).update(cleared_at=time)

    def _post(self, drafts: Iterable[_Draft]) -> None:
        now = timezone.now()
        notices = [
            Notice(subject=subject, text=storable(text, longest=None), path=path, made_at=now, **self._columns)
            for subject, text, path in drafts
        ]
        Notice.objects.bulk_create(notices, ignore_conflicts=True)


class _Finder:
    """Looks for events among the rows that one channel may see."""

    def __init__(self, cluster: Cluster, channel: Channel, managers: list[Cluster], acknowledged: Acknowledged) -> None:
        self._cluster = cluster
        self._channel = channel
        self._scope = _scope_of(channel, cluster)
        self._acknowledged = acknowledged
        waiting = models.Job.objects.visible_to(self._scope, cluster).filter(state="waiting")
        self._waiting = waiting.exclude(hold__in=acknowledged.keys)
        for manager in managers:
            # The job on the manager is told of in place of its copies, since it knows of the other workers.
            self._waiting = self._waiting.exclude(_in_scope(_scope_of(channel, manager)), origin=manager.origin)

    def find(self, event: str) -> _Occurrences:
        finders = {
            "owner": self._jobs_needing_owner,
            "slow": self._slow_jobs,
            "preempted": self._preemptions,
            idle.EVENT: self._idle_jobs,
            "finding": self._findings,
            "budget": self._budgets,
        }
        return finders[event]()

    def _jobs_needing_owner(self) -> _Occurrences:
        return self._waiting_jobs(self._waiting.filter(action="owner"), after_name="")

    def _slow_jobs(self) -> _Occurrences:
        limit = timedelta(minutes=self._channel.wait_minutes)
        rows = self._waiting.filter(since__lte=jobs_read_at(self._cluster) - limit)
        return self._waiting_jobs(rows, after_name=f" has waited over {duration(limit.total_seconds())}")

    def _waiting_jobs(self, rows: QuerySet[models.Job], after_name: str) -> _Occurrences:
        """These jobs, each told with why it waits. A subject is a job's key."""

        def drafts_for(keys: list[str]) -> Iterator[_Draft]:
            jobs = {row.key: row.record for row in rows.filter(key__in=keys)}
            queues = models.Queue.objects.visible_to(self._scope, self._cluster)
            lines = Lines(row.record for row in queues.filter(name__in={job.queue for job in jobs.values()}))
            for key, job in jobs.items():
                why = summary(job, lines.queue(job), self._scope, self._cluster.now)
                yield _Draft(key, f"{job.ref}{after_name}: {why}", job_url(job))

        return _Occurrences(set(rows.values_list("key", flat=True)), drafts_for)

    def _preemptions(self) -> _Occurrences:
        """The preemptions of the last day, since the channel was made. A subject is JOB/preempted-N."""
        channel_made_at = epoch(self._channel.created_at) + self._cluster.clock_ahead_seconds
        since = max(channel_made_at, epoch(self._cluster.now) - DAY)
        events = models.Interval.objects.filter(cluster=self._cluster, kind="preempted", end__gte=since)
        # An interval's key is JOB/preempted-N/FLAVOR.
        keys_and_times = events.filter(_in_scope(self._scope)).values_list("key", "end")
        times = {_without_last_part(key): at for key, at in keys_and_times}

        def drafts_for(subjects: list[str]) -> Iterator[_Draft]:
            job_keys = {subject: _without_last_part(subject) for subject in subjects}
            rows = models.PastJob.objects.visible_to(self._scope, self._cluster).filter(key__in=list(job_keys.values()))
            jobs = {row.key: row.record for row in rows}
            for subject, job_key in job_keys.items():
                if job := jobs.get(job_key):
                    preemptor = _preemptor_at(job, times[subject])
                    for_whom = f" for {self._scope.name(preemptor)}" if preemptor else ""
                    yield _Draft(subject, f"{job.ref} was preempted{for_whom}.", job_url(job))

        return _Occurrences(times, drafts_for)

    def _idle_jobs(self) -> _Occurrences:
        known = models.Finding.objects.filter(
            cluster=self._cluster, key__startswith=f"{idle.EVENT}/", concern__in=self._acknowledged.keys
        )
        known_jobs = {ref for row in known for ref in row.record.jobs}
        every_spell = idle.idle_spells(self._channel, self._scope, self._cluster)
        spells = {subject: job for subject, job in every_spell.items() if job.use.ref not in known_jobs}

        def drafts_for(subjects: list[str]) -> Iterator[_Draft]:
            new = {subject: spells[subject] for subject in subjects}
            for notice in idle.idle_notices(new, self._scope, self._cluster):
                yield _Draft(notice.subject, notice.text, ref_url(notice.ref))

        return _Occurrences(spells, drafts_for)

    def _findings(self) -> _Occurrences:
        """The findings that the channel should hear of.

        A subject is CODE/NAMESPACE, since a finding's summary changes with the counts in it. Admins are told
        apart, and why, when a finding or a hold is no longer acknowledged.
        """
        returns = _returns(self._cluster) if self._scope.is_admin else {}
        rows = models.Finding.objects.visible_to(self._scope, self._cluster).order_by("-rank", "key")
        rows = rows.exclude(key__startswith=f"{idle.EVENT}/")  # an event of its own, told for each job
        rows = rows.exclude(concern__in={*self._acknowledged.keys, *(each.concern.key for each in returns.values())})
        by_subject = {f"{row.key.partition('/')[0]}/{row.namespace}": row for row in rows}
        path = f"{reverse('health')}#findings" if self._scope.is_admin else reverse("overview")

        def drafts_for(subjects: list[str]) -> Iterator[_Draft]:
            for subject in subjects:
                if subject in returns:
                    yield _return_draft(subject, returns[subject])
                else:
                    finding = by_subject[subject].record
                    yield _Draft(subject, f"{finding.severity.capitalize()}: {worded_finding(finding).summary}", path)

        return _Occurrences({**by_subject, **returns}, drafts_for)

    def _budgets(self) -> _Occurrences:
        texts = budget_notices(self._channel, self._scope, self._cluster)

        def drafts_for(subjects: list[str]) -> list[_Draft]:
            return [_Draft(subject, texts[subject], reverse("budgets")) for subject in subjects]

        return _Occurrences(texts, drafts_for)


def _returns(cluster: Cluster) -> dict[str, Acknowledgement]:
    """The acknowledgements whose concern is back. A subject is back/CONCERN/WHEN-IT-WAS-ACKNOWLEDGED."""
    return {f"back/{each.concern.pk}/{each.made_at.isoformat()}": each for each in ended(cluster)}


def _return_draft(subject: str, acknowledgement: Acknowledgement) -> _Draft:
    text = f"Back. {return_words(acknowledgement.worsening)} {concern_words(acknowledgement.concern.record)}"
    return _Draft(subject, text, reverse("overview"))


def _scope_of(channel: Channel, cluster: Cluster) -> Scope:
    return rights_of_channel(channel).scope(cluster)


def _in_scope(scope: Scope) -> Q:
    """A filter for any table that has a namespace column."""
    return Q() if scope.is_admin else models.Job.filter_for(scope)


def _without_last_part(key: str) -> str:
    return key.rpartition("/")[0]


def _preemptor_at(job: JobHistory, time: int) -> Ref | None:
    return next((entry.other for entry in job.entries if entry.event == "preempted" and entry.at == time), None)
