"""Finds the jobs that have changed since the previous poll, and brings their histories up to date."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from hashlib import blake2b
from typing import Any, NamedTuple

import msgspec

from dashboard.history.job_columns import account_columns, note_report
from dashboard.history.jobs import apply_sighting, family_of, note_disappearance
from dashboard.history.span_changes import SpanChanges
from dashboard.models import Cluster, PastJob
from dashboard.models.bulk import batches, storable
from dashboard.records.job_history import JobHistory
from integrations.activity import Activity, Sighting
from integrations.report import Job, Ref, Report
from integrations.units import device_count


class JobDigests(NamedTuple):
    """What one poll leaves for the next, so that only the jobs whose rows changed need be looked at."""

    stored: dict[str, str]  # the `digest` column of each PastJob that has not gone, by key
    teams: Mapping[str, str]  # by namespace, as they went into those digests
    to_check: set[str]  # the keys of the jobs whose stored digest may be out of date


class PastJobRow(NamedTuple):
    """The columns of a PastJob."""

    cluster_id: int
    key: str
    digest: str
    data: bytes
    namespace: str
    kind: str
    name: str
    workload: str
    family: str
    queue: str
    state: str
    created: int
    started: int | None
    ran_seconds: int | None
    gone_at: int | None
    devices: int
    limited: bool
    millicores: int
    waiting_since: int | None
    running_since: int | None
    waited_seconds: int | None
    repeats: bool
    shape: str
    submitter: str
    names: str
    nodes: str
    outcome: str
    was_preempted: bool
    ended: int | None
    counterpart: str


class ChangedJobs:
    """The jobs of one poll whose histories may change. Call `update`, then `rows`, and then `digests`.

    `teams` has each namespace's value of the team label. `previous` is changed in place, so it can be used only once.
    """

    def __init__(
        self,
        cluster: Cluster,
        report: Report,
        activities: Sequence[Activity],
        teams: Mapping[str, str],
        previous: JobDigests | None,
    ) -> None:
        self.histories: dict[str, JobHistory] = {}  # by key, once they are updated
        self.shapes: dict[str, bytes] = {}  # by key, those that a job has newly taken
        self._cluster = cluster
        self._report = report
        self._activities = activities
        self._teams = teams
        self._jobs = {job.key: job for job in report.jobs}
        self._versions_between = [sighting for activity in activities for sighting in activity.between]
        self._stored_digests = previous.stored if previous else self._load_digests()
        self._stored_data: dict[str, bytes] = {}

        seen_between = {sighting.key for sighting in self._versions_between}
        self._checked = seen_between | self._keys_to_check(previous)
        self._new_digests = {key: _digest_of(self._jobs[key], teams) for key in self._checked if key in self._jobs}
        self._changed = self._keys_with_new_digest() | seen_between
        self._missing = {key for key in self._checked if key in self._stored_digests and key not in self._jobs}

    def update(self, changes: SpanChanges, *, is_first_poll: bool, continuous: bool) -> None:
        """Loads the histories, and applies the versions between the polls, the present ones, and disappearances."""
        if not is_first_poll:
            self._load_histories(self._changed | self._missing)
        self._apply_versions_between(changes)
        self._apply_present_versions(changes)
        gone_at = changes.now if continuous else changes.previous_poll
        for key in self._missing:
            if not self.histories[key].gone:
                note_disappearance(self.histories[key], gone_at, changes, exact=continuous)

    def rows(self, now: int) -> list[tuple[Any, ...]]:
        """The rows that differ from the stored ones, with the columns of `PastJobRow`."""
        with_workload = self._refs_with_workload()
        rows: list[tuple[Any, ...]] = []
        for key, history in self.histories.items():
            data = msgspec.json.encode(history)
            digest = self._new_digests.get(key, "")
            if data == self._stored_data.get(key) and digest == self._stored_digests.get(key, ""):
                continue
            is_replaced = history.gone and history.role == "held" and history.ref in with_workload
            row = self._row(history, data, digest, "replaced" if is_replaced else history.state, now)
            columns = PastJobRow._make(map(storable, row))
            rows.append(columns._replace(names=row.names, nodes=row.nodes))  # in no index, so of any length
            if history.gone:
                self._stored_digests.pop(storable(key), None)
            else:
                self._stored_digests[storable(key)] = digest
        return rows

    def digests(self) -> JobDigests:
        """The digests that the next poll may start from, provided that this poll's rows are written."""
        keys = (*self._checked, *map(storable, self.histories))
        to_check = {key for key in keys if self._stored_digests.get(key) != self._new_digests.get(key)}
        return JobDigests(stored=self._stored_digests, teams=self._teams, to_check=to_check)

    def _load_digests(self) -> dict[str, str]:
        return dict(PastJob.objects.filter(cluster=self._cluster, gone_at=None).values_list("key", "digest"))

    def _keys_to_check(self, previous: JobDigests | None) -> set[str]:
        """The keys of the jobs that may have changed: all, unless the previous poll's digests still apply."""
        if previous and previous.teams == self._teams:
            return previous.to_check
        return self._jobs.keys() | self._stored_digests.keys()

    def _keys_with_new_digest(self) -> set[str]:
        return {key for key, digest in self._new_digests.items() if self._stored_digests.get(key) != digest}

    def _load_histories(self, keys: Iterable[str]) -> None:
        for batch in batches(map(storable, keys)):
            for key, data in PastJob.objects.filter(cluster=self._cluster, key__in=batch).values_list("key", "data"):
                self._stored_data[key] = bytes(data)
                self.histories[key] = msgspec.json.decode(data, type=JobHistory)

    def _apply_versions_between(self, changes: SpanChanges) -> None:
        already_applied = _already_applied(self._versions_between, self.histories)
        for sighting in self._versions_between:
            history = self.histories.get(sighting.key)
            is_deleted_again = history is not None and history.gone and sighting.deleted_at is not None
            if not is_deleted_again and (sighting.key, sighting.version) not in already_applied:
                self._apply(sighting, changes)

    def _apply_present_versions(self, changes: SpanChanges) -> None:
        for key in self._changed & self._jobs.keys():
            job = self._jobs[key]
            for activity in self._activities:
                if sighting := activity.sighting_of(job):
                    self._apply(sighting, changes)
            if history := self.histories.get(key):
                note_report(history, job)

    def _apply(self, sighting: Sighting, changes: SpanChanges) -> None:
        team = self._teams.get(sighting.ref.namespace, "")
        reported = self._jobs.get(sighting.key)
        submitter = reported.submitter if reported else sighting.submitter
        history = self.histories.get(sighting.key)
        shape_before = history.shape if history else ""
        history = apply_sighting(history, sighting, team, changes, submitter)
        self.histories[sighting.key] = history
        if history.shape != shape_before:
            self.shapes[history.shape] = sighting.shape

    def _refs_with_workload(self) -> set[Ref]:
        """The objects that have a Workload. That takes a pass over all jobs, so it is done only if a held one went."""
        if not any(self.histories[key].role == "held" for key in self._missing):
            return set()
        return {job.ref for job in self._report.jobs if job.workload}

    def _row(self, history: JobHistory, data: bytes, digest: str, state: str, now: int) -> PastJobRow:
        return PastJobRow(
            cluster_id=self._cluster.pk,
            key=history.key,
            digest=digest,
            data=data,
            namespace=history.ref.namespace,
            kind=history.ref.kind,
            name=history.ref.name,
            workload=history.workload or "",
            family=family_of(history.ref),
            queue=history.queue,
            state=state,
            created=history.created,
            started=history.started,
            ran_seconds=history.ran_seconds,
            gone_at=min(now, history.entries[-1].at) if history.gone else None,
            devices=device_count(history.requests),
            limited=history.limit_seconds is not None,
            millicores=history.requests.get("cpu", 0),
            waiting_since=history.waiting_since,
            running_since=history.running_since,
            waited_seconds=history.waited_seconds,
            shape=history.shape,
            **account_columns(history),
        )


