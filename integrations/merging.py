"""Two schedulers' answers as one. In each function, a job passes the first scheduler before the second."""

from collections import defaultdict
from functools import lru_cache

from msgspec.structs import replace

from integrations.cluster.quantity import Amounts
from integrations.report import (
    SEVERITIES,
    Blocker,
    Cell,
    CoveredObject,
    Domain,
    Flavor,
    Job,
    Judgement,
    NamespaceCoverage,
    Ref,
    Report,
    Summary,
)
from integrations.whatif import Forecast, Successors
from integrations.yunikorn.api import ANY_POD


def merged(first: Report, second: Report) -> Report:
    """Joins two schedulers' reports into one.

    Where both reports have a job in the same state, only the first counts it.
    """
    return replace(
        first,
        summary=_merged_summary(first.summary, second.summary),
        jobs=_merged_jobs(first.jobs, second.jobs),
        queues=first.queues + second.queues,
        entrances=first.entrances + second.entrances,
        flavors=_merged_flavors(first.flavors + second.flavors),
        coverage=_merged_coverage(first.coverage, second.coverage),
        objects=_merged_objects(first.objects, second.objects),
        findings=sorted(first.findings + second.findings, key=lambda finding: SEVERITIES.index(finding.severity)),
        absences=first.absences | second.absences,
        placements=first.placements + second.placements,
    )


def merged_forecast(first: Forecast, second: Forecast) -> Forecast:
    """The answer of the first scheduler that would make the job wait, with the other's answer beside it."""
    if second.outcome == "ignored":
        return first
    if first.outcome == "ignored":
        return second
    passes_first = first.outcome in ("admitted", "preempts")
    if passes_first and second.outcome != "admitted":
        return replace(second, also=first)
    return replace(first, also=second)


def merged_successors(first: Successors, second: Successors) -> Successors:
    """Those that either scheduler would start. What is uncertain under one is so in all."""
    return Successors(
        starts=tuple(dict.fromkeys((*first.starts, *second.starts))),
        preempts=tuple(dict.fromkeys((*first.preempts, *second.preempts))),
        uncertainty=first.uncertainty or second.uncertainty,
    )


def _merged_summary(first: Summary, second: Summary) -> Summary:
    return replace(
        first,
        integrations=first.integrations | second.integrations,
        checks=(*first.checks, *second.checks),
        sources=(*first.sources, *second.sources),
        unread=tuple(dict.fromkeys((*first.unread, *second.unread))),
        others=first.others | second.releases,
        rules=(*first.rules, *second.rules),
    )


def _merged_coverage(first: list[NamespaceCoverage], second: list[NamespaceCoverage]) -> list[NamespaceCoverage]:
    cells = {row.namespace: row.cells for row in first}
    for row in second:
        any_pod = next(cell.unlabelled for cell in row.cells if cell.integration == ANY_POD)
        cells[row.namespace] = (*_cells_after_both(cells.get(row.namespace, ()), any_pod), *row.cells)
    return [NamespaceCoverage(namespace, cells[namespace]) for namespace in sorted(cells)]


@lru_cache(maxsize=256)  # most namespaces are alike
def _cells_after_both(cells: tuple[Cell, ...], any_pod: Judgement) -> tuple[Cell, ...]:
    return tuple(
        replace(cell, labelled=_after_both(cell.labelled, any_pod), unlabelled=_after_both(cell.unlabelled, any_pod))
        for cell in cells
    )


def _after_both(first: Judgement, on_its_pods: Judgement) -> Judgement:
    """What the first scheduler ignores does not run at once if the second takes its pods."""
    if first.verdict != "ignored" or "suspended" in first.rules or on_its_pods.verdict == "ignored":
        return first
    if on_its_pods.verdict == "managed":
        return Judgement("managed", (*first.rules, "left-to-yunikorn"))
    return Judgement(on_its_pods.verdict, (*first.rules, *on_its_pods.rules))


def _merged_objects(first: list[CoveredObject], second: list[CoveredObject]) -> list[CoveredObject]:
    later = {covered.ref: covered.judgement for covered in second}
    earlier = [
        replace(covered, judgement=_after_both(covered.judgement, later[covered.ref]))
        if covered.ref in later
        else covered
        for covered in first
    ]
    return sorted(earlier + second, key=lambda covered: covered.ref)


def _merged_flavors(flavors: list[Flavor]) -> list[Flavor]:
    """Gives a node the same room under each: the least that either scheduler counts, as a pod has to pass both."""
    least_free: defaultdict[str, Amounts] = defaultdict(dict)  # by node
    for domain in (domain for flavor in flavors for domain in flavor.domains if domain.level == "node"):
        free = least_free[domain.name]
        for resource, amount in domain.free.items():
            free[resource] = min(amount, free.get(resource, amount))

    def agreed(domain: Domain) -> Domain:
        if domain.level != "node":
            return domain
        return replace(domain, free={resource: least_free[domain.name][resource] for resource in domain.free})

    return [replace(flavor, domains=tuple(map(agreed, flavor.domains))) for flavor in flavors]


def _merged_jobs(first: list[Job], second: list[Job]) -> list[Job]:
    """Every row of both. Where both have a row for one object, each names the other as its counterpart."""
    second_by_ref = {job.ref: job for job in second}
    first_by_ref: defaultdict[Ref, list[Job]] = defaultdict(list)  # by the ref of their counterpart
    jobs = []
    for job in first:
        counterparts = [second_by_ref[ref] for ref in _objects_of(job) if ref in second_by_ref]
        for counterpart in counterparts:
            first_by_ref[counterpart.ref].append(job)
        jobs.append(_linked_to_later(job, counterparts[0]) if counterparts else job)
    for job in second:
        jobs.append(_linked_to_earlier(job, first_by_ref[job.ref]) if job.ref in first_by_ref else job)
    return sorted(jobs, key=lambda job: (job.ref.namespace, job.ref.name, job.ref.kind))


def _objects_of(job: Job) -> list[Ref]:
    """The top-level objects in a row. A group of bare pods is one job to Kueue, and to YuniKorn a job for each pod."""
    if job.ref.kind != "Pod":
        return [job.ref]
    other_pods = (Ref(job.ref.namespace, "Pod", pod.name) for pod in job.pods if pod.name != job.ref.name)
    return [job.ref, *other_pods]


def _linked_to_later(job: Job, counterpart: Job) -> Job:
    """The first scheduler's row, linked to the row that the later scheduler has for the same object."""
    blockers = job.blockers
    # Why admitted pods get no node is for the scheduler that has them to say.
    if job.cause == "pods-unschedulable" and counterpart.blockers:
        blockers = (Blocker(job.cause, counterpart.action, "by-yunikorn"), *blockers[1:])
    return replace(job, counterpart=counterpart.key, blockers=blockers)


def _linked_to_earlier(job: Job, counterparts: list[Job]) -> Job:
    in_same_state = [counterpart for counterpart in counterparts if counterpart.state == job.state]
    closest = (in_same_state or counterparts)[0]
    return replace(job, counterpart=closest.key, repeats=bool(in_same_state))
