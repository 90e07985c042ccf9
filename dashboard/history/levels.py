"""Records quota, nodes and evidence over time, and each change of a queue's quota or policies."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec

from dashboard.history.span_changes import SpanChanges
from dashboard.records.levels import Alteration, Levels, Limit, QueueRules
from dashboard.records.spans import Kind, Span
from integrations.activity import Activity, QuotaStep
from integrations.cluster.quantity import Amounts, add_into
from integrations.report import Flavor, Policy, Queue, Report

# Beyond this, so many jobs have come and gone unseen that what is left is no estimate.
LONGEST_ESTIMATE_SECONDS = 24 * 3600
_WRITE_LAG_SECONDS = 60


def extend_evidence(latest: Span | None, changes: SpanChanges, *, continuous: bool) -> None:
    """Records the time since the previous poll as observed or estimated, or leaves it as a gap if it is too long."""
    seconds = changes.now - changes.previous_poll
    if seconds == 0 or (not continuous and seconds > LONGEST_ESTIMATE_SECONDS):
        return
    span = Span(kind="observed" if continuous else "estimated", start=changes.previous_poll, end=changes.now)
    if latest and latest.kind == span.kind and latest.end == span.start:
        span = msgspec.structs.replace(latest, end=changes.now)
    changes.written[f"evidence/{span.start}"] = span


class _Setting(NamedTuple):
    """Names one of a queue's amounts."""

    topic: str  # nominal, borrowing_limit or lending_limit
    flavor: str
    resource: str


class LevelsUpdate:
    """Compares a poll's queues and flavors with the previous poll's. `levels` and `changes` are changed in place."""

    def __init__(self, levels: Levels, changes: SpanChanges) -> None:
        self._levels = levels
        self._changes = changes
        self._alterations: list[Alteration] = []

    def apply(self, report: Report, activities: Sequence[Activity]) -> list[Alteration]:
        """Returns what has been altered. At the first poll everything is new, so nothing counts as an alteration."""
        is_first_poll = not self._levels.open
        edited_at = {name: at for activity in activities for name, at in activity.edited_at.items()}
        for activity in activities:
            for step in activity.quota_steps:
                self._apply_quota_step(step)
        self._update_quota(report.queues, edited_at)
        self._update_nodes(report.flavors, activities)
        self._update_rules(report.queues, edited_at)
        self._update_configuration(report.summary.release, activities)
        return [] if is_first_poll else self._alterations

    def _time_of_edit(self, written_at: int | None) -> int:
        """When to date a change. A time from before the previous poll belongs to some earlier write."""
        if written_at and written_at >= self._changes.previous_poll - _WRITE_LAG_SECONDS:
            return self._changes.clamp(written_at)
        return self._changes.now

    def _apply_quota_step(self, step: QuotaStep) -> None:
        by_flavor: defaultdict[str, Amounts] = defaultdict(dict)
        for ask in step.nominal:
            by_flavor[ask.flavor].update(ask.amounts)
        spans = _quota_spans(by_flavor, queue=step.queue, cohort=step.cohort, delegates=step.delegates)
        self._set_spans(f"queue/{step.queue}", spans, self._time_of_edit(step.at))

    def _update_quota(self, queues: Sequence[Queue], edited_at: Mapping[str, int]) -> None:
        """Makes the open spans of quota match what each queue and cohort has now."""
        wanted = dict(_cohorts_own_quota(queues))
        for queue in queues:
            if not queue.is_group:
                wanted[f"queue/{queue.name}"] = _quota_spans(
                    _nominal_by_flavor(queue), queue=queue.name, cohort=queue.parent, delegates=queue.delegates
                )
        for owner in wanted | self._levels.open:
            kind, _, name = owner.partition("/")
            if kind != "flavor":
                self._set_spans(owner, wanted.get(owner, []), self._time_of_edit(edited_at.get(name)))

    def _update_nodes(self, flavors: Iterable[Flavor], activities: Sequence[Activity]) -> None:
        """Makes the open spans of nodes match what each flavor has now."""
        unmanaged = {flavor: amounts for activity in activities for flavor, amounts in activity.unmanaged.items()}
        wanted = {
            f"flavor/{flavor.name}": _node_spans(flavor, unmanaged[flavor.name])
            for flavor in flavors
            if flavor.node_count is not None and flavor.name in unmanaged
        }
        for activity in activities:
            if activity.unclaimed:  # under no flavor's name
                wanted["flavor/"] = [Span(kind="nodes", amounts=activity.unclaimed)]
        for owner in wanted | self._levels.open:
            if owner.startswith("flavor/"):
                self._set_spans(owner, wanted.get(owner, []), self._changes.now)

    def _update_rules(self, queues: Iterable[Queue], edited_at: Mapping[str, int]) -> None:
        rules = {queue.name: _rules_of(queue) for queue in queues if not queue.is_group}
        for name, new in rules.items():
            old = self._levels.rules.get(name, new)
            if old != new:
                self._alterations += _altered_rules(name, old, new, self._time_of_edit(edited_at.get(name)))
        self._levels.rules = rules

    def _update_configuration(self, release: str, activities: Sequence[Activity]) -> None:
        configuration = " ".join(activity.configuration for activity in activities)
        if self._levels.configuration not in ("", configuration):
            self._alterations.append(Alteration(at=self._changes.now, queue="", topic="configuration", after=release))
        self._levels.configuration = configuration

    def _set_spans(self, owner: str, wanted: list[Span], at: int) -> None:
        """Makes these the owner's open spans from `at` on. For a queue, it also notes how its quota changed."""
        before = self._levels.open.get(owner, [])
        after = self._changes.replace_open(owner, before, wanted, at)
        if after == before:
            return
        if after:
            self._levels.open[owner] = after
        else:
            del self._levels.open[owner]
        kind, _, name = owner.partition("/")
        if kind == "queue":
            self._alterations += _altered_quota(name, before, after, at)