def _digest_of(job: Job, teams: Mapping[str, str]) -> str:
    """A digest of all in a report's job that matters to history. If it changes, the job is looked at again."""
    fields = job.status, job.cause, job.queue, job.since, job.requests, job.holds, job.preemptions, job.ref
    pods = [(pod.name, pod.node) for pod in job.pods]
    others = job.repeats, job.counterpart, job.submitter, teams.get(job.ref.namespace)
    encoded = msgspec.json.encode((fields, pods, others))
    return blake2b(encoded, digest_size=8).hexdigest()


def _already_applied(sightings: Iterable[Sighting], histories: Mapping[str, JobHistory]) -> set[tuple[str, int]]:
    """The keys and versions of the sightings that lead up to the version that history has already.

    A lower version alone proves nothing: after etcd is restored, new writes have lower versions than the lost ones.
    """
    versions: defaultdict[str, list[int]] = defaultdict(list)
    applied: set[tuple[str, int]] = set()
    for sighting in sightings:
        versions[sighting.key].append(sighting.version)
        history = histories.get(sighting.key)
        if history is None or history.version != sighting.version:
            continue
        if sighting.version or history.gone:  # a scheduler that has no version numbers always gives 0
            applied.update((sighting.key, version) for version in versions.pop(sighting.key))
    return applied