def _altered_quota(queue: str, before: list[Span], after: list[Span], at: int) -> Iterator[Alteration]:
    if before and after:
        yield from _altered_amounts(queue, _nominal_settings(before), _nominal_settings(after), at)
    else:
        yield Alteration(at=at, queue=queue, topic="created" if after else "deleted")


def _altered_rules(queue: str, old: QueueRules, new: QueueRules, at: int) -> Iterator[Alteration]:
    if old.cohort != new.cohort:
        yield Alteration(at=at, queue=queue, topic="cohort", before=old.cohort, after=new.cohort)
    if old.problem != new.problem:
        yield Alteration(at=at, queue=queue, topic="problem", before=old.problem, after=new.problem)
    for policy in new.policies:
        if policy not in old.policies:
            yield Alteration(at=at, queue=queue, topic="policy", policy=policy)
    yield from _altered_amounts(queue, _limit_settings(old), _limit_settings(new), at)


def _altered_amounts(queue: str, old: dict[_Setting, int], new: dict[_Setting, int], at: int) -> Iterator[Alteration]:
    """An Alteration for each of a queue's amounts that differs between `old` and `new`."""
    for setting in old | new:
        if old.get(setting) != new.get(setting):
            yield Alteration(
                at=at,
                queue=queue,
                topic=setting.topic,
                flavor=setting.flavor,
                resource=setting.resource,
                before=old.get(setting),
                after=new.get(setting),
            )


def _nominal_settings(spans: Iterable[Span]) -> dict[_Setting, int]:
    return {
        _Setting("nominal", span.flavor, resource): amount
        for span in spans
        for resource, amount in span.amounts.items()
    }


def _limit_settings(rules: QueueRules) -> dict[_Setting, int]:
    return {_Setting(limit.topic, limit.flavor, limit.resource): limit.amount for limit in rules.limits}


def _rules_of(queue: Queue) -> QueueRules:
    limits = []
    for quota in queue.quotas:
        for topic, amount in (("borrowing_limit", quota.borrowing_limit), ("lending_limit", quota.lending_limit)):
            if amount is not None:
                limits.append(Limit(topic=topic, flavor=quota.flavor, resource=quota.resource, amount=amount))
    # A policy's facts are compared with their stored form, in which a tuple has become a list.
    policies = msgspec.json.decode(msgspec.json.encode(queue.policies), type=tuple[Policy, ...])
    return QueueRules(cohort=queue.parent, problem=queue.problem, policies=policies, limits=tuple(limits))


def _node_spans(flavor: Flavor, unmanaged: Amounts) -> list[Span]:
    unmanaged_amounts = {resource: unmanaged.get(resource, 0) for resource in flavor.allocatable}
    spans = [
        Span(kind="nodes", flavor=flavor.name, amounts=flavor.allocatable),
        Span(kind="unmanaged", flavor=flavor.name, amounts=unmanaged_amounts),
    ]
    if any(flavor.unavailable.values()):
        spans.append(Span(kind="unavailable", flavor=flavor.name, amounts=flavor.unavailable))
    return spans


def _quota_spans(by_flavor: Mapping[str, Amounts], *, queue: str, cohort: str, delegates: bool) -> list[Span]:
    kind: Kind = "ceiling" if delegates else "quota"
    return [
        Span(kind=kind, flavor=flavor, amounts=amounts, queue=queue, cohort=cohort)
        for flavor, amounts in by_flavor.items()
    ]


def _nominal_by_flavor(queue: Queue) -> defaultdict[str, Amounts]:
    by_flavor: defaultdict[str, Amounts] = defaultdict(dict)
    for quota in queue.quotas:
        by_flavor[quota.flavor][quota.resource] = quota.nominal
    return by_flavor


def _cohorts_own_quota(queues: Sequence[Queue]) -> Iterator[tuple[str, list[Span]]]:
    """The owner and spans of each cohort that has quota of its own. Its row in the report includes all below it."""
    by_cohort = {queue.name: _nominal_by_flavor(queue) for queue in queues if queue.is_group}
    for child in queues:
        if child.parent in by_cohort:
            for flavor, amounts in _nominal_by_flavor(child).items():
                add_into(by_cohort[child.parent][flavor], amounts, -1)
    only_delegating = _cohorts_above(queues, delegating=True) - _cohorts_above(queues, delegating=False)
    for name, by_flavor in by_cohort.items():
        spans = _quota_spans(_only_positive(by_flavor), queue="", cohort=name, delegates=name in only_delegating)
        if spans:
            yield f"cohort/{name}", spans


def _only_positive(by_flavor: Mapping[str, Amounts]) -> dict[str, Amounts]:
    positive: dict[str, Amounts] = {}
    for flavor, amounts in by_flavor.items():
        for resource, amount in amounts.items():
            if amount > 0:
                positive.setdefault(flavor, {})[resource] = amount
    return positive


def _cohorts_above(queues: Sequence[Queue], *, delegating: bool) -> set[str]:
    """The cohorts above the queues that send their jobs to other clusters, or above those that do not."""
    parents = {queue.name: queue.parent for queue in queues if queue.is_group}
    cohorts: set[str] = set()
    for queue in queues:
        if queue.is_group or queue.delegates != delegating:
            continue
        cohort = queue.parent
        while cohort and cohort not in cohorts:
            cohorts.add(cohort)
            cohort = parents.get(cohort, "")
    return cohorts
